"""Launches that have been enqueued and not waited for, and the errors that they turn out to raise."""

import atexit
import copy
import os
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TextIO

import pyopencl as cl

from anysize.errors import DeviceError
from anysize.plan.tiles import Tile
from anysize.runtime.opencl.drivers import Channel, Driver
from anysize.runtime.opencl.stage import Buffers, Stage
from anysize.runtime.opencl.waiting import outlast_queue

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
        self._driver, self._name = driver, driver.name
        self.channel = Channel(driver)
        self._watches: dict[tuple[Stage, threading.Thread], _Watch] = {}
        self._kept: dict[int, object] = {}
        self._count = 0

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
        self._driver.has_long_launch |= stage.may_be_long
        try:
            stage.enqueue(channel, tile, tile.box, buffers, scalars, None, kernel)
        except cl.Error as error:
            raise DeviceError(f"{self._name} failed during the launch: {error}") from error
        self._count += 1

    def repeat(self, stage: Stage, enqueue: Callable[[], int]) -> bool:
        """False if the driver refused, with nothing done. The usual way then raises the error."""
        _busy[self] = None
        self._driver.has_long_launch |= stage.may_be_long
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
            self.channel.finish(may_be_long=False)
        except cl.Error as error:
            self._forget()
            raise DeviceError(f"{self._name} failed during an earlier launch: {error}") from error
        for (stage, _), watch in self._watches.items():
            watch.error = stage.error(watch.channel)
            if watch.error:
                _failures.append(watch)
        self._forget()

    def _forget(self) -> None:
        self._watches, self._kept, self._count, self._driver.has_long_launch = {}, {}, 0, False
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
    for line in list(_busy):
        outlast_queue(line.channel.queue)
    try:
        drain()
        errors = [watch.error for watch in _failures]
    except DeviceError as error:
        errors = [error]
    _failures.clear()
    for each in errors:
        print(
            f"anysize: a launch failed, and nothing waited for it:\n{type(each).__name__}: {each}",
            file=sys.stderr,
        )
    if errors:
        sys.stderr = _FailingLastFlush(sys.stderr)


class _FailingLastFlush:
    """Python exits with the status 120 if it cannot flush the standard streams (see `sys.exit`).

    An exit handler has no other say in the status but `os._exit`, which would skip the handlers after it and lose
    what open files have buffered.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys._getframe().f_back is None:  # the interpreter's own call
            raise OSError("a launch failed")
