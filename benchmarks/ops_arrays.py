"""`cumsum`, `transpose` and `floyd_warshall` beside their peers. Every call allocates its result."""

from collections.abc import Callable

import numpy as np
from harness import Scoreboard, medians, once

import anysize as az

LENGTH = 2**27
SIDE = 12000
NODES = 2048
CUMSUM, TRANSPOSE, PATHS = (
    "cumsum, 2²⁷ float32",
    f"transpose, {SIDE}² float32",
    f"floyd_warshall, {NODES} nodes",
)


def cpu_rows(board: Scoreboard) -> None:
    from scipy.sparse.csgraph import floyd_warshall

    _cumsum_on_cpu(board)
    _transpose_on_cpu(board)
    _paths(board, {"SciPy": (floyd_warshall, 10), "Numba, parallel": (_numba_paths(), 2)})


def gpu_rows(board: Scoreboard) -> None:
    import cupy

    def cupy_cumsum() -> np.ndarray:
        return cupy.cumsum(cupy.asarray(values)).get()

    def cupy_transpose() -> np.ndarray:
        return cupy.ascontiguousarray(cupy.asarray(matrix).T).get()

    values = _random(LENGTH)
    _check_cumsum(values, cupy_cumsum())
    times = medians({"ours": lambda: az.ops.cumsum(values), "CuPy": cupy_cumsum}, 7)
    board.faster(CUMSUM, times["ours"], "CuPy", times["CuPy"], 1)

    matrix = _random((SIDE, SIDE))
    assert np.array_equal(az.ops.transpose(matrix), cupy_transpose())
    times = medians({"ours": lambda: az.ops.transpose(matrix), "CuPy": cupy_transpose}, 7)
    board.faster(TRANSPOSE, times["ours"], "CuPy", times["CuPy"], 1)
    _paths(board, {"CuPy, a kernel for each pivot": (_cupy_paths(), 1)})


def _random(shape: int | tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def _check_cumsum(values: np.ndarray, theirs: np.ndarray) -> None:
    """`theirs` may be a prefix. Ours is checked to the end, against sums in float64."""
    ours, step = az.ops.cumsum(values), 4096
    exact = values.reshape(-1, step).sum(axis=1, dtype=np.float64).cumsum()
    np.testing.assert_allclose(ours[step - 1 :: step], exact, rtol=1e-7)
    np.testing.assert_allclose(ours[: len(theirs) : 61], theirs[::61], rtol=1e-3)


def _cumsum_on_cpu(board: Scoreboard) -> None:
    values = _random(LENGTH)
    # NumPy's float32 sum of these stops growing at 2**24, so only its start can be compared.
    _check_cumsum(values, np.cumsum(values[: 2**20]))
    times = medians({"ours": lambda: az.ops.cumsum(values), "NumPy": lambda: np.cumsum(values)}, 7)
    board.faster(CUMSUM, times["ours"], "NumPy", times["NumPy"], 2)


def _transpose_on_cpu(board: Scoreboard) -> None:
    import cv2

    matrix = _random((SIDE, SIDE))
    assert np.array_equal(az.ops.transpose(matrix), cv2.transpose(matrix))
    times = medians(
        {
            "ours": lambda: az.ops.transpose(matrix),
            "OpenCV": lambda: cv2.transpose(matrix),
            "NumPy": lambda: np.ascontiguousarray(matrix.T),
        },
        7,
    )
    for peer in ("OpenCV", "NumPy"):
        board.faster(TRANSPOSE, times["ours"], peer, times[peer], 1.5)


def _paths(board: Scoreboard, peers: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]]) -> None:
    """Each peer comes with how many times faster anysize must be."""
    graph, results = np.random.default_rng(0).uniform(1, 100, (NODES, NODES)), {}
    solvers = {"ours": az.ops.floyd_warshall} | {name: solve for name, (solve, _) in peers.items()}
    runs = {name: lambda name=name: results.update({name: solvers[name](graph)}) for name in solvers}
    times = {"SciPy": once(runs.pop("SciPy"))} if "SciPy" in runs else {}
    times |= medians(runs, 5)
    assert all(np.array_equal(results["ours"], result) for result in results.values())
    for name, (_, least) in peers.items():
        board.faster(PATHS, times["ours"], name, times[name], least)


def _cupy_paths() -> Callable[[np.ndarray], np.ndarray]:
    import cupy

    relax = cupy.ElementwiseKernel("T to_pivot, T onward", "T d", "d = min(d, to_pivot + onward)")

    def paths(graph: np.ndarray) -> np.ndarray:
        distances = cupy.asarray(graph)
        cupy.fill_diagonal(distances, 0)
        for k in range(len(distances)):
            relax(distances[:, k, None], distances[k], distances)
        return distances.get()

    return paths


def _numba_paths() -> Callable[[np.ndarray], np.ndarray]:
    import numba

    @numba.njit(parallel=True, fastmath={"nnan", "nsz"})
    def paths(graph):
        distances = graph.copy()
        np.fill_diagonal(distances, 0)
        for k in range(len(distances)):
            onward = distances[k].copy()  # so that the compiler sees no overlap, and vectorises
            for i in numba.prange(len(distances)):
                row = distances[i]
                to_pivot = row[k]
                for j in range(len(row)):
                    row[j] = min(row[j], to_pivot + onward[j])
        return distances

    return paths
