"""The filters of `anysize.ndimage`, and those of Fourier transforms."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from harness import Scoreboard
from ndimage_rows import Call, Shape, beside_cupy, beside_scipy, noise

_LINE = np.random.default_rng(1).dirichlet(np.ones(9))


def _with_weights(size: int) -> Callable[[Shape], Any]:
    return lambda shape: (noise(shape), np.random.default_rng(1).random((size,) * len(shape)))


def _with_line(shape: Shape) -> Any:
    return noise(shape), _LINE


@lru_cache(1)
def _spectrum(shape: Shape) -> np.ndarray:
    return noise(shape) + 1j * noise(shape)[::-1]


def _second_difference(nd: Any) -> Callable[..., Any]:
    return lambda a, axis, *rest: nd.gaussian_filter1d(a, 0.5, axis, 2, *rest)


def _call(work: str, run: Callable[..., Any], arrays: Any = noise, shrink: int = 4, **options: Any) -> Call:
    return Call(work, run, arrays, 1e-5, shrink, **options)


FILTERS = [
    _call("uniform_filter 9", lambda nd, a: nd.uniform_filter(a, 9)),
    _call("uniform_filter1d 9", lambda nd, a: nd.uniform_filter1d(a, 9)),
    _call("gaussian_filter σ=2", lambda nd, a: nd.gaussian_filter(a, 2)),
    _call("gaussian_filter1d σ=2, first axis", lambda nd, a: nd.gaussian_filter1d(a, 2, 0)),
    _call("correlate 3", lambda nd, a, w: nd.correlate(a, w), _with_weights(3)),
    _call("convolve 5", lambda nd, a, w: nd.convolve(a, w), _with_weights(5), 8),
    _call("correlate1d 9", lambda nd, a, w: nd.correlate1d(a, w), _with_line),
    _call("convolve1d 9, first axis", lambda nd, a, w: nd.convolve1d(a, w, 0), _with_line),
    _call("sobel", lambda nd, a: nd.sobel(a)),
    _call("prewitt", lambda nd, a: nd.prewitt(a, 0)),
    _call("laplace", lambda nd, a: nd.laplace(a)),
    _call("gaussian_laplace σ=2", lambda nd, a: nd.gaussian_laplace(a, 2), shrink=8),
    _call("gaussian_gradient_magnitude σ=2", lambda nd, a: nd.gaussian_gradient_magnitude(a, 2), shrink=8),
    _call("generic_laplace", lambda nd, a: nd.generic_laplace(a, _second_difference(nd))),
    _call("generic_gradient_magnitude", lambda nd, a: nd.generic_gradient_magnitude(a, nd.sobel), shrink=8),
    _call("minimum_filter 9", lambda nd, a: nd.minimum_filter(a, 9)),
    _call("maximum_filter 3", lambda nd, a: nd.maximum_filter(a, 3)),
    _call("minimum_filter1d 9", lambda nd, a: nd.minimum_filter1d(a, 9)),
    _call("maximum_filter1d 9, first axis", lambda nd, a: nd.maximum_filter1d(a, 9, 0)),
    _call("median_filter 3", lambda nd, a: nd.median_filter(a, 3), shrink=16),
    _call("rank_filter 2 of size 3", lambda nd, a: nd.rank_filter(a, 2, 3), shrink=16),
    _call("percentile_filter 75, size 3", lambda nd, a: nd.percentile_filter(a, 75, 3), shrink=16),
]
FOURIER = [
    _call("fourier_gaussian", lambda nd, a: nd.fourier_gaussian(a, 2), _spectrum),
    _call("fourier_uniform", lambda nd, a: nd.fourier_uniform(a, 9), _spectrum),
    _call("fourier_ellipsoid", lambda nd, a: nd.fourier_ellipsoid(a, 9), _spectrum),
    _call("fourier_shift", lambda nd, a: nd.fourier_shift(a, 2.5), _spectrum),
]


def cpu_rows(board: Scoreboard) -> None:
    beside_scipy(board, "Filters", FILTERS)
    beside_scipy(board, "Fourier filters", FOURIER)


def gpu_rows(board: Scoreboard) -> None:
    beside_cupy(board, "Filters", FILTERS)
    beside_cupy(board, "Fourier filters", FOURIER)
