"""Running a plan: for each tile, bring in its windows, run every stage, and write back."""

import time
from collections.abc import Callable, Sequence

import pyopencl as cl

from anysize.errors import DeviceError
from anysize.plan.problem import size_of
from anysize.plan.tiles import Tiling
from anysize.plan.windows import Layout
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.drivers import Channel
from anysize.runtime.lanes import run_in_lanes, slot_pool
from anysize.runtime.memory import Ledger
from anysize.runtime.residence import SharedResidence, StagedResidence
from anysize.runtime.stage import Stage
from anysize.runtime.storage import Storage
from anysize.runtime.stream import Stream


class Execution:
    """One attempt at a plan. If `run` raises `AllocationRefused`, the first `tiles_done` tiles have landed
    whole, and nothing of the others has."""

    def __init__(
        self,
        device: Device,
        tiling: Tiling,
        stages: Sequence[tuple[Stage, bytes]],
        layouts: Sequence[Layout],
        storages: Sequence[Storage],
        advance: Callable[[int], None] | None,
    ) -> None:
        assert device._hardware
        self._device, self._driver = device, device._hardware
        self.tiling, self._stages = tiling, stages
        self._advance = advance
        self.ledger = Ledger(device, self._driver)
        residence = StagedResidence if device.staged else SharedResidence
        self.residence = residence(self._driver, self.ledger, tiling, layouts, storages)
        self.tiles_done = 0

    def run(self) -> None:
        budget = self._device._budget
        budget.reserve(self.tiling.peak_bytes)
        try:
            try:
                self._stream() if self.tiling.lanes else self._run_in_order()
            except AllocationRefused:
                self.residence.hold({})
                slot_pool(self._driver).free_device_memory()
                raise
            self.residence.hold({})
        except cl.Error as error:
            self._driver.channel.abandon()
            raise DeviceError(f"{self._device.name} failed during the launch: {error}") from error
        except BaseException:
            self._driver.channel.abandon()
            raise
        finally:
            budget.release()

    def _reserve_fault_buffer(self, channel: Channel) -> None:
        for stage, _ in self._stages:
            if stage.source.checks:
                try:
                    channel.fault_buffer()
                except (cl.Error, MemoryError) as error:
                    raise self.ledger.refusal(error, 0) from None

    def _run_in_order(self) -> None:
        channel, residence = self._driver.channel, self.residence
        self._reserve_fault_buffer(channel)
        for tile in self.tiling.tiles:
            residence.hold(dict(enumerate(tile.windows)))
            for stage, scalars in self._stages:
                for box in (tile.box,) if stage.is_quick(size_of(tile.box)) else stage.slices(tile.box):
                    started = time.perf_counter()
                    stage.enqueue(channel, tile, box, residence.buffers, scalars)
                    stage.finish(channel)
                    stage.seconds_per_unit = (time.perf_counter() - started) / size_of(box)
                    if self._advance and stage is self._stages[-1][0]:
                        self._advance(size_of(box))
            residence.mark_used()
            self.tiles_done += 1

    def _stream(self) -> None:
        tiles = self.tiling.tiles
        self.residence.hold({k: w for k, w in enumerate(tiles[0].windows) if k not in self.tiling.streamed})
        stream = Stream(self.tiling, self._stages, self.residence, self._advance)
        with slot_pool(self._driver).borrow(self.tiling.lanes) as slots:
            for slot in slots:
                slot.prepare(stream.staging_bytes, stream.buffer_bytes, self.ledger)
                self._reserve_fault_buffer(slot.channel)
            run_in_lanes(slots, tiles, stream.run)
        self.residence.mark_used()
        self.tiles_done = len(tiles)
