"""A queue that times commands by the device's own clock, and the buffers of one benchmark."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.errors import DeviceError
from anysize.runtime.devices import Device
from anysize.runtime.opencl import programs

WIDTHS = (1, 2, 3, 4, 8, 16)
# Every GPU allows it, and a CPU gains nothing from more.
_MOST_GROUP = 256
_LEAST_RUNS, _MOST_RUNS = 3, 50


class WrongResult(DeviceError):
    def __init__(self, device: Device, work: str) -> None:
        super().__init__(f"{device.name} gave a wrong result for {work}, so its timings cannot be trusted")


class Bench:
    def __init__(self, device: Device) -> None:
        assert device._hardware
        self.device, self.driver = device, device._hardware
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self.driver.context, self.driver.device, profiling)
        self.group = power_of_two_within(min(_MOST_GROUP, device.max_group, self.driver.max_group_along[0]))
        self.shares_host_memory = self.driver.kind == "cpu" or bool(self.driver.device.host_unified_memory)

    def buffer(self, nbytes: int, flags: int = 0) -> cl.Buffer:
        return cl.Buffer(self.driver.context, cl.mem_flags.READ_WRITE | flags, nbytes)

    def kernels(self, text: str) -> dict[str, cl.Kernel]:
        """Built as a user's own program would be: with no option that changes the code."""
        try:
            program = programs.from_source(self.driver, text, "-w")
        except programs.BuildFailed as log:
            raise DeviceError(f"{self.device.name} could not build the benchmark:\n{log}") from None
        return {kernel.function_name: kernel for kernel in program.all_kernels()}

    def group_for(self, kernel: cl.Kernel) -> int:
        limit: Any = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.driver.device)
        return min(self.group, power_of_two_within(limit))

    def launch(self, kernel: cl.Kernel, items: int, *arguments: Any) -> cl.Event:
        """`items` is a multiple of `self.group`."""
        kernel.set_args(*arguments)
        return cl.enqueue_nd_range_kernel(self.queue, kernel, (items,), (self.group_for(kernel),))

    def fill(self, buffer: cl.Buffer, nbytes: int, word: int) -> None:
        cl.enqueue_fill_buffer(self.queue, buffer, np.full(1, word, np.uint32), 0, nbytes).wait()

    def read(self, buffer: cl.Buffer, dtype: Any, start: int, count: int) -> np.ndarray:
        values = np.empty(count, dtype)
        cl.enqueue_copy(self.queue, values, buffer, src_offset=start * values.itemsize)
        return values


@contextmanager
def bench_on(device: Device) -> Iterator[Bench]:
    try:
        bench = Bench(device)
        try:
            yield bench
        finally:
            bench.queue.finish()
    except cl.Error as error:
        raise DeviceError(f"{device.name} failed during the benchmark: {error}") from None


def seconds_of(event: cl.Event) -> float:
    event.wait()
    return max(event.profile.end - event.profile.start, 1) * 1e-9


def median_seconds(enqueue: Callable[[], cl.Event], budget: float) -> float:
    """Of as many runs as fit the budget. The first does not count, since drivers compile and allocate in it."""
    enqueue().wait()
    times: list[float] = []
    while len(times) < _LEAST_RUNS or (len(times) < _MOST_RUNS and sum(times) < budget):
        times.append(seconds_of(enqueue()))
    return statistics.median(times)


def vector_type(scalar: str, width: int) -> str:
    return scalar + str(width) * (width > 1)


def lanes_in_memory(width: int) -> int:
    """A vector of three takes the room of four."""
    return 4 if width == 3 else width


def power_of_two_within(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)
