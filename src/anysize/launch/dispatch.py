"""The one way from a request to its report, which every kind of launch takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from anysize.distribute.devices import placement_on
from anysize.indirect.placement import first_job, may_take_passes, run_in_passes
from anysize.job.interpreted import WithoutDevice
from anysize.job.job import Job
from anysize.job.placement import Placement
from anysize.job.request import Request
from anysize.launch.deferral import OPEN, defer
from anysize.plan.tiles import ItemTooLarge
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import current_team

_recorded: ContextVar[list[Report] | None] = ContextVar("anysize reports", default=None)
_ON_ONE_DEVICE, _WITHOUT_DEVICE = Placement(), WithoutDevice()


def launch(request: Request) -> Report:
    """The placement finds the request's job, or prepares one, and executes it."""
    if OPEN and (deferred := defer(request)):  # a fused block runs its launches when it ends
        return deferred
    try:
        return record(placement_for(request).run(request))
    except ItemTooLarge:
        if not may_take_passes(request):
            raise
    return record(run_in_passes(request))


def plan(request: Request) -> Plan:
    """What `launch` would do."""
    try:
        return placement_for(request).plan(request)
    except ItemTooLarge:
        return first_job(request).plan


def job_of(request: Request) -> Job:
    """The job that `launch` would run first."""
    try:
        return placement_for(request).job_for(request)
    except ItemTooLarge:
        return first_job(request)


def placement_for(request: Request) -> Placement:
    if 0 in request.call.grid or request.device.kind == "python":
        return _WITHOUT_DEVICE
    # A resident array is on one device, and the tiles of a fused job depend on their order.
    is_divisible = request.is_chosen and not (request.call.allocations or request.is_fused)
    if is_divisible and (team := current_team()) and request.device is team.devices[0]:
        return placement_on(team, request.call.program, request.call.groups)
    return _ON_ONE_DEVICE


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
