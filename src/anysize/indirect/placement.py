"""Running a request as the sequence of calls that it becomes, once no device can run it as it is."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from anysize.compiler.ir.call import Extremes, Shape
from anysize.compiler.passes.outline import outline_of
from anysize.indirect.lowering import key_of
from anysize.indirect.remembering import remembered
from anysize.indirect.sequence import Pass, Sequencer
from anysize.job.groups import with_first_legal
from anysize.job.job import Job
from anysize.job.placement import Placement
from anysize.job.prepare import candidate_groups
from anysize.job.request import Request
from anysize.job.resident import without_resident_arrays
from anysize.plan.tiles import ItemTooLarge
from anysize.report.reports import Plan, Report, merged
from anysize.runtime.choice import Progress
from anysize.runtime.storage import store_of

_Result = TypeVar("_Result")
_Plan = TypeVar("_Plan", bound=Plan)


class _Inspecting(Placement):
    """On one device, with the job of an earlier launch only if this one's data would lead to the same."""

    def job_for(self, request: Request) -> Job:
        call, prepare = request.call, super().job_for
        if not (inspection := call.inspection) or request.errors:
            return prepare(request)

        def job(extremes: Sequence[Extremes]) -> Job:
            recorded = replace(call, inspection=replace(inspection, extremes=extremes))
            return prepare(Request(recorded, request.device, True))

        return remembered((key_of(call, request.device), inspection.arrays, Job), inspection.extremes, job)


_ON_ONE_DEVICE = _Inspecting()


def run_in_passes(request: Request) -> Report:
    def run(sequencer: Sequencer, passes: Iterator[Pass]) -> Report:
        items, done, report = math.prod(request.call.grid), 0.0, None
        for call, share in passes:
            if sequencer.has_passes:
                _pause_journals(request)
            progress = request.progress and _part_of(request.progress, items, done, share)
            budget = request.device._budget.limits
            try:
                latest = _ON_ONE_DEVICE.run(Request(call, request.device, True, progress))
            except ItemTooLarge:
                if report or request.device._budget.limits == budget:
                    raise
                return run_in_passes(request)  # the driver refused the very first part, so take smaller ones
            report = merged([report, latest] if report else [latest], request.started)
            done += share
        assert report
        if request.progress:
            request.progress(items, items)
        return _explained(report, sequencer)

    return _with_first_legal_group(request, run)


def first_job(request: Request) -> Job:
    """That of the first pass, with a plan that tells of the others. Those depend on what it finds."""

    def job(sequencer: Sequencer, passes: Iterator[Pass]) -> Job:
        first = _ON_ONE_DEVICE.job_for(Request(next(passes).call, request.device, True))
        return replace(first, plan=_explained(first.plan, sequencer))

    return _with_first_legal_group(request, job)


def _with_first_legal_group(
    request: Request, action: Callable[[Sequencer, Iterator[Pass]], _Result]
) -> _Result:
    # What the user states of the footprints has not been enough, and the data will tell more.
    call = replace(without_resident_arrays(request.call), stated=None)

    def attempt(group: Shape | None) -> _Result:
        sequencer = Sequencer(request.device, group)
        return action(sequencer, sequencer.passes(call))

    return with_first_legal(
        candidate_groups(call) if outline_of(call.program).group_user else [None], attempt
    )


def _explained(plan: _Plan, sequencer: Sequencer) -> _Plan:
    notes, explain = list(sequencer.notes), plan._explain
    strategy = "passes" if sequencer.has_passes else plan.strategy
    return replace(plan, strategy=strategy, _explain=lambda: [*notes, *explain()])


def _part_of(progress: Progress, items: int, before: float, share: float) -> Progress:
    return lambda done, total: progress(min(int((before + share * done / total) * items), items), items)


def _pause_journals(request: Request) -> None:
    """A part of a file that one pass has written is not finished."""
    for array in request.call.arrays:
        if journal := store_of(array).root.journal:
            journal.pause()
