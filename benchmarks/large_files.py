"""Sobel from one tiled TIFF to another, each in a process of its own: time and peak resident memory.

The files go in the temporary folder, which needs 11 GB. Set TMPDIR to choose the disk.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
import zarr
from harness import Scoreboard, show_time, sized
from scipy import ndimage

import anysize as az

TILE, SAMPLE, SAMPLES = 256, 700, 24
# What `vips sobel IN OUT[tile,bigtiff]` does. The wheel of libvips has no command.
VIPS = """
import sys, pyvips
image = pyvips.Image.new_from_file(sys.argv[1]).sobel()
image.tiffsave(sys.argv[2], tile=True, tile_width=256, tile_height=256, bigtiff=True)
"""
# A child's peak starts from its parent's, so a small process stands between this one and each command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Figures(NamedTuple):
    seconds: float
    peak: float


def cpu_rows(board: Scoreboard) -> None:
    side = sized(60000, 6000)
    tenth = round(side / math.sqrt(10))
    with tempfile.TemporaryDirectory() as folder:
        least, small, large = (_compare(Path(folder), n) for n in (2 * TILE, tenth, side))
    work = f"Sobel, {side}² uint8 tiled TIFF, file to file"
    ours, theirs = large
    board.faster(work, ours.seconds, "libvips", theirs.seconds, 1.0, nbytes=2 * side**2)
    board.row(f"{work}: memory", _mib(ours), "libvips", _mib(theirs), "", "< 1 GiB", ours.peak < 2**30)
    # Starting the process and the driver takes as long at any size.
    start, before = least[0].seconds, small[0]
    growth = (ours.seconds - start) / (before.seconds - start)
    times = show_time(ours.seconds), f"{tenth}²", show_time(before.seconds)
    board.row("ten times the pixels: time", *times, f"{growth:.1f}× after the start", "≤ 12×", growth <= 12)
    swelling = ours.peak / before.peak
    peaks = _mib(ours), f"{tenth}²", _mib(before)
    board.row("ten times the pixels: memory", *peaks, f"{swelling:.2f}×", "≤ 1.2×", swelling <= 1.2)


def _mib(figures: Figures) -> str:
    return f"{figures.peak / 2**20:.0f} MiB"


def _compare(folder: Path, side: int) -> tuple[Figures, Figures]:
    """Ours, then libvips's. They take turns, after a round that fills the caches."""
    source, target = folder / "in.tif", folder / "out.tif"
    tifffile.imwrite(
        source, _tiles(side), shape=(side, side), dtype=np.uint8, tile=(TILE, TILE), bigtiff=True
    )
    ours = ["-m", "anysize", "filter", "--device", az.device().id, "sobel"]
    rounds = [
        [_run([*command, source, target], target) for command in (["-c", VIPS], ours)]
        for _ in range(1 + sized(3, 1))
    ]
    _check(source, target, side)
    theirs, own = (
        Figures(statistics.median(run.seconds for run in runs), max(run.peak for run in runs))
        for runs in zip(*rounds[1:], strict=True)
    )
    return own, theirs


def _tiles(side: int) -> Iterator[np.ndarray]:
    """Faint noise, so that few results saturate, and no two neighbours alike."""
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 48, (4 * TILE, 4 * TILE), np.uint8)
    for y, x in rng.integers(0, 3 * TILE, (math.ceil(side / TILE) ** 2, 2)):
        yield noise[y : y + TILE, x : x + TILE]


def _run(arguments: list, target: Path) -> Figures:
    target.unlink(missing_ok=True)
    os.sync()  # or this run would wait for the last one's output to reach the disk
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *arguments])
    return Figures(time.perf_counter() - started, int(peak))


def _check(source: Path, target: Path, side: int) -> None:
    """libvips computes another norm, so SciPy is the judge: at the corners, and at random places."""
    size = min(SAMPLE, side)
    corners = [(y, x) for y in (0, side - size) for x in (0, side - size)]
    places = np.random.default_rng(1).integers(0, side - size + 1, (SAMPLES, 2)).tolist()
    with tifffile.imread(source, aszarr=True) as before, tifffile.imread(target, aszarr=True) as after:
        picture, result = zarr.open(before, mode="r"), zarr.open(after, mode="r")
        for y, x in corners + places:
            top, left = max(y - 1, 0), max(x - 1, 0)
            part = picture[top : y + size + 1, left : x + size + 1].astype(float)
            edges = np.hypot(ndimage.sobel(part, 0), ndimage.sobel(part, 1))[y - top :, x - left :]
            expected = np.rint(edges[:size, :size]).clip(0, 255)
            assert np.array_equal(result[y : y + size, x : x + size], expected)
