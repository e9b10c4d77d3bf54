"""What the OpenCL loader and its runtimes are told through the environment."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Where the packages of the extra `intel` put the runtime, below the environment's folder.
_INTEL = Path(sys.prefix, "Library/bin/intelocl64.dll" if sys.platform == "win32" else "lib/libintelocl.so")


def register_installed() -> None:
    """Show the loader the runtime that pip has installed, which registers itself nowhere.

    Call it before PyOpenCL is imported. On Windows, that needs the loader which lies beside the runtime.
    """
    if not _INTEL.is_file():
        return
    listed = [each for each in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if each]
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys([*listed, str(_INTEL)]))
    if sys.platform == "win32":
        os.add_dll_directory(str(_INTEL.parent))
        os.environ["PATH"] += f"{os.pathsep}{_INTEL.parent}"  # where the runtime looks for its own libraries


def keep_loops_whole() -> None:
    """PoCL 7 puts barriers of its own into loops, and may then run one several times. Earlier versions had this off."""
    os.environ.setdefault("POCL_FORCE_PARALLEL_OUTER_LOOP", "0")


@contextlib.contextmanager
def missing_vendors_as_empty() -> Iterator[None]:
    """The loader takes a folder that is missing for a library's name, and then skips the wheel's PoCL too."""
    named = os.environ.get("OCL_ICD_VENDORS", "")
    if not named or os.path.exists(named) or {".icd", ".so"} & set(Path(named).suffixes):
        yield
        return
    with tempfile.TemporaryDirectory() as empty:
        os.environ["OCL_ICD_VENDORS"] = empty
        try:
            yield
        finally:
            os.environ["OCL_ICD_VENDORS"] = named
