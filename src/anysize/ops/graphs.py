"""Reading a graph as `scipy.sparse.csgraph` does, and a path from its predecessors."""

import math
import operator
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import on_host, with_views
from anysize.opkit.assignment import operand, read_as
from anysize.opkit.marks import filled
from anysize.opkit.missing import Incomplete, mapped, with_values
from anysize.opkit.nodata import complete

NO_NODE = -9999


def edge_matrix(csgraph: Any) -> tuple[Any, bool]:
    """The weights as a square array, and whether zero and -inf in it mean no edge, as inf and NaN do."""
    is_sparse = hasattr(csgraph, "tocsr")
    graph: Any = csgraph if is_sparse else mapped(csgraph, with_views)
    if graph.ndim != 2:
        raise ValueError("graph should have two dimensions")
    if graph.shape[0] != graph.shape[1]:
        raise ValueError("graph should be a square array")
    if is_sparse:
        return with_views(_DenseTiles(graph.tocsr())), False
    if isinstance(graph, Incomplete):
        return filled(with_values(graph, operand(graph.values, np.dtype(float))), np.float64(math.inf)), True
    return read_as(graph, np.float64), True


class _DenseTiles:
    """A sparse graph as an array whose slices have inf where it has no edge."""

    dtype = np.dtype(np.float64)

    def __init__(self, sparse: Any) -> None:
        self._sparse, self.shape = sparse, sparse.shape

    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        entries = self._sparse[box].tocoo()
        weights = np.full(entries.shape, math.inf)
        np.fmin.at(weights, (entries.row, entries.col), entries.data.astype(np.float64))
        return weights


@az.kernel
def direct_distances(
    weights: Any, opposite: Any, distances: Any, predecessors: Any, is_dense: bool, unweighted: bool
) -> None:
    """`opposite` is the transposed weights for an undirected graph, else None."""
    i, j = az.index()
    distance = _edge_length(weights[i, j], is_dense, unweighted)
    if opposite is not None:
        distance = min(distance, _edge_length(opposite[i, j], is_dense, unweighted))
    distances[i, j] = 0.0 if i == j else distance
    if predecessors is not None:
        predecessors[i, j] = NO_NODE if i == j or distance == math.inf else i


def _edge_length(weight: Any, is_dense: Any, unweighted: Any) -> Any:
    if not weight < math.inf or (is_dense and (weight == 0 or weight == -math.inf)):
        return math.inf
    return 1.0 if unweighted else az.float64(weight)


def path(predecessors: Any, start: int, end: int) -> list[int]:
    """List the nodes of one shortest path.

    Parameters
    ----------
    predecessors : array
        The second result of `floyd_warshall`.
    start, end : int
        The nodes at the two ends.

    Returns
    -------
    list of int
        The nodes from `start` to `end`, both included. It is empty if `end` cannot be reached.

    Examples
    --------
    >>> _, predecessors = ops.floyd_warshall(np.eye(3, k=1), return_predecessors=True)
    >>> ops.path(predecessors, 0, 2)
    [0, 1, 2]
    """
    matrix = with_views(complete(predecessors, "predecessors"))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"predecessors must be a square matrix, not one of shape {matrix.shape}")
    if matrix.dtype.kind not in "iu":
        raise TypeError(f"predecessors must be integers, not {matrix.dtype}: are these the distances?")
    count = len(matrix)
    start, end = _node(start, count), _node(end, count)
    row = on_host(matrix[start])
    if start != end and row[end] == NO_NODE:
        return []
    nodes = [end]
    while nodes[-1] != start:
        previous = int(row[nodes[-1]])
        if not 0 <= previous < count or len(nodes) == count:
            raise ValueError(f"the predecessors of node {end} do not lead back to node {start}")
        nodes.append(previous)
    return nodes[::-1]


def _node(number: int, count: int) -> int:
    node = operator.index(number)
    if not -count <= node < count:
        raise IndexError(f"node {node} is out of bounds for a graph of {count} nodes")
    return node % count
