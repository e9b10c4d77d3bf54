"""Sums, minima and maxima in line buffers. The sums are those of `direct`, in the same order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from anysize.ops.filters.line_plan import Axes, Step, Window, plan_lines
from anysize.ops.filters.lines import element_type, give, run_lines, tap, within
from anysize.ops.filters.passes import Launch, Stage, combined, finish, loaded, times, with_pair
from anysize.ops.filters.samples import converted_cval
from anysize.ops.filters.windows import Footprint

# Storing a step's results and finding its taps takes as long as this many taps.
_STEP_COST = 4


def in_lines(
    source: Any, target: Any, dtype: np.dtype, stage: Stage, axes: Axes, window: Window, starts: Sequence[int]
) -> Launch | None:
    """None if line buffers do not fit. `stage` has a pass for each step, or else its steps are alike.

    The launch will read an array that lies as `source` does, and has elements of `dtype`.
    """
    first, kept = stage.passes[0], _input_type(dtype, stage)
    itemsizes = np.dtype(kept or stage.work).itemsize, np.dtype(stage.work).itemsize
    lines = plan_lines(source, target, axes, window, starts, itemsizes)
    if lines is None:
        return None
    kinds = tuple(each.kind for each in stage.passes) if first.is_weighted else (first.kind,)
    stencil = _folding(kinds if len(set(kinds)) > 1 else kinds[:1], first.mode, stage.work, stage.kept, kept)
    cvals: np.ndarray = stage.cvals.view(element_type(stage.work)).reshape(len(stage.passes), -1)
    given = stencil, lines, stage.weights, cvals, stage.scaling, stage.is_strict, kept
    return lambda source, target, original: run_lines(source, target, original, *given)


def _input_type(dtype: np.dtype, stage: Stage) -> type | None:
    """Small integers that are to be added stay as they are, since loads take longer than conversions."""
    first = stage.passes[0]
    if dtype.kind not in "iu" or dtype.itemsize > 2 or first.kind in ("min", "max"):
        return None
    if stage.has_weights or stage.scale != 1:
        return None
    holds_cval = first.mode != "constant" or converted_cval(first.cval, dtype.type) == first.cval
    return dtype.type if holds_cval else None


@lru_cache(maxsize=128)
def passes_window(passes: tuple[tuple[str, int, int], ...], rank: int) -> Window:
    """From each pass's kind, axis and size. An extreme may be found in any order, and so in several short steps."""
    steps = []
    for kind, axis, size in passes:
        steps += _run_steps(_cheapest_runs(size) if kind in ("min", "max") else [1, size], axis, rank)
    return Window(steps)


