"""One launch on one sub-device, and then shared among all of them."""

from pathlib import Path
from typing import Any

import numpy as np

import anysize as az
from anysize.cli.demo.report import confirm, say
from anysize.cli.terminal import counted
from anysize.io import require_memory
from anysize.report.reports import Report
from anysize.runtime.choice import current
from anysize.runtime.devices import Device

_MULTIPLIER, _INCREMENT, _MODULUS = 1664525, 1013904223, 2**32
_MOST_PARTS = 8


@az.kernel
def _advance(seeds: Any, states: Any, steps: int) -> None:
    i = az.index()
    state = seeds[i]
    for _ in range(steps):
        state = az.uint32(state * _MULTIPLIER + _INCREMENT)
    states[i] = state


def run(size: int = 1_000_003, steps: int = 4000, output: Path | None = None) -> None:
    require_memory(24 * size, f"a set of {size:,} generators")
    whole = _device_to_split()
    parts = whole.split(equally=-(-whole.compute_units // _MOST_PARTS))
    say("Input", f"{size:,} random number generators, each advanced {counted(steps, 'step')}")
    say("Split", f"{whole.name} into {len(parts)}, of {counted(parts[0].compute_units, 'compute unit')} each")
    seeds = np.random.default_rng(0).integers(0, _MODULUS, size, np.uint32)
    (alone, by_one), (shared, by_all) = (_timed(devices, seeds, steps) for devices in (parts[:1], parts))
    say("One", f"{alone.seconds:.3g} s")
    say("All", f"{shared.seconds:.3g} s, {alone.seconds / shared.seconds:.2f} times as fast")
    for name, share in (shared._shares or {}).items():
        say("", f"{name}: {share}")
    expected = _by_jumping(seeds, steps)
    confirm((by_one == expected) & (by_all == expected), "states", "the closed form")
    if output:
        shared.trace(output)
        say("Wrote", f"{output}, a timeline for https://ui.perfetto.dev")


def _device_to_split() -> Device:
    """GPUs seldom split, so unless the user chose one it is the CPU."""
    device, is_chosen = current()
    return device if is_chosen else az.device(f"cpu,{device.id}")


def _timed(devices: list[Device], seeds: np.ndarray, steps: int) -> tuple[Report, np.ndarray]:
    """The second of two launches, since the first builds the kernel."""
    with az.using(devices):
        _advance[seeds.size](seeds, np.zeros_like(seeds), steps)
        states = np.zeros_like(seeds)
        return _advance[seeds.size](seeds, states, steps), states


def _by_jumping(seeds: np.ndarray, steps: int) -> np.ndarray:
    """Many steps of `a * x + c` are one step with `a**n` and the sum of a geometric series."""
    power = pow(_MULTIPLIER, steps, _MODULUS * (_MULTIPLIER - 1))
    series = (power - 1) // (_MULTIPLIER - 1)
    jumped: np.ndarray = seeds * np.uint32(power % _MODULUS) + np.uint32(series * _INCREMENT % _MODULUS)
    return jumped
