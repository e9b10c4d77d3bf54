"""Splitting a device's compute units into sub-devices."""

import threading
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import pyopencl as cl

from anysize.errors import DeviceError
from anysize.runtime.opencl.drivers import Driver, refuse_if_forked

_WAY = cl.device_partition_property
_WAY_NAMES: dict[int, str] = {
    _WAY.EQUALLY: "equally=",
    _WAY.BY_COUNTS: "counts=",
    _WAY.BY_AFFINITY_DOMAIN: 'by="numa"',
}

# By id. Splitting again gives the same objects, and so the same builds. They are never released, since PoCL's
# threads look at a sub-device for a while after its last command.
_made: dict[str, Driver] = {}
_making = threading.Lock()


def request(equally: Any, counts: Any, by: Any) -> list[int]:
    """OpenCL's properties for the arguments of `split`."""
    if [equally is None, counts is None, by is None].count(False) != 1:
        raise TypeError('split takes exactly one of equally=2, counts=[1, 3] and by="numa"')
    if equally is not None:
        if not _is_count(equally):
            raise ValueError(f"equally is the compute units in each part, from 1 up; not {equally!r}")
        return [_WAY.EQUALLY, int(equally)]
    if counts is not None:
        sizes = list(counts) if isinstance(counts, Iterable) else []
        if not sizes or not all(map(_is_count, sizes)):
            raise ValueError(f"counts lists the compute units in each part, such as [1, 3]; not {counts!r}")
        return [_WAY.BY_COUNTS, *map(int, sizes), _WAY.BY_COUNTS_LIST_END]
    if not isinstance(by, str) or by.strip().lower() != "numa":
        raise ValueError(f'by takes only "numa", not {by!r}')
    return [_WAY.BY_AFFINITY_DOMAIN, cl.device_affinity_domain.NUMA]


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def split(driver: Driver, properties: list[int]) -> list[Driver]:
    refuse_if_forked()
    _check(driver, properties)
    with _making:
        try:
            devices = driver.device.create_sub_devices(properties)  # type: ignore[arg-type]
        except cl.Error as error:
            raise DeviceError(f"{driver.title} could not be split that way: {error}") from None
        parts, first = [], driver.first_unit
        for number, device in enumerate(devices):
            last = first + device.max_compute_units - 1
            if properties[0] == _WAY.BY_AFFINITY_DOMAIN:
                id, label = f"{driver.id}/numa{number}", f"NUMA node {number}"
            elif last == first:
                id, label = f"{driver.root.id}/{first}", f"unit {first}"
            else:
                id, label = f"{driver.root.id}/{first}-{last}", f"units {first}-{last}"
            if id not in _made:
                _made[id] = driver.part(device, id, label, first)
            parts.append(_made[id])
            first = last + 1
        return parts


def _check(driver: Driver, properties: list[int]) -> None:
    way, *sizes = properties
    offered = _ways(driver)
    if way not in offered:
        others = " or ".join(_WAY_NAMES[other] for other in offered)
        raise DeviceError(
            f"{driver.title} cannot be split with {_WAY_NAMES[way]}: its driver, {driver.platform}, "
            + (
                f"does not offer that.\nUse {others}."
                if others
                else "offers no way to split it.\nUse it whole."
            )
        )
    if way != _WAY.BY_AFFINITY_DOMAIN and sum(sizes) > driver.compute_units:
        raise DeviceError(
            f"{driver.title} has {driver.compute_units} compute units, and this split needs {sum(sizes)}.\n"
            "Ask for fewer."
        )


def _ways(driver: Driver) -> list[int]:
    if driver.opencl_version < 120:
        return []
    device: Any = driver.device  # PyOpenCL gives lists, where its annotations say otherwise
    listed = set(device.partition_properties)
    if not any(domains & cl.device_affinity_domain.NUMA for domains in device.partition_affinity_domain):
        listed.discard(_WAY.BY_AFFINITY_DOMAIN)
    return [way for way in _WAY_NAMES if way in listed]


def made(id: str) -> Driver | None:
    """The sub-device with this id, if a split has given it."""
    return _made.get(id)
