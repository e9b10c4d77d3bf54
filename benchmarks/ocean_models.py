"""The three routines of dionhaefner/pyhpc-benchmarks in their NumPy form, beside their other forms.

Set PYHPC_BENCHMARKS to a checkout of that project. Without it there are no rows.
"""

import importlib
import os
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from expressions import computed, keep_freed_memory
from harness import Scoreboard, medians, sized

import anysize as az

ROUTINES = "equation_of_state", "isoneutral_mixing", "turbulent_kinetic_energy"


def _results(run: Callable[..., Any], *arrays: Any) -> tuple[Any, ...]:
    results = run(*arrays)
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _ours(form: ModuleType, arrays: list[az.Array]) -> list[az.Array]:
    """`np` is `anysize.xp` in it, as a port to CuPy has `import cupy as np`."""
    form.np = az.xp
    try:
        return list(map(computed, _results(form.run, *arrays)))
    finally:
        form.np = np


def _peer(form: ModuleType, inputs: list[np.ndarray]) -> Callable[[], Any]:
    arrays = list(map(np.copy, inputs))
    if hasattr(form, "prepare_inputs"):
        arrays = form.prepare_inputs(*arrays, device="cpu")
    return partial(_results, form.run, *arrays)


def cpu_rows(board: Scoreboard) -> None:
    if not (folder := os.environ.get("PYHPC_BENCHMARKS")):
        return
    import jax

    jax.config.update("jax_enable_x64", True)
    sys.path.insert(0, folder)
    keep_freed_memory()
    for name in ROUTINES:
        routine = importlib.import_module(f"benchmarks.{name}")
        inputs = routine.generate_inputs(sized(2**22, 2**12))
        runs = {peer: _peer(routine.try_import(peer.lower()), inputs) for peer in ("NumPy", "Numba", "JAX")}
        ours = partial(_ours, routine.try_import("numpy"), list(map(az.asarray, inputs)))
        for result, expected in zip(ours(), runs["NumPy"](), strict=True):
            np.testing.assert_allclose(result, expected, 1e-7, 1e-9)
        times, title = medians({"ours": ours} | runs, 3), f"{name.replace('_', ' ')}, 2²² elements"
        best = min("Numba", "JAX", key=times.__getitem__)
        board.faster(title, times["ours"], "NumPy", times["NumPy"], 8)
        board.faster("", times["ours"], best, times[best], 1)
