"""Users' kernels with colliding updates, inner loops, reductions and special functions, on a CPU."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import scipy.special
import user_loops_anysize as ours
from harness import Scoreboard, installed, medians, sized

NUMBA = "Numba, parallel"
_STEPS = 20  # of the conjugate gradient


def cpu_rows(board: Scoreboard) -> None:
    for rows in (spellings, functions, *[scatters, small_loops, solvers] * installed("numba")):
        rows(board)


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def _timed(runs: Mapping[str, Callable], inputs: Sequence, blank: np.ndarray, tolerance: float) -> dict:
    """Each run takes the inputs and an output of its own. All the outputs must agree."""
    outputs = {name: blank.copy() for name in runs}
    times = medians({name: partial(run, *inputs, outputs[name]) for name, run in runs.items()}, 7)
    first, *others = outputs.values()
    for other in others:
        assert first.any() and abs(other - first).max() <= tolerance * abs(first).max(), list(runs)
    return times


def scatters(board: Scoreboard) -> None:
    import user_loops_numba as numba

    count = sized(2**23, 2**18)
    particles = _random(count, 2) * 127.5, _random(count)
    runs = {"ours": ours.deposit[count], NUMBA: numba.deposit}
    times = _timed(runs, particles, np.zeros((128, 128), np.float32), 1e-4)
    board.faster(f"scatter-add, {count:,} particles to 128²", times["ours"], NUMBA, times[NUMBA], 0.9)
    count //= 8
    labelled = _random(count, 16), (_random(count) * 32).astype(np.int32)
    runs = {
        "a loop": ours.cluster_sums[count],
        "a 2-D grid": ours.cluster_sums_on_grid[count, 16],
        NUMBA: numba.cluster_sums,
    }
    times = _timed(runs, labelled, np.zeros((32, 16), np.float32), 1e-3)
    for form in ("a loop", "a 2-D grid"):
        board.faster(f"k-means' sums, {count:,}×16 into 32, {form}", times[form], NUMBA, times[NUMBA], 0.9)


def spellings(board: Scoreboard) -> None:
    n = sized(4096, 512)
    runs = {"grid": ours.matvec_on_grid[n, n], "loop": ours.matvec[n]}
    times = _timed(runs, (_random(n, n), _random(n)), np.zeros(n, np.float32), 1e-4)
    work = f"`y[i] += a[i, k] * x[k]` on a grid of {n}²"
    board.gain(work, times["grid"], "the same as a loop", times["loop"], 0.7)


def small_loops(board: Scoreboard) -> None:
    import user_loops_numba as numba

    count = sized(2**19, 2**14)
    runs = {
        "loops": ours.small_products[count],
        "a 3-D grid": ours.small_products_on_grid[count, 4, 4],
        NUMBA: numba.small_products,
    }
    factors = _random(count, 4, 4), _random(count, 4, 4)[::-1].copy()
    times = _timed(runs, factors, np.zeros_like(factors[0]), 1e-6)
    for form in ("loops", "a 3-D grid"):
        board.faster(f"{count:,} products of 4×4, {form}", times[form], NUMBA, times[NUMBA], 1)
    n = sized(768, 64)
    runs = {"ours": ours.max_pool[n, n], NUMBA: numba.max_pool}
    times = _timed(runs, [_random(8 * n, 8 * n)], np.zeros((n, n), np.float32), 0)
    board.faster(f"8×8 max-pool, {8 * n}²", times["ours"], NUMBA, times[NUMBA], 1)


def functions(board: Scoreboard) -> None:
    count = sized(2**22, 2**16)
    for dtype, tolerance in ((np.float32, 1e-6), (np.float64, 1e-14)):
        x = _random(count).astype(dtype) * 50 + 0.01
        runs = {"ours": ours.log_gamma[count], "SciPy": scipy.special.gammaln}
        times = _timed(runs, [x], np.zeros_like(x), tolerance)
        work = f"`math.lgamma`, {count:,} {x.dtype}"
        board.faster(work, times["ours"], "`scipy.special.gammaln`", times["SciPy"], 1)
        runs = {"argument": lambda a, out: ours.power[count](a, 2.0, out), "constant": ours.square[count]}
        times = _timed(runs, [x], np.zeros_like(x), tolerance)
        work = f"`a ** p` where `p` is 2, {count:,} {x.dtype}"
        board.gain(work, times["argument"], "`a ** 2`", times["constant"], 0.7)


def solvers(board: Scoreboard) -> None:
    import user_loops_numba as numba

    for n, least in ((128, 0.5), (sized(1024, 256), 1)):
        right = np.pad(_random(n - 2, n - 2).astype(np.float64), 1)
        runs = {
            name: partial(_solve, module.conjugate_gradient, np.zeros((3, n, n)))
            for name, module in (("ours", ours), (NUMBA, numba))
        }
        times = _timed(runs, [right], np.zeros_like(right), 1e-9)
        work = f"conjugate gradient by `.reduce`, {n}², {_STEPS} steps"
        board.faster(work, times["ours"], NUMBA, times[NUMBA], least)


def _solve(solver: Callable, scratch: np.ndarray, right: np.ndarray, u: np.ndarray) -> None:
    u[...], scratch[:2] = 0, right
    solver(_STEPS, u, *scratch)
