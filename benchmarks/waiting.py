"""What a user waits for beside the kernel: launches that differ from the last, and first calls."""

import itertools
import runpy
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Scoreboard, installed, medians, once, sized
from launch_cost import in_new_process

import anysize as az

STEPS = 2000


@az.kernel
def axpy(a, x, y):
    i = az.index()
    y[i] += a * x[i]


@az.kernel
def blur(src, dst):
    y, x = az.index()
    total = az.float32(0)
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += az.at(src, (y + dy, x + dx), mode="reflect")
    dst[y, x] = total / 9


@az.kernel
def record(field, history, t):
    i = az.index()
    history[t, i] = field[i] + t


@az.kernel
def wave(before, now, after, wavelet, t):
    z, y, x = az.index()
    n = now.shape[0]
    if 0 < z < n - 1 and 0 < y < n - 1 and 0 < x < n - 1:
        around = now[z - 1, y, x] + now[z + 1, y, x] + now[z, y - 1, x] + now[z, y + 1, x]
        around += now[z, y, x - 1] + now[z, y, x + 1]
        value = 2 * now[z, y, x] - before[z, y, x] + 0.125 * (around - 6 * now[z, y, x])
        if z == n // 2 and y == n // 2 and x == n // 2:
            value += wavelet[t]
        after[z, y, x] = value


@az.kernel
def convolve(volume, weights, out):
    z, y, x = az.index()
    total = 0.0
    for dz in range(-1, 2):
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                for channel in range(volume.shape[3]):
                    value = az.at(volume, (z + dz, y + dy, x + dx, channel), mode="reflect")
                    total += value * weights[dz + 1, dy + 1, dx + 1, channel]
    out[z, y, x] = total


