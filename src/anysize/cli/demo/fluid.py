"""The wake behind an obstacle, as an animation."""

from pathlib import Path

import numpy as np

from anysize import ops
from anysize.cli.demo import animation, obstacles
from anysize.cli.demo.fluid_check import plain_velocity
from anysize.cli.demo.report import confirm, say, timed
from anysize.cli.terminal import counted, fail
from anysize.io import require_memory

_VISCOSITY = 0.02
_SPEED_IN_THE_NARROWS = 0.12
_STEPS_PER_COLUMN = 20  # the fluid crosses the lattice twice
_FRAMES = 100
_CHECKED_STEPS, _TOLERANCE = 20, 1e-5
_BYTES_PER_CELL = 400  # most of them for the check


def run(
    size: int = 480,
    steps: int | None = None,
    mask: Path | None = None,
    output: Path = Path("anysize-fluid.gif"),
) -> None:
    require_memory(_BYTES_PER_CELL * size * size, f"a lattice of {size:,} cells a side")
    solid = obstacles.from_picture(mask, size) if mask else obstacles.tilted_oval(size)
    height, width = solid.shape
    inflow = _SPEED_IN_THE_NARROWS * (1 - solid.mean(axis=0).max())
    if not inflow:
        fail(f"the dark parts of {mask} block the flow from top to bottom. Draw obstacles dark on light")
    steps = steps or _STEPS_PER_COLUMN * width
    with animation.create(output) as frames:
        say(
            "Input",
            f"{width}×{height} cells of float32, {solid.sum():,} of them solid, {counted(steps, 'step')}",
        )
        _check_start(solid, inflow)
        fluid = _new_fluid(solid, inflow)
        ends = np.unique(np.linspace(0, steps, _FRAMES + 1).astype(int))
        with timed("Fluid") as bar:
            for end, count in zip(ends[1:], np.diff(ends), strict=True):
                fluid.step(count)
                frames.append(animation.paint_vorticity(fluid.velocity / inflow, solid))
                bar.advance(int(end), steps)
    say("Wrote", f"{output}: {counted(len(frames), 'frame')} of vorticity")


def _new_fluid(solid: np.ndarray, inflow: float) -> ops.LatticeBoltzmann:
    return ops.LatticeBoltzmann(solid, _VISCOSITY, inflow=inflow, dtype=np.float32)


def _check_start(solid: np.ndarray, inflow: float) -> None:
    """Only the start: NumPy is slow, and a wake magnifies roundings until any two runs differ."""
    fluid = _new_fluid(solid, inflow)
    fluid.step(_CHECKED_STEPS)
    error = np.abs(fluid.velocity - plain_velocity(solid, _VISCOSITY, inflow, _CHECKED_STEPS)).max(axis=0)
    confirm(error <= _TOLERANCE, "cells", f"NumPy's answer after {_CHECKED_STEPS} steps, to {_TOLERANCE:g}")
