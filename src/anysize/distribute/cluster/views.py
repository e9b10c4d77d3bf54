"""A view of a Dask array that an expression has taken, as a Dask array again."""

from typing import Any

import dask.array as da
import numpy as np

from anysize.array.selection import Selection
from anysize.array.strided import StridedView
from anysize.array.view import View
from anysize.distribute.cluster.deferred import Deferred
from anysize.runtime.foreign import Sliceable
from anysize.runtime.store import Store


def dask_view(store: Store) -> Any:
    """None unless it is made of slices, transpositions and broadcasts of one, or of the parts of its elements."""
    if isinstance(store, Sliceable):
        return store.source if isinstance(store.source, da.Array) else None
    if not isinstance(store, View | StridedView) or (base := dask_view(store.base)) is None:
        return None
    if isinstance(store, View):
        return store.selection.taken_of(base)
    whole = Deferred.of(base.astype(store.whole().dtype))
    if whole.itemsize % store.dtype.itemsize:
        return None
    return _sliced(whole if whole.dtype == store.dtype else whole[..., np.newaxis].view(store.dtype), store)


def _sliced(whole: Deferred, view: StridedView) -> Any:
    """Each axis of the view must run along an axis of its own."""
    corner = [view.offset // pitch % n for pitch, n in zip(whole.strides, whole.shape, strict=True)]
    picks, axes = [range(start, start + 1) for start in corner], list[int]()
    for length, stride in zip(view.shape, view.strides, strict=True):
        if length > 1 and stride:
            axis = next(
                k for k, pitch in enumerate(whole.strides) if pitch <= abs(stride) and whole.shape[k] > 1
            )
            step, rest = divmod(stride, whole.strides[axis])
            picks[axis] = range(corner[axis], corner[axis] + length * step, step)
            if rest or axis in axes or not 0 <= picks[axis][-1] < whole.shape[axis]:
                return None
            axes.append(axis)
    picked = Selection(whole.ndim, tuple(picks), tuple(axes)).taken_of(whole.contents)
    index = (
        slice(None) if length > 1 and stride else None
        for length, stride in zip(view.shape, view.strides, strict=True)
    )
    return da.broadcast_to(picked[(*index, ...)], view.shape)
