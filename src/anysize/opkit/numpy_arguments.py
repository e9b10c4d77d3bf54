"""The arguments that array operations share with NumPy, checked as it checks them."""

import warnings
from typing import Any

import numpy as np

from anysize.opkit.arrays import (
    Allocator,
    is_array,
    is_off_host,
    is_placeholder,
    is_read_only,
    new_result,
    on_host,
    with_views,
)
from anysize.opkit.assignment import assign
from anysize.opkit.batches import runs
from anysize.opkit.missing import mapped

_LARGEST_ITEMSIZE = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}


def viewable(a: Any) -> Any:
    """An array that has NumPy's views, or an `Incomplete` of such arrays."""
    return mapped(a, with_views)


def flattened(array: Any) -> Any:
    """In C order. If no view can be, it is a copy of the same kind."""
    long = tuple(axis for axis, length in enumerate(array.shape) if length > 1)
    if array.ndim == 1:
        return array
    if [run.axes for run in runs([array], long)] in ([], [long]):
        return array.reshape(-1)
    return converted(array, array.dtype, new_result).reshape(-1)


def converted(array: Any, dtype: Any, allocate: Allocator) -> Any:
    """A copy in C order."""
    copy = allocate(array, array.shape, dtype)
    _store(copy, array)
    return copy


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
    if array.dtype.kind == "c" and dtype.kind in "iuf":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
        array = array.real
    held = kernel_dtype(array.dtype)
    return converted(array, held, new_result) if array.dtype.char == "e" else array


def checked_out(out: Any, shape: tuple[int, ...]) -> Any:
    """`out` as a plain array, or None."""
    if out is None:
        return None
    if not (isinstance(out, np.ndarray) or is_off_host(out)):
        raise TypeError("output must be an array: NumPy's, or a resident one")
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, and the result has {shape}")
    if is_read_only(out):
        raise ValueError("output array is read-only")
    return with_views(out)


def summed_dtype(array: Any, dtype: Any, out: Any) -> np.dtype:
    """The type in which NumPy would add."""
    kernel_dtype(array.dtype)
    if dtype is not None:
        return np.dtype(dtype)  # type: ignore[no-any-return]
    if is_array(out):
        return np.result_type(array.dtype, out.dtype)
    return np.add.reduce(np.zeros(1, array.dtype), keepdims=True).dtype


def deliver(result: Any, dtype: np.dtype, out: Any) -> Any:
    if out is None:
        return result if result.dtype == dtype else converted(result, dtype, new_result)
    _store(with_views(out), result)
    return out


def _store(target: Any, source: Any) -> None:
    """Only NumPy can convert to and from the types that kernels lack."""
    if all(each.dtype.char in "?bBhHiIlLqQfdFD" for each in (target, source)):
        assign(target, operand(source, target.dtype))
    else:
        target[...] = source if is_placeholder(source) else on_host(source)
