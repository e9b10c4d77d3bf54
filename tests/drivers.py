"""What the tests may expect of the driver that they run on."""

from functools import cache

import pyopencl as cl


def is_vectorised(device):
    """Whether its kernels get vector code of anysize's own."""
    return (device._hardware.is_pocl_cpu or device._hardware.is_intel_cpu) and not device.staged


@cache
def plain_context(device):
    """Kept for good: on Intel's runtime, a queue does not keep its context alive."""
    return cl.Context([device._hardware.device])
