"""Running a job to its end on one device, with less memory if the driver refuses what its own figures allowed."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from anysize.compiler.ir.call import Box
from anysize.errors import DeviceError, TooLargeError
from anysize.job.job import Budget, Job
from anysize.job.replay import enqueue, run_in_place
from anysize.job.request import Request
from anysize.job.resident import ResidentArrays
from anysize.plan.tiles import ItemTooLarge
from anysize.report.reports import Report, merged
from anysize.runtime.borders import WithBorders
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.executor import Execution
from anysize.runtime.resident.heap import TRAFFIC
from anysize.sizes import format_size

_MOST_REFUSALS = 24
# With the least memory that the job can run in, only waiting for the shortage to pass is left.
_MOST_REPEATS = 3
# A driver that gives less than this in all has no room left, and to take a table in parts would not help.
_LEAST_TABLE_BYTES = 2**20


def execute(job: Job, request: Request) -> Report:
    if not request.call.allocations and (report := run_in_place(job, request)):
        return report
    run, before = Run(job, request, request.counter(job)), (TRAFFIC.bytes_in, TRAFFIC.bytes_out)
    run.complete()
    report = run.report()
    # The pieces of resident arrays that came to the device, or made way.
    report.bytes_in += TRAFFIC.bytes_in - before[0]
    report.bytes_out += TRAFFIC.bytes_out - before[1]
    return report


class Run:
    """The attempts at one job. Each after the first takes up the tiles that are left."""

    def __init__(self, job: Job, request: Request, advance: Callable[[int], None] | None) -> None:
        self.job, self.request, self._advance = job, request, advance
        self.reports: list[Report] = []
        self._left: Sequence[Box] | None = None  # once some tiles have landed
        self._for_passes: tuple[Budget, ItemTooLarge] | None = None  # a budget that no single job can meet

    def complete(self) -> None:
        refusals = repeats = 0
        with ResidentArrays(self.job, self.request).claimed():
            while refusal := self._attempt():
                refusals, earlier = refusals + 1, self.job
                self.job = self._next_job(refusal)
                repeats = repeats + 1 if self.job.budget == earlier.budget else 0
                if refusals > _MOST_REFUSALS or repeats > _MOST_REPEATS:
                    raise self.failure(refusal)
        if refusals and self.job.budget != self.job.device._budget.stated:
            self.job.device._budget.learn(self.job.budget)

    def report(self) -> Report:
        """One that was only enqueued has moved nothing, and is not timed."""
        started = self.request.started
        if not self.reports:
            return Report._of(self.job.plan, time.perf_counter() - started)
        if len(self.reports) > 1:
            return merged(self.reports, started, strategy=self.job.plan.strategy)
        report = self.reports[0]
        report._started, report.seconds = started, time.perf_counter() - started
        return report

    def _attempt(self) -> AllocationRefused | None:
        job, request = self.job, self.request
        resident = ResidentArrays(job, request)
        try:
            with resident.placed():
                if not enqueue(job, request, resident):
                    resident.wait()
                    self._execute(resident)
        except AllocationRefused as refusal:
            return refusal
        return None

    def _execute(self, resident: ResidentArrays) -> None:
        job, request, arrangement = self.job, self.request, self.job.arrangement
        if resident.allocations and (report := run_in_place(job, request)):
            return self.reports.append(report)
        stores, tiling = request.stores_for(job), arrangement.tiling
        for k in job.carried:
            windows = [tile.windows[k] for tile in tiling.tiles]
            stores[k] = request.stores[arrangement.views[k]] = WithBorders(stores[k], windows)
        steps = [step.with_scalars(request.scalars) for step in job.steps]
        layouts = arrangement.problem.layouts
        execution = Execution(job.device, tiling, steps, layouts, stores, self._advance, resident.buffers)
        try:
            self.run_tiles(execution)
        except AllocationRefused:
            if (done := execution.done.boxes()) or self._left:
                self._left = [tile.box for tile in tiling.tiles if tile.box not in done]
            raise
        finally:
            self.reports.append(_report_of(job, execution))

    def run_tiles(self, execution: Execution) -> None:
        execution.run(execution.tiling.tiles)

    def _next_job(self, refusal: AllocationRefused) -> Job:
        """Resident arrays go back to the host first. Then the budget is lowered, for as long as it can be."""
        request, budget = self.request, self.job.budget
        budgets = [budget] if request.call.allocations else []
        request.call = replace(request.call, allocations={})
        for each in (*budgets, *_lower_budgets(refusal, budget), budget):
            try:
                return self.prepare(each)
            except TooLargeError as error:
                if isinstance(error, ItemTooLarge) and refusal.held + refusal.requested >= _LEAST_TABLE_BYTES:
                    self._for_passes = each, error
        raise self.failure(refusal)

    def prepare(self, budget: Budget) -> Job:
        return self.request.prepare(self.job.device, budget, self._left)

    def failure(self, refusal: AllocationRefused) -> Exception:
        """Another device may start afresh, or this one in several passes, only if no result has landed."""
        if self._for_passes and self._left is None:
            budget, error = self._for_passes
            self.job.device._budget.learn(budget)
            return error
        return (TooLargeError if self._left is None else DeviceError)(
            f"{self.job.device.name} refused {format_size(refusal.requested)} with {format_size(refusal.held)} in use "
            f"({refusal}), and the launch cannot be cut any smaller.\nFree some of its memory, or use another device."
        )


def _report_of(job: Job, execution: Execution) -> Report:
    problem, ledger, residence = job.arrangement.problem, execution.ledger, execution.residence
    report = Report._of(job.plan, 0)
    report.tiles, report.peak_bytes = len(execution.done), ledger.peak + problem.limits.paged
    report.largest_alloc = max(
        ledger.largest, *(each.pages.piece for each in problem.layouts if each.pages), 0
    )
    report.bytes_in, report.bytes_out = residence.bytes_in, residence.bytes_out
    report._spans = {job.plan.device: execution.spans}
    return report


def _lower_budgets(refusal: AllocationRefused, budget: Budget) -> Iterator[Budget]:
    """Drivers do not say which limit was met: a first buffer that fails was too large, a later one too many."""
    max_alloc, memory = budget
    wanted = refusal.held + refusal.requested
    fewer = (max_alloc, min(memory, wanted) * 3 // 4)
    smaller = (min(max_alloc, refusal.requested) // 2, memory)
    for largest, total in (fewer, smaller) if refusal.held else (smaller, fewer):
        if min(largest, total) > 0 and refusal.requested:
            yield min(largest, total), total
