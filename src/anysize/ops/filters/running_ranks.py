"""The rank of a long window along one axis, on a CPU, in a time that grows with the logarithm of its length.

A work item slides the window along a stretch of the line. It keeps the values up to the rank in a heap with the
greatest on top, and the others in one with the least on top. The value that enters takes the place of the one that
leaves.
"""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.ops.filters.access import Access, operands, store
from anysize.ops.filters.copying import apart
from anysize.ops.filters.line_plan import choose_axes
from anysize.ops.filters.passes import extended, moved, neutral

# A selection network is faster for a window of fewer elements or bytes. Across rows, several windows share one.
_LEAST_SIZE, _LEAST_BYTES, _LEAST_BYTES_ACROSS_ROWS = 57, 200, 1024
# The size of a private array is compiled in. With so few, most windows share a program.
_CAPACITIES = (2**10, 2**13, 2**16)
_BYTES_PER_PLACE = 28
# Filling the window is then a small part of an item's work.
_WINDOWS_PER_STRETCH = 16


def run_heaps(
    source: Any, target: Any, footprint: np.ndarray, starts: tuple[int, ...], rank: int, mode: str, cval: Any
) -> bool:
    """False if the window is not a whole line, or another method is faster."""
    size, itemsize = footprint.size, target.dtype.itemsize
    if (
        size not in footprint.shape
        or not footprint.all()
        or hardware.is_gpu()
        or marking_of(source) is not PLAIN
    ):
        return False
    axis, axes = footprint.shape.index(size), choose_axes(values_of(target), footprint.shape)
    least_bytes = _LEAST_BYTES if axes and axes.along == axis else _LEAST_BYTES_ACROSS_ROWS
    if size < _LEAST_SIZE or size * itemsize < least_bytes:
        return False
    capacity = next((each for each in _CAPACITIES if each >= size), None)
    if not capacity or capacity * _BYTES_PER_PLACE > hardware.private_bytes():
        return False
    stretch = min(_WINDOWS_PER_STRETCH * size, target.shape[axis])
    grid = moved(tuple(target.shape), axis, -(-target.shape[axis] // stretch))
    work = target.dtype.type
    with apart(source, target) as source:
        access, arrays = operands(source, target)
        launch = _kernel(access, axis, mode, work, capacity)[grid].with_group((1,) * len(grid))
        launch(*arrays, cval, neutral("max", work), neutral("min", work), starts[axis], size, rank, stretch)
    return True


@lru_cache(maxsize=64)
def _kernel(access: Access, axis: int, mode: str, work: type, capacity: int) -> Any:
    """Side 0 is the heap of the lesser values. A slot is an element's index in the line, modulo the window's size."""
    key = work if np.issubdtype(work, np.floating) or work is np.uint64 else np.int64
    last = capacity - 1  # masking by it changes no index, but shows the compiler that each is in range

    def put(heaps: Any, side: Any, place: Any, value: Any, slot: Any) -> None:
        keys, slots, places = heaps
        keys[side, place & last], slots[side, place & last] = value, slot
        places[slot & last] = 2 * place + side

    def flipped(value: Any, side: Any) -> Any:
        """Side 1 keeps its values in reverse order, so that no comparison needs a branch."""
        return value * key(1 - 2 * side) if np.issubdtype(key, np.floating) else key(value) ^ key(-side)

    def settle(heaps: Any, side: Any, length: Any, place: Any, value: Any, slot: Any) -> None:
        """Put a key in a free place, and move it up or down to where it belongs."""
        keys, slots, _ = heaps
        while place > 0 and value > keys[side, (place - 1) >> 1 & last]:
            parent = (place - 1) >> 1 & last
            put(heaps, side, place, keys[side, parent], slots[side, parent])
            place = parent
        while 2 * place + 1 < length:
            left = (2 * place + 1) & last
            child = (left + (keys[side, (left + 1) & last] > keys[side, left])) & last
            if not keys[side, child] > value:
                break
            put(heaps, side, place, keys[side, child], slots[side, child])
            place = child
        put(heaps, side, place, value, slot)

    def replace(heaps: Any, size: Any, lesser: Any, value: Any, slot: Any) -> None:
        keys, slots, places = heaps
        side, place = places[slot & last] & 1, places[slot & last] >> 1
        length, top, top_slot = lesser + side * (size - 2 * lesser), keys[1 - side, 0], slots[1 - side, 0]
        other = flipped(value, 1 - side)
        if other < top:  # it changes places with the other heap's top
            settle(heaps, 1 - side, size - length, 0, other, slot)
            other, slot = top, top_slot
        settle(heaps, side, length, place, flipped(other, 1), slot)

    @az.kernel
    def running_rank(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        cval: Any,
        least: Any,
        most: Any,
        start: int,
        size: int,
        rank: int,
        stretch: int,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        item, keys = (*az.group_index(),), az.private_array((2, capacity), key)
        heaps = keys, az.private_array((2, capacity), np.int32), az.private_array(capacity, np.int32)
        for side in (0, 1):  # a place past a heap's end is never the greater child
            keys[side, : size + 1] = flipped(key(most if side else least), side)
        for slot in range(size):
            place = slot - (rank + 1) * (slot > rank)
            put(heaps, int(slot > rank), place, keys[int(slot > rank), 0], slot)
        first, slot, since_nan = item[axis] * stretch, 0, size
        for x in range(first + 1 - size, min(first + stretch, results.shape[axis])):
            value = extended(source, moved(item, axis, x + start + size - 1), mode, "min", work, 1, cval)
            since_nan = since_nan + 1 if value == value else 0
            replace(heaps, size, rank + 1, key(value if value == value else most), slot)
            slot = slot + 1 if slot + 1 < size else 0
            if x >= first:
                found = np.nan if np.issubdtype(work, np.floating) and since_nan < size else work(keys[0, 0])
                store(target, moved(item, axis, x), found, found, True)

    return running_rank
