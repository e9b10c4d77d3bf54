"""What to tell a user whose machine cannot run a kernel yet."""

import platform
import re
import shutil
import sys
from typing import Protocol


class _Described(Protocol):
    @property
    def platform(self) -> str: ...
    @property
    def driver(self) -> str: ...


POCL = "Portable Computing Language"
_CONDA = "`conda install -c conda-forge pyopencl pocl`"


def missing_runtime_advice() -> str:
    if sys.platform == "win32":
        return "For the CPU, run `pip install '.[intel]'` in anysize's checkout. For a GPU, install its maker's driver."
    if sys.platform == "darwin":
        return f"macOS's own OpenCL lists no device here. For the CPU, run {_CONDA}."
    if platform.machine() == "x86_64":
        return (
            "For the CPU, run `pip install 'pyopencl[pocl]'`. For a GPU, install its maker's OpenCL driver."
        )
    return f"For the CPU, run `apt install pocl-opencl-icd` or {_CONDA}. For a GPU, install its maker's OpenCL driver."


def unknown_cpu_problem(device: _Described) -> str:
    return (
        f"this CPU is newer than the compiler of {device.platform} {device.driver}, which can build no kernel for it.\n"
        f"Install a later PoCL, such as by {_CONDA}, and choose it with ANYSIZE_DEVICE."
    )


def linker_problem(device: _Described) -> str | None:
    """PoCL 3 builds without a linker, and then aborts the process at the first launch."""
    version = re.match(r"\d+", device.driver)
    if device.platform != POCL or not version or int(version[0]) > 3 or shutil.which("ld"):
        return None
    return (
        "PoCL needs the linker `ld`, which is not on the PATH. "
        "Install binutils: `apt install binutils`, or `dnf install binutils`."
    )
