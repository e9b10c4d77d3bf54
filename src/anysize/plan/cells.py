"""Cutting a chain's tile into cells, each small enough for one core to keep its temporaries in its own cache.

There are too many cells to compose the footprints for each. That is done for each slab of cells along each axis,
and a cell takes what its slabs have in common. That is sound for any footprints: an item that lies in all the
slabs reads only what each of them needs, and so what each of them writes.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, pairwise

import numpy as np

from anysize.compiler.analysis.footprint import whole_region
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.chain import Chain, Visit
from anysize.plan.problem import probes, shape_of, size_of, with_span
from anysize.plan.schedule import MAX_CHANNELS
from anysize.plan.windows import Layout, Window, packed_strides
from anysize.sizes import CACHE_LINE, in_odd_lines

# For a cell's temporaries. The rest of a second-level cache is for what it reads and writes in memory.
CELL_BYTES = 3 * 2**17
# Long rows suit the prefetcher, and short ones leave room for deep halos.
WIDTHS = (2048, 1024, 512, 256)
_NEGLIGIBLE, _MOST_REPETITION = 1.06, 1.3


@dataclass(frozen=True, slots=True)
class Cells:
    """A table has a row for each slab, of (low, -high) for each axis of each link, and then of each temporary.

    What slabs have in common is so the greatest of their rows.
    """

    shape: Shape
    tables: dict[Box, list[np.ndarray]]  # by tile, one for each axis
    links: list[range]  # which pairs of a row are each link's
    temporaries: dict[int, range]
    windows: dict[int, Window]  # of each temporary, with its `start` in the core's memory
    uncut: list[set[int]]  # the axes along which each link runs whole in every cell

    @property
    def nbytes(self) -> int:
        return sum(window.nbytes for window in self.windows.values())


class _InPieces(Exception):
    """A link would run several boxes of items for one cell, as where a halo wraps round."""


def cut_cells(chain: Chain, layouts: Sequence[Layout], tiles: Sequence[Box], along: int) -> Cells | None:
    """None if small cells would repeat too much work. Rows lie `along` that axis of the grid."""
    cutter = _Cutter(chain, layouts)
    shape = cutter.best_shape(max(tiles, key=size_of), along)
    try:
        return cutter.cells(tiles, shape) if shape else None
    except _InPieces:
        return None


class _Cutter:
    def __init__(self, chain: Chain, layouts: Sequence[Layout]) -> None:
        self._chain, self._layouts = chain, layouts
        scratch = [k for k, role in enumerate(chain.roles) if role == "scratch"]
        self._ranks = [len(link.units) for link in chain.links] + [len(chain.shapes[k]) for k in scratch]
        pairs = [range(*ends) for ends in pairwise(accumulate(self._ranks, initial=0))]
        self._links = pairs[: len(chain.links)]
        self._temporaries = dict(zip(scratch, pairs[len(chain.links) :], strict=True))
        self._row = cache(self._unbroken_row)

    def best_shape(self, tile: Box, along: int) -> Shape | None:
        best, least = None, _MOST_REPETITION
        for width in WIDTHS:
            shape = self._largest(shape_of(tile), along, width)
            if shape and (repetition := self._chain.repetition(self._middle(shape))) < least:
                best, least = shape, repetition
            if least <= _NEGLIGIBLE:
                break
        return best

    def _largest(self, whole: Shape, along: int, width: int) -> Shape | None:
        """With rows of at least `width`, which grow only once the other axes are whole."""

        def shape(side: int, length: int) -> Shape:
            return tuple(
                _even_side(n, length, CACHE_LINE)
                if axis == along
                else n
                if n <= MAX_CHANNELS
                else min(n, side)
                for axis, n in enumerate(whole)
            )

        longest = max((n for axis, n in enumerate(whole) if axis != along), default=1)
        side = self._most(lambda side: shape(side, width), longest)
        if side < longest:
            return shape(side, width) if side else None
        return shape(
            side, width * self._most(lambda times: shape(side, width * times), whole[along] // width + 1)
        )

    def _most(self, shape: Callable[[int], Shape], limit: int) -> int:
        """The greatest number up to `limit` for which the temporaries of that shape fit; 0 if none does."""

        def overflows(number: int) -> bool:
            row = self._as_row(self._chain.visit(self._middle(shape(number))))
            return sum(window.nbytes for window in self._windows(-row.sum(axis=-1)).values()) > CELL_BYTES

        return bisect_left(range(1, min(limit, CELL_BYTES) + 1), True, key=overflows)

    def _middle(self, shape: Shape) -> Box:
        return probes(self._chain.whole, shape)[0]

    def cells(self, tiles: Sequence[Box], shape: Shape) -> Cells | None:
        tables = {tile: self._tables(tile, shape) for tile in tiles}
        sides = np.concatenate([_sides(own) for own in tables.values()])
        run, uncut = 0, []
        for link, own in zip(self._chain.links, self._links, strict=True):
            running = sides[sides[:, own].all(axis=1)][:, own]
            run += running.prod(axis=1).sum()
            uncut.append(set(np.flatnonzero((running == link.units).all(axis=0)).tolist()))
        share = sum(map(size_of, tiles)) / math.prod(self._chain.units)
        if run > _MOST_REPETITION * share * sum(math.prod(link.units) for link in self._chain.links):
            return None
        return Cells(shape, tables, self._links, self._temporaries, self._windows(sides.max(axis=0)), uncut)

    def _tables(self, tile: Box, shape: Shape) -> list[np.ndarray]:
        """Slabs span the whole grid, so that tiles share them. The tile's own row keeps them within its windows."""
        whole, own, tables = self._chain.whole, self._row(tile), []
        for axis, ((low, high), side) in enumerate(zip(tile, shape, strict=True)):
            spans = [(start, min(start + side, high)) for start in range(low, high, side)]
            rows = [self._row(with_span(whole, axis, span)) for span in spans]
            tables.append(np.maximum(rows, own))
        return tables

    def _unbroken_row(self, box: Box) -> np.ndarray:
        visit = self._chain.visit(box)
        if any(boxes[1:] for boxes in visit.boxes):
            raise _InPieces
        return self._as_row(visit)

    def _as_row(self, visit: Visit) -> np.ndarray:
        regions = (visit.touches[k].region for k in self._temporaries)
        boxes = [
            *(boxes[0] if boxes else None for boxes in visit.boxes),
            *(tuple((pieces[0][0], pieces[-1][1]) for pieces in region or ()) for region in regions),
        ]
        spans = (
            span for box, rank in zip(boxes, self._ranks, strict=True) for span in box or [(0, 0)] * rank
        )
        return np.array([(low, -high) for low, high in spans], np.int64)

    def _windows(self, sides: np.ndarray) -> dict[int, Window]:
        windows, start = {}, 0
        for k, own in self._temporaries.items():
            windows[k] = _window(self._layouts[k], sides[own].tolist(), start)
            start += windows[k].nbytes
        return windows


def _sides(tables: Sequence[np.ndarray]) -> np.ndarray:
    """For each cell, the length of each pair of its row."""
    rows = reduce(
        lambda cells, table: np.maximum(cells[:, None], table).reshape(-1, *table.shape[1:]), tables
    )
    sides: np.ndarray = np.maximum(-rows.sum(axis=-1), 0)
    return sides


def _even_side(length: int, least: int, step: int) -> int:
    """A multiple of `step` that cuts `length` into nearly equal parts of `least` or more."""
    return min(-(-length // (max(length // least, 1) * step)) * step, length)


def _window(layout: Layout, shape: list[int], start: int) -> Window:
    """Long rows take an odd number of cache lines, so that they neither straddle lines nor compete for a set."""
    shape, line = [max(n, 1) for n in shape], CACHE_LINE // layout.itemsize
    for axis in layout.order[-1:]:
        if shape[axis] >= 4 * line:
            shape[axis] = in_odd_lines(shape[axis], line)
    nbytes = -(-math.prod(shape) * layout.itemsize // CACHE_LINE) * CACHE_LINE
    strides = packed_strides(tuple(shape), layout.order)
    return Window(whole_region(tuple(shape)), None, False, False, nbytes, strides, 0, start)
