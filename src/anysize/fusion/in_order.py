"""Running a block's launches one after another, in no more of the host's time than they would take outside it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from anysize.compiler.passes.outline import outline_of
from anysize.job.job import Job
from anysize.job.request import Request
from anysize.launch.deferral import Recorded
from anysize.launch.dispatch import is_recording, launch, record
from anysize.report.reports import Report
from anysize.runtime.replay import Arguments, Replay

_MOST_QUEUED = 512
_BATCH = 256  # launches that are enqueued under one lock


@dataclass(slots=True)
class _Queued:
    """A launch on resident arrays, which was only enqueued and so can be again."""

    job: Job
    replay: Replay
    report: Report
    packed: bytes

    def arguments(self, launch: Recorded) -> Arguments:
        """The replay sets no argument anew if it is given the very same bytes."""
        last, packed = self.packed, self.job.packed([launch.scalars])
        self.packed = packed = last if packed == last else packed
        return launch.call.allocations.values(), packed


_queued: dict[Hashable, _Queued] = {}


def run_in_order(launches: Sequence[Recorded]) -> list[Report]:
    reports: list[Report] = []
    by_call: dict[int, _Queued | None] = {}
    for start in range(0, len(launches), _BATCH):
        batch = launches[start : start + _BATCH]
        distinct = dict(zip(map(id, batch), batch, strict=True))
        for each in distinct.values():
            if id(each.call) not in by_call:
                by_call[id(each.call)] = _queued.get(_key(each))
        done = _enqueue_together(
            batch, {key: (each, by_call[id(each.call)]) for key, each in distinct.items()}
        )
        reports += done
        for each in batch[len(done) :]:
            if (queued := by_call[id(each.call)]) and queued.replay.enqueue(*queued.arguments(each)):
                reports.append(record(queued.report))
            else:
                report, by_call[id(each.call)] = each.context.run(_launch, each)
                reports.append(report)
    return reports


def _enqueue_together(
    launches: Sequence[Recorded], distinct: dict[int, tuple[Recorded, _Queued | None]]
) -> list[Report]:
    """Gives a report for each that was enqueued. None is, unless each has a replay with its arguments set."""
    if is_recording():  # which wants to be told of each
        return []
    found, given = {}, {}
    for key, (each, queued) in distinct.items():
        if not queued or queued.replay in given:
            return []
        found[key], given[queued.replay] = queued, queued.arguments(each)
    turns = [found[id(each)] for each in launches]
    count = Replay.enqueue_in_turn([each.replay for each in turns], given)
    return [each.report for each in turns[:count]]


def _launch(each: Recorded) -> tuple[Report, _Queued | None]:
    call, own = each.call, each.scalars[: len(each.call.scalars)]
    request = Request(call, each.device, each.chosen, each.progress)
    request.scalars = (each.scalars,)
    request.call = replace(call, scalars=own) if own else call
    report = launch(request)
    if not (request.queued and (key := _key(each))):
        return report, None
    if len(_queued) >= _MOST_QUEUED:
        _queued.clear()
    job, replay = request.queued
    queued = _queued[key] = _Queued(job, replay, report, job.packed(request.scalars))
    return report, queued


def _key(each: Recorded) -> Hashable | None:
    """Equal for the launches, in any block, that one replay serves. None if the host has a part in it."""
    call = each.call
    if each.progress or len(call.allocations) < len(call.arrays):
        return None
    arrays = [
        (call.allocations[k].serial, array.ctypes.data, array.shape, array.strides, array.flags.writeable)
        for k, array in enumerate(call.arrays)
    ]
    steering = [each.scalars[k] for k in outline_of(call.program).steering]
    return call.program, each.device, call.grid, call.groups, *steering, *arrays
