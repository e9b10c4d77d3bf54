"""The main job, with NumPy arrays in and out: a Sobel filter of a picture, in float32 and in packed RGBA."""

from collections.abc import Callable
from functools import partial

import numpy as np
from floors import threaded_copy
from harness import Scoreboard, installed, medians, once, show_time
from workloads import SIDE, SMALL_GPU, assert_close, edges, edges_by_numpy, float_picture, packed_picture

import anysize as az

SOBEL, EDGES = f"sobel_magnitude, {SIDE}² float32", f"edges, {SIDE}² packed RGBA"
LIMITED = "under 256 MiB / 1 GiB"


def cpu_rows(board: Scoreboard) -> None:
    _sobel_on_cpu(board)
    if installed("numba"):
        _edges_on_cpu(board)


def gpu_rows(board: Scoreboard) -> None:
    _sobel_on_gpu(board)
    src, dst = packed_picture(), np.full(SIDE * SIDE, -7, np.int32)
    seconds = medians({"edges": _limited(lambda: edges[SIDE * SIDE](src, dst, SIDE, SIDE))}, 5)["edges"]
    exact = np.array_equal(dst, edges_by_numpy(src, SIDE, -7))
    board.row(f"{EDGES}, {LIMITED}", show_time(seconds), "NumPy", "", "", "same bits", exact)


def _limited(run: Callable[[], object]) -> Callable[[], None]:
    small = az.device().limited(**SMALL_GPU)

    def limited() -> None:
        with az.using(small):
            run()

    return limited


def _edges_on_cpu(board: Scoreboard) -> None:
    import main_job_numba as peers

    src = packed_picture()
    ours, flat, nest, tuned = (np.full(SIDE * SIDE, -7, np.int32) for _ in range(4))
    runs = {
        "ours": lambda: edges[SIDE * SIDE](src, ours, SIDE, SIDE),
        "flat": lambda: peers.edges_flat(src, flat, SIDE, SIDE),
        "nest": lambda: peers.edges_nest(src, nest, SIDE, SIDE),
        "tuned": lambda: peers.edges_tuned(src.reshape(SIDE, SIDE), tuned.reshape(SIDE, SIDE)),
    }
    times = medians(runs, 3)
    assert all(np.array_equal(ours, theirs) for theirs in (flat, nest, tuned))
    board.faster(EDGES, times["ours"], "Numba, as written", times["flat"], 15, 2 * src.nbytes)
    board.faster(EDGES, times["ours"], "Numba, as a loop nest", times["nest"], 2.5, 2 * src.nbytes)
    board.faster(EDGES, times["ours"], "Numba, hand-tuned", times["tuned"], nbytes=2 * src.nbytes)


def _sobel_on_cpu(board: Scoreboard) -> None:
    from main_job_peers import SOBELS, scipy_sobel

    image = float_picture()
    ours, theirs = np.full_like(image, np.nan), np.empty_like(image)
    peers = {name: make(image, theirs) for name, (module, make, _) in SOBELS.items() if installed(module)}
    runs = {"limited": _limited(partial(az.ops.sobel_magnitude, image, theirs)), **peers}
    az.ops.sobel_magnitude(image, ours)
    for run in runs.values():
        theirs.fill(np.nan)
        run()
        assert_close(ours, theirs)
    runs |= {"copy": threaded_copy(image, theirs), "ours": partial(az.ops.sobel_magnitude, image, theirs)}
    times, nbytes = medians(runs, 15), 2 * image.nbytes
    board.within(SOBEL, times["ours"], "a threaded copy", times["copy"], 1.4, nbytes)
    for name in peers:
        board.faster(SOBEL, times["ours"], name, times[name], SOBELS[name][2], nbytes)
    if installed("scipy"):
        board.faster(SOBEL, times["ours"], "SciPy", once(lambda: scipy_sobel(image, theirs)), 80, nbytes)
        assert_close(ours, theirs)
    board.within(
        f"{SOBEL}, {LIMITED}", times["limited"], "itself, without limits", times["ours"], 1.1, nbytes
    )


def _sobel_on_gpu(board: Scoreboard) -> None:
    import cupy
    from main_job_peers import THREE_CALLS, cupy_sobels

    image, peers = float_picture(), cupy_sobels()
    ours, limited, theirs = (np.full_like(image, np.nan) for _ in range(3))
    az.ops.sobel_magnitude(image, ours)

    def by_cupy(name: str, out: np.ndarray | None) -> np.ndarray:
        return peers[name](cupy.asarray(image)).get(out=out)

    for name in peers:
        assert_close(ours, by_cupy(name, None))
    for output, out in ("given", theirs), ("allocated", None):
        runs = {name: partial(by_cupy, name, out) for name in peers}
        times = medians({"ours": partial(az.ops.sobel_magnitude, image, out), **runs}, 5)
        for name in peers:
            least = 5 if name == THREE_CALLS else None
            board.faster(f"{SOBEL}, output {output}", times["ours"], name, times[name], least)
    runs = {"ours": partial(az.ops.sobel_magnitude, image, ours)}
    times = medians(runs | {"limited": _limited(partial(az.ops.sobel_magnitude, image, limited))}, 7)
    assert np.array_equal(ours, limited)
    board.within(f"{SOBEL}, {LIMITED}", times["limited"], "itself, without limits", times["ours"], 1.1)
