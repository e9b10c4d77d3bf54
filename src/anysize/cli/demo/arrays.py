"""The demos whose answer NumPy gives directly. No default size is a power of two."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anysize import ops
from anysize.cli.demo.report import confirm, say, timed
from anysize.cli.demo.scene import draw
from anysize.io import require_memory

_WINDOW, _TOLERANCE = 15, 1e-5


def scan(size: int = 30_000_001) -> None:
    require_memory(29 * size, f"a scan of {size:,} numbers")
    say("Input", f"{size:,} random int32")
    numbers = np.random.default_rng(0).integers(-(2**31), 2**31, size, np.int32)
    with timed("Scan"):
        sums = ops.cumsum(numbers)
    confirm(sums == np.cumsum(numbers), "sums", "NumPy's answer")


def transpose(size: int = 8191) -> None:
    rows = size * 3 // 4 + 1
    require_memory(9 * rows * size, f"a matrix of {rows}×{size}")
    say("Input", f"{rows}×{size} random float32")
    matrix = np.random.default_rng(0).random((rows, size), np.float32)
    with timed("Turned"):
        turned = ops.transpose(matrix)
    confirm(turned == matrix.T, "elements", "NumPy's answer")


def box(size: int = 4099) -> None:
    require_memory(36 * size * size, f"a picture of {size}×{size} pixels")
    say("Input", f"{size}×{size} float32, and a window of {_WINDOW}×{_WINDOW}")
    picture = draw(size)
    with timed("Box"):
        blurred = ops.uniform_filter(picture, _WINDOW)
    means = np.pad(picture, _WINDOW // 2, "symmetric")
    for axis in range(2):
        means = sliding_window_view(means, _WINDOW, axis).mean(axis=-1, dtype=np.float64)
    confirm(np.abs(blurred - means) <= _TOLERANCE, "pixels", f"NumPy's answer, to {_TOLERANCE:g}")
