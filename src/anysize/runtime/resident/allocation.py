"""The bytes of one resident array, wherever they are now.

Each has a stretch of the host's address space, whose pages cost nothing until they are touched. A CPU computes
there, and a GPU's pieces spill there. Views are NumPy views of it, so the planner needs no other kind of array.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import numpy as np

from anysize.plan.paging import piece_bytes
from anysize.runtime.allocator import fits_in_memory, working_memory
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import Device
from anysize.runtime.resident import pending
from anysize.runtime.resident.claims import Claim
from anysize.runtime.resident.heap import (
    Contents,
    Heap,
    Piece,
    clock,
    fill_with_zeros,
    flush,
    heap_of,
    transfer,
)
from anysize.runtime.resident.pools import Pool, pool_of
from anysize.runtime.resident.tape import TAPE, spoil_tape
from anysize.runtime.scratch import scratch_of
from anysize.runtime.threads import copy_in_parallel

_WORD = 4
_NO_MEMORY = np.empty(0, np.uint8)
# Less than this is not worth waiting for the launches that hold on to freed arrays.
_LARGE = 2**20
_serials = itertools.count()
# Held while an array that only one thread has used gets other memory.
MOVING = threading.RLock()
_MEMORY = ("pieces", "_heap", "_pool", "serial", "contents", "device", "host", "scratch", "address", "whole")


def allocate(nbytes: int, contents: Contents, device: Device, may_go_unused: bool = False) -> Allocation:
    allocation = _spare_or_new(-(-nbytes // _WORD) * _WORD, contents, device, may_go_unused)
    allocation.thread = threading.get_ident()
    if tape := TAPE.get():
        tape.made.append((allocation, contents))
    return allocation


def _spare_or_new(nbytes: int, contents: Contents, device: Device, may_go_unused: bool) -> Allocation:
    on_gpu = device._budget.stated[1] if device.staged else 0
    pool = pool_of(device._hardware) if device._hardware else None
    may_reuse = device.staged or (contents == "any" and nbytes <= (CHOICE.get().host_memory or nbytes))
    spare: Allocation | None = pool.take(nbytes, device) if pool and may_reuse else None
    if spare and (contents == "any" or spare._fill_with_zeros()):
        spare._pool = pool
        return spare
    if nbytes >= _LARGE and device._hardware and not device.staged:
        pending.drain(device._hardware)
    if pool and not fits_in_memory(nbytes, on_gpu):
        pool.trim(0)
    allocation = Allocation(
        nbytes, contents, working_memory(nbytes, on_gpu, contents == "zero", may_go_unused)
    )
    allocation._pool = pool if allocation.scratch is None else None
    return allocation


class Allocation:
    def __init__(self, nbytes: int, contents: Contents, memory: np.ndarray) -> None:
        self.pieces: list[Piece] = []
        self._heap: Heap | None = None
        self._pool: Pool | None = None
        self.claims: list[tuple[int, bool]] = []
        self.serial = next(_serials)  # of the memory, which may serve another array once this one is freed
        self.nbytes = -(-nbytes // _WORD) * _WORD
        self.contents: Contents = contents
        self.device: Device | None = None
        # Another library has the memory too, and knows nothing of launches that are still running.
        self.is_shared = False
        self.is_temporary = False
        self.thread: int | None = None  # the only one that has used it, if only one has
        self.kept_as: Hashable = None  # the operation that gave it, if it was stored for being needed twice
        self.has_readers = False  # expressions that have not been computed may read it
        # For a user's temporary, until all of it may have been written: views of the parts that may have been.
        self.written: list[np.ndarray] | None = None
        self.host, self.scratch = memory, scratch_of(memory)
        self.address: int = self.host.ctypes.data
        self.whole = self.host  # the array as it was made, of which all others are views
        self.problem: str | None = None  # why it can no longer be used

    def note_other_thread(self) -> None:
        if self.thread is not None:
            with MOVING:
                self.thread = None

    def exchange_memory(self, other: Allocation) -> None:
        """The views of each then show what those of the other did. The two have one size."""
        ours, theirs = vars(self), vars(other)
        for name in _MEMORY:
            ours[name], theirs[name] = theirs[name], ours[name]

    def free(self, problem: str = "this array has been freed") -> None:
        if self._pool and self.device and not self.is_shared:
            self._pool.give(self._as_spare())
        elif self._heap:
            self._heap.free(self.pieces)
        self.problem, self.pieces, self.device, self._pool = problem, [], None, None
        self.host, self.whole, self.scratch = _NO_MEMORY, _NO_MEMORY, None

    def __del__(self) -> None:
        # As the interpreter shuts down, any global may be None: `contextlib.suppress` too.
        try:  # noqa: SIM105
            self.free()
        except (TypeError, AttributeError):
            pass

    def _as_spare(self) -> Allocation:
        """Another object, since views of this one must not come back to life. Its pieces are the first to go."""
        spare = object.__new__(Allocation)
        vars(spare).update(
            vars(self),
            _pool=None,
            claims=[],
            contents="any",
            is_temporary=False,
            has_readers=False,
            kept_as=None,
            written=None,
            problem=None,
        )
        for piece in self.pieces:
            piece.contents, piece.is_dirty, piece.last_used = "any", False, 0
        return spare

    def _fill_with_zeros(self) -> bool:
        """Only on a GPU: the host gets new zeros for nothing."""
        with self._pieces_lock:
            if not all(piece.buffer for piece in self.pieces):
                return False
            for piece in self.pieces:
                fill_with_zeros(piece)
            self.note_written(self.pieces)
        return True

    @property
    def _pieces_lock(self) -> AbstractContextManager:
        """Another array's launch may otherwise send the pieces back to the host at any moment."""
        return self._heap.lock if self._heap else nullcontext()

    def claimed(self, to_write: bool) -> Claim:
        spoil_tape()
        return Claim((self,), (self,) * to_write)

    @contextmanager
    def on_host(self, to_write: bool) -> Iterator[None]:
        with self.claimed(to_write):
            pending.settle({self.serial})
            self.to_host(to_write)
            yield

    def holds(self, view: np.ndarray) -> bool:
        return bool(self.address <= view.ctypes.data < self.address + self.nbytes)

    def move_to(self, device: Device) -> None:
        if device is self.device:
            return
        if self.device is not None:
            self._wait()
            self.evict()
        self.device, self.pieces, self._heap = device, [], None
        if device.staged and device._hardware and self.nbytes:
            size = piece_bytes(self.nbytes, *device._budget.stated)
            self._heap = heap_of(device)
            self.pieces = [
                Piece(device._hardware, self.host[start : start + size], self.contents)
                for start in range(0, self.nbytes, size)
            ]

    def _wait(self) -> None:
        if self.device and self.device._hardware:
            pending.drain(self.device._hardware)

    def evict(self) -> None:
        if self._heap:
            with self._heap.lock:
                self._heap.evict(self.pieces)

    def to_host(self, to_write: bool) -> None:
        """Let the host use the bytes. It must have waited for the launches on them."""
        if to_write:
            self.evict()
            self.note_written(self.pieces)
        elif self._heap:
            with self._heap.lock:
                flush(self.pieces)

    def note_written(self, pieces: list[Piece]) -> None:
        if self.scratch is not None:
            self.scratch.reserve()
        self.contents = "data"
        for piece in pieces:
            piece.contents, piece.is_dirty, piece.last_used = "data", piece.buffer is not None, clock()

    def copy_pieces(self, own: list[Piece], others: list[Piece]) -> None:
        """On the GPU, in order with the launches."""
        spoil_tape()
        with self._pieces_lock:
            for target, source in zip(own, others, strict=True):
                assert target.buffer and source.buffer
                pending.queue_of(target.driver).in_order().enqueue_copy(target.buffer, source.buffer)
            self.note_written(own)

    def read(self, start: int, out: np.ndarray) -> None:
        """Wait for the launches, and copy bytes out, straight from the GPU where they are there."""
        with self.claimed(False):
            pending.settle({self.serial})
            if not self._heap:
                return copy_in_parallel(out, self.host[start : start + out.size])
            with self._heap.lock:
                self._copy(start, out, upload=False)

    def write(self, start: int, data: np.ndarray) -> None:
        """Wait for the launches, and copy bytes in, straight to the GPU as far as it has room."""
        with self.claimed(True):
            self._wait()
            if not self._heap:
                self.note_written([])
                return copy_in_parallel(self.host[start : start + data.size], data)
            with self._heap.lock:
                pieces = [piece for piece, _, _ in self._stretches(start, data)]
                self._bring_new(pieces, data.size)
                self._copy(start, data, upload=True)
                self.note_written(pieces)

    def _copy(self, start: int, data: np.ndarray, upload: bool) -> None:
        stretches = list(self._stretches(start, data))
        transfer([stretch for stretch in stretches if stretch[0].buffer], upload)
        for piece, offset, part in stretches:
            if not piece.buffer:
                own = piece.host[offset : offset + part.size]
                copy_in_parallel(*((own, part) if upload else (part, own)))

    def _bring_new(self, pieces: list[Piece], nbytes: int) -> None:
        """An array that the GPU can hold displaces older ones. A larger one would only displace itself."""
        if self._heap and self.device:
            fits = nbytes <= self.device._budget.limits[1]
            new = [piece for piece in pieces if piece.buffer or (fits and piece.contents != "data")]
            with suppress(AllocationRefused), self._heap.holding(self.device, set(new), 0):
                pass

    def _stretches(self, start: int, data: np.ndarray) -> Iterator[tuple[Piece, int, np.ndarray]]:
        size = self.pieces[0].host.size if self.pieces else 0
        while size and data.size:
            number, offset = divmod(start, size)
            part, data = data[: size - offset], data[size - offset :]
            yield self.pieces[number], offset, part
            start += part.size
