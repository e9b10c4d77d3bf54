"""`histogram` and `bincount`, with NumPy's arguments and results."""

import operator
import warnings
from typing import Any

import numpy as np

from anysize.ops import reductions
from anysize.ops.numpy_arguments import kernel_dtype, operand
from anysize.ops.tally import tally


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> np.ndarray:
    """`numpy.bincount`. Each bin's weights are added exactly, and then rounded."""
    keys = _one_dimensional(x)
    if not keys.size and not isinstance(x, np.ndarray):
        keys = keys.astype(np.intp)
    if keys.dtype.kind not in "biu":
        raise TypeError(
            f"Cannot cast array data from {keys.dtype!r} to integers according to the rule 'safe'"
        )
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None:
        weights = _one_dimensional(weights).astype(np.float64, casting="safe", copy=False)
        if len(weights) != len(keys):
            raise ValueError("The weights and list don't have the same length.")
    if not keys.size:
        return np.zeros(minlength, np.intp)  # even with weights, as in NumPy
    if keys.dtype.kind == "i" and reductions.min(keys) < 0:
        raise ValueError("'list' argument must have no negative elements")
    return tally(keys, max(int(reductions.max(keys)) + 1, operator.index(minlength)), None, weights)


def _one_dimensional(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"object {'too deep' if array.ndim else 'of too small depth'} for desired array")
    return array


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """`numpy.histogram`: the counts and the edges. Each bin's weights are added exactly, and then rounded."""
    values = np.asarray(a)
    if values.dtype == np.bool_:
        warnings.warn(
            f"Converting input from bool to {np.uint8} for compatibility.", RuntimeWarning, stacklevel=2
        )
        values = values.view(np.uint8)
    if weights is not None:
        weights = np.asarray(weights)
        kernel_dtype(weights.dtype)
        if weights.shape != values.shape:
            raise ValueError("weights should have the same shape as a.")
        weights = weights.reshape(-1)
    values = values.reshape(-1) if weights is not None else values.ravel("K")
    edges = _edges(values, bins, range, weights)
    comparable, limits = _comparable(values, edges)
    sums = tally(comparable, max(len(edges) - 1, 0), limits, weights)
    counts = sums.astype(np.intp if weights is None else weights.dtype, copy=False)
    return (counts / np.diff(edges).astype(float) / counts.sum() if density else counts), edges


def _edges(values: np.ndarray, bins: Any, range: Any, weights: np.ndarray | None) -> np.ndarray:
    if isinstance(bins, str):
        return np.histogram_bin_edges(values, bins, range, weights)
    # A number of bins depends on the values only through their type and their extremes.
    needs_extremes = range is None and np.ndim(bins) == 0 and values.size
    extremes = [reductions.min(values), reductions.max(values)] if needs_extremes else []
    return np.histogram_bin_edges(np.array(extremes, values.dtype), bins, range)


def _comparable(values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values as a kernel can load them, and the edges in the type in which the two are compared."""
    common = np.result_type(values.dtype, edges.dtype)
    if common.kind in "mM":
        return values.astype(common, copy=False).view(np.int64), edges.astype(common).view(np.int64)
    if common.kind == "c":
        raise TypeError("complex values have no histogram: pass their real parts or magnitudes")
    if np.isnan(edges).any():
        raise ValueError("`bins` must increase monotonically, and has a NaN")
    return operand(values, common), edges.astype(kernel_dtype(common))
