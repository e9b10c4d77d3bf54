"""Deciding, for each launch on a team, whether to share it, and otherwise which device runs it."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.nodes import Program
from anysize.compiler.passes.outline import outline_of
from anysize.distribute.devices.lineup import Lineup
from anysize.distribute.devices.record import LEAST_SECONDS, Record
from anysize.distribute.devices.relay import Errand, is_failure, reason_of, relay, run_alone
from anysize.distribute.devices.together import run_together
from anysize.errors import DeviceError, Error, TooLargeError
from anysize.job.cache import find_job
from anysize.job.execute import warn_of
from anysize.job.job import Job
from anysize.report.reports import Report, Share
from anysize.runtime.choice import Progress
from anysize.runtime.devices import Device
from anysize.runtime.opencl.stage import Stage
from anysize.runtime.team import Team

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
    lineup: Lineup | None = None
    budgets: tuple = ()  # those that the lineup was planned for


@dataclass(slots=True)
class _History:
    """What a team has learnt of one program."""

    devices: list[Device]  # best first, but for those that could not run it
    unable: dict[Device, str] = field(default_factory=dict)
    cases: dict[Stage, _Case] = field(default_factory=dict)
    records: dict[tuple, Record] = field(default_factory=dict)


@lru_cache(maxsize=256)
def _history(team: Team, program: Program, groups: tuple[Shape, ...]) -> _History:
    return _History(list(team.ranked))


def launch_on_team(team: Team, call: Call, progress: Progress | None, started: float) -> Report:
    errand = Errand(call, outline_of(call.program).all_scalars(call), progress, started)
    history = _history(team, call.program, call.groups)
    job = _first_able(errand, history)
    case = history.cases.get(job.stage) or _new_case(team, history, job)
    if (shares := case.lone_shares) and (report := run_alone(errand, job)):
        report._shares = shares
        if report.seconds > LEAST_SECONDS and not case.is_tiny:
            case.lone_shares = None
    elif shares:  # and its device has dropped out
        report = _alone(team, history, errand, None, _TOO_SMALL)
    else:
        report = _launch(team, history, case, errand, job)
    if job.warnings or errand.errors:
        _warn(team, errand, job)
    return report


def first_able_job(team: Team, call: Call) -> Job:
    """The job of the best device that can run the call by itself."""
    errand = Errand(call, outline_of(call.program).all_scalars(call), None, 0)
    return _first_able(errand, _history(team, call.program, call.groups))


def _first_able(errand: Errand, history: _History) -> Job:
    for device in history.devices:
        try:
            return _job_on(device, errand)
        except TooLargeError as error:
            errand.errors[device] = error
        except DeviceError as error:
            errand.errors[device], history.unable[device] = error, reason_of(error)
            history.devices = sorted(history.devices, key=history.unable.__contains__)
    raise next(iter(errand.errors.values()))


def _job_on(device: Device, errand: Errand) -> Job:
    return find_job(errand.call, outline_of(errand.call.program), errand.scalars, device, True)


def _new_case(team: Team, history: _History, job: Job) -> _Case:
    arrangement = job.compiled.arrangement
    each = job.compiled.work or _STATEMENTS_PER_TRIP * arrangement.findings.notes.most_trips
    work = math.prod(arrangement.binding.grid) * each
    is_tiny = work < _LEAST_SHARED_WORK and job.plan.tiles == 1
    shares = _lone_shares(team, job.device, 1, history.unable, _TOO_SMALL)
    if len(history.cases) >= _MOST_CASES:
        history.cases = dict(list(history.cases.items())[_MOST_CASES // 2 :])
    case = history.cases[job.stage] = _Case(work, is_tiny, shares if is_tiny else None)
    return case


def _launch(team: Team, history: _History, case: _Case, errand: Errand, job: Job) -> Report:
    if errand.call.boxes:
        return _alone(team, history, errand, job, "the launch is one part of a larger one")
    items = math.prod(errand.call.grid)
    kind = job.device, items.bit_length(), case.work.bit_length()
    record = history.records.get(kind) or history.records.setdefault(
        kind, Record(job.device, team.trusts(job.device))
    )
    errand.keep_group_of(job)
    copied = job.plan.bytes_in + job.plan.bytes_out
    way = record.choose(items, case.work > _LONG_WORK * job.device.compute_units or copied > _LONG_BYTES)
    reason = "timings have not shown that sharing a launch like this pays"
    if way is None:
        lineup = _lineup(team, case, errand, job)
        if lineup.obstacle:
            return _alone(team, history, errand, job, lineup.obstacle, lineup.absent)
        if lineup.is_ready or not record.is_short(items):
            return _together(errand, lineup, record)
        reason = "the kernel is still being built for it"
    lone = job if way is None or way is job.device else _job_or(way, errand, job)
    started = time.perf_counter()
    report = _alone(team, history, errand, lone, reason)
    if lone.device not in errand.errors:
        record.note(lone.device, items, time.perf_counter() - started)
        if lone is job and report.seconds < LEAST_SECONDS:
            case.lone_shares = report._shares
    return report


def _job_or(device: Device, errand: Errand, otherwise: Job) -> Job:
    try:
        return _job_on(device, errand)
    except Error:  # it could run a launch of about this size, but not this one
        return otherwise


def _lineup(team: Team, case: _Case, errand: Errand, job: Job) -> Lineup:
    lineup, budgets = case.lineup, tuple(device._budget.limits for device in team.devices)
    if lineup is None or budgets != case.budgets:
        lineup = Lineup(team, job, errand.call, errand.scalars)
        case.lineup, case.budgets = lineup, budgets
    errand.errors |= lineup.take_failures()
    return lineup


def _together(errand: Errand, lineup: Lineup, record: Record) -> Report:
    items, was_ready, started = math.prod(errand.call.grid), lineup.is_ready, time.perf_counter()
    report = run_together(errand, lineup)
    seconds = time.perf_counter() - started
    shares = {device: report.shares[name] for device, name in lineup.team.names.items()}
    if was_ready or shares[lineup.leader] < 1:
        record.note_together(items, seconds, shares)
    else:
        record.note(lineup.leader, items, seconds)
    errand.errors |= lineup.take_failures()
    return report


def _alone(
    team: Team,
    history: _History,
    errand: Errand,
    job: Job | None,
    reason: str,
    absent: dict[Device, str] | None = None,
) -> Report:
    report = run_alone(errand, job) if job else None
    device, report = (job.device, report) if job and report else relay(errand, history.devices)
    notes = history.unable | (absent or {}) | {who: reason_of(error) for who, error in errand.errors.items()}
    report._shares = _lone_shares(team, device, report.tiles, notes, reason)
    return report


def _lone_shares(
    team: Team, device: Device, tiles: int, notes: dict[Device, str], reason: str
) -> dict[str, Share]:
    return {
        name: Share(1.0, tiles) if other == device else Share(0.0, 0, notes.get(other, reason))
        for other, name in team.names.items()
    }


def _warn(team: Team, errand: Errand, job: Job) -> None:
    name = errand.call.program.name
    failures = [
        f"'{name}' was finished without {team.names[device]}: {reason_of(error)}"
        for device, error in errand.errors.items()
        if is_failure(error)
    ]
    warn_of(replace(job, warnings=(*job.warnings, *failures)))
