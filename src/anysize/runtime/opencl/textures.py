"""A tile's window as an image of the device's, for its sampler."""

from functools import cache
from typing import Any

import pyopencl as cl

from anysize.compiler.analysis.footprint import lengths
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Texture
from anysize.plan.windows import Window
from anysize.runtime.devices import Device
from anysize.runtime.opencl.drivers import Driver
from anysize.runtime.opencl.internals import image_from

# PoCL 3 lists these, but reads a lone half as if it were a byte.
_WRONG_ON_POCL = {(order, cl.channel_type.HALF_FLOAT) for order in (cl.channel_order.R, cl.channel_order.A)}


def image_sides(device: Device, texture: Texture) -> Shape:
    """The largest such image that the device has, in NumPy's order. Empty if it has none."""
    assert device._hardware
    if not device.images or (texture.order, texture.type) not in _formats(device._hardware, texture.kind):
        return ()
    most = device._hardware.device
    return {
        "1d": (most.image2d_max_width,),
        "1d_array": (most.image_max_array_size, most.image2d_max_width),
        "2d": (most.image2d_max_height, most.image2d_max_width),
        "2d_array": (most.image_max_array_size, most.image2d_max_height, most.image2d_max_width),
        "3d": (most.image3d_max_depth, most.image3d_max_height, most.image3d_max_width),
    }[texture.kind]


@cache
def _formats(driver: Driver, kind: str) -> set[tuple[int, int]]:
    if driver.is_pocl_cpu and driver.root is not driver:  # PoCL 3 crashes copying into a sub-device's image
        return set()
    if (
        kind == "1d_array" and "NVIDIA" in driver.platform
    ):  # which refuses to copy a buffer into several layers
        return set()
    listed = cl.get_supported_image_formats(driver.context, cl.mem_flags.READ_ONLY, _image_type(kind))
    formats = {(format.channel_order, format.channel_data_type) for format in listed}
    return formats - _WRONG_ON_POCL if driver.is_pocl_cpu else formats


def _image_type(kind: str) -> Any:
    return getattr(cl.mem_object_type, f"IMAGE{kind.upper()}")


def image_of(queue: cl.CommandQueue, texture: Texture, window: Window, buffer: cl.Buffer | None) -> cl.Image:
    """The device copies the packed window into it, ahead of whatever is enqueued next."""
    *held, words = lengths(window.region) if window.region else (0,)
    # A tile that holds no whole pixel never reaches the sampler, but the kernel must still be given an image.
    is_sampled = words == texture.words
    sides: Any = (*(held[::-1] if is_sampled else ()), 1, 1, 1)[:3]
    descriptor = cl.ImageDescriptor()
    descriptor.image_type = _image_type(texture.kind)
    descriptor.shape = sides
    descriptor.array_size = sides[1 if texture.kind == "1d_array" else 2]
    descriptor.pitches = 0, 0
    descriptor.num_mip_levels = descriptor.num_samples = 0
    descriptor.buffer = None
    format = cl.ImageFormat(texture.order, texture.type)
    if not is_sampled:
        return cl.Image(queue.context, cl.mem_flags.READ_ONLY, format, desc=descriptor)
    assert buffer
    return image_from(queue, buffer, format, descriptor, sides)
