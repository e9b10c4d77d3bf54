"""Correlation and convolution with an array of weights."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import boundary_mode, filtered_axes, input_array, output_array, real_cval
from anysize.ops.filters.access import Access, is_valid, store
from anysize.ops.filters.samples import converted, widest_float
from anysize.ops.filters.windows import launch_windows, over_window, shifted, spread_window, window_starts


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The weighted sum of each window, as `scipy.ndimage.correlate`. Complex weights are conjugated."""
    image = input_array(input, allow_complex=True)
    window, starts = _placed_weights(image, weights, origin, axes)
    return _weighted_sums(
        image, window.conj(), starts, output_array(output, image, _result_type(image, window)), mode, cval
    )


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The sum of each window under the mirrored weights, as `scipy.ndimage.convolve`."""
    image = input_array(input, allow_complex=True)
    window, starts = _placed_weights(image, weights, origin, axes)
    mirrored = tuple(1 - size - start for size, start in zip(window.shape, starts, strict=True))
    return _weighted_sums(
        image, np.flip(window), mirrored, output_array(output, image, _result_type(image, window)), mode, cval
    )


def _placed_weights(image: Any, weights: Any, origin: Any, axes: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    rank = len(image.shape)
    given = np.asarray(weights, np.complex128 if np.iscomplexobj(weights) else np.float64)
    window, origins = spread_window(given, origin, filtered_axes(axes, rank), rank, "weights")
    return window, window_starts(window.shape, origins)


def _result_type(image: Any, window: np.ndarray) -> Any:
    return np.promote_types(image.dtype, np.complex64) if window.dtype.kind == "c" else image.dtype


def _weighted_sums(
    image: Any, window: np.ndarray, starts: tuple[int, ...], result: Any, mode: str, cval: Any
) -> Any:
    real = widest_float(image.dtype, result.dtype)
    complex_ = np.promote_types(real, np.complex64).type
    sample, weight, total = (complex_ if each.dtype.kind == "c" else real for each in (image, window, result))
    outside = sample(real_cval(cval) if sample is real else cval)
    kernel = partial(_kernel, len(result.shape), boundary_mode(mode), sample, total)
    launch_windows(kernel, image, result, np.array(window, weight, order="C"), starts, outside)
    return result


@lru_cache(maxsize=128)
def _kernel(rank: int, mode: str, sample: type, work: type, access: Access) -> Any:
    def add_tap(state: Any, index: Any, context: Any) -> Any:
        (total, is_whole), (source, weights, corner, cval) = state, context
        weight, value = weights[index], sample(az.at(source[0], shifted(corner, index), mode, cval))
        # Under a weight of zero, even a NaN or a missing element is no part of the window.
        is_whole &= is_valid(source, shifted(corner, index), mode) | (weight == 0)
        return total + value * weight if weight != 0 else total, is_whole

    add_taps = over_window(add_tap, rank)

    @az.kernel
    def weighted_sum(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        weights: Any,
        cval: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position = (*az.index(),)
        context = source, weights, shifted(position, (a, b, c, d, e)), cval
        total, is_whole = add_taps((work(0), True), weights, context)
        store(target, position, converted(total, results.dtype.type), total, is_whole)

    return weighted_sum
