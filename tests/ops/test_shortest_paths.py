import itertools
import sys

import numpy as np
import pytest
from array_limits import assert_same, under_limits
from scipy import sparse
from scipy.sparse import csgraph

import anysize as az
from anysize.ops import floyd_warshall, path

CYCLE = np.array([[0, 1, 0], [0, 0, 1], [-3, 0, 0]])


def random_graph(count, density=0.2):
    """Few different weights, so that many paths tie."""
    rng = np.random.default_rng(count)
    return rng.integers(1, 5, (count, count)) / 10 * (rng.random((count, count)) < density)


def check(graph, **options):
    expected = csgraph.floyd_warshall(graph, return_predecessors=True, **options)
    for ours, theirs in zip(
        floyd_warshall(graph, return_predecessors=True, **options), expected, strict=True
    ):
        assert_same(ours, theirs)


@pytest.mark.usefixtures("interpreter")
class TestGraphs:
    @pytest.mark.parametrize("directed", [True, False])
    @pytest.mark.parametrize("unweighted", [True, False])
    @pytest.mark.parametrize(
        "form", [np.ndarray.tolist, np.asfortranarray, np.float32, sparse.csc_array, sparse.lil_matrix]
    )
    def test_forms(self, form, directed, unweighted):
        graph = form(random_graph(6, 0.3))
        expected = csgraph.floyd_warshall(sparse.csr_array(graph), directed, False, unweighted)
        assert_same(floyd_warshall(graph, directed, False, unweighted), expected)

    def test_what_is_no_edge(self):
        check(np.array([[-1, np.nan, 2], [np.inf, 5, 0], [-np.inf, 1, 0]]))
        check(np.ma.masked_equal([[9, 0, 9], [9, 9, 1], [2, 9, 9]], 9))

    def test_one_node(self):
        check([[3]])

    def test_stored_zeros_are_edges(self):
        check(sparse.csr_array(([0.0, 3, 1], [1, 2, 2], [0, 1, 3, 3]), shape=(3, 3)))

    def test_a_tiny_weight_is_an_edge(self):
        assert floyd_warshall([[0, 1e-300], [0, 0]]).tolist() == [[0, 1e-300], [np.inf, 0]]

    def test_overwrite(self):
        graph = random_graph(5, 0.5)
        kept, expected = graph.copy(), floyd_warshall(graph)
        assert_same(graph, kept)
        assert floyd_warshall(graph, overwrite=True) is graph
        assert_same(graph, expected)

    @pytest.mark.parametrize(("graph", "directed"), [(CYCLE, True), ([[0, -1], [0, 0]], False)])
    def test_a_negative_cycle_raises(self, graph, directed):
        graph = np.array(graph, float)
        kept = graph.copy()
        with pytest.raises(csgraph.NegativeCycleError):
            floyd_warshall(graph, directed, overwrite=True)
        assert_same(graph, kept)

    def test_a_negative_cycle_without_scipy(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "scipy.sparse.csgraph", None)
        with pytest.raises(ValueError, match="Negative cycle"):
            floyd_warshall(CYCLE)

    @pytest.mark.parametrize("graph", [np.ones(3), np.ones((2, 3)), sparse.csr_array((2, 3)), [["a"]]])
    def test_refusals(self, graph):
        with pytest.raises(ValueError):
            floyd_warshall(graph)


@pytest.mark.parametrize("count", [0, 33, 131])
def test_scipys_bits_under_limits(count):
    graph = random_graph(count, 0.06)
    ours = under_limits(lambda: floyd_warshall(graph, return_predecessors=True), gpu=count == 131)
    for mine, theirs in zip(ours, csgraph.floyd_warshall(graph, return_predecessors=True), strict=True):
        assert_same(mine, theirs)


def test_paths_among_negative_edges_and_cycles_of_no_length(hardware):
    rng = np.random.default_rng(0)
    heights = rng.integers(0, 50, 67)
    weights = rng.integers(0, 2, (67, 67)) + heights[:, None] - heights
    edges = np.nonzero(rng.random((67, 67)) < 0.05)
    graph = sparse.csr_array((weights[edges], edges), shape=(67, 67))
    with az.using(hardware):
        check(graph)
        distances, predecessors = floyd_warshall(graph, return_predecessors=True)
        assert_same(floyd_warshall(graph), distances)
    for start, end in np.ndindex(67, 67):
        nodes = path(predecessors, start, end)
        if distances[start, end] == np.inf:
            assert nodes == []
        else:
            assert (nodes[0], nodes[-1]) == (start, end)
            assert sum(weights[edge] for edge in itertools.pairwise(nodes)) == distances[start, end]


@pytest.mark.parametrize(
    ("predecessors", "end", "error"),
    [
        ([[-9999, 0], [1, -9999]], 2, IndexError),
        ([[-9999, 0], [1, -9999]], 1.0, TypeError),
        ([[0.0, 1.0], [1.0, 0.0]], 1, TypeError),
        ([-9999, 0], 1, ValueError),
        ([[-9999, 2, 1]] * 3, 1, ValueError),
    ],
)
def test_path_refusals(predecessors, end, error):
    with pytest.raises(error):
        path(predecessors, 0, end)
