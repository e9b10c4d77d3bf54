"""Launches that have been enqueued and not waited for, and the errors that they turn out to raise."""

import atexit
import copy
import os
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import pyopencl as cl

from anysize.errors import DeviceError
from anysize.plan.tiles import Tile
from anysize.runtime.drivers import Channel, Driver
from anysize.runtime.stage import Buffers, Stage
from anysize.runtime.threads import lane_pool

LOCK = threading.RLock()
# A driver spends memory on each command, so the host runs no further ahead than this.
_MOST_PENDING = 4096


@dataclass(slots=True)
class _Watch:
    """The launches of one stage by one thread, whose checks may fail."""

    thread: threading.Thread
    channel: Channel
    written: set[Hashable] = field(default_factory=set)
    error: Exception | None = None


class Line:
    """A device's one queue for such launches, which keeps them in order whichever threads they come from."""

    def __init__(self, driver: Driver) -> None:
        self._name = driver.name
        self.channel = Channel(driver)
        self._watches: dict[tuple[Stage, threading.Thread], _Watch] = {}
        self._kept: dict[int, object] = {}
        self._count = 0
        self._may_be_long = False

    def enqueue(
        self,
        stage: Stage,
        tile: Tile,
        buffers: Sequence[Buffers],
        scalars: bytes,
        written: Collection[Hashable],
        kernel: cl.Kernel | None = None,
    ) -> None:
        channel = self._watch(stage, written) if stage.source.checks else self.channel
        _busy[self] = None
        self._may_be_long |= stage.may_be_long
        try:
            stage.enqueue(channel, tile, tile.box, buffers, scalars, None, kernel)
        except cl.Error as error:
            raise DeviceError(f"{self._name} failed during the launch: {error}") from error
        self._count += 1

    def repeat(self, stage: Stage, enqueue: Callable[[], int]) -> bool:
        """False if the driver refused, with nothing done. The usual way then raises the error."""
        _busy[self] = None
        self._may_be_long |= stage.may_be_long
        if enqueue():
            return False
        self._count += 1
        self.limit()
        return True

    def limit(self) -> None:
        if self._count >= _MOST_PENDING:
            self.drain()

    def keep(self, memories: Iterable[object]) -> None:
        """A CPU computes in the host's memory, which must not be freed until it is done."""
        for memory in memories:
            self._kept[id(memory)] = memory

    def in_order(self) -> cl.CommandQueue:
        """The queue, for a command that goes between the launches."""
        _busy[self] = None
        return self.channel.queue

    def _watch(self, stage: Stage, written: Collection[Hashable]) -> Channel:
        key = stage, threading.current_thread()
        if key not in self._watches:
            # The same queue with a fault buffer of its own, since each stage numbers its own checks.
            self._watches[key] = _Watch(key[1], copy.copy(self.channel))
        self._watches[key].written.update(written)
        return self._watches[key].channel

    def drain(self) -> None:
        try:
            # A thread that waits in the driver does not hear Ctrl-C.
            lane_pool().submit(
                self.channel.queue.finish
            ).result() if self._may_be_long else self.channel.queue.finish()
        except cl.Error as error:
            self._forget()
            raise DeviceError(f"{self._name} failed during an earlier launch: {error}") from error
        for (stage, _), watch in self._watches.items():
            watch.error = stage.error(watch.channel)
            if watch.error:
                _failures.append(watch)
        self._forget()

    def _forget(self) -> None:
        self._watches, self._kept, self._count, self._may_be_long = {}, {}, 0, False
        _busy.pop(self, None)


_busy: dict[Line, None] = {}
_failures: list[_Watch] = []


@cache
def line_of(driver: Driver) -> Line:
    atexit.register(_finish_at_exit, os.getpid())
    return Line(driver)


def drain() -> None:
    """Wait for every device. Errors stay pending."""
    with LOCK:
        for line in list(_busy):
            line.drain()


def settle(arrays: Collection[Hashable] = ()) -> None:
    """Wait, and raise the first error of this thread's launches, an ended thread's, or those that wrote `arrays`."""
    with LOCK:
        drain()
        me = threading.current_thread()
        ours = [
            watch
            for watch in _failures
            if watch.thread is me or not watch.thread.is_alive() or not watch.written.isdisjoint(arrays)
        ]
        _failures[:] = [watch for watch in _failures if watch not in ours]
    if ours:
        assert ours[0].error
        raise ours[0].error


def _finish_at_exit(owner: int) -> None:
    if os.getpid() != owner:  # a forked child must not call the driver
        return
    with LOCK:
        for line in list(_busy):
            line._may_be_long = False  # no thread can be started now
        drain()
    while _failures:
        print(
            f"anysize: a launch failed, and nothing waited for it:\n{_failures.pop(0).error}", file=sys.stderr
        )
