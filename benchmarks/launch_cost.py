"""What a launch costs beyond its kernel: when repeated, when first made, and in memory."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Scoreboard, medians, show_time
from raw_opencl import RawProgram

import anysize as az

FIRST_CALL = """
import time, numpy as np, anysize as az
from workloads import edges
src = np.zeros(640 * 480, np.int32)
dst = src.copy()
started = time.perf_counter()
edges[src.size](src, dst, 640, 480)
print(time.perf_counter() - started)
"""

PEAK_MEMORY = """
import resource, numpy as np, anysize as az
from workloads import SMALL_GPU, float_picture
image = float_picture()
with az.using(az.device().limited(**SMALL_GPU)):
    result = az.ops.sobel_magnitude(image)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - image.nbytes - result.nbytes)
"""


@az.kernel
def scale(src, dst, factor):
    i = az.index()
    dst[i] = factor * src[i]


def in_new_process(script: str, cache: str) -> float:
    """The driver's own cache moves too, so that an empty folder means that nothing is cached."""
    env = os.environ | {"ANYSIZE_CACHE": cache, "POCL_CACHE_DIR": f"{cache}/pocl", "ANYSIZE_DEVICE": "cpu"}
    # A child's peak memory starts from its parent's, so a small process stands between.
    relay = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"]
    command = [*relay, sys.executable, "-c", script]
    return float(subprocess.check_output(command, cwd=Path(__file__).parent, env=env))


def repeated_launch(board: Scoreboard) -> None:
    src = np.arange(64, dtype=np.float32)
    ours, theirs = np.zeros_like(src), np.zeros_like(src)
    text = "kernel void scale(global float *a, global float *b, float f) { int i = get_global_id(0); b[i] = f * a[i]; }"
    runs = {
        "ours": lambda: scale[64](src, ours, 2.5),
        "raw": RawProgram(text).launch("scale", (64,), None, src, theirs, np.float32(2.5)),
    }
    times = medians(runs, 5000)
    assert np.array_equal(ours, theirs) and ours[2] == 5
    more = times["ours"] - times["raw"]
    figures = show_time(times["ours"]), "raw PyOpenCL", show_time(times["raw"]), f"{show_time(more)} more"
    board.row("a repeated tiny launch", *figures, "≤ 40 µs more", more <= 40e-6)


def first_calls(board: Scoreboard) -> None:
    cold, warm = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(in_new_process(FIRST_CALL, cache))
            warm.append(in_new_process(FIRST_CALL, cache))
    board.under("first call of edges, nothing cached", statistics.median(cold), 0.8)
    board.under("the same in a new process", statistics.median(warm), 0.3)


def memory(board: Scoreboard) -> None:
    with tempfile.TemporaryDirectory() as cache:
        beyond = in_new_process(PEAK_MEMORY, cache) / 1e6
    work = "sobel_magnitude, 256 MiB / 1 GiB: memory beyond the arrays"
    board.row(work, f"{beyond:.0f} MB", "", "", "", "≤ 400 MB", beyond <= 400)


def cpu_rows(board: Scoreboard) -> None:
    repeated_launch(board)
    first_calls(board)
    memory(board)
