"""Devices as users see them: listed, chosen by a selector, and given lower limits."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from numbers import Integral
from typing import Any

from anysize.compiler.codegen.expressions import EXTENDED_ATOMICS, WIDE_ATOMICS
from anysize.errors import DeviceError
from anysize.runtime.budget import Budget
from anysize.runtime.capabilities import Capabilities
from anysize.runtime.opencl import partition
from anysize.runtime.opencl.drivers import KINDS, Driver, drivers
from anysize.runtime.setup import missing_runtime_advice
from anysize.sizes import format_size, parse_size

# Drivers count memory that they and the display already use.
_USABLE_SHARE = 0.9
_UNLIMITED = 2**62
_FLAGS = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}
_LIMITS: dict[str, Any] = {
    "max_alloc": parse_size,
    "memory": parse_size,
    "max_group": int,
    **dict.fromkeys(("fp64", "atomics64", "images", "staged"), lambda value: _FLAGS[value.lower()]),
}
_IMAGE_EXTENSIONS = ("cl_khr_3d_image_writes", "cl_khr_image2d_from_buffer")
_FP64_EXTENSIONS = ("cl_khr_fp64", "cl_amd_fp64")


@dataclass(frozen=True, repr=False)
class Device:
    """An OpenCL device, or the reference interpreter, with the limits that launches on it keep to.

    `az.device` and `az.devices` give these.

    Attributes
    ----------
    name, platform : str
        The names that the driver gives to the device and to itself.
    id : str
        The selector "platform:device", by number. A sub-device adds its compute units, as in "0:0/2-3".
    kind : str
        "gpu", "accelerator", "cpu" or "python".
    driver : str
        The driver's version.
    compute_units : int
        The number of its cores or multiprocessors.
    memory, max_alloc : int
        The bytes that it holds in all, and in one buffer.
    max_group : int
        The number of work items in its largest work-group.
    fp64, atomics64, images : bool
        Whether it has float64, atomic updates of 64-bit elements, and images of its own.
    staged : bool
        Whether data is copied to it and back.
    """

    name: str
    id: str
    kind: str
    platform: str
    driver: str
    compute_units: int
    memory: int
    max_alloc: int
    max_group: int
    fp64: bool
    atomics64: bool
    images: bool
    staged: bool
    _hardware: Driver | None = field(default=None)

    def limited(
        self,
        *,
        max_alloc: int | str | None = None,
        memory: int | str | None = None,
        max_group: int | None = None,
        fp64: bool | None = None,
        atomics64: bool | None = None,
        images: bool | None = None,
        staged: bool | None = None,
    ) -> Device:
        """The same device with lower limits, which it enforces as a driver would. No limit is ever raised.

        Parameters
        ----------
        max_alloc, memory : int or str, optional
            The size of the largest buffer, and of all buffers together, in bytes or as in "256MiB".
        max_group : int, optional
            The number of work items in the largest work-group.
        fp64, atomics64, images : bool, optional
            False takes away float64, 64-bit atomics, or images.
        staged : bool, optional
            True makes a CPU copy data in and out, and lay out its work items, as a GPU does.

        Examples
        --------
        ```python
        assert az.device().limited(max_alloc="4KiB").max_alloc == 4096
        ```
        """
        if max_group is not None and (
            isinstance(max_group, bool) or not isinstance(max_group, Integral) or max_group < 1
        ):
            raise ValueError(f"max_group must be a positive whole number, not {max_group!r}")
        least_memory = self.memory if memory is None else min(self.memory, parse_size(memory))
        least_alloc = self.max_alloc if max_alloc is None else min(self.max_alloc, parse_size(max_alloc))
        limited = replace(
            self,
            memory=least_memory,
            max_alloc=min(least_alloc, least_memory),
            max_group=min(self.max_group, int(max_group or self.max_group)),
            fp64=self.fp64 and (fp64 is None or bool(fp64)),
            atomics64=self.atomics64 and (atomics64 is None or bool(atomics64)),
            images=self.images and (images is None or bool(images)),
            staged=self.staged or bool(staged),
        )
        return _shared(limited)

    def split(
        self, *, equally: int | None = None, counts: Iterable[int] | None = None, by: str | None = None
    ) -> list[Device]:
        """Divide a CPU into sub-devices, which have its limits and share its memory. Give one of the parameters.

        Parameters
        ----------
        equally : int
            Make as many as fit, of this many compute units each.
        counts : iterable of int
            Make one for each of these numbers of compute units.
        by : str
            With "numa", make one for each NUMA node.
        """
        properties = partition.request(equally, counts, by)
        if self._hardware is None:
            raise DeviceError('the interpreter cannot be split.\nSplit a device such as az.device("cpu").')
        return [self._on(part) for part in partition.split(self._hardware, properties)]

    def _on(self, hardware: Driver) -> Device:
        """These limits on another part of the same device, or on the whole of it."""
        names = {"name": hardware.title, "id": hardware.id, "compute_units": hardware.compute_units}
        return _shared(replace(self, _hardware=hardware, **names))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        if self._hardware is None:
            return "<the reference interpreter>"
        limits = f"{format_size(self.memory)}, {format_size(self.max_alloc)} in a buffer"
        limits += f", groups of {self.max_group}{', staged' * self.staged}"
        return f"<{self.kind} {self.id} {self.name}: {limits}>"

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.id, self.memory, self.max_alloc, self.max_group, self.fp64, self.staged))

    @property
    def _driver(self) -> Driver:
        """For the runtime alone."""
        assert self._hardware, "the interpreter has no driver"
        return self._hardware

    @cached_property
    def _capabilities(self) -> Capabilities:
        driver = self._driver
        return Capabilities(
            replace(
                driver.dialect, fp64=self.fp64, wide_atomics=driver.dialect.wide_atomics * self.atomics64
            ),
            driver.device.max_work_group_size,
            driver.max_group_along,
            driver.device.local_mem_size,
            driver.streams,
            has_watchdog=driver.has_watchdog,
            computes_in_place=driver.computes_in_place,
            cache_bytes=driver.device.global_mem_cache_size,
        )

    @cached_property
    def _wants_short_items(self) -> bool:
        """As a GPU does, where a CPU gains from long loops."""
        return self.staged or bool(self._hardware and self._hardware.dialect.cuts_loops)

    @cached_property
    def _budget(self) -> Budget:
        assert self._hardware
        if self._hardware.parent:
            return self._on(self._hardware.root)._budget
        usable = int(self._hardware.device.global_mem_size * _USABLE_SHARE)
        return Budget(self.max_alloc, min(self.memory, usable))

    @property
    def _lowered(self) -> dict[str, object]:
        """The limits that are not the hardware's own."""
        assert self._hardware
        full = _describe(self._hardware)
        return {name: getattr(self, name) for name in _LIMITS if getattr(self, name) != getattr(full, name)}

    @cached_property
    def _macros(self) -> tuple[tuple[str, str], ...]:
        """What the device's compiler defines for OpenCL C."""
        hardware = self._hardware
        extensions = set(hardware.extensions if hardware else _FP64_EXTENSIONS[:1])
        extensions -= {*(() if self.fp64 else _FP64_EXTENSIONS), *(() if self.images else _IMAGE_EXTENSIONS)}
        extensions -= set() if self.atomics64 else {WIDE_ATOMICS, EXTENDED_ATOMICS}
        flags = [*sorted(extensions), "__ENDIAN_LITTLE__", *["__IMAGE_SUPPORT__"] * self.images]
        version = hardware.opencl_version if hardware else 120
        return (("__OPENCL_VERSION__", str(version)), *((flag, "1") for flag in flags))


