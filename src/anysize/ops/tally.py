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

_COPIES_PER_CORE = 4
# A copy of the table must be cleared and added up, so it should take this many values for each entry.
_VALUES_PER_ENTRY = 8
_LEAST_STRETCH = 4096
# On a GPU, copies only thin out the collisions of atomics. Each group has its own of a table that is this small.
_GPU_COPIES, _GROUP_ENTRIES = 64, 4096
# Up to this size, a table with room for every exponent costs less than finding those of the weights.
_MOST_FULL_SPAN_BYTES = 2**22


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


@repeatable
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
    device = az.device()
    room = min(hardware.largest_window(), device.memory // 8) // 8
    width = min(bins, max((room - 1) // lanes, 1))
    windows = -(-bins // width)
    is_cpu = device.kind == "cpu"
    # A tile of values that are streamed should hold a stretch for each core.
    longest = min(room, max(room // (2 * device.compute_units), _LEAST_STRETCH))
    if is_cpu:
        most_copies = max(_COPIES_PER_CORE * device.compute_units, -(-len(values) // longest))
    else:
        most_copies = 1 if bins * lanes <= _GROUP_ENTRIES else _GPU_COPIES
    copies = min(max(len(values) // max(bins * lanes * _VALUES_PER_ENTRY, _LEAST_STRETCH), 1), most_copies)
    share = -(-len(values) // copies)
    # An item that has a copy to itself needs no atomics.
    stretch = min(share, longest) if is_cpu else None
    table = new_zeros(values, (windows, copies, width, lanes), np.int64)
    if edges is not None:
        edges = sliding_window_view(np.pad(edges, (0, windows * width - bins), "edge"), width + 1)[::width]
    _tally_kernel(add, marking)[windows, copies, -(-share // (stretch or 1))](
        values, mask, edges, weights, table, bins, stretch, lowest
    )
    merged = reductions.sum(table, axis=1) if copies > 1 else table
    return merged.reshape(-1, lanes)[:bins]


@cache
def _tally_kernel(add: Callable[..., None], marking: Marking) -> Any:
    @az.kernel
    def tally_stretches(
        values: Any, mask: Any, edges: Any, weights: Any, table: Any, bins: int, stretch: Any, lowest: int
    ) -> None:
        window, copy, item = az.index()
        width = table.shape[2]
        count = min(width, bins - window * width)
        first = (copy * az.grid_shape()[2] + item) * (1 if stretch is None else stretch)
        if first >= len(values):
            return
        for step in range(1 if stretch is None else min(stretch, len(values) - first)):
            i = first + step
            if edges is None:
                place = az.int64(values[i]) - window * width
            else:
                is_last = window == len(table) - 1
                place = _bin_of(edges.dtype.type(values[i]), edges[window], count, is_last)
            if 0 <= place < width and marking.is_valid(values, mask, i):
                add(table[window, copy, place], 1 if weights is None else weights[i], lowest)

    return tally_stretches


def _bin_of(value: Any, edges: Any, count: Any, is_closed: Any) -> Any:
    """The last of `count` bins that starts at or below `value`, or -1. `is_closed` includes the right edge."""
    least, greatest = edges[0], edges[count]
    if not least <= value < greatest:
        return count - 1 if is_closed and value == greatest else -1
    # Among equal bins this guess is nearly always right. Only the edges decide.
    low = min(max(int((value - least) * (az.float32(count) / (greatest - least))), 0), count - 1)
    if edges[low] <= value < edges[low + 1]:
        return low
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        if edges[middle] <= value:
            low = middle
        else:
            high = middle
    return low
