"""Spreading values through an array until its cells satisfy a rule.

In each *round*, some blocks that have news settle their own cells, lowest first, as Dijkstra's algorithm does. They
then tell their neighbours of the changes along their faces. A block with no news costs nothing, and a later visit costs
only as much as it changes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation.blocks import Blocks, Face
from anysize.ndimage.segmentation.packing import pack_kernel, unpack_kernel
from anysize.ndimage.segmentation.rules import Rule
from anysize.ndimage.segmentation.schedule import Schedule
from anysize.ndimage.segmentation.visits import IDLE, NOTHING, Visitor, delivery_kernel, visit_kernel
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working, require_room, run_recorded

# A larger block is flooded again less often. A CPU's should stay in its cache, and a GPU needs very many.
_CPU_CELLS, _GPU_CELLS = 2**16, 2**10
# Where blocks are copied to be visited, and few are busy, a launch takes about this much.
_BATCH_BYTES = 2**23


class Flood:
    """The cells of an array, which the rule fills from its `inputs`, and then settles.

    `offsets` lead from an element to its neighbours, and `types` are those of a cell's floats and integers.
    """

    def __init__(
        self,
        rule: Rule,
        inputs: Sequence[Any],
        offsets: np.ndarray,
        types: tuple[Any, Any],
        compactness: float = 0,
    ) -> None:
        self._like, self._types, self._compactness = inputs[0], types, float(compactness)
        self._is_gpu, self._cell_bytes = hardware.is_gpu(), self._bytes((rule.floats, rule.integers))
        self._usual_cells, shape = _GPU_CELLS if self._is_gpu else _CPU_CELLS, tuple(self._like.shape)
        blocks = Blocks(shape, offsets, min(self._usual_cells, hardware.largest_window() // self._cell_bytes))
        whole = self._as_one_block(offsets) if blocks.count > 1 else None
        self._fill(rule, inputs, blocks)
        schedule = Schedule(blocks, self._is_at_hand, is_first=True)
        self._run(rule, schedule, blocks.offsets, may_give_up=whole is not None)
        if whole and not schedule.is_done:
            self._fill(rule, inputs, whole, has_queues=True)
            self.settle(rule)

    def settle(self, rule: Rule, is_reversed: bool = False) -> bool:
        """Apply a rule until nothing changes, and say whether anything did."""
        schedule = Schedule(self._blocks, self._is_at_hand, is_first=False)
        self._run(
            rule, schedule, -self._blocks.offsets if is_reversed else self._blocks.offsets, may_give_up=False
        )
        return schedule.changes > 0

    def store(self, rule: Rule, output: Any) -> None:
        grid = self._blocks.grid
        unpack_kernel(rule, self._is_gpu, len(grid))[grid](*self._cells, *self._blocks.shapes(), output)

    def _as_one_block(self, offsets: np.ndarray) -> Blocks | None:
        """For water that winds from block to block and back, which is quicker so, if a CPU has the room."""
        if self._is_gpu or math.prod(self._like.shape) >= 2**30:
            return None
        whole = Blocks(tuple(self._like.shape), offsets, 2**31 - 1)
        nbytes = whole.cells * self._cell_bytes
        return whole if nbytes <= az.device().max_alloc and hardware.can_hold(3 * nbytes) else None

    def _bytes(self, counts: tuple[int, int]) -> int:
        return sum(count * np.dtype(each).itemsize for count, each in zip(counts, self._types, strict=True))

    def _fill(self, rule: Rule, inputs: Sequence[Any], blocks: Blocks, has_queues: bool = False) -> None:
        self._blocks, self._cells, self._queues = blocks, [], [None, None]
        changing, slots = (rule.changing_floats, rule.changing_integers), max(len(blocks.halo), 1)
        sizes = [blocks.cells * self._cell_bytes, *[slots * self._bytes(changing)] * 2]
        require_room(self._like, *(blocks.count * each for each in sizes))
        nbytes = blocks.count * sum(sizes)
        self._is_at_hand = hardware.can_hold(nbytes) and nbytes <= 16 * az.device().max_alloc
        self._batch = max(min(_BATCH_BYTES, hardware.largest_window()) // sum(sizes), 1)
        self._cells = self._new(blocks.cells, (rule.floats, rule.integers))
        self._inbox, self._outbox = self._new(slots, changing), self._new(slots, changing)
        self._boxes = [self._boxes_of(face) for face in blocks.faces]
        if has_queues:
            shape = (blocks.count, _power_of_two(blocks.cells))
            self._queues = [new_working(self._like, shape, each) for each in (np.int64, np.int32)]
        pack_kernel(rule, self._is_gpu, len(blocks.grid))[blocks.grid](
            *self._cells, *blocks.shapes(), *inputs
        )

    def _new(self, length: int, counts: tuple[int, int]) -> list[Any]:
        return [
            new_working(self._like, (self._blocks.count, length, count), dtype) if count else None
            for count, dtype in zip(counts, self._types, strict=True)
        ]

    def _boxes_of(self, face: Face) -> list[Any]:
        """Where its news comes from and goes to, with one row for each pair of blocks."""
        boxes = _rows(self._outbox, (face.senders, face.slots)) + _rows(
            self._inbox, (face.receivers, face.slots)
        )
        return [None if each is None else each.reshape(len(each), -1) for each in boxes]

    def _visitor(self, rule: Rule) -> Visitor:
        if self._queues[0] is not None:
            return Visitor(rule, self._is_gpu, None, 31)
        # A cell in each queue takes 12 bytes.
        capacity = _power_of_two(min(self._usual_cells // 2, hardware.private_bytes() // 16))
        return Visitor(
            rule, self._is_gpu, capacity, (max(self._blocks.cells, self._usual_cells) - 1).bit_length()
        )

    def _run(self, rule: Rule, schedule: Schedule, offsets: np.ndarray, may_give_up: bool) -> None:
        blocks, visit = self._blocks, visit_kernel(self._visitor(rule))
        tables = [az.asarray(each, np.int32) for each in (offsets, blocks.starts, blocks.halo, blocks.shell)]
        arrays = [*self._cells, *self._inbox, *self._outbox, *self._queues]
        while not (schedule.is_done or (may_give_up and schedule.is_winding)):
            tasks, orders = schedule.next_round()
            report = np.full_like(orders, NOTHING)
            self._launch(visit, tasks, [orders, report, *arrays], *tables, self._compactness)
            run_recorded()
            for number, is_told in schedule.take_in(tasks, report):
                self._launch(delivery_kernel(self._is_gpu), is_told, self._boxes[number])

    def _launch(self, kernel: Any, tasks: np.ndarray, arrays: Sequence[Any], *shared: Any) -> None:
        """An idle block costs nothing unless it must be copied. Batches that skip those are alike, and share a job."""
        firsts = None if self._is_at_hand else np.unique(np.flatnonzero(tasks) // self._batch) * self._batch
        if firsts is None or len(firsts) * self._batch > 0.75 * len(tasks):
            kernel[len(tasks)](tasks, *arrays, *shared)
            return
        for first in firsts.tolist():
            start = min(first, len(tasks) - self._batch)
            own = tasks[start : start + self._batch].copy()
            own[: first - start] = IDLE
            kernel[self._batch](own, *_rows(arrays, slice(start, start + self._batch)), *shared)


def _rows(arrays: Sequence[Any], index: Any) -> list[Any]:
    return [None if each is None else each[index] for each in arrays]


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1
