"""The nearest zero of each element, found by one pass for each axis.

After the pass along an axis, each element has its distance from the nearest zero that differs from it only along the
axes so far.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.first_axis import count_steps
from anysize.ndimage.morphology.line_search import LineSearch, Metric, Norm
from anysize.opkit import hardware
from anysize.opkit.arrays import is_placeholder, laid_out_like, new_working, require_room, with_views
from anysize.ops.filters.lines import within
from anysize.ops.filters.passes import moved
from anysize.sizes import CACHE_LINE


@dataclass(frozen=True, slots=True)
class Search:
    metric: Metric
    spacing: tuple[float, ...]
    far: int  # a count of steps that is more than any distance, and stands for no zero at all

    @classmethod
    def of(
        cls, norm: Norm, shape: Sequence[int], spacing: Sequence[float], prefers_last: bool = False
    ) -> "Search":
        is_euclidean = norm == "euclidean"
        far = math.isqrt(sum(length**2 for length in shape)) + 1 if is_euclidean else sum(shape)
        work: type = np.int32 if 2 * far ** (1 + is_euclidean) < 2**31 else np.float64
        if any(each != 1 for each in spacing):
            work = np.float64
        elif not is_euclidean and 2 * far < 2**15:
            work = np.int16
        return cls(Metric(norm, work, prefers_last), tuple(spacing), far)

    def run(
        self,
        input: Any,
        missing: Any,
        distances: Any,
        indices: Sequence[Any],
        absent: Any,
        kept: list[Any] | None = None,
    ) -> None:
        """Fill `distances` unless it is None, and an array of `indices` for each axis unless there are none.

        An array without a zero gets the distance `absent`, and the indices 0. If `absent` is None, the zero is taken
        to lie just before the first element, along the first axis. `kept` gets each result but the last pass's.
        """
        spacing = self.spacing
        if len(input.shape) == 1:  # only a later pass gives distances
            spacing = (*spacing, 1.0)
            input, missing, distances, *indices = (
                None if each is None else with_views(each)[:, np.newaxis]
                for each in (input, missing, distances, *indices)
            )
            indices += [new_working(input, input.shape, np.int32)] if indices else []
        require_room(input, *self._working_bytes(input.shape, len(indices)))
        previous = _new_lines(input, self._count_type, is_later=False)
        found = [_new_lines(input, np.int32, is_later=False) for _ in indices[:1]]
        given = self._count_type(self.far), -1 if absent is None else 0, self.metric.prefers_last
        count_steps(input, missing, previous, found[0] if found else None, *given)
        order, last = list(range(previous.ndim)), previous.ndim - 1
        for axis in range(1, previous.ndim):
            if kept is not None:
                kept.append(previous.transpose(np.argsort(order).tolist()))
            # A pass lays its results along its lines, and takes the lines in the order in which they lie.
            turn = [k for k, each in enumerate(order) if each != axis] + [order.index(axis)]
            order = [order[k] for k in turn]
            lines, earlier = previous.transpose(turn), [each.transpose(turn) for each in found]
            previous = distances if axis == last else _new_lines(lines, self.metric.work)
            found = (
                list(indices) if axis == last else [_new_lines(lines, np.int32) for _ in indices[: axis + 1]]
            )
            search = LineSearch(self.metric, lines, axis, spacing, self.far)
            search.run(previous, found[-1] if found else None, absent)
            for source, target in zip(earlier, found[:-1], strict=True):
                _take[lines.shape](source, found[-1], target)

    def _working_bytes(self, shape: Sequence[int], indices: int) -> list[int]:
        """Those of the large arrays that are held at once, at the worst time: what one pass reads and writes."""
        costs = [np.dtype(self.metric.work).itemsize] * (len(shape) - 2)
        places = [4] * max(indices - 1, 2 * indices - 3)
        itemsizes = [np.dtype(self._count_type).itemsize, *costs][-2:] + places
        return [math.prod(shape) * itemsize for itemsize in itemsizes]

    @property
    def _count_type(self) -> type:
        return np.uint16 if self.far < 2**16 else np.int64


def last_in_reach(search: Search, input: Any, missing: Any, indices: Sequence[Any]) -> None:
    """For the chessboard: of the nearest zeros, the last along the last axis, then along the one before, and so on.

    The passes cannot tell that, since a zero may be as near as any without being the nearest of its own plane.
    """
    passes: list[Any] = []
    distances = new_working(input, input.shape, np.int32)
    search.run(input, missing, distances, [], -1, passes)
    passes = passes if len(input.shape) > 1 else [passes[0][:, 0]]
    for axis in reversed(range(len(indices))):
        _backtracker(axis)[distances.shape](
            passes[max(axis - 1, 0)], distances, indices[axis], tuple(indices[axis + 1 :])
        )


@lru_cache
def _backtracker(axis: int) -> Any:
    @az.kernel
    def backtrack(earlier: Any, distances: Any, target: Any, later: Any) -> None:
        """`earlier` has the distances along the axes before this one. `later` has the indices along those after it."""
        p = (*az.index(),)
        reach = distances[p]
        start = tuple(
            within(later[k - axis - 1][p], earlier.shape[k] - 1) if k > axis else p[k] for k in range(len(p))
        )
        place = 0 if reach < 0 else min(p[axis] + reach, earlier.shape[axis] - 1)
        while place > 0 and earlier[moved(start, axis, place)] > (reach if axis else 0):
            place -= 1
        target[p] = place

    return backtrack


def _new_lines(like: Any, dtype: type, is_later: bool = True) -> Any:
    """Rows lie an odd number of cache lines apart, since the next pass reads down them.

    A GPU keeps the order in memory that a later pass reads, so that neighbouring threads load and store together.
    """
    if hardware.is_gpu() and is_later:
        return laid_out_like(new_working, like, like.shape, dtype)
    *others, length = like.shape
    line = CACHE_LINE // np.dtype(dtype).itemsize
    if length % (4 * line) or is_placeholder(like):
        return new_working(like, like.shape, dtype)
    return new_working(like, (*others, length + line), dtype)[..., :length]


@az.kernel
def _take(source: Any, places: Any, target: Any) -> None:
    line = az.index()[:-1]
    target[az.index()] = source[(*line, within(places[az.index()], source.shape[-1] - 1))]
