"""Launches that have been enqueued and not waited for, and the errors that they turn out to raise."""

import atexit
import copy
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TextIO

from anysize.errors import DeviceError
from anysize.plan.tiles import Tile
from anysize.runtime.opencl.drivers import Channel, Driver, DriverError
from anysize.runtime.opencl.stage import Buffers, Command, Kernel, Stage
from anysize.runtime.opencl.waiting import outlast_queue

# A driver spends memory on each command, so the host runs no further ahead than this.
_MOST_PENDING = 4096
_MOST_SPARE = 64


@dataclass(slots=True, eq=False)
class _Watch:
    """The launches of one stage by one thread, whose checks may fail."""

    stage: Stage
    thread: threading.Thread
    channel: Channel
    written: set[Hashable] = field(default_factory=set)
    is_read: bool = False
    reading: threading.Lock = field(default_factory=threading.Lock)

    def note_failure(self, spare: deque[Channel]) -> None:
        """Once, however many threads have waited for the launches. Its channel can then serve another."""
        with self.reading:
            if not self.is_read:
                if error := self.stage.error(self.channel):
                    _failures[self] = error
                self.is_read = True
                spare.append(self.channel)


@dataclass(slots=True, eq=False)
class _Batch:
    """What has been enqueued between two waits."""

    watches: dict[tuple[Stage, threading.Thread], _Watch] = field(default_factory=dict)
    kept: dict[int, object] = field(default_factory=dict)
    count: int = 0


class DeviceQueue:
    """A device's one queue for such launches, which keeps them in order whichever threads they come from.

    Whoever adds to it holds `lock`. Waiting for it takes none.
    """

    def __init__(self, driver: Driver) -> None:
        self.driver, self.lock = driver, driver.root.resident_lock
        self.channel = Channel(driver)
        self._batches = [_Batch()]  # those that may still be running. The last is being added to.
        # Their fault buffers are clear. To make a new one, NVIDIA's driver waits for the launches before.
        self._spare: deque[Channel] = deque(maxlen=_MOST_SPARE)

    def enqueue(
        self,
        stage: Stage,
        tile: Tile,
        buffers: Sequence[Buffers],
        scalars: bytes,
        written: Collection[Hashable],
        kernel: Kernel | None = None,
        command: Command | None = None,
    ) -> None:
        channel = self._watch(stage, written) if stage.source.checks else self.channel
        self._batches[-1].count += 1
        self.driver.has_long_launch |= stage.may_be_long
        try:
            stage.enqueue(channel, tile, tile.box, buffers, scalars, None, kernel, command)
        except DriverError as error:
            raise DeviceError(f"{self.driver.name} failed during the launch: {error}") from error

    def repeat(self, stage: Stage, enqueue: Callable[[], int]) -> bool:
        """False if the driver refused, with nothing done. The usual way then raises the error."""
        self._batches[-1].count += 1
        self.driver.has_long_launch |= stage.may_be_long
        return not enqueue()

    def limit(self) -> None:
        if self._batches[-1].count >= _MOST_PENDING:
            self.drain()

    def keep(self, memories: Iterable[object]) -> None:
        """A CPU computes in the host's memory, which must not be freed until it is done."""
        kept = self._batches[-1].kept
        for memory in memories:
            kept[id(memory)] = memory

    def in_order(self) -> Channel:
        """The queue, for a command that goes between the launches."""
        self._batches[-1].count += 1
        return self.channel

    def _watch(self, stage: Stage, written: Collection[Hashable]) -> Channel:
        key, watches = (stage, threading.current_thread()), self._batches[-1].watches
        if key not in watches:
            # The same queue with a fault buffer of its own, since each stage numbers its own checks.
            watches[key] = _Watch(*key, self._spare.pop() if self._spare else copy.copy(self.channel))
        watches[key].written.update(written)
        return watches[key].channel

    @property
    def is_busy(self) -> bool:
        return len(self._batches) > 1 or self._batches[-1].count > 0

    def drain(self) -> None:
        with self.lock:
            earlier, self._batches = self._batches, [*self._batches, _Batch()]
        try:
            self.channel.finish(may_be_long=False)
            for batch in earlier:
                for watch in batch.watches.values():
                    watch.note_failure(self._spare)
        except (DriverError, DeviceError) as error:
            self._forget(earlier)
            raise DeviceError(f"{self.driver.name} failed during an earlier launch: {error}") from error
        self._forget(earlier)

    def _forget(self, ended: list[_Batch]) -> None:
        with self.lock:
            self._batches = [batch for batch in self._batches if batch not in ended]
            self.driver.has_long_launch &= self.is_busy


_by_driver: dict[Driver, DeviceQueue] = {}
_failures: dict[_Watch, Exception] = {}


def queue_of(driver: Driver) -> DeviceQueue:
    try:
        return _by_driver[driver]
    except KeyError:
        with driver.root.resident_lock:
            if driver not in _by_driver:
                _finish_on_exit()
                _by_driver[driver] = DeviceQueue(driver)
            return _by_driver[driver]


def drain(device: Driver | None = None) -> None:
    """Wait for a device with all its parts, or else for every device. Errors stay pending."""
    for queue in list(_by_driver.values()):
        if queue.is_busy and (device is None or queue.driver.root is device.root):
            queue.drain()


def settle(arrays: Collection[Hashable] = ()) -> None:
    """Wait, and raise the first error of this thread's launches, an ended thread's, or those that wrote `arrays`."""
    drain()
    me = threading.current_thread()
    errors = [
        _failures.pop(watch, None)
        for watch in list(_failures)
        if watch.thread is me or not watch.thread.is_alive() or not watch.written.isdisjoint(arrays)
    ]
    if error := next(filter(None, errors), None):
        raise error


@cache
def _finish_on_exit() -> None:
    atexit.register(_finish_at_exit, os.getpid())


def _finish_at_exit(owner: int) -> None:
    if os.getpid() != owner:  # a forked child must not call the driver
        return
    for queue in _by_driver.values():
        if queue.is_busy:
            outlast_queue(queue.channel.queue)
    try:
        drain()
        errors = list(_failures.values())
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
