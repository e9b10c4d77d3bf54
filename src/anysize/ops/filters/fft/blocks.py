"""Cutting an array into blocks, and judging whether their transforms are faster than the direct sums.

The choice depends on the shapes alone, so no device, limit or kind of array changes a bit of a result.

One axis, usually the last, is not transformed. Neighbouring work items lie along it, as *lanes*, so every pass reads
and writes whole rows, and the window's few taps along it are added directly. If the window is long along every axis,
the lanes are the blocks of the last one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import MAX_RANK

Shape = tuple[int, ...]

# Each is a program, so there are few.
_RADICES = (16, 12, 8, 6, 4)
_RADIX_SHARE = 0.05
_MOST_PASSES = 5  # along one axis
LANE_STEP, _BLOCK_LANES = 16, 32
# Nanoseconds on two cores of an AMD EPYC. On an NVIDIA H200 a pass takes a hundredth as long.
_DIRECT_TAP = 0.017
_COMPLEX_TAPS = 10  # for the time of one complex tap, which has no line buffers
_PASS, _TAP, _CROSSING = 0.6, 0.03, 2.0  # for each number of the blocks
_LAUNCH = 8e5
# A larger block takes more memory than the caches have, and its tables take long to make.
_USUAL_POINTS, _MOST_TABLE = 2**14, 2**22
# A larger array goes through the passes in tiles, whose rows are the shorter the larger a block is.
_MOST_WHOLE, _USUAL_POINTS_IN_TILES = 2**25, 2**12
# Less work takes less time than the passes take to build.
LEAST_DIRECT_TAPS = 2**28


@dataclass(frozen=True, slots=True)
class Layout:
    """What is compiled in. A working array has an axis for each of `lead`, one for a block's points, and the lanes.

    Two blocks that are neighbours along the first of `lead` are the real and imaginary parts of one transform.
    """

    lead: Shape
    transformed: Shape
    along: int | None  # the axis of the lanes, if it is not transformed

    @property
    def rank(self) -> int:
        return len(self.lead) + (self.along is not None)

    # The methods below are for kernels whose grid has the blocks, an axis for each transformed one, and the lanes.

    def position(self, index: Any, steps: Any) -> Any:
        """In the array, where the blocks are `steps` apart."""
        return tuple(self._place(axis, index, steps) for axis in range(self.rank))

    def result_position(self) -> Any:
        """On the grid `Blocks.results`. It may lie past the array's end."""
        return self.position(az.index(), az.grid_shape()[len(self.lead) : -1])

    def element(self, last_side: Any) -> Any:
        """This item's block, point and lane in a working array."""
        index, count = az.index(), len(self.lead)
        return (
            index[:count],
            index[-2] + (index[count] * last_side if len(self.transformed) > 1 else 0),
            index[-1],
        )

    def _place(self, axis: int, index: Any, steps: Any) -> Any:
        if axis == self.along:
            return index[-1]
        place = sum(index[k] for k, each in enumerate(self.lead) if each == axis)
        if self.along is None and axis == len(self.lead) - 1:
            place = place * az.grid_shape()[-1] + index[-1]
        for k, each in enumerate(self.transformed):
            if each == axis:
                place = place * steps[k] + index[len(self.lead) + k]
        return place


