"""Tilings: a launch runs whole, in tiles, or in tiles with an array in several buffers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from anysize.compiler.analysis.footprint import Region, overlap
from anysize.compiler.ir.call import Box
from anysize.errors import TooLargeError
from anysize.plan.bisection import bisect, halves
from anysize.plan.boxes import Boxes
from anysize.plan.chunks import tile_boxes
from anysize.plan.like_tiles import LikeTiles
from anysize.plan.problem import Problem, probes, shape_of, size_of
from anysize.plan.problem import Tile as Tile
from anysize.plan.search import Cut, find_cut, moved
from anysize.plan.windows import Window, packed, total_bytes
from anysize.sizes import format_size

# A streamed tile copies about this much, in and out together. Less, and Python's cost for each tile shows;
# more, and the streams are slow to fill and pin much memory.
STREAMED_BYTES = 24 * 2**20
# A device that shares the host's memory copies no more than this at a time, where it must copy at all.
_HOST_COPY_BYTES = 64 * 2**20
# Cutting finer than the limits demand may add this much to the bytes moved, as halos do.
_AFFORDABLE = 1.3
# Segments are a last resort: every access pays for them, and the array must fit the device whole.
_SEGMENTED_PENALTY = 2**20
_WIDEST_ELEMENT = 8
# More tiles than this are not planned one by one.
_MOST_LISTED = 512
_MOST_FUSED = 2**17


class ItemTooLarge(TooLargeError):
    """What a single work item may touch does not fit, so no tiling does."""


@dataclass(frozen=True, slots=True)
class Tiling:
    strategy: Literal["whole", "tiled", "segmented"]
    tiles: Sequence[Tile]
    segments: tuple[int, ...]  # the count of buffers for each array
    segment_bytes: int
    # With streams, tiles run side by side, and each sends its own copy of the `streamed` arrays. Every other
    # window stays on the device for as long as one tile after another has the same.
    streams: int
    streamed: frozenset[int]
    peak_bytes: int
    largest_alloc: int
    bytes_in: int
    bytes_out: int

    @property
    def extremes(self) -> Sequence[Tile]:
        """Enough of the tiles to show what is the same in all, the bounds of what is not, and how it is aligned."""
        return _extremes(self.tiles)

    def segments_of(self, k: int, window: Window) -> list[tuple[int, int]]:
        """The start and size of each of the window's buffers."""
        size = window.nbytes if self.segments[k] == 1 else self.segment_bytes
        return [(start, min(size, window.nbytes - start)) for start in range(0, window.nbytes, size)]


def _extremes(tiles: Sequence[Tile]) -> Sequence[Tile]:
    return tiles.extremes if isinstance(tiles, LikeTiles) else tiles


def plan_tiles(problem: Problem, boxes: Sequence[Box], isolated: bool) -> Tiling:
    """Cut `boxes`, which are the whole grid or what is left of it, or raise `TooLargeError`."""
    sample = max(boxes, key=size_of)
    if excess := problem.excess(windows := problem.windows(sample)):
        segment_where_needed(problem, sample)
    if any(footprint.follows_data for footprint in problem.footprints):
        return _bisected(problem, boxes, isolated)
    if not (excess or boxes[1:]) and sum(map(moved, windows)) <= (_most_copied(problem) or math.inf):
        return _summarise(problem, [Tile(sample, windows)], 0, True)
    cut = find_cut(problem, sample)
    is_whole = cut.count == 1 == len(boxes)
    if finer := _finer_cut(problem, sample, cut):
        tiles = _cut_all(problem, boxes, finer)
        streams = _usable_streams(problem, tiles, isolated)
        if streams or not problem.limits.staged:
            return _summarise(problem, tiles, streams, is_whole)
    tiles = _cut_all(problem, boxes, cut)
    is_cut_already = cut.count == 1 < len(boxes)
    return _summarise(
        problem, tiles, _usable_streams(problem, tiles, isolated) if is_cut_already else 0, is_whole
    )


