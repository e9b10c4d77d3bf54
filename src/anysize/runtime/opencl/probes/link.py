"""What it costs the host to reach the device: copies each way, and a launch."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.runtime.opencl.probes.bench import Bench, WrongResult, median_seconds

# Past the largest caches of a host, which would speed a pageable copy. Pinning it takes most of a second.
MOST_BYTES = 2**30
_SECONDS_EACH = 0.25
_LAUNCHES = 300
_COUNTING = "__kernel void count(__global uint *launches) { *launches += 1; }"


@dataclass(frozen=True, slots=True)
class Transfer:
    direction: str  # "host_to_device" or "device_to_host"
    memory: str  # "pageable" or "pinned"
    nbytes: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Latency:
    """Seconds, for a kernel of one work item."""

    queued_to_start: float  # by the device's clock
    round_trip: float  # from before the launch until after the wait, by the host's


def transfers(bench: Bench, nbytes: int) -> Iterator[Transfer]:
    yield from _both_ways(bench, np.empty(nbytes // 4, np.uint32), "pageable")
    with _pinned(bench, nbytes) as host:
        yield from _both_ways(bench, host, "pinned")


@contextmanager
def _pinned(bench: Bench, nbytes: int) -> Iterator[np.ndarray]:
    buffer = bench.buffer(nbytes, cl.mem_flags.ALLOC_HOST_PTR)
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    mapped: Any = cl.enqueue_map_buffer(bench.queue, buffer, access, 0, (nbytes // 4,), np.dtype("u4"))[0]
    try:
        yield mapped
    finally:
        mapped.base.release(bench.queue).wait()


def _both_ways(bench: Bench, host: np.ndarray, memory: str) -> Iterator[Transfer]:
    buffer = bench.buffer(host.nbytes)
    rows = host.reshape(-1, 1024)
    # Each row and column has its own number, and no second copy of the data is needed to check them.
    by_row, by_column = np.arange(len(rows), dtype=np.uint32)[:, None] << 10, np.arange(1024, dtype=np.uint32)
    np.add(by_row, by_column, out=rows)
    up = median_seconds(partial(cl.enqueue_copy, bench.queue, buffer, host), _SECONDS_EACH)
    host[:] = 0
    down = median_seconds(partial(cl.enqueue_copy, bench.queue, host, buffer), _SECONDS_EACH)
    rows -= by_row
    rows -= by_column
    if rows.any():
        raise WrongResult(bench.device, f"a copy from {memory} memory and back")
    yield Transfer("host_to_device", memory, host.nbytes, up)
    yield Transfer("device_to_host", memory, host.nbytes, down)


def latency(bench: Bench) -> Latency:
    kernel, launches = bench.kernels(_COUNTING)["count"], bench.buffer(4)
    bench.fill(launches, 4, 0)
    kernel.set_args(launches)
    waits, trips = [], []
    for _ in range(_LAUNCHES):
        started = time.perf_counter()
        event = cl.enqueue_nd_range_kernel(bench.queue, kernel, (1,), (1,))
        event.wait()
        trips.append(time.perf_counter() - started)
        waits.append((event.profile.start - event.profile.queued) * 1e-9)
    if bench.read(launches, np.uint32, 0, 1)[0] != _LAUNCHES:
        raise WrongResult(bench.device, "a count of launches")
    return Latency(statistics.median(waits), statistics.median(trips))