INTERPRETER = Device(
    "python", "python", "python", "anysize", "", 1, _UNLIMITED, _UNLIMITED, 2**20, True, True, False, False
)


@lru_cache(maxsize=256)
def _shared(device: Device) -> Device:
    """One object for equal devices, so that they share a budget."""
    return device


@cache
def _describe(hardware: Driver) -> Device:
    reported = hardware.device
    return _shared(
        Device(
            hardware.name,
            hardware.id,
            hardware.kind,
            hardware.platform,
            hardware.driver,
            hardware.compute_units,
            reported.global_mem_size,
            reported.max_mem_alloc_size,
            reported.max_work_group_size,
            not hardware.extensions.isdisjoint(_FP64_EXTENSIONS),
            WIDE_ATOMICS in hardware.extensions,
            bool(reported.image_support),
            hardware.kind != "cpu",
            hardware,
        )
    )


def devices() -> list[Device]:
    """Every OpenCL device, best first, under the limits in ANYSIZE_LIMITS."""
    limits = _parse_limits(os.environ.get("ANYSIZE_LIMITS", ""))
    return [_describe(hardware).limited(**limits) for hardware in drivers()]


def select(selector: str) -> Device:
    """The first of the comma-separated choices that is present. An empty selector takes the best device."""
    choices = [choice.strip().lower() for choice in selector.split(",") if choice.strip()] or [""]
    for choice in choices:
        if choice == "python":
            return INTERPRETER
        if choice == "all":
            raise DeviceError(
                '"all" is several devices, where one is needed.\nPass it to az.using by itself.'
            )
        if part := partition.made(choice):
            return select(part.root.id)._on(part)
        if found := next((device for device in devices() if _matches(device, choice)), None):
            return found
    present = devices()
    if not present:
        wanted = f"no device matches {selector!r}: " if selector else ""
        raise DeviceError(f"{wanted}no OpenCL runtime was found.\n{missing_runtime_advice()}")
    listing = "".join(
        f"\n  {device.id}  {device.kind}  {device.name} ({device.platform})" for device in present
    )
    raise DeviceError(
        f'no device matches {selector!r}. This machine has:{listing}\nand "python", the interpreter.'
    )


def _matches(device: Device, choice: str) -> bool:
    if choice in KINDS:
        return device.kind == choice
    if re.fullmatch(r"\d+:\d+", choice):
        return device.id == choice
    return choice in device.name.lower() or choice in device.platform.lower()


def _parse_limits(text: str) -> dict[str, Any]:
    limits = {}
    for item in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        try:
            limits[name.lower()] = _LIMITS[name.lower()](value)
            INTERPRETER.limited(**limits)
        except (KeyError, ValueError):
            raise DeviceError(
                f"ANYSIZE_LIMITS has {item.strip()!r}, which is not a limit. Write such as "
                f"max_alloc=256MiB,memory=1GiB,max_group=256,staged=1; the names are {', '.join(_LIMITS)}."
            ) from None
    return limits


def driver_of(device: Device) -> Driver:
    """For what asks a driver directly: the probes, and a program that is built as it is written."""
    if device._hardware is None:
        raise DeviceError(
            "the interpreter has no OpenCL driver. Choose one of `anysize devices` with --device."
        )
    return device._hardware
