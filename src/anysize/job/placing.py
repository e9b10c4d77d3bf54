"""Putting one launch's resident arrays where its plan has them: in their pieces on a GPU, or on the host."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.passes.binding import View
from anysize.job.job import Job
from anysize.job.views import realise, snapshot
from anysize.plan.problem import size_of
from anysize.plan.windows import Window
from anysize.report.arrangement import Arrangement
from anysize.runtime.devices import Device
from anysize.runtime.opencl.stage import Stage
from anysize.runtime.resident.allocation import Allocation, allocate
from anysize.runtime.resident.heap import Piece, heap_of
from anysize.runtime.resident.ready import Ready, Source, Table, pieces_of, wrapped
from anysize.runtime.storage import pack, storage_of

_MOST_TABLE_BYTES = 2**16


class Placing:
    """Its user holds `pending.LOCK`."""

    def __init__(self, device: Device, arrangement: Arrangement, call: Call) -> None:
        self._device, self._call = device, call
        self._tiling, self._layouts = arrangement.tiling, arrangement.problem.layouts
        self._views = arrangement.binding.views
        self._is_written = [footprint.is_written for footprint in arrangement.problem.footprints]
        self._homes: dict[int, Allocation] = {
            k: call.homes[view.argument] for k, view in enumerate(self._views) if view.argument in call.homes
        }
        # Copies on the GPU, for the arrays that are read as they were when the launch began.
        self.snapshots: dict[int, Allocation] = {}

    @contextmanager
    def on_device(self) -> Iterator[None]:
        device = self._device
        for home in self._call.homes.values():
            home.move_to(device)
        paged = [k for k in self._homes if self._layouts[k].pages]
        for k, home in self._homes.items():
            if k not in paged:
                assert not any(self._homes[j] is home for j in paged), "one memory cannot be in two places"
                home.to_host(self._is_written[k])
            elif self._views[k].copied is not None:
                self.snapshots[k] = allocate(home.nbytes, "any", device)
                self.snapshots[k].move_to(device)
        if not paged:
            yield
            return
        needed = {piece for k in paged for piece in self._all_pieces(k, self._owner(k))}
        needed.update(piece for k in self.snapshots for piece in self._all_pieces(k, self._homes[k]))
        with heap_of(device).holding(device, needed, self._tiling.peak_bytes):
            for k, copy in self.snapshots.items():
                copy.copy_pieces(self._all_pieces(k, copy), self._all_pieces(k, self._homes[k]))
            for k in paged:
                if self._is_written[k]:
                    self._homes[k].note_written(self._all_pieces(k, self._homes[k]))
            yield

    def buffers(self, k: int, window: Window) -> list[Any]:
        return [piece.buffer for piece in pieces_of(self._owner(k), self._layouts[k], window)]

    def spill(self, snapshots: dict[View, Any]) -> None:
        """After a refusal, so that the rest of the launch can run on the host's copies."""
        for k, copy in self.snapshots.items():
            copy.to_host(False)
            view, array = self._views[k], self._call.arrays[self._views[k].argument]
            offset = array.ctypes.data - self._homes[k].address + view.offset
            assert view.copied is not None
            snapshots[view] = snapshot(
                np.ndarray(view.shape, array.dtype, copy.host, offset, view.strides), view, view.copied
            )
            copy.free()
        for home in self._call.homes.values():
            home.to_host(True)

    def needs_no_host(self, stage: Stage) -> bool:
        """Whether every result stays on the device, and nothing has to be fed to it while it runs."""
        hardware = self._device._hardware
        assert hardware
        if hardware.has_watchdog and not all(
            stage.is_quick(size_of(tile.box)) for tile in self._tiling.tiles
        ):
            return False
        if any(home.is_shared for home in self._homes.values()):
            return False
        return all(self._is_in_place(k) or self._is_table(k) for k in range(len(self._views)))

    def ready(self, job: Job) -> Ready:
        driver = self._device._hardware
        assert driver
        by_array = [self._sources(k, job.tables) for k in range(len(self._views))]
        written: dict[int, list[Piece]] = {}
        for k, home in self._homes.items():
            if self._is_written[k]:
                written.setdefault(home.serial, []).extend(self._all_pieces(k, home) if home.pieces else ())
        by_tile = [[own[number] for own in by_array] for number in range(len(self._tiling.tiles))]
        return Ready(driver, job.stage, self._tiling, by_tile, written)

    def _owner(self, k: int) -> Allocation:
        return self.snapshots.get(k) or self._homes[k]

    def _windows(self, k: int) -> list[Window]:
        return [tile.windows[k] for tile in self._tiling.tiles]

    def _all_pieces(self, k: int, owner: Allocation) -> list[Piece]:
        layout = self._layouts[k]
        return list(
            dict.fromkeys(piece for window in self._windows(k) for piece in pieces_of(owner, layout, window))
        )

    def _is_in_place(self, k: int) -> bool:
        if self._layouts[k].pages:
            return True
        view, hardware = self._views[k], self._device._hardware
        # Only PoCL is known to compute in the very memory that buffers wrap, however they overlap.
        return (
            k in self._homes
            and bool(hardware and hardware.is_pocl_cpu)
            and view.copied is None
            and view.snapshot is None
            and all(window.direct or window.region is None for window in self._windows(k))
        )

    def _is_table(self, k: int) -> bool:
        first, *others = self._windows(k)
        view = self._views[k]
        return (
            not (k in self._homes or self._is_written[k] or view.snapshot or view.copied)
            and isinstance(self._call.arrays[view.argument], np.ndarray)
            and first.nbytes <= min(_MOST_TABLE_BYTES, self._device.max_alloc)
            and all(window == first for window in others)
        )

    def _sources(self, k: int, tables: dict[int, Table]) -> list[list[Source]]:
        """For each tile."""
        driver, windows, layout = self._device._hardware, self._windows(k), self._layouts[k]
        assert driver
        if layout.pages:
            return [[*pieces_of(self._owner(k), layout, window)] for window in windows]
        storage = storage_of(realise(self._views[k], self._call.arrays, {}))
        if k in self._homes:
            return [[*wrapped(driver, self._tiling, k, storage.location or 0, window)] for window in windows]
        window = windows[0]
        if window.region is None:
            return [[]] * len(windows)
        if window.direct:
            contents = ctypes.string_at((storage.location or 0) + window.start, window.nbytes)
        else:
            pack(storage, layout, window.region, memory := np.zeros(window.nbytes, np.uint8))
            contents = memory.tobytes()
        return [[tables.setdefault(k, Table()).holding(driver, contents)]] * len(windows)
