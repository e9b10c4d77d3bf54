"""The least and greatest value in any box of an array, for the planner."""

import itertools
import math
from functools import cached_property
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.types import Number
from anysize.plan.problem import shape_of
from anysize.runtime.storage import is_in_memory, part_of, store_of
from anysize.runtime.store import Store
from anysize.runtime.threads import thread_pool

# The summary has one entry for each block of at least this many elements, and at most this many entries.
_BLOCK, _MOST_BLOCKS = 2**10, 2**18
# A box of fewer blocks than this is read itself, since rounding it out to whole blocks would add too much.
_FEW_BLOCKS = 64
# The places along so short an axis are likely to be unrelated, as the x and y of a displacement are.
_CHANNELS = 16
_PORTION = 2**20


class ArrayExtremes:
    """Call it with a box. Both answers are NaN if the box holds one. The array must not change meanwhile.

    Once the boxes add up to a good part of the array, it is read once more, for the extremes of each block. A large
    box is then answered by the blocks that it meets, which may be a little wider than the truth.
    """

    def __init__(self, array: Any) -> None:
        self._array, self._shape = array, tuple(array.shape)
        self._summary: tuple[np.ndarray, np.ndarray] | None = None
        self._elements_read = 0
        self._known: dict[Box, tuple[Number, Number]] = {}

    @cached_property
    def _store(self) -> Store:
        return store_of(self._array)

    @cached_property
    def _block(self) -> Shape:
        return _block_shape(self._shape)

    def __call__(self, box: Box) -> tuple[Number, Number]:
        if box not in self._known:
            lows, highs = self._candidates(box)
            self._known[box] = lows.min().item() + 0, highs.max().item() + 0
        return self._known[box]

    def _candidates(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        size = math.prod(high - low for low, high in box)
        self._elements_read += size
        is_cheap = size <= _PORTION and not self._summary and 4 * self._elements_read < math.prod(self._shape)
        if is_cheap or size <= _FEW_BLOCKS * math.prod(self._block):
            values = self._read(box)
            return values, values
        if self._store.is_partial:  # a summary of its whole shape might never end
            found = np.array([(v.min(), v.max()) for v in map(self._read, _portions(box, self._block))])
            return found, found
        self._summary = self._summary or self._summarise()
        blocks = tuple(
            slice(low // n, -(-high // n)) for (low, high), n in zip(box, self._block, strict=True)
        )
        return self._summary[0][blocks], self._summary[1][blocks]

    def _read(self, box: Box) -> np.ndarray:
        if isinstance(self._array, np.ndarray) and is_in_memory(self._array):
            return np.asarray(part_of(self._array, tuple(itertools.starmap(slice, box))))
        values = np.zeros([high - low for low, high in box], self._store.dtype)
        self._store.read(tuple(itertools.starmap(range, box)), values)
        return values

    def _summarise(self) -> tuple[np.ndarray, np.ndarray]:
        counts = [-(-length // n) for length, n in zip(self._shape, self._block, strict=True)]
        lows, highs = (np.empty(counts, self._store.dtype) for _ in range(2))

        def summarise(box: Box) -> None:
            blocks = tuple(
                slice(low // n, -(-high // n)) for (low, high), n in zip(box, self._block, strict=True)
            )
            values = self._read(box)
            lows[blocks], highs[blocks] = (
                _by_blocks(how, values, self._block) for how in (np.minimum, np.maximum)
            )

        list(thread_pool().map(summarise, _portions(tuple((0, n) for n in self._shape), self._block)))
        return lows, highs


def _block_shape(shape: Shape) -> Shape:
    block, size = [1] * len(shape), max(_BLOCK, math.prod(shape) // _MOST_BLOCKS)
    while math.prod(block) < size:
        axes = [axis for axis, n in enumerate(shape) if n > _CHANNELS * block[axis]]
        if not axes:
            break
        block[min(reversed(axes), key=block.__getitem__)] *= 2
    return tuple(block)


def _portions(box: Box, block: Shape) -> list[Box]:
    """Boxes of whole blocks that cover this one, each small enough to read at once."""
    sides, shape = list(block), shape_of(box)
    for axis in reversed(range(len(shape))):
        sides[axis] *= max(min(_PORTION // math.prod(sides), -(-shape[axis] // block[axis])), 1)
    spans = [
        [(low, min(low + side, end)) for low in range(start, end, side)]
        for (start, end), side in zip(box, sides, strict=True)
    ]
    return list(itertools.product(*spans))


def _by_blocks(how: np.ufunc, values: np.ndarray, block: Shape) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        for axis, n in enumerate(block):
            if n > 1:
                # Splitting the axis is several times quicker than `reduceat`, but needs whole blocks.
                whole, rest = np.split(values, [values.shape[axis] // n * n], axis)
                split = whole.reshape(
                    *whole.shape[:axis], whole.shape[axis] // n, n, *whole.shape[axis + 1 :]
                )
                parts = [
                    how.reduce(split, axis + 1),
                    *([how.reduce(rest, axis, keepdims=True)] if rest.size else []),
                ]
                values = np.concatenate(parts, axis)
    return values
