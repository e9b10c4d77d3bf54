"""The replays that a kernel keeps, by the resident arrays and the kinds of scalar that they were launched on.

A launch that finds one need not even bind its arguments.
"""

import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from anysize.caches import Cache
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import Outline
from anysize.job.job import Job
from anysize.job.request import Request
from anysize.launch.dispatch import launch, record
from anysize.report.reports import Plan, Report
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.replay import Replay, Variation
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.view import ResidentView

_MOST_REPEATS = 512
_NUMBERS = frozenset(
    {int, float, bool, *(kind for kind in np.sctypeDict.values() if issubclass(kind, np.number))}
)


@dataclass(slots=True)
class _Known:
    """A launch that was only enqueued."""

    job: Job
    replay: Replay
    outline: Outline
    call: Call  # without its arrays, but for their shapes

    def scalars(self, grid: Shape, args: tuple, bind: Callable[[], Request]) -> Sequence[Number] | None:
        """For like arguments. None if they give another program."""
        call = self.call
        is_current = not call.is_current or call.is_current()
        if is_current and call.scalars_of and (scalars := call.scalars_of(args)) is not None:
            if not self.outline.derived:
                return scalars
            return self.outline.all_scalars(Call(call.program, grid, call.arrays, scalars))
        request = bind()
        return request.scalars[0] if request.call.program is call.program else None


@dataclass(slots=True)
class Repeat:
    """The latest launch that it served."""

    known: _Known
    grid: Shape
    numbers: Sequence[Any]  # as the user gave them
    steering: tuple[Number, ...]
    packed: bytes
    variation: Variation | None
    plan: Plan

    @staticmethod
    def of(request: Request, job: Job, replay: Replay, numbers: Sequence[Any]) -> "Repeat":
        call, outline = request.call, request.outline
        shapes = [SimpleNamespace(shape=each.shape) for each in call.arrays]
        known = _Known(job, replay, outline, replace(call, arrays=shapes, allocations={}))
        steering = outline.steering_among(request.scalars[0])
        return Repeat(known, call.grid, numbers, steering, job.packed(request.scalars), None, job.plan)

    def is_for(self, grid: Shape, numbers: Sequence[Any]) -> bool:
        # The very objects, since 0.0 equals -0.0.
        if not (grid == self.grid and all(map(operator.is_, numbers, self.numbers))):
            return False
        return not (is_current := self.known.call.is_current) or is_current()

    def changed_to(
        self, grid: Shape, numbers: Sequence[Any], scalars: Sequence[Number] | None
    ) -> "Repeat | None":
        """None if that takes another job."""
        if scalars is None:
            return None
        known, variation, plan = self.known, self.variation, self.plan
        if (steering := known.outline.steering_among(scalars)) != self.steering or grid != self.grid:
            varied = known.job.vary(grid, steering) if known.job.vary else None
            if not varied or (varied[0] and not known.replay.admits(varied[0])):
                return None
            variation, plan = varied
        return Repeat(known, grid, numbers, steering, known.job.packed((scalars,)), variation, plan)


class Repeats:
    def __init__(self) -> None:
        # Each is also kept under its key without the grid, to serve a grid that is new.
        # It is in a list of one, to be replaced without hashing the key again.
        self._known: Cache[tuple, list[Repeat]] = Cache(_MOST_REPEATS)

    def launch(self, key: list[object], args: tuple, bind: Callable[[], Request], started: float) -> Report:
        """`key` has the grid, and then the group and the device."""
        allocations: list[Allocation] = []
        numbers = []
        for value in args:
            kind = type(value)
            if kind in _NUMBERS:
                key.append(kind)
                numbers.append(value)
            elif isinstance(value, ResidentView) and (own := value._allocation) and not own.is_temporary:
                key += value._identity or value._identify(), own.serial
                allocations.append(own)
            elif value is None or kind is str:
                key.append(value)
            else:
                return launch(bind())
        return self.launch_on(key, allocations, numbers, args, bind, started)

    def launch_on(
        self,
        key: list[object],
        allocations: list[Allocation],
        numbers: Sequence[Any],
        args: Any,
        bind: Callable[[], Request],
        started: float,
    ) -> Report:
        """`key` says all about the launch but its `numbers`. It starts with the grid, or with None if that follows."""
        grid: Any = key[0]
        kept = self._known.get(found := tuple(key))
        repeat = (kept or self._known.get(found[1:]) or (None,))[0]
        grid = grid or (repeat and repeat.grid)
        if repeat and not repeat.is_for(grid, numbers):
            repeat = repeat.changed_to(grid, numbers, repeat.known.scalars(grid, args, bind))
            if repeat and kept:
                kept[0] = repeat
            elif repeat:
                self._known.keep(found, [repeat])
        if repeat:
            refuse_if_forked()
            if repeat.known.replay.enqueue(allocations, repeat.packed, repeat.variation):
                return record(Report._of(repeat.plan, time.perf_counter() - started))
        report = launch(request := bind())
        if request.queued and request.is_repeatable:
            self._known.keep(found, [repeat := Repeat.of(request, *request.queued, numbers)])
            if (call := repeat.known.call).scalars_of and call.scalars_of(args) is None:
                call.scalars_of = None  # the program may be for a number's unusual value
            self._known.keep(found[1:], [repeat])
        return report

    def forget(self) -> None:
        self._known.clear()
