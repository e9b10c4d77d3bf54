"""Timing peers side by side, and noting each ratio beside its target."""

import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import anysize as az

T = TypeVar("T")

SMALL = "ANYSIZE_BENCH_SMALL"  # in the environment, so that a benchmark's child processes see it too
CORES = len(os.sched_getaffinity(0))
# After a shorter call there is no pause, since to wake the threads again would take as long as the call.
_SHORT_SECONDS, _PAUSE_SECONDS = 1e-3, 5e-3


def sized(full: T, small: T) -> T:
    """A size for the real run, and one for `--small`, which only shows that everything runs and agrees."""
    return small if os.environ.get(SMALL) else full


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def medians(runs: Mapping[str, Callable[[], object]], repeats: int = 11) -> dict[str, float]:
    """Seconds for each, after a warm-up. They take turns, so that a busy spell of the machine hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    must_pause = len(runs) > 1 and az.device().kind != "gpu"  # whose host has cores to spare
    for _ in range(repeats + 1):
        for name, run in runs.items():
            times[name].append(seconds := once(run))
            if must_pause and seconds > _SHORT_SECONDS:
                _wait_for_idle_threads()
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def _wait_for_idle_threads() -> None:
    """Those of OpenMP and BLAS spin for up to a tenth of a second, and would take a core from the next contender."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(_PAUSE_SECONDS)
        if time.process_time() - before < _PAUSE_SECONDS / 4:
            return


def once(run: Callable[[], object]) -> float:
    """Seconds for one call: enough for a peer that takes many, and compiles nothing."""
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def show_time(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1e-2 else f"{seconds * 1e3:,.1f} ms"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str
    theirs: str
    result: str
    target: str  # empty if there is none
    met: bool
    speedup: float | None = None  # over a rival, which a floor or anysize itself is not
    bandwidth: float | None = None  # bytes a second


class Scoreboard:
    """The rows of one family. Times are in seconds, and `nbytes` is the least that the work reads and writes."""

    def __init__(self, keep: Callable[[list[Row]], None] = lambda rows: None) -> None:
        """`keep` is given all the rows so far, after each."""
        self.rows: list[Row] = []
        self._keep = keep

    def row(self, work: str, ours: str, peer: str, theirs: str, result: str, target: str, met: bool) -> None:
        self._add(Row(work, ours, peer, theirs, result, target, bool(met)))

    def faster(
        self, work: str, ours: float, peer: str, theirs: float, least: float | None = None, nbytes: int = 0
    ) -> None:
        """Beside a rival. These rows are the ones in the chart."""
        self._add(replace(self._compared(work, ours, peer, theirs, least, nbytes), speedup=theirs / ours))

    def gain(self, work: str, ours: float, other: str, theirs: float, least: float | None = None) -> None:
        """Beside anysize itself, used in another way."""
        self._add(self._compared(work, ours, other, theirs, least, 0))

    @staticmethod
    def _compared(work: str, ours: float, peer: str, theirs: float, least: float | None, nbytes: int) -> Row:
        ratio = theirs / ours
        result = f"{ratio:.2f}× faster" if ratio >= 1 else f"{ratio:.2f}×: slower"
        target, met = (f"≥ {least}×", ratio >= least) if least else ("", True)
        figures = show_time(ours), peer, show_time(theirs), result
        return Row(work, *figures, target, bool(met), None, nbytes / ours or None)

    def within(self, work: str, ours: float, peer: str, theirs: float, most: float, nbytes: int = 0) -> None:
        """Beside a floor, such as a copy."""
        ratio = ours / theirs
        figures = show_time(ours), peer, show_time(theirs), f"{ratio:.2f}× its time"
        self._add(Row(work, *figures, f"≤ {most}×", bool(ratio <= most), None, nbytes / ours or None))

    def under(self, work: str, seconds: float, most: float) -> None:
        self.row(work, show_time(seconds), "", "", "", f"< {most} s", seconds < most)

    def _add(self, row: Row) -> None:
        self.rows.append(row)
        self._keep(self.rows)
        verdict = "" if row.met else "MISSED"
        print(
            row.work,
            row.ours,
            row.peer,
            row.theirs,
            row.result,
            row.target,
            verdict,
            sep="  ",
            file=sys.stderr,
        )
