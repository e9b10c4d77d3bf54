"""Allocating device memory. Every refusal shows itself here, before a tile starts, where it can be survived."""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.opencl.drivers import Channel, Driver

_FLAGS = cl.mem_flags
_READ_HOST = _FLAGS.READ_ONLY | _FLAGS.USE_HOST_PTR
_WRITE_HOST = _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR
_ONE_BYTE = np.zeros(1, np.uint8)
# ctypes would take longer to make a type for each length than the driver takes to make the buffer.
_AnyLength = ctypes.c_char * sys.maxsize
_SHORTAGES = {
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
}


def is_shortage(error: BaseException) -> bool:
    if isinstance(error, MemoryError | cl.MemoryError):
        return True
    return isinstance(error, cl.Error) and getattr(error, "code", None) in _SHORTAGES


def wrap(driver: Driver, address: int, nbytes: int, writable: bool) -> cl.Buffer:
    """A buffer that is the host's memory itself. The caller keeps that memory alive."""
    memory: Any = _AnyLength.from_address(address)
    # Intel's runtime copies a read-only buffer that is not aligned to 128 bytes, and never a writable one.
    flags = _WRITE_HOST if writable or (driver.is_intel_cpu and driver.computes_in_place) else _READ_HOST
    return cl.Buffer(driver.context, flags, nbytes, memory)


def constant_buffer(context: cl.Context, contents: bytes) -> cl.Buffer:
    return cl.Buffer(context, _FLAGS.READ_ONLY | _FLAGS.COPY_HOST_PTR, hostbuf=contents)


class Ledger:
    """The buffers of one launch. It holds them to the device's limits, as a driver would."""

    __slots__ = ("_device", "_driver", "_lock", "held", "largest", "peak")

    def __init__(self, device: Device, driver: Driver) -> None:
        self._device, self._driver = device, driver
        self.held = self.peak = self.largest = 0
        self._lock = threading.Lock()

    def charge(self, nbytes: int) -> None:
        with self._lock:
            self._admit(nbytes)
            self.held += nbytes
            self.peak, self.largest = max(self.peak, self.held), max(self.largest, nbytes)

    def _admit(self, nbytes: int) -> None:
        if nbytes > self._device.max_alloc:
            raise AllocationRefused(nbytes, self.held, "invalid buffer size")
        if self.held + nbytes > self._device.memory:
            raise AllocationRefused(nbytes, self.held, "out of device memory")

    def refund(self, nbytes: int) -> None:
        with self._lock:
            self.held -= nbytes

    def wrap(self, address: int, nbytes: int, writable: bool) -> cl.Buffer:
        return self._create(nbytes, lambda: wrap(self._driver, address, nbytes, writable))

    def allocate(self, nbytes: int, channel: Channel) -> cl.Buffer:
        def touched() -> cl.Buffer:
            buffer = cl.Buffer(self._driver.context, _FLAGS.READ_WRITE, nbytes)
            # Drivers allocate at first use, so that is when they refuse.
            cl.enqueue_copy(channel.queue, buffer, _ONE_BYTE)
            return buffer

        return self._create(nbytes, touched)

    def _create(self, nbytes: int, create: Callable[[], cl.Buffer]) -> cl.Buffer:
        self._admit(nbytes)
        try:
            buffer = create()
        except (cl.Error, MemoryError) as error:
            raise self.refusal(error, nbytes) from None
        self.charge(nbytes)
        return buffer

    def refusal(self, error: BaseException, nbytes: int) -> BaseException:
        return AllocationRefused(nbytes, self.held, str(error)) if is_shortage(error) else error
