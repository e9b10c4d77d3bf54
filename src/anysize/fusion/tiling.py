"""Finding the runs of a block's launches that are worth taking through one tile after another, and running those."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from anysize.compiler.passes.outline import outline_of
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
from anysize.runtime.storage import is_in_memory


class _Run(NamedTuple):
    stop: int
    fused: FusedLaunches
    arrays: list[Root]


class Tiler:
    def __init__(self, block: Recording) -> None:
        self._block = block
        # All are analysed first, so that a launch that is refused finds every array untouched.
        self._members = [block.entry(each).member for each in block.launches]
        self._has_files = not all(is_in_memory(root.array) for root in block.roots)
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
        end, clean = self._reach(start)
        near = min(end, start + self._most)
        key = (*self._members[start:near], *(stop - start for stop in clean if stop <= near))
        end = min(end, start + self._lengths.get(key, end))
        found = self._search(start, [stop for stop in clean if start + 1 < stop <= end], False)
        found = found or self._search(start, range(start + 2, min([end, *clean]) + 1), True)
        self._lengths[key] = found.stop - start if found else 1
        return found

    def _reach(self, start: int) -> tuple[int, list[int]]:
        """The furthest stop, and the stops where no temporary lives on. To stop elsewhere is to hold one whole."""
        block, device = self._block, self._block.launches[start].device
        clean, used, living = list[int](), set[int](), 0
        for position in range(start, len(block.launches)):
            each = block.launches[position]
            if not self._members[position] or each.device is not device:
                return position, clean
            roots = [use.root for use in block.entry(each).uses]
            if not used.isdisjoint(roots[k] for k in outline_of(each.call.program).written):
                return position, clean
            used.update(k for k in roots if not self._may_overwrite(block.roots[k]))
            living = max([living, *(life.last for life in block.lives_from(position))])
            clean += [position + 1] * (living <= position)
            if clean and position + 1 - start >= self._most:
                return position + 1, clean
        return len(block.launches), clean

    def _may_overwrite(self, root: Root) -> bool:
        """Within a run that has used it. No number of launches repays a CPU for copying it into each tile and out."""
        is_copied = self._block.launches[0].device.staged or self._has_files
        return is_copied or self._block.is_tight or root.allocation in self._block.lives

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
