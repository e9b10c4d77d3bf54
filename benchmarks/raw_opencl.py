"""Hand-written OpenCL through plain PyOpenCL, on the CPU device that anysize is using."""

from collections.abc import Callable

import numpy as np
import pyopencl as cl

import anysize as az


class RawProgram:
    def __init__(self, text: str) -> None:
        platform, number = map(int, az.device().id.split(":"))
        # On Intel's runtime, a queue does not keep its context alive.
        self._context = cl.Context([cl.get_platforms()[platform].get_devices()[number]])
        self._queue = cl.CommandQueue(self._context)
        self._program = cl.Program(self._queue.context, text).build()

    def launch(self, name: str, grid: tuple, group: tuple | None, *args: object) -> Callable[[], object]:
        """What runs the kernel in the arrays' own memory, and waits. Scalars are NumPy's."""
        kernel, queue = cl.Kernel(self._program, name), self._queue
        kernel.set_scalar_arg_dtypes([None if isinstance(arg, np.ndarray) else type(arg) for arg in args])
        values = [
            cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=arg)
            if isinstance(arg, np.ndarray)
            else arg
            for arg in args
        ]
        return lambda: kernel(queue, grid, group, *values).wait()
