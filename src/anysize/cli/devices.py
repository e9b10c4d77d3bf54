"""`anysize devices`: what there is to run on."""

import json
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

import anysize as az
from anysize.cli.terminal import fail
from anysize.runtime.devices import Device
from anysize.runtime.setup import missing_runtime_advice
from anysize.sizes import format_size

_FIELDS = ("id", "name", "kind", "platform", "driver", "compute_units")
_LIMITS = ("memory", "max_alloc", "max_group", "fp64", "images")
_HEADINGS = ("Id", "Kind", "Name", "Units", "Memory", "Buffer", "Group", "fp64")
_UNWRAPPED = 1000  # columns: a pipe has no width, and a device should stay on one line for grep


def run(
    as_json: Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")] = False,
) -> None:
    """List the OpenCL devices, best first."""
    found = az.devices()
    if as_json:
        print(
            json.dumps([{key: getattr(each, key) for key in _FIELDS + _LIMITS} for each in found], indent=2)
        )
    elif found:
        Console(markup=False, width=None if Console().is_terminal else _UNWRAPPED).print(_table(found))
    if not found:
        fail(f"no OpenCL device was found. {missing_runtime_advice()}")


def _table(found: list[Device]) -> Table:
    columns = (Column(heading, no_wrap=heading != "Name", overflow="fold") for heading in _HEADINGS)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for device in found:
        table.add_row(
            device.id,
            device.kind,
            f"{device.name} ({device.platform})",
            str(device.compute_units),
            format_size(device.memory),
            format_size(device.max_alloc),
            str(device.max_group),
            "yes" if device.fp64 else "no",
        )
    return table
