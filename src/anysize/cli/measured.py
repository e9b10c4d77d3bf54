"""What the commands that ask a driver directly have in common."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

import typer

import anysize as az
from anysize.cli.options import chosen_device
from anysize.runtime.devices import Device, driver_of
from anysize.runtime.opencl.drivers import Driver

JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]


def real_device(selector: str | None, max_alloc: int | None, memory: int | None) -> tuple[Device, Driver]:
    device = chosen_device(selector, max_alloc, memory) or az.device()
    return device, driver_of(device)


def only(name: str, choices: Iterable[str]) -> Any:
    return typer.Option(f"--{name}", metavar=name.upper(), help=f"Only these, of: {', '.join(choices)}.")


def picked(option: str, given: Sequence[str] | None, choices: Collection[str]) -> list[str]:
    """The choices that a repeated or comma-separated option names, in their own order. With none, all of them."""
    words = [word.strip().lower().replace("-", "_") for text in given or () for word in text.split(",")]
    if unknown := [word for word in words if word not in (*choices, "all")]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(choices)}", param_hint=option)
    return [choice for choice in choices if choice in words or "all" in words or not words]
