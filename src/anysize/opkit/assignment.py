"""`target[...] = source` as a launch, so that it suits arrays of every kind and waits for nothing."""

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

_KERNEL_TYPES = "?bBhHiIlLqQefdFD"
_LARGEST_ITEMSIZE = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}
# Converting this much at once takes less time than setting up a stream.
_SMALL_BYTES = 2**20


def assign(target: Any, source: Any) -> None:
    """The two have NumPy's views and one shape. The elements are cast."""
    if not all(each.dtype.char in _KERNEL_TYPES for each in (target, source)):
        # Only NumPy knows such types as the long double.
        if is_placeholder(source):
            target._store.contents = source._store.contents.astype(target.dtype)
        else:
            target[...] = on_host(source)
        return
    source = _real_part(source, target.dtype)
    pair = [with_an_axis(each) for each in (target, source)]
    for to, of in batches(pair, pair[0].ndim, rank=3):
        _assign[to.shape](to, of)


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
    """The type in which kernels hold values of `dtype`. They compute float16 in float32."""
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


@az.kernel
def _assign(target: Any, source: Any) -> None:
    target[az.index()] = target.dtype.type(source[az.index()])


@az.kernel
def _fill(target: Any, value: Any) -> None:
    target[az.index()] = value
