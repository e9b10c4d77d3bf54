"""A file that gets its name only when it is complete."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anysize.io.errors import Unsuitable, failing_to


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file beside `path`, which replaces it on a clean exit and is removed on any other."""
    target = Path(os.path.realpath(path))  # write through a link, not over it
    temporary = target.parent / f".anysize-{secrets.token_hex(6)}.part"
    try:
        with failing_to("write", path):
            _check_replaceable(target)
            temporary.touch(exist_ok=False)
        yield temporary
        with failing_to("write", path):
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            temporary.replace(target)
    finally:
        with suppress(OSError):  # it was renamed, or could never be made
            temporary.unlink()


def _check_replaceable(target: Path) -> None:
    if not target.parent.is_dir():
        raise Unsuitable(f"there is no folder {target.parent}")
    if not target.exists():
        return
    if not target.is_file():
        raise Unsuitable("it is a folder" if target.is_dir() else "it is not an ordinary file")
    # A rename would succeed, but whoever protected the file did not want it replaced.
    if not os.access(target, os.W_OK):
        raise Unsuitable("it is read-only")
