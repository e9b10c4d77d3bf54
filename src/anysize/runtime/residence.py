"""Windows that stay on the device for as long as one tile after another has the same."""

from collections.abc import Callable, Sequence

import numpy as np
import pyopencl as cl

from anysize.analysis.footprint import Region, overlap
from anysize.plan.tiles import STREAMED_BYTES, Tiling
from anysize.plan.windows import Layout, Window
from anysize.runtime.drivers import Channel, Driver
from anysize.runtime.lanes import run_in_lanes, slot_pool
from anysize.runtime.memory import Ledger
from anysize.runtime.storage import Storage, pack, portions, unpack
from anysize.runtime.threads import thread_pool

_PORTION_BYTES = STREAMED_BYTES // 3
# Below this, pinning memory costs more than it saves.
_PAGEABLE_BYTES = 2**19

Buffers = list[cl.Buffer | None]


class Residence:
    """`hold` swaps windows in and out. Subclasses say how one is opened, and how it is written back."""

    def __init__(
        self,
        driver: Driver,
        ledger: Ledger,
        tiling: Tiling,
        layouts: Sequence[Layout],
        storages: Sequence[Storage],
    ) -> None:
        self._driver, self._ledger, self._tiling = driver, ledger, tiling
        self.layouts, self.storages = layouts, storages
        self._channel: Channel = driver.channel
        self._windows: dict[int, Window] = {}
        self.buffers: list[Buffers] = [[None] * count for count in tiling.segments]
        self.bytes_in = self.bytes_out = 0
        # Whether a tile has run since the last swap. Until then a window may hold nothing worth keeping.
        self._used: set[int] = set()

    def hold(self, windows: dict[int, Window]) -> None:
        """Have exactly these windows on the device. Results go back before anything new is read."""
        for k in [k for k, window in self._windows.items() if window.direct or windows.get(k) != window]:
            self._drop(k)
        for k, window in windows.items():
            if window.region is not None and k not in self._windows:
                self._windows[k] = window
                self._open(k, window, windows)

    def mark_used(self) -> None:
        self._used.update(self._windows)

    def _drop(self, k: int) -> None:
        window = self._windows.pop(k)
        if window.written is not None and k in self._used:
            self._write_back(k, window)
        self._used.discard(k)
        self._close(k, window)
        self.buffers[k] = [None] * len(self.buffers[k])

    def _segments(self, k: int, window: Window) -> list[tuple[int, int]]:
        """The start and size of each of the window's buffers."""
        if self._tiling.segments[k] == 1:
            return [(0, window.nbytes)]
        size = self._tiling.segment_bytes
        return [(start, min(size, window.nbytes - start)) for start in range(0, window.nbytes, size)]

    def _open(self, k: int, window: Window, windows: dict[int, Window]) -> None:
        raise NotImplementedError

    def _write_back(self, k: int, window: Window) -> None:
        raise NotImplementedError

    def _close(self, k: int, window: Window) -> None:
        self._ledger.refund(sum(buffer.size for buffer in self.buffers[k] if buffer))


