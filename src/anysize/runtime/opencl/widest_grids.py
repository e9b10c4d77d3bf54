"""Keeping an older PoCL from ending the process when one kernel runs on two queues at once.

PoCL loads a kernel's code anew for each grid that is wider than all before it, and counts the commands that use each
copy. But a command that ends is always taken off the count of the newest copy, and a PoCL that was built with
assertions, as Ubuntu's is, aborts if that is zero. So a wider grid must not start beside a narrower one. Once it has
started, its copy serves all that follow.
"""

import threading
import time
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
        self._channels: WeakSet[Channel] = WeakSet()
        self._latest: Channel | None = None
        self._widest: cl.Event | None = None  # the latest channel's, until it has started

    def enqueue(
        self, channel: Channel, kernel: cl.Kernel, size: Shape, group: Shape, after: list[cl.Event] | None
    ) -> cl.Event:
        with self._lock:
            if channel is not self._latest:
                self._hand_to(channel)
            # PoCL does not look at the third axis.
            if size[0] <= self._width and (len(size) == 1 or size[1] <= self._width):
                return cl.enqueue_nd_range_kernel(channel.queue, kernel, size, group, None, after)
            for other in list(self._channels):
                if other.queue is not channel.queue:
                    waiting.finish(other.queue)
            event = cl.enqueue_nd_range_kernel(channel.queue, kernel, size, group, None, after)
            channel.queue.flush()
            self._width, self._widest = max(size[:2]), event
            return event

    def _hand_to(self, channel: Channel) -> None:
        if self._widest and self._latest and self._latest.queue is not channel.queue:
            while self._widest.command_execution_status > cl.command_execution_status.RUNNING:
                time.sleep(_POLL_SECONDS)
            self._widest = None
        self._channels.add(channel)
        self._latest = channel


@lru_cache(maxsize=4096)
def widest_grid(program: str, group: Shape) -> WidestGrid:
    """By the program's key, since sub-devices share the code that PoCL has loaded."""
    return WidestGrid()
