"""Choosing the tiles of a chain of launches, and judging whether they are worth the work that they repeat."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anysize.compiler.analysis.footprint import Touch
from anysize.compiler.ir.call import Box
from anysize.errors import TooLargeError
from anysize.plan.chain import Chain
from anysize.plan.problem import Problem, probes, size_of
from anysize.plan.search import Cut, find_cut
from anysize.plan.tiles import STREAMED_BYTES, Tile, Tiling, cut_into, segment_where_needed

# All the arrays of a CPU's tile together. Less, and Python's cost for each launch of each tile shows.
CACHED_BYTES = 16 * 2**20
# Of a GPU's memory, for a tile of temporaries between resident arrays.
SCRATCH_SHARE = 16
# How many times the launches' own work and traffic a chain may cost. The first is not worth a larger tile.
SLIGHT, BEARABLE = 1.3, 8.0
_SLIGHT_ON_A_LINK = 1.1
_GROWTH = 4
_LINKS_PER_STREAMED_TILE = 8


class ChainCut:
    def __init__(
        self, chain: Chain, problem: Problem, boxes: Sequence[Box], cpu_bytes: int = CACHED_BYTES
    ) -> None:
        self._chain, self.problem, self._boxes, self._cpu_bytes = chain, problem, boxes, cpu_bytes
        self._sample = max(boxes, key=size_of)
        # Shapes are judged as if every array were copied, since a halo costs a cache as it costs a link.
        layouts = [each if each.pages else replace(each, mappable=False) for each in problem.layouts]
        self._judged = _AllCopied(problem.footprints, layouts, problem.limits)
        self._judged.largest = problem.largest
        # A temporary is computed anew for each tile, even where neighbouring tiles need the same part of it.
        self._judged.axes = [
            axes | set(range(len(self._sample))) if axes and role == "scratch" else axes
            for axes, role in zip(self._judged.axes, chain.roles, strict=True)
        ]

    def best(self, may_grow: bool, most_waste: float = SLIGHT) -> Cut | None:
        """The smallest tiles that waste little, or else the largest, if they waste no more than `most_waste`."""
        try:
            segment_where_needed(self.problem, self._sample)
        except TooLargeError:
            return None
        least_traffic = find_cut(self._unlimited(), self._sample).traffic
        most = self._preferred_bytes()
        while True:
            cut = find_cut(self._judged, self._sample, most, reuse=False)
            waste = math.inf if cut.excess else self._waste(cut, least_traffic)
            if (
                waste <= (_SLIGHT_ON_A_LINK if self.problem.limits.staged else SLIGHT)
                or not may_grow
                or most >= self.problem.limits.memory
            ):
                return cut if waste <= most_waste else None
            most *= _GROWTH

    def tiling(self, cut: Cut, isolated: bool) -> Tiling:
        tiling = cut_into(self.problem, self._boxes, cut, isolated)
        return _with_even_scratch(tiling, self._chain, self.problem.limits.memory)

    def _unlimited(self) -> Problem:
        limits = replace(self.problem.limits, max_alloc=2**62, memory=2**62, host=math.inf)
        return _AllCopied(
            self._judged.footprints, [replace(each, chunks=None) for each in self._judged.layouts], limits
        )

    def _waste(self, cut: Cut, least_traffic: float) -> float:
        repetition = max(self._chain.repetition(box) for box in probes(self._sample, cut.shape)[:2])
        return max(repetition, cut.traffic / max(least_traffic, 1))

    def _preferred_bytes(self) -> float:
        limits, chain = self.problem.limits, self._chain
        room = min(limits.memory, limits.host)
        if not limits.staged:
            return min(self._cpu_bytes, room // max(limits.streams, 1))
        sizes = [math.prod(each.shape) * each.itemsize * (not each.pages) for each in self.problem.layouts]
        moved = sum(size for size, role in zip(sizes, chain.roles, strict=True) if role != "scratch")
        if moved * SCRATCH_SHARE < sum(sizes):
            return (limits.memory + limits.paged) // SCRATCH_SHARE
        streamed = (
            STREAMED_BYTES * sum(sizes) / max(moved, 1) * max(len(chain.links) / _LINKS_PER_STREAMED_TILE, 1)
        )
        return max(min(streamed, max(room // max(limits.streams, 1), min(2**20, room // 3))), 1)


class _AllCopied(Problem):
    def touches(self, box: Box) -> list[Touch]:
        return [Touch(touch.region, None, True) for touch in super().touches(box)]


def _with_even_scratch(tiling: Tiling, chain: Chain, memory: int) -> Tiling:
    """Give a temporary the same size in every tile, so that each tile takes over the last one's memory."""
    most = [
        max(window.nbytes for window in own)
        for own in zip(*(tile.windows for tile in tiling.tiles), strict=True)
    ]
    spare = sum(
        most[k] - min(tile.windows[k].nbytes or most[k] for tile in tiling.tiles)
        for k, role in enumerate(chain.roles)
        if role == "scratch"
    )
    if tiling.streams == 0 and tiling.peak_bytes + spare > memory:
        return tiling
    tiles = [
        Tile(
            box,
            tuple(
                w._replace(nbytes=most[k]) if chain.roles[k] == "scratch" and w.region else w
                for k, w in enumerate(windows)
            ),
        )
        for box, windows in tiling.tiles
    ]
    return replace(tiling, tiles=tiles, peak_bytes=tiling.peak_bytes + (0 if tiling.streams else spare))
