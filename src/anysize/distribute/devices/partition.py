"""The parts of a launch, and each device's job over them. It is kept for the next launch like it."""

import copy
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace

import numpy as np

from anysize.compiler.ir.call import Box
from anysize.distribute.devices.failures import is_failure, reason_of
from anysize.distribute.devices.hazards import Claims, Conflict, claims_of, joined
from anysize.errors import Error, TooLargeError
from anysize.job.job import Budget, Job
from anysize.job.request import Request
from anysize.plan.parts import cut_parts
from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.choice import using
from anysize.runtime.devices import Device
from anysize.runtime.executor import Execution
from anysize.runtime.host import host_memory_limit
from anysize.runtime.opencl import programs
from anysize.runtime.opencl.stage import Step
from anysize.runtime.team import Team


@dataclass(slots=True)
class Assignment:
    job: Job
    tiles_by_part: list[list[Tile]]
    is_cold: bool = True


class Partition:
    def __init__(self, team: Team, lone: Job, request: Request) -> None:
        """`lone` is the job with which the best able device would run the launch by itself."""
        self.team, self.leader = team, lone.device
        self.has_files = not all(isinstance(array, np.ndarray) for array in request.call.arrays)
        tiles = lone.arrangement.tiling.tiles
        # The planner's tiles follow a file's chunks, and their order keeps few of those in memory.
        self.in_order = self.has_files and len(tiles) >= 2 * len(team.devices)
        self.parts = [tile.box for tile in tiles] if self.in_order else _slabs(team, lone)
        self.sizes = [size_of(part) for part in self.parts]
        self.assignments: dict[Device, Assignment] = {}
        self.absent: dict[Device, str] = {}  # with the reason
        self._failures: dict[Device, Error] = {}
        self._claims: Claims | None = None
        self._preparing: dict[Device, Future] = {}
        self._lock = threading.Lock()
        # A build may outlast the launch, whose request changes as it goes on.
        own = copy.copy(request)
        for device in sorted(team.devices, key=lambda device: device != self.leader):
            if self.obstacle:
                break
            if team.are_alike(device, self.leader):
                self._assign(device, request)
            else:  # it needs a build of its own, which no launch waits for
                thread = team.threads[device]
                self._preparing[device] = thread.submit(copy_context().run, self._assign, device, own)

    @property
    def is_ready(self) -> bool:
        return all(future.done() for future in self._preparing.values())

    @property
    def obstacle(self) -> str | None:
        """Why no two devices can share the launch, if that is known by now."""
        if len(self.parts) < 2:
            return "the grid is too small to share"
        if self.leader in self.absent:
            return self.absent[self.leader]
        return "no other device can take part" if len(self.absent) == len(self.team.devices) - 1 else None

    def take_failures(self) -> dict[Device, Error]:
        """The devices that failed to build the kernel, each only once."""
        return {device: self._failures.pop(device) for device in list(self._failures)}

    def assignment_of(self, device: Device) -> Assignment | None:
        """For the device's own thread, in which its preparation has ended by now."""
        if device in self._preparing:
            self._preparing[device].result()
        return self.assignments.get(device)

    def admit(self, job: Job) -> Assignment:
        """Raises `Conflict` if the job cannot run beside those that have been admitted."""
        assignment = Assignment(job, _by_part(job.arrangement.tiling.tiles, self.parts))
        claims = claims_of(job, assignment.tiles_by_part)
        with self._lock:
            self._claims = joined(claims, claims if self._claims is None else self._claims)
            self.assignments[job.device] = assignment
        return assignment

    def _assign(self, device: Device, request: Request) -> None:
        twin = next(
            (assignment for other, assignment in list(self.assignments.items()) if _are_twins(other, device)),
            None,
        )
        try:
            if twin:
                assignment = self.assignments[device] = Assignment(
                    _moved(twin.job, device), twin.tiles_by_part
                )
            else:
                host = host_memory_limit() // len(self.team.devices) if self.has_files else None
                with using(host_memory=host):
                    assignment = self.admit(self._job(device, request))
            if (
                assignment.job.step.compiled.schedule.kind == "strips"
                and not assignment.job.step.compiled.source.textures
            ):
                _warm_up(assignment.job, request)
                assignment.is_cold = False
        except (Error, Conflict) as error:
            self.assignments.pop(device, None)
            self.absent[device] = reason_of(error)
            if isinstance(error, Error) and is_failure(error):
                self._failures[device] = error

    def _job(self, device: Device, request: Request) -> Job:
        *shares, everything = self._budgets(device)
        for budget in shares:
            with suppress(TooLargeError):
                return request.prepare(device, budget, self.parts)
        return request.prepare(device, everything, self.parts)

    def _budgets(self, device: Device) -> Iterator[Budget]:
        """Sub-devices each plan for an equal share of their memory. If that is too little, fewer run at once."""
        max_alloc, memory = device._budget.limits
        sharers = sum(other._budget is device._budget for other in self.team.devices)
        while sharers:
            share = max(memory // sharers, 1)
            yield min(max_alloc, share), share
            sharers //= 2


def _slabs(team: Team, lone: Job) -> list[Box]:
    arrangement, count = lone.arrangement, len(team.devices)
    whole, least = arrangement.binding.setting.whole, lone.step.stage.least_slice
    if lone.device.kind == "cpu":  # a GPU with too few items takes as long as with enough; a CPU does not
        least = min(least, size_of(whole) // (2 * count))
    # Beside a GPU a device may need two: one to warm up on, and one to be timed by.
    samples = 2 * (count - 1) if team.trusts(lone.device) else count
    return cut_parts(arrangement.problem, whole, lone.step.stage.order, count, least, samples)


def _by_part(tiles: Sequence[Tile], parts: Sequence[Box]) -> list[list[Tile]]:
    """The planner keeps the tiles of one box together, and the boxes in their order."""
    groups, pending = [], iter(tiles)
    for part in parts:
        own, left = [], size_of(part)
        while left:
            own.append(next(pending))
            left -= size_of(own[-1].box)
        groups.append(own)
    return groups


def _warm_up(job: Job, request: Request) -> None:
    """Run no items, on no buffers. PoCL compiles at the first enqueue, which must not count against its speed."""
    arrangement, fast = job.arrangement, job.step.compiled.schedule.order[-1]
    tile = arrangement.tiling.tiles[-1]
    numbers, sizes = job.step.stage.describe(tile, tile.box)
    numbers[f"high{fast}"] = numbers[f"low{fast}"]
    idle = replace(job.step.stage, describe=lambda *_: (numbers, sizes), may_be_long=False, _prepared={})
    tiling = replace(arrangement.tiling, streams=0, peak_bytes=0)
    blank = Tile(tile.box, tuple(window._replace(region=None) for window in tile.windows))
    steps = [Step(idle, job.packed(request.scalars))]
    with suppress(AllocationRefused):
        Execution(job.device, tiling, steps, arrangement.problem.layouts, [], None).run([blank])


def _are_twins(a: Device, b: Device) -> bool:
    """Equal sub-devices, for which one plan serves."""
    return a._budget is b._budget and a.compute_units == b.compute_units


def _moved(job: Job, device: Device) -> Job:
    built = programs.build(device, job.step.compiled.source)
    return replace(job, device=device, steps=(replace(job.step, stage=replace(job.step.stage, built=built)),))
