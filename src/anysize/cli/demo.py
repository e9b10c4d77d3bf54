"""`anysize demo`: filter a picture that is too large for the device, and check the answer."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import anysize as az
from anysize import ops
from anysize.cli import demo_preview
from anysize.cli.demo_check import TOLERANCE, count_wrong
from anysize.cli.demo_scene import draw
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption
from anysize.cli.summary import Summary
from anysize.cli.terminal import fail, progress_bar
from anysize.io import create_output, require_memory
from anysize.launch import recording
from anysize.runtime.devices import Device
from anysize.sizes import format_size

_MAX_ALLOC, _MEMORY, _MAX_GROUP = "256MiB", "1GiB", 256


def run(
    size: Annotated[int, typer.Option(min=1, max=2**24, help="The picture's width and height.")] = 12000,
    output: Annotated[
        Path, typer.Option("--output", "-o", readable=False, help="Where the before-and-after picture goes.")
    ] = Path("anysize-demo.png"),
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
) -> None:
    """Find the edges in a large picture, with 256 MiB for a buffer and 1 GiB in all, and check each pixel."""
    array_bytes = size * size * np.dtype(np.float32).itemsize
    require_memory(2 * array_bytes, f"a picture of {size}×{size} pixels")
    small = az.device(device).limited(
        max_alloc=max_alloc or _MAX_ALLOC, memory=memory or _MEMORY, max_group=_MAX_GROUP
    )
    with create_output(output, [demo_preview.LAYOUT]) as write:
        _say("Picture", f"{size}×{size} float32: {format_size(array_bytes)} in, and as much out")
        _say("Limits", f"{format_size(small.max_alloc)} in one buffer, {format_size(small.memory)} in all")
        picture, edges = _draw_and_filter(size, small)
        _check(picture, edges)
        write([demo_preview.before_and_after(picture, edges)])
    _say("Wrote", f"{output}: before and after")


def _draw_and_filter(size: int, device: Device) -> tuple[np.ndarray, np.ndarray]:
    with progress_bar() as bar, az.using(device, progress=bar.advance):
        bar.begin("Drawing")
        picture = draw(size)
        bar.begin("Filtering")
        with recording() as reports:
            edges = ops.sobel_magnitude(picture)
    summary = Summary.of(reports)
    _say("Sobel", f"{summary}, {summary.launch_seconds:.2f} s")
    return picture, edges


def _check(picture: np.ndarray, edges: np.ndarray) -> None:
    with progress_bar() as bar:
        bar.begin("Checking")
        wrong = count_wrong(picture, edges, bar.advance)
    if wrong:
        fail(f"{wrong:,} of {edges.size:,} pixels differ from NumPy's answer. Run `anysize doctor`")
    _say("Checked", f"all {edges.size:,} pixels match NumPy's answer, to {TOLERANCE:g}")


def _say(label: str, text: str) -> None:
    print(f"{label:9}{text}", flush=True)
