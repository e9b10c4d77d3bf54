"""Wavefronts: launches go through their arrays together, each as close behind those before it as the footprints allow.

What one launch has touched is then still in the cache for the next. No item runs twice, and nothing is copied. Each
launch's grid is cut into thin slices, and only the stretches of addresses that those touch are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from anysize.compiler.analysis.footprint import Footprint, Region, Touch
from anysize.compiler.ir.call import Box
from anysize.plan.windows import Layout, direct

_FAR = 2**62


class Stretches(NamedTuple):
    """For each slice, the addresses within which it uses one array. Where it uses none, `low` is above `high`."""

    low: np.ndarray
    high: np.ndarray

    def shifted(self, address: int) -> "Stretches":
        return Stretches(self.low + address, self.high + address)


@dataclass(frozen=True, slots=True, eq=False)
class Sweep:
    """One launch. It has the stretches of each of its arrays."""

    slices: int
    touched: Sequence[Stretches]
    written: Sequence[Stretches]


def stretches_of(footprint: Footprint, layout: Layout, slices: Sequence[Box]) -> tuple[Stretches, Stretches]:
    """Those that are touched and those that are written, counted from the array's first element."""

    def stretch(region: Region | None) -> tuple[int, int]:
        window = direct(layout, Touch(region, None, True))
        return (window.start, window.start + window.nbytes) if window else (_FAR, -_FAR)

    touches = [footprint.touch(box) for box in slices]
    touched, written = np.array(
        [(stretch(each.region), stretch(each.written)) for each in touches]
    ).transpose(1, 2, 0)
    return Stretches(*touched), Stretches(*written)


def fronts(sweeps: Sequence[Sweep], stages: int) -> list[list[int]]:
    """For each launch, how many of its slices are done after each stage. In a stage, the launches take turns."""
    if stages == 1:
        return [[sweep.slices] for sweep in sweeps]
    allowed, found = cache(_allowed), list[np.ndarray]()
    for sweep in sweeps:
        front = -(-np.arange(1, stages + 1) * sweep.slices // stages)
        for earlier, done in zip(sweeps, found, strict=False):
            front = np.minimum(front, allowed(earlier, sweep)[done])
        found.append(front)
    return [front.tolist() for front in found]


def _allowed(earlier: Sweep, later: Sweep) -> np.ndarray:
    """For each count of the earlier launch's slices that are done: how many of the later one's may be."""
    counts = np.full(earlier.slices + 1, later.slices)
    for ours, theirs in (earlier.written, later.touched), (earlier.touched, later.written):
        for first in ours:
            still_to_come = np.append(np.minimum.accumulate(first.low[::-1])[::-1], 2 * _FAR - 1)
            for second in theirs:
                if first.low.min() < second.high.max() and second.low.min() < first.high.max():
                    reached = np.maximum.accumulate(second.high)
                    counts = np.minimum(counts, np.searchsorted(reached, still_to_come, "right"))
    return counts
