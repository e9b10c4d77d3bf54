"""The public names but for the ops, which are written with them."""

from anysize import language as _language
from anysize.array.array import Array
from anysize.array.creation import asarray, empty, explain, synchronize, temporary, zeros
from anysize.errors import DeviceError, Error, KernelError, TooLargeError
from anysize.fusion import fuse
from anysize.image import Image
from anysize.io import create, open, save
from anysize.kernels.base import Kernel
from anysize.kernels.c import LocalMemory, opencl_kernel
from anysize.kernels.python import kernel
from anysize.language import *  # noqa: F403
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import device, using
from anysize.runtime.devices import Device, devices

__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Error",
    "Image",
    "Kernel",
    "KernelError",
    "LocalMemory",
    "Plan",
    "Report",
    "TooLargeError",
    "asarray",
    "create",
    "device",
    "devices",
    "empty",
    "explain",
    "fuse",
    "kernel",
    "open",
    "opencl_kernel",
    "save",
    "synchronize",
    "temporary",
    "using",
    "zeros",
]
__all__ += _language.__all__
