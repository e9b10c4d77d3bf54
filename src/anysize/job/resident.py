"""Putting a request's resident arrays where its job has them: in their pieces on a GPU, or on the host."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.passes.outline import outline_of
from anysize.job.job import Job
from anysize.job.request import Request
from anysize.job.views import snapshot
from anysize.plan.paging import piece_numbers
from anysize.plan.windows import Window
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.opencl.stage import Buffers
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation, allocate
from anysize.runtime.resident.claims import Claim
from anysize.runtime.resident.heap import Piece, heap_of, vacate


def without_resident_arrays(call: Call) -> Call:
    """The same call on the host's copies of its resident arrays, which are brought up to date."""
    written = outline_of(call.program).written
    for k, allocation in call.allocations.items():
        with allocation.on_host(k in written):
            pass
    return replace(call, allocations={})


class ResidentArrays:
    """They go by their numbers among the job's arrays."""

    def __init__(self, job: Job, request: Request) -> None:
        self._job, self._request, given = job, request, request.call.allocations
        self._views, self._problem = job.arrangement.views, job.arrangement.problem
        self.allocations: dict[int, Allocation] = {
            k: given[view.argument] for k, view in enumerate(self._views) if view.argument in given
        }
        # Copies on the GPU, for the arrays that are read as they were when the launch began.
        self.snapshots: dict[int, Allocation] = {}

    def claimed(self) -> Claim:
        footprints = self._problem.footprints
        written = [each for k, each in self.allocations.items() if footprints[k].is_written]
        return Claim(self._request.call.allocations.values(), written, self._job.device)

    def placed(self) -> AbstractContextManager:
        """They stay where the job has them until the block ends."""
        device, layouts = self._job.device, self._problem.layouts
        for allocation in self._request.call.allocations.values():
            allocation.move_to(device)
        paged = [k for k in self.allocations if layouts[k].pages]
        for k, allocation in self.allocations.items():
            if k not in paged:
                assert not any(self.allocations[j] is allocation for j in paged), "it cannot be in two places"
                allocation.to_host(self._problem.footprints[k].is_written)
        return self._spilling(self._on_gpu(paged)) if paged else nullcontext()

    @contextmanager
    def _spilling(self, on_gpu: AbstractContextManager) -> Iterator[None]:
        """After a refusal they are all on the host, where the rest of the job can run on them."""
        try:
            with on_gpu:
                yield
        except AllocationRefused:
            self._spill()
            raise

    def wait(self) -> None:
        """For the launches before this one. The error of one that wrote these arrays is raised."""
        if given := self._request.call.allocations:
            pending.settle({each.serial for each in given.values()})

    def pieces(self, k: int, window: Window, of: Allocation | None = None) -> list[Piece]:
        owner = of or self.snapshots.get(k) or self.allocations[k]
        return [owner.pieces[number] for number in piece_numbers(self._problem.layouts[k], window)]

    def buffers(self, k: int, window: Window) -> Buffers:
        return [piece.buffer for piece in self.pieces(k, window)]

    def written_pieces(self) -> dict[int, list[Piece]]:
        """By the serial number of each allocation that is written."""
        written: dict[int, list[Piece]] = {}
        for k, each in self.allocations.items():
            if self._problem.footprints[k].is_written:
                written.setdefault(each.serial, []).extend(self._all_pieces(k, each) if each.pieces else ())
        return written

    def _all_pieces(self, k: int, owner: Allocation) -> list[Piece]:
        tiles = self._job.arrangement.tiling.tiles
        return list(
            dict.fromkeys(piece for tile in tiles for piece in self.pieces(k, tile.windows[k], owner))
        )

    @contextmanager
    def _on_gpu(self, paged: list[int]) -> Iterator[None]:
        job, device = self._job, self._job.device
        copies = {
            k: allocate(self.allocations[k].nbytes, "any", device)
            for k in paged
            if self._views[k].copied is not None
        }
        for copy in copies.values():
            copy.move_to(device)
        owners = [*((k, self.allocations[k]) for k in paged), *copies.items()]
        needed = {piece for k, owner in owners for piece in self._all_pieces(k, owner)}
        with (
            device._budget.reserving(job.plan.peak_bytes),
            heap_of(device).holding(device, needed, job.arrangement.tiling.peak_bytes),
        ):
            for k, copy in copies.items():
                copy.copy_pieces(self._all_pieces(k, copy), self._all_pieces(k, self.allocations[k]))
            self.snapshots = copies
            for k in paged:
                if self._problem.footprints[k].is_written:
                    self.allocations[k].note_written(self._all_pieces(k, self.allocations[k]))
            yield

    def _spill(self) -> None:
        arrays, snapshots = self._request.call.arrays, self._request.snapshots
        for k, copy in self.snapshots.items():
            copy.to_host(False)
            view, array = self._views[k], arrays[self._views[k].argument]
            offset = array.ctypes.data - self.allocations[k].address + view.offset
            assert view.copied is not None
            saved = np.ndarray(view.shape, array.dtype, copy.host, offset, view.strides)
            snapshots[view] = snapshot(saved, view, view.copied)
            copy.free()
        self.wait()
        for k, allocation in self.allocations.items():
            allocation.to_host(self._problem.footprints[k].is_written)
        vacate(self._job.device)
