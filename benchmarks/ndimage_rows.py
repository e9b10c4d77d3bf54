"""The rows of one family of `anysize.ndimage`, from a table of calls: beside SciPy, and on a GPU beside CuPy.

A family's module lists its calls, and gives them to `beside_scipy` in `cpu_rows` and to `beside_cupy` in `gpu_rows`:

    CALLS = [Call("gaussian_filter σ=2", lambda nd, a: nd.gaussian_filter(a, 2), noise)]

With ANYSIZE_BENCH_ONLY set to a regular expression, only the rows that it finds are run.
"""

import os
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians, once, sized

import anysize as az
from anysize import ndimage

Shape = tuple[int, ...]
SHAPES: tuple[Shape, ...] = sized(((256, 512, 512), (8192, 8192)), ((32, 128, 128), (512, 1024)))
# The targets: for the geometric mean of a family, and for each of its rows.
_BESIDE_SCIPY, _BESIDE_CUPY = (10, 1.5), (2, 0.8)
# A peer that takes longer than the first is timed twice, and longer than the second once.
_SLOW_SECONDS, _ONCE_SECONDS = 0.3, 2
# An array of fewer elements, such as weights, is NumPy's for us, as a user would give it.
_LEAST_RESIDENT = 2**15


@dataclass(frozen=True)
class Call:
    work: str
    # Is given a module like `scipy.ndimage`, and then the arrays.
    run: Callable[..., Any]
    # Makes the arrays, or the one array, for a shape.
    arrays: Callable[[Shape], Any]
    # The greatest difference from the peer, as a share of its greatest result. With 0, they are equal.
    tolerance: float = 0
    # On a CPU the first axis is divided by this, for both, where SciPy would take too long.
    shrink: int = 1
    ranks: tuple[int, ...] = (2, 3)
    # What CuPy runs, where it spells the call in another way. False if it has none.
    on_cupy: Callable[..., Any] | bool = True
    # Replaces the comparison. It is given our result and the peer's, as NumPy's arrays.
    check: Callable[[Any, Any], None] | None = None


@lru_cache(2)
def noise(shape: Shape, dtype: str = "float32") -> np.ndarray:
    """From 0 to 1, or over all of an unsigned type."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.random(shape, np.dtype(dtype))
    return random.integers(0, np.iinfo(dtype).max, shape, np.dtype(dtype), endpoint=True)


def beside_scipy(board: Scoreboard, family: str, calls: Sequence[Call]) -> None:
    from scipy import ndimage as peer

    first = len(board.rows)
    for work, call, arrays in _cases(calls, shrinks=True):
        ours, theirs = partial(call.run, ndimage, *arrays), partial(call.run, peer, *arrays)
        seconds = _checked(work, call, ours, theirs)
        if _SLOW_SECONDS < seconds < _ONCE_SECONDS:  # a first call may have waited for new memory
            seconds = min(seconds, once(theirs))
        times = medians({"ours": ours} | ({} if seconds > _SLOW_SECONDS else {"theirs": theirs}), 3)
        board.faster(work, times["ours"], "SciPy", times.get("theirs", seconds), _BESIDE_SCIPY[1])
    _mean_row(board, first, family, "SciPy", _BESIDE_SCIPY[0])


def beside_cupy(board: Scoreboard, family: str, calls: Sequence[Call]) -> None:
    import cupy
    from cupyx.scipy import ndimage as peer

    first = len(board.rows)
    for work, call, arrays in _cases([call for call in calls if call.on_cupy], shrinks=False):
        resident = [az.asarray(each) if each.size >= _LEAST_RESIDENT else each for each in arrays]
        run = call.on_cupy if callable(call.on_cupy) else call.run
        ours = partial(_waited, partial(call.run, ndimage, *resident), az.synchronize)
        theirs = partial(
            _waited, partial(run, peer, *map(cupy.asarray, arrays)), cupy.cuda.Device().synchronize
        )
        _checked(work, call, ours, theirs)
        # They do not take turns, since a GPU is slow to change between OpenCL and CUDA.
        times = medians({"ours": ours}, 5) | medians({"theirs": theirs}, 3)
        board.faster(f"{work}, resident", times["ours"], "CuPy", times["theirs"], _BESIDE_CUPY[1])
    _mean_row(board, first, family, "CuPy", _BESIDE_CUPY[0])


def _cases(calls: Sequence[Call], shrinks: bool) -> Iterator[tuple[str, Call, tuple[np.ndarray, ...]]]:
    for full in SHAPES:
        for call in calls:
            shape = (max(1, full[0] // call.shrink), *full[1:]) if shrinks else full
            work = f"{call.work}, {'×'.join(map(str, shape))}"
            if len(shape) in call.ranks and re.search(os.environ.get("ANYSIZE_BENCH_ONLY", ""), work):
                arrays = _listed(call.arrays(shape))
                yield f"{work} {arrays[0].dtype}", call, arrays


def _waited(run: Callable[[], Any], wait: Callable[[], object]) -> Any:
    result = run()
    for each in _listed(result):
        if isinstance(each, az.Array):
            each._resident()  # which computes an expression
    wait()
    return result


def _checked(work: str, call: Call, ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
    """Gives the peer's seconds."""
    kept: list[Any] = []
    seconds = once(lambda: kept.append(theirs()))
    results, expected = ours(), kept.pop()
    if call.check:
        call.check(_on_host(results), _on_host(expected))
        return seconds
    for result, wanted in zip(_listed(_on_host(results)), _listed(expected), strict=True):
        xp = (
            sys.modules["cupy"] if hasattr(wanted, "__cuda_array_interface__") else np
        )  # which compares sooner
        result, wanted = xp.asarray(result), xp.asarray(wanted)
        assert result.shape == wanted.shape, work
        if not xp.array_equal(result, wanted):
            assert call.tolerance, f"{work}: the results differ"
            error = abs(result.astype(np.result_type(wanted.dtype, "f"), copy=False) - wanted).max()
            assert error <= call.tolerance * abs(wanted).max(), f"{work}: the results differ by {error}"
    return seconds


def _on_host(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_on_host, result))
    if isinstance(result, az.Array):
        return result.numpy()
    return result.get() if hasattr(result, "__cuda_array_interface__") else result


def _listed(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _mean_row(board: Scoreboard, first: int, family: str, peer: str, least: float) -> None:
    if ratios := [row.speedup for row in board.rows[first:]]:
        mean = statistics.geometric_mean(ratios)
        work = f"{family}: the geometric mean of {len(ratios)} rows"
        board.row(work, "", peer, "", f"{mean:.2f}× faster", f"≥ {least}×", mean >= least)
