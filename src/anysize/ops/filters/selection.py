"""Kernels that pick a value from under a footprint."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters import separable
from anysize.ops.filters.network import CAPACITIES, MOST_UNROLLED, looping_kernel, unrolled_kernel
from anysize.ops.filters.passes import combined, extended, neutral
from anysize.ops.filters.windows import launch_windows, over_window, shifted


def select_extreme(
    kind: str,
    source: Any,
    target: Any,
    mask: np.ndarray,
    starts: tuple[int, ...],
    mode: str,
    cval: Any,
) -> None:
    work: type = target.dtype.type
    launch_windows(
        _extreme_kernel(kind, len(target.shape), mode, work),
        source,
        target,
        mask,
        starts,
        cval,
        neutral(kind, work),
    )


def select_median(
    source: Any, target: Any, mask: np.ndarray, starts: tuple[int, ...], mode: str, cval: Any
) -> None:
    work: type = target.dtype.type
    count = int(mask.sum())
    if count <= MOST_UNROLLED and math.prod(target.shape) >= separable.LEAST_SPECIALISED:
        offsets = tuple(map(tuple, (np.argwhere(mask) + starts).tolist()))
        unrolled_kernel(offsets, mode, work)[target.shape](source, target, cval)
    elif count < CAPACITIES[-1]:
        kernel = looping_kernel(
            len(target.shape), mode, work, next(size for size in CAPACITIES if count < size)
        )
        launch_windows(kernel, source, target, mask, starts, cval, count, (count - 1).bit_length())
    else:
        ends = neutral("max", work), neutral("min", work)
        launch_windows(
            _median_kernel(len(target.shape), mode, work),
            source,
            target,
            mask,
            starts,
            cval,
            count // 2,
            *ends,
        )


@lru_cache(maxsize=128)
def _extreme_kernel(kind: str, rank: int, mode: str, work: type) -> Any:
    def compare(best: Any, index: Any, context: Any) -> Any:
        source, mask, corner, cval = context
        value = extended(source, shifted(corner, index), mode, kind, work, 1, cval)
        return combined(best, value, kind) if mask[index] else best

    compare_all = over_window(compare, rank)

    @az.kernel
    def extreme(
        source: Any, target: Any, mask: Any, cval: Any, nothing: Any, a: int, b: int, c: int, d: int, e: int
    ) -> None:
        position = (*az.index(),)
        target[position] = compare_all(
            nothing, mask, (source, mask, shifted(position, (a, b, c, d, e)), cval)
        )

    return extreme


@lru_cache(maxsize=128)
def _median_kernel(rank: int, mode: str, work: type) -> Any:
    """Bisects between the window's least and greatest values. It stores nothing, so any window will do."""
    is_float = np.issubdtype(work, np.floating)

    def sample(index: Any, window: Any) -> Any:
        source, _, corner, cval = window
        return extended(source, shifted(corner, index), mode, "min", work, 1, cval)

    def widen(ends: Any, index: Any, window: Any) -> Any:
        value = sample(index, window)
        return (combined(ends[0], value, "min"), max(ends[1], value)) if window[1][index] else ends

    def split(state: Any, index: Any, context: Any) -> Any:
        """How many values are at most the pivot, the greatest of those, and the least of the others."""
        (count, below, above), (window, pivot, low, high) = state, context
        value, counts = sample(index, window), window[1][index]
        is_below, is_above = counts & (value <= pivot), counts & (value > pivot)
        return (
            count + is_below,
            max(below, value if is_below else low),
            min(above, value if is_above else high),
        )

    def between(low: Any, high: Any) -> Any:
        """At least `low`, and less than `high`."""
        if is_float:
            middle = low * 0.5 + high * 0.5
            return middle if low <= middle < high else low
        return low if np.issubdtype(work, np.bool_) else (low & high) + ((low ^ high) >> 1)

    find_ends, split_all = over_window(widen, rank), over_window(split, rank)

    @az.kernel
    def median(
        source: Any,
        target: Any,
        mask: Any,
        cval: Any,
        middle: int,
        least: Any,
        most: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        position = (*az.index(),)
        window = source, mask, shifted(position, (a, b, c, d, e)), cval
        low, high = find_ends((most, least), mask, window)  # a NaN makes `low` one, and so the result
        while low < high:
            count, below, above = split_all((0, low, high), mask, (window, between(low, high), low, high))
            low, high = (low, below) if count > middle else (above, high)
        target[position] = low

    return median