@lru_cache(maxsize=32)
def footprint_window(footprint: Footprint, along: int) -> Window:
    """For a minimum or maximum, by Urbach and Wilkinson's method: each of the footprint's runs is a few shorter ones.

    The first steps find the extremes of ever longer runs, which all the rows of the footprint then share.
    """
    edges = np.diff(np.moveaxis(footprint.mask, along, -1).astype(np.int8), prepend=0, append=0)
    firsts = np.argwhere(edges > 0)
    lengths = np.nonzero(edges < 0)[-1] - firsts[:, -1]

    def levels(runs: list[int]) -> np.ndarray:
        return np.searchsorted(runs, lengths, "right") - 1

    def cost(runs: list[int]) -> int:
        return _cost(runs) + int((-(-lengths // np.take(runs, levels(runs)))).sum())

    runs = min(_candidate_runs(int(lengths.max())), key=cost)
    taps = [
        (level, *row, x + offset)
        for (*row, x), length, level in zip(firsts.tolist(), lengths.tolist(), levels(runs), strict=True)
        for offset in _covering(length, runs[level])
    ]
    sources, *columns = np.array(taps).T
    columns.insert(along, columns.pop())
    if len(runs) == 1:
        return Window([Step(np.stack(columns, 1))])
    # The last step cannot read the input's own ring beside the others, so the first one copies it.
    return Window(
        [*_run_steps([1, *runs], along, len(footprint.shape)), Step(np.stack(columns, 1), sources + 1)]
    )


def _covering(length: int, run: int) -> list[int]:
    """Where the runs start that cover a longer one. The last may overlap its neighbour."""
    return [*range(0, length - run, run), length - run]


def _run_steps(runs: Sequence[int], axis: int, rank: int) -> list[Step]:
    """Each makes runs of one length from those of the length before."""
    unit = np.arange(rank) == axis
    return [Step(np.outer(_covering(longer, run), unit)) for run, longer in pairwise(runs)]


def _candidate_runs(most: int) -> Iterator[list[int]]:
    yield [1]
    for factor in range(2, 9):
        for count in range(1, math.floor(math.log(most + 0.5, factor)) + 1):
            yield [factor**level for level in range(count + 1)]


def _cheapest_runs(size: int) -> list[int]:
    return min(([*runs, size] for runs in _candidate_runs(size - 1)), key=_cost)


def _cost(runs: Sequence[int]) -> int:
    return sum(-(-longer // run) + _STEP_COST for run, longer in pairwise(runs))


@dataclass(frozen=True, eq=False, slots=True)
class _Folding:
    kinds: tuple[str, ...]  # of each step, or one for them all
    mode: str
    work: type
    kept: type
    narrow: type | None  # of the input's ring
    planes: int
    pads: bool

    def sample(self, source: Any, position: Any, mode: str | None, scale: Any) -> Any:
        dtype = self.work if self.narrow is None else self.narrow
        return self._parts(loaded(source, position, mode, self.kinds[0], dtype, scale))

    def combine(self, taps: Any, x: Any, step: Any, table: Any) -> Any:
        return self._parts(self._fold(taps, x, step, table))

    def last_step(self, taps: Any, count: Any, step: Any, table: Any, results: Any) -> None:
        for x in range(count):
            give(results, 0, x, self._fold(taps, x, step, table))

    def store(self, target: Any, position: Any, value: Any, divisor: Any) -> None:
        finish(target, position, value, self.kinds[0], self.work, divisor)

    def _parts(self, value: Any) -> Any:
        return (value.real, value.imag) if self.planes == 2 else (value,)

    def _tap(self, taps: Any, number: Any, x: Any) -> Any:
        parts = tap(taps, number, x)
        return complex(parts[0], parts[1]) if self.planes == 2 else parts[0]

    def _fold(self, taps: Any, x: Any, step: Any, table: Any) -> Any:
        if self.kinds[0] != "even" and self.kinds[0] != "odd":
            total = self.work(self._tap(taps, 0, x))
            for number in range(1, taps[1]):
                total = combined(total, self.work(self._tap(taps, number, x)), self.kinds[0], self.work)
            return total
        weights, radius = table[min(step, len(table) - 1)], within(taps[1] // 2, table.shape[1] - 1)
        total = times(self._tap(taps, radius, x), weights[0], self.work)
        for distance in range(radius, 0, -1):
            before, after = self._tap(taps, radius - distance, x), self._tap(taps, radius + distance, x)
            if any(
                kind == "odd" and (len(self.kinds) == 1 or step == k) for k, kind in enumerate(self.kinds)
            ):
                total = with_pair(total, before, after, weights[distance], "odd", self.work)
            else:
                total = with_pair(total, before, after, weights[distance], "even", self.work)
        return self.work(self.kept(total))


@lru_cache(maxsize=128)
def _folding(kinds: tuple[str, ...], mode: str, work: type, kept: type, narrow: type | None) -> _Folding:
    planes = 2 if np.issubdtype(work, np.complexfloating) else 1
    pads = mode == "constant" and kinds[0] not in ("min", "max")
    return _Folding(kinds, mode, work, kept, narrow, planes, pads)
