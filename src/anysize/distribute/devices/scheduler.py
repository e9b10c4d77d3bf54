"""Handing out parts as devices come free, each no larger than the device can finish before the others do."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

# Speeds are rough, so a device takes only what it should finish with this much to spare.
_MARGIN = 1.25
# Devices whose speeds differ by less than this are equals, and neither waits for the other.
_EQUAL = 1.5
# Until it can be compared with the others, a device may hold this many times all that it has done.
_GROWTH = 8
_LEAST_WAIT_SECONDS = 0.002
# A stream's error comes out only once the device's other streams return. If every device has one, none would.
_SILENT_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Pace:
    """One device's progress, in units of the grid."""

    # A GPU beside lesser devices takes all it can: the launch is then never slower than on the GPU alone.
    is_trusted: bool = False
    # Drivers finish compiling at the first enqueue, so the first part's time says nothing of the speed.
    is_cold: bool = False
    held: int = 0  # taken, and not yet done
    done: int = 0
    seconds: float = 0.0  # in which those were done
    since: float = 0.0  # when it was last heard of
    is_waiting: bool = False

    @property
    def speed(self) -> float | None:
        return self.done / self.seconds if self.done else None

    def likely_speed(self, now: float, is_hopeful: bool) -> float:
        """It cannot be so fast that it would have finished what it holds. The hopeful figure is that bound."""
        if is_hopeful and not (self.done or self.held):
            return math.inf
        seconds = self.seconds + (now - self.since if self.held else 0)
        most = (self.done + self.held) / max(seconds, 1e-9)
        return most if is_hopeful else min(self.speed or math.inf, most)


class Scheduler:
    def __init__(self, sizes: Sequence[int], in_order: bool) -> None:
        """`in_order` keeps to the order of the parts. Otherwise they must go from the largest to the smallest."""
        self._sizes, self._in_order = sizes, in_order
        self.unassigned = list(range(len(sizes)))
        self._unassigned_units = sum(sizes)
        self._sliver = max(sizes) if in_order else min(sizes)
        self._paces: set[Pace] = set()
        self._changed = threading.Condition()
        self._started = time.perf_counter()
        self.is_stopped = False

    @property
    def is_over(self) -> bool:
        return self.is_stopped or not self.unassigned

    def expect(self, pace: Pace) -> None:
        """Count on a device that has yet to start. It must `leave`, even if it never does."""
        with self._changed:
            self._paces.add(pace)

    def next_part(self, pace: Pace) -> int | None:
        """The number of the device's next part. One that would only hold the others up waits for the end."""
        with self._changed:
            while not self.is_over:
                if (part := self.offer(pace)) is not None:
                    return part
                # It is not sent away: the others may yet slow down, or fail.
                self._changed.wait(max(_LEAST_WAIT_SECONDS, (time.perf_counter() - self._started) / 50))
            return None

    def offer(self, pace: Pace) -> int | None:
        """A part for the device, or None if for now it had better wait."""
        with self._changed:
            self._paces.add(pace)
            now = time.perf_counter()
            position = self._choose(pace, now)
            pace.is_waiting = position is None
            return None if position is None else self._hand_over(pace, position, now)

    def _hand_over(self, pace: Pace, position: int, now: float) -> int:
        part = self.unassigned.pop(position)
        if not pace.held:
            pace.since = now
        pace.held += self._sizes[part]
        self._unassigned_units -= self._sizes[part]
        if not self.unassigned:
            self._changed.notify_all()
        return part

    def _choose(self, pace: Pace, now: float) -> int | None:
        """A position among the unassigned parts. A device waits only for one that is at work, or about to be."""
        rivals = [other for other in self._paces if other is not pace]
        if pace.is_trusted and not any(other.is_trusted for other in rivals):
            return 0
        sizes = [self._sizes[part] for part in (self.unassigned[:1] if self._in_order else self.unassigned)]
        others = [other for other in rivals if other.held or not other.is_waiting]
        is_helper = not pace.is_trusted and any(other.is_trusted for other in others)
        speeds = [other.likely_speed(now, is_helper and other.is_trusted) for other in others]
        if pace.speed is None or not (is_helper or min(speeds, default=0)):
            fitting = [pace.held + size <= _GROWTH * pace.done for size in sizes]
            must_wait = (pace.held and others) or (is_helper and sizes[-1] > self._sliver)
        else:
            left = self._unassigned_units + sum(other.held for other in others)
            with_it = (left + pace.held) / (sum(speeds) + pace.speed)
            without_it = max(left / sum(speeds), _EQUAL * sizes[-1] / max(speeds))
            fitting = [(pace.held + size) / pace.speed * _MARGIN <= with_it for size in sizes]
            must_wait = (pace.held + sizes[-1]) / pace.speed > without_it
        if any(fitting):
            return fitting.index(True)
        is_stuck = pace.held and now - max(each.since for each in self._paces) > _SILENT_SECONDS
        return None if must_wait and not is_stuck else len(sizes) - 1

    def advance(self, pace: Pace, units: int) -> None:
        with self._changed:
            now = time.perf_counter()
            pace.held -= units
            if not pace.is_cold:
                pace.done += units
                pace.seconds += now - pace.since
            pace.since, pace.is_cold = now, False
            if pace.is_waiting:
                self._changed.notify_all()

    def put_down(self, pace: Pace) -> None:
        """The device will not finish what it holds."""
        with self._changed:
            pace.held = 0

    def leave(self, pace: Pace) -> None:
        with self._changed:
            self._paces.discard(pace)
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self.is_stopped = True
            self._changed.notify_all()
