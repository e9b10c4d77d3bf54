"""How much memory the device really gives, which may be far less than it reports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from anysize.runtime.host import available_memory
from anysize.runtime.opencl.memory import is_shortage
from anysize.runtime.opencl.probes.bench import Bench, WrongResult

_PIECES = 64  # of the reported memory: the precision of the answer
_MOST_PIECES = 4096


@dataclass(frozen=True, slots=True)
class Capacity:
    largest_buffer: int
    total: int
    stopped_by: str  # "driver", "reported memory", "host" or "number of buffers"


def capacity(bench: Bench) -> Capacity:
    probe = _Probe(bench)
    return Capacity(probe.largest_buffer(), *probe.total())


class _Probe:
    """Takes at most half of the host's free memory. Linux grants more than it has, and then kills a process."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._device = bench, bench.device
        self._reserve = available_memory() // 2

    def largest_buffer(self) -> int:
        most = self._device.max_alloc
        if self._bench.shares_host_memory:
            most = min(most, self._reserve)
        sizes = (most * share // 8 // 4 * 4 for share in range(8, 0, -1))
        return next((size for size in sizes if size and self._allocate(size, 1)), 0)

    def total(self) -> tuple[int, str]:
        memory = self._device.memory
        piece = max(min(memory // _PIECES, self._device.max_alloc, self._reserve // 4) // 4 * 4, 4)
        held: list[cl.Buffer] = []
        stopped_by = self._gather(held, piece, memory // piece)
        self._verify(held)
        return len(held) * piece, stopped_by

    def _gather(self, held: list[cl.Buffer], piece: int, count: int) -> str:
        for mark in range(min(count, _MOST_PIECES)):
            # Checked on a GPU too, whose driver may move older buffers to the host to make room.
            if available_memory() - piece < self._reserve:
                return "host"
            if (buffer := self._allocate(piece, mark)) is None:
                return "driver"
            held.append(buffer)
        return "reported memory" if count <= _MOST_PIECES else "number of buffers"

    def _allocate(self, nbytes: int, mark: int) -> cl.Buffer | None:
        """A buffer that the device has written all over, since drivers allocate only at first use."""
        try:
            buffer = self._bench.buffer(nbytes)
            self._bench.fill(buffer, nbytes, mark)
        except (cl.Error, MemoryError) as error:
            if is_shortage(error):
                return None
            raise
        return buffer

    def _verify(self, held: Sequence[cl.Buffer]) -> None:
        for mark, buffer in enumerate(held):
            if any(self._bench.read(buffer, np.uint32, at, 1)[0] != mark for at in (0, buffer.size // 4 - 1)):
                raise WrongResult(self._device, "memory that it had just allocated")
