"""A footprint read backwards: the work items that may write a given part of an array."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

from anysize.compiler.analysis.footprint import Footprint, Pieces, Region, overlap, united
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.problem import with_span


def writers(footprint: Footprint, region: Region, units: Shape) -> Region | None:
    """Units of the grid, outside which none writes any element of `region`. None if no unit does.

    It asks only the footprint, so it holds for any index: where that is unknown, the answer is the whole grid.
    """
    whole = tuple((0, n) for n in units)
    if not _writes(footprint, whole, region):
        return None
    axes = footprint.axes
    return tuple(
        _along(footprint, region, whole, axis) if axis in axes else (whole[axis],)
        for axis in range(len(units))
    )


def _writes(footprint: Footprint, box: Box, region: Region) -> bool:
    written = _written(footprint, box)
    return written is not None and overlap(written, region)


@lru_cache(maxsize=2**14)
def _written(footprint: Footprint, box: Box) -> Region | None:
    """The steps of a loop, and neighbouring tiles, ask about the same boxes."""
    return footprint.touch(box).written


def _along(footprint: Footprint, region: Region, whole: Box, axis: int) -> Pieces:
    """A region that wraps round has two pieces, and so have its writers."""
    split = max(range(len(region)), key=lambda k: len(region[k]), default=None)
    if split is None or len(region[split]) == 1:
        return (_stretch(footprint, region, whole, axis),)
    found: list[tuple[int, int]] = []
    for piece in region[split]:
        part = (*region[:split], (piece,), *region[split + 1 :])
        if _writes(footprint, whole, part):
            found += _along(footprint, part, whole, axis)
    return united(found)


def _stretch(footprint: Footprint, region: Region, whole: Box, axis: int) -> tuple[int, int]:
    length = whole[axis][1]

    def writes(low: int, high: int) -> bool:
        return low < high and _writes(footprint, with_span(whole, axis, (low, high)), region)

    # Most kernels write the element that has their own index.
    start, stop = region[axis][0] if axis < len(region) else (0, length)
    low = min(_first(lambda end: writes(0, end + 1), length, start), length - 1)
    high = _first(lambda begin: not writes(begin, length), length, stop)
    return low, max(high, low + 1)


def _first(holds: Callable[[int], bool], length: int, guess: int) -> int:
    """The least number up to `length` from which on `holds` is true."""
    for near in guess, guess + 1, guess - 1:  # a kernel often leaves the outermost elements alone
        if 0 <= near <= length and (near == length or holds(near)) and not (near and holds(near - 1)):
            return near
    return bisect_left(range(length), True, key=holds)
