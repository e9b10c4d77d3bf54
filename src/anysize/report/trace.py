"""A launch's timeline in Chrome's trace-event format: a process for each device, and a thread for each stream."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from anysize.files.atomic import replacing
from anysize.files.errors import failing_to
from anysize.runtime.opencl.timeline import Span, by_the_device

_FORMAT = 1
_LAUNCH_PID = 1


def write_trace(
    path: Path, spans: Mapping[str, Sequence[Span]], started: float, seconds: float, summary: str
) -> None:
    events = [
        *_labels(_LAUNCH_PID, "anysize", {0: "launch"}),
        _event("launch", _LAUNCH_PID, 0, 0, seconds, {"report": summary}),
    ]
    for pid, (device, own) in enumerate(spans.items(), _LAUNCH_PID + 1):
        events += _labels(pid, device, {span.stream: f"stream {span.stream}" for span in own})
        events += _tile_events(pid, device, own, started)
    trace = {"traceEvents": events, "displayTimeUnit": "ms", "otherData": {"anysize trace format": _FORMAT}}
    with replacing(path) as temporary, failing_to("write", path):
        temporary.write_text(json.dumps(trace), encoding="ascii")


def _labels(pid: int, process: str, streams: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": pid, "tid": _tid(pid, 0), "args": {"name": process}}
    for stream, name in sorted(streams.items()):
        yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": _tid(pid, stream), "args": {"name": name}}


def _tid(pid: int, stream: int) -> int:
    """Perfetto takes thread ids to be unique across processes, and 0 to be the idle thread."""
    return pid * 1000 + stream


def _tile_events(pid: int, device: str, spans: Sequence[Span], started: float) -> Iterator[dict[str, Any]]:
    numbers: dict[tuple, int] = {}
    for activity, box, stream, start, end, _ in sorted(by_the_device(spans), key=lambda span: span.start):
        where = ", ".join(f"{low}:{high}" for low, high in box) or "..."
        args = {"device": device, "tile": numbers.setdefault(box, len(numbers)), "box": f"[{where}]"}
        yield _event(activity, pid, stream, start - started, end - started, args)


def _event(
    name: str, pid: int, stream: int, start: float, end: float, args: dict[str, Any]
) -> dict[str, Any]:
    # Eighths of a microsecond add exactly, so a span that ends as the next begins never seems to overlap it.
    first, last = (round(seconds * 8e6) / 8 for seconds in (start, end))
    place = {"pid": pid, "tid": _tid(pid, stream)}
    return {"ph": "X", "name": name, "cat": name, **place, "ts": first, "dur": last - first, "args": args}
