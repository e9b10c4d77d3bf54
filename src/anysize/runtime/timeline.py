"""When each tile was being moved or computed."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

import pyopencl as cl

from anysize.ir.call import Box

Activity = Literal["upload", "compute", "download"]
_WHEN = cl.profiling_info


class Span(NamedTuple):
    """Times are those of `time.perf_counter`."""

    activity: Activity
    box: Box
    lane: int
    start: float
    end: float


def _stamp(event: cl.Event, which: cl.profiling_info) -> int:
    return cast(int, event.get_profiling_info(which))


class Stopwatch:
    """Notes the spans of one lane, each from the end of the last."""

    def __init__(self, spans: list[Span], lane: int) -> None:
        self._spans, self._lane = spans, lane
        self._last = time.perf_counter()

    def lap(self, activity: Activity, box: Box) -> None:
        start, self._last = self._last, time.perf_counter()
        self._spans.append(Span(activity, box, self._lane, start, self._last))

    def lap_on_device(
        self, box: Box, submitted: float, uploads: Sequence[cl.Event], kernels: Sequence[cl.Event]
    ) -> None:
        """Note a tile's upload and compute from the device's own events, which have all completed.

        The first of them was queued at `submitted`, which ties the device's clock to the host's. A tile that
        waited for its turn to compute shows a gap.
        """
        now = time.perf_counter()
        origin = _stamp((uploads or kernels)[0], _WHEN.QUEUED) if uploads or kernels else 0

        def moment(events: Sequence[cl.Event], which: cl.profiling_info, earliest: float) -> float:
            nanoseconds = _stamp(events[0], which) - origin if events else 0
            return min(max(submitted + nanoseconds / 1e9, earliest), now)

        uploaded = moment(uploads[-1:], _WHEN.END, submitted)
        began = moment(kernels, _WHEN.START, uploaded)
        self._spans.append(Span("upload", box, self._lane, self._last, uploaded))
        self._last = moment(kernels[-1:], _WHEN.END, began)
        self._spans.append(Span("compute", box, self._lane, began, self._last))
