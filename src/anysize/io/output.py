"""A file on its way to being complete."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

from anysize.array.array import Array
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable, failing_to
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.formats import ZARR, Format
from anysize.io.journal import Bounds, Fingerprint, Journal, read_journal
from anysize.io.layout import Layout
from anysize.io.new_mask import NewMask
from anysize.sizes import format_size

_JOURNAL, _CHECKPOINTS = "journal", "checkpoints"


class Output:
    """An array to fill for each blueprint, in a hidden folder. The file gets its name by `commit`, or by a clean
    exit from `with`.

    With a `fingerprint`, finished parts are entered in a journal, from which `resume` carries on. With `is_filled`,
    every element will be written, so a disk without room for them is refused now.
    """

    def __init__(
        self,
        name: Path,
        format: Format,
        blueprints: Sequence[Blueprint],
        fingerprint: Fingerprint | None = None,
        resume: bool = False,
        is_filled: bool = False,
        replaces_group: bool = False,
    ) -> None:
        self._staging, self._format, self._resumes = (
            Staging(name, format is ZARR, replaces_group),
            format,
            resume,
        )
        self._unfinished, self._journal = Unfinished([]), None
        self.arrays: list[Array] = []
        self.changed: list[str] = []  # why an unfinished run is of no use
        leftover, finished = self._earlier_run(fingerprint) if fingerprint and resume else (None, [])
        self.is_resumed = self.is_kept = leftover is not None
        try:
            self._staging.begin(leftover)
            self._staging.remove_leftovers()
            with failing_to("write", name):
                if is_filled and not leftover and format is not ZARR:  # which is compressed as it is written
                    _check_room(self._staging.folder, blueprints)
                self._unfinished = format.load(writing=True).create(self._staging, blueprints)
                self.arrays = [self._described(k, each) for k, each in enumerate(blueprints)]
                if fingerprint:
                    store = self.arrays[0]._store
                    journal = Journal(self._staging.folder / _JOURNAL, fingerprint, finished, store.sync)
                    self._journal = store.journal = journal
        except BaseException:
            self.abandon(keep=self.is_resumed)
            raise

    @property
    def notes(self) -> tuple[str, ...]:
        return self._unfinished.notes

    @property
    def checkpoints(self) -> Path:
        """A folder that the caller may make, for work that a later run can carry on from."""
        return self._staging.folder / _CHECKPOINTS

    def commit(self) -> None:
        try:
            with failing_to("write", self._staging.name):
                for array in self.arrays:
                    array._store.flush()
                self._unfinished.finish(self.arrays)
            self._close(record=False)
            self._staging.commit()
            self.is_kept = False
            with failing_to("write", self._staging.name):
                self._unfinished.committed()
        except BaseException as error:
            self.abandon(keep=self._keeps_after(type(error)))
            raise

    def abandon(self, keep: bool = False) -> None:
        """With `keep`, what has been finished stays for a later run."""
        self._close(record=keep)
        has_progress = self._journal.has_progress if self._journal else self.is_resumed
        self.is_kept = keep and (has_progress or _has_checkpoints(self._staging.folder))
        if not self.is_kept:
            self._staging.discard()

    def _described(self, number: int, blueprint: Blueprint) -> Array:
        new_mask = partial(
            NewMask, self._staging.folder / f"mask{number}", self._staging.name, blueprint.shape
        )
        return self._unfinished.arrays[number]._described(
            blueprint.metadata,
            name=blueprint.name,
            takes_nodata=self._format.holds_nodata,
            new_mask=new_mask if self._format.holds_mask and self._unfinished.takes_masks else None,
        )

    def _keeps_after(self, kind: type[BaseException]) -> bool:
        return self._resumes or issubclass(kind, KeyboardInterrupt)

    def _close(self, record: bool) -> None:
        if self._journal:
            self._journal.close(record)
        for array in self.arrays:
            array._close()

    def _earlier_run(self, fingerprint: Fingerprint) -> tuple[Path | None, list[Bounds]]:
        with failing_to("resume", self._staging.name):
            for folder in self._staging.leftovers():
                # A run that was killed as it tidied up has a journal, and no array.
                if (folder / self._staging.path.name).exists():
                    began = min(each.stat().st_mtime_ns for each in folder.iterdir())
                    finished, self.changed = read_journal(folder / _JOURNAL, fingerprint, began)
                    if finished or _has_checkpoints(folder):
                        return (None, []) if self.changed else (folder, finished)
        return None, []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.commit() if kind is None else self.abandon(keep=self._keeps_after(kind))


def _has_checkpoints(folder: Path) -> bool:
    return any(folder.glob(f"{_CHECKPOINTS}/*"))


def _check_room(folder: Path, blueprints: Sequence[Blueprint]) -> None:
    needed, free = sum(each.nbytes for each in blueprints), shutil.disk_usage(folder).free
    if needed > free:
        largest = max(blueprints, key=lambda each: each.nbytes)
        raise Unsuitable(
            f"there is no space: {Layout.of(largest.shape, largest.dtype, largest.metadata)} take "
            f"{format_size(needed)}, and the disk has {format_size(free)} free"
        )
