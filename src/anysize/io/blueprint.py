"""What a format is told of an array to create, and what it gives back."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from anysize.array.array import Array
from anysize.array.metadata import Metadata
from anysize.array.selection import Selection
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable
from anysize.io.chunks import default_chunks
from anysize.runtime.host import host_memory_limit

CHUNKS_IN_MEMORY = 16  # each thread holds one whole while it is written, with its encoding
_SMALL_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Blueprint:
    shape: Shape
    dtype: np.dtype
    metadata: Metadata
    # What was asked for, which a format must give or refuse.
    chunks: Shape | None = None
    compression: str | None = None
    # What a format follows as far as it can.
    like: Array | None = None
    like_chunks: Shape | None = None
    name: str = ""  # of the variable, dataset or series
    keeps_rest: bool = False  # a whole file is being filtered, so what else it holds is wanted too

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def transposed(self, order: Shape) -> Self:
        return replace(
            self,
            shape=tuple(self.shape[k] for k in order),
            metadata=self.metadata.viewed(Selection.whole(self.shape).transpose(order)),
            like_chunks=self.like_chunks and tuple(self.like_chunks[k] for k in order),
        )

    def checked_compression(self, format: str, known: Collection[str], default: str) -> str:
        name = (self.compression or default).lower()
        if name not in known:
            raise Unsuitable(
                f"{format} has no compression {self.compression!r}. Choose from: {', '.join(known)}"
            )
        return name

    def checked_chunks(self) -> Shape | None:
        """For a format whose chunks have a side for each axis."""
        if self.chunks is not None and len(self.chunks) != len(self.shape):
            raise Unsuitable(f"the chunks {self.chunks} must have one side for each axis of {self.shape}")
        return self.chunks or (self.like_chunks and self._within_memory(self.like_chunks))

    def _within_memory(self, chunks: Shape) -> Shape:
        """A chunk that cannot wait in memory until it is whole is encoded again for each tile that meets it."""
        sides = tuple(map(min, chunks, self.shape))
        is_large = math.prod(sides) * self.dtype.itemsize > max(
            host_memory_limit() // CHUNKS_IN_MEMORY, _SMALL_BYTES
        )
        return default_chunks(sides, self.dtype) if is_large else chunks


@dataclass(frozen=True, slots=True, eq=False)
class Unfinished:
    """An array to fill for each blueprint, in its shape.

    Once they are flushed, `finish` makes the file complete. It is given them with their metadata as it is by then,
    since an op may have declared a no-data value.
    """

    arrays: list[Array]
    finish: Callable[[Sequence[Array]], None] = lambda arrays: None
    notes: tuple[str, ...] = ()  # what the user should be told that the format could not hold
    committed: Callable[[], None] = lambda: None  # called once the file has its name
    takes_masks: bool = True  # as far as its format does
