"""Starting a bound call: on the interpreter, on a device, or not at all if its grid is empty."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields

from anysize.compiler.ir.call import Call
from anysize.compiler.passes.outline import outline_of
from anysize.distribute.devices import launch_on_team
from anysize.errors import TooLargeError
from anysize.job.cache import find_job, job_elsewhere
from anysize.job.execute import run_job, warn_of
from anysize.job.interpreted import interpreted_plan, run_interpreted
from anysize.job.resident_run import launch_resident, spilled
from anysize.launch.deferral import OPEN, current_scope, defer, refuse_overtaking
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import Progress, current_team
from anysize.runtime.devices import Device

_recorded: ContextVar[list[Report] | None] = ContextVar("anysize reports", default=None)


@contextmanager
def recording() -> Iterator[list[Report]]:
    """Collect the report of each launch in the block: for callers of an op, which returns an array."""
    reports: list[Report] = []
    token = _recorded.set(reports)
    try:
        yield reports
    finally:
        _recorded.reset(token)


def record(report: Report) -> Report:
    if (reports := _recorded.get()) is not None:
        reports.append(report)
    return report


def launch(call: Call, device: Device, chosen: bool, progress: Progress | None, started: float) -> Report:
    if OPEN and 0 not in call.grid:
        refuse_overtaking(call.arrays, outline_of(call.program).written)
        if scope := current_scope():
            return defer(scope, call, device, chosen, progress)
    if 0 in call.grid or device._hardware is None:
        return record(_launch_without_device(call, device, progress, started))
    if call.homes:
        return record(launch_resident(call, device, chosen, progress, started))
    if chosen and (team := current_team()) and device is team.devices[0]:
        return record(launch_on_team(team, call, progress, started))
    outline = outline_of(call.program)
    scalars = outline.all_scalars(call)
    job = find_job(call, outline, scalars, device, chosen)
    try:
        return record(run_job(warn_of(job) if job.warnings else job, call, scalars, progress, started))
    except TooLargeError as error:  # the driver gave less than it promised, and nothing has run
        if chosen:
            raise
        job = warn_of(job_elsewhere(call, scalars, job.device, error))
        return record(run_job(job, call, scalars, progress, started))


def plan_without_device(call: Call, device: Device) -> Plan:
    if 0 in call.grid:
        return Plan(device.name, "whole", 0, (1,) * len(call.grid), 0, 0, 0, 0, ["the grid is empty"].copy)
    return interpreted_plan(call, outline_of(call.program).all_scalars(call))


def _launch_without_device(call: Call, device: Device, progress: Progress | None, started: float) -> Report:
    plan = plan_without_device(call, device)
    if plan.tiles:
        run_interpreted(spilled(call))
    if progress:
        progress(math.prod(call.grid), math.prod(call.grid))
    figures = {field.name: getattr(plan, field.name) for field in fields(plan)}
    return Report(**figures, seconds=time.perf_counter() - started, _started=started)
