"""What every format comes down to: an array that is read and written a box at a time, by many threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from anysize.array.selection import Ranges
from anysize.compiler.ir.call import Shape
from anysize.files.errors import FileError
from anysize.io.journal import Journal

if TYPE_CHECKING:
    from anysize.io.array import FileStorage
    from anysize.io.origin import Origin


class Store(ABC):
    chunks: Shape | None = None  # the blocks that are encoded as one
    is_in_strips = False  # its chunks are a few whole rows, which another file has no reason to follow
    origin: "Origin | None" = None  # how another process opens it
    journal: Journal | None = None  # is told of each box that reaches the file
    base: "FileStorage | None" = None  # for a store that is worked out from another, what it reads

    def __init__(self, name: Path, shape: Shape, dtype: np.dtype, writable: bool = False) -> None:
        self.name, self.shape, self.writable = name, shape, writable
        self.dtype = dtype if dtype.isnative else dtype.newbyteorder("=")

    @abstractmethod
    def read(self, box: Ranges, out: np.ndarray) -> None: ...

    def write(self, box: Ranges, values: np.ndarray) -> None:
        raise NotImplementedError

    @property
    def grain(self) -> Shape | None:
        """The blocks of which a part costs as much to move as the whole."""
        return self.chunks

    def allow_memory(self, limit: int) -> int:
        """Note how much all files together may hold. Returns how much of that this one uses for reading."""
        return 0

    def is_finished(self, box: Ranges) -> bool:
        """Whether an earlier run has written all of the box."""
        return self.journal is not None and self.journal.covers(box)

    def share(self) -> None:  # noqa: B027
        """From now on other processes may write too, so hold nothing back and rewrite no neighbours."""

    def shared_zarr(self) -> Any:
        return None

    def forget(self) -> None:  # noqa: B027
        """Drop what has been decoded, since a launch is changing the file through another handle."""

    def flush(self) -> None:  # noqa: B027
        """Write what has been held back."""

    def sync(self, boxes: Sequence[Ranges]) -> None:
        """Make these boxes, which have been written, outlast a power cut."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Let go of the file. What has been held back is lost."""

    def __reduce__(self) -> tuple[Callable[[], "Store"], tuple[Any, ...]]:
        if self.origin is None:
            raise FileError(f"{self.name} cannot be written by another process. Write Zarr instead.")
        if self.origin.writable:
            self.share()
        return self.origin.reopen, ()


def describe(box: Ranges) -> str:
    return f"[{', '.join(f'{each[0]}:{each[-1] + 1}' for each in box)}]"
