"""Running a plan: for each tile, bring in its windows, run every step, and write back."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence

from anysize.errors import DeviceError
from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile, Tiling
from anysize.plan.windows import Layout
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.done import Done
from anysize.runtime.opencl.drivers import Channel, DriverError
from anysize.runtime.opencl.memory import Ledger
from anysize.runtime.opencl.stage import Buffers, Step
from anysize.runtime.opencl.streaming import Streaming
from anysize.runtime.opencl.streams import run_in_streams, slot_pool
from anysize.runtime.opencl.timeline import Span, Stopwatch
from anysize.runtime.residence import Paged, Residence, SharedResidence, StagedResidence
from anysize.runtime.resident import heap
from anysize.runtime.resuming import unfinished
from anysize.runtime.store import Store


class Execution:
    """One attempt at a plan. If `run` raises `AllocationRefused`, the tiles in `done` have landed whole, and
    nothing of the others has."""

    def __init__(
        self,
        device: Device,
        tiling: Tiling,
        steps: Sequence[Step],
        layouts: Sequence[Layout],
        stores: Sequence[Store],
        advance: Callable[[int], None] | None,
        paged: Paged | None = None,
    ) -> None:
        self._device, self._driver = device, device._driver
        self.tiling, self._steps = tiling, steps
        self._advance = advance
        self.ledger = Ledger(device, self._driver)
        kind = StagedResidence if device.staged else SharedResidence
        self.residence: Residence = kind(self._driver, self.ledger, tiling, layouts, stores, paged)
        self.done = Done()
        self.spans: list[Span] = []

    def run(self, tiles: Iterable[Tile]) -> None:
        """Run those of the plan's tiles that `tiles` gives, which is asked as each stream comes free."""
        tiles = unfinished(tiles, self.tiling, self.residence.layouts, self.residence.stores, self._advance)
        try:
            with self._device._budget.reserving(self.tiling.peak_bytes):
                self._run_and_write_back(tiles)
        except BaseException as error:
            self._driver.channel.abandon()
            if isinstance(error, DriverError):
                raise DeviceError(f"{self._device.name} failed during the launch: {error}") from error
            raise

    def _run_and_write_back(self, tiles: Iterable[Tile]) -> None:
        try:
            heap.make_room(self._device, self.tiling.peak_bytes)
            self._run_side_by_side(tiles) if self.tiling.streams else self._run_in_order(tiles)
        except AllocationRefused:
            self.residence.hold({})
            heap.vacate(self._device)
            raise
        self.residence.hold({})

    def _reserve_fault_buffer(self, channel: Channel) -> None:
        if any(step.stage.source.checks for step in self._steps):
            try:
                channel.fault_buffer()
            except (DriverError, MemoryError) as error:
                raise self.ledger.refusal(error, 0) from None

    def _run_in_order(self, tiles: Iterable[Tile]) -> None:
        channel, residence, watch = self._driver.channel, self.residence, Stopwatch(self.spans, 0)
        self._reserve_fault_buffer(channel)
        for tile in tiles:
            windows = dict(enumerate(tile.windows))
            residence.let_go(windows)
            if self.done:
                watch.lap("download", self.done.last)
            residence.take_in(windows)
            watch.lap("upload", tile.box)
            self._compute(channel, tile, residence.buffers_for(tile))
            watch.lap("compute", tile.box)
            residence.mark_used()
            self.done.append(tile)
        if self.done:
            residence.let_go({})
            watch.lap("download", self.done.last)

    def _compute(self, channel: Channel, tile: Tile, buffers: Sequence[Buffers]) -> None:
        """Returns once the device is done, and raises the error of the first check that failed."""
        if len(self._steps) == 1 and not self._steps[0].parts:
            self._compute_in_slices(self._steps[0], channel, tile, buffers, self._advance)
            return
        may_be_long = any(step.stage.has_long_items for step in self._steps)
        for step in self._steps:
            own = step.buffers(buffers)
            for part in step.parts_of(tile):
                if step.stage.source.checks or not step.stage.is_quick(size_of(part.box)):
                    channel.finish(may_be_long)  # so that the step is timed alone
                    self._compute_in_slices(step, channel, part, own, None)
                else:
                    step.stage.enqueue(channel, part, part.box, own, step.scalars)
        channel.finish(may_be_long)
        if self._advance:
            self._advance(size_of(tile.box))

    @staticmethod
    def _compute_in_slices(
        step: Step,
        channel: Channel,
        tile: Tile,
        buffers: Sequence[Buffers],
        advance: Callable[[int], None] | None,
    ) -> None:
        stage = step.stage
        for box in (tile.box,) if stage.is_quick(size_of(tile.box)) else stage.slices(tile.box):
            started = time.perf_counter()
            stage.enqueue(channel, tile, box, buffers, step.scalars)
            stage.finish(channel)
            stage.seconds_per_unit = (time.perf_counter() - started) / size_of(box)
            if advance:
                advance(size_of(box))

    def _run_side_by_side(self, tiles: Iterable[Tile]) -> None:
        first, streamed = self.tiling.tiles[0], self.tiling.streamed
        self.residence.hold({k: window for k, window in enumerate(first.windows) if k not in streamed})
        self._stream(tiles) if self._device.staged else self._overlap_copies(tiles)

    def _stream(self, tiles: Iterable[Tile]) -> None:
        streaming = Streaming(self.tiling, self._steps, self.residence, self._advance, self.done, self.spans)
        with slot_pool(self._driver).borrow(self.tiling.streams) as slots:
            for slot in slots:
                slot.prepare(streaming.staging_bytes, streaming.buffer_bytes, self.ledger)
                self._reserve_fault_buffer(slot.channel)
            run_in_streams(slots, tiles, streaming.run)

    def _overlap_copies(self, tiles: Iterable[Tile]) -> None:
        """On a CPU, streams read and write their tiles at once, and take turns to compute on all the cores."""
        shared, streamed, turn = self.residence, self.tiling.streamed, threading.Lock()
        channel = self._driver.channel
        self._reserve_fault_buffer(channel)
        streams = [shared.for_stream() for _ in range(self.tiling.streams)]

        def visit(number: int, tile: Tile) -> None:
            stream, watch = streams[number], Stopwatch(self.spans, number)
            stream.hold({k: tile.windows[k] for k in sorted(streamed)})
            watch.lap("upload", tile.box)
            buffers = [(stream if k in streamed else shared).buffers[k] for k in range(len(tile.windows))]
            with turn:
                watch = Stopwatch(self.spans, number)
                self._compute(channel, tile, buffers)
            watch.lap("compute", tile.box)
            shared.mark_used()
            stream.mark_used()
            stream.write_back()
            watch.lap("download", tile.box)
            self.done.append(tile)

        try:
            run_in_streams(range(len(streams)), tiles, visit)
        finally:
            for stream in streams:
                shared.absorb(stream)
