"""The distinct values of an array, and quantiles. Both sort it first."""

from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.expression.elementwise import as_array, bare, converted, full, unsupported, valid_of, where
from anysize.xp.differences import diff
from anysize.xp.indexing import flatnonzero, take_along_axis
from anysize.xp.info import result_type
from anysize.xp.manipulation import concat, moveaxis
from anysize.xp.reductions import axes_of, count_of
from anysize.xp.sorting import searchsorted, sort, sorted_with_order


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
    axis: None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    x = as_array(ar)
    if axis is not None and x.ndim > 1:
        raise unsupported("np.unique along an axis")
    if x._declares_missing and not (return_index or return_inverse):
        x = bare(x)[valid_of(x)]
    ordered, *order = sorted_with_order(x) if return_index or return_inverse else [sort(x, None)]
    later, earlier = ordered[1:], ordered[:-1]
    differs = (later != earlier) & (earlier == earlier) if equal_nan else later != earlier
    is_first = concat([full((min(x.size, 1),), True, bool), differs])
    starts = flatnonzero(is_first)
    results = [ordered[starts], *([order[0][starts]] if return_index else [])]
    if return_inverse:
        inverse = az.empty(x.size, np.int64)
        inverse[order[0]] = ops.cumsum(is_first) - 1
        results.append(inverse.reshape(x.shape))
    if return_counts:
        results.append(diff(starts, append=x.size))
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
    x, table = as_array(x1), sort(x2, None)
    if not table.size:
        return full(x.shape, invert, bool)
    table = converted(table, result_type(x, table))
    found = table[np.minimum(searchsorted(table, x), table.size - 1)] == x
    return ~found if invert else found


_METHODS = {"linear": None, "midpoint": None, "lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> az.Array:
    x, fractions = as_array(a), np.asarray(q, float)
    if method not in _METHODS or x.dtype.kind in "bc":
        raise unsupported(f"quantiles of {x.dtype} by the method {method!r}")
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    axes, rounding = axes_of(x, axis), _METHODS[method]
    kept = [n for k, n in enumerate(x.shape) if k not in axes]
    dtype = (
        x.dtype
        if rounding and not x._declares_missing
        else result_type(x, 1.0 if type(q) in (int, float) else fractions.dtype)
    )
    # What is missing becomes NaN, which is sorted last.
    values = where(valid_of(x), bare(x), np.nan) if x._declares_missing else bare(x)
    size = int(np.prod([x.shape[k] for k in axes]))
    rows = moveaxis(values, axes, range(-len(axes), 0)).reshape(int(np.prod(kept)), size)
    ordered = sort(rows) if size else full((len(rows), 1), np.nan, float)
    counts = count_of(x, axes, False, True)
    last = np.maximum(
        (counts.reshape(-1, 1) if isinstance(counts, az.Array) else as_array([[counts]])) - 1, 0
    )
    result = _at_fractions(ordered, last * fractions.reshape(1, -1), method, dtype)
    if not x._declares_missing and x.dtype.kind == "f":
        result = where(ordered[:, -1:] != ordered[:, -1:], np.nan, result)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape)] if keepdims else kept
    return result.T.reshape(*fractions.shape, *shape) if fractions.shape or shape else result.reshape(())


def _at_fractions(ordered: az.Array, places: Any, method: str, dtype: np.dtype) -> az.Array:
    def at(whole: Any) -> Any:
        return converted(take_along_axis(ordered, converted(whole, np.int64)), dtype)

    if rounding := _METHODS[method]:
        return at(rounding(places))
    low, high, rest = at(np.floor(places)), at(np.ceil(places)), places - np.floor(places)
    share = converted(np.ceil(rest) / 2 if method == "midpoint" else rest, dtype)
    # From the nearer of the two, as NumPy does, so that the result never passes the other.
    between = where(share >= 0.5, high - (high - low) * (1 - share), low + (high - low) * share)
    return where(low == high, low, between)


def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> az.Array:
    return quantile(
        a, q / 100 if type(q) in (int, float) else np.asarray(q) / 100, axis, method=method, keepdims=keepdims
    )


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> az.Array:
    return quantile(a, 0.5, axis, method="midpoint", keepdims=keepdims)
