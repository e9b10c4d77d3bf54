"""`histogram` and `bincount`, with NumPy's arguments and results."""

import operator
import warnings
from typing import Any

import numpy as np

from anysize.ops import reductions
from anysize.ops.arrays import (
    handed_back,
    is_array,
    is_off_host,
    new_result,
    new_working,
    new_zeros,
    on_host,
    run_recorded,
    with_views,
)
from anysize.ops.numpy_arguments import converted, deliver, flattened, kernel_dtype, operand
from anysize.ops.tally import tally


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """`numpy.bincount`. Each bin's weights are added exactly, and then rounded."""
    keys = _one_dimensional(x)
    if not keys.size and not is_array(x):
        keys = keys.astype(np.intp)
    if keys.dtype.kind not in "biu":
        raise TypeError(
            f"Cannot cast array data from {keys.dtype!r} to integers according to the rule 'safe'"
        )
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None:
        weights = _one_dimensional(weights)
        if not np.can_cast(weights.dtype, np.float64):
            raise TypeError(
                f"Cannot cast array data from {weights.dtype!r} to float64 according to the rule 'safe'"
            )
        if len(weights) != len(keys):
            raise ValueError("The weights and list don't have the same length.")
    if not keys.size:
        return handed_back(new_zeros(keys, (minlength,), np.intp), keys)  # even with weights, as in NumPy
    if weights is not None and weights.dtype.kind != "f":
        weights = converted(weights, np.float64, new_working)
    return handed_back(tally(keys, max(_greatest(keys) + 1, operator.index(minlength)), None, weights), keys)


def _greatest(keys: Any) -> int:
    if keys.dtype.kind != "i":
        return int(reductions.max(keys))
    # Seen without its sign, a negative key is greater than any other, so one pass finds both.
    greatest = int(reductions.max(keys.view(keys.dtype.str.replace("i", "u"))))
    if greatest > np.iinfo(keys.dtype).max:
        raise ValueError("'list' argument must have no negative elements")
    return greatest


def _one_dimensional(values: Any) -> Any:
    array = with_views(values)
    if array.ndim != 1:
        raise ValueError(f"object {'too deep' if array.ndim else 'of too small depth'} for desired array")
    return array


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Any, Any]:
    """`numpy.histogram`: the counts and the edges. Each bin's weights are added exactly, and then rounded."""
    run_recorded()
    values = with_views(a)
    if values.dtype == np.bool_:
        warnings.warn(
            f"Converting input from bool to {np.uint8} for compatibility.", RuntimeWarning, stacklevel=3
        )
        values = values.view(np.uint8)
    if weights is not None:
        weights = with_views(weights)
        kernel_dtype(weights.dtype)
        if weights.shape != values.shape:
            raise ValueError("weights should have the same shape as a.")
        weights = flattened(weights)
    else:  # any order will do, and that of memory seldom needs a copy
        values = values.transpose(np.argsort(-np.abs(values.strides)).tolist())
    values = flattened(values)
    edges = _edges(values, bins, range, weights)
    comparable, limits = _comparable(values, edges)
    sums = tally(comparable, max(len(edges) - 1, 0), limits, weights)
    counts = deliver(handed_back(sums, values), np.dtype(np.intp if weights is None else weights.dtype), None)
    if density:
        found = on_host(counts)
        counts = _like(values, found / np.diff(edges).astype(float) / found.sum())
    return counts, _like(values, edges)


def _like(values: Any, array: np.ndarray) -> Any:
    if not is_off_host(values):
        return array
    result = new_result(values, array.shape, array.dtype)
    result[...] = array
    return result


def _edges(values: Any, bins: Any, range: Any, weights: Any) -> np.ndarray:
    if isinstance(bins, str):
        return np.histogram_bin_edges(on_host(values), bins, range, weights)
    bins = on_host(bins) if is_off_host(bins) else bins
    # A number of bins depends on the values only through their type and their extremes.
    needs_extremes = range is None and np.ndim(bins) == 0 and values.size
    extremes = [reductions.min(values), reductions.max(values)] if needs_extremes else []
    return np.histogram_bin_edges(np.array(extremes, values.dtype), bins, range)


def _comparable(values: Any, edges: np.ndarray) -> tuple[Any, np.ndarray]:
    """The values as a kernel can load them, and the edges in the type in which the two are compared."""
    common = np.result_type(values.dtype, edges.dtype)
    if common.kind in "mM":
        return values.astype(common, copy=False).view(np.int64), edges.astype(common).view(np.int64)
    if common.kind == "c":
        raise TypeError("complex values have no histogram: pass their real parts or magnitudes")
    if np.isnan(edges).any():
        raise ValueError("`bins` must increase monotonically, and has a NaN")
    return operand(values, common), edges.astype(kernel_dtype(common))
