"""Running a program that the driver built from the user's own text: one launch, on copies of whole arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.compiler.ir.call import Shape
from anysize.errors import DeviceError, TooLargeError
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.opencl.memory import Ledger
from anysize.runtime.opencl.programs import Built
from anysize.sizes import format_size


@dataclass(eq=False, slots=True)
class Memory:
    """What one or more of the pointers point at."""

    name: str
    array: np.ndarray  # flat and contiguous
    is_written: bool


# Memory, a value's bytes, a count of bytes of local memory, or a null pointer.
Argument = Memory | bytes | int | None


def run_as_written(
    device: Device, built: Built, grid: Shape, group: Shape, arguments: Sequence[Argument]
) -> None:
    """`grid` and `group` are in C's order."""
    assert device._hardware
    channel, kernel = device._hardware.channel, built.kernel
    memories = dict.fromkeys(each for each in arguments if isinstance(each, Memory))
    with device._budget.reserving(sum(memory.array.nbytes for memory in memories)):
        try:
            buffers = _upload(device, list(memories))
            for position, value in enumerate(arguments):
                kernel.set_arg(position, _for_driver(value, buffers))
            cl.enqueue_nd_range_kernel(channel.queue, kernel, grid, group)
            channel.finish(may_be_long=True)
            _download(channel.queue, {each: buffer for each, buffer in buffers.items() if each.is_written})
        except cl.Error as error:
            raise DeviceError(f"{device.name} could not run '{kernel.function_name}': {error}") from None
        finally:
            channel.abandon()


def _upload(device: Device, memories: Sequence[Memory]) -> dict[Memory, cl.Buffer]:
    """Even to a CPU: the kernel may cast a pointer to a vector, which needs more alignment than NumPy gives."""
    assert device._hardware
    ledger, channel, buffers = Ledger(device, device._hardware), device._hardware.channel, {}
    for memory in memories:
        try:
            buffers[memory] = ledger.allocate(max(memory.array.nbytes, 1), channel)
        except AllocationRefused as refusal:
            raise TooLargeError(
                f"{device.name} refused {format_size(refusal.requested)} for '{memory.name}' ({refusal}), and "
                "this kernel cannot be cut into tiles.\nFree some of its memory, or use another device."
            ) from None
        if memory.array.size:
            cl.enqueue_copy(channel.queue, buffers[memory], _native(memory.array))
    return buffers


def _download(queue: cl.CommandQueue, buffers: dict[Memory, cl.Buffer]) -> None:
    # The read-only come first, so that a refusal leaves every array as it was.
    for memory in sorted(buffers, key=lambda each: each.array.flags.writeable):
        array = memory.array
        if not array.size:
            continue
        is_direct = array.flags.writeable and array.dtype.isnative
        result = array if is_direct else np.empty_like(_native(array))
        cl.enqueue_copy(queue, result, buffers[memory])
        if is_direct or np.array_equal(result.view(np.uint8), _native(array).view(np.uint8)):
            continue
        if not array.flags.writeable:
            raise ValueError(f"the kernel writes to '{memory.name}', which is read-only")
        array[:] = result


def _native(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, array.dtype.newbyteorder("="))


def _for_driver(value: Argument, buffers: dict[Memory, cl.Buffer]) -> Any:
    if isinstance(value, Memory):
        return buffers[value]
    return cl.LocalMemory(value) if isinstance(value, int) else value
