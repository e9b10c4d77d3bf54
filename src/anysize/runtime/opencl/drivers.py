"""The OpenCL devices that the machine really has, each with its context and each thread's queue."""

import contextlib
import os
import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from anysize.compiler.codegen.expressions import EXTENDED_ATOMICS, WIDE_ATOMICS
from anysize.compiler.codegen.program import Dialect
from anysize.compiler.codegen.statements import FAULT_WORDS
from anysize.errors import DeviceError
from anysize.runtime.opencl import waiting
from anysize.runtime.opencl.cache_folders import redirect_other_caches
from anysize.runtime.opencl.internals import download, stand_in_cpu
from anysize.runtime.opencl.per_thread import keep_for_thread
from anysize.runtime.opencl.runtimes import missing_vendors_as_empty
from anysize.runtime.setup import POCL
from anysize.runtime.threads import host_threads

Buffer: TypeAlias = cl.Buffer
DriverError: TypeAlias = cl.Error

KINDS = {"gpu": cl.device_type.GPU, "accelerator": cl.device_type.ACCELERATOR, "cpu": cl.device_type.CPU}

# A GPU may be listed by one of these too, beside its maker's own driver, whose compiler is the better.
_LAYERED = ("rusticl", "Clover", "OpenCLOn12", "clvk", POCL)

_discovery = threading.Lock()
_is_forked = False


