"""The attributes by which stored numbers are packed, or marked as missing."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anysize.io.cf.tree import Variable

PACKING = ("scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value")
RANGES = ("valid_range", "valid_min", "valid_max", "actual_range")


@dataclass(frozen=True, slots=True)
class Packing:
    """Called with stored values, it gives what they stand for, with `nodata` wherever one is missing."""

    integers: np.dtype  # the stored type, made unsigned where the file says so
    markers: tuple[Any, ...] = ()  # the values that mean missing
    low: Any = None
    high: Any = None
    scale: Any = None
    offset: Any = None

    @classmethod
    def of(cls, variable: Variable, default_fill: Any = None) -> Self:
        stored = variable.dtype.newbyteorder("=")
        is_unsigned = stored.kind == "i" and variable.text("_Unsigned").lower() == "true"
        integers = np.dtype(f"u{stored.itemsize}") if is_unsigned else stored

        def held(value: Any) -> list[Any]:
            return list(_held(value, stored).view(integers)) or list(_held(value, integers))

        get = variable.attributes.get
        fill, missing = held(get("_FillValue")), held(get("missing_value"))
        markers = (*fill, *missing) if fill else (*missing, *held(default_fill))
        ends = held(get("valid_range"))
        if len(ends) != 2:
            ends = [next(iter(held(get(name))), None) for name in ("valid_min", "valid_max")]
        distinct = tuple({str(each): each for each in markers}.values())
        return cls(
            integers, distinct, ends[0], ends[1], _number(get("scale_factor")), _number(get("add_offset"))
        )

    @property
    def is_packed(self) -> bool:
        return (
            self.scale not in (None, 1)
            or self.offset not in (None, 0)
            or None not in (self.scale, self.offset)
        )

    @property
    def dtype(self) -> np.dtype:
        """Always floating if it is packed, to have room for NaN."""
        if not self.is_packed:
            return self.integers
        dtype = np.result_type(
            self.integers, *(each for each in (self.scale, self.offset) if each is not None)
        )
        return dtype if dtype.kind in "fc" else np.dtype(np.float64)

    @property
    def nodata(self) -> float | None:
        outside = self._outside_range()
        if not self.markers and outside is None:
            return None
        if self.is_packed:
            return math.nan
        return self.markers[0].real.item() if self.markers else outside

    @property
    def is_plain(self) -> bool:
        """Whether only one value means missing, and all others stand for themselves."""
        return not self.is_packed and len(self.markers) < 2 and self._outside_range() is None

    def only_sign(self) -> Self:
        return replace(self, markers=(), low=None, high=None, scale=None, offset=None)

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        stored = stored.view(self.integers)
        values = stored.astype(self.dtype)
        with np.errstate(over="ignore"):  # of a marker
            if self.is_packed and self.scale is not None:
                values *= self.scale
            if self.is_packed and self.offset is not None:
                values += self.offset
        tests = [np.isnan(stored) if each != each else stored == each for each in self.markers]
        ends = (np.less, self.low), (np.greater, self.high)
        tests += [beyond(stored, end) for beyond, end in ends if end is not None]
        if (nodata := self.nodata) is not None:
            np.putmask(values, np.logical_or.reduce(tests), self.dtype.type(nodata))
        return values

    def _outside_range(self) -> float | None:
        if self.low is None and self.high is None:
            return None
        if self.integers.kind not in "iu":
            return math.nan
        limits = np.iinfo(self.integers)
        if self.high is not None and self.high < limits.max:
            return limits.max
        return limits.min if self.low is not None and self.low > limits.min else None


def _held(value: Any, dtype: np.dtype) -> np.ndarray:
    """An attribute's numbers in this type. As in netCDF4, it is ignored unless the type holds them all exactly."""
    given = np.ravel(value)
    if given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            cast = given.astype(dtype)
        if np.array_equal(cast, given, equal_nan=True):
            return cast
    return np.empty(0, dtype)


def _number(value: Any) -> Any:
    given = np.ravel(value)
    return given[0] if given.size == 1 and given.dtype.kind in "iuf" else None
