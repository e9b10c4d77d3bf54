"""Histograms of each object's values, and medians, which ever finer histograms find."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.extremes import has_lone_nan, key_range, ordered
from anysize.ndimage.measurements.objects import Lookup, Objects, at_hand, measurement
from anysize.ndimage.measurements.runs import parts, visit_runs
from anysize.ndimage.measurements.statistics import extreme_key, key_function, values_from
from anysize.ndimage.measurements.tables import tabulated
from anysize.opkit.arrays import kept, new_working, new_zeros, on_host, require_room

# A histogram of keys has from 2**4 to 2**12 bins: the most for which its table stays far smaller than the image.
_LEAST_BITS, _MOST_BITS, _ELEMENTS_PER_BIN = 4, 12, 32


@measurement("input", "labels")
def histogram(input: Any, min: Any, max: Any, bins: int, labels: Any = None, index: Any = None) -> Any:
    """Count each object's values into equal bins from `min` to `max`, of which the last includes `max`.

    The other arguments are those of `sum_labels`.

    Returns
    -------
    array
        The counts; or for a sequence as `index`, an array of such arrays, with None for an object without elements.

    Examples
    --------
    >>> ndimage.histogram([1, 2, 3, 4], 0, 4, 2, labels=[1, 1, 1, 2], index=1)
    array([1, 2])
    """
    edges = np.linspace(min, max, operator.index(bins) + 1).astype(np.float64)
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError(f"the bins must increase monotonically, and run from {min} to {max}")
    if labels is None and index is not None:
        raise ValueError("index without defined labels: give labels too")
    objects = ordered(Objects.of(input, labels, index))
    # One more bin takes all other values, and so tells an object without elements.
    counts = on_host(objects.picked(at_hand(_counted(objects, _bin_of_value, bins + 1, edges))))
    if index is None:
        return counts[0, :-1]
    results = np.fromiter(counts[:, :-1], object, len(counts))
    results[~counts.any(axis=1)] = None
    return results.reshape(objects.index_shape)[()]


@measurement("input", "labels")
def median(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The median of each object's values, or NaN if it has none. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> ndimage.median([4, 2, 9, 1], labels=[1, 1, 1, 2], index=[1, 2])
    array([4., 1.])
    """
    objects = ordered(Objects.of(input, labels, index))
    return objects.result(medians(objects).astype(objects.dtype if objects.dtype.kind == "f" else float))


def medians(objects: Objects) -> Any:
    dtype = objects.values.dtype
    counts, least, greatest = key_range(objects)
    lower, equal_after = _lower_middles(objects, counts, least, np.where(counts > 0, greatest, least))
    (above,) = tabulated(objects, [extreme_key(dtype, True, True)], [lower])
    upper = np.where((counts % 2 == 1) | (equal_after > 0), lower, ~above)
    middles = [
        values_from(keys, dtype).astype(dtype.type if dtype.kind == "f" else float) for keys in (lower, upper)
    ]
    with np.errstate(all="ignore"):
        found = np.where(lower == upper, middles[0], (middles[0] + middles[1]) / 2)
    return np.where(counts > 0, found * np.nan if has_lone_nan(objects, greatest) else found, np.nan)


def _lower_middles(objects: Objects, counts: Any, least: Any, greatest: Any) -> tuple[Any, Any]:
    """The key of each object's lower middle element, and how many with the same key come after that element."""
    like, count = objects.image, objects.count
    width = int((greatest - least).max()).bit_length()
    most = min(max((like.size // (count * _ELEMENTS_PER_BIN)).bit_length(), _LEAST_BITS), _MOST_BITS)
    passes = -(-width // most)
    # For each object: the least key that the element may have, its rank from there, and the elements after it.
    found = np.stack([least, ((counts - 1) // 2).astype(np.uint64), (counts // 2).astype(np.uint64)], axis=1)
    for shift in range(passes)[::-1]:
        bits = -(-width // passes)
        table = _counted(objects, _bin_of_key(like.dtype), 2**bits, shift * bits, found)
        narrowed = new_working(like, found.shape, np.uint64)
        _narrow[count](table, found, shift * bits, narrowed)
        found = at_hand(narrowed)
    return found[:, 0], found[:, 2]


@az.kernel
def _narrow(table: Any, found: Any, shift: int, narrowed: Any) -> None:
    slot = az.index()
    rank, chosen = az.int64(found[slot, 1]), 0
    while chosen < table.shape[1] - 1 and table[slot, chosen] <= rank:
        rank -= table[slot, chosen]
        chosen += 1
    narrowed[slot, 0] = found[slot, 0] + (az.uint64(chosen) << shift)
    narrowed[slot, 1], narrowed[slot, 2] = rank, table[slot, chosen] - rank - 1


@cache
def _bin_of_key(dtype: np.dtype) -> Callable[..., Any]:
    key_of = key_function(dtype)

    def bin_of(value: Any, bins: Any, shift: Any, found: Any) -> Any:
        key, least = key_of(value), found[0]
        return az.int64(min((key - least) >> (shift & 63), bins)) if key >= least else bins

    return bin_of


def _bin_of_value(value: Any, bins: Any, edges: Any, _row: Any) -> Any:
    """Arithmetic comes within one of the bin, unless the edges are too close to tell apart. They alone decide."""
    value, last = az.float64(value), bins - 2
    if not edges[0] <= value <= edges[-1] or last < 0:
        return bins - 1
    place = min(max(int((value - edges[0]) * ((last + 1) / (edges[-1] - edges[0]))), 0), last)
    while place > 0 and value < edges[place]:
        place -= 1
    while place < last and value >= edges[place + 1]:
        place += 1
    return place


def _counted(objects: Objects, bin_of: Callable[..., Any], bins: int, given: Any, rows: Any = None) -> Any:
    """A table with a row of counts for each slot.

    `bin_of` takes a value, `bins`, `given` and the object's row of `rows`. It gives `bins` for a value to pass over.
    """
    require_room(objects.image, 8 * objects.count * bins)
    table = new_zeros(objects.image, (objects.count, bins), np.int64)
    for part in parts(objects, 8 * (bins + (0 if rows is None else rows.shape[1]))):
        _counter(bin_of)[part.grid](part.values, part.lookup, given, part.of(rows), part.of(table))
    return kept(table)


@cache
def _counter(bin_of: Callable[..., Any]) -> Any:
    def count_run(context: Any, slot: Any, row: Any, start: Any, stop: Any) -> None:
        values, given, rows, table = context
        for x in range(start, stop):
            place = bin_of(values[(*row, x)], table.shape[1], given, None if rows is None else rows[slot])
            if 0 <= place < table.shape[1]:
                table[slot, place] += 1

    @az.kernel
    def count_into_bins(values: Any, lookup: Lookup, given: Any, rows: Any, table: Any) -> None:
        visit_runs(values.shape[-1], lookup, count_run, (values, given, rows, table))

    return count_into_bins
