"""`histogram` and `bincount`, with NumPy's arguments and results."""

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.opkit import COUNTS, op
from anysize.opkit.arrays import is_array, is_ours, new_result, new_zeros, on_host, run_recorded
from anysize.opkit.assignment import assign, converted, flattened, kernel_dtype, operand, read_as
from anysize.opkit.marks import has_missing, missing_mask
from anysize.opkit.missing import PLAIN, Incomplete, mapped, marking_of, values_of, with_values
from anysize.opkit.numpy_arguments import viewable
from anysize.opkit.taped import repeatable
from anysize.ops import reductions
from anysize.ops.bin_rules import bin_count
from anysize.ops.tally import tally
from anysize.warning import warn


@op("x", "weights", result=COUNTS, missing="handled", on_dask="anysize.ops.chunked.counts:bincount")
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """Count how often each integer occurs, as `numpy.bincount` does.

    Parameters
    ----------
    x : array of int
        The values, along one axis. None may be negative. Missing ones are passed over.
    weights : array, optional
        What each value counts for. Each bin's weights are added exactly, and then rounded.
    minlength : int
        The least number of bins.

    Returns
    -------
    array
        The count, or the sum of weights, for each integer from 0 to the greatest.

    Examples
    --------
    >>> ops.bincount(np.array([0, 2, 2]))
    array([1, 0, 2])
    """
    keys = _one_dimensional(x)
    like = values_of(keys)
    if not like.size and not is_array(values_of(x)):
        keys = like.astype(np.intp)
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
        if weights.shape != keys.shape:
            raise ValueError("The weights and list don't have the same length.")
        keys, weights = _paired(keys, weights)
    if not like.size:
        return new_zeros(like, (minlength,), np.intp)  # even with weights, as in NumPy
    if weights is not None and weights.dtype.kind != "f":
        weights = converted(weights, np.float64)
    return tally(keys, max(_greatest(keys) + 1, operator.index(minlength)), None, weights)


def _paired(values: Any, weights: Any) -> tuple[Any, Any]:
    """Plain weights, and values that are also missing wherever their weight was."""
    if marking_of(weights) is not PLAIN:
        values = Incomplete(values_of(values), mask=missing_mask(values, weights), is_inverted=True)
    return values, values_of(weights)


def _extremes(values: Any, *reductions: Any) -> list[Any]:
    """The least or the greatest valid value, or both, if there is any. All are launched before one is waited for."""
    results = [reduce(values, keepdims=True) for reduce in reductions]
    present = (each for each in results if not (isinstance(each, Incomplete) and has_missing(each)))
    return [on_host(values_of(each)).ravel()[0] for each in present]


def _greatest(keys: Any) -> int:
    """-1 if all are missing."""
    dtype = keys.dtype
    if dtype.kind == "i":
        # Seen without its sign, a negative key is greater than any other, so one pass finds both.
        keys = _reinterpreted(keys, dtype.str.replace("i", "u"))
    greatest = int(max(_extremes(keys, reductions.max), default=-1))
    if dtype.kind == "i" and greatest > np.iinfo(dtype).max:
        raise ValueError("'list' argument must have no negative elements")
    if greatest >= np.iinfo(np.intp).max // 8:
        raise ValueError(f"the value {greatest} needs more bins than any array has: use `histogram`")
    return greatest


def _reinterpreted(values: Any, dtype: Any) -> Any:
    if not isinstance(values, Incomplete):
        return values.view(dtype)
    nodata = None if values.nodata is None else values.nodata.astype(dtype)
    return replace(values, values=values.values.view(dtype), nodata=nodata)


def _one_dimensional(values: Any) -> Any:
    array = viewable(values)
    if array.ndim != 1:
        raise ValueError(f"object {'too deep' if array.ndim else 'of too small depth'} for desired array")
    return array


