"""The cost of segments, the default division of work beside every other, and the time that planning takes."""

import itertools
import time
from functools import partial

import numpy as np
from harness import Scoreboard, medians, sized
from raw_opencl import RawProgram
from workloads import edges

import anysize as az
from anysize.launch.tuning import seconds_per_item

# A work item takes a strip of elements, or of rows.
_IN_STRIPS = """
#pragma OPENCL FP_CONTRACT OFF
#define IN global const float *restrict
#define STRIP(i, n) for (long i = get_global_id(0) * strip, end = i + strip < n ? i + strip : n; i < end; i++)
#define MEAN(l, x, r) (a[l] + a[x] + a[r] + b[l] + b[x] + b[r] + c[l] + c[x] + c[r]) / 9
#define AT(row, d) *(global const lanes *)(row + x + d)
#define ROW(row) AT(row, -1) + AT(row, 0) + AT(row, 1)
typedef float16 __attribute__((aligned(4))) lanes;
kernel void saxpy(float a, IN x, IN y, global float *restrict out, int strip, int n) {
    STRIP(i, n) out[i] = a * x[i] + y[i];
}
kernel void blur(IN src, global float *restrict dst, int strip, int h, int w) {
    STRIP(y, h) {
        global const float *b = src + y * w, *a = y ? b - w : b, *c = y < h - 1 ? b + w : b;
        for (int next = 1; next < w - 1; next += 16) {
            const int x = next < w - 17 ? next : w - 17;
            *(global lanes *)(dst + y * w + x) = (ROW(a) + ROW(b) + ROW(c)) / 9;
        }
        dst[y * w] = MEAN(0, 0, 1);
        dst[y * w + w - 1] = MEAN(w - 2, w - 1, w - 1);
    }
}
"""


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


@az.kernel
def add_crossed(a, b, out):
    y, x = az.index()
    out[y, x] = a[y, x] + b[x, y]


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
    """On a GPU, among them grids on which a row of 256 items is a poor group."""
    random = partial(np.random.default_rng(0).random, dtype=np.float32)
    x = random(16_777_213)
    default_group(board, "saxpy", saxpy, x.shape, (2.0, x, x[::-1].copy(), np.zeros_like(x)))
    for shape in (2048, 2048), (2039, 2053), (200_000, 21):
        default_group(board, "blur", blur, shape, (random(shape), np.zeros(shape, np.float32)))
    shape = 2048, 2048
    default_group(
        board, "a + b.T", add_crossed, shape, (random(shape), random(shape), np.zeros(shape, np.float32))
    )


def default_strips(board: Scoreboard) -> None:
    """On a CPU, any group that the user fixes is far slower than none, so the peer is hand-written OpenCL."""
    random, program = partial(np.random.default_rng(0).random, dtype=np.float32), RawProgram(_IN_STRIPS)
    for n in 2**24, 16_777_213:
        inputs = np.float32(2), random(n), random(n)
        _beside_best_strip(board, program, saxpy, inputs, [2**power for power in range(8, 22, 2)])
    for shape in (2048, 2048), (2039, 2053):
        _beside_best_strip(board, program, blur, (random(shape),), [1, 4, 16, 64, 256])


def _beside_best_strip(
    board: Scoreboard, program: RawProgram, kernel, inputs: tuple, strips: list[int]
) -> None:
    name, (ours, theirs) = kernel.__name__, (np.zeros_like(inputs[-1]) for _ in range(2))
    runs = {
        strip: program.launch(
            name, (-(-len(ours) // strip),), (1,), *inputs, theirs, *map(np.int32, (strip, *ours.shape))
        )
        for strip in strips
    }
    times = medians(runs, 5)
    best = min(strips, key=times.get)
    # The best of many timings is flattered by chance, so both are timed again.
    times = medians({"ours": partial(kernel[ours.shape], *inputs, ours), "theirs": runs[best]}, 21)
    assert np.array_equal(ours, theirs)
    peer = f"hand-written OpenCL, at its best strip of {best}"
    board.within(f"{name} on {ours.shape}, default strips", times["ours"], peer, times["theirs"], 1.15)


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
    board.under("planning 100,000 tiles", many, 0.5)


def cpu_rows(board: Scoreboard) -> None:
    segmented_gather(board)
    default_strips(board)
    planning(board)


def gpu_rows(board: Scoreboard) -> None:
    segmented_gather(board)
    default_groups(board)
