"""Streams for copying to a GPU and back: host threads, each with a queue and pinned memory.

One thread copies at a tenth of the link's speed, and pinning is slower still, so many threads each keep
a small pinned slot and reuse it from launch to launch.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl

from anysize.plan.tiles import STREAMED_BYTES
from anysize.runtime.opencl.drivers import Channel, Driver
from anysize.runtime.opencl.memory import Ledger, is_shortage
from anysize.runtime.opencl.waiting import outlast_threads
from anysize.runtime.threads import stream_pool

# Rounding up lets launches of about the same size reuse what was pinned.
_PIN_STEP = 2**20

PORTION_BYTES = STREAMED_BYTES // 3
# Below this, pinning memory costs more than it saves.
_PAGEABLE_BYTES = 2**19

Task = TypeVar("Task")
Stream = TypeVar("Stream")


class Slot:
    """A queue with pinned memory, and device buffers that it keeps for the next launch."""

    def __init__(self, driver: Driver) -> None:
        self.channel = Channel(driver, timed=True)
        self._context = driver.context
        self.staging = np.empty(0, np.uint8)
        self.buffers: dict[int, cl.Buffer] = {}

    def pin(self, nbytes: int) -> None:
        """Have at least this much staging memory."""
        if nbytes > self.staging.size:
            self.staging = self._pinned(-(-nbytes // _PIN_STEP) * _PIN_STEP)

    def prepare(self, staging_bytes: int, buffer_bytes: dict[int, int], ledger: Ledger) -> None:
        self.pin(staging_bytes)
        spare, self.buffers = list(self.buffers.values()), {}
        for k, nbytes in buffer_bytes.items():
            self.buffers[k] = self._reuse(spare, nbytes, ledger) or ledger.allocate(nbytes, self.channel)

    @staticmethod
    def _reuse(spare: list[cl.Buffer], nbytes: int, ledger: Ledger) -> cl.Buffer | None:
        for position, buffer in enumerate(spare):
            if buffer.size == nbytes:
                ledger.charge(nbytes)
                return spare.pop(position)
        return None

    def _pinned(self, nbytes: int) -> Any:
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            return self.channel.map(buffer, cl.map_flags.READ | cl.map_flags.WRITE)
        except (cl.Error, MemoryError) as error:
            if not is_shortage(error):
                raise
            return np.empty(nbytes, np.uint8)  # slower, but as good


class SlotPool:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._idle: list[Slot] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def borrow(self, count: int) -> Iterator[list[Slot]]:
        with self._lock:
            slots, self._idle = self._idle[:count], self._idle[count:]
        try:
            slots += [Slot(self._driver) for _ in range(count - len(slots))]
            yield slots
        finally:
            with self._lock:
                self._idle = slots + self._idle

    def free_device_memory(self) -> None:
        with self._lock:
            for slot in self._idle:
                slot.buffers = {}


slot_pool = cache(SlotPool)


def through_slots(
    driver: Driver, nbytes: int, portions: Sequence[Task], move: Callable[[Channel, np.ndarray, Task], None]
) -> None:
    """Move `nbytes` to a GPU or back: `move` gets a queue and staging memory for each of the portions."""
    if nbytes <= _PAGEABLE_BYTES:
        for portion in portions:
            move(driver.channel, np.empty(nbytes, np.uint8), portion)
        return
    with slot_pool(driver).borrow(min(driver.streams, len(portions))) as slots:
        for slot in slots:
            slot.pin(PORTION_BYTES)
        run_in_streams(slots, portions, lambda slot, portion: move(slot.channel, slot.staging, portion))


def run_in_streams(
    streams: Sequence[Stream], tasks: Iterable[Task], run: Callable[[Stream, Task], None]
) -> None:
    """Deal the tasks out as the streams come free, each in a thread of its own."""
    pending, taking, stopped = iter(tasks), threading.Lock(), threading.Event()

    def serve(stream: Stream) -> None:
        try:
            while not stopped.is_set():
                with taking:
                    task = next(pending, None)
                if task is None:
                    return
                run(stream, task)
        except BaseException:
            stopped.set()
            if isinstance(stream, Slot):
                stream.channel.abandon()
            raise

    futures = []
    try:
        for stream in streams:
            futures.append(stream_pool().submit(copy_context().run, serve, stream))
        wait(futures)
    finally:
        # After Ctrl-C too, no thread may go on writing to the user's arrays.
        stopped.set()
        outlast_threads(futures)
    for future in futures:
        future.result()
