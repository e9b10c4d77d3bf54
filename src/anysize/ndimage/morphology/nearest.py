"""The nearest zero of each element, found by one pass for each axis.

After the pass along an axis, each element has its distance from the nearest zero that differs from it only along the
axes so far. The first pass reads that off packed bits. A later one gives each place `x` of a line the least of
`cost(previous[j], x - j)` over the line's places `j`.

The best `j` never falls as `x` rises. So it is first found for a few places that lie far apart, and their answers
bound the search for the places between them. Each such level looks at every `j` about once for a whole vector of
places, whatever the data, and needs no stack as the lower envelope of parabolas would.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.first_axis import count_steps
from anysize.ndimage.morphology.spans import item_index, over_spans
from anysize.opkit import hardware
from anysize.opkit.arguments import MAX_RANK
from anysize.opkit.arrays import is_placeholder, new_working, require_room, with_views
from anysize.ops.filters.lines import within
from anysize.ops.filters.passes import moved
from anysize.sizes import CACHE_LINE

Norm = Literal["euclidean", "taxicab", "chessboard"]

# The places of one level that lie between two of the level above. On a CPU they fill the vectors of one work item.
_CPU_RADIX, _GPU_RADIX = 32, 8


@dataclass(frozen=True, slots=True)
class Metric:
    """What is compiled in of a search. Its methods are kernel functions. A Euclidean distance is held squared."""

    norm: Norm
    work: type
    prefers_last: bool  # of several places that are equally good

    def term(self, steps: Any, spacing: Any) -> Any:
        if self.norm != "euclidean":
            return max(self.work(steps), self.work(-steps))  # `abs` of the least int16 would need wider lanes
        length = steps * spacing if np.issubdtype(self.work, np.floating) else steps
        return self.work(length * length)

    def cost(self, previous: Any, steps: Any, spacing: Any) -> Any:
        if self.norm == "chessboard":
            return max(previous, self.term(steps, spacing))
        return self.work(previous + self.term(steps, spacing))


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
        if len(input.shape) == 1:  # only a later pass gives distances
            input, missing, distances, *indices = (
                None if each is None else with_views(each)[:, np.newaxis]
                for each in (input, missing, distances, *indices)
            )
            indices += [new_working(input, input.shape, np.int32)] if indices else []
        require_room(input, *self._working_bytes(input.shape, len(indices)))
        previous = _new_lines(input, self._count_type)
        found = [_new_lines(input, np.int32) for _ in indices[:1]]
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
            self._later_pass(axis, lines, previous, found[-1] if found else None, absent)
            for source, target in zip(earlier, found[:-1], strict=True):
                _take[lines.shape](source, found[-1], target)

    def _working_bytes(self, shape: Sequence[int], indices: int) -> list[int]:
        """Those of the large arrays that are held at once, at the worst time: what one pass reads and writes."""
        costs = [np.dtype(self.metric.work).itemsize] * (len(shape) - 2)
        itemsizes = [np.dtype(self._count_type).itemsize, *costs][-2:] + [4] * max(
            indices - 1, 2 * indices - 3
        )
        return [math.prod(shape) * itemsize for itemsize in itemsizes]

    @property
    def _count_type(self) -> type:
        return np.uint16 if self.far < 2**16 else np.int64

    def _later_pass(self, axis: int, lines: Any, values: Any, found: Any, absent: Any) -> None:
        *others, length = lines.shape
        radix = _GPU_RADIX if hardware.is_gpu() else _CPU_RADIX
        span = 1 if hardware.is_gpu() or length < radix else radix
        spacings = *self.spacing, *(1.0,) * (MAX_RANK - len(self.spacing))

        def search(count: int, stride: int, bounds: Any, values: Any, found: Any, role: str) -> None:
            kernel = _searcher(self.metric, radix, span, axis == 1, role)
            given = stride, self.far, absent if role == "last" else None, spacings[axis], *spacings
            # Every span is whole, so a last one may overlap the others.
            for start, places in [(0, count - count % span)] + [(count - span, span)] * (count % span > 0):
                over_spans(kernel, (*others, places), len(others), span)(
                    lines, bounds, values, found, start, *given
                )

        strides, bounds = list[int](), None
        while (stride := radix ** (len(strides) + 1)) < length:
            strides.append(stride)
        for stride in reversed(strides):
            count = -(-length // (stride * span)) * span
            coarser, bounds = bounds, new_working(lines, (*others, count), np.int32)
            search(count, stride, coarser, None, bounds, "bounds")
        search(length, 1, bounds, values, found, "last" if axis == len(others) else "middle")


def last_in_reach(search: Search, input: Any, missing: Any, indices: Sequence[Any]) -> None:
    """For the chessboard: of the nearest zeros, the last along the last axis, then along the one before, and so on.

    The passes cannot tell that, since a zero may be as near as any without being the nearest of its own plane.
    """
    passes: list[Any] = []
    distances = new_working(input, input.shape, np.int32)
    search.run(input, missing, distances, [], -1, passes)
    passes = passes if len(input.shape) > 1 else [passes[0][:, 0]]
    chosen: list[Any] = [None] * MAX_RANK
    for axis in reversed(range(len(indices))):
        _backtracker(axis)[distances.shape](passes[max(axis - 1, 0)], distances, indices[axis], *chosen)
        chosen[axis] = indices[axis]


@lru_cache
def _backtracker(axis: int) -> Any:
    @az.kernel
    def backtrack(earlier: Any, distances: Any, target: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> None:
        """`earlier` has the distances along the axes before this one. The last arrays have the later axes' indices."""
        p = (*az.index(),)
        reach, chosen = distances[p], (a, b, c, d, e)
        start = tuple(within(chosen[k][p], earlier.shape[k] - 1) if k > axis else p[k] for k in range(len(p)))
        place = 0 if reach < 0 else min(p[axis] + reach, earlier.shape[axis] - 1)
        while place > 0 and earlier[moved(start, axis, place)] > (reach if axis else 0):
            place -= 1
        target[p] = place

    return backtrack


