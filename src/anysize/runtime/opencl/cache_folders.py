"""Where caches go: to the user's cache folder, or to a private one elsewhere if that cannot be written."""

import atexit
import contextlib
import os
import shutil
import stat
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
import pyopencl as cl

from anysize.errors import DeviceError

# With PoCL's own headers, a source takes over 1 MiB once it is preprocessed.
_COMPILER_BYTES = 2**21


def usual_folder() -> Path:
    return Path(os.environ.get("ANYSIZE_CACHE") or platformdirs.user_cache_dir("anysize")).expanduser()


def own_folder() -> Path:
    """One that the user has named is never passed over."""
    usual = usual_folder()
    return usual if os.environ.get("ANYSIZE_CACHE") or _can_write(usual) else _private_folder()


def redirect_other_caches() -> None:
    """Before OpenCL starts. With no cache folder PoCL lists no device, and PyOpenCL cannot make a kernel."""
    environment = os.environ
    if os.name == "posix" and not environment.get("POCL_CACHE_DIR"):
        usual = _pocl_folder()
        if not usual or _write_error(usual, _COMPILER_BYTES):
            environment["POCL_CACHE_DIR"] = str(_private_folder() / "pocl")
    if not _can_write(Path(platformdirs.user_cache_dir("pytools", "pytools"))):
        # It has no setting for the place, and holds only a few lines of Python that are quickly made again.
        cl._PYOPENCL_NO_CACHE = True


def require_room_to_compile() -> None:
    """PoCL passes each program through files, and LLVM aborts the process if it cannot write one."""
    folder = _pocl_folder()
    if folder and (error := _write_error(folder, _COMPILER_BYTES)):
        raise DeviceError(
            f"PoCL cannot write its compiler's files in {folder}: {error.strerror}.\n"
            "Make room there, or set POCL_CACHE_DIR to a folder on another disk."
        )


def _pocl_folder() -> Path | None:
    """By PoCL's own rule. Without a home it takes a folder in /tmp that all users share."""
    if named := os.environ.get("POCL_CACHE_DIR"):
        return Path(named)
    home = os.environ.get("HOME")
    parent = os.environ.get("XDG_CACHE_HOME") or (home and f"{home}/.cache")
    return Path(parent, "pocl", "kcache") if parent else None


@cache
def _can_write(folder: Path) -> bool:
    return not _write_error(folder, 1)


def _write_error(folder: Path, nbytes: int) -> OSError | None:
    """Permissions do not tell: a disk may be full, or mounted read-only, and a user may have a quota."""
    nearest = next((each for each in (folder, *folder.parents) if os.path.lexists(each)), folder)
    try:
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(bytes(nbytes))
    except OSError as error:
        return error
    return None


@cache
def _private_folder() -> Path:
    """A cache holds code that will be run, so it must be in no folder that another user could have made."""
    if os.name == "posix":
        lasting = Path(tempfile.gettempdir(), f"anysize-{os.getuid()}")
        with contextlib.suppress(OSError):
            lasting.mkdir(0o700, exist_ok=True)
            status = lasting.lstat()
            if status.st_uid == os.getuid() and status.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700:
                return lasting
    passing, owner = Path(tempfile.mkdtemp(prefix="anysize-")), os.getpid()
    atexit.register(lambda: shutil.rmtree(passing, ignore_errors=True) if os.getpid() == owner else None)
    return passing
