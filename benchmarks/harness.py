"""Timing peers side by side, and printing each ratio beside its target."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping

from rich.console import Console
from rich.table import Table


def medians(runs: Mapping[str, Callable[[], object]], repeats: int = 11) -> dict[str, float]:
    """Seconds for each, after a warm-up. They take turns, so that a busy spell of the machine hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats + 1):
        for name, run in runs.items():
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def show_time(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


class Scoreboard:
    def __init__(self, title: str) -> None:
        self._table = Table("work", "anysize", "beside", "its figure", "result", "target", "", title=title)
        self.missed = 0

    def row(self, work: str, ours: str, peer: str, theirs: str, result: str, target: str, met: bool) -> None:
        self.missed += not met
        print(work, ours, peer, theirs, result, sep="  ", file=sys.stderr)  # the table comes minutes later
        self._table.add_row(work, ours, peer, theirs, result, target, "met" if met else "MISSED")

    def faster(self, work: str, ours: float, peer: str, theirs: float, least: float) -> None:
        ratio = theirs / ours
        self.row(
            work,
            show_time(ours),
            peer,
            show_time(theirs),
            f"{ratio:.2f}× faster",
            f"≥ {least}×",
            ratio >= least,
        )

    def within(self, work: str, ours: float, peer: str, theirs: float, most: float) -> None:
        ratio = ours / theirs
        self.row(
            work,
            show_time(ours),
            peer,
            show_time(theirs),
            f"{ratio:.2f}× its time",
            f"≤ {most}×",
            ratio <= most,
        )

    def under(self, work: str, seconds: float, most: float) -> None:
        self.row(work, show_time(seconds), "", "", "", f"< {most} s", seconds < most)

    def print(self) -> None:
        Console(width=150).print(self._table)
