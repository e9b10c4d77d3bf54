"""Running a job to its end, with less memory if the driver refuses what its own figures allowed."""

import math
import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from anysize.compiler.ir.call import Box, Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.binding import View
from anysize.errors import DeviceError, TooLargeError
from anysize.job.job import Job, make_job
from anysize.job.placing import Placing
from anysize.job.views import realise
from anysize.report.reports import Plan, Report
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.choice import Progress
from anysize.runtime.executor import Execution
from anysize.runtime.opencl.stage import Step
from anysize.runtime.storage import storage_of
from anysize.sizes import format_size

MOST_REFUSALS = 24
# With the least memory that the launch can run in, only waiting for the shortage to pass is left.
_MOST_REPEATS = 3
PACKAGE = os.path.dirname(os.path.dirname(__file__))


def warn_of(job: Job) -> Job:
    warn(job.warnings)
    return job


def warn(messages: Iterable[str]) -> None:
    """At the user's line."""
    for message in messages:
        frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
        level = next((n for n, (frame, _) in frames if not frame.f_code.co_filename.startswith(PACKAGE)), 1)
        warnings.warn(message, RuntimeWarning, stacklevel=level)


def run_job(
    job: Job,
    call: Call,
    scalars: list[Number],
    progress: Progress | None,
    started: float,
    placing: Placing | None = None,
    snapshots: dict[View, Any] | None = None,
) -> Report:
    """`snapshots` has those that were taken before another device began the launch, and gets any new ones."""
    if (
        job.shortcut
        and not progress
        and job.shortcut.run(job.stage, call.arrays, job.packed_scalars(scalars))
    ):
        return report_of_plan(job, time.perf_counter() - started, started)
    run = _Run(job, call, scalars, progress, {} if snapshots is None else snapshots)
    try:
        run.attempt(placing)
    except AllocationRefused as refusal:
        if placing:
            placing.spill(run.snapshots)
        run.recover(refusal)
    return report_of(run.job.plan, run.executions, started)


def report_of_plan(job: Job, seconds: float, started: float = 0.0) -> Report:
    """For a launch that went as planned, and copied nothing. One that was only queued has no `started`."""
    plan = job.plan
    return Report(
        plan.device,
        plan.strategy,
        plan.tiles,
        plan.group,
        plan.peak_bytes,
        plan.largest_alloc,
        0,
        0,
        plan._explain,
        seconds,
        started,
    )


def report_of(plan: Plan, executions: list[Execution], started: float) -> Report:
    pieces = [layout.pages.piece for layout in executions[0].residence.layouts if layout.pages]
    paged = plan.peak_bytes - executions[0].tiling.peak_bytes if pieces and len(executions) == 1 else 0
    return Report(
        plan.device,
        plan.strategy,
        sum(len(each.done) for each in executions),
        plan.group,
        max(each.ledger.peak for each in executions) + paged,
        max(*pieces, *(each.ledger.largest for each in executions), 0),
        sum(each.residence.bytes_in for each in executions),
        sum(each.residence.bytes_out for each in executions),
        plan._explain,
        time.perf_counter() - started,
        started,
        {plan.device: [span for each in executions for span in each.spans]},
    )


def counter(progress: Progress, items: int, units: int) -> Callable[[int], None]:
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done * items // units, items)

    return advance


class _Run:
    """The attempts at one launch. Each after the first takes up the tiles that are left."""

    def __init__(
        self,
        job: Job,
        call: Call,
        scalars: list[Number],
        progress: Progress | None,
        snapshots: dict[View, Any],
    ) -> None:
        self.job, self._call, self._scalars = job, replace(call, homes={}), scalars
        self.snapshots = snapshots
        self.executions: list[Execution] = []
        units = math.prod(job.compiled.arrangement.binding.setting.units)
        self._advance = progress and counter(progress, math.prod(call.grid), units)

    def attempt(self, placing: Placing | None = None) -> None:
        job, arrangement = self.job, self.job.compiled.arrangement
        layouts = arrangement.problem.layouts
        # The host's copy of an array that is on the GPU is never read, so it needs no snapshot.
        views = [
            replace(view, copied=None) if layout.pages else view
            for view, layout in zip(arrangement.binding.views, layouts, strict=True)
        ]
        storages = [storage_of(realise(view, self._call.arrays, self.snapshots)) for view in views]
        steps = [Step(job.stage, job.packed_scalars(self._scalars))]
        paged = placing.buffers if placing else None
        self.executions.append(
            Execution(job.device, arrangement.tiling, steps, layouts, storages, self._advance, paged)
        )
        self.executions[-1].run()

    def recover(self, refusal: AllocationRefused) -> None:
        """Plan the tiles that have not run again, under a lower budget, until they have all run."""
        repeats, device = 0, self.job.device
        while len(self.executions) <= MOST_REFUSALS and repeats < _MOST_REPEATS:
            smaller = self._smaller_job(refusal)
            repeats = 0 if smaller else repeats + 1
            self.job = smaller or self._job_for_the_rest(self.job.budget)
            try:
                self.attempt()
            except AllocationRefused as again:
                refusal = again
            else:
                if self.job.budget != device._budget.stated:
                    device._budget.learn(self.job.budget)
                return
        message = (
            f"{device.name} refused {format_size(refusal.requested)} with {format_size(refusal.held)} in use "
            f"({refusal}), and the launch cannot be cut any smaller.\nFree some of its memory, or use another device."
        )
        raise (DeviceError if self._has_landed else TooLargeError)(message)

    @property
    def _has_landed(self) -> bool:
        return any(execution.done for execution in self.executions)

    def _job_for_the_rest(self, budget: tuple[int, int]) -> Job:
        last = self.executions[-1]
        done = {tile.box for tile in last.done}
        left: list[Box] = [tile.box for tile in last.tiling.tiles if tile.box not in done]
        return make_job(
            self._call, self._scalars, self.job.device, budget, left if self._has_landed else None
        )

    def _smaller_job(self, refusal: AllocationRefused) -> Job | None:
        for budget in lower_budgets(refusal, self.job.budget):
            with suppress(TooLargeError):
                return self._job_for_the_rest(budget)
        return None


def lower_budgets(refusal: AllocationRefused, budget: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """Drivers do not say which limit was met: a first buffer that fails was too large, a later one too many."""
    max_alloc, memory = budget
    wanted = refusal.held + refusal.requested
    fewer = (max_alloc, min(memory, wanted) * 3 // 4)
    smaller = (min(max_alloc, refusal.requested) // 2, memory)
    for largest, total in (fewer, smaller) if refusal.held else (smaller, fewer):
        if min(largest, total) > 0 and refusal.requested:
            yield min(largest, total), total