class Driver:
    """One device as its driver reports it."""

    def __init__(self, device: cl.Device, id: str, twin: int = 1) -> None:
        self.device, self.id = device, id
        self.twin = twin  # counts the devices of one name under one driver
        self.name, self.platform = device.name.strip(), device.platform.name.strip()
        # The CPU for which it compiles, if it does not know this one. Binaries for another may not run here.
        self.stand_in = stand_in_cpu(device)
        self.driver = device.driver_version.strip() + (f" as {self.stand_in}" if self.stand_in else "")
        # A simulator such as Oclgrind claims every type; it runs on the CPU.
        self.kind = next((kind for kind in reversed(KINDS) if device.type & KINDS[kind]), "accelerator")
        self.extensions = frozenset(device.extensions.split())
        self.max_group_along = tuple(device.max_work_item_sizes)
        self.compute_units = device.max_compute_units
        self.is_pocl_cpu = self.platform == POCL and self.kind == "cpu"
        self.is_older_pocl = self.is_pocl_cpu and bool(re.match(r"[0-5]\.", self.driver))
        self.is_intel_cpu = self.platform.startswith("Intel") and self.kind == "cpu"
        # Oclgrind aborts if two of its queues run at once, and rusticl's have lost each other's atomic updates.
        self.streams = 1 if self.platform in ("Oclgrind", "rusticl") else host_threads()
        self.title = self.name  # as users see it, which tells sub-devices apart
        self.parent: Driver | None = None
        self.first_unit = 0
        self.has_long_launch = False  # among those that nothing has waited for
        # Guards the resident arrays and the queued launches of the whole device. Sub-devices use their root's.
        self.resident_lock = threading.RLock()
        self._lock = threading.Lock()
        self._context: cl.Context | None = None
        self._local = threading.local()

    def part(self, device: cl.Device, id: str, label: str, first_unit: int) -> "Driver":
        """One of this device's sub-devices."""
        part = Driver(device, id)
        part.title, part.parent, part.first_unit = f"{self.name} ({label})", self, first_unit
        return part

    @property
    def root(self) -> "Driver":
        return self.parent.root if self.parent else self

    @property
    def context(self) -> cl.Context:
        with self._lock:
            if self._context is None:
                try:
                    self._context = cl.Context([self.device])
                except cl.Error as error:
                    raise DeviceError(
                        f"{self.name} cannot be opened: {error}\nRun `anysize doctor`."
                    ) from None
            return self._context

    @property
    def channel(self) -> "Channel":
        """The calling thread's own queue."""
        try:
            return self._local.channel  # type: ignore[no-any-return]
        except AttributeError:
            keep_for_thread(self._local, "channel", channel := Channel(self))
            return channel

    @cached_property
    def computes_in_place(self) -> bool:
        """Whether a buffer is the very memory that it wraps, so that a result needs no mapping to be seen."""
        return self.is_pocl_cpu or (self.is_intel_cpu and self._shares_unaligned_memory())

    def _shares_unaligned_memory(self) -> bool:
        """OpenCL promises nothing here, so we look whether a buffer sees what the host changes behind its back."""
        memory, seen = np.zeros(4096, np.uint8)[1:], np.zeros(1, np.uint8)
        buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
        for value in (1, 2):  # a driver that copies may do so at the first use
            memory[0] = value
            self.channel.download(buffer, 0, seen)
        return bool(seen[0] == memory[0])

    @cached_property
    def dialect(self) -> Dialect:
        fp64 = "cl_khr_fp64" if "cl_khr_fp64" in self.extensions else "cl_amd_fp64"
        is_recent_pocl = self.is_pocl_cpu and not self.is_older_pocl
        is_x86 = self.is_intel_cpu or (self.is_pocl_cpu and "x86_64" in self.device.version)
        has_avx512 = is_x86 and self.device.native_vector_width_float == 16
        is_exact = bool(self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        return Dialect(
            self.is_pocl_cpu or self.is_intel_cpu,
            self.device.max_parameter_size,
            fp64,
            is_recent_pocl,
            has_avx512,
            exact_division=is_exact,
            reorders_floats=self.kind != "gpu" and self.platform.startswith("Intel"),
            ptx=self.platform.startswith("NVIDIA") and self.device.compute_capability_major_nv >= 7,
            has_cpu_target=not self.is_intel_cpu,
            most_lanes=64 if self.is_intel_cpu else 256,
            cuts_loops=self.name.startswith("llvmpipe"),
            hides_widening=self.platform == "rusticl",
            wide_atomics=tuple(each for each in (WIDE_ATOMICS, EXTENDED_ATOMICS) if each in self.extensions),
        )

    @cached_property
    def has_watchdog(self) -> bool:
        """Whether the system may kill a long kernel to keep a display alive. Only NVIDIA's driver says."""
        if "cl_nv_device_attribute_query" in self.extensions:
            return bool(self.device.kernel_exec_timeout_nv)
        return self.kind == "gpu"

    @cached_property
    def pci_address(self) -> tuple[int, int] | None:
        """A GPU's bus and device numbers, where its driver tells them."""
        with contextlib.suppress(cl.Error):
            if "cl_nv_device_attribute_query" in self.extensions:
                return self.device.pci_bus_id_nv, self.device.pci_slot_id_nv >> 3
            if "cl_amd_device_attribute_query" in self.extensions:
                return self.device.topology_amd.bus, self.device.topology_amd.device
        return None

    @property
    def model(self) -> str:
        """The name, without the marks and the notes in brackets in which drivers differ."""
        return re.sub(r"\(.*?\)|\[.*?\]|^Mesa|\s", "", self.name).lower()

    @cached_property
    def opencl_version(self) -> int:
        """As `__OPENCL_VERSION__` gives it."""
        match = re.search(r"(\d+)\.(\d+)", self.device.version)
        return int(match[1]) * 100 + int(match[2]) * 10 if match else 120


class _QueueOfMesa(cl.CommandQueue):
    def finish(self) -> None:
        """In rusticl 22.3, `clFinish` does not wait for commands that have been flushed already."""
        cl.enqueue_marker(self).wait()


class Channel:
    """A queue, and the buffer in which the kernels on it report a failed check."""

    def __init__(self, driver: Driver, timed: bool = False) -> None:
        self._driver, self._context = driver, driver.context
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        kind = _QueueOfMesa if driver.platform == "rusticl" else cl.CommandQueue
        # PoCL lists a sub-device's parent in its context, so the default would be the whole device.
        self.queue = kind(self._context, driver.device, properties)
        self._faults: cl.Buffer | None = None
        self.launches: deque[cl.Event] = deque()  # whose outcome has not been looked at
        self._looking = threading.Lock()

    def fault_buffer(self) -> cl.Buffer:
        if self._faults is None:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            self._faults = cl.Buffer(self._context, flags, hostbuf=np.zeros(FAULT_WORDS, np.int64))
        return self._faults

    def finish(self, may_be_long: bool, by_a_read: bool = False) -> None:
        """Wait for the queue. With `by_a_read`, a short wait is left to the blocking read that follows."""
        if may_be_long or self._driver.has_long_launch:  # behind which a quick kernel waits for its turn
            waiting.finish(self.queue, polls=self._driver.kind == "gpu")
        elif not by_a_read:
            self.queue.finish()
        self._check_launches()

    def _check_launches(self) -> None:
        """A wait for the queue succeeds even if a kernel was aborted. Only the status of its event tells."""
        with self._looking:
            while self.launches and (status := self.launches[0].command_execution_status) <= 0:
                self.launches.popleft()
                if status:
                    raise DeviceError(
                        f"{self._driver.name} aborted a kernel, with the status {status}.\nRun `anysize doctor`."
                    )

    def take_fault(self) -> list[int] | None:
        """Wait for the queue. If a check failed, give its number and values."""
        report = np.empty(FAULT_WORDS, np.int64)
        self.download(self.fault_buffer(), 0, report)
        self._check_launches()
        if not report[0]:
            return None
        self._faults = None
        return [int(word) for word in report]

    def abandon(self) -> None:
        """After an error: the device must be done with the host's memory before that can be freed."""
        self._faults = None
        waiting.outlast_queue(self.queue)
        self.launches.clear()

    def upload(self, buffer: cl.Buffer, offset: int, data: np.ndarray) -> None:
        cl.enqueue_copy(self.queue, buffer, data, dst_offset=offset)

    def download(self, buffer: cl.Buffer, offset: int, out: np.ndarray) -> None:
        download(self.queue, buffer, offset, out)

    def enqueue_copy(self, target: cl.Buffer, source: cl.Buffer) -> None:
        cl.enqueue_copy(self.queue, target, source)

    def enqueue_zeros(self, buffer: cl.Buffer) -> None:
        cl.enqueue_fill_buffer(self.queue, buffer, np.zeros(1, np.uint32), 0, buffer.size)

    @contextlib.contextmanager
    def mapped(self, buffers: Iterable[cl.Buffer], to_write: bool) -> Iterator[None]:
        """A driver may work on a copy of the host's memory, which mapping brings into step with it."""
        flags = cl.map_flags.WRITE_INVALIDATE_REGION if to_write else cl.map_flags.READ
        mappings = (
            [] if self._driver.computes_in_place else [self.map(buffer, flags).base for buffer in buffers]
        )
        try:
            yield
        finally:
            for mapping in mappings:
                mapping.release(self.queue).wait()

    def map(self, buffer: cl.Buffer, flags: Any) -> Any:
        """The buffer's bytes as an array, whose `base` is the mapping."""
        mapped: Any = cl.enqueue_map_buffer(self.queue, buffer, flags, 0, (buffer.size,), np.dtype(np.uint8))
        return mapped[0]


def drivers() -> tuple[Driver, ...]:
    """Best first: GPUs, with discrete ones before those that share the host's memory; then by runtime and size."""
    refuse_if_forked()
    with _discovery:
        return _discover()


def refuse_if_forked() -> None:
    if _is_forked:
        raise DeviceError(
            "OpenCL was in use before this process was forked, and its drivers do not survive a fork.\n"
            'Start processes with "spawn": multiprocessing.get_context("spawn").'
        )


@cache
def _discover() -> tuple[Driver, ...]:
    redirect_other_caches()
    found: dict[tuple, Driver] = {}
    with missing_vendors_as_empty():
        platforms = _listed(cl.get_platforms)
    for p, platform in enumerate(platforms):
        twins: Counter[str] = Counter()
        for d, device in enumerate(_listed(platform.get_devices)):
            # One driver may be installed twice. Two GPUs of one model, under one driver, are two devices.
            twins[device.name] += 1
            if device.available and device.compiler_available:
                key = platform.name, platform.version, device.name, twins[device.name]
                found.setdefault(key, Driver(device, f"{p}:{d}", twins[device.name]))
    if found and hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    return tuple(sorted(found.values(), key=rank))


def rank(driver: Driver) -> tuple:
    """Runtimes count units as they like: Mesa's claims 8 on two cores. So those that are known to be fast lead."""
    kind, is_shared = list(KINDS).index(driver.kind), bool(driver.device.host_unified_memory)
    if driver.kind == "cpu":
        return kind, not driver.is_pocl_cpu, not driver.is_intel_cpu, -driver.compute_units
    return kind, is_shared, driver.platform in _LAYERED, -driver.compute_units


def _listed(query: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    """OpenCL reports an empty list as an error."""
    try:
        return query()
    except cl.Error:
        return []


def _note_fork() -> None:
    global _is_forked
    _is_forked = True
