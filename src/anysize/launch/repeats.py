"""The replays that a kernel keeps, by the resident arrays and the kinds of scalar that they were launched on.

A launch that finds one need not even bind its arguments.
"""

import operator
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize.job.job import Job
from anysize.job.request import Request
from anysize.launch.dispatch import launch, record
from anysize.report.reports import Report
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.replay import Replay
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.view import ResidentView

_MOST_REPEATS = 512
_NUMBERS = frozenset(
    {int, float, bool, *(kind for kind in np.sctypeDict.values() if issubclass(kind, np.number))}
)


@dataclass(slots=True)
class _Repeat:
    job: Job
    replay: Replay
    plan_facts: tuple  # the program and the steering scalars
    is_current: Callable[[], bool] | None
    numbers: list[Any]  # as the user last gave them
    packed: bytes


class Repeats:
    def __init__(self) -> None:
        self._known: dict[tuple, _Repeat] = {}

    def launch(self, key: list[object], args: tuple, bind: Callable[[], Request], started: float) -> Report:
        """`key` has the grid, the group and the device."""
        allocations: list[Allocation] = []
        numbers = []
        for value in args:
            kind = type(value)
            if kind in _NUMBERS:
                key.append(kind)
                numbers.append(value)
            elif isinstance(value, ResidentView) and (own := value._allocation) and not own.is_temporary:
                key.append(value._identity or value._identify())
                allocations.append(own)
            elif value is None or kind is str:
                key.append(value)
            else:
                return launch(bind())
        known, request = self._known.get(found := tuple(key)), None
        # The very objects, since 0.0 equals -0.0.
        if known and not (
            all(map(operator.is_, numbers, known.numbers)) and (not known.is_current or known.is_current())
        ):
            request = bind()
            is_same_plan = _plan_facts(request) == known.plan_facts
            known = self._keep(found, known.job, known.replay, request, numbers) if is_same_plan else None
        if known:
            refuse_if_forked()
            if known.replay.enqueue(allocations, known.packed):
                return record(Report._of(known.job.plan, time.perf_counter() - started))
        report = launch(request := request or bind())
        if request.queued:
            if len(self._known) >= _MOST_REPEATS:
                self._known.pop(next(iter(self._known)), None)
            self._keep(found, *request.queued, request, numbers)
        return report

    def forget(self) -> None:
        self._known = {}

    def _keep(self, key: tuple, job: Job, replay: Replay, request: Request, numbers: list[Any]) -> _Repeat:
        packed = job.packed(request.scalars)
        known = self._known[key] = _Repeat(
            job, replay, _plan_facts(request), request.call.is_current, numbers, packed
        )
        return known


def _plan_facts(request: Request) -> tuple:
    return request.call.program, *[request.scalars[0][k] for k in request.outline.steering]
