"""An array cut into blocks, each of which is one work item's, and lies in one row of a working array.

A block's *cells* are its elements and a halo around them, in raster order. A neighbour is then always the same number
of cells away, and no step needs a test for an edge.
"""

import itertools
import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware

Shape = tuple[int, ...]

_GPU_GROUP = 64


class Face(NamedTuple):
    """A side, edge or corner of a block, through which it hears from one neighbour."""

    slots: slice  # of `Blocks.halo` and `Blocks.shell`
    # The blocks that tell and that hear, pair by pair, and whether the two touch or lie at opposite ends.
    senders: slice
    receivers: slice
    is_joined: np.ndarray


class Blocks:
    """Blocks of at most `most_cells`, if the `offsets` allow, which lead from an element to its neighbours."""

    def __init__(self, shape: Shape, offsets: np.ndarray, most_cells: int) -> None:
        offsets = offsets[(abs(offsets) < shape).all(axis=1)]
        self.reach = tuple(abs(offsets).max(axis=0, initial=0).tolist())
        self.sides = _sides(shape, self.reach, most_cells)
        self.padded = _padded(self.sides, self.reach)
        self.grid = tuple(-(-length // side) for length, side in zip(shape, self.sides, strict=True))
        self.count, self.cells = math.prod(self.grid), math.prod(self.padded)
        self.offsets = offsets @ _strides(self.padded)
        directions = [each for each in _directions(offsets) if (abs(each) < self.grid).all()]
        # Slot by slot, the cells of a halo, and the neighbour's own cells of which they are copies.
        halos = [self._halo(each) for each in directions]
        self.starts = np.cumsum([0, *map(len, halos)])
        self.halo = np.concatenate([np.empty(0, int), *halos])
        jumps = [(each * self.sides) @ _strides(self.padded) for each in directions]
        self.shell = self.halo - np.repeat(np.array(jumps, int), np.diff(self.starts))
        self.faces = [self._face(each, *self.starts[k : k + 2].tolist()) for k, each in enumerate(directions)]

    def _face(self, direction: np.ndarray, start: int, stop: int) -> Face:
        def with_block_before(step: int, count: int) -> slice:
            return slice(max(step, 0), count + min(step, 0))

        shift, is_joined = int(direction @ _strides(self.grid)), np.zeros(self.grid, bool)
        is_joined[tuple(map(with_block_before, direction, self.grid))] = True
        senders, receivers = with_block_before(shift, self.count), with_block_before(-shift, self.count)
        return Face(slice(start, stop), senders, receivers, is_joined.ravel()[senders])

    def _halo(self, direction: np.ndarray) -> np.ndarray:
        lines = [
            np.arange(side) + reach if step == 0 else np.arange(reach) + (step > 0) * (side + reach)
            for step, side, reach in zip(direction, self.sides, self.reach, strict=True)
        ]
        return np.ravel_multi_index(np.ix_(*lines), self.padded).ravel()

    def shapes(self) -> tuple[np.ndarray, np.ndarray]:
        """Arrays with the shapes of a block and of its cells, since a kernel takes no tuple."""
        return np.broadcast_to(False, self.sides), np.broadcast_to(False, self.padded)


def _sides(shape: Shape, reach: Shape, most_cells: int) -> Shape:
    """As near to a cube as the shape allows, and no thinner than the halo, which must come from one neighbour."""

    def evened(longest: int) -> Shape:
        return tuple(max(-(-n // -(-n // longest)), r) for n, r in zip(shape, reach, strict=True))

    lengths = range(1, max(shape) + 1)
    fitting = bisect_right(lengths, most_cells, key=lambda n: math.prod(_padded(evened(n), reach)))
    return evened(max(fitting, 1))


def _padded(sides: Shape, reach: Shape) -> Shape:
    return tuple(side + 2 * each for side, each in zip(sides, reach, strict=True))


def _strides(shape: Shape) -> np.ndarray:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def _directions(offsets: np.ndarray) -> list[np.ndarray]:
    """Towards each block in which a step by an offset, forwards or backwards, may end."""
    signs = np.unique(np.sign(np.concatenate([offsets, -offsets])), axis=0).tolist()
    found = {each for sign in signs for each in itertools.product(*({0, step} for step in sign))}
    return [np.array(each) for each in sorted(found) if any(each)]


def block_kernel(function: Callable[..., None], is_gpu: bool, rank: int = 1) -> Any:
    """Each item has much to do, and does it in its own way, so a CPU's threads should take them singly."""
    return az.kernel(group=hardware.teams(rank, _GPU_GROUP if is_gpu else 1))(function)


@az.func
def flat(place: Any, shape: Any) -> Any:
    index = 0
    for axis in range(len(shape)):
        index = index * shape[axis] + place[axis]
    return index


@az.func
def cells_of(floats: Any, integers: Any, number: Any) -> Any:
    return floats[number], None if integers is None else integers[number]
