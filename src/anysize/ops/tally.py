"""Counting values into bins, or adding up their weights there.

Every addition is of integers, so the work can be shared out in whatever way suits the device.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working, new_zeros
from anysize.opkit.assignment import assign, converted
from anysize.opkit.missing import Marking, marking_of, mask_of, values_of
from anysize.opkit.taped import repeatable
from anysize.ops import reductions
from anysize.ops.exact_sums import FULL_SPAN, add_float, digit_span, rounded_sums

# A copy of the table must be cleared and added up, so it should take this many values for each entry.
_VALUES_PER_ENTRY = 8
# On a GPU, copies thin out the collisions of atomics. The compiler gives each group its own of a table this small.
_GPU_COPIES, _GROUP_ENTRIES = 64, 4096
# Up to this size, a table with room for every exponent costs less than finding those of the weights.
_MOST_FULL_SPAN_BYTES = 2**22
_MOST_UNEVEN = 0.25  # of a bin
_USUAL_SCALES = 2.0**-64, 2.0**64  # between which no device's subnormal numbers matter


@repeatable
def tally(values: Any, bins: int, edges: np.ndarray | None, weights: Any) -> Any:
    """For each bin, the count or the sum of weights, in a working array of int64, float64 or complex128.

    Without `edges`, each value is its bin's number. `values` may be an `Incomplete`.
    """
    like = values_of(values)
    if weights is None:
        return _table(values, bins, edges, None, _add_one)[:, 0]
    if weights.dtype.kind in "biu":
        return _table(values, bins, edges, weights, _add_integer)[:, 0]
    if weights.dtype.kind == "c":
        sums = new_working(like, (bins,), np.complex128)
        assign(sums.real, tally(values, bins, edges, weights.real))
        assign(sums.imag, tally(values, bins, edges, weights.imag))
        return sums
    if not like.size:
        return new_zeros(like, (bins,), np.float64)
    doubles = weights if weights.dtype == np.float64 else converted(weights, np.float64)
    bits, full_bytes = doubles.view(np.int64), bins * FULL_SPAN[1] * 8
    is_small = full_bytes <= _MOST_FULL_SPAN_BYTES and hardware.has_room_for(full_bytes)
    lowest, lanes = FULL_SPAN if is_small else digit_span(bits)
    return rounded_sums(_table(values, bins, edges, bits, add_float, lanes, lowest), lowest)


def _add_one(lanes: Any, weight: Any, lowest: Any) -> None:
    lanes[0] += 1


def _add_integer(lanes: Any, weight: Any, lowest: Any) -> None:
    lanes[0] += az.int64(weight)


def _table(
    values: Any,
    bins: int,
    edges: np.ndarray | None,
    weights: Any,
    add: Callable[..., None],
    lanes: int = 1,
    lowest: int = 0,
) -> Any:
    """A value may land in any bin, so a table that the device cannot hold is taken a window of bins at a time."""
    marking, mask, values = marking_of(values), mask_of(values), values_of(values)
    if not (values.size and bins):
        return new_zeros(values, (bins, lanes), np.int64)
    room = min(hardware.largest_window(), az.device().memory // 8) // 8
    width = min(bins, max((room - 1) // lanes, 1))
    windows = -(-bins // width)
    most_copies = _GPU_COPIES if hardware.is_gpu() and bins * lanes > _GROUP_ENTRIES else 1
    copies = min(max(len(values) // (bins * lanes * _VALUES_PER_ENTRY), 1), most_copies)
    table, scale = new_zeros(values, (windows, copies, width, lanes), np.int64), None
    if edges is not None:
        scale = _scale(edges) if windows == 1 else None
        edges = sliding_window_view(np.pad(edges, (0, windows * width - bins), "edge"), width + 1)[::width]
    _tally_kernel(add, marking)[windows, copies, -(-len(values) // copies)](
        values, mask, edges, scale, weights, table, bins, lowest
    )
    merged = reductions.sum(table, axis=1) if copies > 1 else table
    return merged.reshape(-1, lanes)[:bins]


def _scale(edges: np.ndarray) -> np.float32 | None:
    """The bins to one unit of the values, if the edges are even enough for that to find the nearest to a value."""
    if edges.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        distances = (edges - edges[0]).astype(np.float32)
        scale = np.float32(len(edges) - 1) / distances[-1]
        error = np.abs(distances * scale - np.arange(len(edges))).max()
    return scale if error < _MOST_UNEVEN and _USUAL_SCALES[0] < scale < _USUAL_SCALES[1] else None


@cache
def _tally_kernel(add: Callable[..., None], marking: Marking) -> Any:
    @az.kernel
    def tally_values(
        values: Any, mask: Any, edges: Any, scale: Any, weights: Any, table: Any, bins: int, lowest: int
    ) -> None:
        window, copy, item = az.index()
        i, width = copy * az.grid_shape()[2] + item, table.shape[2]
        if i >= len(values):
            return
        if edges is None:
            place = az.int64(values[i]) - window * width
        else:
            value, own, count = edges.dtype.type(values[i]), edges[window], min(width, bins - window * width)
            place = _searched(value, own, count) if scale is None else _computed(value, own, count, scale)
            if (window == len(table) - 1) & (value == own[count]):  # the last bin includes its right edge
                place = count - 1
        if 0 <= place < width and marking.is_valid(values, mask, i):
            add(table[window, copy, place], 1 if weights is None else weights[i], lowest)

    return tally_values


def _computed(value: Any, edges: Any, count: Any, scale: Any) -> Any:
    """The last of the edges up to `count` that is at or below `value`, or -1. Only the edges decide."""
    nearest: Any = min(max(az.int32(az.float32(value - edges[0]) * scale + 0.5), 0), count)
    return nearest if edges[nearest] <= value else nearest - 1


def _searched(value: Any, edges: Any, count: Any) -> Any:
    """The same for any edges, by bisection. Every value takes the same steps, so that neighbours run together."""
    low, length = 0, count + 1
    while length > 1:
        half = length // 2
        low = low + half if edges[min(max(low + half, 0), count)] <= value else low
        length -= half
    return low if edges[0] <= value else -1
