"""Which parts of an unfinished output are safely on the disk, so that a later run can carry on from them.

The file is lines of JSON. The first has the format's version and a fingerprint of the job. Each further line
lists boxes, as a [start, stop] for each axis, and is written only after those boxes have been synced.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anysize.files.errors import Unsuitable
from anysize.runtime.store import Ranges

_VERSION = 1
_SECONDS_BETWEEN_ENTRIES = 0.2

Bounds = list[list[int]]


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """All that a result's bits depend on. Each key completes "... changed since the run began"."""

    job: Mapping[str, str]  # what the user chose: after a change, resuming is a mistake, and is refused
    conditions: Mapping[str, str]  # what the user cannot see: after a change, the work starts again
    # For a journal from a release that did not record all this, given when its run began in ns: what held then.
    assumed: Callable[[int], Mapping[str, str]] = lambda began: {}


def read_journal(path: Path, fingerprint: Fingerprint, began: int) -> tuple[list[Bounds], list[str]]:
    """The finished boxes, and which conditions have changed since. Refuses the journal of another job."""
    entries = []
    # A line that was cut short, and whatever follows it, counts as never written.
    with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        for line in file:
            entries.append(json.loads(line))
    if not entries:
        return [], []
    header, *lines = entries
    if not isinstance(header, dict) or header.get("version") != _VERSION:
        changed = ["the journal's format"]
    else:
        earlier = {**fingerprint.assumed(began), **header["fingerprint"]}
        changed = [key for key, value in fingerprint.job.items() if earlier.get(key) != value]
    if changed:
        raise Unsuitable(
            f"{' and '.join(changed)} changed since the unfinished run began. "
            "Run without --resume to start again"
        )
    changed = [key for key, value in fingerprint.conditions.items() if earlier.get(key) != value]
    return [box for line in lines for box in line], changed


class Journal:
    """Syncs in a thread of its own, so that the streams never wait for the disk."""

    def __init__(
        self,
        path: Path,
        fingerprint: Fingerprint,
        finished: list[Bounds],
        sync: Callable[[Sequence[Ranges]], None],
    ) -> None:
        self._path, self._sync = path, sync
        self._earlier = np.array(finished, np.int64)  # box, axis, end
        self._pending: list[Ranges] = []
        self.has_progress, self._is_paused = bool(finished), False
        fresh = path.with_suffix(".new")
        _append(
            fresh,
            "w",
            {"version": _VERSION, "fingerprint": {**fingerprint.job, **fingerprint.conditions}},
            finished,
        )
        fresh.replace(path)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="anysize journal", daemon=True)
        self._thread.start()

    def note(self, box: Ranges) -> None:
        """The box has its final values in the file."""
        if not self._is_paused and all(each.step == 1 for each in box):
            self._pending.append(box)

    def pause(self) -> None:
        """What is written from now on may be written again."""
        self._is_paused = True

    def covers(self, box: Ranges) -> bool:
        """Whether earlier runs finished all of the box. Theirs may have been cut in other ways, and may overlap."""
        if not len(self._earlier):
            return False
        low, high = np.array([(each[0], each[-1] + 1) for each in box]).T
        met = np.clip(self._earlier, low[:, None], high[:, None])
        met = met[(met[..., 0] < met[..., 1]).all(axis=1)]
        # Their edges cut the box into cells, each of which lies in one of them or in none.
        edges = [np.union1d(met[:, axis], (low[axis], high[axis])) for axis in range(len(box))]
        covered = np.zeros([len(along) - 1 for along in edges], bool)
        for bounds in met:
            cells = (slice(*np.searchsorted(along, ends)) for along, ends in zip(edges, bounds, strict=True))
            covered[tuple(cells)] = True
        return bool(covered.all())

    def close(self, record: bool) -> None:
        """With `record`, first enter what has been finished since the last line."""
        self._stopped.set()
        self._thread.join()
        if record:
            with suppress(OSError):
                self._enter_pending()

    def _keep_up(self) -> None:
        # On a full disk the run itself fails, and says where. Until then the journal only falls behind.
        with suppress(OSError):
            while not self._stopped.wait(_SECONDS_BETWEEN_ENTRIES):
                self._enter_pending()

    def _enter_pending(self) -> None:
        if not (boxes := self._pending[:]):
            return
        del self._pending[: len(boxes)]
        self._sync(boxes)
        _append(self._path, "a", [[[each.start, each.stop] for each in box] for box in boxes])
        self.has_progress = True


def _append(path: Path, mode: str, *entries: object) -> None:
    with path.open(mode) as file:
        file.writelines(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)
        file.flush()
        os.fsync(file.fileno())