class SharedResidence(Residence):
    """For a device that computes in the host's memory: the array itself, or else a packed copy."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)  # type: ignore[arg-type]
        self._copies: dict[int, np.ndarray] = {}
        self._borrowers: set[int] = set()

    def _open(self, k: int, window: Window, windows: dict[int, Window]) -> None:
        writable = window.written is not None
        address = self._address(k, window) if window.direct else self._copy(k, window)
        if window.direct and self.layouts[k].family is not None:
            sharers = [
                j
                for j, w in windows.items()
                if w.direct and (self._address(j, w), w.nbytes) == (address, window.nbytes)
            ]
            if sharers[0] != k:
                shared = self.buffers[sharers[0]][: len(self.buffers[k])]
                self.buffers[k][: len(shared)] = shared
                self._borrowers.add(k)
                return
            writable = any(windows[j].written is not None for j in sharers)
        for position, (start, nbytes) in enumerate(self._segments(k, window)):
            self.buffers[k][position] = self._ledger.wrap(address + start, nbytes, writable)

    def _address(self, k: int, window: Window) -> int:
        location = self.storages[k].location
        assert location is not None
        return location + window.start

    def _copy(self, k: int, window: Window) -> int:
        assert window.region is not None
        try:
            memory = self._copies[k] = np.empty(window.nbytes, np.uint8)
        except MemoryError as error:
            raise self._ledger.refusal(error, window.nbytes) from None
        if window.upload:
            self._in_portions(
                k, window, lambda part, at: pack(self.storages[k], self.layouts[k], part, memory[at:])
            )
            self.bytes_in += window.nbytes
        return memory.ctypes.data

    def _in_portions(self, k: int, window: Window, copy: Callable[[Region, int], None]) -> None:
        assert window.region is not None
        parts = list(portions(window.region, self.layouts[k], _PORTION_BYTES))
        each = map if len(parts) == 1 else thread_pool().map
        list(each(lambda portion: copy(portion[2], portion[0]), parts))

    def _write_back(self, k: int, window: Window) -> None:
        if not self._driver.is_pocl_cpu:
            # A driver may have worked on a copy, which mapping brings home.
            for buffer in filter(None, self.buffers[k]):
                self._channel.map(buffer, cl.map_flags.READ).base.release(self._channel.queue).wait()
        if not window.direct:
            storage, layout, memory, written = (
                self.storages[k],
                self.layouts[k],
                self._copies[k],
                window.written,
            )
            assert written is not None
            self._in_portions(k, window, lambda part, at: unpack(storage, layout, part, written, memory[at:]))
            self.bytes_out += window.nbytes

    def _close(self, k: int, window: Window) -> None:
        if k in self._borrowers:
            self._borrowers.remove(k)
        else:
            super()._close(k, window)
        self._copies.pop(k, None)


class StagedResidence(Residence):
    """For a device with memory of its own. A large window travels in portions, through the pinned slots."""

    def _open(self, k: int, window: Window, windows: dict[int, Window]) -> None:
        for position, (_, nbytes) in enumerate(self._segments(k, window)):
            self.buffers[k][position] = self._ledger.allocate(nbytes, self._channel)
        if window.upload:
            self._transfer(k, window, None)
            self.bytes_in += window.nbytes

    def _write_back(self, k: int, window: Window) -> None:
        self._transfer(k, window, window.written)
        self.bytes_out += window.nbytes

    def _transfer(self, k: int, window: Window, written: Region | None) -> None:
        """Download the part of the window that is `written`, or with None upload it all."""
        assert window.region is not None
        storage, layout = self.storages[k], self.layouts[k]

        def move(channel: Channel, memory: np.ndarray, portion: tuple[int, int, Region]) -> None:
            start, nbytes, part = portion
            if written is None:
                pack(storage, layout, part, memory)
            self._copy(channel, k, memory[:nbytes], start, upload=written is None)
            if written is not None:
                unpack(storage, layout, part, written, memory)

        parts = list(portions(window.region, layout, _PORTION_BYTES))
        if window.nbytes <= _PAGEABLE_BYTES:
            move(self._channel, np.empty(window.nbytes, np.uint8), parts[0])
            return
        parts = [part for part in parts if not written or overlap(part[2], written)]
        with slot_pool(self._driver).borrow(min(self._driver.lanes, len(parts))) as slots:
            for slot in slots:
                slot.pin(_PORTION_BYTES)
            run_in_lanes(slots, parts, lambda slot, part: move(slot.channel, slot.staging, part))

    def _copy(self, channel: Channel, k: int, memory: np.ndarray, start: int, upload: bool) -> None:
        """One copy for each of the window's buffers that the stretch lies in."""
        size = self._tiling.segment_bytes if self._tiling.segments[k] > 1 else start + memory.size
        while memory.size:
            segment, offset = divmod(start, size)
            part, memory = memory[: size - offset], memory[size - offset :]
            buffer = self.buffers[k][segment]
            assert buffer
            if upload:
                cl.enqueue_copy(channel.queue, buffer, part, dst_offset=offset)
            else:
                cl.enqueue_copy(channel.queue, part, buffer, src_offset=offset)
            start += part.size
