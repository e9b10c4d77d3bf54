"""Opening a file of any format, here or in another process."""

import hashlib
import os
import stat
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from anysize.io.array import FileArray
from anysize.io.errors import Unsuitable, failing_to
from anysize.io.formats import SIGNATURE_BYTES, ZARR, ZARR_HEADERS, format_of_content
from anysize.io.store import Store
from anysize.ir.call import Shape

_SAMPLES, _SAMPLE_BYTES = 64, 2**16


def reader_of(path: Path) -> ModuleType:
    """The module for the format that the content has."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        if not any((path / name).is_file() for name in ZARR_HEADERS):
            raise Unsuitable("it is a folder, and not a Zarr array")
        return import_module(ZARR.module)
    if not stat.S_ISREG(mode):  # opening a pipe could wait for ever
        raise Unsuitable("it is not an ordinary file")
    with path.open("rb") as file:
        return import_module(format_of_content(file.read(SIGNATURE_BYTES)).module)


def stamp(path: Path) -> tuple[int, int]:
    """Changes when the file does, or for a Zarr array its header."""
    headers = (path / name for name in ZARR_HEADERS if (path / name).is_file())
    status = next(headers, path).stat()
    return status.st_size, status.st_mtime_ns


def content_stamp(path: Path) -> str:
    """Changes when any of the content may have. A Zarr array's chunks can change while its header does not."""
    digest = hashlib.sha256()
    with failing_to("read", path):
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            status = file.stat()
            digest.update(repr((str(file.relative_to(path)), status.st_size, status.st_mtime_ns)).encode())
        if path.is_file():  # copies of two files can have one size and one time
            with path.open("rb") as content:
                for place in range(_SAMPLES):
                    content.seek(status.st_size * place // _SAMPLES)
                    digest.update(content.read(_SAMPLE_BYTES))
    return digest.hexdigest()


@dataclass(frozen=True, slots=True)
class Origin:
    """All that is needed to open a file again."""

    path: Path
    name: Path
    stamp: tuple[int, int] | None  # None for an unfinished file, which is open for writing
    shape: Shape | None = None  # of an unfinished file, whose header may be short of some axes

    @classmethod
    def of_finished(cls, name: Path) -> "Origin":
        path = Path(os.path.realpath(name))
        with failing_to("read", name):
            return cls(path, name, stamp(path))

    @property
    def writable(self) -> bool:
        return self.stamp is None

    def open(self) -> FileArray:
        with failing_to("write" if self.writable else "read", self.name):
            array: FileArray = reader_of(self.path).open_array(self)
        array._store.origin = self
        return array

    def reopen(self) -> Store:
        """The store behind an array that was pickled."""
        if self.writable:
            with failing_to("write", self.name):
                if not self.path.exists():
                    raise Unsuitable("it has been closed, or this process cannot see its folder")
            store = self.open()._store
            store.share()
            return store
        with failing_to("read", self.name):
            if stamp(self.path) != self.stamp:
                raise Unsuitable("it has changed since it was opened")
        return self.open()._store
