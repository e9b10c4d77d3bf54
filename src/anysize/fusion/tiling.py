"""Finding the runs of a block's launches that are worth taking through one tile after another, and running those."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from anysize.errors import TooLargeError
from anysize.fusion import cost
from anysize.fusion.building import FusedLaunches, fuse_launches
from anysize.fusion.recording import Recording
from anysize.fusion.request import FusedRequest
from anysize.fusion.roots import Root
from anysize.fusion.spec import describe
from anysize.job.groups import GroupRefused
from anysize.job.prepare import Unsupported
from anysize.launch.dispatch import launch
from anysize.report.reports import Report


class _Run(NamedTuple):
    stop: int
    fused: FusedLaunches
    arrays: list[Root]


class Tiler:
    def __init__(self, block: Recording) -> None:
        self._block = block
        # All are analysed first, so that a launch that is refused finds every array untouched.
        self._members = [block.entry(each).member for each in block.launches]
        visits = len(block.launches) * cost.visit_seconds(block.nbytes)
        self._most = cost.longest_run(block.runs * visits)
        # How many launches were fused, by the members from which they were chosen: a loop is searched once.
        self._lengths: dict[tuple, int] = {}

    def run_from(self, start: int) -> tuple[int, Report] | None:
        """Run the longest run from `start` that is worth fusing, if there is one. Also gives where it stops."""
        started = time.perf_counter()
        if found := self._longest(start):
            request = FusedRequest(
                found.fused, self._block.launches[start : found.stop], found.arrays, started
            )
            # These leave every array untouched, and on its own a launch has more ways out.
            with suppress(TooLargeError, Unsupported, GroupRefused):
                return found.stop, launch(request)
        return None

    def _longest(self, start: int) -> _Run | None:
        launches, end, clean = self._block.launches, start, list[int]()
        # To stop where a temporary lives on is to hold it whole, so that is the last resort.
        living = 0
        while end < len(launches) and self._members[end] and launches[end].device is launches[start].device:
            living = max([living, *(life.last for life in self._block.lives_from(end))])
            end += 1
            clean += [end] * (living < end)
            if clean and end - start >= self._most:
                break
        near = min(end, start + self._most)
        key = (*self._members[start:near], *(stop - start for stop in clean if stop <= near))
        end = min(end, start + self._lengths.get(key, end))
        found = self._search(start, [stop for stop in clean if start + 1 < stop <= end], False)
        found = found or self._search(start, range(start + 2, min([end, *clean]) + 1), True)
        self._lengths[key] = found.stop - start if found else 1
        return found

    def _search(self, start: int, stops: Sequence[int], at_any_cost: bool) -> _Run | None:
        block, device, found = self._block, self._block.launches[start].device, list[_Run]()

        def fails(stop: int) -> bool:
            entries = [block.entry(each) for each in block.launches[start:stop]]
            spec, arrays = describe(entries, block.roots, block.passing(start, stop), device, block.is_tight)
            if fused := fuse_launches(spec, at_any_cost):
                found.append(_Run(stop, fused, arrays))
            return fused is None

        if stops and fails(stops[-1]):
            bisect_left(stops[:-1], True, key=fails)
        return found[-1] if found else None
