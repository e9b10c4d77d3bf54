"""Windows that stay on the device for as long as one tile after another has the same."""

from collections.abc import Callable, Sequence

import numpy as np

from anysize.compiler.analysis.footprint import Region, overlap
from anysize.plan.tiles import Tile, Tiling
from anysize.plan.windows import Layout, Window
from anysize.runtime.opencl.drivers import Channel, Driver
from anysize.runtime.opencl.memory import Ledger
from anysize.runtime.opencl.stage import Buffers
from anysize.runtime.opencl.streams import PORTION_BYTES, through_slots
from anysize.runtime.storage import pack, portions, unpack
from anysize.runtime.store import Store
from anysize.runtime.threads import thread_pool

# The pieces that hold a window of the resident array with this number.
Paged = Callable[[int, Window], Buffers]


class Residence:
    """`hold` swaps windows in and out. Subclasses say how one gets its memory, is filled and is written back."""

    def __init__(
        self,
        driver: Driver,
        ledger: Ledger,
        tiling: Tiling,
        layouts: Sequence[Layout],
        stores: Sequence[Store],
        paged: Paged | None = None,
        is_stream: bool = False,
    ) -> None:
        self._driver, self._ledger, self._tiling = driver, ledger, tiling
        self.layouts, self.stores = layouts, stores
        self._paged, self._is_stream = paged, is_stream
        self._windows: dict[int, Window] = {}
        self.buffers: list[Buffers] = [[None] * count for count in tiling.segments]
        self.bytes_in = self.bytes_out = 0
        # Whether a tile has run since the last swap. Until then a window may hold nothing worth keeping.
        self._used: set[int] = set()
        # Windows that are gone, whose memory the next tile's will take over.
        self._vacant: dict[int, Window] = {}
        self._copies: dict[int, np.ndarray] = {}
        self._borrowers: set[int] = set()

    def hold(self, windows: dict[int, Window]) -> None:
        """Have exactly these windows on the device. Results go back before anything new is read."""
        self.let_go(windows)
        self.take_in(windows)

    def let_go(self, windows: dict[int, Window]) -> None:
        """Write back and drop all but those that `windows` has too."""
        for k, old in [*self._windows.items(), *self._vacant.items()]:
            new = windows.get(k)
            if new == old and k in self._windows and not (old.direct or self.layouts[k].private):
                continue
            self._retire(k)
            if new and new.nbytes == old.nbytes and not (new.direct or old.direct):
                self._vacant[k] = old
            else:
                self._vacant.pop(k, None)
                self._close(k)

    def take_in(self, windows: dict[int, Window]) -> None:
        for k, window in windows.items():
            if window.region is None or k in self._windows or self.layouts[k].pages:
                continue
            self._windows[k] = window
            if not self._vacant.pop(k, None):
                self._open(k, window, windows)
            if window.upload:
                self._fill(k, window)
                self.bytes_in += window.nbytes

    def buffers_for(self, tile: Tile) -> list[Buffers]:
        """Each array's buffers, once the tile's windows are held."""
        found = list(self.buffers)
        for k, layout in enumerate(self.layouts):
            if layout.pages and self._paged:
                pieces = self._paged(k, tile.windows[k])
                found[k] = pieces + found[k][len(pieces) :]
        return found

    def mark_used(self) -> None:
        self._used.update(self._windows)

    def write_back(self) -> None:
        """Write all results back now, and keep the memory for the next tile."""
        for k, window in list(self._windows.items()):
            self._retire(k)
            self._vacant[k] = window

    def for_stream(self) -> "Residence":
        """Another, for the windows of a thread that runs tiles beside others."""
        return type(self)(self._driver, self._ledger, self._tiling, self.layouts, self.stores, None, True)

    def absorb(self, stream: "Residence") -> None:
        stream._used.clear()  # what a stream has not written back by now belongs to a tile that failed
        stream.let_go({})
        self.bytes_in += stream.bytes_in
        self.bytes_out += stream.bytes_out

    def _retire(self, k: int) -> None:
        window = self._windows.pop(k, None)
        if window and window.written is not None and k in self._used:
            self._write_back(k, window)
            self.bytes_out += 0 if window.direct else window.nbytes
        self._used.discard(k)

    def _close(self, k: int) -> None:
        if k not in self._borrowers:
            self._ledger.refund(sum(buffer.size for buffer in self.buffers[k] if buffer))
        self._borrowers.discard(k)
        self.buffers[k] = [None] * len(self.buffers[k])
        self._copies.pop(k, None)

    def _open(self, k: int, window: Window, windows: dict[int, Window]) -> None:
        raise NotImplementedError

    def _fill(self, k: int, window: Window) -> None:
        raise NotImplementedError

    def _write_back(self, k: int, window: Window) -> None:
        raise NotImplementedError


