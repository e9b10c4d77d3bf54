"""Running a job to its end, with less memory if the driver refuses what its own figures allowed."""

import math
import time
from collections.abc import Callable
from typing import Any

from anysize.errors import DeviceError, TooLargeError
from anysize.ir.call import Box, Call
from anysize.ir.types import Number
from anysize.launch.job import Job, make_job
from anysize.launch.report import Report
from anysize.launch.views import View, realise
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.choice import Progress
from anysize.runtime.executor import Execution
from anysize.runtime.stage import Step
from anysize.runtime.storage import Storage, storage_of
from anysize.sizes import format_size

_MOST_REFUSALS = 24
# With the least memory that the launch can run in, only waiting for the shortage to pass is left.
_MOST_REPEATS = 3


def run_job(job: Job, call: Call, scalars: list[Number], progress: Progress | None, started: float) -> Report:
    if (
        job.shortcut
        and not progress
        and job.shortcut.run(job.stage, call.arrays, job.packed_scalars(scalars))
    ):
        plan, seconds = job.plan, time.perf_counter() - started
        return Report(
            plan.device,
            plan.strategy,
            1,
            plan.group,
            plan.peak_bytes,
            plan.largest_alloc,
            0,
            0,
            plan._explain,
            seconds,
        )
    arrangement = job.compiled.arrangement
    snapshots: dict[View, Any] = {}
    storages = _storages(job, call, snapshots)
    advance = progress and _counter(
        progress, math.prod(call.grid), math.prod(arrangement.binding.setting.units)
    )
    execution = _execution(job, scalars, storages, advance)
    try:
        execution.run()
    except AllocationRefused as refusal:
        return _recover(refusal, job, execution, call, scalars, snapshots, advance, started)
    return _report(job, [execution], started)


def _storages(job: Job, call: Call, snapshots: dict[View, Any]) -> list[Storage]:
    views = job.compiled.arrangement.binding.views
    return [storage_of(realise(view, call.arrays, snapshots)) for view in views]


def _execution(
    job: Job, scalars: list[Number], storages: list[Storage], advance: Callable[[int], None] | None
) -> Execution:
    arrangement = job.compiled.arrangement
    steps = [Step(job.stage, job.packed_scalars(scalars))]
    return Execution(job.device, arrangement.tiling, steps, arrangement.problem.layouts, storages, advance)


def _report(job: Job, executions: list[Execution], started: float) -> Report:
    tiles = peak = largest = bytes_in = bytes_out = 0
    for execution in executions:
        tiles += len(execution.done)
        peak, largest = max(peak, execution.ledger.peak), max(largest, execution.ledger.largest)
        bytes_in += execution.residence.bytes_in
        bytes_out += execution.residence.bytes_out
    plan, seconds = job.plan, time.perf_counter() - started
    return Report(
        plan.device,
        plan.strategy,
        tiles,
        plan.group,
        peak,
        largest,
        bytes_in,
        bytes_out,
        plan._explain,
        seconds,
    )


def _counter(progress: Progress, items: int, units: int) -> Callable[[int], None]:
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done * items // units, items)

    return advance


def _recover(
    refusal: AllocationRefused,
    job: Job,
    execution: Execution,
    call: Call,
    scalars: list[Number],
    snapshots: dict[View, Any],
    advance: Callable[[int], None] | None,
    started: float,
) -> Report:
    """Plan the tiles that have not run again, under a lower budget, until they have all run."""
    executions, repeats = [execution], 0
    while len(executions) <= _MOST_REFUSALS and repeats < _MOST_REPEATS:
        done = {tile.box for tile in executions[-1].done}
        left = [tile.box for tile in job.compiled.arrangement.tiling.tiles if tile.box not in done]
        is_untouched = not any(earlier.done for earlier in executions)
        smaller = _smaller_job(refusal, job, call, scalars, None if is_untouched else left)
        repeats = 0 if smaller else repeats + 1
        job = smaller or (job if is_untouched else make_job(call, scalars, job.device, job.budget, left))
        storages = _storages(job, call, snapshots)
        executions.append(_execution(job, scalars, storages, advance))
        try:
            executions[-1].run()
        except AllocationRefused as again:
            refusal = again
        else:
            if job.budget != job.device._budget.stated:
                job.device._budget.learn(job.budget)
            return _report(job, executions, started)
    message = (
        f"{job.device.name} refused {format_size(refusal.requested)} with {format_size(refusal.held)} in use "
        f"({refusal}), and the launch cannot be cut any smaller.\nFree some of its memory, or use another device."
    )
    raise (DeviceError if any(earlier.done for earlier in executions) else TooLargeError)(message)


def _smaller_job(
    refusal: AllocationRefused, job: Job, call: Call, scalars: list[Number], left: list[Box] | None
) -> Job | None:
    """Drivers do not say which limit was met: a first buffer that fails was too large, a later one too many."""
    max_alloc, memory = job.budget
    wanted = refusal.held + refusal.requested
    fewer = (max_alloc, min(memory, wanted) * 3 // 4)
    smaller = (min(max_alloc, refusal.requested) // 2, memory)
    for largest, total in (fewer, smaller) if refusal.held else (smaller, fewer):
        if min(largest, total) > 0 and refusal.requested:
            try:
                return make_job(call, scalars, job.device, (min(largest, total), total), left)
            except TooLargeError:
                continue
    return None
