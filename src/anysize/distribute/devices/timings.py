"""What has paid for a kind of launch: all the devices together, or one of them alone.

Sharing has costs that no plan shows. A CPU takes cores and memory bandwidth from the threads that feed a GPU,
and each part is one more call to the driver. So both ways are timed, and the slower is tried again only rarely.
"""

import statistics
import threading
from collections import deque
from typing import TypeAlias

from anysize.runtime.devices import Device

# A device by itself, or None for all together.
Way: TypeAlias = Device | None

# Together must win by more than timings vary.
_MARGIN = 1.03
# Threads and parts would cost a shorter launch more than another device could save it.
LEAST_SECONDS = 0.002
# A long launch is not run alone merely to have a figure to compare with.
_LONG_SECONDS = 1.0
# Trials of a slower way may add this fraction to the total time. A first trial may lose a little more.
_TRIAL_SHARE, _FIRST_TRIAL_SECONDS = 0.01, 0.005
# Building for a helper and trying it has cost a GPU 0.35 s, which is under 4% of the time that it first runs alone.
_ALONE_SECONDS = 10.0
# The launches between trials: of a way whose time is not known yet, and of one that has lost.
_FIRST_SPACING, _SPACING = 3, 32


class Timings:
    def __init__(self, leader: Device, prefers_leader: bool) -> None:
        """With `prefers_leader`, sharing has to prove itself against the leader's own time."""
        self._leader, self._prefers_leader = leader, prefers_leader
        # All times are for one work item, since launches of about the same size share a record.
        self._times: dict[Way, deque[float]] = {}
        self._guesses: dict[Way, float] = {}
        self._launches, self._seconds = 0, 0.0  # since the last trial
        self._total_seconds = 0.0
        self._lock = threading.Lock()

    def choose(self, items: int, may_be_long: bool) -> Way:
        with self._lock:
            # The first run of each way includes compiling and pinning, so the lesser of two counts.
            known = {way: statistics.median_low(times) * items for way, times in self._times.items()}
            if not known:
                return self._leader if self._prefers_leader and not may_be_long else None
            if self._prefers_leader and self._leader not in known and min(known.values()) < _LONG_SECONDS:
                return self._leader
            best = min(known, key=lambda way: known[way] * (_MARGIN if way is None else 1))
            if best is not None and known[best] < LEAST_SECONDS:
                return best
            expected = (
                {None: known[best]} | {way: each * items for way, each in self._guesses.items()} | known
            )
            for way in sorted(expected, key=expected.__getitem__):
                if way != best and self._is_due(way, expected[way], known[best]):
                    self._launches, self._seconds = 0, 0.0
                    return way
            return best

    def is_short(self, items: int) -> bool:
        with self._lock:
            return any(min(times) * items < _LONG_SECONDS for times in self._times.values())

    def _is_due(self, way: Way, seconds: float, best: float) -> bool:
        runs, affordable = len(self._times.get(way, ())), _TRIAL_SHARE * self._seconds
        if way is None and not runs:
            return self._total_seconds >= _ALONE_SECONDS and self._launches > 0
        if runs >= 2:
            return self._launches >= _SPACING and seconds - best <= affordable
        loss = seconds / (1 + runs) - best  # a first run may have been cold
        return self._launches >= _FIRST_SPACING and loss <= affordable + _FIRST_TRIAL_SECONDS

    def note(self, way: Way, items: int, seconds: float) -> None:
        with self._lock:
            self._times.setdefault(way, deque(maxlen=3)).append(seconds / items)
            self._launches += 1
            self._seconds += seconds
            self._total_seconds += seconds

    def note_together(self, items: int, seconds: float, shares: dict[Device, float]) -> None:
        """The device that did most is the one worth trying alone."""
        self.note(None, items, seconds)
        busiest = max(shares, key=shares.__getitem__)
        with self._lock:
            self._guesses = {busiest: seconds / items / shares[busiest]}
