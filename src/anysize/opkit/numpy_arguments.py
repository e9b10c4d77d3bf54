"""The arguments that array operations share with NumPy, checked as it checks them."""

from typing import Any

import numpy as np

from anysize.opkit.arrays import is_array, is_read_only, with_views, without_tensor
from anysize.opkit.assignment import kernel_dtype
from anysize.opkit.missing import mapped


def viewable(a: Any) -> Any:
    """An array that has NumPy's views, or an `Incomplete` of such arrays."""
    return mapped(a, with_views)


def checked_out(out: Any, shape: tuple[int, ...]) -> Any:
    """`out` as an array that has NumPy's views, or None."""
    if out is None:
        return None
    if not is_array(out := without_tensor(out)):
        raise TypeError(f"output must be an array, not {type(out).__name__}")
    if tuple(out.shape) != shape:
        raise ValueError(f"out has the shape {out.shape}, and the result has {shape}")
    if is_read_only(out := with_views(out)):
        raise ValueError("output array is read-only")
    return out


def summed_dtype(array: Any, dtype: Any, out: Any) -> np.dtype:
    """The type in which NumPy would add."""
    kernel_dtype(array.dtype)
    if dtype is not None:
        return np.dtype(dtype)  # type: ignore[no-any-return]
    if is_array(out):
        return np.result_type(array.dtype, out.dtype)
    return np.add.reduce(np.zeros(1, array.dtype), keepdims=True).dtype
