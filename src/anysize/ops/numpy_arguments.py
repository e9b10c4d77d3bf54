"""The arguments that array operations share with NumPy, checked as it checks them."""

import warnings
from typing import Any

import numpy as np

_LARGEST_ITEMSIZE = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}


def plain_array(a: Any) -> np.ndarray:
    if isinstance(a, np.ma.MaskedArray):
        raise TypeError("a masked array's mask would be ignored: pass a.filled(value) or a.compressed()")
    return np.asarray(a)


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which kernels hold values of `dtype`. They have no float16."""
    if dtype.itemsize > _LARGEST_ITEMSIZE.get(dtype.kind, -1):
        raise TypeError(
            f"the dtype {dtype} is not supported: use bool, an integer type, float16 to float64, "
            "complex64 or complex128"
        )
    return np.dtype(np.float32 if dtype.char == "e" else dtype.newbyteorder("=").str)


def operand(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`array`, such that a kernel can load its elements and cast them to `dtype`."""
    if array.dtype.kind == "c" and dtype.kind in "iuf":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)
        array = array.real
    held = kernel_dtype(array.dtype)
    return array.astype(held) if array.dtype.char == "e" else array


def check_out(out: Any, shape: tuple[int, ...]) -> None:
    if out is None:
        return
    if not isinstance(out, np.ndarray):
        raise TypeError("output must be an array")
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, and the result has {shape}")
    if not out.flags.writeable:
        raise ValueError("output array is read-only")


def summed_dtype(array: np.ndarray, dtype: Any, out: Any) -> np.dtype:
    """The type in which NumPy would add."""
    kernel_dtype(array.dtype)
    if dtype is not None:
        return np.dtype(dtype)  # type: ignore[no-any-return]
    if isinstance(out, np.ndarray):
        return np.result_type(array.dtype, out.dtype)
    return np.add.reduce(np.zeros(1, array.dtype), keepdims=True).dtype


def deliver(result: np.ndarray, dtype: np.dtype, out: np.ndarray | None) -> np.ndarray:
    if out is None:
        return result.astype(dtype, copy=False)
    if result is not out:
        np.copyto(out, result, casting="unsafe")
    return out