class SharedResidence(Residence):
    """For a device that computes in the host's memory: the array itself, or else a packed copy."""

    def _open(self, k: int, window: Window, windows: dict[int, Window]) -> None:
        writable = window.written is not None or not window.direct
        address = self._address(k, window) if window.direct else self._allocate(k, window)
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
        for position, (start, nbytes) in enumerate(self._tiling.segments_of(k, window)):
            self.buffers[k][position] = self._ledger.wrap(address + start, nbytes, writable)

    def _address(self, k: int, window: Window) -> int:
        location = self.stores[k].location
        assert location is not None
        return location + window.start

    def _allocate(self, k: int, window: Window) -> int:
        try:
            memory = self._copies[k] = np.empty(window.nbytes, np.uint8)
        except MemoryError as error:
            raise self._ledger.refusal(error, window.nbytes) from None
        return memory.ctypes.data

    def _fill(self, k: int, window: Window) -> None:
        store, layout, memory = self.stores[k], self.layouts[k], self._copies[k]
        with self._driver.channel.mapped(filter(None, self.buffers[k]), to_write=True):
            self._in_portions(k, window, lambda part, at: pack(store, layout, part, memory[at:]))

    def _write_back(self, k: int, window: Window) -> None:
        with self._driver.channel.mapped(filter(None, self.buffers[k]), to_write=False):
            if not window.direct:
                store, layout, memory = self.stores[k], self.layouts[k], self._copies[k]
                written = window.written or ()
                self._in_portions(
                    k, window, lambda part, at: unpack(store, layout, part, written, memory[at:])
                )

    def _in_portions(self, k: int, window: Window, copy: Callable[[Region, int], None]) -> None:
        assert window.region is not None
        if self._is_stream:  # the other streams keep the other threads busy
            copy(window.region, 0)
            return
        parts = list(portions(window.region, self.layouts[k], PORTION_BYTES))
        each = map if len(parts) == 1 else thread_pool().map
        list(each(lambda portion: copy(portion[2], portion[0]), parts))


class StagedResidence(Residence):
    """For a device with memory of its own. A large window travels in portions, through the pinned slots."""

    def _open(self, k: int, window: Window, windows: dict[int, Window]) -> None:
        for position, (_, nbytes) in enumerate(self._tiling.segments_of(k, window)):
            self.buffers[k][position] = self._ledger.allocate(nbytes, self._driver.channel)

    def _fill(self, k: int, window: Window) -> None:
        self._transfer(k, window, None)

    def _write_back(self, k: int, window: Window) -> None:
        self._transfer(k, window, window.written)

    def _transfer(self, k: int, window: Window, written: Region | None) -> None:
        """Download the part of the window that is `written`, or with None upload it all."""
        assert window.region is not None
        store, layout = self.stores[k], self.layouts[k]

        def move(channel: Channel, memory: np.ndarray, portion: tuple[int, int, Region]) -> None:
            start, nbytes, part = portion
            if written is None:
                pack(store, layout, part, memory)
            self._copy(channel, k, memory[:nbytes], start, upload=written is None)
            if written is not None:
                unpack(store, layout, part, written, memory)

        parts = portions(window.region, layout, PORTION_BYTES)
        wanted = [part for part in parts if not written or overlap(part[2], written)]
        through_slots(self._driver, window.nbytes, wanted, move)

    def _copy(self, channel: Channel, k: int, memory: np.ndarray, start: int, upload: bool) -> None:
        """One copy for each of the window's buffers that the stretch lies in."""
        size = self._tiling.segment_bytes if self._tiling.segments[k] > 1 else start + memory.size
        while memory.size:
            segment, offset = divmod(start, size)
            part, memory = memory[: size - offset], memory[size - offset :]
            buffer = self.buffers[k][segment]
            assert buffer
            (channel.upload if upload else channel.download)(buffer, offset, part)
            start += part.size
