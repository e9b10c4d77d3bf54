"""Tiles over arrays that are stored in chunks: edges that line up with theirs, and an order that suits their cache.

None of this can make a result wrong. A tiling that ignored it would only decode and encode more.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anysize.compiler.analysis.footprint import Pieces, Region, lengths
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.problem import Problem, probes, with_span
from anysize.plan.windows import Layout, Window

Span = tuple[int, int]

# The rest of a chunk that stays in the cache is not wasted, since the next tile reads it.
_MOST_CACHED_WASTE = 2


class Seams(NamedTuple):
    """Along one axis of the grid, a chunk begins at `phase`, and every `step` before and after."""

    step: int = 1
    phase: int = 0

    def snapped(self, side: int, whole: int) -> int:
        return min(side + -side % self.step, whole) if side > self.step else side

    def halved(self, side: int) -> int:
        """It stops at one chunk on the way down."""
        return max(-(-side // 2), self.step if side > self.step else 1)

    def blocks(self, low: int, high: int, side: int) -> list[list[Span]]:
        """The tiles' spans. A block is one tile of whole chunks, or else the tiles that make up one chunk."""
        if side >= high - low:
            return [[(low, high)]]
        period, first = max(side, self.step), low - (low - self.phase) % self.step
        ends = itertools.pairwise([low, *range(first + period, high, period), high])
        return [list(itertools.pairwise([*range(start, stop, side), stop])) for start, stop in ends]


def find_seams(problem: Problem, box: Box) -> list[Seams]:
    """Outputs come first: a chunk that two tiles write must be gathered, but one that they read is only kept."""
    chunked = [k for k, layout in enumerate(problem.layouts) if layout.chunks]
    if not chunked:
        return [Seams()] * len(box)
    item = probes(box, (1,) * len(box))[0]
    here = problem.touches(item)
    chunked.sort(key=lambda k: (here[k].written is None, -math.prod(problem.layouts[k].shape)))
    found = []
    for axis, (at, _) in enumerate(item):
        there = problem.touches(with_span(item, axis, (at + 1, at + 2))) if at + 1 < box[axis][1] else here
        each = (
            _seams(
                problem.layouts[k], here[k].written or here[k].region, there[k].written or there[k].region, at
            )
            for k in chunked
        )
        found.append(next(filter(None, each), Seams()))
    return found


def _seams(layout: Layout, here: Region | None, there: Region | None, at: int) -> Seams | None:
    """From what the item `at` touches, and the next. One that gives a patch of 8 rows moves 8 rows on."""
    assert layout.chunks
    moved = [axis for axis, (a, b) in enumerate(zip(here or (), there or (), strict=False)) if a != b]
    if not here or not there or len(moved) != 1:
        return None
    (axis,) = moved
    (low, high), side = here[axis][0], layout.chunks[axis]
    if not (shift := there[axis][0][0] - low):
        return None
    # Where the item's own elements begin, without its halo, as seen from the item before.
    edge = (low + high - shift) // 2 + _origin(layout)[axis]
    common = math.gcd(shift, side)
    step = side // common
    return Seams(step, (at - edge // common * pow(shift // common, -1, step)) % step)


def waste(layout: Layout, window: Window) -> float:
    """How many times its own size a window decodes or encodes, wherever it may lie."""
    if not layout.chunks or window.region is None:
        return 1
    held = lengths(window.region)
    whole = math.prod(map(_rounded_out, held, layout.chunks, layout.shape))
    ratio = whole / max(math.prod(held), 1)
    return min(ratio, _MOST_CACHED_WASTE) if whole * layout.itemsize <= layout.cached_bytes else ratio


def _rounded_out(count: int, side: int, length: int) -> int:
    """Whole chunks and even parts of one are taken to line up. Any other length sticks out at both ends."""
    is_aligned = not count or not count % side or not side % count
    return min(-(-count // side) * side + (0 if is_aligned else min(count, side)), length)


def tile_boxes(problem: Problem, box: Box, shape: Shape, order: Shape) -> Iterator[Box]:
    """The tiles of this shape, in loops over the axes in this order.

    Those in one chunk come together. If the chunks of one row would overflow the cache, the tiles go panel by
    panel, so that the next row still finds the chunks that it shares with the last.
    """
    blocks = [
        along.blocks(*ends, side)
        for along, ends, side in zip(find_seams(problem, box), box, shape, strict=True)
    ]
    counts = _panel(problem, [[(block[0][0], block[-1][1]) for block in along] for along in blocks], order)
    panels = [
        [blocks[axis][k : k + counts[axis]] for k in range(0, len(blocks[axis]), counts[axis])]
        for axis in order
    ]
    position = [order.index(axis) for axis in range(len(box))]
    for panel in itertools.product(*panels):
        for block in itertools.product(*panel):
            for tile in itertools.product(*block):
                yield tuple([tile[k] for k in position])


def _panel(problem: Problem, spans: Sequence[Sequence[Span]], order: Shape) -> list[int]:
    """How many of these spans a panel has along each axis."""
    counts = [len(along) for along in spans]
    cache = max((layout.cached_bytes for layout in problem.layouts), default=0)
    if not cache:
        return counts

    def cached(size: Sequence[int]) -> int:
        """The chunks that a box of so many spans reads, in the middle of the grid."""
        runs = [along[(len(along) - n) // 2 :][:n] for along, n in zip(spans, size, strict=True)]
        return _cached_bytes(problem, tuple((run[0][0], run[-1][1]) for run in runs))

    row, one = list(counts), [1] * len(counts)
    for axis in order:
        row[axis] = 1
        pair = [2 if other == axis else 1 for other in range(len(counts))]
        if counts[axis] > 1 and cached(pair) < 2 * cached(one):
            break
        counts[axis] = 1  # tiles share no chunk along it, as with pages
    inner = [axis for axis in order if row[axis] > 1]
    while (size := cached(row)) > cache:
        halves = [[-(-n // 2) if axis == k else n for k, n in enumerate(row)] for axis in inner]
        # Narrowing does not help where a chunk is a whole strip.
        if not (smaller := [half for half in halves if cached(half) < size]):
            break
        row = min(smaller, key=max)
    return [row[axis] if axis in inner else n for axis, n in enumerate(counts)]


def _cached_bytes(problem: Problem, box: Box) -> int:
    return sum(
        math.prod(map(_in_whole_chunks, touch.region, layout.chunks, _origin(layout))) * layout.itemsize
        for layout, touch in zip(problem.layouts, problem.touches(box), strict=True)
        if layout.chunks and layout.cached_bytes and touch.region
    )


def _in_whole_chunks(pieces: Pieces, side: int, origin: int) -> int:
    return side * sum((high - 1 + origin) // side - (low + origin) // side + 1 for low, high in pieces)


def _origin(layout: Layout) -> Shape:
    return layout.chunk_origin or (0,) * len(layout.shape)
