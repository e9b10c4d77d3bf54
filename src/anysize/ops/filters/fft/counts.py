"""Counting what each window holds, by a second correlation whose weights are 0 and 1.

A count has three digits, in a `base` of over twice the window's size. From the lowest, they count the elements that are
not zero, those that are not finite, and those that decide the result alone: the missing ones, or else real NaNs.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import is_fusing, is_off_host, is_placeholder
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.ops.filters.fft.passes import Sample

# The sum of a window of zeros is always in doubt. Counting doubles the work, which pays from this share of zeros on.
_MANY_ZEROS = 1 / 16


def base_for(taps: int) -> np.float64:
    return np.float64(2 * (taps + 1))


def must_count(image: Any, result: Any, cval: Any) -> bool:
    """Counting changes no result where this finds no need for it. An array that is slow to read is not looked at."""
    values = values_of(image)
    if marking_of(image) is not PLAIN or not np.isfinite(cval):
        return True
    if image.dtype.kind in "biu" and result.dtype.kind in "biu":
        return False
    if is_fusing() or is_placeholder(values) or not (isinstance(values, np.ndarray) or is_off_host(values)):
        return True
    return bool(_zeros[image.shape].reduce("sum", values) > _MANY_ZEROS * math.prod(image.shape))


@az.kernel
def _zeros(values: Any) -> Any:
    """One element that is not finite outweighs them all."""
    value = values[az.index()]
    return az.float32(value == 0) if value * 0 == 0 else az.float32(math.inf)


def digit_for(image: Any, is_complex: bool) -> Sample:
    return _digit_of_gap if marking_of(image) is not PLAIN else _digit if is_complex else _digit_of_nan


def _digit(value: Any, is_valid: Any, base: Any) -> Any:
    return base if value * 0 != 0 else az.float64(value != 0)


def _digit_of_nan(value: Any, is_valid: Any, base: Any) -> Any:
    return base * base if value != value else _digit(value, is_valid, base)


def _digit_of_gap(value: Any, is_valid: Any, base: Any) -> Any:
    return _digit(value, is_valid, base) if is_valid else base * base


@az.func
def highest_digit(count: Any, base: Any) -> Any:
    """From 3 for an element that decides the result, to 0 for a window of zeros. The count has rounding errors."""
    return (count > 0.5) + (count > 0.75 * base) + (count > 0.75 * base * base)
