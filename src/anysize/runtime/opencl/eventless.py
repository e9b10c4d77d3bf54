"""Enqueueing a kernel without an event. PyOpenCL always asks for one, which is much of a small launch's cost."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pyopencl as cl

from anysize.compiler.ir.call import Shape


@cache
def _entry_point() -> Any:
    """That of the loader which PyOpenCL is linked to. Windows does not search a library's dependencies."""
    return getattr(ctypes.CDLL(cl._cl.__file__), "clEnqueueNDRangeKernel", None)


def enqueuer(
    queue: cl.CommandQueue, kernel: cl.Kernel, sizes: tuple[Shape, Shape]
) -> Callable[[], int] | None:
    """A function that gives OpenCL's status, which is 0 if it enqueued. The caller keeps the queue and the kernel."""
    if not (function := _entry_point()):
        return None
    rank = len(sizes[0])
    handles = [ctypes.c_void_p(each.int_ptr) for each in (queue, kernel)]
    global_size, local_size = ((ctypes.c_size_t * rank)(*each) for each in sizes)
    return partial(function, *handles, rank, None, global_size, local_size, 0, None, None)
