"""Spreading values through an array until its cells satisfy a rule.

In each *round*, some blocks that have news settle their own cells, lowest first, as Dijkstra's algorithm does. They
then tell their neighbours of the changes along their faces. A block with no news costs nothing, and a later visit costs
only as much as it changes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation import visits
from anysize.ndimage.segmentation.blocks import Blocks
from anysize.ndimage.segmentation.rules import Rule
from anysize.ndimage.segmentation.visits import IDLE, LISTEN, NO_NEWS, SCAN
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working, require_room, run_recorded

# A larger block is flooded again less often. A CPU's should stay in its cache, and a GPU needs very many.
_CPU_CELLS, _GPU_CELLS = 2**16, 2**10
# Where blocks are copied to be visited, and few are busy, a launch takes about this much.
_BATCH_BYTES = 2**23
# A round costs the host about as much as so many changes cost a core.
_ROUND_CHANGES = 8000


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
        shape, usual = tuple(self._like.shape), _GPU_CELLS if self._is_gpu else _CPU_CELLS
        whole = Blocks(shape, offsets, 2**31 - 1) if math.prod(shape) < 2**30 else None
        nbytes = whole.cells * self._cell_bytes if whole else math.inf
        may_join = not self._is_gpu and nbytes <= az.device().max_alloc and hardware.can_hold(3 * int(nbytes))
        self._fill(
            rule, inputs, Blocks(shape, offsets, min(usual, hardware.largest_window() // self._cell_bytes))
        )
        # Water that winds from block to block and back is quicker in one block, on one core.
        patience = 3 * math.prod(shape) + 2**20 if may_join and self._blocks.count > 1 else math.inf
        if not all(cost < patience for cost in self._rounds(rule, is_reversed=False)) and whole:
            self._fill(rule, inputs, whole, has_queues=True)
            self.settle(rule)

    def settle(self, rule: Rule, is_reversed: bool = False) -> bool:
        """Apply a rule until nothing changes, and say whether anything did."""
        for _ in self._rounds(rule, is_reversed):
            pass
        return self._is_changed

    def store(self, rule: Rule, output: Any) -> None:
        grid = self._blocks.grid
        visits.unpacker(rule, self._is_gpu, len(grid))[grid](*self._cells, *self._blocks.shapes(), output)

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
        if has_queues:
            shape = (blocks.count, _power_of_two(blocks.cells))
            self._queues = [new_working(self._like, shape, each) for each in (np.int64, np.int32)]
        self._tables = [az.asarray(each, np.int32) for each in (blocks.starts, blocks.halo, blocks.shell)]
        pack = visits.packer(rule, self._is_gpu, len(blocks.grid))
        pack[blocks.grid](*self._cells, *blocks.shapes(), *inputs)

    def _new(self, length: int, counts: tuple[int, int]) -> list[Any]:
        return [
            new_working(self._like, (self._blocks.count, length, count), dtype) if count else None
            for count, dtype in zip(counts, self._types, strict=True)
        ]

    def _visitor(self, rule: Rule) -> Any:
        if self._queues[0] is not None:
            return visits.visitor(rule, self._is_gpu, 0, 31)
        usual = _GPU_CELLS if self._is_gpu else _CPU_CELLS
        capacity = _power_of_two(min(usual // 2, hardware.private_bytes() // 16))
        return visits.visitor(rule, self._is_gpu, capacity, (max(self._blocks.cells, usual) - 1).bit_length())

    def _rounds(self, rule: Rule, is_reversed: bool) -> Iterator[float]:
        """Gives the time so far after each, in changes that one core makes."""
        blocks, visit, cost, self._is_changed = self._blocks, self._visitor(rule), 0.0, False
        offsets = az.asarray(-blocks.offsets if is_reversed else blocks.offsets, np.int32)
        tasks = np.full(blocks.count, SCAN, np.int8)
        # By block and face, the lowest priority in the news that waits. One more column keeps it from being empty.
        news = np.full((blocks.count, len(blocks.faces) + 1), NO_NEWS)
        while tasks.any():
            heard, told, changes = (
                news < NO_NEWS,
                np.full_like(news, NO_NEWS),
                np.zeros(blocks.count, np.int64),
            )
            news[tasks != IDLE] = NO_NEWS
            arrays = [heard, told, changes, *self._cells, *self._inbox, *self._outbox, *self._queues]
            self._launch(visit, tasks, arrays, offsets, *self._tables, self._compactness)
            run_recorded()
            self._deliver(np.where(blocks.is_heard, told[:, :-1], NO_NEWS), news)
            tasks = self._next_tasks(news.min(axis=1))
            self._is_changed |= bool(changes.any())
            cost += _ROUND_CHANGES + max(changes.max(), changes.sum() / az.device().compute_units)
            yield cost

    def _next_tasks(self, lowest: np.ndarray) -> np.ndarray:
        """The lowest news goes first, since what it changes would undo the work that higher news causes."""
        is_chosen = lowest < NO_NEWS
        count = int(is_chosen.sum())
        enough = max(count // 4, az.device().compute_units * (256 if self._is_gpu else 4))
        if self._is_at_hand and enough < count:
            is_chosen = lowest <= np.partition(lowest, enough - 1)[enough - 1]
        return np.where(is_chosen, LISTEN, IDLE).astype(np.int8)

    def _deliver(self, told: np.ndarray, news: np.ndarray) -> None:
        """Copy what has changed along each face to the block beyond it."""
        for number in np.flatnonzero((told < NO_NEWS).any(axis=0)):
            shift, slots = self._blocks.faces[number]
            senders = slice(max(shift, 0), len(told) + min(shift, 0))
            receivers = slice(senders.start - shift, senders.stop - shift)
            news[receivers, number] = np.minimum(news[receivers, number], told[senders, number])
            boxes = [*_rows(self._outbox, (senders, slots)), *_rows(self._inbox, (receivers, slots))]
            self._launch(visits.deliverer(self._is_gpu), told[senders, number] < NO_NEWS, boxes)

    def _launch(self, kernel: Any, tasks: np.ndarray, arrays: Sequence[Any], *shared: Any) -> None:
        """An idle block costs nothing unless it must be copied. Batches that skip those are alike, and share a job."""
        busy = np.flatnonzero(tasks)
        firsts = np.unique(busy // self._batch) * self._batch
        if self._is_at_hand or 2 * len(firsts) * self._batch > len(tasks):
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
