"""Deciding, for each launch on a team, whether to share it, and otherwise which device runs it."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Program
from anysize.distribute.devices.failures import is_failure, reason_of
from anysize.distribute.devices.partition import Partition
from anysize.distribute.devices.timings import LEAST_SECONDS, Timings
from anysize.distribute.devices.together import run_together
from anysize.errors import DeviceError, Error, TooLargeError
from anysize.job.cache import find_job
from anysize.job.job import Job
from anysize.job.placement import Placement, keep_group
from anysize.job.request import Request
from anysize.report.reports import Report, Share
from anysize.runtime.devices import Device
from anysize.runtime.opencl.stage import Stage
from anysize.runtime.team import Team
from anysize.warning import warn

# Fewer statements than this take about as long as it takes to wake a thread for each device.
_LEAST_SHARED_WORK = 2**21
# A GPU may need a second for this many on each compute unit, or to copy this many bytes.
_LONG_WORK, _LONG_BYTES = 2**37, 2**33
_STATEMENTS_PER_TRIP = 16
_MOST_CASES = 32
_TOO_SMALL = "the launch is too small to share"


@dataclass(slots=True)
class _Case:
    """What is kept for launches that have the same job."""

    work: int  # roughly, in statements
    is_tiny: bool
    # Set while the launch is so short that even deciding whether to share it would show.
    lone_shares: Mapping[str, Share] | None
    partition: Partition | None = None
    budgets: tuple = ()  # those that the partition was planned for


@lru_cache(maxsize=256)
def placement_on(team: Team, program: Program, groups: tuple[Shape, ...]) -> Placement:
    return _OnTeam(team, list(team.ranked))


@dataclass(eq=False)
class _OnTeam(Placement):
    """For the launches of one program, from which it learns."""

    team: Team
    devices: list[Device]  # best first, but for those that could not prepare the program
    unable: dict[Device, str] = field(default_factory=dict)
    cases: dict[Stage, _Case] = field(default_factory=dict)
    timings: dict[tuple, Timings] = field(default_factory=dict)
    excusable = (TooLargeError, DeviceError)

    def run(self, request: Request) -> Report:
        job = self.job_for(request)
        if request.errors:
            self._demote(request.errors)
        for message in job.warnings:
            warn(message, RuntimeWarning)
        case = self.cases.get(job.step.stage) or self._new_case(job)
        if shares := case.lone_shares:
            report = self._alone(job, request, _TOO_SMALL, usual=shares)
            if report.seconds > LEAST_SECONDS and not case.is_tiny:
                case.lone_shares = None
        elif request.call.boxes:
            report = self._alone(job, request, "the launch is one part of a larger one")
        else:
            report = self._the_faster_way(job, request, case)
        if request.errors:
            for message in self._failures(request):
                warn(message, RuntimeWarning)
        return report

    def next_device(self, request: Request) -> Device | None:
        for device in self.devices:
            if device not in request.errors:
                return device
        return None

    def chief_error(self, request: Request) -> Error:
        return next(filter(is_failure, request.errors.values()), super().chief_error(request))

    def warnings(self, job: Job, request: Request) -> Iterable[str]:
        return ()  # `run` gives them once, however many devices take part

    def _failures(self, request: Request) -> Iterator[str]:
        name = request.call.program.name
        for device, error in request.errors.items():
            if is_failure(error):
                yield f"'{name}' was finished without {self.team.names[device]}: {reason_of(error)}"

    def _demote(self, errors: Mapping[Device, Error]) -> None:
        self.unable |= {
            device: reason_of(each) for device, each in errors.items() if isinstance(each, DeviceError)
        }
        self.devices = sorted(self.devices, key=self.unable.__contains__)

    def _new_case(self, job: Job) -> _Case:
        each = job.step.compiled.work or _STATEMENTS_PER_TRIP * job.arrangement.findings.notes.most_trips
        work = math.prod(job.arrangement.binding.grid) * each
        is_tiny = work < _LEAST_SHARED_WORK and job.plan.tiles == 1
        shares = self._lone_shares(job.device, 1, self.unable, _TOO_SMALL)
        if len(self.cases) >= _MOST_CASES:
            self.cases = dict(list(self.cases.items())[_MOST_CASES // 2 :])
        case = self.cases[job.step.stage] = _Case(work, is_tiny, shares if is_tiny else None)
        return case

    def _the_faster_way(self, job: Job, request: Request, case: _Case) -> Report:
        items, leader = math.prod(request.call.grid), job.device
        kind = leader, items.bit_length(), case.work.bit_length()
        timings = self.timings.get(kind) or self.timings.setdefault(
            kind, Timings(leader, self.team.trusts(leader))
        )
        keep_group(job, request)
        copied = job.plan.bytes_in + job.plan.bytes_out
        way = timings.choose(items, case.work > _LONG_WORK * leader.compute_units or copied > _LONG_BYTES)
        reason = "timings have not shown that sharing a launch like this pays"
        if way is None:
            partition = self._partition(job, request, case)
            if partition.obstacle:
                return self._alone(job, request, partition.obstacle, partition.absent)
            if partition.is_ready or not timings.is_short(items):
                return self._together(request, partition, timings)
            reason = "the kernel is still being built for it"
        lone = job if way in (None, leader) else _job_or(way, request, job)
        started = time.perf_counter()
        report = self._alone(lone, request, reason)
        if lone.device not in request.errors:
            timings.note(lone.device, items, time.perf_counter() - started)
            if lone is job and report.seconds < LEAST_SECONDS:
                case.lone_shares = report._shares
        return report

    def _partition(self, job: Job, request: Request, case: _Case) -> Partition:
        budgets = tuple(device._budget.limits for device in self.team.devices)
        if case.partition is None or budgets != case.budgets:
            case.partition, case.budgets = Partition(self.team, job, request), budgets
        request.errors |= case.partition.take_failures()
        return case.partition

    def _together(self, request: Request, partition: Partition, timings: Timings) -> Report:
        items, was_ready, started = math.prod(request.call.grid), partition.is_ready, time.perf_counter()
        report = run_together(request, partition, self)
        seconds = time.perf_counter() - started
        shares = {device: report.shares[name] for device, name in self.team.names.items()}
        if was_ready or shares[partition.leader] < 1:
            timings.note_together(items, seconds, shares)
        else:
            timings.note(partition.leader, items, seconds)
        request.errors |= partition.take_failures()
        return report

    def _alone(
        self,
        job: Job,
        request: Request,
        reason: str,
        absent: dict[Device, str] | None = None,
        usual: Mapping[str, Share] | None = None,
    ) -> Report:
        """`usual` are the shares if the job's own device gets through it."""
        ran, report = self.run_from(job, request)
        if usual and ran is job:
            report._shares = usual
        else:
            notes = (
                self.unable
                | (absent or {})
                | {who: reason_of(error) for who, error in request.errors.items()}
            )
            report._shares = self._lone_shares(ran.device, report.tiles, notes, reason)
        return report

    def _lone_shares(
        self, device: Device, tiles: int, notes: Mapping[Device, str], reason: str
    ) -> dict[str, Share]:
        return {
            name: Share(1.0, tiles) if other == device else Share(0.0, 0, notes.get(other, reason))
            for other, name in self.team.names.items()
        }


def _job_or(device: Device | None, request: Request, otherwise: Job) -> Job:
    try:
        return find_job(request, device) if device else otherwise
    except Error:  # it could run a launch of about this size, but not this one
        return otherwise
