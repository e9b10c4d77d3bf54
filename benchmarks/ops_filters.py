"""Box and Gaussian filters of a float32 picture, beside their peers. All reflect it at its border."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians

from anysize import ops

SIDE, BOX, SIGMA, RADIUS = 8192, 15, 3.0, 12
BOX_ROW, GAUSSIAN_ROW = f"box {BOX}, {SIDE}² float32", f"Gaussian σ={SIGMA:g}, {SIDE}² float32"


def cpu_rows(board: Scoreboard) -> None:
    import cv2
    from scipy import ndimage

    cv2.setNumThreads(len(os.sched_getaffinity(0)))
    image, taps, border = _picture(), 2 * RADIUS + 1, cv2.BORDER_REFLECT
    box = {
        "ours": lambda out: ops.uniform_filter(image, BOX, out),
        "OpenCV": lambda out: cv2.blur(image, (BOX, BOX), out, borderType=border),
        "libvips": lambda out: _libvips(image, out, np.full(BOX, 1 / BOX)),
        "SciPy": lambda out: ndimage.uniform_filter(image, BOX, out),
    }
    _cpu_row(board, BOX_ROW, image, box)
    gaussian = {
        "ours": lambda out: ops.gaussian_filter(image, SIGMA, output=out),
        "OpenCV": lambda out: cv2.GaussianBlur(image, (taps, taps), SIGMA, out, borderType=border),
        "libvips": lambda out: _libvips(image, out, cv2.getGaussianKernel(taps, SIGMA).ravel()),
        "SciPy": lambda out: ndimage.gaussian_filter(image, SIGMA, output=out),
    }
    _cpu_row(board, GAUSSIAN_ROW, image, gaussian)


def gpu_rows(board: Scoreboard) -> None:
    import cupy
    from cupyx.scipy import ndimage

    def by_cupy(function: Callable[..., Any], setting: float) -> None:
        function(cupy.asarray(image), setting).get(out=theirs)

    image = _picture()
    ours, theirs = np.ones_like(image), np.ones_like(image)
    for work, name, setting in ((BOX_ROW, "uniform_filter", BOX), (GAUSSIAN_ROW, "gaussian_filter", SIGMA)):
        times = medians(
            {
                "ours": partial(getattr(ops, name), image, setting, output=ours),
                "CuPy": partial(by_cupy, getattr(ndimage, name), setting),
            }
        )
        _assert_close(ours, theirs)
        board.faster(work, times["ours"], "CuPy", times["CuPy"], 1)


def _cpu_row(board: Scoreboard, work: str, image: np.ndarray, runs: dict[str, Callable[..., Any]]) -> None:
    expected, out = runs["ours"](np.empty_like(image)), np.empty_like(image)
    for run in runs.values():
        out.fill(np.nan)
        _assert_close(expected, run(out))
    timed = {name: partial(run, out) for name, run in runs.items()}
    times = medians({"SciPy": timed.pop("SciPy")}, 1) | medians(timed, 7)
    for peer, least in (("OpenCV", 1.2), ("libvips", 1.2), ("SciPy", 8)):
        board.faster(work, times["ours"], peer, times[peer], least)


def _libvips(image: np.ndarray, out: np.ndarray, weights: np.ndarray) -> np.ndarray:
    import pyvips

    pyvips.cache_set_max(0)  # or a repeat could be answered from its cache
    margin = len(weights) // 2
    source, target = (
        pyvips.Image.new_from_memory(each.data, SIDE, SIDE, 1, "float") for each in (image, out)
    )
    padded = source.embed(margin, margin, SIDE + 2 * margin, SIDE + 2 * margin, extend="mirror")
    smooth = padded.convsep(pyvips.Image.new_from_list([weights.tolist()]), precision="float")
    smooth.crop(margin, margin, SIDE, SIDE).write(target)
    return out


def _picture() -> np.ndarray:
    return np.random.default_rng(0).random((SIDE, SIDE), np.float32)


def _assert_close(ours: np.ndarray, theirs: np.ndarray) -> None:
    assert all(np.allclose(a, b, rtol=0, atol=1e-5) for a, b in zip(ours, theirs, strict=True))
