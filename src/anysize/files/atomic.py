"""A file that gets its name only when it is complete."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from anysize.files import zarr_layout
from anysize.files.errors import Unsuitable, failing_to
from anysize.files.sidecars import DERIVED

_SYNCING_THREADS = 32  # a disk takes many requests at once


class Staging:
    """A hidden folder beside the file `name`, where its replacement is made at `path`."""

    def __init__(self, name: Path, is_zarr: bool = False, replaces_group: bool = False) -> None:
        self.name, self._is_zarr, self._replaces_group = name, is_zarr, replaces_group
        self.target = Path(os.path.realpath(name))  # write through a link, not over it
        # The name itself may be too long to add to.
        self._prefix = f".anysize-{hashlib.sha256(os.fsencode(self.target.name)).hexdigest()[:12]}-"
        self.folder = self.target.parent / f"{self._prefix}{secrets.token_hex(6)}.part"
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
            # The old file may be private, and the new one gets its permissions only at the end.
            mode = 0o700 if self.target.exists() else 0o777
            leftover.rename(self.folder) if leftover else self.folder.mkdir(mode)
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
            self.check_nothing_lost()
            sidecars = {ending: Path(f"{self.path}{ending}") for ending in DERIVED}
            for path in filter(Path.exists, (self.path, *sidecars.values())):
                self._copy_permissions(path)
                _sync_tree(path)
            if self.target.is_dir():
                self._swap_folders()
            else:
                self.path.replace(self.target)
            for ending, sidecar in sidecars.items():
                self._replace_sidecar(sidecar, Path(f"{self.target}{ending}"))
            sync(self.target.parent)
        self.discard()

    def check_nothing_lost(self) -> None:
        """Once the new file has all its members."""
        if self._is_zarr and not self._replaces_group:
            zarr_layout.check_nothing_lost(self.target, self.path)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _copy_permissions(self, path: Path) -> None:
        if not self.target.exists():
            return
        old = self.target.stat()
        # The mode's bits for the group would otherwise let another group in. Only root may give a file away.
        for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
            with suppress(OSError):
                os.chown(path, owner, old.st_gid)
        shutil.copymode(self.target, path)

    def _replace_sidecar(self, new: Path, old: Path) -> None:
        if new.exists():
            new.replace(old)
        elif os.path.isfile(old):
            old.unlink()

    def _swap_folders(self) -> None:
        old = self.folder / "old"
        try:
            self.target.rename(old)
            self.path.rename(self.target)
        except BaseException:
            if not self.target.exists():
                old.rename(self.target)
            raise

    def _check_replaceable(self) -> None:
        target = self.target
        if not target.parent.is_dir():
            raise Unsuitable(f"there is no folder {target.parent}")
        try:
            target.stat()  # `exists` would hide that the name is too long
        except FileNotFoundError:
            return
        if self._is_zarr:
            if not target.is_dir() or (any(target.iterdir()) and not zarr_layout.is_node(target)):
                raise Unsuitable("it exists, and is not a Zarr array. Remove it, or choose another name")
        elif not target.is_file():
            raise Unsuitable("it is a folder" if target.is_dir() else "it is not an ordinary file")
        # A rename would succeed, but whoever protected the file did not want it replaced.
        if not os.access(target, os.W_OK):
            raise Unsuitable("it is read-only")


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, outlast a power cut."""
    try:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    except PermissionError:  # Windows cannot open a folder
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems have no such thing
            raise
    finally:
        os.close(descriptor)


def _sync_tree(path: Path) -> None:
    with ThreadPoolExecutor(_SYNCING_THREADS) as pool:
        list(pool.map(sync, path.rglob("*")))
    sync(path)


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
