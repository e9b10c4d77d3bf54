"""`anysize filter`: from one image file to another, or from many to a folder."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import anysize as az
from anysize.cli.batch import batch_outputs, is_batch
from anysize.cli.filter_file import describe, filter_file
from anysize.cli.filter_names import choices, parse_chain
from anysize.cli.filter_settings import Settings
from anysize.cli.options import (
    DeviceOption,
    HostMemoryOption,
    LayoutOption,
    MaxAllocOption,
    MemoryOption,
    axis_letters,
    chosen_devices,
)
from anysize.cli.summary import Summary
from anysize.cli.terminal import counted, fail, note, progress_bar, report_error
from anysize.files.errors import failing_to
from anysize.launch.dispatch import recording


def run(
    name: Annotated[
        str, typer.Argument(metavar="FILTER", help=f"{choices()}. Several, with commas, run in turn.")
    ],
    sources: Annotated[list[str], typer.Argument(metavar="IN...", help="Any file that az.open reads.")],
    target: Annotated[
        str, typer.Argument(metavar="OUT", help="Its ending sets the format. For several inputs, a folder.")
    ],
    axes: Annotated[str, typer.Option(help="Those to filter along: zyx filters a volume as a whole.")] = "yx",
    layout: LayoutOption = None,
    array: Annotated[str | None, typer.Option(help="Only this variable, dataset, series or level.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")] = False,
    gray: Annotated[bool, typer.Option("--gray", help="Convert to grey first.")] = False,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
    host_memory: HostMemoryOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on a killed run to .npy or Zarr.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Filter image files of any size. Each channel is filtered alone, and the result keeps their meaning."""
    axes, layout = axis_letters("--axes", axes), layout and axis_letters("--layout", layout, "yx")
    settings = Settings(parse_chain(name), axes, layout, array, gray, resume, overwrite)
    paths = [Path(each) for each in sources]
    outputs = batch_outputs(paths, Path(target)) if is_batch(sources, target) else None
    with az.using(chosen_devices(device, max_alloc, memory), host_memory=host_memory):
        if outputs is None:
            _filter_and_report(settings, paths[0], Path(target), as_json)
            return
        with failing_to("make the folder", Path(target)):
            Path(target).mkdir(exist_ok=True)
        _filter_batch(settings, paths, outputs, as_json)


def _filter_batch(
    settings: Settings, sources: Sequence[Path], targets: Sequence[Path], as_json: bool
) -> None:
    failures = 0
    for source, target in zip(sources, targets, strict=True):
        try:
            _filter_and_report(settings, source, target, as_json, about=f"{source}: ")
        except (az.Error, MemoryError) as error:
            message = str(error) or "out of memory"
            report_error(message if str(source) in message else f"{source}: {message}")
            if as_json:
                print(json.dumps({"input": str(source), "output": None, "error": message}), flush=True)
            failures += 1
    if failures:
        fail(f"{failures:,} of {counted(len(sources), 'file')} failed")


def _filter_and_report(
    settings: Settings, source: Path, target: Path, as_json: bool, about: str = ""
) -> None:
    started = time.perf_counter()
    with progress_bar() as bar, az.using(progress=bar.advance), recording() as reports:
        layouts, notes = filter_file(settings, source, target, bar)
    for remark in notes:
        note(about + remark)
    summary, seconds = Summary.of(reports), time.perf_counter() - started
    if as_json:
        files = {"input": str(source), "output": str(target), "pages": sum(each.pages for each in layouts)}
        print(json.dumps({**files, **asdict(summary), "seconds": seconds}), flush=True)
    else:
        print(f"Wrote {target} ({describe(layouts)}): {summary}, {seconds:.2f} s", flush=True)
