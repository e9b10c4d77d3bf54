"""One device's turn in a shared launch, which runs in the device's own thread."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from anysize.compiler.ir.call import Box, Call
from anysize.compiler.ir.types import Number
from anysize.distribute.devices.dealer import Dealer, Pace
from anysize.distribute.devices.hazards import Clash, doubtful_boxes, updated_array
from anysize.distribute.devices.lineup import Lineup, Seat
from anysize.distribute.devices.relay import cannot_go_on, reason_of
from anysize.errors import DeviceError, TooLargeError
from anysize.job.execute import MOST_REFUSALS, lower_budgets, report_of
from anysize.job.job import Job, make_job
from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile
from anysize.report.reports import Report
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.executor import Execution
from anysize.runtime.opencl.stage import Step
from anysize.runtime.store import Store


class _Stopped(Exception):
    """Ends a long tile early, once the launch has failed or been interrupted elsewhere."""


@dataclass(frozen=True, slots=True)
class Table:
    """What all the workers of a launch have in common."""

    lineup: Lineup
    dealer: Dealer
    call: Call
    scalars: list[Number]
    storages: Callable[[Job], list[Store]]
    advance: Callable[[int], None]


@dataclass(slots=True)
class Worker:
    device: Device
    table: Table
    executions: list[Execution] = field(default_factory=list)
    units: int = 0  # whose results have landed
    unfinished: list[Box] = field(default_factory=list)  # which another device may run
    failure: DeviceError | None = None
    note: str = ""
    pace: Pace = field(default_factory=Pace)

    def __post_init__(self) -> None:
        # A GPU takes milliseconds to set up its lanes, in which another device would think itself alone.
        # Nobody may count on a sub-device, which can be waiting for a sibling's memory.
        self.pace.is_trusted = self.table.lineup.team.trusts(self.device)
        if self.device.kind != "cpu" and not self._shares_memory:
            self.table.dealer.expect(self.pace)

    @property
    def _shares_memory(self) -> bool:
        return sum(other._budget is self.device._budget for other in self.table.lineup.team.devices) > 1

    def run(self) -> None:
        """What it raises ends the launch."""
        try:
            self._run()
        except _Stopped:
            pass
        except BaseException:
            self.table.dealer.stop()
            raise
        finally:
            self.table.dealer.leave(self.pace)

    def _run(self) -> None:
        seat = self.table.lineup.seat_of(self.device)
        for refusals in range(MOST_REFUSALS):
            if seat is None or (self.table.dealer.is_over and not refusals):
                return
            try:
                self._attempt(seat)
            except AllocationRefused as refusal:
                seat = self._smaller_seat(refusal, seat.job)
            else:
                if refusals and not self.failure:
                    self.device._budget.learn(seat.job.budget)
                return

    def _attempt(self, seat: Seat) -> None:
        table, job, pace = self.table, seat.job, self.pace
        pace.is_cold = seat.is_cold
        drawn: list[Tile] = []

        def tiles() -> Iterator[Tile]:
            while (part := table.dealer.draw(pace)) is not None:
                seat.is_cold = False
                drawn.extend(seat.tiles_by_part[part])
                yield from seat.tiles_by_part[part]

        def advance(units: int) -> None:
            table.dealer.advance(pace, units)
            table.advance(units)
            if table.dealer.is_stopped:
                raise _Stopped

        arrangement, steps = job.compiled.arrangement, [Step(job.stage, job.packed_scalars(table.scalars))]
        execution = Execution(
            self.device, arrangement.tiling, steps, arrangement.problem.layouts, table.storages(job), advance
        )
        self.executions.append(execution)
        try:
            execution.run(tiles())
        except AllocationRefused:
            self._settle(drawn, {tile.box for tile in execution.done})
            raise
        except DeviceError as error:
            doubtful = doubtful_boxes(job, execution, drawn)
            if doubtful and (name := updated_array(job)):
                raise cannot_go_on(error, name) from error
            self.failure, self.note = error, reason_of(error)
            self._settle(drawn, {tile.box for tile in execution.done} - doubtful)
        else:
            self._settle(drawn, {tile.box for tile in drawn})  # with those that a resumed output had already

    def _settle(self, drawn: list[Tile], landed: set[Box]) -> None:
        self.table.dealer.put_down(self.pace)
        self.units += sum(map(size_of, landed))
        self.unfinished += [tile.box for tile in drawn if tile.box not in landed]

    def _smaller_seat(self, refusal: AllocationRefused, job: Job) -> Seat | None:
        lineup, call = self.table.lineup, self.table.call
        for budget in lower_budgets(refusal, job.budget):
            with suppress(TooLargeError, Clash):
                return lineup.admit(
                    make_job(lineup.over_parts(call), self.table.scalars, self.device, budget)
                )
        self.note = f"it refused memory ({reason_of(refusal)})"
        return None

    def report(self, started: float) -> Report:
        return report_of(self.table.lineup.seats[self.device].job.plan, self.executions, started)
