"""The boxes of a plan's tiles, in the order in which they run."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from anysize.compiler.ir.call import Box, Shape
from anysize.plan.chunks import tile_boxes
from anysize.plan.problem import Problem

_AT_ONCE = 2**12


class Boxes:
    """Those of this shape that cover the `wholes`, in loops over the axes in this order."""

    def __init__(self, problem: Problem, wholes: Sequence[Box], shape: Shape, order: Shape) -> None:
        self._whole, self._shape, self._order = np.array(wholes[0]), np.array(shape)[:, None], list(order)
        self._counts = [-(-(wholes[0][axis][1] - wholes[0][axis][0]) // shape[axis]) for axis in order]
        # On a plain lattice, a box follows from its number, and none need be kept.
        self._listed: np.ndarray | None = None
        if wholes[1:] or any(layout.chunks for layout in problem.layouts):
            flat = itertools.chain.from_iterable
            ends = flat(flat(flat(tile_boxes(problem, whole, shape, order) for whole in wholes)))
            self._listed = np.fromiter(ends, np.int64).reshape(-1, len(shape), 2)

    def __len__(self) -> int:
        return math.prod(self._counts) if self._listed is None else len(self._listed)

    def columns(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The corners and the shapes of the boxes with these numbers, each by axis and box."""
        if self._listed is not None:
            lows, highs = self._listed[start:stop].T
            return lows, highs - lows
        numbers = np.arange(start, min(stop, len(self)))
        places = np.empty((len(self._order), numbers.size), np.int64)
        places[self._order] = np.unravel_index(numbers, self._counts)
        lows = self._whole[:, :1] + places * self._shape
        return lows, np.minimum(self._shape, self._whole[:, 1:] - lows)

    def _between(self, start: int, stop: int) -> Iterator[Box]:
        lows, shapes = self.columns(start, stop)
        spans = (
            zip(low, high, strict=True)
            for low, high in zip(lows.tolist(), (lows + shapes).tolist(), strict=True)
        )
        return zip(*spans, strict=True)

    def __getitem__(self, number: int) -> Box:
        return next(self._between(number, number + 1))

    def __iter__(self) -> Iterator[Box]:
        for start in range(0, len(self), _AT_ONCE):
            yield from self._between(start, start + _AT_ONCE)
