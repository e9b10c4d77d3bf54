"""When each tile was being moved or computed."""

import time
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, cast

import pyopencl as cl

from anysize.compiler.ir.call import Box

Activity = Literal["upload", "compute", "download"]
_MOST_SPANS = 3 * 2**16  # a launch of more tiles shows only its first
_WHEN = cl.profiling_info


class Commands(NamedTuple):
    """What a GPU was given for one tile. Their times are read only for a trace, since a stream has none to spare."""

    uploads: Sequence[cl.Event]
    kernels: Sequence[cl.Event]
    downloads: Sequence[cl.Event]


class Span(NamedTuple):
    """Times are those of `time.perf_counter`. With `commands`, it is all that the host waited for the GPU."""

    activity: Activity
    box: Box
    stream: int
    start: float
    end: float
    commands: Commands | None = None


class Stopwatch:
    """Notes the spans of one stream, each from the end of the last."""

    def __init__(self, spans: list[Span], stream: int) -> None:
        self._spans, self._stream = spans, stream
        self._last = time.perf_counter()

    def lap(self, activity: Activity, box: Box, commands: Commands | None = None) -> None:
        start, self._last = self._last, time.perf_counter()
        if len(self._spans) < _MOST_SPANS:
            self._spans.append(Span(activity, box, self._stream, start, self._last, commands))


def by_the_device(spans: Sequence[Span]) -> Iterator[Span]:
    """The same spans, with a GPU's copies counted to the upload and the download by its own clock.

    A tile that waited for its turn to compute shows a gap.
    """
    ends, starts = {}, {}
    for span in spans:
        if span.commands:
            ends[span.stream, span.start], began, finished = _moments(span, span.commands)
            starts[span.stream, span.end] = finished
            yield span._replace(start=began, end=finished, commands=None)
    for span in spans:
        if not span.commands:
            start, end = (
                starts.get((span.stream, span.start), span.start),
                ends.get((span.stream, span.end), span.end),
            )
            yield span._replace(start=start, end=end)


def _moments(span: Span, commands: Commands) -> tuple[float, float, float]:
    """When the uploads ended, and the kernels began and ended. The first was queued at the span's start."""
    uploads, kernels, _ = commands
    origin = _stamp((uploads or kernels)[0], _WHEN.QUEUED) if uploads or kernels else 0

    def moment(events: Sequence[cl.Event], which: cl.profiling_info, earliest: float) -> float:
        nanoseconds = _stamp(events[0], which) - origin if events else 0
        return min(max(span.start + nanoseconds / 1e9, earliest), span.end)

    uploaded = moment(uploads[-1:], _WHEN.END, span.start)
    began = moment(kernels, _WHEN.START, uploaded)
    return uploaded, began, moment(kernels[-1:], _WHEN.END, began)


def _stamp(event: cl.Event, which: cl.profiling_info) -> int:
    event.wait()  # NVIDIA's driver marks an event complete some time after its queue has finished
    return cast(int, event.get_profiling_info(which))
