"""Memory that freed arrays leave for the next ones: a card is slow to allocate, and the host to fault pages in."""

from collections import deque
from functools import cache
from typing import Generic, TypeVar

import numpy as np
import pyopencl as cl

from anysize.runtime.drivers import Driver
from anysize.runtime.host import available_memory

_MOST_SPARES = 256
_SHARE_OF_CARD = 4
_SHARE_OF_HOST = 8

Memory = TypeVar("Memory", cl.Buffer, np.ndarray)


class Pool(Generic[Memory]):
    """Each operation on a deque is atomic, so the garbage collector may give memory back at any moment."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._spares: deque[Memory] = deque(maxlen=_MOST_SPARES)

    def give(self, memory: Memory) -> None:
        if memory.size <= self._capacity:
            self._spares.append(memory)
            self.trim(self._capacity)

    def take(self, nbytes: int) -> Memory | None:
        for _ in range(len(self._spares)):
            if (memory := self._oldest()) is None or memory.size == nbytes:
                return memory
            self._spares.append(memory)
        return None

    def trim(self, nbytes: int) -> None:
        excess = sum(memory.size for memory in self._spares.copy()) - nbytes
        while excess > 0 and (memory := self._oldest()) is not None:
            excess -= memory.size

    def _oldest(self) -> Memory | None:
        try:
            return self._spares.popleft()
        except IndexError:
            return None


@cache
def buffer_pool(driver: Driver) -> Pool[cl.Buffer]:
    return Pool(driver.device.global_mem_size // _SHARE_OF_CARD)


@cache
def host_pool() -> Pool[np.ndarray]:
    return Pool(available_memory() // _SHARE_OF_HOST)
