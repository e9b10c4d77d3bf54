"""Tiles of uneven sizes, for footprints that follow data: a box is cut until each part fits."""

import itertools
import math
from collections.abc import Iterator, Sequence

from anysize.compiler.ir.call import Box
from anysize.plan.problem import Problem, shape_of, with_span

# Parts are made this much smaller than would just fit, so that few need another cut.
_SLACK = 1.06


def bisect(problem: Problem, box: Box, most_copied: float = math.inf) -> Iterator[Box]:
    """Parts of the box that fit and copy at most `most_copied` bytes of their own, or are single work items."""
    windows = problem.windows(box)
    copied = sum(w.nbytes for w, axes in zip(windows, problem.axes, strict=True) if axes and not w.direct)
    axes = [axis for axis, n in enumerate(shape_of(box)) if n > 1]
    if not axes or not (problem.excess(windows) or copied > most_copied):
        yield box
        return
    parts = _best_halves(problem, box, axes) if axes[1:] else _equal_parts(problem, box, axes[0])
    for part in parts:
        yield from bisect(problem, part, most_copied)


def _best_halves(problem: Problem, box: Box, axes: Sequence[int]) -> Sequence[Box]:
    # The first axis wins a tie, since whole rows are the quickest to copy.
    best = min((halves(box, axis) for axis in axes), key=lambda pair: _bytes(problem, pair))
    if _bytes(problem, best) < 2 * _bytes(problem, [box]):
        return best
    return halves(box, max(axes, key=shape_of(box).__getitem__))  # no one cut helps


def _equal_parts(problem: Problem, box: Box, axis: int) -> Sequence[Box]:
    """As many as should fit if the data is even, since halving alone leaves a quarter of the memory unused."""
    whole = _bytes(problem, [box])
    shared = _bytes(problem, halves(box, axis)) - whole
    room, (low, high) = problem.limits.memory - shared, box[axis]
    count = math.ceil(_SLACK * (whole - shared) / room) if room > 0 else 2
    count = min(max(count, 2), high - low)
    ends = [low + (high - low) * k // count for k in range(count + 1)]
    return [with_span(box, axis, span) for span in itertools.pairwise(ends)]


def halves(box: Box, axis: int) -> tuple[Box, Box]:
    low, high = box[axis]
    middle = (low + high) // 2
    return with_span(box, axis, (low, middle)), with_span(box, axis, (middle, high))


def _bytes(problem: Problem, boxes: Sequence[Box]) -> int:
    return sum(window.nbytes for box in boxes for window in problem.windows(box))