def _bisected(problem: Problem, boxes: Sequence[Box], isolated: bool) -> Tiling:
    """Where footprints follow data, no shape suits all tiles: each is cut until it fits."""

    def tiles_of(most_copied: float) -> Sequence[Tile]:
        layouts = list(problem.layouts)
        tiles = [
            tile
            for box in boxes
            for half in bisect(problem, box, most_copied)
            for tile in _fitted(problem, half)
        ]
        return _with_shared_windows(problem, tiles) if layouts == problem.layouts else tiles_of(most_copied)

    coarse = _summarise(problem, tiles_of(math.inf), 0, False)
    if (most := _most_copied(problem)) and coarse.bytes_in + coarse.bytes_out > most:
        tiles = tiles_of(most)
        finer = _summarise(problem, tiles, _usable_streams(problem, tiles, isolated), False)
        is_affordable = finer.bytes_in + finer.bytes_out <= _AFFORDABLE * (coarse.bytes_in + coarse.bytes_out)
        if is_affordable and (finer.streams or not problem.limits.staged):
            return finer
    return coarse


def cut_into(problem: Problem, boxes: Sequence[Box], cut: Cut, isolated: bool) -> Tiling:
    """For a fused job's cut. Its steps are planned for each tile."""
    if cut.count > _MOST_FUSED:
        raise TooLargeError(f"{cut.count:,} tiles are too many to fuse")
    tiles = _cut_all(problem, boxes, cut)
    is_whole = len(tiles) == 1
    return _summarise(problem, tiles, 0 if is_whole else _usable_streams(problem, tiles, isolated), is_whole)


def estimate_cost(problem: Problem, boxes: Sequence[Box]) -> float:
    """Roughly what the best cut costs, in bytes moved: for choosing between two ways to pose a launch."""
    sample = max(boxes, key=size_of)
    try:
        segment_where_needed(problem, sample)
    except TooLargeError:
        return math.inf
    is_segmented = any(most > problem.limits.max_alloc for most in problem.largest)
    return find_cut(problem, sample).cost * (_SEGMENTED_PENALTY if is_segmented else 1)


def segment_where_needed(problem: Problem, box: Box) -> None:
    """Let an array take several buffers if a single work item needs more of it than one holds."""
    limits = problem.limits
    for tile in probes(box, (1,) * len(box)):
        copies = [packed(layout, t) for layout, t in zip(problem.layouts, problem.touches(tile), strict=True)]
        for k, copy in enumerate(copies):
            is_large = copy.nbytes > limits.max_alloc and not problem.layouts[k].pages
            if is_large and limits.segment >= _WIDEST_ELEMENT:
                others = sum(_segments(problem, j, other.nbytes) for j, other in enumerate(copies) if j != k)
                problem.allow_segments(k, limits.max_buffers - others)
        if problem.excess(problem.windows(tile)):
            raise _too_large(problem, tile)


