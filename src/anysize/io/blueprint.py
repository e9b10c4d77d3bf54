"""What a format is told of an array to create, and what it gives back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from anysize.io.array import FileArray
from anysize.io.errors import Unsuitable
from anysize.io.metadata import Metadata
from anysize.ir.call import Shape


@dataclass(frozen=True, slots=True, eq=False)
class Blueprint:
    shape: Shape
    dtype: np.dtype
    # What was asked for, which a format must give or refuse.
    chunks: Shape | None = None
    compression: str | None = None
    # What a format follows as far as it can.
    like: FileArray | None = None
    like_chunks: Shape | None = None
    metadata: Metadata | None = None

    def checked_compression(self, format: str, known: Collection[str], default: str) -> str:
        name = (self.compression or default).lower()
        if name not in known:
            raise Unsuitable(
                f"{format} has no compression {self.compression!r}. Choose from: {', '.join(known)}"
            )
        return name


@dataclass(frozen=True, slots=True, eq=False)
class Unfinished:
    """Arrays to fill. Once they are flushed, `finish` makes the file complete."""

    arrays: list[FileArray]
    finish: Callable[[], None] = lambda: None
