"""Where a launch is cut into tasks: as its inputs are chunked, wherever its footprints allow."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from anysize.compiler.ir.call import Box
from anysize.distribute.cluster.chunking import Chunks, automatic_chunks
from anysize.distribute.cluster.deferred import Deferred
from anysize.distribute.cluster.parts import common
from anysize.distribute.cluster.reach import Reach

Spans: TypeAlias = list[tuple[int, int]]

# Items that write on both sides of a cut run twice. Past this share of a chunk, the cut is moved instead.
_MOST_REPEATED = 1 / 8


def spans_of(sizes: Iterable[int]) -> Spans:
    return list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def _sizes(cuts: Iterable[int], length: int) -> tuple[int, ...]:
    return tuple(high - low for low, high in itertools.pairwise(sorted({0, *cuts, length})))


class Cuts:
    def __init__(self, reach: Reach, arrays: Sequence[Deferred]) -> None:
        self._reach, self._arrays = reach, arrays
        inputs = [k for k, each in enumerate(reach.footprints) if each and arrays[k].fill is None]
        self._inputs = sorted(inputs, key=lambda k: (k in reach.outputs, -arrays[k].size))

    def wanted(self, number: int) -> Chunks:
        """The chunks of an output, as its user sees them."""
        output = self._arrays[number]
        if output.required_chunks:
            return output.required_chunks
        followed = zip(self._reach.followed(number), output.shape, strict=True)
        guided = [self._guided(axis, length, output.size) or "auto" for axis, length in followed]
        return automatic_chunks(output.shape, output.dtype, tuple(guided))

    def computed(self, number: int, wanted: Chunks) -> Chunks:
        """The chunks in which an output is computed. A scatter, which may write anywhere, has one."""
        found = []
        for axis, sizes in enumerate(wanted):
            cuts = []
            for cut, stop in spans_of(sizes)[1:]:
                start = self._reach.written_from(number, axis, cut)
                cuts.append(cut if cut - start <= (stop - cut) * _MOST_REPEATED and start else start)
            found.append(_sizes(cuts, sum(sizes)))
        return tuple(found)

    def divided(self, number: int, boxes: tuple[Box, ...]) -> list[tuple[Box, ...]]:
        """The items that accumulate into one chunk, in sets that each read about one chunk of the inputs."""
        followed = self._reach.followed(number)
        spans = [
            spans_of((axis not in followed and self._guided(axis, length, math.inf)) or [length])
            for axis, length in enumerate(self._reach.units)
        ]
        sets = (
            tuple(filter(None, (common(box, cell) for box in boxes))) for cell in itertools.product(*spans)
        )
        return [each for each in sets if each]

    def left_out(self, boxes: Sequence[Box]) -> list[Box]:
        """The rest of the grid, in boxes that each read about one chunk of the inputs at most."""
        cuts = []
        for axis, length in enumerate(self._reach.units):
            guided = itertools.accumulate(self._guided(axis, length, math.inf) or [length])
            cuts.append(sorted({0, *guided, *(end for box in boxes for end in box[axis])}))
        is_left = np.ones([len(each) - 1 for each in cuts], bool)
        for box in boxes:
            cells = (
                slice(bisect_left(c, low), bisect_left(c, high))
                for c, (low, high) in zip(cuts, box, strict=True)
            )
            is_left[tuple(cells)] = False
        return [
            tuple((c[k], c[k + 1]) for c, k in zip(cuts, cell, strict=True)) for cell in np.argwhere(is_left)
        ]

    def _guided(self, grid_axis: int | None, length: int, size: float) -> tuple[int, ...] | None:
        """`length`, cut as the largest input is along an axis of the grid. A small one in one piece has no say."""
        for number in self._inputs if grid_axis is not None else ():
            array = self._arrays[number]
            for sizes, followed in zip(array.contents.chunks, self._reach.followed(number), strict=True):
                if followed == grid_axis and (len(sizes) > 1 or array.size >= size):
                    total = sum(sizes)
                    return _sizes((stop * length // total for stop in itertools.accumulate(sizes)), length)
        return None
