"""For an array that a fused job changes in place: its tiles' halos, as they were before any tile was written back."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from anysize.compiler.analysis.footprint import Pieces, Region
from anysize.compiler.ir.call import Box
from anysize.plan.windows import Window
from anysize.runtime.storage import part_of
from anysize.runtime.store import Ranges, Store
from anysize.runtime.threads import thread_pool


class WithBorders(Store):
    """A read gives the old contents, provided that a tile reads its own share before it writes it."""

    def __init__(self, store: Store, windows: Sequence[Window]) -> None:
        super().__init__(store.name, store.shape, store.dtype, store.writable)
        self._store = store
        boxes = [
            box
            for window in windows
            if window.upload and window.region
            for box in _around(window.region, window.written)
        ]
        self._bounds = np.array(boxes, np.int64).reshape(len(boxes), len(boxes[0]) if boxes else 0, 2)
        self._saved = list(thread_pool().map(self._save, boxes))

    def _save(self, box: Box) -> np.ndarray:
        saved = np.empty([high - low for low, high in box], self.dtype)
        self._store.read(tuple(range(*span) for span in box), saved)
        return saved

    def read(self, box: Ranges, out: np.ndarray) -> None:
        self._store.read(box, out)
        if not self._saved:
            return
        starts, stops = [each.start for each in box], [each.stop for each in box]
        lows, highs = np.maximum(self._bounds[..., 0], starts), np.minimum(self._bounds[..., 1], stops)
        for k in np.flatnonzero((lows < highs).all(axis=1)):
            own = self._bounds[k, :, 0]
            there = tuple(map(slice, lows[k] - own, highs[k] - own))
            part_of(out, tuple(map(slice, lows[k] - starts, highs[k] - starts)))[...] = self._saved[k][there]

    def write(self, box: Ranges, values: np.ndarray) -> None:
        self._store.write(box, values)


def _around(region: Region, own: Region | None) -> Iterator[Box]:
    """Boxes that cover the region but for the tile's own share of it."""
    if own is None:
        yield from itertools.product(*region)
        return
    for axis in range(len(region)):
        yield from itertools.product(*own[:axis], _without(region[axis], own[axis]), *region[axis + 1 :])


def _without(pieces: Pieces, holes: Pieces) -> Iterator[tuple[int, int]]:
    for low, high in pieces:
        for start, stop in holes:
            if start < high and stop > low:
                if low < start:
                    yield low, start
                low = stop
        if low < high:
            yield low, high
