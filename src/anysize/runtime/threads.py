"""The host threads that copy arrays."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

# One lane each to upload, compute and download; and past the most, the host's memory is the limit.
_FEWEST_LANES = 3
_MOST_LANES = 16


def host_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max(cores or 1, _FEWEST_LANES), _MOST_LANES)


@cache
def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(host_threads(), "anysize")


@cache
def lane_pool() -> ThreadPoolExecutor:
    """Lanes wait for devices, so those of launches that run at once must not wait for each other's threads too."""
    return ThreadPoolExecutor(16 * _MOST_LANES, "anysize lane")
