"""The kernels of a flood, in each of which a work item takes one block."""

from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation.blocks import block_kernel, flat, row_start
from anysize.ndimage.segmentation.queues import drop_least, sift_up
from anysize.ndimage.segmentation.rules import Rule

# What a block has to do in a round.
IDLE, LISTEN, SCAN = 0, 1, 2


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
        changes: Any,
        floats: Any,
        integers: Any,
        floats_in: Any,
        integers_in: Any,
        floats_out: Any,
        integers_out: Any,
        heap_keys: Any,
        queued: Any,
        offsets: Any,
        starts: Any,
        halo: Any,
        shell: Any,
        compactness: float,
    ) -> None:
        """`told` gets the lowest priority of the cells that have changed along each face."""
        b = az.index()
        if tasks[b] == IDLE:
            return
        block = (floats[b], _row(integers, b), offsets, compactness)
        if queued is None:
            keys = az.private_array(capacity, told.dtype)
            cells, lake = az.private_array(capacity, az.int32), az.private_array(capacity, az.int32)
        else:
            keys, cells, lake = heap_keys[b], queued[b, 0], queued[b, 1]
        size, must_scan = 0, tasks[b] == SCAN
        for face in range(len(starts) - 1):
            if heard[b, face]:
                for slot in range(starts[face], starts[face + 1]):
                    if _copy(rule, block, halo[slot], (floats_in[b], _row(integers_in, b)), slot):
                        must_scan |= size == len(keys)
                        size = _pushed(keys, cells, size, _key(rule, block, halo[slot], keys), halo[slot])
        changes[b] = count = _settle(rule, block, keys, cells, lake, size, must_scan)
        if count or tasks[b] == SCAN:
            for face in range(len(starts) - 1):
                least = told[b, face]
                for slot in range(starts[face], starts[face + 1]):
                    outbox = (floats_out[b], _row(integers_out, b))
                    if _copy(rule, outbox, slot, block, shell[slot]) | (tasks[b] == SCAN):
                        least = min(least, _key(rule, block, shell[slot], keys))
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


def _settle(rule: Rule, block: Any, keys: Any, cells: Any, lake: Any, size: Any, must_scan: Any) -> Any:
    """Pass changes on until there are none, and count them. `size` cells are in the heap.

    Cells at the water's present level need no heap, and wait in `lake`, which is a ring. A cell that has room in
    neither is found again by a scan of the block.
    """
    count = head = tail = 0
    scanned = len(block[0])
    while True:
        if size == 0 and head == tail:
            if scanned == len(block[0]):
                if not must_scan:
                    return count
                scanned, must_scan = 0, False
            while scanned < len(block[0]) and 2 * size < len(keys):
                if rule.starts(block, scanned):
                    count += 1
                    size = _pushed(keys, cells, size, _key(rule, block, scanned, keys), scanned)
                scanned += 1
            continue
        cell = lake[head]
        if head != tail and (size == 0 or _key(rule, block, cell, keys) <= keys[0]):
            head = _next(head, lake)
        else:
            key, cell, size = keys[0], cells[0], size - 1
            drop_least(keys, cells, size)
            if _key(rule, block, cell, keys) < key:
                continue  # it was queued again, and has had its turn
        level = rule.priority(block, cell)[0]
        for offset in block[2]:
            neighbour = cell + offset
            if 0 <= neighbour < len(block[0]) and rule.pass_on(block, cell, neighbour):
                count += 1
                if rule.priority(block, neighbour)[0] == level and _next(tail, lake) != head:
                    lake[tail], tail = neighbour, _next(tail, lake)
                else:
                    must_scan |= size == len(keys)
                    size = _pushed(keys, cells, size, _key(rule, block, neighbour, keys), neighbour)


def _next(place: Any, ring: Any) -> Any:
    return place + 1 if place + 1 < len(ring) else 0


def _key(rule: Rule, block: Any, cell: Any, keys: Any) -> Any:
    """A cell's priority as one finite float, which is quick to compare. The count goes into its last bits."""
    level, count = rule.priority(block, cell)
    limits = np.finfo(keys.dtype)
    key = min(max(keys.dtype.type(level), limits.min / 2), limits.max / 2)
    return min(key + (abs(key) * limits.eps + limits.tiny) * count, limits.max)


def _pushed(keys: Any, cells: Any, size: Any, key: Any, cell: Any) -> Any:
    """The heap's size once it has the cell, if there is room."""
    if size == len(keys):
        return size
    sift_up(keys, cells, size, key, cell)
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
