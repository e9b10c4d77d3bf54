"""All that rests on the private parts of PyOpenCL and of PoCL. Each use checks the version that it knows.

With another version of PyOpenCL, or under ANYSIZE_PYOPENCL_INTERNALS=0, its public calls give the same results more
slowly. ANYSIZE_POCL_WORKAROUND=0 leaves PoCL as it is. Both settings are read when anysize is imported.
"""

import contextlib
import ctypes
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.compiler.ir.call import Shape
from anysize.runtime.opencl.cache_folders import require_room_to_compile
from anysize.runtime.setup import POCL

_OLDEST_PYOPENCL, _NEWEST_PYOPENCL = (2025, 1), (2026, 1)
KNOWS_PYOPENCL = _OLDEST_PYOPENCL <= tuple(cl.VERSION[:2]) <= _NEWEST_PYOPENCL
_private: Any = cl._cl if KNOWS_PYOPENCL and os.environ.get("ANYSIZE_PYOPENCL_INTERNALS") != "0" else None

_PATCHES_POCL = os.environ.get("ANYSIZE_POCL_WORKAROUND") != "0"
_KNOWN_POCL = "3.0-rc2", "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"
_UNKNOWN = "generic"
# Of `llvm_cpu` in `struct _cl_device_id`, in that one build of PoCL.
_NAME_OFFSET = 0x280
_POINTER_BYTES = 8


# `set_arg` finds out that an argument is bytes by catching C++ exceptions, which takes 20 µs.
set_bytes: Callable[[cl.Kernel, int, bytes], None] = (
    _private.Kernel._set_arg_buf if _private else cl.Kernel.set_arg
)


def start_upload(queue: cl.CommandQueue, buffer: cl.Buffer, data: np.ndarray) -> cl.Event:
    """`enqueue_copy` takes several times as long to choose the kind of copy as to enqueue it."""
    if _private:
        return _private._enqueue_write_buffer(queue, buffer, data, 0, None, False)  # type: ignore[no-any-return]
    return cl.enqueue_copy(queue, buffer, data, is_blocking=False)


def start_download(queue: cl.CommandQueue, buffer: cl.Buffer, data: np.ndarray) -> cl.Event:
    if _private:
        return _private._enqueue_read_buffer(queue, buffer, data, 0, None, False)  # type: ignore[no-any-return]
    return cl.enqueue_copy(queue, data, buffer, is_blocking=False)


def download(queue: cl.CommandQueue, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
    if _private:
        _private._enqueue_read_buffer(queue, buffer, data, offset, None, True)
    else:
        cl.enqueue_copy(queue, data, buffer, src_offset=offset)


def enqueuer(
    queue: cl.CommandQueue, kernel: cl.Kernel, sizes: tuple[Shape, Shape]
) -> Callable[[], int] | None:
    """A function that enqueues without an event, which is much of a small launch's cost. PyOpenCL always makes one.

    It gives OpenCL's status, which is 0 if it enqueued. The caller keeps the queue and the kernel alive.
    """
    if not (function := _private and _enqueue_entry_point()):
        return None
    rank = len(sizes[0])
    handles = [ctypes.c_void_p(each.int_ptr) for each in (queue, kernel)]
    global_size, local_size = ((ctypes.c_size_t * rank)(*each) for each in sizes)
    return partial(function, *handles, rank, None, global_size, local_size, 0, None, None)


@cache
def _enqueue_entry_point() -> Any:
    """That of the loader which PyOpenCL is linked to. Windows does not search a library's dependencies."""
    return getattr(ctypes.CDLL(_private.__file__), "clEnqueueNDRangeKernel", None)


def image_from(
    queue: cl.CommandQueue,
    buffer: cl.Buffer,
    format: cl.ImageFormat,
    descriptor: cl.ImageDescriptor,
    sides: Shape,
) -> cl.Image:
    """A read-only copy of the buffer's pixels. `enqueue_copy` refuses one-dimensional images."""
    if _private:
        image = cl.Image(queue.context, cl.mem_flags.READ_ONLY, format, desc=descriptor)
        _private._enqueue_copy_buffer_to_image(queue, buffer, image, 0, (0, 0, 0), sides)
        return image
    pixels = np.empty(buffer.size, np.uint8)
    cl.enqueue_copy(queue, pixels, buffer)
    flags: Any = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    return cl.Image(queue.context, flags, format, hostbuf=pixels, desc=descriptor)


class BuildFailed(Exception):
    """Holds the driver's log."""


def build_program(context: cl.Context, device: cl.Device, code: str | bytes, options: str) -> cl.Program:
    """From a source text or a binary.

    `Program.build` adds options of its own, such as a folder of headers whose path PoCL 3 splits at any space. It also
    warns of the log that NVIDIA always gives, which cannot be silenced for one thread alone.
    """
    if device.platform.name == POCL:
        require_room_to_compile()
    given: Any = (code,) if isinstance(code, str) else ([device], [code])
    program = None
    try:
        if _private:
            program = _private._Program(context, *given)
            program._build(options.encode(), [device])
            return cl.Program(program)
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            built: cl.Program = cl.Program(context, *given).build([options], [device], cache_dir=False)  # type: ignore[arg-type]
            return built
    except cl.Error as error:
        log = program and isinstance(code, str) and program.get_build_info(device, cl.program_build_info.LOG)
        raise BuildFailed(str(log or "").strip() or str(error)) from None


def has_known_headers(device: cl.Device) -> bool:
    """Whether it is the one PoCL for whose headers `short_header` may stand in."""
    return _PATCHES_POCL and (device.driver_version, device.platform.name) == (_KNOWN_POCL[0], POCL)


def stand_in_cpu(device: cl.Device) -> str | None:
    """The name under which the device compiles from now on, if not its own. A sub-device inherits it.

    The PoCL of `pyopencl[pocl]` has LLVM 14, which calls a newer CPU such as AMD's Zen 5 "generic", and Clang refuses
    that name in every build. Later PoCLs take the name of an older CPU with the same vectors. This one has no setting
    for it, so we put that name into its record of the device.
    """
    if not _PATCHES_POCL or (device.driver_version, device.version) != _KNOWN_POCL:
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
