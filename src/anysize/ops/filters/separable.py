"""Running the passes of a separable filter in as few launches as suit the device.

How passes are grouped into launches changes the speed, and never the order of the arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from anysize.opkit import hardware
from anysize.opkit.arrays import (
    chain,
    is_off_host,
    laid_out_like,
    new_temporary,
)
from anysize.opkit.missing import Incomplete, values_of
from anysize.ops.filters.copying import apart, copy
from anysize.ops.filters.direct import run_direct
from anysize.ops.filters.folds import in_lines, passes_window
from anysize.ops.filters.gpu_patches import gpu_patch, run_gpu_patches
from anysize.ops.filters.line_plan import choose_axes, is_cut, is_large, suits_lines
from anysize.ops.filters.passes import Launch, Pass, Stage
from anysize.ops.filters.running import run_running
from anysize.ops.filters.running_patches import run_running_patches, running_patch

# How many elements a work item may read for one result, rather than have them stored by an earlier pass.
_MOST_TAPS = 27
# Along one axis, a device reads this many in less time than van Herk's method takes.
_MOST_GPU_TAPS, _MOST_CPU_TAPS = 101, 23
_LEAST_ROW = 64
_MOST_CHANNELS = 4


def run_passes(source: Any, target: Any, whole: Stage) -> None:
    if not whole.passes or not math.prod(target.shape):
        copy(source, target)
        return
    launches = _Grouping(values_of(source), target, whole).launches()
    if len(launches) == 1:
        with apart(source, target) as source:
            launches[0](source, target, None)
        return
    # The last launch reads the input again, for what was missing there.
    with (
        chain(values_of(source)),
        apart(source, target if isinstance(source, Incomplete) else None) as original,
    ):
        source = original
        for launch in launches[:-1]:
            between = laid_out_like(new_temporary, values_of(source), target.shape, whole.kept)
            launch(source, between, None)
            source = between
        launches[-1](source, target, original)


class _Grouping:
    def __init__(self, source: Any, target: Any, whole: Stage) -> None:
        self._is_marked, target = isinstance(target, Incomplete), values_of(target)
        self._target, self._whole = target, whole
        self._itemsize = max(source.dtype.itemsize, target.dtype.itemsize, np.dtype(whole.work).itemsize)
        self._specialises = is_large(target.shape, max(each.size for each in whole.passes))
        self._source = source
        self._is_direct = _reads_whole_windows(whole.passes)

    def launches(self) -> list[Launch]:
        # Patches suit the last axes, so passes are grouped from the end.
        left, found = range(len(self._whole.passes)), list[Launch]()
        while left:
            for count in range(len(left), 0, -1):
                if launches := self._together(self._stage(left[-count:]), is_last=not found):
                    found, left = launches + found, left[:-count]
                    break
        return found

    def _stage(self, numbers: range) -> Stage:
        whole = self._whole
        scale = whole.scale if numbers.start == 0 else 1
        stage = replace(whole, passes=whole.passes[numbers.start : numbers.stop], scale=scale)
        return stage if numbers.stop == len(whole.passes) else replace(stage, divisor=1, full=None)

    def _together(self, stage: Stage, is_last: bool) -> list[Launch]:
        """Empty if these passes are better made apart."""
        if self._specialises and len({each.mode for each in stage.passes}) == 1:
            if launches := self._on_gpu(stage) if hardware.is_gpu() else self._on_cpu(stage):
                return launches
            if self._is_direct and _taps(stage.passes) <= _MOST_TAPS and self._fits(_taps(stage.passes)):
                return [partial(run_direct, stage=stage, unroll=True)]
        return self._alone(stage, is_last) if len(stage.passes) == 1 else []

    def _on_gpu(self, stage: Stage) -> list[Launch]:
        # From the host the link is the limit, and a patch's guarded stores would send the output there too.
        is_wanted = len(stage.passes) == 2 and _taps(stage.passes) > _MOST_TAPS and is_off_host(self._target)
        if not (is_wanted and self._is_direct and _lies_by_rows(self._target, stage)):
            return []
        patch = gpu_patch(self._target.shape, stage)
        return (
            [partial(run_gpu_patches, stage=stage, patch=patch)] if patch and self._fits(patch.reach) else []
        )

    def _on_cpu(self, stage: Stage) -> list[Launch]:
        if stage.passes[0].kind == "sum" and not self._is_direct:
            return self._in_running_patches(stage)
        shape, sizes = self._target.shape, {each.axis: each.size for each in stage.passes}
        axes = choose_axes(self._target, [sizes.get(axis, 1) for axis in range(len(shape))])
        if axes is None or not suits_lines(shape, max(sizes.values())):
            return []
        window = passes_window(tuple((each.kind, each.axis, each.size) for each in stage.passes), len(shape))
        starts = [sum(each.start for each in stage.passes if each.axis == axis) for axis in range(len(shape))]
        # Only the first launch reads the input itself.
        dtype = self._source.dtype if stage.passes[0] is self._whole.passes[0] else np.dtype(stage.kept)
        launch = in_lines(self._source, self._target, dtype, stage, axes, window, starts)
        return [launch] if launch else []

    def _in_running_patches(self, stage: Stage) -> list[Launch]:
        shape, first = self._target.shape, stage.passes[0]
        if len(stage.passes) == 1 and first.axis < len(shape) - 1 and shape[-1] >= _LEAST_ROW:
            # Many rows that are read side by side can evict each other from the cache. Those in a patch do not.
            stage = replace(stage, passes=(first, Pass("sum", len(shape) - 1, first.mode, 0, 1)))
        if len(stage.passes) != 2 or _has_deep_chunks(self._target, stage):
            return []
        patch = running_patch(shape, stage, is_cut((self._source, self._target)))
        return (
            [partial(run_running_patches, stage=stage, patch=patch)]
            if patch and self._fits(patch.reach)
            else []
        )

    def _alone(self, stage: Stage, is_last: bool) -> list[Launch]:
        if self._is_direct:
            unroll = self._specialises and hardware.is_gpu() and _taps(stage.passes) <= _MOST_GPU_TAPS
            return [partial(run_direct, stage=stage, unroll=unroll)]
        if not is_last or (self._target.dtype.type is stage.work and not self._is_marked):
            return [partial(run_running, stage=stage)]
        undivided = replace(stage, divisor=1, full=None)
        return [partial(run_running, stage=undivided), partial(copy, divisor=stage.scaling[1])]

    def _fits(self, elements: int) -> bool:
        return hardware.has_room_for(elements * self._itemsize)


def _reads_whole_windows(passes: Sequence[Pass]) -> bool:
    """For sums this does change the bits, so the limits have no say in it."""
    if passes[0].is_weighted:
        return True
    return max(each.size for each in passes) <= (_MOST_GPU_TAPS if hardware.is_gpu() else _MOST_CPU_TAPS)


def _has_deep_chunks(array: Any, stage: Stage) -> bool:
    """Whether a chunk of a file spans many planes. A box's patches are whole windows, and so end within chunks.

    Tiles of them would leave more chunks half written than memory holds, and each would be encoded many times.
    """
    chunks, axes = getattr(array, "chunks", None) or (), [each.axis for each in stage.passes]
    return math.prod(side for axis, side in enumerate(chunks) if axis not in axes) > _MOST_CHANNELS


def _lies_by_rows(array: Any, stage: Stage) -> bool:
    down, across = (abs(array.strides[each.axis]) for each in stage.passes)
    return bool(across < down)


def _taps(passes: Sequence[Pass]) -> int:
    return math.prod(each.size for each in passes)
