"""Asking a driver about images: its limits, its formats, and what it says of one that it has just created."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.errors import DeviceError
from anysize.runtime.opencl.drivers import Driver
from anysize.runtime.opencl.memory import is_shortage
from anysize.runtime.opencl.probes import image_rules
from anysize.runtime.opencl.probes.image_rules import Answers, Case, Format

QUERIES = (
    *("format", "element_size", "row_pitch", "slice_pitch", "width", "height", "depth", "array_size"),
    *("buffer", "num_mip_levels", "num_samples"),
)
_FLAGS = cl.mem_flags
_HOST_FLAGS = {
    "none": 0,
    "copy": _FLAGS.COPY_HOST_PTR,
    "use": _FLAGS.USE_HOST_PTR,
    "allocate": _FLAGS.ALLOC_HOST_PTR,
    "allocate_copy": _FLAGS.ALLOC_HOST_PTR | _FLAGS.COPY_HOST_PTR,
}
_PAGE = 4096


class NotCreated(Exception):
    def __init__(self, status: str, for_want_of_memory: bool) -> None:
        super().__init__(status, for_want_of_memory)
        self.status, self.for_want_of_memory = status, for_want_of_memory


class ImageQueries:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def limits(self, kind: str) -> tuple[int, ...]:
        """The largest value of each of the kind's dimensions."""
        device = self._driver.device
        if kind == "3d":
            return device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
        most = {
            "width": device.image_max_buffer_size if kind == "1d_buffer" else device.image2d_max_width,
            "height": device.image2d_max_height,
            "array_size": device.image_max_array_size,
        }
        return tuple(most[name] for name in image_rules.DIMENSIONS[kind])

    def formats(self, kind: str, access: str) -> list[Format]:
        try:
            listed = cl.get_supported_image_formats(
                self._driver.context, _access_flag(access), _image_type(kind)
            )
        except cl.Error as error:
            raise DeviceError(f"the driver lists no {kind} {access} formats: {status_of(error)}") from None
        return list(dict.fromkeys(map(_named, listed)))

    def answers(self, case: Case) -> Answers:
        """Create the image, and make every query of it."""
        data = _host_data(case)  # a local, since it must outlive the image that uses it
        with ExitStack() as created:
            try:
                image, buffer = self._create(case, data, created)
            except cl.Error as error:
                raise NotCreated(status_of(error), is_shortage(error)) from None
            return {query: _answer(image, query, buffer) for query in QUERIES}

    def _create(self, case: Case, data: Any, created: ExitStack) -> tuple[cl.Image, cl.Buffer | None]:
        kind, format, access, host = case.combination
        context, flags, buffer = self._driver.context, _access_flag(access) | _HOST_FLAGS[host], None
        if kind == "1d_buffer":
            # Such an image may have no host pointer of its own. It inherits that of its buffer.
            buffer = cl.Buffer(context, flags, case.nbytes, data)
            created.callback(buffer.release)
            flags, data = _access_flag(access), None
        image = cl.Image(
            context, flags, cl.ImageFormat(*format.codes), hostbuf=data, desc=_descriptor(case, buffer)
        )
        created.callback(image.release)
        return image, buffer


def status_of(error: cl.Error) -> str:
    names: Any = cl.status_code
    return f"CL_{names.to_string(error.code, 'ERROR_%d')}"


def _access_flag(access: str) -> Any:
    return getattr(_FLAGS, access.upper())


def _image_type(kind: str) -> Any:
    return getattr(cl.mem_object_type, f"IMAGE{kind.upper()}")


def _named(format: cl.ImageFormat) -> Format:
    return Format.of_codes(format.channel_order, format.channel_data_type)


def _host_data(case: Case) -> np.ndarray | None:
    """Zeros that start on a page, which suits every driver. The system backs them only if they are written."""
    if case.combination.host not in image_rules.HOSTS_WITH_DATA:
        return None
    memory = np.zeros(case.nbytes + _PAGE, np.uint8)
    return memory[-memory.ctypes.data % _PAGE :][: case.nbytes]


def _descriptor(case: Case, buffer: cl.Buffer | None) -> cl.ImageDescriptor:
    sides, descriptor = case.dimensions, cl.ImageDescriptor()
    descriptor.image_type = _image_type(case.combination.kind)
    descriptor.shape = sides["width"], sides["height"], sides["depth"]
    descriptor.array_size = sides["array_size"]  # after the shape, which sets it too
    descriptor.pitches = case.row_pitch, case.slice_pitch
    descriptor.num_mip_levels = descriptor.num_samples = 0
    descriptor.buffer = buffer
    return descriptor


def _answer(image: cl.Image, query: str, buffer: cl.Buffer | None) -> int | str:
    try:
        answer: Any = image.get_image_info(getattr(cl.image_info, query.upper()))
    except cl.Error as error:
        return status_of(error)
    if query == "format":
        return str(_named(answer))
    if query != "buffer":
        return int(answer)
    if answer is None:
        return image_rules.NO_BUFFER
    is_its_own = buffer is not None and answer.int_ptr == buffer.int_ptr
    return image_rules.ITS_BUFFER if is_its_own else image_rules.ANOTHER_BUFFER
