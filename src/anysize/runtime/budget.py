"""How much of a device's memory launches may count on, and their turns at it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# What a driver refused may have been held by another program, so the lesson is not kept for ever.
_REMEMBER_SECONDS = 600


class AllocationRefused(Exception):
    """The driver would not give `requested` bytes, with `held` already given."""

    def __init__(self, requested: int, held: int, reason: str) -> None:
        super().__init__(reason)
        self.requested, self.held = requested, held


class Budget:
    def __init__(self, max_alloc: int, memory: int) -> None:
        self.stated = min(max_alloc, memory), memory
        self._learned: tuple[int, int] | None = None
        self._expires = 0.0
        self._reserved: dict[int, int] = {}  # by thread
        self._freed = threading.Condition()

    @property
    def limits(self) -> tuple[int, int]:
        """The largest buffer and the total to plan for."""
        return self._learned if self._learned and time.monotonic() < self._expires else self.stated

    def learn(self, limits: tuple[int, int]) -> None:
        self._learned, self._expires = limits, time.monotonic() + _REMEMBER_SECONDS

    @contextmanager
    def reserving(self, nbytes: int) -> Iterator[None]:
        """Wait until the launches of other threads leave room. A thread that has some already does not wait."""
        me = threading.get_ident()
        with self._freed:
            outer = self._reserved.get(me)
            while outer is None and self._reserved and sum(self._reserved.values()) + nbytes > self.limits[1]:
                self._freed.wait()
            self._reserved[me] = max(nbytes, outer or 0)
        try:
            yield
        finally:
            with self._freed:
                if outer is None:
                    del self._reserved[me]
                    self._freed.notify_all()
                else:
                    self._reserved[me] = outer
