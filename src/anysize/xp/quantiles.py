"""Quantiles. Each is read from the sorted elements, at a place that follows from their number."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import anysize.public as az
from anysize.compiler.frontend.traced import values as traced_values
from anysize.expression.elementwise import (
    as_array,
    bare,
    converted,
    full,
    traced,
    unsupported,
    where,
    with_missing,
)
from anysize.expression.gathering import elements_at
from anysize.xp.binning import counts_of
from anysize.xp.indexing import take_along_axis
from anysize.xp.info import result_type
from anysize.xp.manipulation import moveaxis
from anysize.xp.reductions import axes_of, count_of, on_axes_left
from anysize.xp.selecting import selected
from anysize.xp.sorting import sort

_Place = Callable[[Any, Any], Any]  # of the fraction q among n elements, counted from 0


def _plotting(alpha: float, beta: float) -> _Place:
    """Hyndman and Fan's family of continuous methods."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_AT_AN_ELEMENT: dict[str, _Place] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
_METHODS: dict[str, _Place] = _AT_AN_ELEMENT | {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q)) / 2,
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(0.5, 0.5),
    "weibull": _plotting(0, 0),
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
}
# Of more elements than this, only those near the wanted ones are sorted.
_MOST_SORTED = 2**16
_BINS = 2**16


def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> az.Array:
    x, fractions = as_array(a), np.asarray(q, float)
    if method not in _METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(_METHODS)}")
    if x.dtype.kind in "bc":
        raise unsupported(f"quantiles of {x.dtype}")
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    is_element = method in _AT_AN_ELEMENT and not (x._declares_missing and x.dtype.kind != "f")
    dtype = x.dtype if is_element else result_type(x, 1.0 if type(q) in (int, float) else fractions.dtype)
    return _quantiles(x, fractions, axis, keepdims, _METHODS[method], dtype, _interpolated)


def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> az.Array:
    fractions = q / 100 if type(q) in (int, float) else np.asarray(q) / 100
    return quantile(a, fractions, axis, method=method, keepdims=keepdims)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> az.Array:
    x = as_array(a)
    return _quantiles(x, np.array(0.5), axis, keepdims, _METHODS["midpoint"], result_type(x, 1.0), _mean)


def _interpolated(low: Any, high: Any, share: Any) -> Any:
    """From the nearer of the two, as NumPy does, so that the result never passes the other."""
    share = converted(share, low.dtype)
    return where(share >= 0.5, high - (high - low) * (1 - share), low + (high - low) * share)


def _mean(low: Any, high: Any, _share: Any) -> Any:
    return (converted(low, result_type(low, np.float32)) + high) / 2


def _quantiles(
    x: az.Array,
    fractions: np.ndarray,
    axis: Any,
    keepdims: bool,
    place: _Place,
    dtype: np.dtype,
    between: Any,
) -> az.Array:
    axes = axes_of(x, axis)
    kept = [n for k, n in enumerate(x.shape) if k not in axes]

    def places_among(n: Any) -> Any:
        return np.maximum(np.minimum(place(n, fractions.reshape(1, -1)), n - 1), 0)

    ordered, places = _ordered_rows(x, axes, places_among)
    low, high = (
        converted(take_along_axis(ordered, converted(rounded(places), np.int64)), dtype)
        for rounded in (np.floor, np.ceil)
    )
    result = low
    if dtype.kind in "fc":
        result = where(low == high, low, converted(between(low, high, places - np.floor(places)), dtype))
    if not x._declares_missing and x.dtype.kind in "fc":
        result = where(ordered[:, -1:] != ordered[:, -1:], np.nan, result)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape)] if keepdims else kept
    # A small result must not keep the sorted elements alive.
    result = result.T.copy().reshape((*fractions.shape, *shape))
    valid = result == result if x._declares_missing else None
    return with_missing(result, valid, ()) if fractions.ndim else on_axes_left(x, axes, result, valid)


def _ordered_rows(
    x: az.Array, axes: tuple[int, ...], places_among: Callable[[Any], Any]
) -> tuple[az.Array, Any]:
    """A sorted row for each result, and the places in it. What is missing becomes NaN, which is sorted last."""
    values = where(bare(x.valid), bare(x), np.nan) if x._declares_missing else bare(x)
    size = math.prod(x.shape[k] for k in axes)
    if size == x.size > _MOST_SORTED and x.dtype.kind != "c":
        return _narrowed(values, places_among, x._declares_missing)
    rows = moveaxis(values, axes, range(-len(axes), 0))
    rows = rows.reshape(math.prod(rows.shape[: x.ndim - len(axes)]), size)
    counts = count_of(x, axes, False, True)
    places = places_among(bare(counts).reshape(-1, 1) if isinstance(counts, az.Array) else counts)
    return sort(rows) if size else full((len(rows), 1), np.nan, float), as_array(places)


def _narrowed(x: az.Array, places_among: Callable[[Any], Any], skips_nan: bool) -> tuple[az.Array, az.Array]:
    """A histogram says in which bins the wanted elements lie. Only those bins' elements are sorted."""

    def bins() -> az.Array:
        return traced(_bin, np.uint16, x, takes=np.float32, cost=3)

    sizes = counts_of(bins(), _BINS).numpy()
    ends = np.cumsum(sizes)
    places = places_among(ends[-2] if skips_nan else ends[-1])
    low, high = (np.searchsorted(ends, rounded(places), "right") for rounded in (np.floor, np.ceil))
    is_wanted = np.zeros(_BINS, bool)
    is_wanted[[*low.flat, *high.flat, *([] if skips_nan else [-1])]] = True
    near = selected(x, elements_at(as_array(is_wanted), [bins()]))
    return sort(near)[np.newaxis], as_array(places - np.cumsum(sizes * ~is_wanted)[low])


def _bin(x: Any) -> Any:
    """The upper half of a float32's bits, in the order of the values. NaN has the last bin to itself."""
    bits = (x + 0.0).bits_as(np.dtype(np.uint32)).op("shr", 16)
    return traced_values.where(
        x != x, _BINS - 1, bits ^ traced_values.where(x < 0, bits.like(0xFFFF), 0x8000)
    )
