"""Keeping an older PoCL from ending the process when one kernel runs on two queues at once.

PoCL loads a kernel's code anew for each grid that is wider than all before it, and counts the commands that use each
copy. But a command that ends is always taken off the count of the newest copy, and a PoCL that was built with
assertions, as Ubuntu's is, aborts if that is zero. So a wider grid must not start beside a narrower one. Once it has
started, its copy serves all that follow.
"""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from weakref import WeakSet

import pyopencl as cl

from anysize.compiler.ir.call import Shape
from anysize.runtime.opencl import waiting
from anysize.runtime.opencl.drivers import Channel

_POLL_SECONDS = 50e-6


class WidestGrid:
    """For one kernel in groups of one shape."""

    def __init__(self) -> None:
        self._lock, self._width = threading.Lock(), 0
        self._users: WeakSet[Channel] = WeakSet()
        self._widest: tuple[cl.CommandQueue, cl.Event] | None = None  # until it has started

    def enqueue(self, channel: Channel, size: Shape, enqueue: Callable[[], cl.Event]) -> cl.Event:
        with self._lock:
            if self._widest and self._widest[0] is not channel.queue:
                while self._widest[1].command_execution_status > cl.command_execution_status.RUNNING:
                    time.sleep(_POLL_SECONDS)
                self._widest = None
            self._users.add(channel)
            if (width := max(size[:2])) <= self._width:  # PoCL does not look at the third axis
                return enqueue()
            for other in list(self._users):
                if other.queue is not channel.queue:
                    waiting.finish(other.queue)
            event = enqueue()
            channel.queue.flush()
            self._width, self._widest = width, (channel.queue, event)
            return event


@lru_cache(maxsize=4096)
def widest_grid(program: str, group: Shape) -> WidestGrid:
    """By the program's key, since sub-devices share the code that PoCL has loaded."""
    return WidestGrid()
