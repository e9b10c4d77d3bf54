"""Other libraries' arrays whose slices are masked arrays, such as a variable of netCDF4."""

from typing import Any

import numpy as np

from anysize.opkit.arrays import NETCDF_LOCK
from anysize.opkit.missing import Incomplete

# The values and the mask of a tile are asked for one after the other, by each of a few threads.
_MOST_KEPT = 4


def masked_dtype(array: Any) -> np.dtype | None:
    """The type of its slices, or None if they have no masks. Packed values are not of the array's own `dtype`."""
    with NETCDF_LOCK:
        nothing = array[tuple(slice(0) for _ in array.shape)]
    # After `set_always_mask(False)`, netCDF4 masks only the slices that lack an element.
    return nothing.dtype if np.ma.isMaskedArray(nothing) or getattr(array, "mask", None) is True else None


def as_input(array: Any, dtype: np.dtype) -> Incomplete:
    kept: dict[str, Any] = {}
    values, mask = (
        _Part(array, dtype, np.ma.getdata, kept),
        _Mask(array, np.dtype(bool), np.ma.getmaskarray, kept),
    )
    return Incomplete(values, mask=mask, is_inverted=True)


def as_output(array: Any, dtype: np.dtype) -> Incomplete:
    is_packed = dtype.type is not array.dtype.type
    own = array.get_fill_value() if hasattr(array, "get_fill_value") and not is_packed else None
    nodata = Incomplete(np.empty(0, dtype), own).nodata_for(dtype)
    return Incomplete(_Filled(array, dtype, nodata), nodata)


class _Slices:
    def __init__(self, source: Any, dtype: np.dtype) -> None:
        self.source, self.shape, self.dtype = source, tuple(source.shape), dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)  # type: ignore[index]


class _Part(_Slices):
    """The values or the mask. A slice that is read for the one is `kept` for the other."""

    def __init__(self, source: Any, dtype: np.dtype, take: Any, kept: dict[str, Any]) -> None:
        super().__init__(source, dtype)
        self._take, self._kept = take, kept

    def __getitem__(self, index: Any) -> Any:
        with NETCDF_LOCK:
            block = self._kept.pop(repr(index), None)
            if block is None:
                block = self._kept[repr(index)] = self.source[index]
                if len(self._kept) > _MOST_KEPT:
                    del self._kept[next(iter(self._kept))]
        return self._take(block)


class _Mask(_Part):
    """A launch takes two wrappers of one class and dtype for one array, and the values may be bools too."""


class _Filled(_Slices):
    """The values, with `nodata` in place of those that are masked."""

    def __init__(self, source: Any, dtype: np.dtype, nodata: Any) -> None:
        super().__init__(source, dtype)
        self._nodata = nodata

    def __getitem__(self, index: Any) -> Any:
        with NETCDF_LOCK:
            return np.ma.filled(self.source[index], self._nodata)

    def __setitem__(self, index: Any, values: np.ndarray) -> None:
        missing = np.isnan(values) if np.isnan(self._nodata) else values == self._nodata
        with NETCDF_LOCK:
            self.source[index] = np.ma.MaskedArray(np.where(missing, 0, values), missing)
