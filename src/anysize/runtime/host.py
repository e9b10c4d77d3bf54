"""How much of the host's memory a job may take."""

import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np

from anysize.errors import TooLargeError
from anysize.runtime.choice import CHOICE
from anysize.sizes import format_size

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# The rest of what is free is for the user's own arrays, and for the system's cache of the files.
_DEFAULT_SHARE = 4
# However much working arrays hold, streaming keeps this much, and a quarter of the limit.
_LEAST_FOR_STREAMING = 64 * 2**20

Arrays = weakref.WeakValueDictionary[int, np.ndarray]
# The working arrays in memory that were made under `using(host_memory=)`.
LIMITED: Arrays = weakref.WeakValueDictionary()


def host_memory_limit() -> int:
    """The bytes that streaming may hold: half for the tiles in flight, and half for the files' chunks.

    That is what working arrays leave of `using(host_memory=)`, or without it a share of what is free. It moves in steps
    of a factor of two, so that plans can be reused.
    """
    if not (limit := CHOICE.get().host_memory):
        return _default_limit(int(time.monotonic()))
    if limit <= _LEAST_FOR_STREAMING or (held := bytes_in(LIMITED)) <= limit // 8:
        return limit
    return max(limit // (2 if held <= limit // 2 else 4), _LEAST_FOR_STREAMING)


def bytes_in(arrays: Arrays) -> int:
    return sum(array.nbytes for ref in arrays.valuerefs() if (array := ref()) is not None)


@lru_cache(maxsize=1)
def _default_limit(_second: int) -> int:
    """Every read of a slice asks, and asking the system takes longer than reading a small one."""
    return 1 << max(available_memory() // _DEFAULT_SHARE, 2**20).bit_length() - 1


def require_memory(needed: int, what: str) -> None:
    """Refuse now, since Linux grants an allocation that it cannot back and kills the process later."""
    available = available_memory()
    if needed > available:
        raise TooLargeError(
            f"{what} is too large: it needs {format_size(needed)} of memory, "
            f"and {format_size(available)} is available"
        )


def available_memory() -> int:
    import psutil  # which most programs never need

    # A container's own usage figure counts file cache that would be given up, so take this process's.
    room = [max(limit - resident_memory(), 0) for limit in _container_limits()]
    return int(min([psutil.virtual_memory().available, *room]))


def resident_memory() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def _container_limits() -> Iterator[int]:
    for file in _limit_files():
        with suppress(OSError, ValueError):  # no such group, or "max"
            yield int(file.read_text())


def _limit_files() -> Iterator[Path]:
    """The limit of this process's control group and of each above it, in cgroup versions 2 and 1."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield _CGROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / "memory" / folder / "memory.limit_in_bytes"
