"""Correlation and convolution with an array of weights."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import like_input, op
from anysize.opkit.arguments import boundary_mode, filtered_axes, real_cval
from anysize.opkit.missing import PLAIN, element, marking_of, values_of
from anysize.ops.filters.access import is_valid, store
from anysize.ops.filters.fft.checked import correlate_checked
from anysize.ops.filters.line_plan import Step, Window, choose_axes, plan_lines, suits_lines
from anysize.ops.filters.lines import give, run_lines, tap
from anysize.ops.filters.network import stacked_taps
from anysize.ops.filters.samples import converted, widest_float
from anysize.ops.filters.window_sums import sum_kernel
from anysize.ops.filters.windows import (
    Footprint,
    launch_windows,
    spread_window,
    window_starts,
)

# A CPU loads one vector in the time of two products and two sums, so this many rows of results share each load.
_STACKED = 4


def _result_type(arguments: dict[str, Any]) -> Any:
    dtype = arguments["input"].dtype
    return np.promote_types(dtype, np.complex64) if np.iscomplexobj(arguments["weights"]) else dtype


WEIGHTED_SUMS = like_input(_result_type, allow_complex=True)


@op("input", result=WEIGHTED_SUMS, missing="handled")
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


@op("input", result=WEIGHTED_SUMS, missing="handled")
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
    weights: np.ndarray = np.array(window, weight, order="C")
    mode = boundary_mode(mode)
    if real is np.float64 and correlate_checked(image, weights, starts, result, mode, outside):
        return
    if not (total is real and _in_lines(image, weights, starts, result, mode, outside)):
        launch_windows(partial(sum_kernel, mode, sample, total), image, result, weights, starts, outside)


def _in_lines(
    image: Any, weights: np.ndarray, starts: tuple[int, ...], result: Any, mode: str, cval: Any
) -> bool:
    """False if line buffers do not serve."""
    count = int(np.count_nonzero(weights))
    axes = (
        choose_axes(values_of(result), weights.shape) if count and suits_lines(result.shape, count) else None
    )
    if axes is None:
        return False
    planes = 1 if marking_of(image) is PLAIN else 2
    stacked = _STACKED // planes if axes.down is not None and weights.shape[axes.down] > 1 else 1
    window, places, runs = _stacked_window(Footprint.of(weights), axes.down or 0, stacked)
    if lines := plan_lines(image, result, axes, window, starts, (planes * weights.itemsize,) * 2):
        work: type = weights.dtype.type
        stencil = _weighting(mode, work, planes, stacked, tuple(np.unique(runs[:, 0]).tolist()))
        table: np.ndarray = np.concatenate([np.append(work(0), weights)[places], runs], 1, dtype=work)
        run_lines(image, result, None, stencil, lines, table, np.array([[cval, 0][:planes]], work))
    return lines is not None


@lru_cache(maxsize=32)
def _stacked_window(footprint: Footprint, down: int, stacked: int) -> tuple[Window, np.ndarray, np.ndarray]:
    """With two tables that have a row for each tap.

    One has the place of its weight in each of the windows, counted from 1, or else 0. The other has a bit for each
    window that holds it, and the count of taps from it on that the same windows hold.
    """
    numbers = np.arange(1, footprint.mask.size + 1).reshape(footprint.shape)
    places = stacked_taps(footprint.mask * numbers, down, stacked)
    is_tap = places.any(-1)
    members = (places[is_tap] > 0) @ (1 << np.arange(stacked))
    counts = [count for _, run in groupby(members) for count in range(len(list(run)), 0, -1)]
    return Window([Step(np.argwhere(is_tap))], stacked), places[is_tap], np.stack([members, counts], 1)


@dataclass(frozen=True, eq=False, slots=True)
class _Weighting:
    """The sums of `sum_kernel`, in the same order. A second plane counts the missing elements."""

    mode: str
    work: type
    planes: int
    stacked: int
    patterns: tuple[
        int, ...
    ]  # the sets of windows that hold a tap, each of which gets a loop with no test in it

    def sample(self, source: Any, position: Any, mode: str | None, scale: Any) -> Any:
        value = self.work(element(source[0], position, mode))
        return (value,) if self.planes == 1 else (value, self.work(not is_valid(source, position, mode)))

    def last_step(self, taps: Any, count: Any, step: Any, table: Any, results: Any) -> None:
        for x in range(count):
            totals = tuple(tuple(self.work(0) for _ in range(self.planes)) for _ in range(self.stacked))
            first = 0
            for _ in range(len(table)):
                if not 0 <= first < min(taps[1], len(table)):
                    break
                members, count = table[first, self.stacked], int(table[first, self.stacked + 1])
                for pattern in self.patterns:
                    for number in range(
                        first, min(first + count, taps[1], len(table)) if members == pattern else 0
                    ):
                        parts = tap(taps, number, x)
                        totals = tuple(
                            _with_tap(total, parts, table[number, k]) if pattern >> k & 1 else total
                            for k, total in enumerate(totals)
                        )
                first += count
            for row, total in enumerate(totals):
                give(results, row, x, total)

    def store(self, target: Any, position: Any, value: Any, divisor: Any) -> None:
        is_whole = self.planes == 1 or value[-1] == 0
        store(target, position, converted(value[0], target[0].dtype.type), value[0], is_whole)


_weighting = lru_cache(maxsize=128)(_Weighting)


@az.func
def _with_tap(total: Any, parts: Any, weight: Any) -> Any:
    return (total[0] + parts[0] * weight, *(total[1] + gap for gap in parts[1:]))
