"""Keeping each of PoCL's threads on a core of its own.

The thread that starts a launch is still running when PoCL's threads wake, so Linux often puts two of them on one core,
and takes milliseconds to notice the core that has come free. A short launch then runs at half its speed.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path


def native_threads() -> set[int]:
    """The ids of the process's threads that are not Python's. None are known but under Linux."""
    with contextlib.suppress(OSError):
        ids = {int(each.name) for each in Path("/proc/self/task").iterdir()}
        return ids - {thread.native_id for thread in threading.enumerate()}
    return set()


class Workers:
    """They are pinned only while launches use all of them: processes that each used the first few would share cores."""

    def __init__(self) -> None:
        self._cores: dict[int, int] = {}  # by the thread
        self._uses, self._is_split, self._lock = 0, False, threading.Lock()

    def adopt(self, threads: set[int], count: int) -> None:
        """`threads` began while the driver started. They are left alone unless there is just one for each core."""
        cores = sorted(os.sched_getaffinity(0)) if threads else []
        if len(threads) == count == len(cores) and "POCL_AFFINITY" not in os.environ:
            self._cores = dict(zip(sorted(threads), cores, strict=True))
            self._change()

    def note_split(self) -> None:
        self._is_split = True
        self._change()

    @contextlib.contextmanager
    def in_use(self, count: int) -> Iterator[None]:
        """For a launch on sub-devices that have `count` compute units between them."""
        uses = int(count == len(self._cores))
        self._change(uses)
        try:
            yield
        finally:
            self._change(-uses)

    def _change(self, uses: int = 0) -> None:
        with self._lock, contextlib.suppress(OSError):  # a core may have been taken from the process
            self._uses += uses
            for thread, core in self._cores.items():
                os.sched_setaffinity(
                    thread, {core} if self._uses or not self._is_split else self._cores.values()
                )


WORKERS = Workers()
