"""The arrays that a program's parameters stand for, as views of the launch's arguments."""

import math
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.compiler.analysis.footprint import Region, whole_region
from anysize.compiler.ir.call import Shape
from anysize.compiler.passes.binding import View
from anysize.errors import TooLargeError
from anysize.job.overlap import forget_chunks
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.host import host_memory_limit
from anysize.runtime.storage import ShortRows, part_of, portions, storage_of
from anysize.runtime.threads import thread_pool
from anysize.sizes import format_size

_PORTION_BYTES = 8 * 2**20


def view_of(number: int, array: Any) -> View:
    shape, itemsize = tuple(map(int, array.shape)), np.dtype(array.dtype).itemsize
    if isinstance(array, np.ndarray):
        return View(number, shape, array.strides, itemsize)
    return View(number, shape, packed_strides(shape, tuple(range(len(shape))), itemsize), itemsize)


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
    if hasattr(array, "_snapshot"):
        own = array._snapshot()
        forget_chunks(array)
        return own
    storage, nbytes = storage_of(array), math.prod(view.shape) * view.itemsize
    is_large_file = not isinstance(array, np.ndarray) and nbytes > host_memory_limit() // 4
    # Pages that are never touched cost nothing, so the copy can have the whole array's shape.
    memory = _on_disk(nbytes) if is_large_file else np.empty(nbytes, np.uint8)
    copy = np.ndarray(view.shape, storage.dtype, memory, 0, view.snapshot_strides)
    hull = tuple(((pieces[0][0], pieces[-1][1]),) for pieces in region)
    layout = Layout(view.shape, view.strides, view.itemsize, False)
    boxes = [
        tuple(slice(*pieces[0]) for pieces in part) for _, _, part in portions(hull, layout, _PORTION_BYTES)
    ]
    each = map if len(boxes) == 1 else thread_pool().map
    list(each(lambda box: storage.read(box, part_of(copy, box)), boxes))
    return copy


def _on_disk(nbytes: int) -> np.ndarray:
    """Memory that the system can write out when it is short of its own."""
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # later, a full disk would be a signal and not an error
            try:
                os.posix_fallocate(file.fileno(), 0, nbytes)
            except OSError as error:
                raise TooLargeError(
                    f"an array that is both read and written needs a copy of {format_size(nbytes)} in "
                    f"{tempfile.gettempdir()}: {error.strerror}.\nSet TMPDIR to another disk, or write to another file."
                ) from None
        return np.memmap(file, np.uint8, "r+", shape=nbytes)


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


def chunking(array: Any) -> tuple[Shape | None, Shape, int]:
    """For an array that is not in memory: `chunks`, `chunk_origin` and `cached_bytes`, as `Layout` has them."""
    storage = storage_of(array)
    return storage.chunks, getattr(storage, "chunk_origin", ()), getattr(storage, "cached_bytes", 0)


def placed_strides(array: Any) -> Shape | None:
    """For an array that is no NumPy array: its strides, if what a launch touches of it lies in memory."""
    storage: Any = storage_of(array)
    return None if storage.location is None else tuple(storage.strides)


def layout_of(
    view: View, arguments: Sequence[Any], family: tuple[int, int] | None, shares_memory: bool
) -> Layout:
    shares_memory = shares_memory and not view.short_length
    array = arguments[view.argument]
    if view.copied is not None:
        is_packed = not hasattr(array, "_snapshot")
        return Layout(view.shape, view.snapshot_strides, view.itemsize, shares_memory and is_packed)
    if view.snapshot:
        return Layout(view.shape, view.strides, view.itemsize, shares_memory)
    mappable = (
        shares_memory
        and isinstance(array, np.ndarray)
        and array.dtype.isnative
        and array.flags.aligned
        and not any(
            stride % view.itemsize for stride, n in zip(view.strides, view.shape, strict=True) if n > 1
        )
    )
    if not isinstance(array, np.ndarray):
        if shares_memory and (strides := placed_strides(array)) is not None:
            return Layout(view.shape, strides, view.itemsize, True)
        chunks, origin, cached = chunking(array)
        return Layout(
            view.shape,
            view.strides,
            view.itemsize,
            False,
            chunks=chunks,
            chunk_origin=origin,
            cached_bytes=cached,
        )
    root, distance = family or (None, 0)
    return Layout(view.shape, view.strides, view.itemsize, mappable, root, distance + view.offset)
