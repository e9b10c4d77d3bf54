"""What a launch would do, and what it did."""

import html
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from anysize.compiler.ir.call import Shape
from anysize.report.arrangement import Arrangement
from anysize.report.drawing import draw
from anysize.report.trace import write_trace
from anysize.runtime.opencl.timeline import Span
from anysize.sizes import format_size

_STRATEGIES = ("whole", "tiled", "segmented", "passes")


@dataclass(slots=True)
class Plan:
    """What a launch would do, as `f[grid].plan(*args)` gives it without running anything.

    `print(plan)` explains the choice, with each array's footprint. A notebook draws the tiles and their halos.

    Attributes
    ----------
    device : str
        The name of the device.
    strategy : str
        "whole" if the launch runs in one piece, "tiled" if it is cut into tiles, "segmented" if an array is
        spread over several buffers, or "passes" if the device holds one part of an array after another.
    tiles : int
        The number of tiles.
    group : tuple of int
        The shape of a work-group, in the grid's order.
    peak_bytes : int
        The most device memory in use at once.
    largest_alloc : int
        The size of the largest buffer, in bytes.
    bytes_in, bytes_out : int
        The bytes copied to the device and back. There are none where a CPU computes in the arrays themselves.

    Examples
    --------
    ```python
    @az.kernel
    def fill(out):
        out[az.index()] = 1

    out = np.zeros(100_000)
    with az.using(az.device("cpu").limited(max_alloc="64KiB")):
        plan = fill[out.size].plan(out)
    assert plan.strategy == "tiled" and plan.largest_alloc <= 65536
    ```
    """

    device: str
    strategy: str
    tiles: int
    group: Shape
    peak_bytes: int
    largest_alloc: int
    bytes_in: int
    bytes_out: int
    _explain: Callable[[], list[str]] = field(repr=False, compare=False)
    _arrangement: Arrangement | None = field(default=None, repr=False, compare=False, kw_only=True)

    @classmethod
    def _of_nothing(cls, device: str, rank: int, reason: str, strategy: str = "whole") -> "Plan":
        return Plan(device, strategy, 0, (1,) * rank, 0, 0, 0, 0, [reason].copy)

    def _headline(self) -> str:
        return f"{self.strategy} on {self.device}: {self.tiles} tile{'s' * (self.tiles != 1)}, groups of {self.group}"

    def _details(self) -> list[str]:
        return self._explain()

    def __str__(self) -> str:
        memory = (
            f"memory: {format_size(self.peak_bytes)} at most, {format_size(self.largest_alloc)} in the largest "
            f"buffer; {format_size(self.bytes_in)} copied in, {format_size(self.bytes_out)} out"
        )
        return "\n  ".join([self._headline(), memory, *self._details()])

    def _repr_svg_(self) -> str | None:
        return draw(self._arrangement) if self._arrangement else None

    def _repr_html_(self) -> str:
        return f"<div>{self._repr_svg_() or ''}<pre>{html.escape(str(self))}</pre></div>"


class Share(NamedTuple):
    """One device's part in a launch on several."""

    fraction: float  # of the work items
    tiles: int
    note: str = ""  # why it did less than it might have

    def __str__(self) -> str:
        did = f"{self.fraction:.1%} of the work, in {self.tiles} tile{'s' * (self.tiles != 1)}"
        return "; ".join(filter(None, [did if self.tiles else "none of the work", self.note]))


@dataclass(slots=True)
class Report(Plan):
    """What a launch did, as `f[grid](*args)` returns it. It has all the attributes of a `Plan` too.

    Attributes
    ----------
    seconds : float
        How long the launch took.

    Examples
    --------
    ```python
    @az.kernel
    def fill(out):
        out[az.index()] = 1

    out = np.zeros(1000)
    report = fill[out.size](out)
    print(f"{report.tiles} tiles on {report.device} in {report.seconds:.3f} s")
    ```
    """

    seconds: float
    # When the launch began, by the clock of the spans, and each device's spans by its name.
    _started: float = field(default=0.0, repr=False, compare=False)
    _spans: Mapping[str, Sequence[Span]] | None = field(default=None, repr=False, compare=False)
    _shares: Mapping[str, Share] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def _of(cls, plan: Plan, seconds: float, started: float = 0.0) -> "Report":
        """For a launch that went as planned, and copied nothing. One that was only enqueued has no `started`."""
        return cls(
            plan.device, plan.strategy, plan.tiles, plan.group, plan.peak_bytes, plan.largest_alloc, 0, 0,
            plan._explain, seconds, started,
        )  # fmt: skip

    @property
    def shares(self) -> dict[str, float]:
        """The fraction of the work items that each device ran, by its name."""
        if self._shares is None:
            return {self.device: 1.0}
        return {name: share.fraction for name, share in self._shares.items()}

    def trace(self, path: str | os.PathLike[str]) -> None:
        """Write each tile's upload, compute and download as a timeline, which https://ui.perfetto.dev opens.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write, in Chrome's trace-event format. Its name usually ends in `.json`.
        """
        write_trace(Path(path).expanduser(), spans_of([self]), self._started, self.seconds, str(self))

    def _headline(self) -> str:
        return f"{Plan._headline(self)}, in {self.seconds:.3g} s"

    def _details(self) -> list[str]:
        return [*(f"{name}: {share}" for name, share in (self._shares or {}).items()), *self._explain()]


def merged(parts: Sequence[Plan], started: float, **changes: Any) -> Report:
    """For work that was done in parts: attempts, launches, devices or tasks. Its memory is that of the largest."""
    figures: dict[str, Any] = {
        "device": ", ".join(dict.fromkeys([each.device for each in parts])),
        "strategy": max([each.strategy for each in parts], key=_STRATEGIES.index),
        "tiles": sum([each.tiles for each in parts]),
        "group": parts[-1].group,
        "peak_bytes": max([each.peak_bytes for each in parts]),
        "largest_alloc": max([each.largest_alloc for each in parts]),
        "bytes_in": sum([each.bytes_in for each in parts]),
        "bytes_out": sum([each.bytes_out for each in parts]),
        "_explain": parts[-1]._explain,
        "seconds": time.perf_counter() - started,
        "_started": started,
        "_spans": spans_of([each for each in parts if isinstance(each, Report)]),
    }
    return Report(**figures | changes)


def spans_of(reports: Iterable[Report]) -> dict[str, list[Span]]:
    """By device. A small launch is timed only as a whole, and one that was only queued is not timed."""
    spans: dict[str, list[Span]] = {}
    for report in reports:
        whole = [Span("compute", (), 0, report._started, report._started + report.seconds)]
        own = report._spans or {report.device: whole if report.tiles and report._started else []}
        for device, some in own.items():
            spans.setdefault(device, []).extend(some)
    return spans
