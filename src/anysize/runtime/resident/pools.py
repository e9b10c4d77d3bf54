"""Freed arrays, kept for the next of their size.

A GPU is slow to allocate and the host to fault pages in. And a launch on the memory of an earlier one can be
enqueued again as it was.
"""

from collections import deque
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any, Protocol

from anysize.runtime.devices import Device
from anysize.runtime.host import available_memory
from anysize.runtime.opencl.drivers import Driver

_MOST_SPARES = 64
_SHARE_OF_DEVICE = 4
_SHARE_OF_HOST = 8
_SERIAL = attrgetter("serial")


class Spare(Protocol):
    serial: int
    nbytes: int
    device: Device | None


class Pool:
    """Each operation on a deque is atomic, so the garbage collector may give an array back at any moment."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._spares: deque[Spare] = deque(maxlen=_MOST_SPARES)
        self._most_held = 0  # the bytes at the last count, and all that has been given since

    def give(self, spare: Spare) -> None:
        if spare.nbytes <= self._capacity:
            self._spares.append(spare)
            self._most_held += spare.nbytes
            if self._most_held > self._capacity:
                self.trim(self._capacity)

    def take(self, nbytes: int, device: Device) -> Any:
        """The oldest memory, whatever the order in which it was freed, so that a loop meets the same again."""
        while fitting := [
            each for each in self._spares.copy() if each.nbytes == nbytes and each.device is device
        ]:
            with suppress(ValueError):  # another thread was quicker
                self._spares.remove(spare := min(fitting, key=_SERIAL))
                return spare
        return None

    def trim(self, nbytes: int) -> None:
        excess = sum([spare.nbytes for spare in self._spares.copy()]) - nbytes
        with suppress(IndexError):
            while excess > 0:
                excess -= self._spares.popleft().nbytes
        self._most_held = nbytes + excess


@cache
def pool_of(driver: Driver) -> Pool:
    return Pool(min(driver.device.global_mem_size // _SHARE_OF_DEVICE, available_memory() // _SHARE_OF_HOST))
