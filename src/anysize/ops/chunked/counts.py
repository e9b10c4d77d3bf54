"""Histograms: each task counts one chunk, and a tree of tasks adds up the counts.

A task's sums of floats travel as several terms, which add up to the exact sum, so chunks change no bit.
"""

import functools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from anysize.opkit.arrays import is_dask, on_host
from anysize.opkit.graphs import Arguments, Op, as_dask, task
from anysize.opkit.marks import missing_mask
from anysize.opkit.missing import Incomplete, mapped, values_of
from anysize.ops import histograms, reductions

Function = Callable[..., Any]

_ADDED_AT_ONCE = 8


def histogram(op: Op, arguments: Arguments) -> Any:
    bins, limits, density = arguments["bins"], arguments["range"], arguments["density"]
    if isinstance(bins, str):
        raise ValueError(
            f"bins={bins!r} needs all values at once: for a Dask array, give a number or the edges"
        )
    values, weights = _aligned(arguments["a"], arguments["weights"], bins)
    # With no values, the op checks its arguments and shows the types of its results.
    given = np.arange(len(bins), dtype=bins.dtype) if is_dask(bins) else bins
    counts, edges = op.public(_none_of(values), given, limits, weights=_none_of(weights))
    values = values.view(np.uint8) if values.dtype == bool else values
    if is_dask(bins):
        found = bins.rechunk(-1)
    elif limits is None and not np.ndim(bins):
        extremes = _tree(_extremes, _extremes, values)
        found = da.from_delayed(_delayed(np.histogram_bin_edges)(extremes, bins), edges.shape, edges.dtype)
    else:
        found = da.from_array(edges, -1)
    terms = _tree(_histogram_terms, _added, values, weights, shared=found)
    result = _delayed(_finished)(terms, counts.dtype, found if density else None)
    dtype = np.result_type(counts.dtype, float) if density else counts.dtype
    return da.from_delayed(result, counts.shape, dtype), found


def bincount(op: Op, arguments: Arguments) -> Any:
    """Its length depends on the values, so Dask does not know it."""
    if (rank := np.ndim(values_of(arguments["x"]))) != 1:
        raise ValueError(f"object {'too deep' if rank else 'of too small depth'} for desired array")
    keys, weights = _aligned(arguments["x"], arguments["weights"])
    op.run(arguments | {"x": _none_of(keys), "weights": _none_of(weights)})
    dtype = np.dtype(np.intp if weights is None else np.float64)
    terms = _tree(partial(_bincount_terms, operator.index(arguments["minlength"])), _added, keys, weights)
    return da.from_delayed(_delayed(_finished)(terms, dtype, None), (math.nan,), dtype)


def _aligned(values: Any, weights: Any, *others: Any) -> tuple[Any, Any]:
    """Both in the same chunks, without the pairs of which either is missing."""
    beside = [values_of(each) for each in (weights, *others) if is_dask(values_of(each))]
    arrays = [mapped(values, partial(as_dask, beside=beside))]
    like = values_of(arrays[0])
    if weights is not None:
        weights = mapped(weights, partial(as_dask, beside=[like]))
        if not np.array_equal(weights.shape, like.shape, equal_nan=True):
            raise ValueError(f"weights {weights.shape} should have the same shape as the values {like.shape}")
        arrays.append(mapped(weights, lambda part: part.rechunk(like.chunks)))
    if any(isinstance(each, Incomplete) for each in arrays):
        valid = ~functools.reduce(
            operator.or_, (_missing(each) for each in arrays if isinstance(each, Incomplete))
        )
        arrays = [values_of(each)[valid] for each in arrays]
    return arrays[0], None if weights is None else arrays[1]


def _missing(array: Incomplete) -> Any:
    each = task(partial(_missing_in_chunk, array.nodata, array.is_inverted))
    return da.map_blocks(each, array.values, array.mask, meta=np.empty((0,) * array.ndim, bool))


def _missing_in_chunk(nodata: Any, is_inverted: bool, values: np.ndarray, mask: np.ndarray | None) -> Any:
    return on_host(missing_mask(Incomplete(values, nodata, mask, is_inverted)))


def _none_of(array: Any) -> np.ndarray | None:
    return None if array is None else np.empty(0, array.dtype)


def _delayed(function: Function) -> Function:
    return dask.delayed(function, pure=True)  # type: ignore[no-any-return]


def _tree(each: Function, combine: Function, values: Any, weights: Any = None, shared: Any = None) -> Delayed:
    """`each` is given the one chunk of `shared`, if any, then a chunk of the values and one of their weights."""
    arrays = [array for array in (shared, values, weights) if array is not None]
    each, combine = task(each), task(combine)
    name = f"count-{tokenize(each, *arrays)}"
    first = [] if shared is None else shared.__dask_keys__()
    keys = (flatten(array.__dask_keys__()) for array in arrays[len(first) :])
    level = [(each, *first, *chunks) for chunks in zip(*keys, strict=True)]
    tasks: dict[Any, Any] = {}
    while len(level) > 1:
        names = [(name, len(tasks) + k) for k in range(len(level))]
        tasks.update(zip(names, level, strict=True))
        level = [(combine, *names[k : k + _ADDED_AT_ONCE]) for k in range(0, len(names), _ADDED_AT_ONCE)]
    return Delayed(name, HighLevelGraph.from_collections(name, tasks | {name: level[0]}, arrays))


def _extremes(*arrays: np.ndarray) -> np.ndarray:
    values = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    return np.array([reductions.min(values), reductions.max(values)] if values.size else [], values.dtype)


def _histogram_terms(edges: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return _terms(lambda v, w: histograms.histogram(v, edges, weights=w)[0], edges[:-1], values, weights)


def _bincount_terms(minlength: int, keys: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    if weights is None or not keys.size:
        return np.array([histograms.bincount(keys, None, minlength)])
    members = np.arange(max(int(reductions.max(keys)) + 1, minlength))
    count = partial(histograms.bincount, minlength=minlength)
    return _terms(count, members, keys.astype(np.intp, copy=False), weights.astype(np.float64, copy=False))


def _added(*tables: np.ndarray) -> np.ndarray:
    bins = np.concatenate([np.broadcast_to(np.arange(each.shape[1]), each.shape).ravel() for each in tables])
    edges = np.arange(max(each.shape[1] for each in tables) + 1)
    return _histogram_terms(edges, bins, np.concatenate([each.ravel() for each in tables]))


def _terms(
    count: Function, members: np.ndarray, values: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """The rounded sums, and then rows of what rounding left out. `members` has a value for each bin."""
    if weights is None or weights.dtype.kind in "biu":
        return np.array([count(values, None if weights is None else weights.astype(np.int64, copy=False))])
    weights = weights.astype(np.result_type(weights.dtype, np.float64), copy=False)
    terms = [count(values, weights)]
    is_finite = np.isfinite(terms[0])
    while (counted := np.where(is_finite, terms[-1], 0)).any():
        values, weights = np.append(values, members), np.append(weights, -counted)
        terms.append(np.where(is_finite, count(values, weights), 0))
    return np.array(terms)


def _finished(terms: np.ndarray, dtype: np.dtype, edges: np.ndarray | None) -> np.ndarray:
    counts: np.ndarray = terms[0].astype(dtype)
    return counts if edges is None else counts / np.diff(edges).astype(float) / counts.sum()
