"""Filters of a picture with missing elements, beside the same filter of a plain one.

A corner of each result is checked against windows that NumPy works out one by one.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians, sized
from numpy.lib.stride_tricks import sliding_window_view

from anysize import ops
from anysize.opkit.missing import Incomplete

SIDE, CORNER, MOST = sized(4096, 400), 96, 2
NODATA = {"uint8": 255, "int16": -9999, "float32": -9999}


def _mean(windows: Any, line: np.ndarray) -> Any:
    return np.ma.average(windows, -1, np.outer(line, line).ravel())


def _median(windows: Any) -> Any:
    return np.take_along_axis(np.ma.sort(windows), windows.count(-1)[..., None] // 2, -1)[..., 0]


def _slope(windows: Any) -> Any:
    weights = np.outer([1, 2, 1], [-1, 0, 1])
    slopes = (windows.data @ each.ravel() for each in (weights, weights.T))
    return np.ma.array(np.hypot(*slopes), mask=windows.mask.any(-1))


# The filter, the side of its window, and its result for flattened windows.
FILTERS: dict[str, tuple[Callable[..., Any], int, Callable[[Any], Any]]] = {
    "Gaussian σ=3": (
        partial(ops.gaussian_filter, sigma=3),
        25,
        partial(_mean, line=np.exp(-(np.arange(-12, 13) ** 2) / 18)),
    ),
    "box 15": (partial(ops.uniform_filter, size=15), 15, partial(_mean, line=np.ones(15))),
    "median 3": (partial(ops.median_filter, size=3), 3, _median),
    "median 5": (partial(ops.median_filter, size=5), 5, _median),
    "median 9": (partial(ops.median_filter, size=9), 9, _median),
    "minimum 3": (partial(ops.minimum_filter, size=3), 3, lambda windows: windows.min(-1)),
    "maximum 15": (partial(ops.maximum_filter, size=15), 15, lambda windows: windows.max(-1)),
    "Sobel magnitude": (ops.sobel_magnitude, 3, _slope),
}


def cpu_rows(board: Scoreboard) -> None:
    for name, dtype in itertools.product(FILTERS, NODATA):
        add_rows(board, name, dtype)


gpu_rows = cpu_rows


def add_rows(board: Scoreboard, name: str, dtype: str) -> None:
    """One element in 50 is missing, at random, so that no row is spared the extra work."""
    run, width, answer = FILTERS[name]
    side = SIDE // 4 if name in ("median 5", "median 9") else SIDE
    random = np.random.default_rng(0)
    plain = (random.random((side, side), np.float32) * 200).astype(dtype)
    masked = np.ma.array(plain, mask=random.random(plain.shape, np.float32) < 0.02)
    # Outputs are made beforehand, since the cost of new pages would hide the kernels'.
    out, masked_out = run(plain), run(masked)
    stored, stored_out = (
        Incomplete(each.filled(NODATA[each.dtype.name]), NODATA[each.dtype.name])
        for each in (masked, masked_out)
    )
    pairs = {"plain": (plain, out), "no-data": (stored, stored_out), "masked": (masked, masked_out)}
    times = medians({kind: partial(run, a, output=b) for kind, (a, b) in pairs.items()}, 9)
    expected = answer(_corner_windows(masked, width))
    results = {"no-data": np.ma.masked_equal(stored_out.values, stored_out.nodata), "masked": masked_out}
    for kind, result in results.items():
        _assert_close(result[:CORNER, :CORNER], expected, masked.mask[:CORNER, :CORNER])
        board.within(f"{name}, {side}² {dtype}, {kind}", times[kind], "nothing missing", times["plain"], MOST)


def _corner_windows(picture: Any, width: int) -> Any:
    values, mask = (
        sliding_window_view(np.pad(part[: 2 * CORNER, : 2 * CORNER], width // 2, "symmetric"), (width, width))
        for part in (picture.data, picture.mask)
    )
    shape = (CORNER, CORNER, -1)
    return np.ma.array(
        values[:CORNER, :CORNER].reshape(shape), float, mask=mask[:CORNER, :CORNER].reshape(shape)
    )


def _assert_close(result: Any, expected: Any, was_missing: np.ndarray) -> None:
    assert np.array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected) | was_missing)
    assert abs(result - expected).max() <= (1e-3 if result.dtype.kind == "f" else 0.5 + 1e-9)
