"""The arrays that a program's parameters stand for, as views of the launch's arguments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.compiler.analysis.footprint import Region, whole_region
from anysize.compiler.passes.binding import View
from anysize.job.overlap import forget_chunks
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.allocator import scratch_memory, working_memory
from anysize.runtime.choice import CHOICE
from anysize.runtime.host import host_memory_limit
from anysize.runtime.storage import ShortRows, cached_bytes, is_in_memory, part_of, portions, store_of
from anysize.runtime.store import Store, Stored, slices_of
from anysize.runtime.threads import thread_pool

_PORTION_BYTES = 8 * 2**20


def view_of(number: int, array: Any) -> View:
    if isinstance(array, np.ndarray):
        return View(number, array.shape, array.strides, array.itemsize)
    shape, itemsize = tuple(map(int, array.shape)), np.dtype(array.dtype).itemsize
    order = (array._part().order if isinstance(array, Stored) else None) or tuple(range(len(shape)))
    return View(number, shape, packed_strides(shape, order, itemsize), itemsize)


def realise(view: View, arguments: Sequence[Any], snapshots: dict[View, Any]) -> Any:
    """`snapshots` keeps the copies: one must not be taken again once some results have landed."""
    array = realise(view.snapshot, arguments, snapshots) if view.snapshot else arguments[view.argument]
    if view.reshaped:
        moved = as_strided(array, (2,), (view.offset,))[1:] if view.offset else array
        if view.short_length:
            return ShortRows(as_strided(moved, (view.short_length,), view.strides[-1:]), view.shape)
        array = as_strided(moved, view.shape, view.strides)
    if view.copied is None:
        return array
    if view not in snapshots:
        snapshots[view] = snapshot(array, view, view.copied)
    return snapshots[view]


def snapshot(array: Any, view: View, region: Region) -> Any:
    """A copy of the array, of which only the region need hold anything."""
    store, nbytes = store_of(array), math.prod(view.shape) * view.itemsize
    if store.is_partial:
        return store.copied()
    # Pages that are never touched cost nothing, so the copy can have the whole array's shape.
    memory = scratch_memory(nbytes) if _is_copied_to_disk(array, view, region) else working_memory(nbytes)
    copy = np.ndarray(view.shape, store.dtype, memory, 0, view.snapshot_strides)
    hull = tuple(((pieces[0][0], pieces[-1][1]),) for pieces in region)
    layout = Layout(view.shape, view.strides, view.itemsize, False)
    boxes = [
        tuple(range(*pieces[0]) for pieces in part) for _, _, part in portions(hull, layout, _PORTION_BYTES)
    ]
    each = map if len(boxes) == 1 else thread_pool().map
    list(each(lambda box: store.read(box, part_of(copy, slices_of(box))), boxes))
    forget_chunks(array)
    return copy


def _is_copied_to_disk(array: Any, view: View, region: Region) -> bool:
    """The plan must know, so this does not depend on what else is in memory."""
    nbytes = math.prod(pieces[-1][1] - pieces[0][0] for pieces in region) * view.itemsize
    limit = CHOICE.get().host_memory if is_in_memory(array) else host_memory_limit() // 4
    return limit is not None and nbytes > limit


def everything(view: View) -> Region:
    return whole_region(view.shape)


def families(arrays: Sequence[Any]) -> tuple[tuple[int, int] | None, ...] | None:
    """For each array whose memory interleaves with another's: the first such array, and the distance to it.

    None if all lie apart, as they mostly do.
    """
    first = list(range(len(arrays)))
    related = set()
    for k, array in enumerate(arrays):
        for j in range(k):
            other = arrays[j]
            if (
                isinstance(array, np.ndarray)
                and isinstance(other, np.ndarray)
                and np.may_share_memory(array, other)
            ):
                merged = sorted((first[j], first[k]))
                first = [merged[0] if root == merged[1] else root for root in first]
                related |= {j, k}
    if not related:
        return None
    return tuple(
        (root, array.ctypes.data - arrays[root].ctypes.data) if k in related else None
        for k, (root, array) in enumerate(zip(first, arrays, strict=True))
    )


def store_key(array: Any) -> tuple:
    """All that `view_of` and `layout_of` ask of an array that is no NumPy array."""
    store = store_of(array)
    placed = None if store.location is None else store.strides
    return (
        store.shape,
        store.order,
        placed,
        store.grain,
        store.grain_origin,
        cached_bytes(store),
        store.is_partial,
    )


def layout_of(
    view: View, arguments: Sequence[Any], family: tuple[int, int] | None, shares_memory: bool
) -> Layout:
    shares_memory = shares_memory and not view.short_length
    array = arguments[view.argument]
    if view.copied is not None:
        is_packed = not (store_of(array).is_partial or _is_copied_to_disk(array, view, view.copied))
        return Layout(view.shape, view.snapshot_strides, view.itemsize, shares_memory and is_packed)
    if view.snapshot:
        copy = layout_of(view.snapshot, arguments, None, shares_memory)
        return Layout(view.shape, view.strides, view.itemsize, copy.mappable)
    if not isinstance(array, np.ndarray):
        return _layout_of_store(view, store_of(array), shares_memory)
    mappable = (
        shares_memory
        and is_in_memory(array)
        and array.dtype.isnative
        and array.flags.aligned
        and not any(
            stride % view.itemsize for stride, n in zip(view.strides, view.shape, strict=True) if n > 1
        )
    )
    root, distance = family or (None, 0)
    return Layout(view.shape, view.strides, view.itemsize, mappable, root, distance + view.offset)


def _layout_of_store(view: View, store: Store, shares_memory: bool) -> Layout:
    if shares_memory and store.location is not None and store.strides is not None:
        return Layout(view.shape, store.strides, view.itemsize, True)
    layout = Layout(view.shape, view.strides, view.itemsize, False)
    return replace(
        layout, chunks=store.grain, chunk_origin=store.grain_origin, cached_bytes=cached_bytes(store)
    )
