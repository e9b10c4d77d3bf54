"""Running a source with plain PyOpenCL, and comparing anysize with that."""

from functools import cache
from pathlib import Path

import numpy as np
import pyopencl as cl
from drivers import plain_context

import anysize as az

KERNELS = Path(__file__).parent / "kernels"


@cache
def _queue():
    return cl.CommandQueue(plain_context(az.device("cpu")))


@cache
def _program(file):
    # anysize never fuses a multiplication with an addition unless asked to.
    return cl.Program(
        _queue().context, "#pragma OPENCL FP_CONTRACT OFF\n" + (KERNELS / file).read_text()
    ).build()


@cache
def kernel(file, name):
    return az.opencl_kernel(KERNELS / file, name)


def copies(args):
    return [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]


def run_plain(file, name, grid, group, args):
    """The arguments after the kernel has run on copies of them."""
    queue, results, passed = _queue(), copies(args), []
    for arg in results:
        if isinstance(arg, np.ndarray):
            passed.append(cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=arg))
        else:
            passed.append(cl.LocalMemory(arg.nbytes) if isinstance(arg, az.LocalMemory) else arg)
    cl.Kernel(_program(file), name)(queue, grid, group, *passed)
    for result, buffer in zip(results, passed, strict=True):
        if isinstance(result, np.ndarray):
            cl.enqueue_copy(queue, result, buffer)
    return results


def run_ours(file, name, grid, group, args, device):
    results = copies(args)
    launch = kernel(file, name)[grid]
    with az.using(device):
        report = (launch.with_group(group) if group else launch)(*results)
    return results, report


def assert_same_bits(found, expected):
    for position, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(_bits(ours), _bits(theirs), f"argument {position}")


def _bits(array):
    if array.dtype.kind != "f":
        return array
    return np.where(np.isnan(array), np.nan, array).view(f"u{array.itemsize}")  # any NaN is as good
