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
from anysize.ndimage.segmentation.visits import NO_NEWS
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working, require_room, run_recorded

_CPU_CELLS = 2**16
_GPU_CELLS = 2**10
# For a cell in each queue: a key and a number in the heap, and a number in the ring.
_QUEUE_BYTES = 16
# Where blocks are copied to be visited, a launch costs about as much as copying this.
_LAUNCH_BYTES = 2**23
# A round costs the host about as much as so many changes cost a core.
_ROUND_CHANGES = 8000
_SHARE = 4
_LEAST = 4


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
        shape, room = tuple(self._like.shape), hardware.largest_window() // self._cell_bytes
        self._fill(
            rule, inputs, Blocks(shape, offsets, min(_GPU_CELLS if self._is_gpu else _CPU_CELLS, room))
        )
        # Water that winds from block to block and back is quicker in one block, on one core.
        is_last_resort = self._is_gpu or not self._is_at_hand or self._blocks.count == 1
        patience = math.inf if is_last_resort else 3 * math.prod(shape) + 2**20
        if not all(cost < patience for cost in self._rounds(rule, is_reversed=False)):
            self._fill(rule, inputs, Blocks(shape, offsets, min(room, 2**31 - 1)))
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

    def _fill(self, rule: Rule, inputs: Sequence[Any], blocks: Blocks) -> None:
        self._blocks, self._cells, self._queues = blocks, [], [None, None]
        nbytes, slots = blocks.count * blocks.cells * self._cell_bytes, max(len(blocks.halo), 1)
        changing = (rule.changing_floats, rule.changing_integers)
        require_room(self._like, nbytes, *[blocks.count * slots * self._bytes(changing)] * 2)
        self._is_at_hand = nbytes <= hardware.largest_window()
        self._cells = self._new(blocks.cells, (rule.floats, rule.integers))
        self._inbox, self._outbox = self._new(slots, changing), self._new(slots, changing)
        if blocks.count == 1 and blocks.cells > _CPU_CELLS:
            length = 1 << blocks.cells.bit_length()
            self._queues = [new_working(self._like, (1, length), each) for each in (np.int64, np.int32)]
        self._tables = [az.asarray(each, np.int32) for each in (blocks.starts, blocks.halo, blocks.shell)]
        pack = visits.packer(rule, self._is_gpu, len(blocks.grid))
        pack[blocks.grid](*self._cells, *blocks.shapes(), *inputs)

    def _new(self, length: int, counts: tuple[int, int]) -> list[Any]:
        return [
            new_working(self._like, (self._blocks.count, length, count), dtype) if count else None
            for count, dtype in zip(counts, self._types, strict=True)
        ]

    def _rounds(self, rule: Rule, is_reversed: bool) -> Iterator[float]:
        """Gives the time so far after each, in changes that one core makes."""
        blocks, cost, self._is_changed = self._blocks, 0.0, False
        offsets = az.asarray(-blocks.offsets if is_reversed else blocks.offsets, np.int32)
        capacity = (
            _GPU_CELLS // 2
            if self._is_gpu
            else 1 << min(_CPU_CELLS // 2, hardware.private_bytes() // 16).bit_length() - 1
        )
        visit = visits.visitor(
            rule,
            self._is_gpu,
            capacity,
            31 if self._queues[0] is not None else max(blocks.cells - 1, _CPU_CELLS - 1).bit_length(),
        )
        tasks = np.full(blocks.count, visits.SCAN, np.int8)
        # By block and face, the lowest priority in the news that waits. The last column keeps the array from being empty.
        news = np.full((blocks.count, len(blocks.faces) + 1), NO_NEWS)
        while tasks.any():
            heard, told, changes = (
                news < NO_NEWS,
                np.full_like(news, NO_NEWS),
                np.zeros(blocks.count, np.int64),
            )
            arrays = [tasks, heard, told, changes, *self._cells, *self._inbox, *self._outbox, *self._queues]
            for run in self._runs(tasks):
                visit[run.stop - run.start](*_rows(arrays, run), offsets, *self._tables, self._compactness)
            run_recorded()
            news[tasks != visits.IDLE] = NO_NEWS
            self._deliver(np.where(blocks.is_heard, told[:, :-1], NO_NEWS), news)
            tasks = self._next_tasks(news.min(axis=1))
            self._is_changed |= bool(changes.any())
            cost += _ROUND_CHANGES + max(changes.max(), changes.sum() / az.device().compute_units)
            yield cost

    def _next_tasks(self, lowest: np.ndarray) -> np.ndarray:
        """The lowest news goes first, since what it changes would undo the work that higher news causes."""
        waiting = np.sort(lowest[lowest < NO_NEWS])
        enough = max(len(waiting) // _SHARE, az.device().compute_units * (256 if self._is_gpu else _LEAST))
        limit = waiting[min(enough, len(waiting)) - 1] if len(waiting) else -1
        return np.where(lowest <= limit, visits.LISTEN, visits.IDLE).astype(np.int8)

    def _deliver(self, told: np.ndarray, news: np.ndarray) -> None:
        """Copy what has changed along each face to the block beyond it."""
        for number in np.flatnonzero((told < NO_NEWS).any(axis=0)):
            shift, slots = self._blocks.faces[number]
            senders = slice(max(shift, 0), len(told) + min(shift, 0))
            receivers = slice(senders.start - shift, senders.stop - shift)
            news[receivers, number] = np.minimum(news[receivers, number], told[senders, number])
            is_told = told[senders, number] < NO_NEWS
            boxes = [*_rows(self._outbox, (senders, slots)), *_rows(self._inbox, (receivers, slots))]
            for run in self._runs(is_told):
                visits.deliverer(self._is_gpu)[run.stop - run.start](*_rows([is_told, *boxes], run))

    def _runs(self, is_busy: np.ndarray) -> Iterator[slice]:
        """Stretches of blocks that hold all the busy ones. An idle one costs nothing unless it must be copied."""
        if self._is_at_hand:
            yield slice(0, len(is_busy))
            return
        busy = np.flatnonzero(is_busy)
        gaps = np.flatnonzero(np.diff(busy) * self._blocks.cells * self._cell_bytes > _LAUNCH_BYTES)
        for run in np.split(busy, gaps + 1):
            yield slice(int(run[0]), int(run[-1]) + 1)


def _rows(arrays: Sequence[Any], index: Any) -> list[Any]:
    return [None if each is None else each[index] for each in arrays]
