"""Host threads and pinned memory for copying to a card and back.

One thread copies at a tenth of the link's speed, and pinning is slower still, so many threads each keep
a few small pinned slots and reuse them from launch to launch.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np
import pyopencl as cl

from anysize.plan.tiles import SLOTS_PER_LANE
from anysize.runtime.drivers import Channel, Driver
from anysize.runtime.memory import Ledger, is_shortage

_MOST_LANES = 16
_PAGE = 4096

Task = TypeVar("Task")
# Starts a task in a slot, and returns what finishes it.
Starter = Callable[["Slot", Task], Callable[[], None]]


def host_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_LANES)


@cache
def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(host_threads(), "anysize")


class Slot:
    """A queue with pinned memory, and device buffers that it keeps for the next launch."""

    def __init__(self, driver: Driver) -> None:
        self.channel = Channel(driver)
        self._context = driver.context
        self._pinned = np.empty(0, np.uint8)
        self._spare: list[cl.Buffer] = []
        self.buffers: dict[int, cl.Buffer] = {}
        self.staging: dict[int, np.ndarray] = {}

    def prepare(self, sizes: dict[int, int], ledger: Ledger | None) -> None:
        """Set aside pinned memory of each size, and with a ledger a device buffer too."""
        rounded = [-(-nbytes // _PAGE) * _PAGE for nbytes in sizes.values()]
        if sum(rounded) > self._pinned.size:
            self.staging = {}
            self._pinned = self._pin(sum(rounded))
        starts = np.cumsum([0, *rounded]).tolist()
        self.staging = {
            k: self._pinned[start : start + n] for (k, n), start in zip(sizes.items(), starts, strict=False)
        }
        if ledger:
            spare, self.buffers = list(self.buffers.values()), {}
            for k, nbytes in sizes.items():
                self.buffers[k] = self._reuse(spare, nbytes, ledger) or ledger.allocate(nbytes, self.channel)

    @staticmethod
    def _reuse(spare: list[cl.Buffer], nbytes: int, ledger: Ledger) -> cl.Buffer | None:
        for position, buffer in enumerate(spare):
            if buffer.size == nbytes:
                ledger.charge(nbytes)
                return spare.pop(position)
        return None

    def _pin(self, nbytes: int) -> np.ndarray:
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            flags = cl.map_flags.READ | cl.map_flags.WRITE
            return cl.enqueue_map_buffer(self.channel.queue, buffer, flags, 0, (nbytes,), np.uint8)[0]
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


def run_in_lanes(slots: Sequence[Slot], tasks: Iterable[Task], start: Starter[Task]) -> None:
    """Deal the tasks out as lanes come free. A lane starts its next task before it finishes its last."""
    pending, taking, stopped = iter(tasks), threading.Lock(), threading.Event()

    def lane(own: Sequence[Slot]) -> None:
        finishers: list[Callable[[], None]] = []
        turn = 0
        try:
            while not stopped.is_set():
                if len(finishers) == len(own):
                    finishers.pop(0)()
                with taking:
                    task = next(pending, None)
                if task is None:
                    break
                finishers.append(start(own[turn % len(own)], task))
                turn += 1
            while finishers:
                finishers.pop(0)()
        except BaseException:
            stopped.set()
            _drain(own)
            raise

    lanes = [slots[k : k + SLOTS_PER_LANE] for k in range(0, len(slots), SLOTS_PER_LANE)]
    if len(lanes) == 1:
        lane(lanes[0])
        return
    futures = []
    try:
        for own in lanes:
            futures.append(thread_pool().submit(lane, own))
        wait(futures)
    finally:
        # After Ctrl-C too, no thread may go on writing to the user's arrays.
        stopped.set()
        wait(futures)
    for future in futures:
        future.result()


def _drain(slots: Sequence[Slot]) -> None:
    for slot in slots:
        with contextlib.suppress(cl.Error):
            slot.channel.queue.finish()
        slot.channel.forget_faults()
