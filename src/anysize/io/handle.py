"""An open file that many threads, and forked processes, read and write at once."""

import os
import threading
import weakref
from io import FileIO
from pathlib import Path

import numpy as np

from anysize.files.errors import Unsuitable

# Windows has no positional calls. It has no fork either, so a lock is enough to guard the position.
_IS_POSITIONAL = hasattr(os, "preadv")


class Handle:
    """`name` is what the user calls the file, which may still lie at a hidden `path`, or be only a descriptor."""

    def __init__(self, path: Path | int, name: Path, writable: bool = False) -> None:
        self.name, self.writable = name, writable
        # Unbuffered, so that libvips, which is given the descriptor, finds it where `seek` left it.
        self.file = FileIO(path, "r+" if writable else "r")
        self.close = weakref.finalize(self, self.file.close)
        self._position = threading.Lock()

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor()).st_size

    def read(self, offset: int, count: int) -> bytes:
        if _IS_POSITIONAL and len(data := os.pread(self._descriptor(), count, offset)) == count:
            return data
        memory = np.empty(count, np.uint8)
        self.read_into(offset, memory)
        return memory.tobytes()

    def read_into(self, offset: int, array: np.ndarray) -> None:
        """Fill a contiguous array."""
        left = array.reshape(-1).view(np.uint8).data
        while left:
            if not (count := self._read_some(offset, left)):
                raise Unsuitable("it is truncated")
            offset, left = offset + count, left[count:]

    def write(self, offset: int, array: np.ndarray) -> None:
        left = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        while left:
            count = self._write_some(offset, left)
            offset, left = offset + count, left[count:]

    def sync(self) -> None:
        os.fsync(self._descriptor())

    def _descriptor(self) -> int:
        if self.file.closed:
            raise Unsuitable("it has been closed")
        return self.file.fileno()

    def _read_some(self, offset: int, memory: memoryview) -> int:
        descriptor = self._descriptor()
        if _IS_POSITIONAL:
            return os.preadv(descriptor, [memory], offset)
        with self._position:
            self.file.seek(offset)
            return self.file.readinto(memory) or 0

    def _write_some(self, offset: int, memory: memoryview) -> int:
        descriptor = self._descriptor()
        if _IS_POSITIONAL:
            return os.pwrite(descriptor, memory, offset)
        with self._position:
            self.file.seek(offset)
            return self.file.write(memory)
