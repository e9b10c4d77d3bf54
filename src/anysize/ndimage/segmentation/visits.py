"""The kernels of a flood, in each of which a work item takes one block."""

from functools import cache
from typing import Any

import anysize.public as az
from anysize.ndimage.segmentation.blocks import block_kernel, flat, row_start
from anysize.ndimage.segmentation.queues import drop_least, is_less, sift_up
from anysize.ndimage.segmentation.rules import Rule

# What a block has to do in a round.
IDLE, LISTEN, SCAN = 0, 1, 2

# A word of the heap has a count above the number of a cell.
_CELL_BITS = 32
MOST_CELLS = 2**31


@cache
def packer(rule: Rule, is_gpu: bool, rank: int) -> Any:
    def pack(floats: Any, integers: Any, inner: Any, outer: Any, first: Any, second: Any, third: Any) -> None:
        number = flat(az.index(), az.grid_shape())
        block = (floats[number], None if integers is None else integers[number])
        reach = tuple((padded - side) // 2 for padded, side in zip(outer.shape, inner.shape))  # noqa: B905
        for row in range(outer.size // outer.shape[-1]):
            start = row_start(row, outer.shape)
            for x in range(outer.shape[-1]):
                within = tuple(k - each for k, each in zip((*start, x), reach))  # noqa: B905
                place, cell = _place(within, inner), row * outer.shape[-1] + x
                rule.fill(block, cell, (first, second, third), place, _has(first, place), _has(inner, within))

    return block_kernel(pack, is_gpu, rank)


@cache
def unpacker(rule: Rule, is_gpu: bool, rank: int) -> Any:
    def unpack(floats: Any, integers: Any, inner: Any, outer: Any, output: Any) -> None:
        number = flat(az.index(), az.grid_shape())
        block = (floats[number], None if integers is None else integers[number])
        reach = tuple((padded - side) // 2 for padded, side in zip(outer.shape, inner.shape))  # noqa: B905
        for row in range(inner.size // inner.shape[-1]):
            start = row_start(row, inner.shape)
            for x in range(inner.shape[-1]):
                if _has(output, _place((*start, x), inner)):
                    cell = flat(tuple(k + each for k, each in zip((*start, x), reach)), outer.shape)  # noqa: B905
                    output[_place((*start, x), inner)] = rule.result(block, cell)

    return block_kernel(unpack, is_gpu, rank)


def _place(within: Any, inner: Any) -> Any:
    return tuple(block * side + k for block, side, k in zip(az.index(), inner.shape, within))  # noqa: B905


def _has(array: Any, place: Any) -> Any:
    found = True
    for k, length in zip(place, array.shape):  # noqa: B905
        found &= (k >= 0) & (k < length)
    return found


@cache
def visitor(rule: Rule, is_gpu: bool, capacity: int) -> Any:
    """Its queues hold `capacity` cells each, unless it is given arrays for them."""

    def visit(
        tasks: Any,
        heard: Any,
        told: Any,
        floats: Any,
        integers: Any,
        floats_in: Any,
        integers_in: Any,
        floats_out: Any,
        integers_out: Any,
        heap_levels: Any,
        heap_words: Any,
        lakes: Any,
        offsets: Any,
        starts: Any,
        halo: Any,
        shell: Any,
        compactness: float,
    ) -> None:
        b = az.index()
        if tasks[b] == IDLE:
            return
        block = (floats[b], _row(integers, b), offsets, compactness)
        if lakes is None:
            levels = az.private_array(capacity, floats.dtype)
            words, lake = az.private_array(capacity, az.int64), az.private_array(capacity, az.int32)
        else:
            levels, words, lake = heap_levels[b], heap_words[b], lakes[b]
        size, must_scan = 0, tasks[b] == SCAN
        for face in range(len(starts) - 1):
            if heard[b, face]:
                for slot in range(starts[face], starts[face + 1]):
                    if _copy(rule, block, halo[slot], (floats_in[b], _row(integers_in, b)), slot):
                        must_scan |= size == len(lake)
                        size = _pushed(rule, block, halo[slot], levels, words, size)
        is_changed = _settle(rule, block, levels, words, lake, size, must_scan)
        told[b, -1] = is_changed
        for face in range(len(starts) - 1):
            is_new = tasks[b] == SCAN
            if is_new or is_changed:
                for slot in range(starts[face], starts[face + 1]):
                    is_new |= _copy(rule, (floats_out[b], _row(integers_out, b)), slot, block, shell[slot])
            told[b, face] = is_new

    return block_kernel(visit, is_gpu)


def _row(array: Any, number: Any) -> Any:
    return None if array is None else array[number]


def _copy(rule: Rule, target: Any, to: Any, source: Any, of: Any) -> Any:
    """Copy what can change of a cell, and say whether it had."""
    differs = False
    for kind, count in enumerate((rule.changing_floats, rule.changing_integers)):
        if count:
            for field in range(count):
                value = source[kind][of, field]
                differs |= target[kind][to, field] != value
                target[kind][to, field] = value
    return differs


def _settle(rule: Rule, block: Any, levels: Any, words: Any, lake: Any, size: Any, must_scan: Any) -> Any:
    """Pass changes on until there are none, and say whether there were any. `size` cells are in the heap.

    A cell that a queue has no room for is found again by a scan of the block.
    """
    is_changed = False
    while size > 0 or must_scan:
        if must_scan:
            must_scan = False
            for cell in range(len(block[0])):
                if rule.starts(block, cell):
                    is_changed = True
                    must_scan |= size == len(lake)
                    size = _pushed(rule, block, cell, levels, words, size)
        # The cells at the water's present level need no heap. They wait in `lake`, which is a ring.
        head = tail = 0
        while size > 0 or head != tail:
            cell = lake[head]
            if head != tail and (size == 0 or is_less(_entry(rule, block, cell), (levels[0], words[0]))):
                head = _next(head, lake)
            else:
                level, word = levels[0], words[0]
                cell, size = word & (2**_CELL_BITS - 1), size - 1
                drop_least(levels, words, size)
                if is_less(_entry(rule, block, cell), (level, word)):
                    continue  # it was queued again, and has had its turn
            level = rule.priority(block, cell)[0]
            for offset in block[2]:
                neighbour = cell + offset
                if 0 <= neighbour < len(block[0]) and rule.pass_on(block, cell, neighbour):
                    is_changed = True
                    if rule.priority(block, neighbour)[0] == level and _next(tail, lake) != head:
                        lake[tail], tail = neighbour, _next(tail, lake)
                    else:
                        must_scan |= size == len(lake)
                        size = _pushed(rule, block, neighbour, levels, words, size)
    return is_changed


def _next(place: Any, ring: Any) -> Any:
    return place + 1 if place + 1 < len(ring) else 0


def _entry(rule: Rule, block: Any, cell: Any) -> Any:
    level, count = rule.priority(block, cell)
    return level, count << _CELL_BITS | cell


def _pushed(rule: Rule, block: Any, cell: Any, levels: Any, words: Any, size: Any) -> Any:
    """The heap's size once it has the cell, if there is room."""
    if size == len(levels):
        return size
    level, word = _entry(rule, block, cell)
    sift_up(levels, words, size, level, word)
    return size + 1


@cache
def deliverer(is_gpu: bool) -> Any:
    def deliver(is_told: Any, floats_out: Any, integers_out: Any, floats_in: Any, integers_in: Any) -> None:
        b = az.index()
        if is_told[b]:
            for source, target in ((floats_out, floats_in), (integers_out, integers_in)):
                if source is not None:
                    for slot in range(source.shape[1]):
                        for field in range(source.shape[2]):
                            target[b, slot, field] = source[b, slot, field]

    return block_kernel(deliver, is_gpu)
