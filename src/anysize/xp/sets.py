"""The distinct values of an array, and sets of them. Small whole numbers are counted, and all others sorted."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.expression.elementwise import as_array, bare, converted, count, full, valid_of, with_missing
from anysize.expression.gathering import elements_at
from anysize.xp.binning import counts_of
from anysize.xp.differences import diff
from anysize.xp.indexing import take_along_axis
from anysize.xp.info import result_type
from anysize.xp.manipulation import concat, moveaxis, unstack, with_axes_of
from anysize.xp.selecting import flatnonzero, selected
from anysize.xp.sorting import argsort, searchsorted, sort, sorted_with_order

_LONGEST_TABLE, _MOST_COMPARED = 2**24, 8


class UniqueAll(NamedTuple):
    values: az.Array
    indices: az.Array
    inverse_indices: az.Array
    counts: az.Array


class UniqueCounts(NamedTuple):
    values: az.Array
    counts: az.Array


class UniqueInverse(NamedTuple):
    values: az.Array
    inverse_indices: az.Array


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    x = as_array(ar)
    if not (return_index or x._declares_missing) and axis is None and (span := _span(x, x.size)):
        return _unique_by_counting(x, span, return_inverse, return_counts)
    if along := axis is not None and x.ndim > 1:
        x = moveaxis(x, axis, 0)
        order = lexsort(x.reshape(len(x), x[0].size if len(x) else 1).T[::-1])
        ordered = x[order]
    elif return_index or return_inverse:
        ordered, order = sorted_with_order(x)
    else:
        ordered = sort(selected(bare(x), x.valid) if x._declares_missing else x, None)
    earlier = np.roll(ordered, 1, 0)
    differs = (ordered != earlier) & (earlier == earlier) if equal_nan and not along else ordered != earlier
    is_first = (differs.any(tuple(range(1, x.ndim))) if along else differs) | (count(len(ordered)) == 0)
    results = [
        moveaxis(ordered[is_first], 0, axis if along else 0),
        *([order[is_first]] if return_index else []),
    ]
    if return_inverse:
        inverse = az.empty(len(order), np.int64)
        inverse[order] = ops.cumsum(is_first) - 1
        results.append(inverse if along else inverse.reshape(x.shape))
    if return_counts:
        results.append(diff(flatnonzero(is_first), append=len(ordered)))
    return tuple(results) if len(results) > 1 else results[0]


def _span(x: az.Array, most: int) -> range | None:
    """Of its values, if they are whole numbers that are few enough for a table with an entry for each."""
    if x.dtype.kind not in "iu" or not x.size:
        return None
    if x.itemsize == 1:
        return range(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max + 1)
    low, high = int(x.min()), int(x.max())
    return range(low, high + 1) if high - low < min(most, _LONGEST_TABLE) else None


def _entries(x: az.Array, span: range) -> az.Array:
    """A value that lies outside the span gets the entry past its end."""
    offsets = converted(x - span.start, f"u{x.itemsize}")  # which wraps those below it round to the top
    return converted(offsets.clip(max=len(span)), np.int32)


def _unique_by_counting(x: az.Array, span: range, return_inverse: bool, return_counts: bool) -> Any:
    counts = counts_of(_entries(bare(x), span), len(span))
    results = [converted(flatnonzero(counts), x.dtype) + span.start]
    if return_inverse:
        results.append(with_axes_of(x, elements_at(ops.cumsum(counts > 0) - 1, [_entries(bare(x), span)])))
    if return_counts:
        results.append(selected(counts, counts > 0))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /) -> UniqueAll:
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCounts:
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverse:
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> az.Array:
    return unique(x, equal_nan=False)


def isin(x1: Any, x2: Any, /, assume_unique: bool = False, invert: bool = False) -> az.Array:
    x, table = as_array(x1), as_array(x2).ravel()
    table = converted(table, result_type(x, table))
    if not table.size:
        return full(x.shape, invert, bool)
    if table.size <= _MOST_COMPARED:
        found = functools.reduce(operator.or_, (x == each for each in table.numpy()))
    elif span := _span(table, 8 * x.size):
        is_there = counts_of(_entries(table, span), len(span) + 1) > 0
        found = elements_at(is_there, [_entries(converted(bare(x), table.dtype), span)])
        found = with_missing(found, valid_of(x), [x] if x._shown else [])
    else:
        table = sort(table)
        found = elements_at(table, [searchsorted(table, x).clip(max=table.size - 1)]) == x
    return ~found if invert else found


def intersect1d(ar1: Any, ar2: Any, /, assume_unique: bool = False) -> az.Array:
    own = converted(unique(ar1), result_type(as_array(ar1), as_array(ar2)))
    return selected(own, isin(own, ar2))


def setdiff1d(ar1: Any, ar2: Any, /, assume_unique: bool = False) -> az.Array:
    own = as_array(ar1).ravel() if assume_unique else unique(ar1)
    return selected(own, isin(own, ar2, invert=True))


def union1d(ar1: Any, ar2: Any, /) -> Any:
    return unique(concat([ar1, ar2], None))


def setxor1d(ar1: Any, ar2: Any, /, assume_unique: bool = False) -> az.Array:
    return sort(concat([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))


def lexsort(keys: Any, /, axis: int = -1) -> az.Array:
    """Each sort is stable, so the last key has the last word."""
    first, *others = unstack(keys) if isinstance(keys, az.Array) else keys
    order = argsort(first, axis)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order
