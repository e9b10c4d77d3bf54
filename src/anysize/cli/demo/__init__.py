"""`anysize demo`: run an operation on the chosen device and limits, check the answer and print the time."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import anysize as az
from anysize.cli.demo import arrays, cells, eigenvalues, fission, fluid, options, overlay, paths, sobel
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption, chosen_device

# A demo's parameters are the options that it takes, with their defaults.
_DEMOS: dict[str, Callable[..., None]] = {
    "sobel": sobel.run,
    "cells": cells.run,
    "scan": arrays.scan,
    "transpose": arrays.transpose,
    "box": arrays.box,
    "paths": paths.run,
    "eigenvalues": eigenvalues.run,
    "options": options.run,
    "fluid": fluid.run,
    "overlay": overlay.run,
    "fission": fission.run,
}


def run(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help=f"One of: {', '.join(_DEMOS)}.")] = "sobel",
    size: Annotated[
        int | None, typer.Option(min=1, max=2**40, help="The length of a side, or how many elements.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, max=2**30, help="options, fluid, fission: how many steps.")
    ] = None,
    input: Annotated[
        Path | None, typer.Option("--input", "-i", readable=False, help="options: a CSV file to price.")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(readable=False, help="fluid: a picture whose dark parts are obstacles.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", readable=False, help="sobel, cells, options, fluid, fission: the file to write."
        ),
    ] = None,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
) -> None:
    """Run an operation, check its answer and print its time.

    With no NAME: find the edges in a large picture, with 256 MiB for a buffer and 1 GiB in all.
    """
    if name not in _DEMOS:
        raise typer.BadParameter(f"there is no demo {name!r}. Choose from: {', '.join(_DEMOS)}")
    offered = {"size": size, "steps": steps, "input": input, "mask": mask, "output": output}
    given = {option: value for option, value in offered.items() if value is not None}
    for option in given:
        takers = [each for each, demo in _DEMOS.items() if option in inspect.signature(demo).parameters]
        if name not in takers:
            raise typer.BadParameter(f"--{option} is not for the demo {name}, only for: {', '.join(takers)}")
    choose = sobel.small_device if name == "sobel" else chosen_device
    with az.using(choose(device, max_alloc, memory)):
        _DEMOS[name](**given)