def numba_wave() -> Callable:
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def step(before, now, after, wavelet, t):
        n, two, six, eighth = now.shape[0], np.float32(2), np.float32(6), np.float32(0.125)
        for z in numba.prange(1, n - 1):
            for y in range(1, n - 1):
                for x in range(n - 2):
                    around = now[z - 1, y, x + 1] + now[z + 1, y, x + 1] + now[z, y - 1, x + 1]
                    around += now[z, y + 1, x + 1] + now[z, y, x] + now[z, y, x + 2]
                    middle = now[z, y, x + 1]
                    after[z, y, x + 1] = two * middle - before[z, y, x + 1] + eighth * (around - six * middle)
        after[n // 2, n // 2, n // 2] += wavelet[t]

    return step


def wave_equation(board: Scoreboard) -> None:
    n, steps = sized(128, 16), 60
    wavelet = np.sin(np.arange(STEPS, dtype=np.float32) / 10)
    fields = {name: [np.zeros((n, n, n), np.float32) for _ in range(3)] for name in ("NumPy", "theirs")}
    fields["resident"] = [az.asarray(each) for each in fields["NumPy"]]

    def advancing(step: Callable, own: list, source: Any) -> Callable[[], None]:
        times = itertools.count()

        def run() -> None:
            for t in itertools.islice(times, steps):
                step(own[t % 3], own[(t + 1) % 3], own[(t + 2) % 3], source, t)
            az.synchronize()

        return run

    times = medians(
        {
            "NumPy": advancing(wave[n, n, n], fields["NumPy"], wavelet),
            "resident": advancing(wave[n, n, n], fields["resident"], az.asarray(wavelet)),
            "theirs": advancing(numba_wave(), fields["theirs"], wavelet),
        }
    )
    for kind in ("resident", "NumPy"):
        np.testing.assert_allclose([np.asarray(each) for each in fields[kind]], fields["theirs"], atol=1e-3)
        work = f"a step of a {n}³ wave equation whose source is wavelet[t], on {kind} arrays"
        board.faster(work, times[kind] / steps, "Numba, parallel", times["theirs"] / steps, 1)


def new_beside_repeated(board: Scoreboard, work: str, launches: Iterator[Callable[[], object]]) -> None:
    """Each launch is timed when it is new, and again once it has been repeated."""
    times = [[once(launch) for _ in range(3)] for launch in launches]
    new, _, repeated = map(statistics.median, zip(*times, strict=True))
    board.within(work, new, "a repeated launch", repeated, 3)


def new_sizes(board: Scoreboard) -> None:
    count = sized(400, 20)
    x, y, history = np.ones(1000, np.float32), np.zeros(1000, np.float32), np.zeros((count, 1000), np.float32)
    grids = (lambda n=n: axpy[n](2.0, x, y) for n in range(100, 100 + count))
    new_beside_repeated(board, "a launch with a new grid", grids)
    assert y[0] == 6 * count and y[98 + count] == 6 and not y[99 + count]

    pairs = [(np.ones((20 + k % 20, 20 + k // 20), np.float32),) * 2 for k in range(count)]
    pairs = [(src, 0 * dst) for src, dst in pairs]
    shapes = (lambda pair=pair: blur[pair[0].shape](*pair) for pair in pairs)
    new_beside_repeated(board, "a launch of a 3×3 stencil with a new shape", shapes)
    assert all(np.array_equal(*pair) for pair in pairs)

    steps = (lambda t=t: record[1000](x, history, t) for t in range(count))
    new_beside_repeated(board, "a launch with a new step number as an index", steps)
    assert np.array_equal(history[:, 7], 1 + np.arange(count))


def looping(launch: Callable[[int], object], wait: Callable[[], None], advances: bool) -> Callable[[], None]:
    def run() -> None:
        for t in range(STEPS) if advances else [STEPS - 1] * STEPS:
            launch(t)
        wait()

    return run


def resident_steps() -> tuple[Callable[[int], object], az.Array]:
    field, history = az.asarray(np.ones(1024, np.float32)), az.zeros((STEPS, 1024), np.float32)
    return lambda t: record[1024](field, history, t), history


def resident_step_number(board: Scoreboard) -> None:
    launch, history = resident_steps()
    times = medians({name: looping(launch, az.synchronize, name == "new") for name in ("new", "same")}, 5)
    assert np.array_equal(np.asarray(history)[:, 7], 1 + np.arange(STEPS))
    work = "a launch on resident arrays with a new step number as an index"
    board.within(work, times["new"] / STEPS, "a repeated launch", times["same"] / STEPS, 3)


FIRST_CALL = """
import time, numpy as np, anysize as az, waiting
volume = np.ones((40, 64, 64), np.float32)
weights, out = np.ones((3, 3, 3, 64), np.float32), np.zeros((40, 64, 4), np.float32)
started = time.perf_counter()
result = {}
print(time.perf_counter() - started)
assert np.allclose({})
"""
FIRST_CALLS = {
    "a 3×3 stencil": (0.8, "waiting.blur[64, 64](volume[0], volume[1])", "volume[1], 1"),
    "a 3-D gaussian_filter": (2, "az.ops.gaussian_filter(volume, 2.0)", "result, 1"),
    "three short loops round a long one": (
        3,
        "waiting.convolve[out.shape](volume.reshape(40, 64, 4, 16), weights, out)",
        "out, 27 * 16",
    ),
}


def first_calls(board: Scoreboard) -> None:
    for work, (most, call, check) in FIRST_CALLS.items():
        times = []
        for _ in range(sized(3, 1)):
            with tempfile.TemporaryDirectory() as cache:
                times.append(in_new_process(FIRST_CALL.format(call, check), cache))
        board.under(f"the first call of {work}, with empty caches", statistics.median(times), most)


def lines_in_place(board: Scoreboard) -> None:
    def length_of_c(count: int) -> int:
        lines = (f"    a[i] = a[i] / 2 + a[(i + {k + 1}) % a.size]\n" for k in range(count))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "lines.py")
            path.write_text(
                "import anysize as az\n@az.kernel\ndef lines(a):\n    i = az.index()\n" + "".join(lines)
            )
            return len(runpy.run_path(str(path))["lines"][1000].source(np.ones(1000)))

    few, many = length_of_c(5), length_of_c(50)
    figures = f"{many:,} bytes", "5 lines", f"{few:,} bytes", f"{many / few:.1f}×"
    board.row("the C of 50 lines that read and write one array in place", *figures, "≤ 10×", many <= 10 * few)


def cpu_rows(board: Scoreboard) -> None:
    if installed("numba"):
        wave_equation(board)
    new_sizes(board)
    resident_step_number(board)
    first_calls(board)
    lines_in_place(board)


def gpu_rows(board: Scoreboard) -> None:
    resident_step_number(board)
    if not installed("cupy"):
        return
    import cupy

    text = """extern "C" __global__ void record(const float *field, float *history, int t) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        history[t * 1024 + i] = field[i] + t;
    }"""
    kernel, (launch, ours) = cupy.RawKernel(text, "record"), resident_steps()
    field, theirs = cupy.ones(1024, np.float32), cupy.zeros((STEPS, 1024), np.float32)
    runs = {
        "ours": looping(launch, az.synchronize, True),
        "theirs": looping(
            lambda t: kernel((4,), (256,), (field, theirs, np.int32(t))), cupy.cuda.Device().synchronize, True
        ),
    }
    times = medians(runs, 5)
    assert np.array_equal(ours, theirs.get())
    work = "a launch whose step number, used as an index, changes each time"
    board.faster(work, times["ours"] / STEPS, "a CuPy RawKernel", times["theirs"] / STEPS, 0.4)
