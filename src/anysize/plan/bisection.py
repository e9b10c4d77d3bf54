"""Tiles of uneven sizes, for footprints that follow data: a box is halved until each part fits."""

import math
from collections.abc import Iterator, Sequence

from anysize.compiler.ir.call import Box
from anysize.plan.problem import Problem, shape_of, with_span
from anysize.plan.windows import Window


def bisect(problem: Problem, box: Box, most_copied: float = math.inf) -> Iterator[Box]:
    """Parts of the box that fit and copy at most `most_copied` bytes of their own, or are single work items."""
    windows = problem.windows(box)
    copied = sum(w.nbytes for w, axes in zip(windows, problem.axes, strict=True) if axes and not w.direct)
    axes = [axis for axis, n in enumerate(shape_of(box)) if n > 1]
    if not axes or not (problem.excess(windows) or copied > most_copied):
        yield box
        return
    # The first axis wins a tie, since whole rows are the quickest to copy.
    options = [halves(box, axis) for axis in axes]
    best = min(options, key=lambda pair: _bytes(problem, pair)) if options[1:] else options[0]
    if options[1:] and _bytes(problem, best) >= 2 * _total(windows):
        best = halves(box, max(axes, key=shape_of(box).__getitem__))  # no one cut helps
    for half in best:
        yield from bisect(problem, half, most_copied)


def halves(box: Box, axis: int) -> tuple[Box, Box]:
    low, high = box[axis]
    middle = (low + high) // 2
    return with_span(box, axis, (low, middle)), with_span(box, axis, (middle, high))


def _bytes(problem: Problem, boxes: Sequence[Box]) -> int:
    return sum(_total(problem.windows(box)) for box in boxes)


def _total(windows: Sequence[Window]) -> int:
    return sum(window.nbytes for window in windows)
