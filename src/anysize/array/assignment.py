"""Assignment to an array. A large source is copied a box at a time, and what is missing in it stays missing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from anysize.array.copying import BOX_BYTES, boxes_of
from anysize.array.operators import above
from anysize.array.valid import marked, usual_nodata
from anysize.job.overlap import may_overlap
from anysize.launch import deferral
from anysize.runtime.foreign import Sliceable, can_be_sliced, library_of, unmasked
from anysize.runtime.gpu_arrays import is_on_gpu, store_on_gpu
from anysize.runtime.resident.view import is_resident
from anysize.runtime.storage import store_of
from anysize.runtime.store import all_of, slices_of

if TYPE_CHECKING:
    from anysize.array.array import Array

_COMPUTED = "?bBhHiIlLqQefdFD"  # the dtypes that an expression may have


def assign(target: Array, values: Any) -> None:
    """`target[...] = values`, with NumPy's broadcasting."""
    if not isinstance(values, np.ndarray | type(target)) and is_on_gpu(values):
        values = type(target)(store_on_gpu(values))
    is_array = isinstance(values, type(target))
    is_same = (
        is_array and target._is_resident and values._is_resident and target._identify() == values._identify()
    )
    if is_same and target.writable:
        return  # the last step of `a[1:] += b`
    if target._is_pending:
        target._resident()
    # `store_into` sees to the readers itself, and may have a way to spare them.
    if not (is_array and values._is_pending and not values._settle() and target.dtype.char in _COMPUTED):
        target._before_writing()
    if target._is_resident:
        deferral.run_writers_of([] if is_resident(values) else [values])
    else:
        deferral.run_recorded()  # in a fused block, launches that use it may be waiting
    can_mark = _can_mark(target)
    if (
        can_be_sliced(values)
        and not isinstance(values, np.ndarray | type(target))
        and not _is_in_memory(values)
    ):
        values = type(target)(Sliceable(values))
    if isinstance(values, type(target)):
        _assign_array(target, values, can_mark and values._declares_missing)
    elif can_mark and isinstance(values, np.ma.MaskedArray):
        _write_incomplete(target, values.data, ~np.ma.getmaskarray(values), None)
    else:
        _write(target, np.asarray(unmasked(values, "the value"), target.dtype))
    if not (np.ma.isMaskedArray(values) or getattr(values, "_declares_missing", False)):
        _unmask(target)


def with_marks(target: Array, source: Array) -> Array:
    """An expression of the values that the target is to hold, as `marked` gives them. Its mask is written now."""
    if not source._declares_missing:
        _unmask(target)
    if not (source._declares_missing and _can_mark(target)):
        return source
    valid, own = source.valid, source.nodata if source.dtype == target.dtype else None
    if not target._declares_missing and (target.dtype.kind in "fc" or not valid.all()):
        _make_able_to_mark(target, own)
    if (mask := target._mask_band) is not None:
        mask[...] = valid
    return above("expression.assignment").marked(source, valid, target.dtype, target.nodata)  # type: ignore[no-any-return]


def _can_mark(target: Array) -> bool:
    """A resident array has missing elements only if it is made from an array that has."""
    return target._declares_missing or not (target._is_resident or target._is_pending)


def _unmask(target: Array) -> None:
    """As in `np.ma`, what is given a value is no longer missing. A new file keeps the mask that `like=` gave it."""
    if (
        target._shown
        and (target._is_resident or target._is_pending)
        and (mask := target._mask_band) is not None
    ):
        mask[...] = True


def _is_in_memory(values: Any) -> bool:
    return hasattr(type(values), "__dlpack__") or library_of(values) == "pandas"


def _assign_array(target: Array, source: Array, has_missing: bool) -> None:
    is_changed = target._is_resident and source._is_resident and (source.dtype != target.dtype or has_missing)
    if (is_changed or (source._is_pending and not source._settle())) and target.dtype.char in _COMPUTED:
        if has_missing:
            source = with_marks(target, source)
        above("expression.assignment").store_into(target, source)
    elif target._is_resident and source._is_resident and source.dtype == target.dtype and not has_missing:
        target._resident().assign(source._resident())
    elif source.shape == target.shape and source.nbytes > BOX_BYTES:
        source = source._snapshot() if may_overlap(target, source) else source
        for box in boxes_of((source if source.chunks else target)._part()):
            index = (*slices_of(box), ...)
            _assign_whole(target[index], source[index], has_missing)
    else:
        _assign_whole(target, source, has_missing)


def _assign_whole(target: Array, source: Array, has_missing: bool) -> None:
    if has_missing:
        _write_incomplete(target, source.numpy(), source.valid.numpy(), source.nodata)
    else:
        _write(target, np.asarray(source, target.dtype))


def _write(target: Array, values: np.ndarray) -> None:
    if target._is_resident:
        return target._resident().assign(values)
    spare = max(values.ndim - target.ndim, 0)  # NumPy lets leading axes of length 1 go
    store_of(target).write(
        all_of(target.shape), np.broadcast_to(values.squeeze(tuple(range(spare))), target.shape)
    )


def _make_able_to_mark(target: Array, nodata: float | None) -> None:
    is_whole = target.dtype.kind in "biu"  # such a type has no value to spare, so a mask is better
    target._declare_missing(
        usual_nodata(target.dtype) if nodata is None else nodata, is_whole and nodata is None
    )
    if is_whole and not target._declares_missing:
        raise ValueError(
            f"{target._store.name} has no way to mark the missing elements of an array of {target.dtype}. "
            "Fill them in, write floats, or write TIFF or Zarr"
        )


def _write_incomplete(target: Array, values: np.ndarray, valid: np.ndarray, nodata: float | None) -> None:
    """What is missing stays missing. `nodata` is the value that marks it in the source, if one does."""
    if not valid.all():
        _make_able_to_mark(target, nodata if values.dtype == target.dtype else None)
    mask = target._mask_band
    _write(target, marked(values, valid, target.dtype, target.nodata, has_mask=mask is not None))
    if mask is not None:
        _write(mask, valid)
