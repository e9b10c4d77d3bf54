"""The first demo: filter a picture that is too large for the device."""

from pathlib import Path

import numpy as np

import anysize as az
from anysize import ops
from anysize.cli.demo import preview
from anysize.cli.demo.report import say, verdict
from anysize.cli.demo.scene import draw
from anysize.cli.demo.sobel_check import TOLERANCE, count_wrong
from anysize.cli.summary import Summary
from anysize.cli.terminal import progress_bar
from anysize.io import require_memory
from anysize.io.files import saving_picture
from anysize.launch.dispatch import recording
from anysize.runtime.devices import Device
from anysize.sizes import format_size

_MAX_ALLOC, _MEMORY, _MAX_GROUP = "256MiB", "1GiB", 256


def small_device(selector: str | None, max_alloc: int | None, memory: int | None) -> Device:
    return az.device(selector).limited(
        max_alloc=max_alloc or _MAX_ALLOC, memory=memory or _MEMORY, max_group=_MAX_GROUP
    )


def run(size: int = 12000, output: Path = Path("anysize-demo.png")) -> None:
    array_bytes = size * size * np.dtype(np.float32).itemsize
    require_memory(2 * array_bytes, f"a picture of {size}×{size} pixels")
    small = az.device()
    with saving_picture(output) as write:
        say("Picture", f"{size}×{size} float32: {format_size(array_bytes)} in, and as much out")
        say("Limits", f"{format_size(small.max_alloc)} in one buffer, {format_size(small.memory)} in all")
        picture, edges = _draw_and_filter(size)
        with progress_bar() as bar:
            bar.begin("Checking")
            wrong = count_wrong(picture, edges, bar.advance)
        verdict(wrong, edges.size, "pixels", f"NumPy's answer, to {TOLERANCE:g}")
        write(preview.before_and_after(picture, edges))
    say("Wrote", f"{output}: before and after")


def _draw_and_filter(size: int) -> tuple[np.ndarray, np.ndarray]:
    with progress_bar() as bar, az.using(progress=bar.advance):
        bar.begin("Drawing")
        picture = draw(size)
        bar.begin("Filtering")
        with recording() as reports:
            edges = ops.sobel_magnitude(picture)
    summary = Summary.of(reports)
    say("Sobel", f"{summary}, {summary.launch_seconds:.2f} s")
    return picture, edges
