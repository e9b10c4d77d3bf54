"""Write a kernel once; run it on arrays of any size, on any OpenCL device.

The names here and in `anysize.ops` are public. Every other module is private.
"""

from anysize import language as _language
from anysize.array.creation import asarray, empty, synchronize, temporary, zeros
from anysize.c_kernel import LocalMemory, opencl_kernel
from anysize.errors import DeviceError, Error, KernelError, TooLargeError
from anysize.fusion import fuse
from anysize.image import Image
from anysize.io import create, open
from anysize.language import *  # noqa: F403
from anysize.python_kernel import kernel
from anysize.runtime.choice import device, using
from anysize.runtime.devices import devices

# Last, since the ops are written with the names above.
from anysize import ops  # isort: skip

__all__ = [
    "DeviceError",
    "Error",
    "Image",
    "KernelError",
    "LocalMemory",
    "TooLargeError",
    "asarray",
    "create",
    "device",
    "devices",
    "empty",
    "fuse",
    "kernel",
    "open",
    "opencl_kernel",
    "ops",
    "synchronize",
    "temporary",
    "using",
    "zeros",
]
__all__ += _language.__all__
