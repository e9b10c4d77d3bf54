"""Ops on Intel's CPU runtime, beside the same on PoCL. The arrays are NumPy's own, which are not aligned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians, sized

import anysize as az
from anysize import ops


def cpu_rows(board: Scoreboard) -> None:
    cpus = [device for device in az.devices() if device.kind == "cpu"]
    intel, pocl = (
        next((d for d in cpus if d.platform.startswith(name)), None) for name in ("Intel", "Portable")
    )
    if not (intel and pocl):
        print("This family needs both PoCL and the extra `intel`.")
        return
    picture = np.random.default_rng(0).random(sized((4000, 4000), (500, 500)), np.float32)
    out = np.empty_like(picture)
    for name, op in {
        "sobel_magnitude": partial(ops.sobel_magnitude, picture, output=out),
        "gaussian_filter σ=2": partial(ops.gaussian_filter, picture, 2, output=out),
        "sum": partial(ops.sum, picture),
    }.items():
        runs = {"ours": partial(_on, intel, op), "PoCL": partial(_on, pocl, op)}
        assert np.allclose(np.array(runs["ours"]()), runs["PoCL"](), 1e-6, 0)
        times = medians(runs)
        work = f"{name}, {len(picture)}² float32, on Intel's runtime"
        board.within(work, times["ours"], "anysize on PoCL", times["PoCL"], 1.5)


def _on(device: Any, op: Callable[[], Any]) -> Any:
    with az.using(device):
        return op()
