"""The one way from a request to its report, which every kind of launch takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from anysize.distribute.devices import placement_on
from anysize.indirect.placement import first_job, run_in_passes
from anysize.job.interpreted import WithoutDevice
from anysize.job.job import Job
from anysize.job.placement import Placement
from anysize.job.request import Request
from anysize.launch.deferral import OPEN, defer
from anysize.plan.tiles import ItemTooLarge
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import current_team
from anysize.runtime.store import own_store

_recorded: ContextVar[list[Report] | None] = ContextVar("anysize reports", default=None)
_ON_ONE_DEVICE, _WITHOUT_DEVICE = Placement(), WithoutDevice()


def launch(request: Request) -> Report:
    """The placement finds the request's job, or prepares one, and executes it."""
    placement = placement_for(request)
    if OPEN and not placement.is_remote and (deferred := defer(request)):  # it runs when the fused block ends
        return deferred
    try:
        return record(placement.run(request))
    except ItemTooLarge:
        if (
            request.is_fused or placement.is_remote
        ):  # it falls apart into launches, which take passes themselves
            raise
    return record(run_in_passes(request))


def plan(request: Request) -> Plan:
    """What `launch` would do in this process."""
    try:
        return local_placement(request).plan(request)
    except ItemTooLarge:
        return first_job(request).plan


def job_of(request: Request) -> Job:
    """The job that `launch` would run first."""
    try:
        return local_placement(request).job_for(request)
    except ItemTooLarge:
        return first_job(request)


def placement_for(request: Request) -> Placement:
    """An array that lies on a cluster may take the launch there."""
    for array in () if request.is_fused else request.call.arrays:
        store = None if type(array) is np.ndarray else own_store(array)
        if store and (placement := store.root.placement(request.call)):
            return placement  # type: ignore[no-any-return]
    return local_placement(request)


def local_placement(request: Request) -> Placement:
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


def is_recording() -> bool:
    return _recorded.get() is not None


def record(report: Report) -> Report:
    if (reports := _recorded.get()) is not None:
        reports.append(report)
    return report
