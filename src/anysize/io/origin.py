"""Opening a file of any format, here or in another process."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from anysize.array.array import Array
from anysize.files.errors import Unsuitable, check_still_open, failing_to
from anysize.files.zarr_layout import HEADERS as ZARR_HEADERS
from anysize.io.formats import format_of_content
from anysize.io.members import Member, chosen
from anysize.runtime.store import Store

_SAMPLES, _SAMPLE_BYTES = 64, 2**16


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


def change_time(path: Path) -> int:
    """When any of the content last changed, in ns. Unlike the time of modification, no program can put it back."""
    with failing_to("read", path):
        return max(each.stat().st_ctime_ns for each in (path, *path.rglob("*")))


@dataclass(frozen=True, slots=True)
class Origin:
    """All that is needed to open an array of a file again."""

    path: Path
    name: Path = field(compare=False)  # what the user calls the file
    stamp: tuple[int, int] | None  # None for an unfinished file, which is open for writing
    member: str | None = None  # which of the file's arrays
    # The caller will read every row, so damage that shows only at the end is found before a result is kept.
    reads_all: bool = field(default=False, compare=False)

    @classmethod
    def of_finished(cls, name: Path, member: str | None = None, reads_all: bool = False) -> "Origin":
        path = Path(os.path.realpath(name))
        with failing_to("read", name):
            return cls(path, name, stamp(path), member, reads_all)

    @property
    def writable(self) -> bool:
        return self.stamp is None

    @contextmanager
    def members(self) -> Iterator[list[Member]]:
        """They can be opened within the block, and the arrays outlast it."""
        with failing_to("write" if self.writable else "read", self.name), self._members() as members:
            yield [replace(each, open=partial(self._open_member, each)) for each in members]

    def _members(self) -> AbstractContextManager[list[Member]]:
        reader = format_of_content(self.path).load()
        if hasattr(reader, "open_array"):
            return nullcontext([Member("", partial(reader.open_array, self))])
        members: AbstractContextManager[list[Member]] = reader.members(self)
        return members

    def open(self) -> Array:
        with self.members() as members:
            return chosen(members, self.member).open()

    def _open_member(self, member: Member) -> Array:
        array = member.open()
        array._store.origin = replace(self, member=member.name, reads_all=False)
        array._description.name = array._description.name or member.name
        return array

    def reopen(self) -> Store:
        """The store behind an array that was pickled."""
        if self.writable:
            check_still_open(self.path, self.name)
            store = self.open()._store
            store.share()
            return store
        with failing_to("read", self.name):
            if stamp(self.path) != self.stamp:
                raise Unsuitable("it has changed since it was opened")
        return self.open()._store
