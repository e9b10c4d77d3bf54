"""Filters of a Dask array on two worker processes, beside `map_overlap` with SciPy. The chunks stay on the workers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians, sized

from anysize import ops

SIDE, CHUNK = sized(12288, 3072), sized(3072, 1536)
SIGMA, RADIUS = 3.0, 12


def cpu_rows(board: Scoreboard) -> None:
    import dask.array as da
    from distributed import Client, LocalCluster
    from scipy import ndimage

    def sobel_by_scipy(block: np.ndarray) -> np.ndarray:
        down, across = (ndimage.sobel(block, axis) for axis in (0, 1))
        return np.sqrt(down * down + across * across)

    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": pages}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        image = da.random.default_rng(0).random((SIDE, SIDE), np.float32, chunks=CHUNK).persist()
        overlapped = partial(image.map_overlap, boundary="none", meta=np.empty((0, 0), np.float32))
        _row(board, "Sobel", partial(ops.sobel_magnitude, image), partial(overlapped, sobel_by_scipy, 1))
        _row(
            board,
            f"Gaussian σ={SIGMA:g}",
            partial(ops.gaussian_filter, image, SIGMA),
            partial(overlapped, ndimage.gaussian_filter, RADIUS, sigma=SIGMA),
        )


def _row(board: Scoreboard, work: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    assert abs(ours() - theirs()).max().compute() < 1e-5
    times = medians({"ours": partial(_finish, ours), "theirs": partial(_finish, theirs)}, sized(3, 1))
    work = f"{work}, {SIDE}² float32 in chunks of {CHUNK}²"
    board.faster(work, times["ours"], "map_overlap, SciPy", times["theirs"], 5)


def _finish(make: Callable[[], Any]) -> None:
    """Build the graph and compute every chunk. One element of each comes back, and the rest is dropped."""
    make().map_blocks(_corner, chunks=(1, 1), meta=np.empty((0, 0), np.float32)).compute()


def _corner(block: np.ndarray) -> np.ndarray:
    return block[:1, :1].copy()
