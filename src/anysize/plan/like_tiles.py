"""The tiles of a long plan, which are made only as they are needed. Like tiles are planned once.

One tile is planned with symbols for its corner. Every tile that passes the guards of that trace is like it: the same
formulas give its windows, and it fits. Those formulas are evaluated for many tiles at once, to learn what the plan
must know of them all. A stencil has about three kinds of tile along each axis that is cut.
"""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from anysize.compiler.ir.call import Box, Shape
from anysize.plan.boxes import Boxes
from anysize.plan.problem import Problem, Tile, shape_of
from anysize.plan.windows import Window, total_bytes
from anysize.symbolic.batch import Batch
from anysize.symbolic.function import Tracing
from anysize.symbolic.trace import TraceTooLong

_BATCH = 2**17
# A kind costs about as much as this many tiles that are planned one by one.
_TILES_PER_KIND = 64
_FIRST_KINDS = 32
_MOST_KEPT = 2**15  # tiles, once they are made
# Telling that windows lie apart takes memory for each.
_MOST_COMPARED = 2**22
_WIDEST_ALIGNMENT = 2**12
_MIXER = 0x9E3779B97F4A7C15


class _Kind:
    """The tiles that are like the one with this box."""

    def __init__(self, problem: Problem, box: Box) -> None:
        self.shape = shape_of(box)
        corner = tuple(low for low, _ in box)
        with Tracing(corner, [tuple(range(-1, -1 - len(box), -1))]) as tracing:
            traced = tuple((low, low + n) for low, n in zip(tracing.inputs, self.shape, strict=True))
            tile = Tile(traced, problem.windows(traced))
            self.fits = not problem.excess(tile.windows)
            self.batch = Batch(tracing.trace, (tile, total_bytes(problem.layouts, tile.windows)))
            self.tile_at: Callable[[Shape], Tile | None] = tracing.function(tile)


@dataclass(slots=True)
class Traffic:
    """The bytes in and out of one array: if each tile moves its window, and if only one whose window is new does."""

    always: np.ndarray = field(default_factory=lambda: np.zeros(2, object))
    when_new: np.ndarray = field(default_factory=lambda: np.zeros(2, object))


