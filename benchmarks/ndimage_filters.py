"""The filters of `anysize.ndimage`, and those of Fourier transforms."""

from collections.abc import Callable
from functools import cache, lru_cache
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


def _spread(window: Any) -> Any:
    return window.max() - window.min()


def _slope(line: Any, results: Any) -> None:
    results[:] = line[2:] - line[:-2]


@cache
def _compiled_for_scipy() -> dict[Any, Any]:
    """At its best SciPy calls machine code. A Python function would take it a hundred times as long."""
    from numba import carray, cfunc, types
    from scipy import LowLevelCallable

    array = types.CPointer(types.float64), types.intp

    @cfunc(types.intc(*array, array[0], types.voidptr))
    def spread(window, count, result, _):
        result[0] = carray(window, count).max() - carray(window, count).min()
        return 1

    @cfunc(types.intc(*array, *array, types.voidptr))
    def slope(line, length, results, count, _):
        for k in range(count):
            results[k] = line[k + 2] - line[k]
        return 1

    return {_spread: LowLevelCallable(spread.ctypes), _slope: LowLevelCallable(slope.ctypes)}


@cache
def _compiled_for_cupy() -> dict[Any, Any]:
    import cupy

    spread = """extern "C" __global__ void spread(const double* window, int count, double* result) {
        double low = window[0], high = low;
        for (int k = 1; k < count; k++) { low = fmin(low, window[k]); high = fmax(high, window[k]); }
        *result = high - low; }"""
    slope = """extern "C" __global__ void slope(
        const double* line, ptrdiff_t length, double* results, ptrdiff_t count) {
        for (ptrdiff_t k = 0; k < count; k++) results[k] = line[k + 2] - line[k]; }"""
    return {_spread: cupy.RawKernel(spread, "spread"), _slope: cupy.RawKernel(slope, "slope")}


def _callback(nd: Any, function: Any) -> Any:
    compiled = {"scipy": _compiled_for_scipy, "cupyx": _compiled_for_cupy}.get(nd.__name__.split(".")[0])
    return compiled()[function] if compiled else function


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
    _call("generic_filter 3", lambda nd, a: nd.generic_filter(a, _callback(nd, _spread), 3), shrink=16),
    _call("generic_filter1d 3", lambda nd, a: nd.generic_filter1d(a, _callback(nd, _slope), 3)),
    _call(
        "vectorized_filter 3", lambda nd, a: nd.vectorized_filter(a, np.std, size=3), shrink=64, on_cupy=False
    ),
]
FOURIER = [
    _call("fourier_gaussian", lambda nd, a: nd.fourier_gaussian(a, 2), _spectrum),
    _call("fourier_uniform", lambda nd, a: nd.fourier_uniform(a, 9), _spectrum),
    # CuPy takes the difference of a sine and a cosine in float32.
    Call("fourier_ellipsoid", lambda nd, a: nd.fourier_ellipsoid(a, 9), _spectrum, 1e-4, 4),
    _call("fourier_shift", lambda nd, a: nd.fourier_shift(a, 2.5), _spectrum),
]


def cpu_rows(board: Scoreboard) -> None:
    _compiled_for_scipy()
    beside_scipy(board, "Filters", FILTERS)
    beside_scipy(board, "Fourier filters", FOURIER)


def gpu_rows(board: Scoreboard) -> None:
    beside_cupy(board, "Filters", FILTERS)
    beside_cupy(board, "Fourier filters", FOURIER)
