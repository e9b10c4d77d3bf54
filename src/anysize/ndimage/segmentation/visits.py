"""The kernel of a flood's rounds, in which a work item settles one block, and the kernel that delivers its news."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation.blocks import block_kernel, cells_of
from anysize.ndimage.segmentation.queues import drop_least, push
from anysize.ndimage.segmentation.rules import Rule, within

# What a block has to do in a round. In the first, it tells its neighbours everything.
IDLE, AGAIN, FIRST = 0, 1, 2
# Below and above every entry of a heap.
LOWEST, NOTHING = -(2**63), 2**63 - 1
# In place of an entry, for news that is no reason for a visit.
QUIET = NOTHING - 1
# A block's orders and its report have a column for each face, and then two more.
FLOOR, CEILING = -2, -1
BACKLOG, CHANGES = -2, -1

# So many cells at one level are a lake, which is likely to be flooded again from a lower outlet.
_LAKE_CELLS = 512
# After so many changes, a visit is likely to touch most of its block.
_COLD_CHANGES = 512


@dataclass(frozen=True)
class Visitor:
    """What is compiled into a visit. The methods are kernel functions."""

    rule: Rule
    is_gpu: bool
    capacity: int | None  # of each queue, a power of two. With None the kernel is given arrays for them.
    cell_bits: int  # in a cell's number

    def entry(self, block: Any, cell: Any) -> Any:
        """An integer in about the order of the cell's priority, with the cell's number as its last bits."""
        level, count = self.rule.priority(block, cell)
        bits = level.view(np.int64) if block[0].dtype == np.float64 else level.view(np.int32) << 32
        ordered = bits ^ (bits >> 63 & NOTHING)
        # The count must not outweigh the level. A block that is the whole array has only 0 and 1 in its heap.
        count = min(count, 2**24 if self.cell_bits <= 24 else 1)
        return (ordered >> self.cell_bits) + count << self.cell_bits | cell

    def copy(self, target: Any, to: Any, source: Any, of: Any) -> Any:
        """Copy what can change of a cell, and say whether it had."""
        differs = False
        for kind, count in enumerate((self.rule.changing_floats, self.rule.changing_integers)):
            if count:
                for field in range(count):
                    value = source[kind][of, field]
                    differs |= target[kind][to, field] != value
                    target[kind][to, field] = value
        return differs

    def settle(self, block: Any, heap: Any, lake: Any, size: Any, floor: Any, ceiling: Any) -> Any:
        """Pass changes on, starting with the `size` cells in the heap. Gives their count, and the backlog.

        Cells at the water's present level need no heap, and wait in `lake`, which is a ring. A cell that has room in
        neither is found again by a scan.
        """
        count = head = tail = shore = 0
        scanned, least, ring = len(block[0]), LOWEST, len(lake) - 1
        is_cold = not (self.is_gpu or self.capacity is None)
        chosen = az.private_array(block[2].shape[0] + 1, az.int32)
        while True:
            shore = tail if head == tail else shore
            if size == 0 and head == tail:
                if scanned == len(block[0]):
                    if floor == NOTHING:
                        return count, NOTHING
                    scanned, least, floor, is_cold = 0, floor, NOTHING, False
                scanned, size = self.scan(block, heap, scanned, least)
                count += size
                continue
            cell = within(block, lake[head & ring])
            entry = self.entry(block, cell)
            if head != tail and (size == 0 or entry >> self.cell_bits <= heap[0] >> self.cell_bits):
                if head - shore == _LAKE_CELLS and entry > ceiling and scanned == len(block[0]):
                    for k in range(head, tail):
                        floor = min(floor, self.entry(block, within(block, lake[k & ring])))
                    return count, min(floor, heap[0]) if size else floor
                head += 1
            else:
                entry, size = heap[0], size - 1
                cell = within(block, entry & (1 << self.cell_bits) - 1)
                drop_least(heap, size)
                if self.entry(block, cell) < entry:
                    continue  # it was queued again, and has had its turn
            if is_cold and count > _COLD_CHANGES:
                count, is_cold = count + _warm(block), False
            level = self.rule.priority(block, cell)[0]
            for k in range(self.choose(block, cell, chosen)):
                neighbour = within(block, chosen[k])
                if self.rule.pass_on(block, cell, neighbour):
                    count += 1
                    if self.rule.priority(block, neighbour)[0] == level and tail - head <= ring:
                        lake[tail & ring], tail = neighbour, tail + 1
                    else:
                        floor = LOWEST if size == len(heap) else floor
                        size = push(heap, size, self.entry(block, neighbour))

    def scan(self, block: Any, heap: Any, scanned: Any, least: Any) -> Any:
        """Half fill an empty heap with cells that have something to pass on. Gives where to go on, and its size."""
        size = 0
        while scanned < len(block[0]) and 2 * size < len(heap):
            cell, scanned = within(block, scanned), scanned + 1
            entry = self.entry(block, cell)
            if entry >= least and self.rule.starts(block, cell):
                size = push(heap, size, entry)
        return scanned, size

    def choose(self, block: Any, cell: Any, chosen: Any) -> Any:
        """List the neighbours that may change. With no branch between them, they all come from memory at once."""
        number = 0
        for offset in block[2]:
            chosen[number] = neighbour = within(block, cell + offset)
            number += int(self.rule.may_change(block, cell, neighbour))
        return number


def _warm(block: Any) -> Any:
    """Read the block in order, which brings it to the cache far sooner than the water would. It counts nothing."""
    found = 0
    for cell in range(0, len(block[0]), 2):
        level = block[0][cell, 0]
        found += int((level != level) & (True if block[1] is None else block[1][cell, 0] == 0))
    return found


@cache
def visit_kernel(visitor: Visitor) -> Any:
    def visit(
        tasks: Any,
        orders: Any,
        report: Any,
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
        """For each face, the orders and the report have the least entry of the cells that have changed there.

        A block is also scanned for cells to pass on, from its `FLOOR` up. It leaves a lake above its `CEILING` for
        later, and reports as its `BACKLOG` the floor that it will then need.
        """
        b = az.index()
        if tasks[b] == IDLE:
            return
        block = (*cells_of(floats, integers, b), offsets, compactness)
        heap = az.private_array(visitor.capacity, az.int64) if heaps is None else heaps[b]
        lake = az.private_array(visitor.capacity, az.int32) if lakes is None else lakes[b]
        size, floor = 0, orders[b, FLOOR]
        for face in range(len(starts) - 1):
            if orders[b, face] < NOTHING:
                for slot in range(starts[face], starts[face + 1]):
                    cell = within(block, halo[slot])
                    if visitor.copy(block, cell, cells_of(floats_in, integers_in, b), slot):
                        floor = LOWEST if size == len(heap) else floor
                        size = push(heap, size, visitor.entry(block, cell))
        count, backlog = visitor.settle(block, heap, lake, size, floor, orders[b, CEILING])
        report[b, BACKLOG], report[b, CHANGES] = backlog, count
        is_first = tasks[b] == FIRST
        if count or is_first:
            for face in range(len(starts) - 1):
                least = NOTHING
                for slot in range(starts[face], starts[face + 1]):
                    cell = within(block, shell[slot])
                    if visitor.copy(cells_of(floats_out, integers_out, b), slot, block, cell) | is_first:
                        is_urgent = visitor.rule.is_urgent(block, cell)
                        least = min(least, visitor.entry(block, cell) if is_urgent else QUIET)
                report[b, face] = least

    return block_kernel(visit, visitor.is_gpu)


@cache
def delivery_kernel(is_gpu: bool) -> Any:
    def deliver(is_told: Any, floats_out: Any, integers_out: Any, floats_in: Any, integers_in: Any) -> None:
        b = az.index()
        if is_told[b]:
            for source, target in ((floats_out, floats_in), (integers_out, integers_in)):
                if source is not None:
                    for k in range(source.shape[1]):
                        target[b, k] = source[b, k]

    return block_kernel(deliver, is_gpu)
