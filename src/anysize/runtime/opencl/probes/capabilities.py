"""All that a driver says of a device: versions, limits, extensions and image formats."""

from contextlib import suppress
from typing import Any

import pyopencl as cl

from anysize.runtime.opencl.drivers import Driver
from anysize.runtime.opencl.probes.image_queries import ImageQueries
from anysize.runtime.opencl.probes.image_rules import ACCESSES, DIMENSIONS

_VERSIONS = ("vendor", "version", "opencl_c_version", "driver_version", "profile")
# As the specification names them, less CL_DEVICE_.
BYTE_LIMITS = (
    *("global_mem_size", "max_mem_alloc_size", "global_mem_cache_size", "global_mem_cacheline_size"),
    *("local_mem_size", "max_constant_buffer_size", "max_parameter_size"),
)
_OTHER_LIMITS = (
    *("max_compute_units", "max_clock_frequency", "max_work_group_size", "max_work_item_sizes"),
    *("max_constant_args", "address_bits", "mem_base_addr_align", "host_unified_memory"),
    *("native_vector_width_float", "native_vector_width_double", "partition_max_sub_devices"),
    "profiling_timer_resolution",
)
_IMAGE_LIMITS = ("max_read_image_args", "max_write_image_args", "max_samplers")


def capabilities(driver: Driver, with_images: bool) -> dict[str, Any]:
    images = ImageQueries(driver)
    return {
        "versions": {name: text.strip() for name, text in _reported(driver, _VERSIONS).items()},
        "limits": _reported(driver, BYTE_LIMITS + _OTHER_LIMITS + _IMAGE_LIMITS * with_images),
        "extensions": sorted(driver.extensions),
        "image_limits": {
            kind: dict(zip(names, images.limits(kind), strict=True))
            for kind, names in DIMENSIONS.items()
            if with_images
        },
        "image_formats": {
            kind: {access: [str(each) for each in images.formats(kind, access)] for access in ACCESSES}
            for kind in DIMENSIONS
            if with_images
        },
    }


def _reported(driver: Driver, names: tuple[str, ...]) -> dict[str, Any]:
    answers = {}
    for name in names:
        with suppress(cl.LogicError):  # older drivers do not know every query
            answers[name] = driver.device.get_info(getattr(cl.device_info, name.upper()))
    return answers
