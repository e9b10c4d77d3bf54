"""An array of its global shape, of which a task holds only some blocks."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from anysize.compiler.analysis.footprint import Region
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.problem import shape_of, size_of
from anysize.runtime.storage import Slices, part_of

Block: TypeAlias = tuple[Box, np.ndarray]


def boxes_of(region: Region) -> tuple[Box, ...]:
    return tuple(itertools.product(*region))


def slices_of(box: Box, within: Box | None = None) -> Slices:
    """Counted from the corner of `within`."""
    corner = [low for low, _ in within] if within else [0] * len(box)
    return tuple(slice(low - start, high - start) for (low, high), start in zip(box, corner, strict=True))


def common(a: Box, b: Box) -> Box | None:
    box = tuple((max(ours[0], theirs[0]), min(ours[1], theirs[1])) for ours, theirs in zip(a, b, strict=True))
    return box if all(low < high for low, high in box) else None


class Parts:
    """It is its own `Storage`. A window may span gaps between the blocks, which no work item touches."""

    chunks = None

    def __init__(self, shape: Shape, dtype: np.dtype, blocks: Sequence[Block]) -> None:
        self.shape, self.dtype, self._blocks = shape, dtype, blocks
        self.location: int | None = None
        self.strides: Shape | None = None
        if len(blocks) == 1 and _is_plain(blocks[0][1]):
            # A CPU computes in the block itself. Element 0 would lie here, and is never reached.
            ((box, block),) = blocks
            corner = sum(low * stride for (low, _), stride in zip(box, block.strides, strict=True))
            self.location, self.strides = block.ctypes.data - corner, block.strides

    @property
    def _storage(self) -> "Parts":
        return self

    def _snapshot(self) -> "Parts":
        return Parts(self.shape, self.dtype, [(box, block.copy()) for box, block in self._blocks])

    def read(self, box: Slices, out: np.ndarray) -> None:
        for held, given in self._shared(box, out):
            np.copyto(given, held)

    def write(self, box: Slices, values: np.ndarray) -> None:
        for held, given in self._shared(box, values):
            np.copyto(held, given)

    def taken(self, box: Box) -> np.ndarray:
        """The elements of a box, without a copy if they are most of one block."""
        for own, block in self._blocks:
            if common(own, box) == box and 2 * size_of(box) > block.size:
                return np.asarray(part_of(block, slices_of(box, own)))
        copy = np.empty(shape_of(box), self.dtype)
        self.read(slices_of(box), copy)
        return copy

    def _shared(self, slices: Slices, other: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        wanted = tuple((part.start, part.stop) for part in slices)
        for own, block in self._blocks:
            if (box := common(own, wanted)) is not None:
                yield part_of(block, slices_of(box, own)), part_of(other, slices_of(box, wanted))


def _is_plain(block: np.ndarray) -> bool:
    """Other strides would each take a program of their own."""
    is_in_order = all(a >= b > 0 for a, b in itertools.pairwise(block.strides))
    is_dense = not block.ndim or block.strides[-1] == block.itemsize
    return is_in_order and is_dense and block.dtype.isnative and block.flags.aligned
