"""`tune`: timing a kernel in each legal group, on one tile, without writing to the user's arrays."""

import contextlib
import itertools
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Box, Call, Shape
from anysize.compiler.passes.outline import outline_of
from anysize.job import tuning_records
from anysize.job.cache import forget_jobs
from anysize.job.groups import GroupRefused
from anysize.job.job import Job
from anysize.job.prepare import candidate_groups, first_legal_job, job_with_group
from anysize.job.views import realise
from anysize.plan.problem import size_of, with_span
from anysize.runtime.devices import Device
from anysize.runtime.executor import Execution
from anysize.runtime.storage import store_of
from anysize.runtime.store import slices_of

_SIZES = (32, 64, 128, 256, 512, 1024)
_HEIGHTS = (1, 4, 16)
_TRIAL_SECONDS = 0.02
_TRIALS = 5
# A rival must beat the default by more than timings vary.
_MARGIN = 0.95


def tune(call: Call, current: Job) -> None:
    scalars = outline_of(call.program).all_scalars(call)
    default = first_legal_job(call, scalars, current.device, current.budget, None)
    best, least = default.fixed, seconds_per_item(call, current.device, default.fixed) * _MARGIN
    for group in candidate_groups(call) if call.groups else _usual_groups(call.grid):
        with contextlib.suppress(GroupRefused):
            if group != default.fixed and (seconds := seconds_per_item(call, current.device, group)) < least:
                best, least = group, seconds
    tuning_records.keep(default.step.stage.built.key, call.grid, best)
    forget_jobs()


def _usual_groups(grid: Shape) -> Sequence[Shape]:
    if len(grid) == 1:
        return [(size,) for size in _SIZES if size < 2 * grid[0]]
    shapes = [(height, size // height) for size, height in itertools.product(_SIZES[1:4], _HEIGHTS)]
    fitting = [shape for shape in shapes if all(g < 2 * n for g, n in zip(shape, grid[-2:], strict=True))]
    return [(1,) * (len(grid) - 2) + shape for shape in fitting]


def seconds_per_item(call: Call, device: Device, group: Shape | None) -> float:
    """The kernel's own time, without transfers: the least of a few trials on the middle tile."""
    # A streamed tile is so small that a GPU would spend most of the time starting it.
    scalars = outline_of(call.program).all_scalars(call)
    job = job_with_group(call, scalars, device, device._budget.limits, None, group, may_stream=False)
    return _time(job, call, job.packed([scalars]))


def _time(job: Job, call: Call, scalars: bytes) -> float:
    arrangement = job.arrangement
    tile = arrangement.tiling.tiles[len(arrangement.tiling.tiles) // 2]
    arrays = [realise(view, call.arrays, {}) for view in arrangement.binding.views]
    stores = [
        store_of(_stand_in(array) if window.direct and window.written is not None else array)
        for array, window in zip(arrays, tile.windows, strict=True)
    ]
    execution = Execution(job.device, arrangement.tiling, [], arrangement.problem.layouts, stores, None)
    channel, residence = job.device._driver.channel, execution.residence
    # A kernel that reads its own output is run only once on it: a second run might never end.
    repeatable = not any(f.is_read and f.is_written for f in arrangement.problem.footprints)

    def trial(box: Box, repeats: int) -> float:
        if not repeatable:
            residence.hold({})  # never marked as used, so never written back
            for array, store, window in zip(arrays, stores, tile.windows, strict=True):
                if window.direct and window.written is not None:
                    written = tuple(range(pieces[0][0], pieces[-1][1]) for pieces in window.written)
                    store.write(written, array[slices_of(written)])
        residence.hold(dict(enumerate(tile.windows)))
        started = time.perf_counter()
        for _ in range(repeats):
            job.step.stage.enqueue(channel, tile, box, residence.buffers, scalars)
        job.step.stage.finish(channel)
        return (time.perf_counter() - started) / repeats

    try:
        box = tile.box if job.step.stage.is_quick(size_of(tile.box)) else _middle_part(tile.box, job)
        trial(box, 1)  # drivers finish compiling at the first enqueue
        repeats = min(math.ceil(_TRIAL_SECONDS / trial(box, 1)), 100) if repeatable else 1
        seconds = min(trial(box, repeats) for _ in range(_TRIALS))
    finally:
        channel.abandon()
    return seconds / size_of(box) / math.prod(arrangement.binding.group or ())


def _middle_part(box: Box, job: Job) -> Box:
    """Enough of a long tile to keep the device busy."""
    axis = max(range(len(box)), key=lambda axis: box[axis][1] - box[axis][0])
    low, high = box[axis]
    length = min(
        max(-(-64 * job.step.stage.least_slice * (high - low) // size_of(box)), (high - low) // 16),
        high - low,
    )
    start = low + (high - low - length) // 2
    return with_span(box, axis, (start, start + length))


def _stand_in(array: Any) -> np.ndarray:
    """A copy with the same strides, for a device that would write to the array itself."""
    low, high = np.lib.array_utils.byte_bounds(array)
    copy = np.ndarray(
        array.shape, array.dtype, np.empty(high - low, np.uint8), array.ctypes.data - low, array.strides
    )
    np.copyto(copy, array)
    return copy
