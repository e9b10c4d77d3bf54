"""Other libraries' arrays whose slices are masked arrays, such as a variable of netCDF4."""

from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.opkit.missing import Incomplete
from anysize.runtime.foreign import NETCDF_LOCK, Sliceable
from anysize.runtime.store import Ranges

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
    values, mask = _Values(array, dtype, kept), _Mask(array, np.dtype(bool), kept)
    return Incomplete(Array(values), mask=Array(mask), is_inverted=True)


def as_output(array: Any, dtype: np.dtype) -> Incomplete:
    is_packed = dtype.type is not array.dtype.type
    own = array.get_fill_value() if hasattr(array, "get_fill_value") and not is_packed else None
    nodata = Incomplete(np.empty(0, dtype), own).nodata_for(dtype)
    return Incomplete(Array(_Filled(array, dtype, nodata)), nodata)


class _Values(Sliceable):
    """A slice that is read for the values is `kept` for the mask, and the other way round."""

    def __init__(self, source: Any, dtype: np.dtype, kept: dict[str, Any]) -> None:
        super().__init__(source, dtype)
        self.writable, self._kept = False, kept

    def _slice(self, index: tuple[slice, ...]) -> Any:
        return np.ma.getdata(self._masked(index))

    def _masked(self, index: tuple[slice, ...]) -> Any:
        with NETCDF_LOCK:
            block = self._kept.pop(repr(index), None)
            if block is None:
                block = self._kept[repr(index)] = self.source[index]
                if len(self._kept) > _MOST_KEPT:
                    del self._kept[next(iter(self._kept))]
        return block


class _Mask(_Values):
    def _slice(self, index: tuple[slice, ...]) -> Any:
        return np.ma.getmaskarray(self._masked(index))


class _Filled(Sliceable):
    """The values, with `nodata` in place of those that are masked."""

    def __init__(self, source: Any, dtype: np.dtype, nodata: Any) -> None:
        super().__init__(source, dtype)
        self._nodata = nodata

    def _slice(self, index: tuple[slice, ...]) -> Any:
        return np.ma.filled(self.source[index], self._nodata)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        missing = np.isnan(values) if np.isnan(self._nodata) else values == self._nodata
        super().write(box, np.ma.MaskedArray(np.where(missing, 0, values), missing))
