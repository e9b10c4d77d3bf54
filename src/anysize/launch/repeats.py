"""A launch on the very resident arrays of an earlier one, which needs little more than its enqueue."""

import operator
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import outline_of
from anysize.job.execute import report_of_plan
from anysize.job.job import Job
from anysize.report.reports import Report
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.ready import Ready
from anysize.runtime.resident.view import ResidentView

_MOST_REPEATS = 512
_NUMBERS = frozenset(
    {int, float, bool, *(kind for kind in np.sctypeDict.values() if issubclass(kind, np.number))}
)


@dataclass(slots=True)
class _Repeat:
    job: Job
    ready: Ready
    plan_facts: tuple  # the program and the steering scalars
    is_current: Callable[[], bool] | None
    numbers: list[Any]  # as the user last gave them
    packed: bytes


class Repeats:
    """Those of one kernel."""

    def __init__(self) -> None:
        self._known: dict[tuple, _Repeat] = {}

    def run(self, key: list[object], args: tuple, bind: Callable[[], Call], started: float) -> Report | Call:
        """The report, or else the call for the usual way. `key` has the grid, the group and the device."""
        homes, numbers = [], []
        for value in args:
            kind = type(value)
            if isinstance(value, ResidentView) and (home := value._allocation) and not home.is_temporary:
                key.append(value._identity or value._identify())
                homes.append(home)
            elif kind in _NUMBERS:
                key.append(kind)
                numbers.append(value)
            elif value is None or kind is str:
                key.append(value)
            else:
                return bind()
        known = self._known.get(found := tuple(key))
        packed: bytes | None
        # The very objects, since 0.0 equals -0.0.
        if (
            known
            and all(map(operator.is_, numbers, known.numbers))
            and (not known.is_current or known.is_current())
        ):
            call, packed = None, known.packed
        else:
            call = bind()
            packed = _packed(known.job, call, known.plan_facts) if known else None
        if known and packed is not None and _enqueue(known, homes, packed):
            if call:  # a new entry, since another thread may be reading the old one
                self._known[found] = _Repeat(
                    known.job, known.ready, known.plan_facts, call.is_current, numbers, packed
                )
            return report_of_plan(known.job, time.perf_counter() - started)
        call = call or bind()
        call.on_ready = partial(self._keep, found, numbers)
        return call

    def forget(self) -> None:
        self._known = {}

    def _keep(self, key: tuple, numbers: list[Any], call: Call, job: Job, ready: Ready) -> None:
        if len(self._known) >= _MOST_REPEATS:
            del self._known[next(iter(self._known))]
        scalars = outline_of(call.program).all_scalars(call)
        self._known[key] = _Repeat(
            job, ready, _plan_facts(call, scalars), call.is_current, numbers, job.packed_scalars(scalars)
        )


def _plan_facts(call: Call, scalars: list[Number]) -> tuple:
    return call.program, *[scalars[k] for k in outline_of(call.program).steering]


def _packed(job: Job, call: Call, plan_facts: tuple) -> bytes | None:
    """The call's scalars, unless they need another plan."""
    scalars = outline_of(call.program).all_scalars(call)
    return job.packed_scalars(scalars) if _plan_facts(call, scalars) == plan_facts else None


def _enqueue(known: _Repeat, homes: list[Allocation], packed: bytes) -> bool:
    refuse_if_forked()
    with pending.LOCK:
        device = known.job.device
        for home in homes:
            if home.device is not device or home.is_shared:
                return False
        return known.ready.enqueue(homes, packed)
