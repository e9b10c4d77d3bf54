"""`az.fuse`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from anysize.errors import Error
from anysize.launch.fusion import BLOCK, Block, open_block, run_recorded
from anysize.launch.pipeline.running import run_launches
from anysize.launch.report import Report, spans_of
from anysize.launch.temporary import OUTSIDE
from anysize.runtime.choice import current

_STRATEGIES = ("whole", "tiled", "segmented")


class Fused:
    """What `with az.fuse() as run:` gives."""

    def __init__(self, block: Block, device: str) -> None:
        self._block, self._device = block, device
        self._started = time.perf_counter()
        self._seconds = 0.0

    @property
    def report(self) -> Report:
        """For all the launches of the block, or of the outermost one if blocks are nested."""
        if self._block.is_open:
            raise Error("the launches of a fused block have not run yet: read its report after the block")
        return _combined(self._block.reports, self._device, self._seconds)


@contextmanager
def fuse() -> Iterator[Fused]:
    """Defer the launches in the block, and run them when it ends: all of them on one tile, then on the next.

    The results are those of running them in order. Do not touch their NumPy arrays until the block ends. If the
    block raises, what it has recorded is dropped. A block inside another is a part of the outer one.
    """
    outer = open_block()
    block = outer or Block(run_launches)
    run, token = Fused(block, current()[0].name), BLOCK.set(block)
    block.scopes.append([])
    try:
        try:
            yield run
        finally:
            for temporary in block.scopes.pop():
                temporary.problem = OUTSIDE
        if not outer:
            run_recorded()
    finally:
        BLOCK.reset(token)
        run._seconds = time.perf_counter() - run._started
        if not outer:
            block.is_open, block.launches = False, []


def _combined(reports: list[Report], device: str, seconds: float) -> Report:
    if not reports:
        return Report(device, "whole", 0, (1,), 0, 0, 0, 0, ["the block launched nothing"].copy, seconds)
    if len(reports) == 1:
        return replace(reports[0], seconds=seconds)

    def explain() -> list[str]:
        lines = [line for report in reports for line in str(report).splitlines()]
        return [f"the launches ran in {len(reports)} parts, one after another:", *lines]

    return replace(
        reports[-1],
        strategy=max((report.strategy for report in reports), key=_STRATEGIES.index),
        tiles=sum(report.tiles for report in reports),
        peak_bytes=max(report.peak_bytes for report in reports),
        largest_alloc=max(report.largest_alloc for report in reports),
        bytes_in=sum(report.bytes_in for report in reports),
        bytes_out=sum(report.bytes_out for report in reports),
        _explain=explain,
        seconds=seconds,
        _started=reports[0]._started,
        _spans=spans_of(reports),
    )
