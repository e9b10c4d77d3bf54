"""Choosing the shape of a tile: halve one axis at a time, always the one that adds least to the bytes moved."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from anysize.compiler.analysis.footprint import lengths
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.chunks import Seams, find_seams, waste
from anysize.plan.problem import Problem, probes, shape_of
from anysize.plan.windows import Layout, Window

# What else a copy costs, in bytes that could have been moved in the same time: for a tile, and for a row.
_TILE_OVERHEAD = 256 * 1024
_ROW_OVERHEAD = 128


@dataclass(frozen=True, slots=True)
class Cut:
    """A regular tiling of a box, as judged from a few of its tiles."""

    shape: Shape
    order: Shape  # the axes as nested loops over tiles, outermost first
    count: int
    traffic: float  # the bytes that are copied
    cost: float
    excess: float


def find_cut(problem: Problem, box: Box, most_copied: float = math.inf, reuse: bool = True) -> Cut:
    """Large tiles that fit, if any do. `most_copied` bounds what each copies, beside what all share.

    With `reuse`, a window that the previous tile also used is not sent again.
    """

    seams, whole = find_seams(problem, box), shape_of(box)

    @cache
    def judge(shape: Shape) -> Cut:
        return _judge(problem, box, tuple(map(Seams.snapped, seams, shape, whole)), most_copied, reuse)

    useful = set().union(*problem.axes)
    cut = judge(whole)
    while cut.excess:
        halves = [
            judge(_with_side(cut.shape, axis, seams[axis].halved(n)))
            for axis, n in enumerate(cut.shape)
            if n > 1 and axis in useful
        ]
        if not halves:
            break
        cut = _best_step(cut, halves)
    if cut.count == 1 or cut.excess:
        return cut
    if reuse:
        return _refined(cut, whole, judge)
    return min(cut, _grown(cut, cut.order[0], whole, judge), key=lambda option: option.cost)


def _refined(cut: Cut, whole: Shape, judge: Callable[[Shape], Cut]) -> Cut:
    """Halving may leave half the room unused, and shares it evenly. But a block that stays on the device
    while others stream past it is best made large at their expense."""
    axes = [axis for axis, n in enumerate(whole) if cut.shape[axis] < n]
    for axis in sorted(axes, key=cut.order.index):
        cut = min(cut, _grown(cut, axis, whole, judge), key=lambda option: option.cost)
        for other in (other for other in axes if other != axis):
            while cut.shape[other] > 1:
                thinner = judge(_with_side(cut.shape, other, -(-cut.shape[other] // 2)))
                traded = _grown(thinner, axis, whole, judge)
                if traded.excess or traded.cost >= cut.cost:
                    break
                cut = traded
    return cut


def _grown(cut: Cut, axis: int, whole: Shape, judge: Callable[[Shape], Cut]) -> Cut:
    """The fewest equal tiles along one axis that fit, to within a few percent."""
    too_few, enough = 0, -(-whole[axis] // cut.shape[axis])
    while enough - too_few > 1 + enough // 32:
        count = (too_few + enough) // 2
        option = judge(_with_side(cut.shape, axis, -(-whole[axis] // count)))
        if option.excess:
            too_few = count
        else:
            cut, enough = option, count
    return cut


def _with_side(shape: Shape, axis: int, side: int) -> Shape:
    return (*shape[:axis], side, *shape[axis + 1 :])


def _best_step(cut: Cut, halves: Sequence[Cut]) -> Cut:
    def price(half: Cut) -> float:
        gain = (cut.excess - half.excess) / cut.excess
        return (max(half.cost / cut.cost - 1, 0) + 1e-4) / gain if gain > 0 else math.inf

    best = min(halves, key=price)
    # Where no single step helps, the longest side is the likeliest to help in the end.
    return best if price(best) < math.inf else min(halves, key=lambda half: max(half.shape))


def _judge(problem: Problem, box: Box, shape: Shape, most_copied: float, reuse: bool) -> Cut:
    counts = [-(-whole // n) for whole, n in zip(shape_of(box), shape, strict=True)]
    samples = [problem.windows(tile) for tile in probes(box, shape)]
    varying = [k for k, axes in enumerate(problem.axes) if any(axis in axes for axis in range(len(box)))]
    excess = max(
        problem.excess(windows) + max(sum(_copied(windows[k]) for k in varying) / most_copied - 1, 0)
        for windows in samples
    )
    by_array = list(zip(*samples, strict=True))
    traffic = [sum(map(moved, windows)) / len(windows) for windows in by_array]
    effort = [
        sum(moved(window) * _slowdown(layout, window) * waste(layout, window) for window in windows)
        / len(windows)
        for layout, windows in zip(problem.layouts, by_array, strict=True)
    ]

    # Tiles that end on chunks may leave a short one at the end, which moves less.
    is_chunked = any(layout.chunks for layout in problem.layouts)
    shares = [
        whole / (n * count) if is_chunked else 1
        for whole, n, count in zip(shape_of(box), shape, counts, strict=True)
    ]

    def total(per_load: Sequence[float], order: Shape) -> float:
        return sum(
            size
            * _loads(axes, counts, order, reuse)
            * math.prod([shares[axis] for axis in axes if axis < len(box)])
            for size, axes in zip(per_load, problem.axes, strict=True)
        )

    uncut = [axis for axis, count in enumerate(counts) if count == 1]
    orders = itertools.permutations(axis for axis, count in enumerate(counts) if count > 1)
    order = min(((*order, *uncut) for order in orders), key=lambda order: total(effort, order))
    count = math.prod(counts)
    # Under very small limits, too, it is the bytes that decide.
    overhead = min(_TILE_OVERHEAD, min(problem.limits.memory, problem.limits.max_alloc) / 64)
    return Cut(shape, order, count, total(traffic, order), total(effort, order) + count * overhead, excess)


def _loads(axes: set[int], counts: Sequence[int], order: Shape, reuse: bool) -> int:
    """How often a window that follows `axes` changes, as the tiles go by in this order."""
    depths = [depth for depth, axis in enumerate(order) if axis in axes and counts[axis] > 1]
    if not depths:
        return 1
    return math.prod(counts[axis] for axis in (order[: depths[-1] + 1] if reuse else order))


def _copied(window: Window) -> int:
    return 0 if window.direct else window.nbytes


def moved(window: Window) -> int:
    return _copied(window) * (window.upload + (window.written is not None))


def _slowdown(layout: Layout, window: Window) -> float:
    """Short runs of memory are slower to copy than long ones."""
    if window.region is None:
        return 1.0
    run, held = layout.itemsize, lengths(window.region)
    for axis in reversed(layout.order):
        run *= held[axis]
        if held[axis] < layout.shape[axis]:
            break
    return 1 + _ROW_OVERHEAD / run
