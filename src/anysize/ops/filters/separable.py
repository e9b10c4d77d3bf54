"""Running the passes of a separable filter in as few launches as suit the device.

How passes are grouped into launches changes the speed, and never the order of the arithmetic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.direct import run_direct
from anysize.ops.filters.passes import Pass, Stage
from anysize.ops.filters.running import run_running
from anysize.ops.filters.running_patches import run_running_patches, running_patch
from anysize.ops.filters.samples import copy
from anysize.ops.filters.weighted_patches import run_weighted_patches, weighted_patch

Launch = Callable[[Any, np.ndarray], None]  # (source, target)

# A smaller array is filtered in less time than a program made for its windows takes to build.
LEAST_SPECIALISED = 2**17
# How many elements a work item may read for one result, rather than have them stored by an earlier pass.
_MOST_CPU_TAPS = 27
# A card reads this many in less time than one more launch takes to copy the array in and out.
_MOST_GPU_TAPS = 1024
_MOST_OPEN_ROWS, _LEAST_ROW = 8, 64


def run_passes(
    source: Any, target: np.ndarray, passes: Sequence[Pass], work: type, scale: float = 1, divisor: float = 1
) -> None:
    """The input is multiplied by `scale` first, and the result is divided by `divisor` last."""
    if not passes or not target.size:
        copy(source, target)
        return
    launches = _Grouping(source, target, Stage(tuple(passes), work, scale, divisor)).launches()
    # Launches write to two arrays in turn. The result serves as one of them if it has the working type.
    spares = {0: target} if target.dtype == work else {}
    starts_on_target = len(launches) == 1 or (len(launches) % 2 and spares)
    if starts_on_target and isinstance(source, np.ndarray) and np.may_share_memory(source, target):
        source = _copy_of(source)
    for remaining, launch in zip(range(len(launches) - 1, 0, -1), launches, strict=False):
        if remaining % 2 not in spares:
            spares[remaining % 2] = np.empty_like(target, work, subok=False)
        launch(source, spares[remaining % 2])
        source = spares[remaining % 2]
    launches[-1](source, target)


def _copy_of(source: np.ndarray) -> np.ndarray:
    """A work item that gives many results would otherwise read back those that it has written."""
    kept = np.empty_like(source, subok=False)
    copy(source, kept)
    return kept


def is_gpu() -> bool:
    return az.device().kind not in ("cpu", "python")


class _Grouping:
    def __init__(self, source: Any, target: np.ndarray, whole: Stage) -> None:
        self._target, self._whole = target, whole
        self._itemsize = max(source.dtype.itemsize, target.itemsize, np.dtype(whole.work).itemsize)
        self._specialises = target.size >= LEAST_SPECIALISED
        self._most_taps = _MOST_GPU_TAPS if is_gpu() else _MOST_CPU_TAPS
        self._is_direct = self._reads_whole_windows(whole.passes)

    def _reads_whole_windows(self, passes: Sequence[Pass]) -> bool:
        """For sums this does change the bits, so the limits have no say in it."""
        if passes[0].is_weighted:
            return True
        # On a CPU, boxes of all sizes take one method, and so one time.
        return (is_gpu() or passes[0].kind != "sum") and _taps(passes) <= self._most_taps

    def launches(self) -> list[Launch]:
        # Patches suit the last axes, which weighted passes reach last and the others first.
        backwards = self._whole.passes[0].is_weighted
        left = range(len(self._whole.passes))
        found: list[Launch] = []
        while left:
            for count in range(len(left), 0, -1):
                taken, rest = (left[-count:], left[:-count]) if backwards else (left[:count], left[count:])
                if launches := self._together(
                    self._stage(taken), is_last=taken[-1] == len(self._whole.passes) - 1
                ):
                    found, left = launches + found if backwards else found + launches, rest
                    break
        return found

    def _stage(self, numbers: range) -> Stage:
        whole = self._whole
        scale = whole.scale if numbers.start == 0 else 1
        divisor = whole.divisor if numbers.stop == len(whole.passes) else 1
        return Stage(whole.passes[numbers.start : numbers.stop], whole.work, scale, divisor)

    def _together(self, stage: Stage, is_last: bool) -> list[Launch]:
        """Empty if these passes are better made apart."""
        if len(stage.passes) == 1:
            return self._alone(stage, is_last)
        if not self._specialises or len({each.mode for each in stage.passes}) > 1:
            return []
        if self._is_direct and _taps(stage.passes) <= self._most_taps and self._fits(_taps(stage.passes)):
            return [partial(run_direct, stage=stage, unroll=True)]
        return self._in_patches(stage) if len(stage.passes) == 2 and not is_gpu() else []

    def _in_patches(self, stage: Stage) -> list[Launch]:
        choose, run = (
            (weighted_patch, run_weighted_patches)
            if stage.passes[0].is_weighted
            else (running_patch, run_running_patches)
        )
        patch = choose(self._target.shape, stage)
        return [partial(run, stage=stage, patch=patch)] if patch and self._fits(patch.reach) else []

    def _alone(self, stage: Stage, is_last: bool) -> list[Launch]:
        if self._is_direct:
            if launches := self._down_patches(stage):
                return launches
            unroll = self._specialises and _taps(stage.passes) <= self._most_taps
            return [partial(run_direct, stage=stage, unroll=unroll)]
        running = partial(run_running, stage=stage)
        return [running, copy] if is_last and self._target.dtype.type is not stage.work else [running]

    def _down_patches(self, stage: Stage) -> list[Launch]:
        """Many rows that are read side by side can evict each other from the cache. Those in a patch do not."""
        (only,), last = stage.passes, self._target.ndim - 1
        is_tall = only.is_weighted and only.axis < last and only.size > _MOST_OPEN_ROWS
        if not (is_tall and self._specialises) or self._target.shape[last] < _LEAST_ROW or is_gpu():
            return []
        unchanged = Pass("even", last, only.mode, 0, 1, weights=(1,))
        return self._in_patches(replace(stage, passes=(only, unchanged)))

    def _fits(self, elements: int) -> bool:
        """Whether one work item's elements fit with room to spare, so that a tile can hold several."""
        device = az.device()
        return bool(4 * elements * self._itemsize <= min(device.max_alloc, device.memory // 4))


def _taps(passes: Sequence[Pass]) -> int:
    return math.prod(each.size for each in passes)
