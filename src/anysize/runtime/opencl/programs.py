"""Building programs, once for each text and device, in this process or an earlier one."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import cast

import pyopencl as cl

from anysize.compiler.codegen.program import Source
from anysize.errors import DeviceError
from anysize.runtime import disk
from anysize.runtime.devices import Device
from anysize.runtime.opencl import short_header
from anysize.runtime.opencl.drivers import Driver
from anysize.runtime.opencl.internals import BuildFailed as BuildFailed
from anysize.runtime.opencl.internals import build_program, has_known_headers
from anysize.runtime.opencl.per_thread import keep_for_thread
from anysize.runtime.setup import linker_problem, unknown_cpu_problem

# One for each platform, so that a CPU's build does not hold up a GPU's.
_building: dict[str, threading.Lock] = {}
_started: set[str] = set()  # the platforms whose compilers have been started
# Built programs whose binaries are to be saved at exit, with the process that built them and where they go.
_unsaved: list[tuple[int, Path, str, cl.Program]] = []
# The others are left to PoCL's own cache, and to the next process that uses them.
_MOST_SAVED_AT_EXIT = 8


class Built:
    """A program with one kernel."""

    def __init__(self, driver: Driver, program: cl.Program, name: str, key: str) -> None:
        self.key = key
        self.minds_wider_grids = driver.is_older_pocl  # see widest_grids.py
        self._program, self._name, self._device = program, name, driver.device
        self._local = threading.local()
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        self.max_group: int = cast(int, self.kernel.get_work_group_info(query, driver.device))

    @cached_property
    def local_bytes(self) -> int:
        """What the kernel itself declares. Drivers differ on counting arguments, so this asks one that has none."""
        query = cl.kernel_work_group_info.LOCAL_MEM_SIZE
        return cast(int, self.new_kernel().get_work_group_info(query, self._device))

    @property
    def kernel(self) -> cl.Kernel:
        """The calling thread's own: setting a kernel's arguments is not thread-safe."""
        try:
            return self._local.kernel  # type: ignore[no-any-return]
        except AttributeError:
            keep_for_thread(self._local, "kernel", kernel := self.new_kernel())
            return kernel

    def new_kernel(self) -> cl.Kernel:
        return cl.Kernel(self._program, self._name)


def build(device: Device, source: Source) -> Built:
    driver, options = device._driver, ["-w"]
    if source.fastmath:
        options.append("-cl-mad-enable")
    elif driver.dialect.exact_division:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    with _building.setdefault(driver.platform, threading.Lock()):
        return _build(driver, source.text, source.name, " ".join(options), source.has_item_state)


@lru_cache(maxsize=1024)
def _build(driver: Driver, text: str, name: str, options: str, has_item_state: bool) -> Built:
    key = disk.entry_name(driver.device.platform.version, driver.name, driver.driver, options, text)
    if binary := disk.read("programs", key):
        with contextlib.suppress(BuildFailed, cl.Error):
            return Built(driver, from_binary(driver, binary, options), name, key)
    try:
        program = _from_own_source(driver, text, options)
    except BuildFailed as error:
        raise DeviceError(
            f"{driver.name} could not build the kernel:\n{error}\n"
            "If `anysize doctor` passes, this is a fault in anysize: f[grid].source(...) gives the program."
        ) from None
    # PoCL's binary holds a version for groups of any size, which PoCL 7 can take minutes to compile where each
    # item has arrays or barriers. Its own cache serves those programs, a tenth of a second more slowly.
    if not (driver.is_pocl_cpu and has_item_state):
        _save_binary(driver, program, key)
    return Built(driver, program, name, key)


def _save_binary(driver: Driver, program: cl.Program, key: str) -> None:
    """PoCL compiles a program once more to give its binary, for which no launch need wait."""
    if not driver.is_pocl_cpu:
        disk.write(disk.folder("programs"), key, binary_of(program))
    elif len(_unsaved) < _MOST_SAVED_AT_EXIT:
        if not _unsaved:
            atexit.register(save_binaries)
        _unsaved.append((os.getpid(), disk.folder("programs"), key, program))


def save_binaries() -> None:
    while _unsaved:
        owner, folder, key, program = _unsaved.pop(0)
        if os.getpid() == owner:  # a forked child must not call the driver
            disk.write(folder, key, binary_of(program))


def start_compiler(device: Device, kernel: Callable[[], str]) -> None:
    """Let PoCL read its library of functions while the process's first kernel is analysed. Each takes a few tenths
    of a second. If it has met that `kernel` before, it will need no library, and finds this build in its cache."""
    driver = device._driver
    if driver.platform in _started or not has_known_headers(driver.device):
        return
    _started.add(driver.platform)
    options = f"-w -DAZ_BEFORE={disk.entry_name(kernel())}"

    def start() -> None:
        with _building.setdefault(driver.platform, threading.Lock()), contextlib.suppress(Exception):
            _from_own_source(driver, "kernel void start() {}", options)

    with contextlib.suppress(RuntimeError):  # Python is exiting
        threading.Thread(target=start, name="anysize compiler").start()


def _from_own_source(driver: Driver, text: str, options: str) -> cl.Program:
    if has_known_headers(driver.device) and (header := short_header.header_for(text)):
        with contextlib.suppress(BuildFailed):
            return from_source(driver, header + text, f"{options} {short_header.OPTION}")
    return from_source(driver, text, options)


def from_source(driver: Driver, text: str, options: str) -> cl.Program:
    _require_linker(driver)
    if driver.stand_in:  # PoCL's own cache would take all unknown CPUs for the same
        options += f" -DAZ_STAND_IN={driver.stand_in}"
    try:
        return build_program(driver.context, driver.device, text, options)
    except BuildFailed as log:
        if "unknown target CPU" in str(log):
            raise DeviceError(unknown_cpu_problem(driver)) from None
        raise


def from_binary(driver: Driver, binary: bytes, options: str) -> cl.Program:
    _require_linker(driver)
    return build_program(driver.context, driver.device, binary, options)


def binary_of(program: cl.Program) -> bytes:
    return cast(list[bytes], program.get_info(cl.program_info.BINARIES))[0]


def kernel_names(program: cl.Program) -> list[str]:
    return sorted(filter(None, cast(str, program.get_info(cl.program_info.KERNEL_NAMES)).split(";")))


def _require_linker(driver: Driver) -> None:
    if problem := linker_problem(driver):
        raise DeviceError(problem)
