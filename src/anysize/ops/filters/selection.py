"""Kernels that pick a value from under a footprint."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.filters import separable
from anysize.ops.filters.access import Access, is_valid, operands, store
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
        partial(_extreme_kernel, kind, len(target.shape), mode, work),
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
        access, arrays = operands(source, target)
        unrolled_kernel(offsets, mode, work, access)[target.shape](*arrays, cval)
    elif count < CAPACITIES[-1]:
        kernel = partial(
            looping_kernel, len(target.shape), mode, work, next(size for size in CAPACITIES if count < size)
        )
        launch_windows(kernel, source, target, mask, starts, cval, count, (count - 1).bit_length())
    else:
        kernel = partial(_median_kernel, len(target.shape), mode, work)
        launch_windows(kernel, source, target, mask, starts, cval, neutral("max", work), neutral("min", work))


@lru_cache(maxsize=128)
def _extreme_kernel(kind: str, rank: int, mode: str, work: type, access: Access) -> Any:
    def compare(state: Any, index: Any, context: Any) -> Any:
        (best, has_any), (source, footprint, corner, cval) = state, context
        value = extended(source, shifted(corner, index), mode, kind, work, 1, cval)
        has_any |= footprint[index] & is_valid(source, shifted(corner, index), mode)
        return combined(best, value, kind) if footprint[index] else best, has_any

    compare_all = over_window(compare, rank)

    @az.kernel
    def extreme(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        footprint: Any,
        cval: Any,
        nothing: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position = (*az.index(),)
        context = source, footprint, shifted(position, (a, b, c, d, e)), cval
        best, has_any = compare_all((nothing, False), footprint, context)
        store(target, position, best, best, has_any)

    return extreme


@lru_cache(maxsize=128)
def _median_kernel(rank: int, mode: str, work: type, access: Access) -> Any:
    """Bisects between the window's least and greatest values. It stores nothing, so any window will do."""
    is_float = np.issubdtype(work, np.floating)

    def sample(index: Any, window: Any) -> Any:
        source, _, corner, cval = window
        return extended(source, shifted(corner, index), mode, "min", work, 1, cval)

    def is_counted(index: Any, window: Any) -> Any:
        source, footprint, corner, _ = window
        return footprint[index] & is_valid(source, shifted(corner, index), mode)

    def widen(state: Any, index: Any, window: Any) -> Any:
        (low, high, size), value = state, sample(index, window)
        return (
            (combined(low, value, "min"), max(high, value), size + 1) if is_counted(index, window) else state
        )

    def split(state: Any, index: Any, context: Any) -> Any:
        """How many values are at most the pivot, the greatest of those, and the least of the others."""
        (count, below, above), (window, pivot, low, high) = state, context
        value, counts = sample(index, window), is_counted(index, window)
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
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        footprint: Any,
        cval: Any,
        least: Any,
        most: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position = (*az.index(),)
        window = source, footprint, shifted(position, (a, b, c, d, e)), cval
        low, high, size = find_ends(
            (most, least, 0), footprint, window
        )  # a NaN makes `low` one, and so the result
        while low < high:
            count, below, above = split_all(
                (0, low, high), footprint, (window, between(low, high), low, high)
            )
            low, high = (low, below) if count > size // 2 else (above, high)
        store(target, position, low, low, size > 0)

    return median