def _segments(problem: Problem, k: int, nbytes: int) -> int:
    pages = problem.layouts[k].pages
    return (
        1
        if nbytes <= (pages.piece if pages else problem.limits.max_alloc)
        else -(-nbytes // problem.limits.segment)
    )


def _most_copied(problem: Problem) -> int | None:
    """What a tile should copy, if smaller tiles than the limits demand would overlap transfers, or keep the
    copies on the host small."""
    limits = problem.limits
    if not limits.streams:
        return None if limits.staged else _HOST_COPY_BYTES
    # Under a small budget it is better to have a few streams of a fair size than many tiny ones.
    room = limits.memory if limits.memory <= limits.host else int(limits.host)
    return max(min(max(min(STREAMED_BYTES, room // limits.streams), 2**20), room // 3), 1)


def _finer_cut(problem: Problem, box: Box, cut: Cut) -> Cut | None:
    most = _most_copied(problem)
    if most is None or (cut.traffic <= most and cut.count == 1):
        return None
    finer = find_cut(problem, box, most, reuse=not problem.limits.streams)
    if finer.excess or finer.count == 1 or finer.traffic > _AFFORDABLE * cut.traffic:
        return None
    return finer


def _cut_all(problem: Problem, boxes: Sequence[Box], cut: Cut) -> Sequence[Tile]:
    tiles: Sequence[Tile]
    layouts = list(problem.layouts)
    if cut.count * len(boxes) > _MOST_LISTED and all(each.is_traceable for each in problem.footprints):
        tiles = LikeTiles(problem, Boxes(problem, boxes, cut.shape, cut.order), partial(_fitted, problem))
    else:
        cut_boxes = (each for box in boxes for each in tile_boxes(problem, box, cut.shape, cut.order))
        tiles = [tile for box in cut_boxes for tile in _fitted(problem, box)]
    # If a late tile had an array segmented, the earlier ones may have placed it in a way that no longer holds.
    return (
        _with_shared_windows(problem, tiles) if layouts == problem.layouts else _cut_all(problem, boxes, cut)
    )


def _fitted(problem: Problem, box: Box) -> Iterator[Tile]:
    """The tile, in parts if it needs more than those by which its shape was chosen."""
    windows = problem.windows(box)
    if not problem.excess(windows):
        yield Tile(box, windows)
        return
    shape = shape_of(box)
    if max(shape) == 1:
        segment_where_needed(problem, box)
        yield Tile(box, problem.windows(box))
        return
    for half in halves(box, shape.index(max(shape))):
        yield from _fitted(problem, half)


def _with_shared_windows(problem: Problem, tiles: Sequence[Tile]) -> Sequence[Tile]:
    """Give an array one window throughout if every tile touches the same part, so that it moves only once."""
    some = _extremes(tiles)
    for k, first in enumerate(some[0].windows):
        alike = all(t.windows[k].region == first.region and not t.windows[k].direct for t in some)
        if alike and not problem.layouts[k].private and any(tile.windows[k] != first for tile in some):
            shared = first._replace(written=first.region, upload=True)
            if isinstance(tiles, LikeTiles):
                tiles.share(k, shared)
            else:
                tiles = [Tile(box, (*windows[:k], shared, *windows[k + 1 :])) for box, windows in tiles]
    return tiles


def _streamed(problem: Problem, tiles: Sequence[Tile]) -> frozenset[int]:
    def is_streamed(k: int) -> bool:
        layout, first = problem.layouts[k], tiles[0].windows[k]
        # Windows over one stretch of the host's memory share a buffer, so they stay together.
        if layout.private or (first.direct and layout.family is not None):
            return True
        return not layout.pages and any(tile.windows[k] != first for tile in tiles)

    return frozenset(filter(is_streamed, range(len(problem.layouts))))


def _most_bytes(tiles: Sequence[Tile]) -> list[int]:
    return [
        max(window.nbytes for window in windows) for windows in zip(*(t.windows for t in tiles), strict=True)
    ]


def _shared_bytes(problem: Problem, most: Sequence[int], streamed: frozenset[int]) -> int:
    return sum(nbytes for k, nbytes in enumerate(most) if k not in streamed and not problem.layouts[k].pages)


def _usable_streams(problem: Problem, tiles: Sequence[Tile], isolated: bool) -> int:
    """How many streams may take these tiles: none if their order matters, or if memory is short."""
    if not problem.limits.streams:
        return 0
    some = _extremes(tiles)
    streamed, most = _streamed(problem, some), _most_bytes(some)
    slot = sum(most[k] for k in streamed)
    copies = [max(0 if t.windows[k].direct else t.windows[k].nbytes for t in some) for k in range(len(most))]
    copied = sum(copies[k] for k in streamed)
    moving = sum(copies[k] for k in streamed if any(_moves(tile.windows[k]) for tile in some))
    if not 0 < moving <= 2 * STREAMED_BYTES or any(most[k] > problem.limits.max_alloc for k in streamed):
        return 0
    for k in streamed:
        # Writing a window back restores its gaps, which would erase another tile's results there. In C a
        # read may also see another item's write, and must not see half of one.
        if problem.footprints[k].is_written and not lie_apart(tiles, k, "written" if isolated else "region"):
            return 0
    spare = problem.limits.memory - _shared_bytes(problem, most, streamed)
    on_host = problem.limits.host - (0 if problem.limits.staged else sum(copies) - copied)
    return max(int(min(problem.limits.streams, spare // slot, on_host / copied, len(tiles))), 0)


def _moves(window: Window) -> bool:
    return window.upload or window.written is not None


def lie_apart(tiles: Sequence[Tile], k: int, part: Literal["region", "written"]) -> bool:
    """Whether that part of one array's window is certainly apart in any two of the tiles."""
    if isinstance(tiles, LikeTiles) and (answer := tiles.lie_apart(k, part)) is not None:
        return answer
    regions = (getattr(tile.windows[k], part) for tile in tiles)
    return not any_overlap([region for region in regions if region is not None])


def any_overlap(regions: list[Region]) -> bool:
    if len(regions) < 2 or not regions[0]:
        return len(regions) > 1
    axis = max(range(len(regions[0])), key=lambda axis: len({region[axis] for region in regions}))
    active: list[Region] = []
    for region in sorted(regions, key=lambda region: region[axis][0][0]):
        active = [other for other in active if other[axis][-1][1] > region[axis][0][0]]
        if any(overlap(region, other) for other in active):
            return True
        active.append(region)
    return False


def _bytes_moved(tiles: Sequence[Tile], k: int, is_kept: bool) -> tuple[int, int]:
    """In and out. A window that `is_kept` moves once for a run of tiles that have it."""
    if isinstance(tiles, LikeTiles) and k not in tiles.shared:
        return tuple(tiles.traffic[k].when_new if is_kept else tiles.traffic[k].always)
    bytes_in = bytes_out = 0
    windows = [tile.windows[k] for tile in _extremes(tiles)]
    for window in (window for window, _ in itertools.groupby(windows)) if is_kept else windows:
        if not window.direct:
            bytes_in += window.nbytes * window.upload
            bytes_out += window.nbytes * (window.written is not None)
    return bytes_in, bytes_out


def _summarise(problem: Problem, tiles: Sequence[Tile], streams: int, is_whole: bool) -> Tiling:
    most = _most_bytes(some := _extremes(tiles))
    segments = tuple(_segments(problem, k, nbytes) for k, nbytes in enumerate(most))
    if sum(segments) > problem.limits.max_buffers:
        raise _too_large(problem, max(some, key=lambda tile: sum(w.nbytes for w in tile.windows)).box)
    streamed = _streamed(problem, some) if streams else frozenset()
    if streams:
        peak = sum(most[k] for k in streamed) * streams + _shared_bytes(problem, most, streamed)
    else:
        peak = max(total_bytes(problem.layouts, tile.windows) for tile in some)
    traffic = [
        _bytes_moved(tiles, k, k not in streamed and not layout.private)
        for k, layout in enumerate(problem.layouts)
    ]
    sizes = [
        nbytes if count == 1 else problem.limits.segment for nbytes, count in zip(most, segments, strict=True)
    ]
    return Tiling(
        "segmented" if max(segments, default=1) > 1 else "whole" if is_whole else "tiled",
        tiles,
        segments,
        problem.limits.segment,
        streams,
        streamed,
        peak,
        max(sizes, default=0),
        sum(bytes_in for bytes_in, _ in traffic),
        sum(bytes_out for _, bytes_out in traffic),
    )


def _too_large(problem: Problem, box: Box) -> ItemTooLarge:
    limits = problem.limits
    needs = [
        packed(layout, t).nbytes for layout, t in zip(problem.layouts, problem.touches(box), strict=True)
    ]
    worst = problem.footprints[needs.index(max(needs))]
    cure = "Use a device with more memory or higher limits"
    if sum(needs) > limits.memory:
        limit = f"all arrays need {format_size(sum(needs))}, and the device has {format_size(limits.memory)}"
    elif sum(needs) > limits.host and not limits.staged:
        limit = f"all arrays need {format_size(sum(needs))}, and host_memory leaves {format_size(int(limits.host))}"
        cure = "Raise host_memory"
    else:
        limit = (
            f"the device allows {format_size(limits.max_alloc)} in one buffer, "
            f"and a kernel takes at most {limits.max_buffers} buffers"
        )
    return ItemTooLarge(
        worst.widest_site(box).stmt.at.describe(
            f"a single work item may touch {format_size(max(needs))} of '{worst.name}', so the launch "
            f"cannot be cut to fit: {limit}",
            f"{cure}, or spread that work item's part over several items.",
        )
    )
