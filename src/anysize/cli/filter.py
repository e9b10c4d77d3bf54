"""`anysize filter`: from one image file to another."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import anysize as az
from anysize.cli.channels import Operation, filter_channels
from anysize.cli.filter_names import CHOICES, parse_filter
from anysize.cli.gray import gray_bytes, gray_layout
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption, chosen_device
from anysize.cli.summary import Summary
from anysize.cli.terminal import Bar, note, progress_bar
from anysize.io import Layout, Picture, create_output, open_pictures, require_memory, written_layouts
from anysize.launch import recording


def run(
    name: Annotated[str, typer.Argument(metavar="FILTER", help=f"One of: {CHOICES}.")],
    source: Annotated[Path, typer.Argument(metavar="IN", readable=False, help="JPEG, PNG, TIFF or .npy.")],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", readable=False, help="Its ending sets the format.")
    ],
    gray: Annotated[bool, typer.Option("--gray", help="Convert to grey first.")] = False,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Filter an image file. Each colour channel is filtered alone, and alpha is copied."""
    operation = parse_filter(name)
    started = time.perf_counter()
    chosen = chosen_device(device, max_alloc, memory)
    with progress_bar() as bar, az.using(chosen, progress=bar.advance), recording() as reports:
        layouts = _filter(operation, source, target, gray, bar)
    summary, seconds = Summary.of(reports), time.perf_counter() - started
    if as_json:
        files = {"input": str(source), "output": str(target), "pages": sum(each.pages for each in layouts)}
        print(json.dumps({**files, **asdict(summary), "seconds": seconds}))
    else:
        print(f"Wrote {target} ({_describe(layouts)}): {summary}, {seconds:.2f} s")


def _filter(operation: Operation, source: Path, target: Path, gray: bool, bar: Bar) -> Sequence[Layout]:
    # The input is closed before the output is renamed, which Windows needs if they are one file.
    with ExitStack() as unfinished, open_pictures(source) as pictures:
        layouts = [picture.layout for picture in pictures]
        results = written_layouts(target, [gray_layout(each) for each in layouts] if gray else layouts)
        require_memory(_peak_bytes(pictures, results, gray), f"{source} ({_describe(layouts)})")
        write = unfinished.enter_context(create_output(target, results))
        arrays = [_filter_picture(operation, *each, bar) for each in zip(pictures, results, strict=True)]
        bar.begin("Writing")
        write(arrays)
    for remark in dict.fromkeys(remark for picture in pictures for remark in picture.notes):
        note(remark)
    return results


def _filter_picture(operation: Operation, picture: Picture, result: Layout, bar: Bar) -> np.ndarray:
    bar.begin("Reading")
    pixels = picture.read()
    bar.begin("Filtering")
    return filter_channels(operation, pixels, picture.layout, result)


def _peak_bytes(pictures: Sequence[Picture], results: Sequence[Layout], gray: bool) -> int:
    """Results are kept until the end; a picture only while it is decoded and filtered."""
    peak = kept = 0
    for picture, result in zip(pictures, results, strict=True):
        filtering = result.nbytes + (gray_bytes(picture.layout) if gray else 0)
        peak = max(peak, kept + picture.layout.nbytes + max(picture.scratch_bytes, filtering))
        kept += result.nbytes
    return peak


def _describe(layouts: Sequence[Layout]) -> str:
    if len(layouts) == 1:
        return str(layouts[0])
    largest = max(layouts, key=lambda layout: layout.rows * layout.columns)
    return f"{sum(layout.pages for layout in layouts)} pages of up to {largest.columns}×{largest.rows} pixels"
