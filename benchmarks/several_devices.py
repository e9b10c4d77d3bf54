"""Sharing a launch: between sub-devices of a CPU, and between a card and the CPU beside it."""

import statistics
import sys
from collections.abc import Callable

import numpy as np
from harness import Scoreboard, medians, once, sized
from workloads import SIDE, float_picture

import anysize as az

ORBIT = "iterated map"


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
    start, steps = _numbers(sized(2**21, 2**16)), 2000
    one, two = np.zeros_like(start), np.zeros_like(start)
    times = medians(
        {
            "one": _on(pair[:1], lambda: orbit[start.size](start, one, steps)),
            "two": _on(pair, lambda: orbit[start.size](start, two, steps)),
        }
    )
    assert np.array_equal(one, two)
    speedup = times["one"] / times["two"]
    figures = f"{times['two'] * 1e3:.1f} ms", "one of them", f"{times['one'] * 1e3:.1f} ms"
    board.row(
        f"{ORBIT}, two one-core sub-devices", *figures, f"{speedup:.2f}× faster", "≥ 1.7×", speedup >= 1.7
    )


def gpu_rows(board: Scoreboard) -> None:
    picture = float_picture()
    _beside_cpu(board, f"sobel_magnitude, {SIDE}² float32", picture, az.ops.sobel_magnitude)
    for count, rounds in ((1000, 400), (2**22, 40), (sized(2**27, 2**23), 4)):
        numbers = _numbers(count)
        _beside_cpu(board, f"2x + 1, {count:,} float32", numbers, lambda a, b: scale[a.size](a, b), rounds)
    for count, steps in ((2**18, 200_000), (sized(2**24, 2**20), 20_000)):
        work = f"{ORBIT}, {count:,} × {steps:,} steps"
        _beside_cpu(board, work, _numbers(count), lambda a, b, steps=steps: orbit[a.size](a, b, steps))


def _beside_cpu(board: Scoreboard, work: str, data: np.ndarray, run: Callable, rounds: int = 4) -> None:
    """The median is the target. The mean, which is printed too, holds the trials of sharing that did not pay."""
    card, alone, together = az.device(), np.zeros_like(data), np.zeros_like(data)
    ways = {
        "alone": ([card], lambda: run(data, alone)),
        "together": ([card, "cpu"], lambda: run(data, together)),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, (devices, launch) in ways.items():
            with az.using(devices):
                times[name] += [once(launch) for _ in range(5)]
    assert np.array_equal(alone, together)
    typical = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    board.within(f"{work}, card and CPU", typical["together"], "the card alone", typical["alone"], 1.05)
    mean = statistics.mean(times["together"][1:]) / statistics.mean(times["alone"][1:])
    print(f"  the mean is {mean:.2f}× the card's", file=sys.stderr)


def _numbers(count: int) -> np.ndarray:
    return np.random.default_rng(0).random(count, np.float32)


def _on(devices: list, launch: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        with az.using(devices):
            launch()

    return run
