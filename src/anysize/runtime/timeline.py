"""When each tile was being moved or computed."""

import time
from typing import Literal, NamedTuple

from anysize.ir.call import Box

Activity = Literal["upload", "compute", "download"]


class Span(NamedTuple):
    """Times are those of `time.perf_counter`."""

    activity: Activity
    box: Box
    lane: int
    start: float
    end: float


class Stopwatch:
    """Notes the spans of one lane, each from the end of the last."""

    def __init__(self, spans: list[Span], lane: int) -> None:
        self._spans, self._lane = spans, lane
        self._last = time.perf_counter()

    def lap(self, activity: Activity, box: Box) -> None:
        start, self._last = self._last, time.perf_counter()
        self._spans.append(Span(activity, box, self._lane, start, self._last))
