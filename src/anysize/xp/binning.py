"""Which bin each value falls in, and how many fall in each."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.compiler.ir.call import MAX_RANK
from anysize.expression.elementwise import as_array, bare, valid_of, where, with_missing
from anysize.opkit.arrays import read_once
from anysize.xp.manipulation import unstack
from anysize.xp.sorting import searchsorted

_MOST_COMPARED = 16


def _for_an_op(value: Any) -> az.Array:
    """An op gives an `az.Array` only for one that the user gave as such."""
    x = as_array(value)
    return x if x._is_resident else x.astype(x.dtype)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    return ops.bincount(_for_an_op(x), weights, minlength)


def histogram(a: Any, /, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    return ops.histogram(_for_an_op(a), bins, range, density, weights)


def histogram_bin_edges(a: Any, /, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return histogram(a, bins, range)[1]


def digitize(x: Any, bins: Any, /, right: bool = False) -> az.Array:
    values, edges = as_array(x), np.asarray(bins)
    np.digitize(np.empty(0, values.dtype), edges)  # for its errors
    is_falling = len(edges) and edges[0] > edges[-1]
    rising = edges[::-1] if is_falling else edges
    if 0 < len(edges) <= _MOST_COMPARED:  # which stays an expression
        found: Any = len(edges) - sum(
            bare(values) <= edge if right else bare(values) < edge for edge in rising
        )
    else:
        found = searchsorted(rising, values, "left" if right else "right")
    found = len(edges) - found if is_falling else found
    return with_missing(found, valid_of(values), [values]) if values._shown else found


def histogram2d(
    x: Any, y: Any, /, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if np.shape(x) != np.shape(y) or np.ndim(x) != 1:
        raise ValueError("x and y must have one axis, of the same length.")
    both = [bins] * 2 if hasattr(bins, "__len__") and len(bins) > 2 else bins
    counts, edges = histogramdd([x, y], both, range, density, weights)
    return counts, *edges


def histogramdd(
    sample: Any, /, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if isinstance(sample, az.Array):
        sample = unstack(sample, axis=1) if sample.ndim > 1 else [sample]
    lines = list(map(as_array, sample))
    # The edges depend on the values only through their extremes.
    extremes = (
        [[float(line.min()), float(line.max())] for line in lines] if lines[0].size else [[]] * len(lines)
    )
    edges = np.histogramdd(np.array(extremes).T, bins, range)[1]
    shape = [len(each) - 1 for each in edges]
    place: Any = 0
    is_inside: Any = True
    for line, own, length in zip(lines, edges, shape, strict=True):
        place = place * length + np.minimum(searchsorted(own, line, "right") - 1, length - 1)
        is_inside = is_inside & ((line >= own[0]) & (line <= own[-1])).filled(False)
    outside = math.prod(shape)
    counts = ops.bincount(where(bare(is_inside), place, outside), weights, outside + 1)[:-1].reshape(shape)
    if density:
        counts = counts / counts.sum() / math.prod(np.ix_(*map(np.diff, edges)))
    return counts.astype(float), list(map(as_array, edges))


def counts_of(bins: az.Array, length: int) -> az.Array:
    """How often each number below `length` occurs. A file keeps its axes, so that tiles can follow its chunks."""
    bins = bins if 0 < bins.ndim <= MAX_RANK else bins.ravel()
    _count[bins.shape](read_once(bins), counts := az.zeros(length, np.int64))
    return counts


@az.kernel
def _count(bins: Any, counts: Any) -> None:
    counts[bins[az.index()]] += 1
