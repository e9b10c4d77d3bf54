"""The types that filters compute in, and how a sample goes from one type to another."""

from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import real_cval


def widest_float(*dtypes: np.dtype) -> type:
    """float64, unless the device lacks it and float32 holds every value of these types."""
    all_fit = all(np.can_cast(dtype, np.complex64) for dtype in dtypes)
    return np.float32 if all_fit and not az.device().fp64 else np.float64


def fastest_float(source: np.dtype, target: np.dtype) -> type:
    """float32 where the result is one, and the input loses nothing by it."""
    if target.type is np.float32 and np.can_cast(source, np.float32):
        return np.float32
    return widest_float(source, target)


@az.func
def converted(value: Any, dtype: Any) -> Any:
    """Rounded and saturated, which never changes the order of two values. A bool counts as 0 or 1."""
    if np.issubdtype(dtype, np.inexact):
        return dtype(value)
    if np.issubdtype(dtype, np.integer):
        return az.saturate(value, dtype)
    return az.saturate(value, az.uint8) > 0


def converted_cval(cval: Any, dtype: type) -> Any:
    """What `converted` gives, without needing a device that has float64."""
    value = int(cval) if isinstance(cval, int | np.integer) else real_cval(cval)
    if np.issubdtype(dtype, np.floating):
        with np.errstate(over="ignore"):
            return dtype(value)
    least, most = (0, 1) if dtype is np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype(round(min(max(value, least), most)) if value == value else 0)


@az.func
def lesser(a: Any, b: Any, work: Any) -> Any:
    """NaN if either is. Were `b` itself the NaN, LLVM would no longer see a minimum here."""
    return np.nan if np.issubdtype(work, np.floating) and b != b else min(a, b)


@az.func
def greater(a: Any, b: Any, work: Any) -> Any:
    return np.nan if np.issubdtype(work, np.floating) and b != b else max(a, b)
