"""Running a plan: for each tile, bring in its windows, run every stage, and write back."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence

import pyopencl as cl

from anysize.errors import DeviceError
from anysize.ir.call import Box
from anysize.plan.problem import size_of
from anysize.plan.tiles import SLOTS_PER_LANE, Tile, Tiling
from anysize.plan.windows import Layout
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.drivers import Channel
from anysize.runtime.lanes import Slot, run_in_lanes, slot_pool
from anysize.runtime.memory import Ledger
from anysize.runtime.residence import SharedResidence, StagedResidence
from anysize.runtime.stage import Stage
from anysize.runtime.storage import Storage, pack, unpack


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
        self._tiling, self._stages, self._layouts, self._storages = tiling, stages, layouts, storages
        self._advance = advance
        self.ledger = Ledger(device, self._driver)
        residence = StagedResidence if device.staged else SharedResidence
        self.residence = residence(self._driver, self.ledger, tiling, layouts, storages)
        self.tiles_done = 0

    def run(self) -> None:
        budget = self._device._budget
        budget.reserve(self._tiling.peak_bytes)
        try:
            try:
                self._stream() if self._tiling.lanes else self._run_in_order()
            except AllocationRefused:
                self.residence.hold({})
                slot_pool(self._driver).free_device_memory()
                raise
            self.residence.hold({})
        except cl.Error as error:
            self._abandon()
            raise DeviceError(f"{self._device.name} failed during the launch: {error}") from error
        except BaseException:
            self._abandon()
            raise
        finally:
            budget.release()

    def _abandon(self) -> None:
        """The device must be done with the host's memory before that can be freed."""
        with contextlib.suppress(cl.Error):
            self._driver.channel.queue.finish()
        self._driver.channel.forget_faults()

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
        for tile in self._tiling.tiles:
            residence.hold(dict(enumerate(tile.windows)))
            for stage, scalars in self._stages:
                for box in (tile.box,) if stage.is_quick(tile.box) else stage.slices(tile.box):
                    started = time.perf_counter()
                    stage.enqueue(channel, tile, box, residence.buffers, scalars)
                    stage.finish(channel)
                    stage.seconds_per_unit = (time.perf_counter() - started) / size_of(box)
                    if self._advance and stage is self._stages[-1][0]:
                        self._advance(size_of(box))
            residence.mark_used()
            self.tiles_done += 1

    def _stream(self) -> None:
        tiling, tiles = self._tiling, self._tiling.tiles
        shared = {k: window for k, window in enumerate(tiles[0].windows) if k not in tiling.streamed}
        self.residence.hold(shared)
        stream = _Stream(self, any(window.written is not None for window in shared.values()))
        sizes = {k: max(tile.windows[k].nbytes for tile in tiles) for k in tiling.streamed}
        with slot_pool(self._driver).borrow(tiling.lanes * SLOTS_PER_LANE) as slots:
            for slot in slots:
                slot.prepare(sizes, self.ledger)
                self._reserve_fault_buffer(slot.channel)
            run_in_lanes(slots, tiles, stream.start)
        self.residence.mark_used()
        self.tiles_done = len(tiles)


class _Stream:
    """Tiles in flight side by side, each in a slot: the host fills one while the device works on others."""

    def __init__(self, execution: Execution, shares_output: bool) -> None:
        self._execution = execution
        self._lock = threading.Lock()
        # OpenCL does not let kernels on different queues write one buffer at the same time.
        self._shares_output = shares_output
        self._last_kernel: list[cl.Event] = []

    def start(self, slot: Slot, tile: Tile) -> Callable[[], None]:
        run, queue = self._execution, slot.channel.queue
        buffers = list(run.residence.buffers)
        windows = [(k, tile.windows[k], slot.staging[k][: tile.windows[k].nbytes]) for k in slot.buffers]
        events = []  # PyOpenCL waits for a copy whose event is dropped
        for k, window, memory in windows:
            buffers[k] = [slot.buffers[k]]
            if window.region is not None and window.upload:
                pack(run._storages[k], run._layouts[k], window.region, memory)
                events.append(cl.enqueue_copy(queue, slot.buffers[k], memory, is_blocking=False))
        self._compute(slot, tile, buffers)
        for k, window, memory in windows:
            if window.written is not None:
                events.append(cl.enqueue_copy(queue, memory, slot.buffers[k], is_blocking=False))
        queue.flush()

        def finish() -> None:
            for stage, _ in run._stages:
                stage.finish(slot.channel)
            events.clear()
            for k, window, memory in windows:
                if window.region is not None and window.written is not None:
                    unpack(run._storages[k], run._layouts[k], window.region, window.written, memory)
            with self._lock:
                run.residence.bytes_in += sum(w.nbytes for _, w, _ in windows if w.upload)
                run.residence.bytes_out += sum(w.nbytes for _, w, _ in windows if w.written is not None)
                if run._advance:
                    run._advance(size_of(tile.box))

        return finish

    def _compute(self, slot: Slot, tile: Tile, buffers: Sequence[Sequence[cl.Buffer | None]]) -> None:
        box: Box = tile.box
        for stage, scalars in self._execution._stages:
            if not self._shares_output:
                stage.enqueue(slot.channel, tile, box, buffers, scalars)
                continue
            with self._lock:
                self._last_kernel = [
                    stage.enqueue(slot.channel, tile, box, buffers, scalars, self._last_kernel)
                ]
                slot.channel.queue.flush()
