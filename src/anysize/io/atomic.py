"""A file that gets its name only when it is complete."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anysize.io.errors import Unsuitable, failing_to
from anysize.io.formats import is_zarr_array


class Staging:
    """A hidden folder beside the file `name`, where its replacement is made at `path`."""

    def __init__(self, name: Path, is_zarr: bool = False) -> None:
        self.name, self._is_zarr = name, is_zarr
        self._target = Path(os.path.realpath(name))  # write through a link, not over it
        # The name itself may be too long to add to.
        self._prefix = f".anysize-{hashlib.sha256(os.fsencode(self._target.name)).hexdigest()[:12]}-"
        self.folder = self._target.parent / f"{self._prefix}{secrets.token_hex(6)}.part"
        self.path = self.folder / "new"
        with failing_to("write", name):
            self._check_replaceable()

    def leftovers(self) -> list[Path]:
        """The folders of other runs for the same file, the latest first."""
        found = [each for each in self.folder.parent.glob(f"{self._prefix}*.part") if each != self.folder]
        return sorted(found, key=lambda each: each.stat().st_mtime_ns, reverse=True)

    def begin(self, leftover: Path | None = None) -> None:
        """Make the folder, or take another run's over. Should that run be alive, it can no longer commit."""
        with failing_to("write", self.name):
            leftover.rename(self.folder) if leftover else self.folder.mkdir()
            (self.folder / self.folder.name).touch()

    def remove_leftovers(self) -> None:
        with suppress(OSError):  # they may be another user's
            for leftover in self.leftovers():
                shutil.rmtree(leftover.rename(self.folder / "leftover"))

    def commit(self) -> None:
        with failing_to("write", self.name):
            # Zarr would have made the folder again, but not this mark in it.
            if not (self.folder / self.folder.name).exists():
                raise Unsuitable("another run has begun to write it, or its hidden folder was removed")
            self._check_replaceable()
            with suppress(FileNotFoundError):
                shutil.copymode(self._target, self.path)
            if self._target.is_dir():
                self._swap_folders()
            else:
                self.path.replace(self._target)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _swap_folders(self) -> None:
        old = self.folder / "old"
        try:
            self._target.rename(old)
            self.path.rename(self._target)
        except BaseException:
            if not self._target.exists():
                old.rename(self._target)
            raise

    def _check_replaceable(self) -> None:
        target = self._target
        if not target.parent.is_dir():
            raise Unsuitable(f"there is no folder {target.parent}")
        if not target.exists():
            return
        if self._is_zarr:
            if not target.is_dir() or (any(target.iterdir()) and not is_zarr_array(target)):
                raise Unsuitable("it exists, and is not a Zarr array. Remove it, or choose another name")
        elif not target.is_file():
            raise Unsuitable("it is a folder" if target.is_dir() else "it is not an ordinary file")
        # A rename would succeed, but whoever protected the file did not want it replaced.
        if not os.access(target, os.W_OK):
            raise Unsuitable("it is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file near `path`, which replaces it on a clean exit and is removed on any other."""
    staging = Staging(path)
    try:
        staging.begin()
        with failing_to("write", path):
            staging.path.touch()
        yield staging.path
        staging.commit()
    finally:
        staging.discard()
