"""The shortest paths between all nodes of a random graph."""

import numpy as np

from anysize import ops
from anysize.cli.demo.report import confirm, say, timed
from anysize.io import require_memory

_EDGES_FROM_A_NODE = 4


def run(size: int = 1531) -> None:
    require_memory(64 * size * size, f"a graph of {size:,} nodes")
    say("Input", f"{size:,} nodes, with up to {_EDGES_FROM_A_NODE} one-way edges from each")
    rng, nodes = np.random.default_rng(0), np.arange(size)
    targets = rng.integers(size, size=(_EDGES_FROM_A_NODE, size))
    targets[0] = (nodes + 1) % size  # a ring, so that every node can be reached
    graph = np.full((size, size), np.inf)
    graph[nodes, targets] = rng.integers(1, 100, targets.shape)  # whole numbers add up exactly
    with timed("Paths"):
        distances, predecessors = ops.floyd_warshall(graph, return_predecessors=True)
    confirm(_are_shortest(graph, targets, distances, predecessors), "paths", "Bellman's equations")
    end = int(distances[0].argmax())
    route = " > ".join(map(str, ops.path(predecessors, 0, end)))
    say("Farthest", f"from node 0 is node {end}, at {distances[0, end]:g}: {route}")


def _are_shortest(
    graph: np.ndarray, targets: np.ndarray, distances: np.ndarray, predecessors: np.ndarray
) -> np.ndarray:
    """With positive weights, only the true distances equal the best first edge plus the distance from its end."""
    nodes = np.arange(len(graph))
    best = np.full(graph.shape, np.inf)
    for ends in targets:
        np.minimum(best, graph[nodes, ends][:, None] + distances[ends], out=best)
    before = predecessors.clip(0)  # the diagonal has none
    by_last_edge = distances[nodes[:, None], before] + graph[before, nodes]
    for lengths in (best, by_last_edge):
        np.fill_diagonal(lengths, 0)
    is_right: np.ndarray = (distances == best) & (distances == by_last_edge)
    return is_right