@dataclass(frozen=True)
class Blocks:
    shape: Shape
    window: Shape
    layout: Layout
    radices: tuple[Shape, ...]  # of the passes along each transformed axis
    is_complex: bool  # then the two parts of a transform are one block's

    @cached_property
    def sides(self) -> Shape:
        return tuple(map(math.prod, self.radices))

    @cached_property
    def steps(self) -> Shape:
        """From one block to the next along each transformed axis, which is how many results a block gives."""
        return tuple(
            side + 1 - self.window[axis]
            for side, axis in zip(self.sides, self.layout.transformed, strict=True)
        )

    @cached_property
    def points(self) -> int:
        return math.prod(self.sides)

    @cached_property
    def taps(self) -> int:
        return 1 if self.layout.along is None else self.window[self.layout.along]

    @cached_property
    def counts(self) -> Shape:
        """Of the blocks along each leading axis, and last of the lanes that give results."""
        steps = dict(zip(self.layout.transformed, self.steps, strict=True))
        counts = [-(-length // steps.get(axis, 1)) for axis, length in enumerate(self.shape)]
        if self.layout.along is None:
            lanes = min(counts[-1], _BLOCK_LANES)
            counts[-1] = -(-counts[-1] // lanes)
        else:
            lanes = counts[self.layout.along]
        return *(counts[axis] for axis in self.layout.lead), lanes

    @property
    def results(self) -> Shape:
        """The grid that has an item for each."""
        return *self.counts[:-1], *self.steps, self.counts[-1]

    @cached_property
    def transforms(self) -> Shape:
        return self.counts[0] if self.is_complex else -(-self.counts[0] // 2), *self.counts[1:-1]

    @cached_property
    def lanes(self) -> tuple[int, int]:
        """Of the working arrays, before the taps are added and after. Whole vectors are the fastest."""
        if self.layout.along is None:
            return self.counts[-1], self.counts[-1]
        after = _rounded_up(self.counts[-1])
        return after + _rounded_up(self.taps - 1), after

    @property
    def numbers(self) -> int:
        """In the largest working array."""
        return 2 * math.prod(self.transforms) * self.points * self.lanes[0]

    @property
    def nanoseconds(self) -> float:
        passes = sum(map(len, self.radices))
        numbers = 2 * math.prod(self.transforms) * self.points * sum(map(_rounded_up, self.lanes)) / 2
        along = self.layout.along
        stride = self.steps[-1] if along is None else math.prod(self.shape[along + 1 :])
        crossing = _CROSSING * min((stride - 1) / LANE_STEP, 1)
        is_whole = math.prod(self.shape) <= _MOST_WHOLE
        usual, power = (_USUAL_POINTS, 0.25) if is_whole else (_USUAL_POINTS_IN_TILES, 0.5)
        slowdown: float = max(self.points / usual, 1) ** power
        launches = 2 * passes + 4
        return numbers * (launches * _PASS * slowdown + self.taps * _TAP + crossing) + launches * _LAUNCH


def _rounded_up(lanes: int) -> int:
    return -(-lanes // LANE_STEP) * LANE_STEP


@lru_cache(maxsize=128)
def faster_blocks(shape: Shape, window: Shape, taps: int, work: type = np.float64) -> Blocks | None:
    """The fastest, or None if it is faster to add the window's `taps` directly. Those are added in float64."""
    is_complex, share = work is np.complex128, 0.5 if work is np.float32 else 1
    direct = taps * _DIRECT_TAP * (_COMPLEX_TAPS if is_complex else 1) / share
    if math.prod(shape) * taps < LEAST_DIRECT_TAPS or direct < 6 * _PASS:
        return None
    best = min(_candidates(shape, window, is_complex), key=_cost, default=None)
    return best if best and best.nanoseconds < math.prod(shape) * direct else None


def _cost(blocks: Blocks) -> float:
    """Each radix is more programs to build, and must be worth some time."""
    return blocks.nanoseconds * (1 + _RADIX_SHARE * len(set().union(*blocks.radices)))


def _candidates(shape: Shape, window: Shape, is_complex: bool) -> Iterator[Blocks]:
    for along in (*reversed(range(len(shape))), None):
        lead = [axis for axis in range(len(shape)) if axis != along]
        transformed = tuple(axis for axis in lead if window[axis] > 1)
        if not transformed or len(lead) + len(transformed) + 1 > MAX_RANK:
            continue
        choices = [_radices_for(shape[axis], window[axis]) for axis in transformed]
        for first, radices in product(lead, product(*choices)):
            layout = Layout((first, *(axis for axis in lead if axis != first)), transformed, along)
            blocks = Blocks(shape, window, layout, radices, is_complex)
            if blocks.points * blocks.taps <= _MOST_TABLE:
                yield blocks


def _radices_for(length: int, size: int) -> list[Shape]:
    """For each useful side of a block, the fewest passes that make it."""
    found: dict[int, Shape] = {}
    for count in range(1, _MOST_PASSES + 1):
        for radices in combinations_with_replacement(_RADICES, count):
            side = math.prod(radices)
            if size + size // 4 <= side <= max(min(20 * size, 2 * (length + size)), _RADICES[-1]):
                found[side] = min(
                    found.get(side, radices), radices, key=lambda each: (len(each), len(set(each)))
                )
    return list(found.values())
