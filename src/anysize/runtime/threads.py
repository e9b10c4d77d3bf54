"""The host threads that copy arrays."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any

import numpy as np

from anysize.runtime.scratch import copy

# One stream each to upload, compute and download; and past the most, the host's memory is the limit.
_FEWEST_STREAMS = 3
_MOST_STREAMS = 16
_PORTION_BYTES = 8 * 2**20


class _Pool(ThreadPoolExecutor):
    """Its tasks see what `using` had set where they were submitted."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(copy_context().run, fn, *args, **kwargs)


def host_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max(cores or 1, _FEWEST_STREAMS), _MOST_STREAMS)


@cache
def thread_pool() -> ThreadPoolExecutor:
    return _Pool(host_threads(), "anysize")


@cache
def stream_pool() -> ThreadPoolExecutor:
    """Streams wait for devices, so those of launches that run at once must not wait for each other's threads too."""
    return _Pool(16 * _MOST_STREAMS, "anysize stream")


def copy_in_parallel(target: np.ndarray, source: np.ndarray) -> None:
    """For two stretches of bytes. One thread can neither fill the memory's bandwidth nor fault pages in quickly."""
    parts = [slice(start, start + _PORTION_BYTES) for start in range(0, target.size, _PORTION_BYTES)]
    each = map if len(parts) < 2 else thread_pool().map
    list(each(lambda part: copy(target[part], source[part]), parts))
