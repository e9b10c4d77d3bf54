"""NumPy programs on `az.Array`, beside the libraries that run or compile the same programs."""

import ctypes
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import expressions_programs as programs
import numpy as np
import scipy.fft
from harness import Scoreboard, installed, medians, sized

import anysize as az

Runs = dict[str, Callable[[], Any]]


def computed(array: az.Array) -> az.Array:
    """Stored on the device, as a peer's result is."""
    array._resident()
    az.synchronize()
    return array


def _ours(program: Callable[..., Any], arrays: list[np.ndarray]) -> Callable[[], Any]:
    resident = list(map(az.asarray, arrays))
    return lambda: computed(program(np, *resident))


def _with_jax(program: Callable[..., Any], arrays: list[np.ndarray]) -> Callable[[], Any]:
    import jax
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    compiled = jax.jit(partial(program, SimpleNamespace(**vars(jax.numpy), erf=jax.scipy.special.erf)))
    resident = list(map(jax.device_put, arrays))
    return lambda: compiled(*resident).block_until_ready()


def _with_cupy(program: Callable[..., Any], arrays: list[np.ndarray]) -> Callable[[], Any]:
    import cupy
    import cupyx.scipy.special

    xp, resident = SimpleNamespace(**vars(cupy), erf=cupyx.scipy.special.erf), list(map(cupy.asarray, arrays))
    return lambda: (program(xp, *resident), cupy.cuda.Device().synchronize())[0]


def _cpu_peers(program: Callable[..., Any], arrays: list[np.ndarray]) -> Runs:
    import expressions_numba

    peers = {
        "Numba": partial(getattr(expressions_numba, program.__name__), *arrays),
        "JAX": _with_jax(program, arrays),
    }
    if program is programs.vegetation_index and installed(
        "numexpr"
    ):  # the only one that is all in its language
        import numexpr

        formula = "where(a + b > 0, (a - b) / (a + b), 0)"
        peers["numexpr"] = lambda: numexpr.evaluate(
            formula, {k: x.astype("f4") for k, x in zip("ab", arrays, strict=True)}
        )
    return peers


def _timed(ours: Callable[[], Any], peers: Runs) -> dict[str, float]:
    is_gpu = az.device().kind == "gpu"
    xp = import_module("cupy") if is_gpu else np  # which compares sooner
    result = xp.asarray(ours().numpy())
    for name, peer in peers.items():
        assert xp.allclose(result, xp.asarray(peer()), 1e-4, 1e-5 * float(abs(result).max())), name
    runs = {"ours": ours} | peers
    if is_gpu:  # which is slow to change between OpenCL and CUDA, so they do not take turns
        return {name: medians({name: run}, 7)[name] for name, run in runs.items()}
    return medians(runs, 7)


def _title(program: Callable[..., Any], arrays: list[np.ndarray]) -> str:
    name = program.__name__.replace("_", " ")
    return f"{name}, {'×'.join(map(str, arrays[0].shape))} {arrays[0].dtype}"


def _mean_row(board: Scoreboard, peer: str, ratios: list[float], least: float) -> None:
    mean = statistics.geometric_mean(ratios)
    board.row("the geometric mean of those", "", peer, "", f"{mean:.2f}×", f"≥ {least}×", mean >= least)


def _sort_and_transform(board: Scoreboard, peer_of: Callable[[str, np.ndarray], Runs]) -> None:
    rng, side = np.random.default_rng(0), sized(256, 16)
    cube = rng.random((side, side, side, 2), np.float32).view(np.complex64)[..., 0]
    for name, function, array, least in (
        ("sort", np.sort, rng.random(4 * side**3, np.float32), 0.7),
        ("fftn", np.fft.fftn, cube, 0.5),
    ):
        times = _timed(
            _ours(lambda _, a, function=function: function(a), [array]), peers := peer_of(name, array)
        )
        (peer,) = peers
        board.faster(_title(function, [array]), times["ours"], peer, times[peer], least)


def _host_time(board: Scoreboard) -> None:
    a, b, c = (az.asarray(np.linspace(0, k, 1000)) for k in (1, 2, 3))

    def host_seconds() -> float:
        started = time.perf_counter()
        for _ in range(100):
            ((np.sqrt(a * a + b * b) * 2.0 - c) / (1.0 + abs(c)) + b)._resident()
        seconds = (time.perf_counter() - started) / 100
        az.synchronize()
        return seconds

    seconds = statistics.median([host_seconds() for _ in range(11)])
    board.under("the host's time for ten operations on 1,000 elements", seconds, 150e-6)


def keep_freed_memory() -> None:
    """anysize uses a freed array's memory again. With this so do the peers, and they meet no page faults either."""
    trim_threshold, mmap_max = -1, -4  # glibc's numbers for these options
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0)):
        ctypes.CDLL(None).mallopt(option, value)


def cpu_rows(board: Scoreboard) -> None:
    keep_freed_memory()
    ratios = []
    for program, arrays in programs.inputs(1).items():
        times = _timed(_ours(program, arrays), peers := _cpu_peers(program, arrays))
        best = min(peers, key=times.__getitem__)
        board.faster(_title(program, arrays), times["ours"], best, times[best], 0.7)
        ratios.append(times[best] / times["ours"])
    _mean_row(board, "the fastest on each", ratios, 1.3)
    _sort_and_transform(
        board,
        lambda name, a: (
            {"NumPy": partial(np.sort, a)}
            if name == "sort"
            else {"SciPy": partial(scipy.fft.fftn, a, workers=-1)}
        ),
    )
    _host_time(board)


def gpu_rows(board: Scoreboard) -> None:
    ratios: dict[str, list[float]] = {"CuPy": [], "JAX": []}
    for program, arrays in programs.inputs(16).items():
        peers = {"CuPy": _with_cupy(program, arrays), "JAX": _with_jax(program, arrays)}
        times = _timed(_ours(program, arrays), peers)
        for peer in peers:
            board.faster(_title(program, arrays), times["ours"], peer, times[peer])
            ratios[peer].append(times[peer] / times["ours"])
    _mean_row(board, "CuPy", ratios["CuPy"], 3)
    _mean_row(board, "JAX", ratios["JAX"], 0.9)
    _sort_and_transform(
        board,
        lambda name, a: {
            "CuPy": _with_cupy(lambda xp, a: (xp.sort if name == "sort" else xp.fft.fftn)(a), [a])
        },
    )
    _host_time(board)
