"""Dividing a block's launches into fused jobs and lone launches, and running those in order."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from anysize.array.resident import OUTSIDE
from anysize.errors import TooLargeError
from anysize.fusion import cost
from anysize.fusion.building import FusedLaunches, fuse_launches
from anysize.fusion.files import with_files_untangled
from anysize.fusion.in_order import run_in_order
from anysize.fusion.joining import with_launches_joined
from anysize.fusion.recording import Recording
from anysize.fusion.request import FusedRequest
from anysize.fusion.roots import Root
from anysize.fusion.spec import describe
from anysize.fusion.unwritten import with_temporaries_defined
from anysize.job.groups import GroupRefused
from anysize.job.overlap import forget_chunks
from anysize.job.prepare import Unsupported
from anysize.launch.deferral import Recorded
from anysize.launch.dispatch import launch
from anysize.plan.chain_cut import CACHED_BYTES, SCRATCH_SHARE
from anysize.report.reports import Plan, Report
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.storage import is_in_memory


def run_launches(launches: Sequence[Recorded], kept: set[Allocation]) -> list[Report]:
    """`kept` are the temporaries that launches after these may use."""
    block = Recording(with_files_untangled(with_temporaries_defined(launches)), kept)
    tiler = _Tiler(block) if _gains_by_tiles(block) else None
    reports, start = list[Report](), 0
    if not tiler and (joined := with_launches_joined(block)):
        block = Recording(joined[0], kept)
        reports.append(Report._of(Plan._of_nothing(block.launches[0].device.name, 1, joined[1]), 0))
    sizes = Counter(root.family for root in block.roots)
    overlapping = [root.array for root in block.roots if sizes[root.family] > 1]
    ends = sorted({life.last + 1 for life in block.lives.values()} | {len(block.launches)})
    while start < len(block.launches):
        if tiler and (done := block.launches[start].context.run(tiler.run_from, start)):
            stop, report = done
            reports.append(report)
        else:
            stop = start + 1 if tiler or overlapping else ends[bisect_left(ends, start + 1)]
            reports += run_in_order(block.launches[start:stop])
        for array in overlapping:
            forget_chunks(array)
        for allocation in block.ending_in(start, stop):
            allocation.free(OUTSIDE)
        start = stop
    return reports


def _gains_by_tiles(block: Recording) -> bool:
    """Whether to take tiles through several launches: to keep temporaries small, or arrays from crossing a link."""
    device, count = block.launches[0].device, len(block.launches)
    if device.kind == "python" or count < 2:
        return False
    if not all(is_in_memory(root.array) for root in block.roots):
        return True
    (max_alloc, memory), total = device._budget.limits, block.nbytes
    temporaries = sum(allocation.nbytes for allocation in block.lives)
    if not device.staged:
        return total > min(CACHED_BYTES, max_alloc) and (temporaries > 0 or total > memory or block.is_tight)
    on_host = sum(root.array.nbytes for root in block.roots if not root.allocation)
    is_resident = any(root.allocation and not root.allocation.is_temporary for root in block.roots)
    if total > memory or temporaries > memory // SCRATCH_SHARE:
        return True
    if is_resident and on_host * SCRATCH_SHARE <= min(total, 2**20):
        return False
    saved = block.runs * (count - 1) * cost.visit_seconds(on_host)
    return temporaries > 0 or cost.tiles_pay(saved, count, len(block.distinct))


class _Run(NamedTuple):
    stop: int
    fused: FusedLaunches
    arrays: list[Root]


class _Tiler:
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
