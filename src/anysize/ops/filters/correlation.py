"""Correlation and convolution with an array of weights."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import like_input, op
from anysize.opkit.arguments import boundary_mode, filtered_axes, real_cval
from anysize.ops.filters.access import Access, is_valid, store
from anysize.ops.filters.samples import converted, widest_float
from anysize.ops.filters.windows import launch_windows, over_window, shifted, spread_window, window_starts


def _result_type(arguments: dict[str, Any]) -> Any:
    dtype = arguments["input"].dtype
    return np.promote_types(dtype, np.complex64) if np.iscomplexobj(arguments["weights"]) else dtype


@op("input", result=like_input(_result_type, allow_complex=True), missing="handled")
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
    """Take the weighted sum of each window, as `scipy.ndimage.correlate` does.

    Complex weights are conjugated.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    weights : array
        The window, with an axis for each filtered axis.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap".
    cval : number
        The value past the edges, for the mode "constant".
    origin : int or sequence of int
        Shifts the window. A positive value moves it towards the lower indices.
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.correlate(np.array([0, 0, 1, 0, 0]), [1, 2, 3])
    array([0, 3, 2, 1, 0])
    """
    window, starts = _placed_weights(input, weights, origin, axes)
    _weighted_sums(input, window.conj(), starts, output, mode, cval)


@op("input", result=like_input(_result_type, allow_complex=True), missing="handled")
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
    """Take the sum of each window under the mirrored weights, as `scipy.ndimage.convolve` does.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    weights : array
        The window, with an axis for each filtered axis.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap".
    cval : number
        The value past the edges, for the mode "constant".
    origin : int or sequence of int
        Shifts the window. A positive value moves it towards the higher indices.
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.convolve(np.array([0, 0, 1, 0, 0]), [1, 2, 3])
    array([0, 1, 2, 3, 0])
    """
    window, starts = _placed_weights(input, weights, origin, axes)
    mirrored = tuple(1 - size - start for size, start in zip(window.shape, starts, strict=True))
    _weighted_sums(input, np.flip(window), mirrored, output, mode, cval)


def _placed_weights(image: Any, weights: Any, origin: Any, axes: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    rank = len(image.shape)
    given = np.asarray(weights, np.complex128 if np.iscomplexobj(weights) else np.float64)
    window, origins = spread_window(given, origin, filtered_axes(axes, rank), rank, "weights")
    return window, window_starts(window.shape, origins)


def _weighted_sums(
    image: Any, window: np.ndarray, starts: tuple[int, ...], result: Any, mode: str, cval: Any
) -> None:
    real = widest_float(image.dtype, result.dtype)
    complex_ = np.promote_types(real, np.complex64).type
    sample, weight, total = (complex_ if each.dtype.kind == "c" else real for each in (image, window, result))
    outside = sample(real_cval(cval) if sample is real else cval)
    kernel = partial(_kernel, len(result.shape), boundary_mode(mode), sample, total)
    launch_windows(kernel, image, result, np.array(window, weight, order="C"), starts, outside)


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
