"""Which jobs need nothing of the host between their enqueues, and so can be replayed without the executor."""

import ctypes
import time
from collections.abc import Sequence

import numpy as np

from anysize.job.job import Job
from anysize.job.request import Request
from anysize.job.resident import ResidentArrays
from anysize.job.views import realise
from anysize.plan.problem import size_of
from anysize.plan.windows import Window
from anysize.report.reports import Report
from anysize.runtime.opencl.drivers import DriverError
from anysize.runtime.replay import Replay, Source, Table, wrapped
from anysize.runtime.storage import pack, store_of

_MOST_TABLE_BYTES = 2**16


def run_in_place(job: Job, request: Request) -> Report | None:
    """For one small tile in the host's memory, which it waits for. None, with nothing done, for any other job."""
    if not job.is_in_place or request.progress:
        return None
    arrays, arrangement, last = request.call.arrays, job.arrangement, job.last_replay
    addresses = [arrays[view.argument].ctypes.data for view in arrangement.binding.views]
    # PoCL spends a command on each new buffer. These own no memory, so they can wait for the same addresses.
    if last is None or last[0] != addresses:
        tiling = arrangement.tiling
        try:
            sources = [
                wrapped(job.device, tiling, k, addresses[k], each)
                for k, each in enumerate(tiling.tiles[0].windows)
            ]
        except (DriverError, MemoryError):
            return None
        last = job.last_replay = addresses, Replay(job.device, job.step.stage, tiling, [sources], {})
    if not last[1].run(job.packed(request.scalars)):
        return None
    return Report._of(job.plan, time.perf_counter() - request.started, request.started)


def enqueue(job: Job, request: Request, resident: ResidentArrays) -> bool:
    """For resident arrays, which nothing waits for. False, with nothing done, if the host has a part in the job."""
    if (
        not resident.allocations
        or request.progress
        or request.is_fused
        or not _needs_no_host(job, request, resident)
    ):
        return False
    tiling = job.arrangement.tiling
    by_array = [_sources(job, request, resident, k) for k in range(len(job.arrangement.views))]
    by_tile = [[own[number] for own in by_array] for number in range(len(tiling.tiles))]
    replay = Replay(
        job.device, job.step.stage, tiling, by_tile, resident.written_pieces(), _addresses(job, request)
    )
    is_enqueued = replay.enqueue(
        request.call.allocations.values(), job.packed(request.scalars), is_claimant=True
    )
    if is_enqueued and not (job.warnings or resident.snapshots or request.call.stated):
        request.queued = job, replay
    return is_enqueued


def _addresses(job: Job, request: Request) -> list[int]:
    """Of arrays that are each one buffer in the host's memory, if all are."""
    arrangement, arrays = job.arrangement, request.call.arrays
    if job.device.staged or arrangement.tiling.strategy == "segmented" or not job.vary:
        return []
    return [arrays[view.argument].ctypes.data + view.offset for view in arrangement.views]


def _needs_no_host(job: Job, request: Request, resident: ResidentArrays) -> bool:
    """Whether every result stays on the device, and nothing has to be fed to it while it runs."""
    arrangement, stage = job.arrangement, job.step.stage
    is_sliced = not all(stage.is_quick(size_of(tile.box)) for tile in arrangement.tiling.extremes)
    if is_sliced and job.device._capabilities.has_watchdog:
        return False
    return all(
        _stays_on_device(job, k) if k in resident.allocations else _is_table(job, request, k)
        for k in range(len(arrangement.views))
    )


def _windows(job: Job, k: int) -> list[Window]:
    return [tile.windows[k] for tile in job.arrangement.tiling.tiles]


def _stays_on_device(job: Job, k: int) -> bool:
    view = job.arrangement.views[k]
    return bool(job.arrangement.problem.layouts[k].pages) or (
        job.device._capabilities.computes_in_place
        and not (view.snapshot or view.copied is not None)
        and all(window.direct or window.region is None for window in _windows(job, k))
    )


def _is_table(job: Job, request: Request, k: int) -> bool:
    (first, *others), view = _windows(job, k), job.arrangement.views[k]
    return (
        not (job.arrangement.problem.footprints[k].is_written or view.snapshot or view.copied)
        and isinstance(request.call.arrays[view.argument], np.ndarray)
        and first.nbytes <= min(_MOST_TABLE_BYTES, job.device.max_alloc)
        and all(window == first for window in others)
    )


def _sources(job: Job, request: Request, resident: ResidentArrays, k: int) -> Sequence[Sequence[Source]]:
    """The buffers of one array, for each tile."""
    arrangement, windows = job.arrangement, _windows(job, k)
    layout, window = arrangement.problem.layouts[k], windows[0]
    if layout.pages:
        return [resident.pieces(k, each) for each in windows]
    store = store_of(realise(arrangement.views[k], request.call.arrays, {}))
    if k in resident.allocations:
        return [wrapped(job.device, arrangement.tiling, k, store.location or 0, each) for each in windows]
    if window.region is None:
        return [[]] * len(windows)
    if window.direct:
        contents = ctypes.string_at((store.location or 0) + window.start, window.nbytes)
    else:
        pack(store, layout, window.region, memory := np.zeros(window.nbytes, np.uint8))
        contents = memory.tobytes()
    return [[job.tables.setdefault(k, Table()).holding(job.device, contents)]] * len(windows)
