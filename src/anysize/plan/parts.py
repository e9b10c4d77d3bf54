"""Cutting a grid into the parts that several devices draw from, each tiling them under its own limits."""

import itertools
from collections.abc import Sequence

from anysize.compiler.ir.call import Box, Shape
from anysize.plan.problem import Problem, shape_of, size_of, with_span
from anysize.plan.tiles import any_overlap

# For each device: no part is more than a quarter of its fair share, and the last are this many to the share.
_LARGEST, _SMALLEST = 4, 64
# A device of unknown speed starts with this fraction of the grid, in case it is hundreds of times the slowest.
_SAMPLE = 1024
# Long stretches keep whole vectors and cache lines.
_ROUND = 64


def cut_parts(
    problem: Problem, whole: Box, order: Shape, devices: int, least: int, samples: int
) -> list[Box]:
    """Slabs along one axis: large ones first, then ever smaller, so that all devices can end together.

    Each has at least `least` units, but for the last `samples`, which are slivers to time a device by.
    `order` has the axes that may be cut, slowest first.
    """
    shape = shape_of(whole)
    enough = _SMALLEST * devices
    options = [
        _slabs(whole, axis, devices, least, samples)
        for axis in sorted(order, key=lambda axis: -min(shape[axis], enough))
        if shape[axis] > 1
    ]
    return next(
        (parts for parts in options if _write_apart(problem, parts)), options[0] if options else [whole]
    )


def _slabs(whole: Box, axis: int, devices: int, least: int, samples: int) -> list[Box]:
    start, end = whole[axis]
    length = end - start
    thinnest = max(-(-least * length // size_of(whole)), length // (_SMALLEST * devices), 1)
    sliver = _rounded(max(min(length // _SAMPLE, thinnest), 1))
    slivers = [sliver] * min(samples, (length - 1) // sliver)
    steps, left = [], length - sum(slivers)
    while left:
        step = _rounded(max(min(left // (2 * devices), length // (_LARGEST * devices)), thinnest))
        steps.append(left if left < 2 * step else step)
        left -= steps[-1]
    edges = itertools.accumulate([*sorted(steps, reverse=True), *slivers], initial=start)
    return [with_span(whole, axis, span) for span in itertools.pairwise(edges)]


def _rounded(step: int) -> int:
    return step // _ROUND * _ROUND if step > 8 * _ROUND else step


def _write_apart(problem: Problem, parts: Sequence[Box]) -> bool:
    return not any(
        any_overlap([region for part in parts if (region := footprint.touch(part).written) is not None])
        for footprint in problem.footprints
        if footprint.is_written
    )
