"""One device's turn in a shared launch, which runs in the device's own thread."""

from collections.abc import Callable, Iterator

from anysize.compiler.ir.call import Box
from anysize.distribute.devices.failures import reason_of
from anysize.distribute.devices.hazards import Conflict, doubtful_boxes
from anysize.distribute.devices.partition import Assignment, Partition
from anysize.distribute.devices.scheduler import Pace, Scheduler
from anysize.errors import DeviceError, TooLargeError
from anysize.job.execute import Run
from anysize.job.job import Budget, Job
from anysize.job.placement import cannot_go_on, updated_array
from anysize.job.request import Request
from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.executor import Execution


class _Stopped(Exception):
    """Ends a long tile early, once the launch has failed or been interrupted elsewhere."""


class Worker(Run):
    """A run that takes its tiles from the scheduler. What it cannot finish it leaves for another device."""

    def __init__(
        self,
        device: Device,
        request: Request,
        partition: Partition,
        scheduler: Scheduler,
        tell: Callable[[int], None],
    ) -> None:
        self._assignment = partition.assignments[partition.leader]  # until its own is ready
        super().__init__(self._assignment.job, request, self._advance_by)
        self.device, self._partition, self._scheduler, self._tell = device, partition, scheduler, tell
        self.units = 0  # whose results have landed
        self.unfinished: list[Box] = []
        self.error: DeviceError | None = None
        self.note = ""
        self._pace = Pace(partition.team.trusts(device))
        # A GPU takes milliseconds to set up its streams, in which another device would think itself alone.
        # Nobody may count on a sub-device, which can be waiting for a sibling's memory.
        if (
            device.kind != "cpu"
            and sum(other._budget is device._budget for other in partition.team.devices) == 1
        ):
            scheduler.expect(self._pace)

    def work(self) -> None:
        """What it raises ends the launch."""
        try:
            if (assignment := self._partition.assignment_of(self.device)) and not self._scheduler.is_over:
                self._assignment, self.job = assignment, assignment.job
                self.complete()
        except _Stopped:
            pass
        except BaseException:
            self._scheduler.stop()
            raise
        finally:
            self._scheduler.leave(self._pace)

    def run_tiles(self, execution: Execution) -> None:
        taken: list[Tile] = []
        try:
            execution.run(self._tiles(self._assignment, taken))
        except AllocationRefused:
            self._settle(taken, execution.done.boxes())
            raise
        except DeviceError as error:
            doubtful = doubtful_boxes(self.job, execution, taken)
            if doubtful and (name := updated_array(self.job)):
                raise cannot_go_on(error, name) from error
            self.error, self.note = error, reason_of(error)
            self._settle(taken, execution.done.boxes() - doubtful)
            raise _Stopped from error
        self._settle(taken, {tile.box for tile in taken})  # with those that a resumed output had already

    def _tiles(self, assignment: Assignment, taken: list[Tile]) -> Iterator[Tile]:
        self._pace.is_cold = assignment.is_cold
        while (part := self._scheduler.next_part(self._pace)) is not None:
            assignment.is_cold = False
            taken.extend(assignment.tiles_by_part[part])
            yield from assignment.tiles_by_part[part]

    def _advance_by(self, units: int) -> None:
        self._scheduler.advance(self._pace, units)
        self._tell(units)
        if self._scheduler.is_stopped:
            raise _Stopped

    def _settle(self, taken: list[Tile], landed: set[Box]) -> None:
        self._scheduler.put_down(self._pace)
        self.units += sum(map(size_of, landed))
        self.unfinished += [tile.box for tile in taken if tile.box not in landed]

    def prepare(self, budget: Budget) -> Job:
        try:
            self._assignment = self._partition.admit(
                self.request.prepare(self.device, budget, self._partition.parts)
            )
        except Conflict as conflict:
            raise TooLargeError(str(conflict)) from conflict
        return self._assignment.job

    def failure(self, refusal: AllocationRefused) -> Exception:
        self.note = f"it refused memory ({reason_of(refusal)})"
        return _Stopped()
