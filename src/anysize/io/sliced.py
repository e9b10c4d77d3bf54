"""Arrays that are read and written by slicing a library's own array, where the library is not safe for threads."""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable, failure
from anysize.io.chunks import ChunkedStore
from anysize.io.store import FileStore, describe
from anysize.runtime.foreign import NETCDF_LOCK
from anysize.runtime.store import Ranges, slices_of

# One lock for h5py and netCDF4, since they may share one copy of the HDF5 library.
LOCK = NETCDF_LOCK


class LibraryFile:
    """An `h5py.File` or a `netCDF4.Dataset`. Use `opened` only while holding `LOCK`."""

    def __init__(self, open: Callable[[], Any], writable: bool = False) -> None:
        self._open, self.writable = open, writable
        self.is_needed = False  # by a store, so that it stays open until the last of them lets go
        self._connect()

    def _connect(self) -> None:
        with LOCK:
            self._file, self._process = self._open(), os.getpid()
        self.close = weakref.finalize(self, _close, self._file, self._process)

    @property
    def opened(self) -> Any:
        if not self.close.alive:
            raise Unsuitable("it has been closed")
        if self._process != os.getpid():
            if self.writable:
                raise Unsuitable("another process is writing it. Write Zarr instead")
            self._connect()  # a forked process shares its position in the file
        return self._file

    def __enter__(self) -> "LibraryFile":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_needed:
            self.close()


def _close(file: Any, process: int) -> None:
    if process == os.getpid():
        with LOCK:
            file.close()


class LibraryArray:
    """An array in such a file, which any thread may slice."""

    def __init__(self, file: LibraryFile, find: Callable[[Any], Any]) -> None:
        self.file, self._find = file, find
        self._found: tuple[Any, Any] = None, None

    @property
    def opened(self) -> Any:
        file = self.file.opened
        if self._found[0] is not file:
            self._found = file, self._find(file)
        return self._found[1]

    def __getitem__(self, index: Any) -> Any:
        with LOCK:
            return self.opened[index]

    def __setitem__(self, index: Any, values: Any) -> None:
        with LOCK:
            self.opened[index] = values


class _Holder:
    """Keeps a store's array until the store is closed."""

    _array: Any = None

    def _hold(self, array: Any) -> None:
        self._array = array
        if isinstance(array, LibraryArray):
            array.file.is_needed = True

    @property
    def array(self) -> Any:
        if self._array is None:
            raise Unsuitable("it has been closed")
        return self._array

    def _let_go(self) -> None:
        array, self._array = self._array, None
        if isinstance(array, LibraryArray) and array.file.writable:
            array.file.close()


class Sliced(_Holder, FileStore):
    """Each box is one slice."""

    def __init__(self, name: Path, shape: Shape, dtype: np.dtype, array: Any, writable: bool = False) -> None:
        super().__init__(name, shape, dtype, writable)
        self._hold(array)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        try:
            out[...] = self.array[slices_of(box)]
        except Exception as error:
            raise failure("read", self.name, error, f"at {describe(box)}") from error

    def write(self, box: Ranges, values: np.ndarray) -> None:
        try:
            self.array[slices_of(box)] = values
        except Exception as error:
            raise failure("write", self.name, error, f"at {describe(box)}") from error

    def close(self) -> None:
        self._let_go()


class SlicedChunks(_Holder, ChunkedStore):
    """Each chunk is one slice, so that the library codes it once."""

    def __init__(
        self, name: Path, shape: Shape, dtype: np.dtype, chunks: Shape, array: Any, writable: bool = False
    ) -> None:
        super().__init__(name, shape, dtype, chunks, writable)
        self._hold(array)

    def _decode(self, chunk: Shape) -> np.ndarray:
        return np.asarray(self.array[slices_of(self._box(chunk))])

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        self.array[slices_of(self._box(chunk))] = values

    def close(self) -> None:
        super().close()
        self._let_go()
