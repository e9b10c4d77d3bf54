"""The cost of segments, the default work-group beside every other, and the time that planning takes."""

import itertools
import time

import numpy as np
from harness import Scoreboard, medians, show_time, sized
from workloads import edges

import anysize as az
from anysize.launch.tuning import seconds_per_item


@az.kernel
def gather(table, keys, out):
    i = az.index()
    out[i] = table[keys[i]]


@az.kernel
def saxpy(a, x, y, out):
    i = az.index()
    out[i] = a * x[i] + y[i]


@az.kernel
def blur(src, dst):
    y, x = az.index()
    total = 0.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += az.at(src, (y + dy, x + dx), mode="nearest")
    dst[y, x] = total / 9


def segmented_gather(board: Scoreboard) -> None:
    random = np.random.default_rng(0)
    table = random.random(150_000_000, np.float32)
    keys = random.integers(0, table.size, 2**25, np.int32)
    results = {name: np.zeros(keys.size, np.float32) for name in ("whole", "segmented")}
    devices = {"whole": az.device(), "segmented": az.device().limited(max_alloc="256MiB")}

    def run(name: str) -> None:
        with az.using(devices[name]):
            assert gather[keys.size](table, keys, results[name]).strategy == name

    times = medians({name: lambda name=name: run(name) for name in devices}, 7)
    assert all(np.array_equal(result, table[keys]) for result in results.values())
    board.within("gather from 600 MB in segments", times["segmented"], "in one buffer", times["whole"], 1.5)


def kernel_seconds(launch, args: tuple) -> float | None:
    """The kernel's own time for each item, since on a GPU the transfers would hide any difference."""
    device = az.device()
    call = launch._call(args, {}, device)
    try:
        return seconds_per_item(call, device, launch._group)
    except az.DeviceError:  # not a legal group here
        return None


def default_group(board: Scoreboard, name: str, kernel, grid: tuple[int, ...], args: tuple) -> None:
    sides = [2**power for power in range(0, 11, sized(1, 5))]
    groups = [group for group in itertools.product(sides, repeat=len(grid)) if 32 <= np.prod(group) <= 1024]
    times = {group: kernel_seconds(kernel[grid].with_group(group), args) for group in groups}
    best = min((group for group in groups if times[group]), key=times.get)
    # The best of many timings is flattered by chance, so both are timed again.
    ours, theirs = (
        min(kernel_seconds(launch, args) for _ in range(3)) * np.prod(grid)
        for launch in (kernel[grid], kernel[grid].with_group(best))
    )
    board.within(f"{name} on {grid}, default group", ours, f"the best group, {best}", theirs, 1.15)


def default_groups(board: Scoreboard) -> None:
    random = np.random.default_rng(0)
    for n in (2**24, 16_777_213):
        x = random.random(n, np.float32)
        default_group(board, "saxpy", saxpy, (n,), (2.0, x, x[::-1].copy(), np.zeros_like(x)))
    for shape in ((2048, 2048), (2039, 2053)):
        image = random.random(shape, np.float32)
        default_group(board, "blur", blur, shape, (image, np.zeros_like(image)))


def planning(board: Scoreboard) -> None:
    def seconds_and_tiles(rows: int) -> tuple[float, int]:
        src, dst = np.empty(rows * 1000, np.int32), np.empty(rows * 1000, np.int32)
        started = time.perf_counter()
        tiles = edges[src.size].plan(src, dst, 1000, rows).tiles
        return time.perf_counter() - started, tiles

    with az.using(az.device().limited(max_alloc=16_000)):
        seconds_and_tiles(100)  # builds the program
        (few, few_tiles), (many, many_tiles) = seconds_and_tiles(20_000), seconds_and_tiles(200_000)
    assert (few_tiles, many_tiles) == (10_000, 100_000)
    board.under("planning 10,000 tiles of edges", few, 1)
    ratio = many / few
    board.row(
        "planning 100,000 tiles",
        show_time(many),
        "10,000",
        show_time(few),
        f"{ratio:.1f}×",
        "≤ 12×",
        ratio <= 12,
    )


def cpu_rows(board: Scoreboard) -> None:
    segmented_gather(board)
    default_groups(board)
    planning(board)


gpu_rows = cpu_rows
