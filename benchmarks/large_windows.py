"""Convolution with large windows, and deconvolution, beside the libraries' Fourier transforms."""

from functools import partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians, sized
from ndimage_rows import noise

import anysize as az
from anysize import ndimage

_ITERATIONS = 5


def cpu_rows(board: Scoreboard) -> None:
    for shape in sized([(64, 128, 128), (256, 512, 512)], [(32, 64, 64)]):
        _beside_fftconvolve(board, noise(shape), 15, 1)
    volume = noise(sized((128, 256, 256), (32, 64, 64)))
    _beside_fftconvolve(board, volume.astype(np.float64), 15, 1)
    _beside_fftconvolve(board, noise(sized((4096, 4096), (512, 512))), 101, None)
    _deconvolution_row(board, volume)


def gpu_rows(board: Scoreboard) -> None:
    import cupy
    from cupyx.scipy.signal import fftconvolve

    picture, weights = noise(sized((8192, 8192), (1024, 1024))), _bell(31, 2, np.float32)
    resident, given = az.asarray(picture), (cupy.asarray(picture), cupy.asarray(weights))
    runs = {
        "ours": lambda: (ndimage.convolve(resident, weights, mode="constant"), az.synchronize())[0],
        "CuPy": lambda: (fftconvolve(*given, "same"), cupy.cuda.Device().synchronize())[0],
    }
    assert np.allclose(runs["ours"]().numpy(), runs["CuPy"]().get(), 0, 1e-5)
    times = {name: medians({name: run}, 7)[name] for name, run in runs.items()}
    work = f"convolve 31×31, {_described(picture)}, resident"
    board.faster(work, times["ours"], "CuPy's fftconvolve", times["CuPy"], 0.7)


def _beside_fftconvolve(board: Scoreboard, image: np.ndarray, size: int, least: float | None) -> None:
    from scipy.signal import fftconvolve

    weights = _bell(size, image.ndim, image.dtype)
    ours, theirs = partial(ndimage.convolve, mode="constant"), partial(fftconvolve, mode="same")
    work = f"convolve {size}{'²³'[image.ndim - 2]}, {_described(image)}"
    _row(board, work, partial(ours, image, weights), "fftconvolve", partial(theirs, image, weights), least)


def _deconvolution_row(board: Scoreboard, volume: np.ndarray) -> None:
    from skimage.restoration import richardson_lucy

    given = volume, _bell(15, 3, np.float32), _ITERATIONS
    work = f"richardson_lucy 15³, {_ITERATIONS} iterations, {_described(volume)}"
    _row(
        board,
        work,
        partial(ndimage.richardson_lucy, *given),
        "scikit-image",
        partial(richardson_lucy, *given),
        2,
    )


def _row(board: Scoreboard, work: str, ours: Any, peer: str, theirs: Any, least: float | None) -> None:
    results = {}
    times = medians(
        {"ours": lambda: results.update(ours=ours()), peer: lambda: results.update(theirs=theirs())}, 3
    )
    assert np.allclose(results["ours"], results["theirs"], 0, 1e-4)
    board.faster(work, times["ours"], peer, times[peer], least)


def _bell(size: int, rank: int, dtype: Any) -> np.ndarray:
    """With some noise, as a measured point spread function has, so that it is not separable."""
    squares = (np.linspace(-2, 2, size)[np.indices((size,) * rank)] ** 2).sum(0)
    weights = np.exp(-squares / 2) * np.random.default_rng(1).uniform(0.9, 1.1, squares.shape)
    return (weights / weights.sum()).astype(dtype)


def _described(image: np.ndarray) -> str:
    return f"{'×'.join(map(str, image.shape))} {image.dtype}"
