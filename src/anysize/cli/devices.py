"""`anysize devices`: what there is to run on."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich.table import Column

import anysize as az
from anysize.cli.tables import print_table
from anysize.cli.terminal import fail
from anysize.diagnostics.identity import title
from anysize.runtime.devices import Device, driver_of
from anysize.runtime.opencl.probes.capabilities import BYTE_LIMITS, capabilities
from anysize.runtime.setup import missing_runtime_advice
from anysize.sizes import format_size

_FIELDS = ("id", "name", "kind", "platform", "driver", "compute_units")
_LIMITS = ("memory", "max_alloc", "max_group", "fp64", "atomics64", "images")
_HEADINGS = ("Id", "Kind", "Name", "Units", "Memory", "Buffer", "Group", "fp64")


def run(
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Add each driver's limits, extensions and image formats.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")] = False,
) -> None:
    """List the OpenCL devices, best first."""
    found = az.devices()
    if as_json:
        print(json.dumps([_record(device, verbose) for device in found], indent=2))
    elif found:
        columns = (Column(heading, no_wrap=heading != "Name", overflow="fold") for heading in _HEADINGS)
        print_table(columns, map(_row, found))
        for device in found if verbose else ():
            _print_details(device)
    if not found:
        fail(f"no OpenCL device was found. {missing_runtime_advice()}")


def _record(device: Device, verbose: bool) -> dict[str, Any]:
    return {key: getattr(device, key) for key in _FIELDS + _LIMITS} | (_details(device) if verbose else {})


def _details(device: Device) -> dict[str, Any]:
    try:
        return capabilities(driver_of(device), device.images)
    except az.DeviceError as error:  # a GPU that is busy or broken should not hide the other devices
        return {"error": str(error)}


def _row(device: Device) -> list[object]:
    name, sizes = f"{device.name} ({device.platform})", map(format_size, (device.memory, device.max_alloc))
    fp64 = "yes" if device.fp64 else "no"
    return [device.id, device.kind, name, device.compute_units, *sizes, device.max_group, fp64]


def _print_details(device: Device) -> None:
    details = _details(device)
    print(f"\n{title(device)}\n")
    if "error" in details:
        print(details["error"])
        return
    print_table([Column(no_wrap=True), ""], _facts(details), header=False)
    for uses, formats in _uses_by_formats(details["image_formats"]):
        print(f"\nImage formats for {uses}\n")
        print_table(["Order", "Types"], _types_by_order(formats))


def _facts(details: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield from details["versions"].items()
    for name, value in details["limits"].items():
        yield name, format_size(value) if name in BYTE_LIMITS else value
    for kind, sides in details["image_limits"].items():
        yield f"largest {kind} image", ", ".join(f"{name} {side}" for name, side in sides.items())
    if not details["image_limits"]:
        yield "images", "none"
    yield "extensions", "\n".join(details["extensions"])


def _uses_by_formats(listed: dict[str, dict[str, list[str]]]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Most drivers list the same formats for most kinds and accesses, so each distinct list is given once."""
    alike: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for kind, accesses in listed.items():
        for access, formats in accesses.items():
            alike[tuple(formats)][kind].append(access)
    for shared, kinds in alike.items():
        names = (
            kind if len(some) == len(listed[kind]) else f"{kind} ({', '.join(some)})"
            for kind, some in kinds.items()
        )
        yield ", ".join(names), shared


def _types_by_order(formats: tuple[str, ...]) -> list[tuple[str, str]]:
    types = defaultdict(list)
    for order, type in (format.split("/") for format in formats):
        types[order].append(type)
    return [(order, " ".join(names)) for order, names in types.items()] or [("none", "")]
