"""A later pass of a distance transform: each place `x` of a line gets the least `cost(previous[j], x - j)`.

The best `j` never falls as `x` rises. So it is first found for a few places that lie far apart, and their answers
bound the search for the places between them. Each such *level* looks at every `j` about once for a whole vector of
places, whatever the data, and needs no stack as the lower envelope of parabolas would.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.spans import item_index, over_spans
from anysize.opkit import hardware
from anysize.opkit.arrays import laid_out_like, new_working
from anysize.ops.filters.lines import within

Norm = Literal["euclidean", "taxicab", "chessboard"]
# What a level gives: the bounds of the next level, the costs for the next pass, or the distances.
Role = Literal["bounds", "costs", "distances"]

# The places of one level that lie between two of the level above.
_CPU_RADIX, _GPU_RADIX = 32, 8
# With fewer work items, a GPU would be left waiting for memory.
_LEAST_ITEMS = 2**18
# The places that share the loads of one of a GPU's threads.
_GPU_WIDTH = 4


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


class _Share(NamedTuple):
    """The places that one work item takes are the `lanes` of a CPU's vectors, or a `width` of a GPU's registers."""

    lanes: int
    width: int

    @property
    def span(self) -> int:
        return self.lanes * self.width


@dataclass(frozen=True, slots=True)
class LineSearch:
    metric: Metric
    lines: Any  # the results of the pass before, along their last axis
    axis: int  # of the array that is transformed
    spacing: tuple[float, ...]
    far: int

    @property
    def _radix(self) -> int:
        return _GPU_RADIX if hardware.is_gpu() else _CPU_RADIX

    def run(self, values: Any, found: Any, absent: Any) -> None:
        """Fill `values` with the least costs, and `found` with their places. Either may be None."""
        *others, length = self.lines.shape
        strides, bounds = list[int](), None
        while (stride := self._radix ** (len(strides) + 1)) < length:
            strides.append(stride)
        for stride in reversed(strides):
            # A GPU's thread that searched to the end of the line would hold up its neighbours.
            count = -(-length // stride) + hardware.is_gpu()
            share, coarser = self._share(count, is_padded=True), bounds
            shape = *others, count + -count % share.span
            bounds = (
                laid_out_like(new_working, self.lines, shape, np.int32)
                if hardware.is_gpu()
                else new_working(self.lines, shape, np.int32)
            )
            self._level("bounds", share, stride, coarser, None, bounds, None)
        share = self._share(length, is_padded=False)
        if self.axis == len(others):
            self._level("distances", share, 1, bounds, values, found, absent)
        else:
            self._level("costs", share, 1, bounds, values, found, None)

    def _share(self, count: int, is_padded: bool) -> _Share:
        if not hardware.is_gpu():
            return _Share(_CPU_RADIX if is_padded or count >= _CPU_RADIX else 1, 1)
        items = math.prod(self.lines.shape[:-1]) * (count // _GPU_WIDTH)
        return _Share(1, _GPU_WIDTH if items >= _LEAST_ITEMS and count >= 4 * _GPU_WIDTH else 1)

    def _level(
        self, role: Role, share: _Share, stride: int, bounds: Any, values: Any, found: Any, absent: Any
    ) -> None:
        *others, count = (values if found is None else found).shape
        kernel, span = _searcher(self.metric, self._radix, share, self.axis == 1, role), share.span
        # Every span is whole, so a last one may overlap the others.
        for start, items in [(0, count // span)] + [(count - span, 1)] * (count % span > 0):
            launch = over_spans(kernel, (*others, items * share.lanes), len(others), share.lanes)
            spacing = self.spacing[self.axis]
            launch(self.lines, bounds, values, found, start, stride, self.far, absent, spacing, self.spacing)


@lru_cache(maxsize=128)
def _searcher(metric: Metric, radix: int, share: _Share, reads_steps: bool, role: Role) -> Any:
    """The first pass leaves counts of steps, and the others costs."""
    (lanes, width), span = share, share.span
    is_float = np.issubdtype(metric.work, np.floating)
    index_type = np.int32 if is_float else metric.work

    def previous(element: Any, far: Any, spacing: Any) -> Any:
        if not reads_steps:
            return element
        return np.inf if is_float and element == far else metric.term(element, spacing)

    def started(k: Any, stride: Any, low: Any, length: Any, infinity: Any) -> Any:
        """A place's state: the least cost so far, where that is from, and the steps from the next `j`."""
        x = min(k * stride, length - 1) if role == "bounds" else k
        return infinity, index_type(low), metric.work(np.int32(x - low))

    def advanced(state: Any, j: Any, before: Any, spacing: Any) -> Any:
        best, nearest, steps = state
        cost = metric.cost(before, steps, spacing)
        is_better = cost <= best if metric.prefers_last else cost < best
        return min(best, cost), index_type(j) if is_better else nearest, metric.work(steps - 1)

    def distance(best: Any, has_zero: Any, position: Any, absent: Any, spacings: Any) -> Any:
        if absent is not None:
            return (math.sqrt(best) if metric.norm == "euclidean" else best) if has_zero else absent
        if not has_zero:
            best = metric.work(sum(metric.term(at + (k == 0), spacings[k]) for k, at in enumerate(position)))
        return math.sqrt(best)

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
        spacings: Any,
    ) -> None:
        (*line, item), length = item_index(lanes), lines.shape[-1]
        first, low, high = start + item * span, 0, length - 1
        if bounds is not None:
            above = (first + span - 1) // radix + 1
            low = within(bounds[(*line, first // radix)], high)
            following = within(bounds[(*line, min(above, bounds.shape[-1] - 1))], high)
            high = following if above < bounds.shape[-1] else high
        infinity = metric.work(np.inf) if is_float else metric.term(far, spacings[0])
        for lane in range(lanes):
            states = tuple(started(first + lane + k, stride, low, length, infinity) for k in range(width))
            for j in range(low, high + 1):
                before = previous(lines[(*line, j)], far, spacings[0])
                states = tuple(advanced(state, j, before, spacing) for state in states)
            for k, (best, nearest, _) in enumerate(states):
                place, has_zero = (*line, first + lane + k), best < infinity
                if found is not None:
                    found[place] = nearest if role == "bounds" or has_zero else 0
                if role == "distances" and values is not None:
                    values[place] = distance(best, has_zero, place, absent, spacings)
                elif values is not None:
                    values[place] = best

    return search
