"""Which elements of an array are valid, as an array of bools."""

import math
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.runtime.store import Ranges, Store

_BOOL = np.dtype(bool)


def stored_nodata(value: float | None, dtype: np.dtype) -> float | None:
    """A file's no-data value as its array holds it, or None if no element can have that value."""
    if value is None:
        return None
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            stored = float(np.finfo(dtype).dtype.type(value))
        return stored if math.isinf(stored) == math.isinf(value) else None
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(value) if low <= value <= high and value == int(value) else None


def usual_nodata(dtype: np.dtype) -> float | None:
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max)
    return None if dtype.kind == "b" else math.nan


def nearest_to(nodata: float, dtype: np.dtype) -> Any:
    """What stands for a valid element that happens to equal the no-data value."""
    towards = -1 if nodata > 0 else 1
    return dtype.type(
        nodata + towards if dtype.kind in "iu" else np.nextafter(dtype.type(nodata).real, towards)
    )


def marked(
    values: np.ndarray, valid: np.ndarray, dtype: np.dtype, nodata: float | None, has_mask: bool
) -> np.ndarray:
    """The values in this type, with `nodata` for each missing one and for no other."""
    stored = np.where(valid, values, values.dtype.type(0)).astype(dtype)
    if nodata is not None and not math.isnan(nodata):
        stored[stored == nodata] = nearest_to(nodata, dtype)
    if nodata is not None or (dtype.kind in "fc" and not has_mask):
        stored[~valid] = math.nan if nodata is None else nodata
    return stored


class Valid(Store):
    """False where the values equal `nodata`, or the mask is False."""

    def __init__(self, values: Store, nodata: float | None, mask: Store | None) -> None:
        super().__init__(values.name, values.shape, _BOOL)
        self.base = self._values = values
        self._nodata, self._mask = nodata, mask

    @property
    def grain(self) -> Shape | None:
        return self._values.grain

    def allow_memory(self, limit: int) -> int:
        return max(part.allow_memory(limit) for part in (self._values, self._mask) if part)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        if self._mask:
            self._mask.read(box, out)
        else:
            out[...] = True
        if self._nodata is not None:
            values = np.empty(out.shape, self._values.dtype)
            self._values.read(box, values)
            out &= ~np.isnan(values) if math.isnan(self._nodata) else values != self._nodata

    def __reduce__(self) -> tuple[Any, ...]:
        return Valid, (self._values, self._nodata, self._mask)
