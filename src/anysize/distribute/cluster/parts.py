"""An array of its global shape, of which a task holds only some blocks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from anysize.compiler.analysis.footprint import Region
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.types import Number
from anysize.plan.problem import shape_of, size_of
from anysize.runtime.allocator import SMALL_BYTES, scratch_memory
from anysize.runtime.host import host_memory_limit
from anysize.runtime.scratch import copy
from anysize.runtime.storage import Slices, is_in_memory, part_of
from anysize.runtime.store import Ranges, Store

Block: TypeAlias = tuple[Box, np.ndarray]


def boxes_of(region: Region) -> tuple[Box, ...]:
    return tuple(itertools.product(*region))


def slices_of(box: Box, within: Box | None = None) -> Slices:
    """Counted from the corner of `within`."""
    corner = [low for low, _ in within] if within else [0] * len(box)
    return tuple(slice(low - start, high - start) for (low, high), start in zip(box, corner, strict=True))


def ranges_of(box: Box) -> Ranges:
    return tuple(range(*span) for span in box)


def common(a: Box, b: Box) -> Box | None:
    box = tuple((max(ours[0], theirs[0]), min(ours[1], theirs[1])) for ours, theirs in zip(a, b, strict=True))
    return box if all(low < high for low, high in box) else None


def working_block(shape: Shape, dtype: np.dtype, fill: Number) -> np.ndarray:
    """In a scratch file if it would take most of a task's memory."""
    nbytes = math.prod(shape) * dtype.itemsize
    # The system's zeros cost nothing until they are touched.
    is_large = nbytes > max(host_memory_limit() // 2, SMALL_BYTES)
    block = np.ndarray(shape, dtype, scratch_memory(nbytes)) if is_large else np.zeros(shape, dtype)
    if any(np.array(fill, dtype).tobytes()):
        copy(block, np.array(fill, dtype))
    return block


class Parts(Store):
    """A window may span gaps between the blocks, which no work item touches."""

    is_partial = True

    def __init__(self, shape: Shape, dtype: np.dtype, blocks: Sequence[Block]) -> None:
        super().__init__(self.name, shape, dtype, writable=True)
        self._blocks = blocks

    @property
    def strides(self) -> Shape | None:
        """A CPU computes in the block itself, if there is only one."""
        return (
            self._blocks[0][1].strides if len(self._blocks) == 1 and _is_plain(self._blocks[0][1]) else None
        )

    @property
    def location(self) -> int | None:
        """Element 0 would lie here, and is never reached."""
        if (strides := self.strides) is None:
            return None
        ((box, block),) = self._blocks
        return block.ctypes.data - sum(low * stride for (low, _), stride in zip(box, strides, strict=True))

    def copied(self) -> "Parts":
        return Parts(self.shape, self.dtype, [(box, self._copy_of(box)) for box, _ in self._blocks])

    def read(self, box: Ranges, out: np.ndarray) -> None:
        for held, given in self._shared(box, out):
            copy(given, held)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        for held, given in self._shared(box, values):
            copy(held, given)

    def taken(self, box: Box) -> np.ndarray:
        """The elements of a box, without a copy if they are most of one block."""
        for own, block in self._blocks:
            if common(own, box) == box and 2 * size_of(box) > block.size:
                return np.asarray(part_of(block, slices_of(box, own)))
        return self._copy_of(box)

    def _copy_of(self, box: Box) -> np.ndarray:
        self.read(ranges_of(box), values := working_block(shape_of(box), self.dtype, 0))
        return values

    def _shared(self, ranges: Ranges, other: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        wanted = tuple((part.start, part.stop) for part in ranges)
        for own, block in self._blocks:
            if (box := common(own, wanted)) is not None:
                yield part_of(block, slices_of(box, own)), part_of(other, slices_of(box, wanted))


def _is_plain(block: np.ndarray) -> bool:
    """Other strides would each take a program of their own."""
    is_in_order = all(a >= b > 0 for a, b in itertools.pairwise(block.strides))
    is_dense = not block.ndim or block.strides[-1] == block.itemsize
    return is_in_order and is_dense and block.dtype.isnative and block.flags.aligned and is_in_memory(block)
