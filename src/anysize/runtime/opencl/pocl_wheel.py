"""Making the PoCL of `pyopencl[pocl]` work on a CPU that is newer than its compiler, such as AMD's Zen 5.

LLVM 14 calls such a CPU "generic", and Clang refuses that name in every build. Later PoCLs then take the name of an
older CPU with the same vectors. This one has no setting for it, so we put that name into its record of the device.
"""

import contextlib
import ctypes
import os
import sys

import pyopencl as cl

_STRANDED = "3.0-rc2", "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"
_UNKNOWN = "generic"
# Of `llvm_cpu` in `struct _cl_device_id`, in that one build of PoCL.
_NAME_OFFSET = 0x280
_POINTER_BYTES = 8


def stand_in_cpu(device: cl.Device) -> str | None:
    """The name under which the device compiles from now on, if not its own. A sub-device inherits it."""
    if (device.driver_version, device.version) != _STRANDED:
        return None
    field, name = device.int_ptr + _NAME_OFFSET, _older_cpu(device)
    if _points_to(field, _UNKNOWN):
        duplicate = ctypes.CDLL(None).strdup  # the driver owns the string, and may free it
        duplicate.restype = ctypes.c_void_p
        ctypes.c_void_p.from_address(field).value = duplicate(name.encode())
    return name if _points_to(field, name) else None


def _older_cpu(device: cl.Device) -> str:
    """The driver does find the CPU's features. These are the CPUs for which its libraries are built."""
    if device.native_vector_width_float == 16:
        return "skylake-avx512"
    has_fma = device.single_fp_config & cl.device_fp_config.FMA
    return "haswell" if device.native_vector_width_float == 8 and has_fma else "x86-64"


def _points_to(field: int, text: str) -> bool:
    """Read through the system, so that another layout gives False and not a crash."""
    with contextlib.suppress(OSError, OverflowError), open("/proc/self/mem", "rb", buffering=0) as memory:
        address = int.from_bytes(os.pread(memory.fileno(), _POINTER_BYTES, field), sys.byteorder)
        return os.pread(memory.fileno(), len(text) + 1, address) == f"{text}\0".encode()
    return False
