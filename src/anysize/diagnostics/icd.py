"""The files through which Linux's OpenCL loader finds drivers. It skips a broken one without a word."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from anysize.diagnostics.findings import ChildFailed, Finding, run_python

_SYSTEM_VENDORS = "/etc/OpenCL/vendors"
_NVIDIA_SIGNS = (Path("/proc/driver/nvidia/version"), Path("/dev/nvidiactl"))
_NVIDIA_LIBRARY = "libnvidia-opencl.so.1"
_LOAD = """
import ctypes, sys
try:
    ctypes.CDLL(sys.argv[1])
except OSError as error:
    sys.exit(str(error))
"""


def check_icd_files(platforms: list[str]) -> Iterator[Finding]:
    """Findings on the installed drivers, given the names of the platforms that did appear."""
    vendors = _vendors()
    files = sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors] if vendors.is_file() else []
    if not files:
        state = "holds no ICD file" if vendors.is_dir() else "does not exist"
        yield Finding(
            "note" if platforms else "warning",
            f"{vendors} {state}, so no system OpenCL driver is in use",
            "To use a GPU, install its maker's OpenCL driver, which puts an ICD file there.",
        )
    yield from (_check_file(file) for file in files)
    if any(sign.exists() for sign in _NVIDIA_SIGNS) and not any("NVIDIA" in name for name in platforms):
        yield _explain_unused_nvidia(vendors, files)


def _vendors() -> Path:
    if chosen := os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH"):
        return Path(chosen)
    # conda's loader looks inside its environment.
    in_environment = Path(sys.prefix + _SYSTEM_VENDORS)
    return in_environment if in_environment.is_dir() else Path(_SYSTEM_VENDORS)


def _library_named_in(file: Path) -> str:
    """OCL_ICD_VENDORS may also name the library itself."""
    return os.fsdecode(file.read_bytes()).strip() if file.suffix == ".icd" else str(file)


def _check_file(file: Path) -> Finding:
    cure = "Install that driver again, write the library's full path in the file, or delete the file."
    try:
        library = _library_named_in(file)
    except OSError as error:
        return Finding(
            "warning", f"{file} cannot be read: {error.strerror}", "Make it readable by all users."
        )
    if not library or not library.isprintable():
        return Finding("warning", f"{file} does not name a library on one line", cure)
    if problem := _load_problem(library):
        return Finding("warning", f"{file} names {library}, which does not load: {problem}", cure)
    return Finding("ok", f"{file} names {library}")


def _load_problem(library: str) -> str | None:
    try:
        run_python("-c", _LOAD, library)
    except ChildFailed as failure:
        return str(failure)
    return None


def _explain_unused_nvidia(vendors: Path, files: list[Path]) -> Finding:
    if _load_problem(_NVIDIA_LIBRARY):
        return Finding(
            "warning",
            f"an NVIDIA driver is running, but its OpenCL library {_NVIDIA_LIBRARY} does not load",
            "Install the driver's OpenCL package (nvidia-opencl-icd on Debian, libnvidia-compute on Ubuntu)."
            "\nIn a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
        )
    if any("nvidia" in file.name.lower() for file in files):
        return Finding(
            "warning",
            "NVIDIA's OpenCL driver is installed, but offers no device",
            "Check that nvidia-smi lists the GPU, and that CUDA_VISIBLE_DEVICES does not hide it.",
        )
    folder = vendors.parent if vendors.is_file() else vendors
    return Finding(
        "warning",
        "an NVIDIA driver is running, but no ICD file names it, so the GPU is not used",
        f"sudo mkdir -p {folder} && echo {_NVIDIA_LIBRARY} | sudo tee {folder / 'nvidia.icd'}",
    )
