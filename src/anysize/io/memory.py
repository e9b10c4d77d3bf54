"""How much of the host's memory a job may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from anysize.errors import TooLargeError
from anysize.sizes import format_size

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def require_memory(needed: int, what: str) -> None:
    """Refuse now, since Linux grants an allocation that it cannot back and kills the process later."""
    available = available_memory()
    if needed > available:
        raise TooLargeError(
            f"{what} is too large: it needs {format_size(needed)} of memory, "
            f"and {format_size(available)} is available"
        )


def available_memory() -> int:
    # A container's own usage figure counts file cache that would be given up, so take this process's.
    held = psutil.Process().memory_info().rss
    room = [max(limit - held, 0) for limit in _container_limits()]
    return int(min([psutil.virtual_memory().available, *room]))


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
