"""The kernels of a flood, in each of which a work item takes one block."""

from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation.blocks import block_kernel, flat, row_start
from anysize.ndimage.segmentation.queues import drop_least, push
from anysize.ndimage.segmentation.rules import Rule, within

# What a block has to do in a round.
IDLE, LISTEN, SCAN = 0, 1, 2
NO_NEWS = 2**63 - 1


@cache
def packer(rule: Rule, is_gpu: bool, rank: int) -> Any:
    def pack(floats: Any, integers: Any, inner: Any, outer: Any, first: Any, second: Any, third: Any) -> None:
        number = flat(az.index(), az.grid_shape())
        block = (floats[number], None if integers is None else integers[number])
        reach = tuple((padded - side) // 2 for padded, side in zip(outer.shape, inner.shape))  # noqa: B905
        for row in range(outer.size // outer.shape[-1]):
            start = row_start(row, outer.shape)
            for x in range(outer.shape[-1]):
                inside = tuple(k - each for k, each in zip((*start, x), reach))  # noqa: B905
                place, cell = _place(inside, inner), row * outer.shape[-1] + x
                rule.fill(block, cell, (first, second, third), place, _has(first, place), _has(inner, inside))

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


def _place(inside: Any, inner: Any) -> Any:
    return tuple(block * side + k for block, side, k in zip(az.index(), inner.shape, inside))  # noqa: B905


def _has(array: Any, place: Any) -> Any:
    found = True
    for k, length in zip(place, array.shape):  # noqa: B905
        found &= (k >= 0) & (k < length)
    return found


@cache
def visitor(rule: Rule, is_gpu: bool, capacity: int, cell_bits: int) -> Any:
    """Its queues hold `capacity` cells each, unless it is given arrays for them. A cell's number has `cell_bits`."""

    def visit(
        tasks: Any,
        heard: Any,
        told: Any,
        changes: Any,
        floats: Any,
        integers: Any,
        floats_in: Any,
        integers_in: Any,
        floats_out: Any,
        integers_out: Any,
        heaps: Any,
        lakes: Any,
        offsets: Any,
        starts: Any,
        halo: Any,
        shell: Any,
        compactness: float,
    ) -> None:
        """`told` gets the least entry of the cells that have changed along each face."""
        b = az.index()
        if tasks[b] == IDLE:
            return
        block = (floats[b], _row(integers, b), offsets, compactness)
        heap = az.private_array(capacity, az.int64) if heaps is None else heaps[b]
        lake = az.private_array(capacity, az.int32) if lakes is None else lakes[b]
        size, must_scan = 0, tasks[b] == SCAN
        for face in range(len(starts) - 1):
            if heard[b, face]:
                for slot in range(starts[face], starts[face + 1]):
                    cell = within(block, halo[slot])
                    if _copy(rule, block, cell, (floats_in[b], _row(integers_in, b)), slot):
                        must_scan |= size == len(heap)
                        size = push(heap, size, _entry(rule, block, cell, cell_bits))
        changes[b] = count = _settle(rule, block, heap, lake, size, must_scan, cell_bits)
        if count or tasks[b] == SCAN:
            for face in range(len(starts) - 1):
                least = NO_NEWS
                for slot in range(starts[face], starts[face + 1]):
                    cell = within(block, shell[slot])
                    if _copy(rule, (floats_out[b], _row(integers_out, b)), slot, block, cell) | (
                        tasks[b] == SCAN
                    ):
                        least = min(least, _entry(rule, block, cell, cell_bits))
                told[b, face] = least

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


def _settle(rule: Rule, block: Any, heap: Any, lake: Any, size: Any, must_scan: Any, cell_bits: Any) -> Any:
    """Pass changes on until there are none, and count them. `size` cells are in the heap.

    Cells at the water's present level need no heap, and wait in `lake`, which is a ring. A cell that has room in
    neither is found again by a scan of the block.
    """
    count = head = tail = 0
    scanned, ring = len(block[0]), len(lake) - 1
    chosen = az.private_array(block[2].shape[0] + 1, az.int32)
    while True:
        if size == 0 and head == tail:
            if scanned == len(block[0]):
                if not must_scan:
                    return count
                scanned, must_scan = 0, False
            while scanned < len(block[0]) and 2 * size < len(heap):
                cell, scanned = within(block, scanned), scanned + 1
                if rule.starts(block, cell):
                    count, size = count + 1, push(heap, size, _entry(rule, block, cell, cell_bits))
            continue
        cell = within(block, lake[head & ring])
        if head != tail and (
            size == 0 or _entry(rule, block, cell, cell_bits) >> cell_bits <= heap[0] >> cell_bits
        ):
            head += 1
        else:
            entry, size = heap[0], size - 1
            cell = within(block, entry & (1 << cell_bits) - 1)
            drop_least(heap, size)
            if _entry(rule, block, cell, cell_bits) < entry:
                continue  # it was queued again, and has had its turn
        # With no branch between them, the neighbours are all fetched from memory at once.
        number, level = 0, rule.priority(block, cell)[0]
        for offset in block[2]:
            chosen[number] = neighbour = within(block, cell + offset)
            number += int(rule.may_change(block, cell, neighbour))
        for k in range(number):
            neighbour = within(block, chosen[k])
            if rule.pass_on(block, cell, neighbour):
                count += 1
                if rule.priority(block, neighbour)[0] == level and tail - head <= ring:
                    lake[tail & ring], tail = neighbour, tail + 1
                else:
                    must_scan |= size == len(heap)
                    size = push(heap, size, _entry(rule, block, neighbour, cell_bits))


def _entry(rule: Rule, block: Any, cell: Any, cell_bits: Any) -> Any:
    """An integer in about the order of the cell's priority, with the cell's number as its last bits."""
    level, count = rule.priority(block, cell)
    # The count must not outweigh the level. A block that is the whole array has only 0 and 1 in its heap.
    most_count = 2**24 if cell_bits <= 24 else 1
    bits = level.view(np.int64) if block[0].dtype == np.float64 else level.view(np.int32) << 32
    ordered = bits ^ (bits >> 63 & NO_NEWS)
    return (ordered >> cell_bits) + min(count, most_count) << cell_bits | cell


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
