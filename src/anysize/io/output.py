"""A file on its way to being complete."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from anysize.io.array import FileArray
from anysize.io.atomic import Staging
from anysize.io.blueprint import Unfinished
from anysize.io.errors import failing_to
from anysize.io.formats import ZARR, Format
from anysize.io.journal import Bounds, Fingerprint, Journal, read_journal
from anysize.io.origin import Origin

_JOURNAL = "journal"


class Output:
    """Arrays to fill, in a hidden folder. The file gets its name by `commit`, or by a clean exit from `with`.

    With a `fingerprint`, finished parts are entered in a journal, from which `resume` carries on.
    """

    def __init__(
        self,
        name: Path,
        format: Format,
        create: Callable[[Staging], Unfinished],
        fingerprint: Fingerprint | None = None,
        resume: bool = False,
    ) -> None:
        self._staging, self._resumes = Staging(name, is_zarr=format is ZARR), resume
        self._unfinished, self._journal = Unfinished([]), None
        leftover, finished = self._earlier_run(fingerprint) if fingerprint and resume else (None, [])
        self.is_resumed = self.is_kept = leftover is not None
        try:
            self._staging.begin(leftover)
            self._staging.remove_leftovers()
            with failing_to("write", name):
                self._unfinished = self._reopen() if leftover else create(self._staging)
                if fingerprint:
                    store = self.arrays[0]._store
                    journal = Journal(self._staging.folder / _JOURNAL, fingerprint, finished, store.sync)
                    self._journal = store.journal = journal
        except BaseException:
            self.abandon(keep=self.is_resumed)
            raise

    @property
    def arrays(self) -> list[FileArray]:
        return self._unfinished.arrays

    def commit(self) -> None:
        try:
            with failing_to("write", self._staging.name):
                for array in self.arrays:
                    array._store.flush()
                self._unfinished.finish()
            self._close(record=False)
            self._staging.commit()
            self.is_kept = False
        except BaseException as error:
            self.abandon(keep=self._keeps_after(type(error)))
            raise

    def abandon(self, keep: bool = False) -> None:
        """With `keep`, what has been finished stays for a later run."""
        self._close(record=keep)
        self.is_kept = keep and (self._journal.has_progress if self._journal else self.is_resumed)
        if not self.is_kept:
            self._staging.discard()

    def _keeps_after(self, kind: type[BaseException]) -> bool:
        return self._resumes or issubclass(kind, KeyboardInterrupt)

    def _close(self, record: bool) -> None:
        if self._journal:
            self._journal.close(record)
        for array in self.arrays:
            array._store.close()

    def _earlier_run(self, fingerprint: Fingerprint) -> tuple[Path | None, list[Bounds]]:
        with failing_to("resume", self._staging.name):
            for folder in self._staging.leftovers():
                # A run that was killed as it tidied up has a journal, and no array.
                has_array = (folder / self._staging.path.name).exists()
                if has_array and (finished := read_journal(folder / _JOURNAL, fingerprint)):
                    return folder, finished
        return None, []

    def _reopen(self) -> Unfinished:
        for scrap in self._staging.path.rglob(
            "*.partial"
        ):  # a chunk that zarr was writing when it was killed
            scrap.unlink()
        return Unfinished([Origin(self._staging.path, self._staging.name, None).open()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.commit() if kind is None else self.abandon(keep=self._keeps_after(kind))