@op("a", "weights", result=COUNTS, missing="handled", on_dask="anysize.ops.chunked.counts:histogram")
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Any, Any]:
    """Count the values that fall in each of some bins, as `numpy.histogram` does.

    Parameters
    ----------
    a : array
        The values, in an array of any kind and shape. Missing ones are passed over.
    bins : int, array or str
        The number of equal bins, their edges, or the name of one of NumPy's rules, such as "auto".
    range : pair of float, optional
        The ends of the equal bins. Giving it saves the passes that find the least and the greatest value.
    density : bool, optional
        Whether to scale the counts so that their integral is 1.
    weights : array, optional
        What each value counts for. Each bin's weights are added exactly, and then rounded.

    Returns
    -------
    counts : array
        One for each bin.
    edges : array
        One more than there are bins. The last bin includes its right edge.

    Examples
    --------
    >>> ops.histogram(np.array([1, 2, 2, 5]), bins=2)
    (array([3, 1]), array([1., 3., 5.]))
    """
    run_recorded()
    values = viewable(a)
    like = values_of(values)
    if values.dtype == np.bool_:
        warn(f"Converting input from bool to {np.uint8} for compatibility.", RuntimeWarning)
        values = _reinterpreted(values, np.uint8)
    if weights is not None:
        weights = viewable(weights)
        kernel_dtype(weights.dtype)
        if weights.shape != values.shape:
            raise ValueError("weights should have the same shape as a.")
        values, weights = _paired(values, weights)
    counts, edges = _counted(values, _edges(values, bins, range, weights), weights)
    if density:
        found = on_host(counts)
        counts = _like(like, found / np.diff(on_host(edges)).astype(float) / found.sum())
    return counts, edges


@repeatable
def _counted(values: Any, edges: np.ndarray, weights: Any) -> tuple[Any, Any]:
    like = values_of(values)
    if weights is None:
        values = _in_memory_order(values)
    else:
        weights = flattened(weights)
    comparable, limits = _comparable(values_of(values), edges)
    values = mapped(with_values(values, comparable), flattened)
    counts = tally(values, max(len(edges) - 1, 0), limits, weights)
    dtype = np.dtype(np.intp if weights is None else weights.dtype)
    counts = counts if counts.dtype == dtype else converted(counts, dtype)
    return counts, _like(like, edges)


def _in_memory_order(values: Any) -> Any:
    """Where any order will do, that one seldom needs a copy."""
    order = np.argsort(-np.abs(values_of(values).strides)).tolist()
    return mapped(values, lambda part: part.transpose(order))


def _like(values: Any, array: np.ndarray) -> Any:
    if not is_ours(values):
        return array
    result = new_result(values, array.shape, array.dtype)
    assign(result, array)  # by a launch, since an upload would wait for those before it
    return result


def _edges(values: Any, bins: Any, range: Any, weights: Any) -> np.ndarray:
    if isinstance(bins, str) and weights is not None:
        raise TypeError("Automated estimation of the number of bins is not supported for weighted data")
    bins = on_host(bins) if is_array(bins) else bins
    # A number of bins depends on the values only through their type and their extremes.
    needs_extremes = range is None and np.ndim(bins) == 0 and math.prod(values.shape)
    extremes = _extremes(values, reductions.min, reductions.max) if needs_extremes else []
    if isinstance(bins, str):
        bins = bin_count(mapped(_in_memory_order(values), flattened), bins, extremes, range)
    return np.histogram_bin_edges(np.array(extremes, values.dtype), bins, range)


def _comparable(values: Any, edges: np.ndarray) -> tuple[Any, np.ndarray]:
    """The values as a kernel can load them, and the edges in the type in which the two are compared."""
    common = np.result_type(values.dtype, edges.dtype)
    if common.kind in "mM":
        return read_as(values, common).view(np.int64), edges.astype(common).view(np.int64)
    if common.kind == "c":
        raise TypeError("complex values have no histogram: pass their real parts or magnitudes")
    if np.isnan(edges).any():
        raise ValueError("`bins` must increase monotonically, and has a NaN")
    return operand(values, common), edges.astype(kernel_dtype(common))
