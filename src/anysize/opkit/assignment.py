"""`target[...] = source` as a launch, so that it suits arrays of every kind and waits for nothing."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import (
    is_off_host,
    is_placeholder,
    is_streamed,
    new_working,
    on_host,
    streamed,
    viewed,
    with_an_axis,
    with_views,
)
from anysize.opkit.batches import batches, runs
from anysize.warning import warn

_KERNEL_TYPES = "?bBhHiIlLqQfdFD"
_LARGEST_ITEMSIZE = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}
# Converting this much at once takes less time than setting up a stream.
_SMALL_BYTES = 2**20
# A float16 has a sign, 5 bits of exponent and 10 of fraction. Its least normal value is 2 ** -14.
_HALF_SIGN, _HALF_INFINITY, _HALF_NAN = 0x8000, 0x7C00, 0x7E00


def assign(target: Any, source: Any) -> None:
    """The two have NumPy's views and one shape. The elements are cast."""
    if not all(each.dtype.char in _KERNEL_TYPES + "e" for each in (target, source)):
        # Only NumPy knows such types as the long double.
        if is_placeholder(source):
            target._store.contents = source._store.contents.astype(target.dtype)
        else:
            target[...] = on_host(source)
        return
    source = _real_part(source, target.dtype)
    kernel = _KERNELS[target.dtype.char == "e", source.dtype.char == "e"]
    pair = [_with_half_as_bits(with_an_axis(each)) for each in (target, source)]
    for to, of in batches(pair, pair[0].ndim, rank=3):
        kernel[to.shape](to, of)


def fill(target: Any, value: Any) -> None:
    for (to,) in batches((target,), target.ndim, rank=3):
        _fill[to.shape](to, target.dtype.type(value))


def converted(array: Any, dtype: Any) -> Any:
    """A working copy in C order."""
    copy = new_working(array, array.shape, dtype)
    assign(copy, array)
    return copy


def reshaped(array: Any, shape: tuple[int, ...]) -> Any:
    """With its first axes merged into one. If no view can be, or none that reads its chunks well, it is a copy."""
    merged = tuple(axis for axis in range(array.ndim - len(shape) + 1) if array.shape[axis] > 1)
    is_view = len(merged) < 2 or [run.axes for run in runs([array], merged)] == [merged]
    return (array if is_view else converted(array, array.dtype)).reshape(shape)


def flattened(array: Any) -> Any:
    return array if array.ndim == 1 else reshaped(array, (array.size,))


def unchunked(array: Any) -> Any:
    """For a view of a file or the like, the same view of a working copy, which can be read in any order."""
    if not is_streamed(array):
        return array
    if array._is_pending:
        array._resident()
        return array
    whole = az.Array(array._store.whole())
    return viewed(converted(whole, whole.dtype), array._store.same_view_of)


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which kernels hold values of `dtype`. They have no float16."""
    if dtype.itemsize > _LARGEST_ITEMSIZE.get(dtype.kind, -1):
        raise TypeError(
            f"the dtype {dtype} is not supported: use bool, an integer type, float16 to float64, "
            "complex64 or complex128"
        )
    return np.dtype(np.float32 if dtype.char == "e" else dtype.newbyteorder("=").str)


def operand(array: Any, dtype: np.dtype) -> Any:
    """`array`, such that a kernel can load its elements and cast them to `dtype`."""
    array = _real_part(array, dtype)
    held = kernel_dtype(array.dtype)
    return converted(array, held) if array.dtype.char == "e" else array


def read_as(array: Any, dtype: Any) -> Any:
    """The same, for an array whose own type the device need not have: the host converts each tile that it sends."""
    if is_off_host(array):
        return operand(array, np.dtype(dtype))
    array = with_views(array)
    if array.dtype == dtype:
        return array
    if is_streamed(array) or (array.nbytes > _SMALL_BYTES and not array.dtype.hasobject):
        return streamed(array, dtype)
    with np.errstate(over="ignore"):
        return on_host(array).astype(dtype)


def _real_part(array: Any, dtype: np.dtype) -> Any:
    if array.dtype.kind == "c" and dtype.kind in "iuf":
        warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning)
        return array.real
    return array


def _with_half_as_bits(array: Any) -> Any:
    return array.view(array.dtype.str.replace("f", "u")) if array.dtype.char == "e" else array


def _from_half(bits: Any) -> Any:
    exponent, fraction = int(bits >> 10 & 31), int(bits & 1023)
    size = math.ldexp(az.float32(fraction + (1024 if exponent else 0)), max(exponent, 1) - 25)
    size = size if exponent < 31 else math.nan if fraction else math.inf
    return az.float32(-size if bits & _HALF_SIGN else size)


def _to_half(value: Any) -> Any:
    """Count in units of the result's last place, round to even, and add the exponent, into which a carry goes."""
    size = abs(value) if abs(value) < 65536 else 65536
    exponent = math.frexp(max(size, 2**-14))[1] - 1
    bits = min((exponent + 14 << 10) + int(np.rint(math.ldexp(size, 10 - exponent))), _HALF_INFINITY)
    return (_HALF_NAN if value != value else bits) | (_HALF_SIGN if math.copysign(1, value) < 0 else 0)


def _assigner(to_half: bool, from_half: bool) -> Any:
    @az.kernel
    def assign(target: Any, source: Any) -> None:
        value = _from_half(source[az.index()]) if from_half else source[az.index()]
        if to_half:
            is_double = source.dtype.kind == "f" and source.dtype.itemsize == 8
            target[az.index()] = _to_half(value if is_double else az.float32(value))
        else:
            target[az.index()] = target.dtype.type(value)

    return assign


_KERNELS = {(to, of): _assigner(to, of) for to in (False, True) for of in (False, True)}


@az.kernel
def _fill(target: Any, value: Any) -> None:
    target[az.index()] = value
