"""Spreading values through an array until its cells satisfy a rule.

In each *round*, every block that has news settles its own cells, lowest first, as Dijkstra's algorithm does. It then
tells its neighbours of the changes along its faces. A block with no news costs nothing, and a later visit costs only as
much as it changes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation import visits
from anysize.ndimage.segmentation.blocks import Blocks
from anysize.ndimage.segmentation.rules import Rule
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working, run_recorded

import os
_CPU_CELLS = int(os.environ.get("CELLS", 2**16))
_GPU_CELLS = 2**10
# For a cell in each queue: a level and a word in the heap, and a number in the ring.
_QUEUE_BYTES = 20
# Where blocks are copied to be visited, a launch costs about as much as copying this.
_LAUNCH_BYTES = 2**21


class Flood:
    """The cells of an array. `inputs` are what the rule fills them from, and `types` are those of their two kinds."""

    def __init__(
        self, rule: Rule, inputs: Sequence[Any], offsets: np.ndarray, types: tuple[Any, Any], compactness: float = 0
    ) -> None:
        self._like, self._compactness, self._is_gpu = inputs[0], float(compactness), hardware.is_gpu()
        counts = (rule.floats, rule.integers)
        self._cell_bytes = sum(n * np.dtype(each).itemsize for n, each in zip(counts, types, strict=True))
        most = min(_GPU_CELLS if self._is_gpu else _CPU_CELLS, hardware.largest_window() // self._cell_bytes)
        self._blocks = blocks = Blocks(tuple(self._like.shape), offsets, most)
        self._is_at_hand = blocks.count * blocks.cells * self._cell_bytes <= hardware.largest_window()
        changing = (rule.changing_floats, rule.changing_integers)
        self._cells = self._new(blocks.cells, counts, types)
        self._inbox, self._outbox = (self._new(max(len(blocks.halo), 1), changing, types) for _ in range(2))
        self._tables = [az.asarray(each, np.int32) for each in (blocks.starts, blocks.halo, blocks.shell)]
        visits.packer(rule, self._is_gpu, len(blocks.grid))[blocks.grid](*self._cells, *blocks.shapes(), *inputs)

    def _new(self, length: int, counts: tuple[int, int], types: tuple[Any, Any]) -> list[Any]:
        return [
            new_working(self._like, (self._blocks.count, length, count), dtype) if count else None
            for count, dtype in zip(counts, types, strict=True)
        ]

    def settle(self, rule: Rule, is_reversed: bool = False) -> bool:
        """Apply the rule until nothing changes, and say whether anything did."""
        blocks = self._blocks
        offsets = az.asarray(-blocks.offsets if is_reversed else blocks.offsets, np.int32)
        capacity = _GPU_CELLS if self._is_gpu else min(_CPU_CELLS, hardware.private_bytes() // _QUEUE_BYTES)
        visit = visits.visitor(rule, self._is_gpu, capacity)
        tasks = np.full(blocks.count, visits.SCAN, np.int8)
        heard, is_changed = np.zeros((blocks.count, len(blocks.faces) + 1), bool), False
        while tasks.any():
            told = np.zeros_like(heard)  # through each face, and lastly whether the block changed at all
            LOG.append(int((tasks > 0).sum()))
            for run in self._runs(tasks):
                arrays = _rows([tasks, heard, told, *self._cells, *self._inbox, *self._outbox], run)
                visit[run.stop - run.start](*arrays, None, None, None, offsets, *self._tables, self._compactness)
            run_recorded()
            is_changed |= bool(told[:, -1].any())
            heard = self._delivered(told[:, :-1] & blocks.is_heard)
            tasks = heard.any(axis=1).astype(np.int8) * np.int8(visits.LISTEN)
        return is_changed

    def _delivered(self, told: np.ndarray) -> np.ndarray:
        """Copy the news of each face to the block beyond it, and say which blocks have heard through which faces."""
        heard = np.zeros((len(told), told.shape[1] + 1), bool)
        for number in np.flatnonzero(told.any(axis=0)):
            shift, slots = self._blocks.faces[number]
            senders = slice(max(shift, 0), len(told) + min(shift, 0))
            receivers = slice(senders.start - shift, senders.stop - shift)
            heard[receivers, number] = is_told = told[senders, number].copy()
            boxes = [*_rows(self._outbox, (senders, slots)), *_rows(self._inbox, (receivers, slots))]
            for run in self._runs(is_told):
                visits.deliverer(self._is_gpu)[run.stop - run.start](*_rows([is_told, *boxes], run))
        return heard

    def _runs(self, is_busy: np.ndarray) -> Iterator[slice]:
        """Stretches of blocks that hold all the busy ones. An idle one costs nothing unless it must be copied."""
        if self._is_at_hand:
            yield slice(0, len(is_busy))
            return
        busy = np.flatnonzero(is_busy)
        gaps = np.flatnonzero(np.diff(busy) * self._blocks.cells * self._cell_bytes > 4 * _LAUNCH_BYTES)
        for run in np.split(busy, gaps + 1):
            yield slice(int(run[0]), int(run[-1]) + 1)

    def store(self, rule: Rule, output: Any) -> None:
        visits.unpacker(rule, self._is_gpu, len(output.shape))[self._blocks.grid](*self._cells, *self._blocks.shapes(), output)

LOG = []

def _rows(arrays: Sequence[Any], index: Any) -> list[Any]:
    return [None if each is None else each[index] for each in arrays]
