"""Arrays with missing elements, and how a kernel reads and writes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import laid_out_like, new_result


@dataclass(eq=False, slots=True)
class Incomplete:
    """An array of any kind, whose elements are missing where they equal `nodata`, or where `mask` is false.

    As an output, it gets `nodata` and a false mask for each missing result, and `nodata` for no other.
    """

    values: Any
    nodata: Any = None  # NaN matches any NaN
    mask: Any = None
    is_inverted: bool = False  # the mask is true where an element is missing, as a masked array's is
    can_mask: bool = True  # whether its results may have masks. An xarray's can have only a no-data value.

    def __post_init__(self) -> None:
        self.nodata = _as_element(self.nodata, self.dtype)

    shape = property(lambda self: tuple(self.values.shape))
    dtype = property(lambda self: self.values.dtype)
    ndim = property(lambda self: len(self.shape))

    def map(self, change: Callable[[Any], Any]) -> "Incomplete":
        """With the same view or copy taken of the values and of the mask."""
        mask = None if self.mask is None else change(self.mask)
        return replace(self, values=change(self.values), mask=mask)

    def result(self, values: Any) -> "Incomplete":
        """A new array as the output of an operation on this one."""
        if marking_of(self) is PLAIN:
            return Incomplete(values)
        if not self.can_mask:
            return Incomplete(values, self.nodata_for(values.dtype))
        mask = laid_out_like(new_result, values, values.shape, bool)
        return Incomplete(values, mask=mask, is_inverted=True)

    def nodata_for(self, dtype: np.dtype) -> Any:
        """The no-data value of a result of this type."""
        if self.nodata is not None and dtype.type is self.dtype.type:
            return self.nodata
        if dtype.kind == "b":
            raise TypeError("a bool has no value to spare for missing elements: ask for a result of uint8")
        if dtype.kind in "iu":
            return np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max
        return np.nan


def _as_element(nodata: Any, dtype: np.dtype) -> Any:
    """None if no element can have this value, as for -9999 in an array of uint8."""
    if nodata is None or dtype.kind not in "biufc":
        return None
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return dtype.type(nodata)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    fits = np.isfinite(float(nodata)) and nodata == int(nodata) and least <= int(nodata) <= most
    return dtype.type(nodata) if fits else None


def values_of(array: Any) -> Any:
    return array.values if isinstance(array, Incomplete) else array


def mask_of(array: Any) -> Any:
    return array.mask if isinstance(array, Incomplete) else None


def with_values(array: Any, values: Any) -> Any:
    """Other values, of which the same are missing."""
    return replace(array, values=values) if isinstance(array, Incomplete) else values


def mapped(array: Any, change: Callable[[Any], Any]) -> Any:
    return array.map(change) if isinstance(array, Incomplete) else change(array)


@dataclass(frozen=True, eq=False, slots=True)
class Marking:
    """How an array tells its missing elements. It is compiled in, so a plain array pays nothing for it.

    The methods are kernel functions. Their `mask` is None for an array that has none.
    """

    is_plain: bool = False
    has_mask: bool = False
    is_inverted: bool = False
    is_nan: bool = False
    nodata: Any = None  # unless it is NaN
    # What a valid result becomes that would be stored as `nodata`, if it is less, and otherwise.
    below: Any = None
    above: Any = None

    def is_valid(self, values: Any, mask: Any, position: Any, mode: str | None = None) -> Any:
        """With a `mode`, the position may lie outside the array. Padding with a constant is valid."""
        if self.is_plain:
            return True
        if mode == "constant":
            if all(0 <= place < length for place, length in zip(position, values.shape)):  # noqa: B905
                return self._is_valid(values, mask, position, None)
            return True
        return self._is_valid(values, mask, position, mode)

    def _is_valid(self, values: Any, mask: Any, position: Any, mode: str | None) -> Any:
        is_shown = True if mask is None else element(mask, position, mode) != self.is_inverted
        if self.nodata is None and not self.is_nan:
            return is_shown
        value = element(values, position, mode)
        return is_shown & (value == value if self.is_nan else value != self.nodata)

    def store(self, values: Any, mask: Any, position: Any, value: Any, exact: Any, is_valid: Any) -> None:
        """`value` is the result in the array's type, and `exact` is what it was rounded from."""
        if self.is_plain:
            values[position] = value
        elif self.nodata is None:
            values[position] = value if is_valid else np.nan if self.is_nan else 0
        else:
            nearest = self.below if exact.real < self.nodata.real else self.above
            distinct = nearest if value == self.nodata else value
            values[position] = distinct if is_valid else self.nodata
        if mask is not None:
            mask[position] = is_valid != self.is_inverted


PLAIN = Marking(is_plain=True)


@az.func
def element(array: Any, position: Any, mode: str | None) -> Any:
    return array[position] if mode is None else az.at(array, position, mode)


def marking_of(array: Any) -> Marking:
    """Arrays that are marked alike get the same object, and so share their programs."""
    if not isinstance(array, Incomplete) or (array.nodata is None and array.mask is None):
        return PLAIN
    bits = None if array.nodata is None else (array.nodata.dtype, array.nodata.tobytes())  # NaN equals no key
    return _marking(array.mask is not None, array.is_inverted, bits)


@lru_cache(maxsize=256)
def _marking(has_mask: bool, is_inverted: bool, bits: tuple[np.dtype, bytes] | None) -> Marking:
    masked = Marking(has_mask=has_mask, is_inverted=is_inverted)
    if bits is None:
        return masked
    nodata = np.frombuffer(bits[1], bits[0])[0]
    if nodata != nodata:
        return replace(masked, is_nan=True)
    below, above = _neighbours(nodata)
    return replace(masked, nodata=nodata, below=below, above=above)


def _neighbours(value: Any) -> tuple[Any, Any]:
    """The next values down and up. At an end of the type's range, both are the one that exists."""
    dtype = value.dtype
    if dtype.kind == "b":
        return not value, not value
    limits: Any
    if dtype.kind in "iu":
        limits, below, above = np.iinfo(dtype), int(value) - 1, int(value) + 1
    else:
        with np.errstate(over="ignore"):
            below, above = (np.nextafter(value.real, end) for end in (-np.inf, np.inf))
        limits = np.finfo(dtype)
    return dtype.type(above if below < limits.min else below), dtype.type(
        below if above > limits.max else above
    )
