"""Sharing a launch: between sub-devices of a CPU, and between a GPU and the CPU beside it."""

import statistics
from collections.abc import Callable

import numpy as np
from harness import Scoreboard, medians, once, sized
from workloads import SIDE, float_picture

import anysize as az

ORBIT = "iterated map"
# Long enough for the CPU to be built for and tried, which begins after ten seconds.
SECONDS = sized(12.0, 0.2)


@az.kernel
def orbit(start, end, steps):
    i = az.index()
    x = start[i]
    for _ in range(steps):
        x = 3.7 * x * (1 - x)
    end[i] = x


@az.kernel
def scale(src, dst):
    i = az.index()
    dst[i] = 2 * src[i] + 1


def cpu_rows(board: Scoreboard) -> None:
    if az.device().compute_units < 2:
        return
    pair = az.device().split(counts=[1, 1])
    _on_halves(board, ORBIT, pair, _numbers(sized(2**21, 2**16)), 2000, 1.7)
    start = _numbers(sized(2**20, 2**16))
    end = np.zeros_like(start)
    took = medians({"one": _on(pair[:1], lambda: orbit[start.size](start, end, 1000))}, 3)["one"]
    _on_halves(board, f"{ORBIT} of 50 ms", pair, start, round(1000 * sized(0.05, 0.005) / took), 1.8)


def _on_halves(board: Scoreboard, work: str, pair: list, start: np.ndarray, steps: int, least: float) -> None:
    one, two = np.zeros_like(start), np.zeros_like(start)
    times = medians(
        {
            "one": _on(pair[:1], lambda: orbit[start.size](start, one, steps)),
            "two": _on(pair, lambda: orbit[start.size](start, two, steps)),
        }
    )
    assert np.array_equal(one, two)
    board.gain(f"{work}, two one-core sub-devices", times["two"], "one of them", times["one"], least)


def gpu_rows(board: Scoreboard) -> None:
    _beside_cpu(board, f"sobel_magnitude, {SIDE}² float32", float_picture(), az.ops.sobel_magnitude)
    for count, seconds in ((1000, 1), (2**20, 1), (sized(2**27, 2**23), SECONDS)):
        work = f"2x + 1, {count:,} float32"
        _beside_cpu(board, work, _numbers(count), lambda a, b: scale[a.size](a, b), seconds)
    count, steps = sized(2**24, 2**20), 20_000
    work = f"{ORBIT}, {count:,} × {steps:,} steps"
    _beside_cpu(board, work, _numbers(count), lambda a, b: orbit[a.size](a, b, steps))


def _beside_cpu(
    board: Scoreboard, work: str, data: np.ndarray, run: Callable, seconds: float = SECONDS
) -> None:
    """Means, so that every trial of sharing counts, whether it paid or not."""
    gpu, alone, together = az.device(), np.zeros_like(data), np.zeros_like(data)
    run(data, alone), run(data, together)  # for the GPU's build, and for the outputs' pages
    by_gpu: list[float] = []
    by_both: list[float] = []
    while sum(by_both) < seconds:
        by_gpu += [once(lambda: run(data, alone)) for _ in range(5)]
        with az.using([gpu, "cpu"]):
            by_both += [once(lambda: run(data, together)) for _ in range(15)]
    assert np.array_equal(alone, together)
    ours, theirs = statistics.mean(by_both), statistics.mean(by_gpu)
    board.within(f"{work}, GPU and CPU", ours, "the GPU alone", theirs, 1.05)


def _numbers(count: int) -> np.ndarray:
    return np.random.default_rng(0).random(count, np.float32)


def _on(devices: list, launch: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        with az.using(devices):
            launch()

    return run
