"""The store of any array, and how a region of one is packed into a buffer and back."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from anysize.compiler.analysis.footprint import Pieces, Region, lengths
from anysize.compiler.ir.call import Shape
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.foreign import Sliceable
from anysize.runtime.host import host_memory_limit
from anysize.runtime.scratch import copy, scratch_of
from anysize.runtime.store import Ranges, Store, own_store, slices_of

Slices = tuple[slice, ...]


def part_of(array: Any, box: Slices) -> Any:
    """A view, even of an array with no dimensions."""
    return array[(*box, ...)]


class HostArray(Store):
    """A NumPy array, which may be a view of a scratch file."""

    has_views = True

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape, self.writable = array, array.shape, array.flags.writeable
        self.dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")

    @property
    def location(self) -> int:
        return self.array.ctypes.data

    @property
    def strides(self) -> Shape:
        return self.array.strides

    def viewed(self, change: Callable[[Any], Any]) -> "HostArray":
        return HostArray(change(self.array))

    def read(self, box: Ranges, out: np.ndarray) -> None:
        copy(out, part_of(self.array, slices_of(box)))

    def write(self, box: Ranges, values: np.ndarray) -> None:
        copy(part_of(self.array, slices_of(box)), values)


class ShortRows(Store):
    """A flat array seen in the given shape, which it is too short to fill. The rest is never read or written."""

    def __init__(self, flat: np.ndarray, shape: Shape) -> None:
        super().__init__(self.name, shape, flat.dtype, flat.flags.writeable)
        pitch = math.prod(shape[1:])
        count = len(flat) // pitch
        self._full = flat[: count * pitch].reshape(count, *shape[1:])
        self._last = ShortRows(flat[count * pitch :], shape[1:]) if len(flat) % pitch else None

    def read(self, box: Ranges, out: np.ndarray) -> None:
        for own, packed in self._parts(box, out):
            copy(packed, own)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        for own, packed in self._parts(box, values):
            copy(own, packed)

    def _parts(self, box: Ranges, packed: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        own = self._full[slices_of(box)]
        yield own, packed[: len(own)]
        if self._last and box[0].start <= len(self._full) < box[0].stop:
            yield from self._last._parts(box[1:], packed[len(own)])


def is_in_memory(array: Any) -> bool:
    """Whether a CPU may compute in the array itself. Any other is streamed, within `host_memory`."""
    return isinstance(array, np.ndarray) and scratch_of(array) is None


def store_of(array: Any) -> Store:
    """The store of any array. It is told of the limit that `using` has set in this thread."""
    if isinstance(array, np.ndarray):
        return HostArray(array)
    store = own_store(array) or Sliceable(array)
    cached_bytes(store)
    return store


def cached_bytes(store: Store) -> int:
    """How much of what it decodes a store may keep. The tiles have the other half of the limit."""
    return store.allow_memory(host_memory_limit() // 2)


def pack(store: Store, layout: Layout, region: Region, memory: np.ndarray) -> None:
    """Copy the region into `memory`, an array of bytes."""
    shape, strides, blocks = _packing(region, region, layout.order, layout.itemsize)
    packed = np.ndarray(shape, store.dtype, memory, 0, strides)
    for inside, outside in blocks:
        store.read(outside, part_of(packed, inside))


def unpack(store: Store, layout: Layout, region: Region, written: Region, memory: np.ndarray) -> None:
    """Copy back those elements of the packed region that lie in `written`, and no others."""
    shape, strides, blocks = _packing(region, written, layout.order, layout.itemsize)
    packed = np.ndarray(shape, store.dtype, memory, 0, strides)
    for inside, outside in blocks:
        store.write(outside, part_of(packed, inside))


@lru_cache(maxsize=1024)
def _packing(
    region: Region, part: Region, order: Shape, itemsize: int
) -> tuple[Shape, Shape, list[tuple[Slices, Ranges]]]:
    shape = lengths(region)
    return shape, packed_strides(shape, order, itemsize), list(_blocks(region, part))


def _blocks(region: Region, part: Region) -> Iterator[tuple[Slices, Ranges]]:
    """The boxes that lie in both: each as slices of the packed region, and as a box of the whole array."""
    for pairs in itertools.product(*map(_along, region, part)):
        yield tuple([inside for inside, _ in pairs]), tuple([outside for _, outside in pairs])


def _along(pieces: Pieces, wanted: Pieces) -> list[tuple[slice, range]]:
    found, position = [], 0
    for low, high in pieces:
        for start, stop in wanted:
            start, stop = max(start, low), min(stop, high)
            if start < stop:
                found.append((slice(position + start - low, position + stop - low), range(start, stop)))
        position += high - low
    return found


def portions(
    region: Region, layout: Layout, most: int, depth: int = 0, start: int = 0
) -> Iterator[tuple[int, int, Region]]:
    """Cut a packed region into stretches of at most `most` bytes: each one's start, size and elements."""
    held = lengths(region)
    size = math.prod(held) * layout.itemsize
    if size <= most or depth == len(region):
        yield start, size, region
        return
    axis = layout.order[depth]
    each = size // held[axis]
    step = max(most // each, 1)
    for low, high in region[axis]:
        for first in range(low, high, step):
            last = min(first + step, high)
            yield from portions(
                (*region[:axis], ((first, last),), *region[axis + 1 :]), layout, most, depth + 1, start
            )
            start += (last - first) * each