class LikeTiles(Sequence[Tile]):
    def __init__(self, problem: Problem, boxes: Boxes, fitted: Callable[[Box], Iterable[Tile]]) -> None:
        """`fitted` plans one box, as several tiles if it must."""
        self._problem, self._boxes, self._fitted = problem, boxes, fitted
        self._kinds: list[_Kind] = []
        self._unlike: dict[int, list[Tile]] = {}  # by the number of their box
        self._kept: dict[int, Tile] = {}
        self.shared: dict[int, Window] = {}  # windows that take the place of all tiles' own
        self.traffic = [Traffic() for _ in problem.layouts]
        extreme, last = {0}, np.zeros(len(problem.layouts), np.uint64)
        for start in range(0, len(boxes), _BATCH):
            parts = list(self._sorted_into_kinds(start))
            extreme.update(start + at for places, result in parts for at in _extremes(places, result))
            self._count_traffic(start, parts, last)
        self._extreme = sorted(extreme)
        # Each box that became several tiles, and the place of its first among all tiles.
        self._split = sorted(number for number, tiles in self._unlike.items() if tiles[1:])
        added = list(itertools.accumulate((len(self._unlike[each]) - 1 for each in self._split), initial=0))
        self._split_at = [number + before for number, before in zip(self._split, added, strict=False)]
        self._length = len(boxes) + added[-1]

    @property
    def extremes(self) -> list[Tile]:
        """The first tile, and those in which a number of a box or a window is least, greatest or least aligned
        for its kind."""
        numbers = sorted({*self._extreme, *self._unlike})
        return [tile for number in numbers for tile in self._tiles_of(number, self._boxes[number])]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Tile]:
        return itertools.chain.from_iterable(itertools.starmap(self._tiles_of, enumerate(self._boxes)))

    @overload
    def __getitem__(self, place: int) -> Tile: ...
    @overload
    def __getitem__(self, place: slice) -> list[Tile]: ...
    def __getitem__(self, place: int | slice) -> Tile | list[Tile]:
        if isinstance(place, slice):
            return [self[each] for each in range(self._length)[place]]
        number, part = range(self._length)[place], 0
        if k := bisect.bisect(self._split_at, number):
            split, past = self._split[k - 1], number - self._split_at[k - 1]
            part = min(past, len(self._unlike[split]) - 1)
            number, part = (split, part) if part == past else (split + past - part, 0)
        return self._tiles_of(number, self._boxes[number])[part]

    def share(self, k: int, window: Window) -> None:
        self.shared[k], self._kept = window, {}

    def _tiles_of(self, number: int, box: Box) -> Sequence[Tile]:
        if number in self._unlike:
            return [self._with_shared(tile) for tile in self._unlike[number]]
        if not (tile := self._kept.get(number)):
            shape, corner = shape_of(box), tuple([low for low, _ in box])
            like = (kind.tile_at(corner) for kind in self._kinds if kind.shape == shape)
            tile = self._with_shared(next(filter(None, like)))
            if len(self._kept) < _MOST_KEPT:
                self._kept[number] = tile
        return (tile,)

    def _with_shared(self, tile: Tile) -> Tile:
        if not self.shared:
            return tile
        return Tile(tile.box, tuple([self.shared.get(k, own) for k, own in enumerate(tile.windows)]))

    def _sorted_into_kinds(self, start: int) -> Iterator[tuple[np.ndarray, Any]]:
        """For one batch of boxes: the places in it of each kind's tiles, and their numbers."""
        corners, shapes = self._boxes.columns(start, start + _BATCH)
        left = np.flatnonzero(
            ~np.isin(start + np.arange(corners.shape[1]), np.fromiter(self._unlike, np.int64))
        )
        for number in itertools.count():
            if not left.size:
                return
            if number == len(self._kinds) and not self._add_kind(start, left):
                self._plan_one_by_one(start + left)
                return
            kind = self._kinds[number]
            alike = np.flatnonzero((shapes[:, left] == np.array(kind.shape)[:, None]).all(axis=0))
            passed, result = kind.batch(list(corners[:, left[alike]]))
            places, left = left[alike[passed]], np.delete(left, alike[passed])
            if not kind.fits:
                self._plan_one_by_one(start + places)
            elif places.size:
                yield places, result

    def _add_kind(self, start: int, left: np.ndarray) -> bool:
        """False where that would not pay, as when most tiles are the only ones of their kind."""
        served = start + min(_BATCH, len(self._boxes) - start) - left.size - len(self._unlike)
        if left.size < _TILES_PER_KIND or len(self._kinds) > _FIRST_KINDS + served // _TILES_PER_KIND:
            return False
        # Not the very middle, which may be the edge of a row.
        box = self._boxes[start + int(left[int(0.382 * left.size)])]
        try:
            self._kinds.append(_Kind(self._problem, box))
        except TraceTooLong:
            return False
        return True

    def _plan_one_by_one(self, numbers: np.ndarray) -> None:
        for number in numbers.tolist():
            self._unlike[number] = list(self._fitted(self._boxes[number]))

    def _count_traffic(self, start: int, parts: list[tuple[np.ndarray, Any]], last: np.ndarray) -> None:
        """For one batch. `last` has the hash of each array's window in the tile before, and is updated."""
        count = min(_BATCH, len(self._boxes) - start)
        tiles: list[tuple[Any, Tile]] = [(places, tile) for places, (tile, _) in parts]
        tiles += [(n - start, tile) for n, own in self._unlike.items() if n >= start for tile in own]
        for k, traffic in enumerate(self.traffic):
            hashes, moved = np.zeros(count + 1, np.uint64), np.zeros((2, count))
            hashes[0] = last[k]
            for places, tile in tiles:
                if not (window := tile.windows[k]).direct:
                    hashes[places + 1] = _hash(window)
                    moved[0, places] += window.nbytes * window.upload
                    moved[1, places] += window.nbytes * (window.written is not None)
            traffic.always += [int(each) for each in moved.sum(axis=1)]
            traffic.when_new += [int(each) for each in moved.sum(axis=1, where=hashes[1:] != hashes[:-1])]
            last[k] = hashes[-1]

    def lie_apart(self, k: int, part: str) -> bool | None:
        """Whether no two tiles' windows overlap in that part, "region" or "written". None if it is hard to tell."""
        if self._length > _MOST_COMPARED:
            return False
        found = []
        for start in range(0, len(self._boxes), _BATCH):
            for places, (tile, _) in self._sorted_into_kinds(start):
                found += _blocks(getattr(tile.windows[k], part), places.size)
        unlike = itertools.chain.from_iterable(self._unlike.values())
        found += [block for tile in unlike for block in _blocks(getattr(tile.windows[k], part), 1)]
        return _on_a_lattice(np.concatenate(found, axis=-1)) if found and found[0].size else None


def _numbers(value: Any) -> list[Any]:
    return [each for part in value for each in _numbers(part)] if isinstance(value, tuple) else [value]


def _extremes(places: np.ndarray, result: Any) -> set[int]:
    columns = [each for each in _numbers(result) if isinstance(each, np.ndarray)]
    found = [
        int(at) for column in columns for at in (column.argmin(), column.argmax(), _least_aligned(column))
    ]
    return set(places[found].tolist())


def _least_aligned(column: np.ndarray) -> int:
    """The place of a number with the fewest factors of two."""
    bits = column | _WIDEST_ALIGNMENT
    return int((bits & -bits).argmin())


def _hash(window: Window) -> Any:
    """The same for a window's plain numbers as for arrays of them."""
    total, factor = 1, 1
    columns = []
    for number in _numbers(window):
        factor = factor * _MIXER % 2**64
        if isinstance(number, np.ndarray):
            columns.append(number.astype(np.uint64) * np.uint64(factor))
        else:
            total += (number or 0) * factor
    return sum(columns, np.uint64(total % 2**64))


def _blocks(region: Any, count: int) -> list[np.ndarray]:
    """The boxes that make up the region of `count` tiles. Each is an array by axis, end and tile."""
    boxes = () if region is None else itertools.product(*region)
    return [
        np.array([[np.broadcast_to(end, count) for end in span] for span in box], np.int64) for box in boxes
    ]


def _on_a_lattice(blocks: np.ndarray) -> bool | None:
    """Boxes whose spans along each axis are equal or apart overlap only if they are the same. None for others."""
    cells = np.zeros(blocks.shape[-1], np.int64)
    for lows, highs in blocks:
        starts, first, numbers = np.unique(lows, return_index=True, return_inverse=True)
        ends = highs[first]
        if (ends[numbers] != highs).any() or (ends[:-1] > starts[1:]).any():
            return None
        cells = np.unique(cells * starts.size + numbers, return_inverse=True)[1]
    return bool(cells.max() + 1 == cells.size)
