"""Kernels that users write, beside the same in Numba and Taichi; on a GPU, resident, beside the same in CUDA."""

import importlib
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import user_kernels_anysize
from harness import Scoreboard, installed, medians, sized

import anysize as az

PEERS = {"numba": "Numba, parallel", "taichi": "Taichi"}
_QUEUED = 10  # launches on a GPU, for each wait


@dataclass(frozen=True)
class Work:
    name: str  # of the kernel, in every peer's module
    title: str
    grid: tuple[int, ...]
    inputs: tuple
    blank: np.ndarray  # the output, which is the last argument, as it starts
    tolerance: float  # as a share of the greatest result
    # The share of the results that may differ by more, where a last bit decides on which side of an edge one falls.
    on_edges: float = 0
    streams: bool = True  # whether it is bound by memory, so that its share of a copy means something

    @property
    def nbytes(self) -> int:
        return self.streams * sum(a.nbytes for a in (*self.inputs, self.blank) if isinstance(a, np.ndarray))

    def check(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        differing = np.mean(~(abs(ours - theirs) <= self.tolerance * abs(theirs).max()))
        assert theirs.any() and differing <= self.on_edges, (
            f"{self.name}: {differing:.2%} of the results differ"
        )


def workloads(scale: int = 1) -> Iterator[Work]:
    """`scale` multiplies the sides of the two that would leave a GPU idle."""
    random, f32 = partial(np.random.default_rng(0).random, dtype=np.float32), np.float32
    zeros = partial(np.zeros, dtype=f32)
    power = sized(26, 23)
    n = 2**power
    yield Work("saxpy", f"saxpy, 2^{power} float32", (n,), (f32(2.5), random(n), random(n)), zeros(n), 1e-6)
    cube = (sized(400, 200),) * 3
    yield Work("stencil", f"7-point stencil, {cube[0]}³", cube, (random(cube),), zeros(cube), 1e-6)
    square = (sized(2048, 512) * scale,) * 2
    view, counts = (f32(2.5 / square[0]), np.int32(256)), np.zeros(square, np.int32)
    yield Work("mandelbrot", f"Mandelbrot, {square[0]}², 256 steps", square, view, counts, 0, 0.01, False)
    count = sized(16384, 4096) * scale
    bodies = random((count, 3)), random(count)
    yield Work("nbody", f"n-body, {count} bodies", (count,), bodies, zeros((count, 3)), 1e-4, streams=False)
    options = (
        random(n // 4) * 60 + 70,
        random(n // 4) * 20 + 90,
        random(n // 4) * 2 + 0.25,
        f32(0.05),
        f32(0.3),
    )
    yield Work(
        "black_scholes", f"Black-Scholes, 2^{power - 2} calls", (n // 4,), options, zeros(n // 4), 1e-5
    )
    yield Work("histogram", f"histogram, 2^{power} into 256", (n,), (random(n),), np.zeros(256, np.int32), 0)
    square = (sized(1000, 400) * scale,) * 2
    factors = random(square), random(square)
    yield Work(
        "matmul", f"naive matrix product, {square[0]}²", square, factors, zeros(square), 1e-5, streams=False
    )
    square = (sized(6000, 2000),) * 2
    turn = random(square), f32(math.cos(0.3)), f32(math.sin(0.3))
    yield Work("warp", f"bilinear warp, {square[0]}²", square, turn, zeros(square), 2e-3, 1e-5)


def cpu_rows(board: Scoreboard) -> None:
    peers = {
        title: importlib.import_module(f"user_kernels_{name}")
        for name, title in PEERS.items()
        if installed(name)
    }
    speedups = []
    for work in workloads() if peers else ():
        kernels = {"ours": getattr(user_kernels_anysize, work.name)[work.grid]}
        kernels |= {title: getattr(module, work.name) for title, module in peers.items()}
        outputs = {name: work.blank.copy() for name in kernels}
        times = medians({name: partial(run, *work.inputs, outputs[name]) for name, run in kernels.items()}, 5)
        for title in peers:
            work.check(outputs["ours"], outputs[title])
            board.faster(
                work.title,
                times["ours"],
                title,
                times[title],
                1 if work.name == "nbody" else 0.9,
                work.nbytes,
            )
        if work.name == "matmul":  # after the others, since its threads go on spinning for a while
            by_blas = medians({"BLAS": partial(np.matmul, *work.inputs, out=outputs["ours"])}, 5)["BLAS"]
            work.check(outputs["ours"], outputs[title])
            board.faster(work.title, times["ours"], "NumPy's BLAS, which is not in the mean", by_blas)
        speedups.append(min(times[title] for title in peers) / times["ours"])
    if speedups:
        mean = statistics.geometric_mean(speedups)
        board.row(
            "geometric mean", "", "the faster peer of each", "", f"{mean:.2f}× faster", "≥ 1.5×", mean >= 1.5
        )


def gpu_rows(board: Scoreboard) -> None:
    import cupy
    from user_kernels_cuda import launcher

    for work in workloads(scale=4):
        ours, theirs = (
            [move(arg) if isinstance(arg, np.ndarray) else arg for arg in (*work.inputs, work.blank)]
            for move in (az.asarray, cupy.asarray)
        )
        runs = {
            "ours": partial(
                _queued, partial(getattr(user_kernels_anysize, work.name)[work.grid], *ours), az.synchronize
            ),
            "CUDA": partial(_queued, launcher(work.name, work.grid, *theirs), cupy.cuda.Device().synchronize),
        }
        times = {name: seconds / _QUEUED for name, seconds in medians(runs, 5).items()}
        work.check(ours[-1].numpy(), theirs[-1].get())
        board.faster(
            work.title, times["ours"], "CUDA, by CuPy's RawKernel", times["CUDA"], nbytes=work.nbytes
        )


def _queued(launch: Callable[[], object], wait: Callable[[], object]) -> None:
    for _ in range(_QUEUED):
        launch()
    wait()
