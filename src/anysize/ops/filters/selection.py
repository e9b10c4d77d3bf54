"""Kernels that pick a value from under a footprint."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import with_an_axis
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.ops.filters.access import Access, beside, is_valid, store
from anysize.ops.filters.folds import footprint_window, in_lines
from anysize.ops.filters.line_plan import choose_axes, suits_lines
from anysize.ops.filters.passes import Kind, Pass, Stage, combined, extended, neutral
from anysize.ops.filters.ranks import run_network
from anysize.ops.filters.running_ranks import run_heaps
from anysize.ops.filters.samples import converted, converted_cval
from anysize.ops.filters.windows import Footprint, Form, launch_windows, over_window, shifted


def select_extreme(
    kind: Kind,
    source: Any,
    target: Any,
    mask: np.ndarray,
    starts: tuple[int, ...],
    mode: str,
    cval: Any,
) -> None:
    work: type = target.dtype.type
    if not _in_lines(kind, source, target, mask, starts, mode, cval):
        kernel = partial(_extreme_kernel, kind, mode, work)
        launch_windows(kernel, source, target, mask, starts, None, cval, neutral(kind, work))


def select_raised_extreme(
    kind: Kind,
    source: Any,
    target: Any,
    mask: np.ndarray,
    heights: np.ndarray,
    starts: tuple[int, ...],
    mode: str,
    cval: float,
) -> None:
    """Each element of the window has one of `heights` added to it."""
    work: type = source.dtype.type if source.dtype.kind == "f" else np.float64
    if source.dtype.itemsize <= 2 and np.array_equal(heights, np.rint(heights).clip(-(2**30), 2**30)):
        work = np.int32
    outside = work(converted_cval(cval, source.dtype.type))
    with np.errstate(over="ignore"):
        table = beside(target, with_an_axis(heights.astype(work)))
    kernel = partial(_extreme_kernel, kind, mode, work)
    launch_windows(kernel, source, target, mask, starts, table, outside, neutral(kind, work))


def _in_lines(
    kind: Kind, source: Any, target: Any, mask: np.ndarray, starts: tuple[int, ...], mode: str, cval: Any
) -> bool:
    """False if line buffers do not serve. They cannot tell that a window without its centre has no valid element."""
    axes, work = choose_axes(values_of(target), mask.shape), target.dtype.type
    has_centre = mask[tuple(-start for start in starts)]
    if not (
        axes and suits_lines(target.shape, int(mask.sum())) and (has_centre or marking_of(source) is PLAIN)
    ):
        return False
    window = footprint_window(Footprint.of(mask), axes.along)
    stage = Stage((Pass(kind, axes.along, mode, 0, 1, cval),), work, work)
    if launch := in_lines(source, target, source.dtype, stage, axes, window, starts):
        launch(source, target, None)
    return launch is not None


def select_rank(
    source: Any, target: Any, mask: np.ndarray, starts: tuple[int, ...], rank: int, mode: str, cval: Any
) -> None:
    """Where elements are missing, the rank keeps its proportion to the count of the others."""
    work: type = target.dtype.type
    given = source, target, mask, starts, rank, mode, cval
    if math.prod(target.shape) and not (run_heaps(*given) or run_network(*given)):
        kernel = partial(_bisecting_kernel, mode, work)
        ends = neutral("max", work), neutral("min", work)
        launch_windows(kernel, source, target, mask, starts, cval, *ends, rank, int(mask.sum()))


@lru_cache(maxsize=128)
def _extreme_kernel(kind: str, mode: str, work: type, access: Access, form: Form) -> Any:
    def compare(state: Any, index: Any, context: Any) -> Any:
        (best, has_any), (source, footprint, heights, corner, cval) = state, context
        value = extended(source, shifted(corner, index), mode, kind, work, 1, cval)
        is_in = form.taps is not None or footprint[index]
        counts = is_in & is_valid(source, shifted(corner, index), mode)
        if heights is not None:
            value, is_in = work(value + heights[index]), counts
        return combined(best, value, kind, work) if is_in else best, has_any | counts

    compare_all = over_window(compare, form)

    @az.kernel
    def extreme(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        footprint: Any,
        heights: Any,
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
        context = source, footprint, heights, shifted(position, form.starts or (a, b, c, d, e)), cval
        best, has_any = compare_all((nothing, False), footprint, context)
        store(
            target, position, best if heights is None else converted(best, results.dtype.type), best, has_any
        )

    return extreme


@lru_cache(maxsize=128)
def _bisecting_kernel(mode: str, work: type, access: Access, form: Form) -> Any:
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
            (combined(low, value, "min", work), max(high, value), size + 1)
            if is_counted(index, window)
            else state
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

    find_ends, split_all = over_window(widen, form), over_window(split, form)

    @az.kernel
    def bisecting(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        footprint: Any,
        cval: Any,
        least: Any,
        most: Any,
        rank: int,
        full: int,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position = (*az.index(),)
        window = source, footprint, shifted(position, form.starts or (a, b, c, d, e)), cval
        low, high, size = find_ends(
            (most, least, 0), footprint, window
        )  # a NaN makes `low` one, and so the result
        while low < high:
            count, below, above = split_all(
                (0, low, high), footprint, (window, between(low, high), low, high)
            )
            low, high = (low, below) if count > size * (2 * rank + 1) // (2 * full) else (above, high)
        store(target, position, low, low, size > 0)

    return bisecting