def _new_lines(like: Any, dtype: type) -> Any:
    """Rows lie an odd number of cache lines apart, since the next pass reads down them."""
    *others, length = like.shape
    line = CACHE_LINE // np.dtype(dtype).itemsize
    if length % (4 * line) or is_placeholder(like):
        return new_working(like, like.shape, dtype)
    return new_working(like, (*others, length + line), dtype)[..., :length]


@lru_cache(maxsize=128)
def _searcher(metric: Metric, radix: int, span: int, reads_steps: bool, role: str) -> Any:
    """A work item takes `span` places of one level. The first pass leaves counts of steps, and the others costs."""
    is_float = np.issubdtype(metric.work, np.floating)
    place = np.int32 if is_float else metric.work

    def previous(element: Any, far: Any, spacing: Any) -> Any:
        if not reads_steps:
            return element
        return np.inf if is_float and element == far else metric.term(element, spacing)

    def finished(best: Any, has_zero: Any, position: Any, absent: Any, spacings: Any) -> Any:
        if role != "last":
            return best
        if absent is None:
            outside = sum(metric.term(at + (k == 0), spacings[k]) for k, at in enumerate(position))
            return math.sqrt(best if has_zero else metric.work(outside))
        return (math.sqrt(best) if metric.norm == "euclidean" else best) if has_zero else absent

    @az.kernel
    def search(
        lines: Any,
        bounds: Any,
        values: Any,
        found: Any,
        start: int,
        stride: int,
        far: int,
        absent: Any,
        spacing: float,
        a: float,
        b: float,
        c: float,
        d: float,
        e: float,
    ) -> None:
        *line, item = item_index(span)
        first, low, high = start + item * span, 0, lines.shape[-1] - 1
        if bounds is not None:
            above = (first + span - 1) // radix + 1
            low = within(bounds[(*line, first // radix)], high)
            following = within(bounds[(*line, min(above, bounds.shape[-1] - 1))], high)
            high = following if above < bounds.shape[-1] else high
        infinity = metric.work(np.inf) if is_float else metric.term(far, a)
        for lane in range(span):
            k = first + lane
            x = min(k * stride, lines.shape[-1] - 1) if role == "bounds" else k
            best, nearest, steps = infinity, place(low), metric.work(np.int32(x - low))
            for j in range(low, high + 1):
                cost = metric.cost(previous(lines[(*line, j)], far, a), steps, spacing)
                nearest = place(j) if (cost <= best if metric.prefers_last else cost < best) else nearest
                best, steps = min(best, cost), metric.work(steps - 1)
            if found is not None:
                found[(*line, k)] = nearest if role == "bounds" or best < infinity else 0
            if values is not None:
                values[(*line, k)] = finished(best, best < infinity, (*line, k), absent, (a, b, c, d, e))

    return search


@az.kernel
def _take(source: Any, places: Any, target: Any) -> None:
    line = az.index()[:-1]
    target[az.index()] = source[(*line, within(places[az.index()], source.shape[-1] - 1))]
