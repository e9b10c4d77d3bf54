"""The demo's second opinion: the Sobel magnitude in plain NumPy, sharing no code with the kernel."""

from collections.abc import Callable

import numpy as np

TOLERANCE = 1e-5  # a few float32 roundings of sums of up to 4
_BAND_PIXELS = 30_000  # larger temporaries come fresh from the system each time, which triples the time


def count_wrong(picture: np.ndarray, edges: np.ndarray, progress: Callable[[int, int], None]) -> int:
    """How many pixels of `edges` are not the Sobel magnitude of `picture`. NaN is wrong."""
    rows, columns = picture.shape
    step = max(_BAND_PIXELS // columns, 1)
    right = 0
    for top in range(0, rows, step):
        bottom = min(top + step, rows)
        error = np.abs(_sobel_band(picture, top, bottom) - edges[top:bottom])
        right += int(np.count_nonzero(error <= TOLERANCE))
        progress(bottom, rows)
    return edges.size - right


def _sobel_band(picture: np.ndarray, top: int, bottom: int) -> np.ndarray:
    # One pixel past the border, reflecting is the same as repeating the edge.
    band = np.pad(picture.take(range(top - 1, bottom + 1), axis=0, mode="clip"), ((0, 0), (1, 1)), "edge")
    across, down = band[:, 2:] - band[:, :-2], band[2:] - band[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    magnitude: np.ndarray = np.sqrt(gx * gx + gy * gy)
    return magnitude
