"""The bytes of one resident array, wherever they are now.

Each has a stretch of the host's address space, whose pages cost nothing until they are touched. A CPU computes
there, and a card's pieces spill there. Views are NumPy views of it, so the planner needs no other kind of array.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyopencl as cl

from anysize.plan.paging import piece_bytes
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.devices import Device
from anysize.runtime.resident import pending
from anysize.runtime.resident.heap import Contents, Heap, Piece, flush, heap_of, transfer
from anysize.runtime.resident.pools import host_pool
from anysize.runtime.threads import copy_in_parallel

# What OpenCL asks of a buffer, and more than JAX needs to share memory.
ALIGNMENT = 128
_WORD = 4
# Less than this, malloc reuses by itself.
_LEAST_POOLED = 2**20
_serials = itertools.count()


class Allocation:
    def __init__(
        self, nbytes: int, contents: Contents, device: Device | None, memory: np.ndarray | None = None
    ) -> None:
        self.pieces: list[Piece] = []
        self._heap: Heap | None = None
        self._is_pooled = False
        self.serial = next(_serials)
        self.nbytes = -(-nbytes // _WORD) * _WORD
        self.contents: Contents = contents
        self.device: Device | None = None
        # Another library has the memory too, and knows nothing of launches that are still running.
        self.is_shared = False
        self.memory = self._new_memory(device) if memory is None else memory
        self.host = self.memory[-self.memory.ctypes.data % ALIGNMENT :][: self.nbytes]
        self.address: int = self.host.ctypes.data
        self.whole = self.host  # the array as it was made, of which all others are views
        self.is_temporary = False
        self.problem: str | None = None  # why it can no longer be used

    def _new_memory(self, device: Device | None) -> np.ndarray:
        size = self.nbytes + ALIGNMENT
        self._is_pooled = size >= _LEAST_POOLED and not (device and device.staged)
        if self._is_pooled:
            if self.contents == "any" and (memory := host_pool().take(size)) is not None:
                return memory
            pending.drain()  # launches that are still running may hold on to freed arrays
        return (np.zeros if self.contents == "zero" else np.empty)(size, np.uint8)

    def free(self, problem: str = "this array has been freed") -> None:
        self.problem = problem
        pieces, self.pieces, self.device = self.pieces, [], None
        if self._heap:
            self._heap.free(pieces)
        if self._is_pooled and not self.is_shared:
            host_pool().give(self.memory)
        self._is_pooled = False
        self.memory = self.host = self.whole = np.empty(0, np.uint8)

    def __del__(self) -> None:
        with suppress(TypeError, AttributeError):  # the interpreter may be shutting down
            self.free()

    def holds(self, view: np.ndarray) -> bool:
        return bool(self.address <= view.ctypes.data < self.address + self.nbytes)

    def move_to(self, device: Device) -> None:
        if device is self.device:
            return
        if self.device is not None:
            pending.drain()
            self.evict()
        self.device, self.pieces, self._heap = device, [], None
        if device.staged and device._hardware and self.nbytes:
            size = piece_bytes(self.nbytes, *device._budget.stated)
            self._heap, self._is_pooled = heap_of(device), False
            self.pieces = [
                Piece(device._hardware, self.host[start : start + size], self.contents)
                for start in range(0, self.nbytes, size)
            ]

    def evict(self) -> None:
        if self._heap:
            self._heap.evict(self.pieces)

    def to_host(self, to_write: bool) -> None:
        """Let the host use the bytes. It must have waited for the launches on them."""
        if not to_write:
            flush(self.pieces)
            return
        self.evict()
        self.note_written(self.pieces)

    def note_written(self, pieces: list[Piece]) -> None:
        self.contents = "data"
        for piece in pieces:
            piece.contents, piece.is_dirty = "data", piece.buffer is not None

    def copy_pieces(self, own: list[Piece], others: list[Piece]) -> None:
        """On the card, in order with the launches."""
        for target, source in zip(own, others, strict=True):
            assert target.buffer and source.buffer
            cl.enqueue_copy(pending.line_of(target.driver).in_order(), target.buffer, source.buffer)
        self.note_written(own)

    def read(self, start: int, out: np.ndarray) -> None:
        """Copy bytes out, straight from the card where they are there."""
        on_card = []
        for piece, offset, part in self._stretches(start, out):
            if piece.buffer:
                on_card.append((piece, offset, part))
            else:
                copy_in_parallel(part, piece.host[offset : offset + part.size])
        transfer(on_card, upload=False)
        if not self.pieces:
            copy_in_parallel(out, self.host[start : start + out.size])

    def write(self, start: int, data: np.ndarray) -> None:
        """Copy bytes in, straight to the card as far as it has room."""
        stretches = list(self._stretches(start, data))
        self._bring_new([piece for piece, _, _ in stretches], data.size)
        transfer([stretch for stretch in stretches if stretch[0].buffer], upload=True)
        for piece, offset, part in stretches:
            if not piece.buffer:
                copy_in_parallel(piece.host[offset : offset + part.size], part)
        if not self.pieces:
            copy_in_parallel(self.host[start : start + data.size], data)
        self.note_written([piece for piece, _, _ in stretches])

    def _bring_new(self, pieces: list[Piece], nbytes: int) -> None:
        """An array that the card can hold displaces older ones. A larger one would only displace itself."""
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
