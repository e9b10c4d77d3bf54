"""Chains and loops of launches: on arrays that stay on the device, and fused."""

import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pipeline_peers as peers
from harness import Scoreboard, installed, medians, once, sized
from workloads import SIDE, assert_close, float_picture

import anysize as az

SIGMA, LEVEL = 2.0, 0.12
CHAIN = f"Gaussian σ={SIGMA:g} → Sobel → threshold, {SIDE}², fused"
STEPS = 100
_REPEATS = 10  # of a GPU's work, for each wait
_LAUNCHES = 500


@az.kernel
def threshold(src, dst, level):
    p = az.index()
    dst[p] = 255 if src[p] > level else 0


@az.kernel
def diffuse(src, dst):
    y, x = az.index()
    if 0 < y < src.shape[0] - 1 and 0 < x < src.shape[1] - 1:
        dst[y, x] = 0.2 * (src[y, x] + src[y - 1, x] + src[y + 1, x] + src[y, x - 1] + src[y, x + 1])


@az.kernel
def axpy(x, y, a):
    i = az.index()
    y[i] += a * x[i]


def cpu_rows(board: Scoreboard) -> None:
    _chain(board, 1.5, installed("halide"))


def gpu_rows(board: Scoreboard) -> None:
    _resident_ops(board)
    _repeated_launch(board)
    _chain(board, 2.5, False)
    _stencil_steps(board)


def find_edges(image: Any, smooth: Any, slopes: Any, mask: Any) -> None:
    az.ops.gaussian_filter(image, SIGMA, output=smooth, mode="nearest")
    az.ops.sobel_magnitude(smooth, slopes, mode="nearest")
    threshold[image.shape](slopes, mask, LEVEL)


def _chain(board: Scoreboard, least: float, with_halide: bool) -> None:
    image = float_picture()
    ours, apart, theirs = (np.full(image.shape, 7, np.uint8) for _ in range(3))
    smooth, slopes = np.ones_like(image), np.ones_like(image)

    def fused() -> None:
        with az.fuse():
            find_edges(
                image, az.temporary(image.shape, np.float32), az.temporary(image.shape, np.float32), ours
            )

    runs = {"fused": fused, "apart": lambda: find_edges(image, smooth, slopes, apart)}
    if with_halide:
        runs["halide"] = peers.halide_edges(image, theirs, SIGMA, LEVEL)
    times, nbytes = medians(runs, 7), image.nbytes + ours.nbytes
    assert np.array_equal(ours, apart) and 0.05 < np.mean(ours > 0) < 0.95
    board.gain(CHAIN, times["fused"], "itself, unfused", times["apart"], least)
    if with_halide:
        # Halide adds in another order, and extends the picture where we extend each pass.
        differs = (ours != theirs)[1:-1, 1:-1]
        assert np.all(np.abs(slopes[1:-1, 1:-1][differs] - LEVEL) < 1e-5)
        board.faster(CHAIN, times["fused"], "Halide, hand-scheduled", times["halide"], 1, nbytes)


def _stencil_steps(board: Scoreboard) -> None:
    side = sized(8192, 2048)
    first = float_picture(side)
    small = az.device().limited(memory=2 * first.nbytes // 4)
    moved, results = {}, {}

    def steps(is_fused: bool) -> float:
        pair = [first.copy(), first.copy()]
        started = time.perf_counter()
        with az.using(small), az.fuse() if is_fused else nullcontext() as run:
            reports = [diffuse[first.shape](pair[k % 2], pair[1 - k % 2]) for k in range(STEPS)]
        seconds = time.perf_counter() - started
        moved[is_fused] = sum(each.bytes_in + each.bytes_out for each in ([run.report] if run else reports))
        results[is_fused] = pair[0]
        return seconds

    fused = statistics.median([steps(True) for _ in range(4)][1:])
    with az.using(small):
        diffuse[first.shape](first, first.copy())
    apart = steps(False)
    assert np.array_equal(results[True], results[False])
    work = f"{STEPS} steps of a 5-point stencil on 4× the device's memory, fused"
    board.gain(work, fused, "itself, unfused", apart, 10)
    share = moved[True] / moved[False]
    sizes = [f"{moved[each] / 2**30:.1f} GiB" for each in (True, False)]
    board.row(
        f"{work}: bytes moved",
        sizes[0],
        "itself, unfused",
        sizes[1],
        f"{share:.3f} of them",
        "≤ 0.1",
        share <= 0.1,
    )


def _on_gpu(runs: dict[str, Callable[[], object]]) -> dict[str, float]:
    def repeated(name: str) -> None:
        for _ in range(_REPEATS):
            runs[name]()
        az.synchronize() if name == "ours" else peers.wait_for_cuda()

    times = medians({name: lambda name=name: repeated(name) for name in runs}, 5)
    return {name: seconds / _REPEATS for name, seconds in times.items()}


def _resident_ops(board: Scoreboard) -> None:
    image = float_picture()
    line = np.random.default_rng(3).random(sized(2**28, 2**22), np.float32)
    cases = [
        (f"sobel_magnitude, {SIDE}²", image, az.ops.sobel_magnitude, peers.sobels, 10),
        (f"box 15, {SIDE}²", image, lambda d: az.ops.uniform_filter(d, 15), peers.boxes, 5),
        (f"transpose, {SIDE}²", image, az.ops.transpose, peers.transposes, 2),
        (f"cumsum, 2^{line.size.bit_length() - 1}", line, az.ops.cumsum, peers.cumsums, 1),
    ]
    for name, data, ours, make, least in cases:
        resident, rivals, work = az.asarray(data), make(data), f"{name} float32, resident"
        expected = ours(resident).numpy()
        for run in rivals.values():
            theirs = peers.to_numpy(run())
            np.testing.assert_allclose(
                expected[::1001], theirs[::1001], 1e-3
            ) if data is line else assert_close(expected, theirs)
        copy = {"copy": peers.device_copy(data)} if ours is az.ops.sobel_magnitude else {}
        times = _on_gpu({"ours": lambda ours=ours, resident=resident: ours(resident), **rivals, **copy})
        if copy:
            board.within(work, times["ours"], "a device copy", times["copy"], 1.25, 2 * data.nbytes)
        for peer in rivals:
            target = None if "hand-written" in peer else least
            board.faster(work, times["ours"], peer, times[peer], target, 2 * data.nbytes)


def _repeated_launch(board: Scoreboard) -> None:
    """The host's own time: the GPU has less to do than the host, and is waited for between rounds."""
    values = np.arange(1024, dtype=np.float32)
    x, y = az.asarray(values), az.zeros(1024, np.float32)
    theirs, their_result = peers.raw_axpy(values)

    def ours() -> None:
        axpy[1024](x, y, 2.0)

    def host_time(run: Callable[[], object], wait: Callable[[], object]) -> float:
        seconds = once(lambda: [run() for _ in range(_LAUNCHES)])
        wait()
        return seconds / _LAUNCHES

    rounds = [(host_time(ours, az.synchronize), host_time(theirs, peers.wait_for_cuda)) for _ in range(9)]
    assert np.array_equal(y.numpy(), peers.to_numpy(their_result))
    our_time, their_time = (statistics.median(times[1:]) for times in zip(*rounds, strict=True))
    board.within(
        "A repeated launch on resident arrays: the host's time", our_time, "CuPy's RawKernel", their_time, 2
    )
