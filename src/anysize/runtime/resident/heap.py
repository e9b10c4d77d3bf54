"""The pieces of arrays that are on a GPU. When it is full, those used least recently go back to the host."""

import itertools
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np

from anysize.runtime.budget import AllocationRefused, Budget
from anysize.runtime.devices import Device
from anysize.runtime.opencl.drivers import Buffer, Channel, Driver
from anysize.runtime.opencl.memory import Ledger
from anysize.runtime.opencl.streams import PORTION_BYTES, slot_pool, through_slots
from anysize.runtime.resident import pending
from anysize.runtime.resident.pools import pool_of
from anysize.runtime.scratch import copy

clock = itertools.count(1).__next__

# "any" and "zero" are those of a new array, which need not be moved.
Contents = Literal["any", "zero", "data"]


@dataclass(slots=True, eq=False)
class Piece:
    """A stretch of an array's bytes. While it has a buffer, that is up to date."""

    driver: Driver
    host: np.ndarray
    contents: Contents
    buffer: Buffer | None = None
    is_dirty: bool = False  # whether `host` is out of date
    last_used: int = 0
    arrived: int = 0  # when it got its present buffer
    pins: int = 0  # the launches that need it to stay


class Traffic(threading.local):
    bytes_in = bytes_out = 0


# All that this thread has moved of pieces, from which a launch takes its own share for its report.
TRAFFIC = Traffic()

# So little, such as the result of a sum, is read straight to where it is wanted.
_MOST_DIRECT_BYTES = 2**12

# A piece, a place in it, and the host's bytes that go there or come from there.
Stretch = tuple[Piece, int, np.ndarray]


def transfer(stretches: Sequence[Stretch], upload: bool) -> None:
    if not stretches:
        return
    first, start, part = stretches[0]
    pending.drain(first.driver)
    if not (upload or stretches[1:]) and part.size <= _MOST_DIRECT_BYTES and first.buffer:
        first.driver.channel.download(first.buffer, start, part)
        TRAFFIC.bytes_out += part.size
        return

    def move(channel: Channel, staging: np.ndarray, portion: Stretch) -> None:
        piece, offset, data = portion
        staging = staging[: data.size]
        assert piece.buffer
        if upload:
            copy(staging, data)
            channel.upload(piece.buffer, offset, staging)
        else:
            channel.download(piece.buffer, offset, staging)
            copy(data, staging)

    portions = [
        (piece, offset + start, data[start : start + PORTION_BYTES])
        for piece, offset, data in stretches
        for start in range(0, data.size, PORTION_BYTES)
    ]
    nbytes = sum(data.size for _, _, data in stretches)
    through_slots(stretches[0][0].driver, nbytes, portions, move)
    TRAFFIC.bytes_in += nbytes * upload
    TRAFFIC.bytes_out += nbytes * (not upload)


def flush(pieces: Collection[Piece]) -> None:
    """Bring the host's bytes up to date."""
    transfer([(piece, 0, piece.host) for piece in pieces if piece.is_dirty], upload=False)
    for piece in pieces:
        piece.is_dirty = False


def fill_with_zeros(piece: Piece) -> None:
    assert piece.buffer
    pending.queue_of(piece.driver).in_order().enqueue_zeros(piece.buffer)


class Heap:
    """What resident arrays hold of one budget, which a device shares with its sub-devices.

    Its user holds `lock`, but for `holding`.
    """

    def __init__(self, device: Device) -> None:
        self._budget, self.lock = device._budget, device._driver.root.resident_lock
        self._pieces: dict[Piece, int] = {}  # with their sizes
        self._held = 0
        self._freed: deque[Piece] = deque()

    @property
    def room(self) -> int:
        self._collect()
        return self._budget.limits[1] - self._held

    def _collect(self) -> None:
        while self._freed:
            piece = self._freed.popleft()
            piece.is_dirty = False
            self.evict([piece])

    def free(self, pieces: Collection[Piece]) -> None:
        """For an array that is gone. The garbage collector may call this at any moment, so it only takes a note."""
        for piece in pieces:
            piece.host = piece.host[
                :0
            ].copy()  # neither the note nor a replay may keep the memory, or its file
        self._freed.extend(pieces)

    @contextmanager
    def holding(self, device: Device, pieces: Collection[Piece], beside: int) -> Iterator[None]:
        """Have these pieces on the device throughout, with room for `beside` more bytes."""
        with self.lock:
            self._pin(pieces, 1)
        try:
            with self.lock:
                missing = [piece for piece in pieces if piece.buffer is None]
                if missing or beside:
                    self.make_room(sum(piece.host.size for piece in missing) + beside)
                    self._bring(device, missing)
            yield
        finally:
            with self.lock:
                self._pin(pieces, -1)

    @staticmethod
    def _pin(pieces: Collection[Piece], change: int) -> None:
        now = clock()
        for piece in pieces:
            piece.pins, piece.last_used = piece.pins + change, now

    def make_room(self, nbytes: int) -> None:
        lacking, leaving = nbytes - self.room, []
        for piece in sorted(self._pieces, key=lambda piece: piece.last_used) if lacking > 0 else ():
            if lacking > 0 and not piece.pins:
                leaving.append(piece)
                lacking -= piece.host.size
        self.evict(leaving)

    def vacate(self, device: Device) -> None:
        """After a refusal: give the driver back all that can be spared."""
        pool_of(device._driver).trim(0)
        for heap in list(_heaps.values()):
            if heap.lock is self.lock:  # the spares were those of any view of the device
                heap._collect()
        self.evict([piece for piece in self._pieces if not piece.pins])
        pending.drain(device._driver)
        slot_pool(device._driver).free_device_memory()

    def evict(self, pieces: Collection[Piece]) -> None:
        for driver in {piece.driver for piece in pieces}:
            flush([piece for piece in pieces if piece.driver is driver])
        for piece in pieces:
            self._held -= self._pieces.pop(piece, 0)
            piece.buffer = None

    def _bring(self, device: Device, pieces: Sequence[Piece]) -> None:
        try:
            for piece in pieces:
                piece.buffer, piece.arrived = self._allocate(device, piece), clock()
                self._pieces[piece] = piece.host.size
                self._held += piece.host.size
                if piece.contents == "zero":
                    fill_with_zeros(piece)
            transfer([(piece, 0, piece.host) for piece in pieces if piece.contents == "data"], upload=True)
        except BaseException:
            self.evict(pieces)  # a buffer that was never filled must not pass for up to date
            raise

    def _allocate(self, device: Device, piece: Piece) -> Buffer:
        driver, nbytes = piece.driver, piece.host.size
        try:
            return Ledger(device, driver).allocate(nbytes, driver.channel)
        except AllocationRefused:
            self.vacate(device)
            return Ledger(device, driver).allocate(nbytes, driver.channel)


_heaps: dict[Budget, Heap] = {}


def heap_of(device: Device) -> Heap:
    return _heaps.get(device._budget) or _heaps.setdefault(device._budget, Heap(device))


def make_room(device: Device, nbytes: int) -> None:
    """For a launch's own buffers, which come before resident arrays that it does not use."""
    if heap := _heaps.get(device._budget):
        with heap.lock:
            heap.make_room(nbytes)


def vacate(device: Device) -> None:
    with (heap := heap_of(device)).lock:
        heap.vacate(device)
