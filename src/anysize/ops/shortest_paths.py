"""Floyd and Warshall's algorithm, taking a block of pivots in each pass over the matrix.

Step k of the plain algorithm reads only row k and column k, as the earlier steps left them. A pass first works
out those rows and columns for its block, and then applies them to every entry, in order. The additions and
comparisons are the plain algorithm's, so no block size changes a distance or a predecessor.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import SAME_AXES, op
from anysize.opkit.arrays import is_off_host, new_working, on_host, viewed
from anysize.opkit.assignment import assign, fill
from anysize.opkit.missing import values_of
from anysize.opkit.numpy_arguments import checked_out
from anysize.ops.graphs import direct_distances, edge_matrix
from anysize.sizes import CACHE_LINE, in_odd_lines

# With more pivots, the unrolled loop runs at two thirds of the speed.
_BLOCK = 16
# A work item takes this many rows, which share each load of a pivot's row.
_ROWS = 4


@op("csgraph", result=SAME_AXES, missing="handled", on_dask="anysize.ops.chunked.blocks:paths")
def floyd_warshall(
    csgraph: Any,
    directed: bool = True,
    return_predecessors: bool = False,
    unweighted: bool = False,
    overwrite: bool = False,
    *,
    out: Any = None,
) -> Any:
    """Find the shortest paths between all nodes, as `scipy.sparse.csgraph.floyd_warshall` does.

    Parameters
    ----------
    csgraph : array or sparse matrix
        The square matrix of the edges' lengths. In a dense one, 0, inf, NaN and a missing element mean no
        edge. In a sparse one, a stored 0 is an edge.
    directed : bool
        If false, each edge may be taken both ways.
    return_predecessors : bool
        Whether to return the predecessors too.
    unweighted : bool
        Whether to count the edges of a path instead of adding their lengths.
    overwrite : bool
        Whether the distances may replace a graph that is a contiguous array of float64.
    out : array, optional
        An array of any kind to fill with the distances.

    Returns
    -------
    distances : array of float64
        The length of the path from each node to each other, or inf if there is none.
    predecessors : array of int32
        If asked for, the last node but one of each path, or -9999. `path` reads them.

    Examples
    --------
    >>> ops.floyd_warshall(np.array([[0, 1, 5], [0, 0, 2], [0, 0, 0]]))[0]
    array([0., 1., 3.])
    """
    weights, is_dense = edge_matrix(csgraph)
    checked_out(values_of(out), weights.shape)
    overwrites = overwrite and weights is csgraph and _may_overwrite(weights)
    count = len(weights)
    padded = (-(-count // _ROWS) * _ROWS, count)
    distances = new_working(weights, padded, np.float64)
    fill(distances[count:], math.inf)
    predecessors = new_working(weights, padded, np.int32) if return_predecessors else None
    direct_distances[count, count](
        weights, None if directed else weights.T, distances, predecessors, is_dense, bool(unweighted)
    )
    _shorten(distances, predecessors)
    if (negative := np.flatnonzero(on_host(viewed(distances, np.diagonal)) < 0)).size:
        raise _negative_cycle_error()(f"Negative cycle in nodes {negative}")
    result = distances[:count]
    if overwrites:
        assign(weights, result)
        result = weights
    return result if predecessors is None else (result, predecessors[:count])


def _may_overwrite(weights: Any) -> bool:
    if is_off_host(weights):
        return bool(weights.dtype == np.float64)
    if weights.flags.c_contiguous and not weights.flags.writeable:
        raise ValueError("overwrite is set, and the graph is read-only")
    return bool(weights.flags.c_contiguous)


def _shorten(distances: Any, predecessors: Any) -> None:
    height, count = distances.shape
    rows, columns = _panel(distances, count), _panel(distances, height)
    steps = None if predecessors is None else _panel(predecessors, count)
    corners = new_working(distances, (_BLOCK, _BLOCK), np.float64)
    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        pivots, corner = slice(first, first + size), corners[:size, :size]
        _eliminate[1](distances[pivots, pivots], corner)
        last_steps = None if predecessors is None else predecessors[pivots]
        _substitute[count](corner, distances[pivots], rows, last_steps, steps)
        _substitute[height](corner.T, distances[:, pivots].T, columns, None, None)
        if size < _BLOCK:
            fill(rows[size:], math.inf)
            fill(columns[size:], math.inf)
        _relax[height // _ROWS, count](distances, columns, rows, predecessors, steps)


def _panel(matrix: Any, length: int) -> Any:
    """Its rows lie an odd number of cache lines apart, so that a column spreads over the cache's sets."""
    pitch = in_odd_lines(length, CACHE_LINE // matrix.itemsize)
    return new_working(matrix, (_BLOCK, pitch), matrix.dtype)[:, :length]


def _negative_cycle_error() -> type[Exception]:
    """Code that was written for SciPy catches SciPy's class."""
    try:
        from scipy.sparse.csgraph import NegativeCycleError  # type: ignore[import-untyped]
    except ImportError:
        return ValueError
    return NegativeCycleError  # type: ignore[no-any-return]


@az.kernel
def _eliminate(before: Any, corner: Any) -> None:
    """Leave each entry [i, j] as it stands at step min(i, j), which is when other entries need it."""
    for i in range(len(corner)):
        for j in range(len(corner)):
            corner[i, j] = before[i, j]
    for k in range(len(corner)):
        for i in range(k + 1, len(corner)):
            to_pivot = corner[i, k]
            for j in range(k + 1, len(corner)):
                corner[i, j] = min(corner[i, j], to_pivot + corner[k, j])


@az.kernel
def _substitute(corner: Any, before: Any, rows: Any, steps_before: Any, steps: Any) -> None:
    """Bring each pivot's row up to its own step. `steps` are the predecessors that go with `rows`."""
    j = az.index()
    for k in range(len(corner)):
        best = before[k, j]
        if steps is not None:
            step = steps_before[k, j]
        for earlier in range(k):
            through = corner[k, earlier] + rows[earlier, j]
            if steps is not None:
                step = steps[earlier, j] if through < best else step
            best = min(best, through)
        rows[k, j] = best
        if steps is not None:
            steps[k, j] = step


@az.kernel
def _relax(distances: Any, columns: Any, rows: Any, predecessors: Any, steps: Any) -> None:
    band, j = az.index()
    top = band * _ROWS
    best = tuple(distances[top + r, j] for r in range(_ROWS))
    if steps is not None:
        last = tuple(predecessors[top + r, j] for r in range(_ROWS))
    for k in range(_BLOCK):
        onward = rows[k, j]
        through = tuple(columns[k, top + r] + onward for r in range(_ROWS))
        if steps is not None:
            step = steps[k, j]
            last = tuple(step if through[r] < best[r] else last[r] for r in range(_ROWS))
        best = tuple(min(best[r], through[r]) for r in range(_ROWS))
    for r in range(_ROWS):
        distances[top + r, j] = best[r]
        if steps is not None:
            predecessors[top + r, j] = last[r]
