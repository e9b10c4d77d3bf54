"""Dividing a block's launches into fused jobs and lone launches, and running those in order."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from anysize.array.resident import OUTSIDE
from anysize.compiler.passes.outline import outline_of
from anysize.errors import TooLargeError
from anysize.fusion.building import FusedLaunches, fuse_launches
from anysize.fusion.files import with_files_untangled
from anysize.fusion.members import Member, make_member
from anysize.fusion.request import FusedRequest
from anysize.fusion.roots import Root, find_roots
from anysize.fusion.spec import Entry, describe
from anysize.fusion.unwritten import with_temporaries_defined
from anysize.job.cache import job_key
from anysize.job.groups import GroupRefused
from anysize.job.overlap import forget_chunks
from anysize.job.prepare import Unsupported
from anysize.job.request import Request
from anysize.job.views import view_of
from anysize.launch.deferral import Recorded
from anysize.launch.dispatch import launch
from anysize.plan.chain_cut import CACHED_BYTES, SCRATCH_SHARE
from anysize.report.reports import Report
from anysize.runtime.resident.allocation import Allocation

_MOST_MEMBERS = 512
_members: dict[tuple, Member | None] = {}


def run_launches(launches: Sequence[Recorded], kept: set[Allocation]) -> list[Report]:
    """`kept` are the temporaries that launches after these may use."""
    return _Block(with_files_untangled(with_temporaries_defined(launches)), kept).run()


class _Block:
    def __init__(self, launches: Sequence[Recorded], kept: set[Allocation]) -> None:
        self._launches = launches
        self._roots, self._uses = find_roots([each.call for each in launches])
        # The first and the last launch that use each temporary.
        self._lives: dict[Allocation, tuple[int, int]] = {}
        for position, each in enumerate(launches):
            for allocation in each.call.allocations.values():
                if allocation.is_temporary:
                    is_new = allocation.contents == "any"
                    first, _ = self._lives.get(allocation, (position if is_new else -1, position))
                    self._lives[allocation] = first, len(launches) if allocation in kept else position
        self._entries: list[Entry] = []

    def run(self) -> list[Report]:
        # All are analysed first, so that a launch that is refused finds every array untouched.
        is_fusing = len(self._launches) > 1 and not self._is_one_tile()
        self._entries = [
            Entry(self._member(k) if is_fusing else None, uses) for k, uses in enumerate(self._uses)
        ]
        sizes = Counter(root.family for root in self._roots)
        overlapping = [root.array for root in self._roots if sizes[root.family] > 1]
        reports, start = [], 0
        while start < len(self._launches):
            stop, report = self._launches[start].context.run(self._run_next, start)
            reports.append(report)
            for array in overlapping:
                forget_chunks(array)
            for allocation, (_, last) in self._lives.items():
                if start <= last < stop:
                    allocation.free(OUTSIDE)
            start = stop
        return reports

    def _is_one_tile(self) -> bool:
        """Whether the launches gain nothing by a fused job: no array crosses a link, and the temporaries are small."""
        device = self._launches[0].device
        if device.kind == "python" or not all(isinstance(root.array, np.ndarray) for root in self._roots):
            return device.kind == "python"
        max_alloc, memory = device._budget.limits
        total = sum(root.array.nbytes for root in self._roots)
        if not device.staged:
            return total <= min(CACHED_BYTES, max_alloc)
        on_host = sum(root.array.nbytes for root in self._roots if not root.allocation)
        temporaries = sum(allocation.nbytes for allocation in self._lives)
        is_resident = any(root.allocation and not root.allocation.is_temporary for root in self._roots)
        return (
            is_resident
            and on_host * SCRATCH_SHARE <= min(total, 2**20)
            and total <= memory
            and temporaries <= memory // SCRATCH_SHARE
        )

    def _member(self, position: int) -> Member | None:
        call, device, *_ = self._launches[position]
        if device.kind == "python":
            return None
        outline, uses = outline_of(call.program), self._uses[position]
        scalars, numbers = outline.all_scalars(call), [use.root for use in uses]
        roots = [
            (numbers.index(use.root), use.embedding, view_of(0, self._roots[use.root].array)) for use in uses
        ]
        key = (job_key(replace(call, allocations={}), outline, scalars, device), *roots)
        if key not in _members:
            if len(_members) >= _MOST_MEMBERS:
                _members.clear()
            _members[key] = make_member(call, scalars, uses, self._roots, device)
        return _members.get(key)

    def _run_next(self, start: int) -> tuple[int, Report]:
        """The longest run from `start` that is worth fusing, or else that one launch."""
        started = time.perf_counter()
        if found := self._longest(start):
            stop, fused, arrays = found
            # These leave every array untouched, and on its own a launch has more ways out.
            with suppress(TooLargeError, Unsupported, GroupRefused):
                return stop, launch(FusedRequest(fused, self._launches[start:stop], arrays, started))
        call, device, chosen, progress, *_ = self._launches[start]
        return start + 1, launch(Request(call, device, chosen, progress, started))

    def _longest(self, start: int) -> tuple[int, FusedLaunches, list[Root]] | None:
        device, end = self._launches[start].device, start
        while end < len(self._entries) and self._entries[end].member and self._launches[end].device is device:
            end += 1
        stops = range(start + 2, end + 1)
        # To stop where a temporary lives on is to hold it whole, so that is the last resort.
        clean = [
            stop
            for stop in range(start + 1, end + 1)
            if not any(start <= a < stop <= b for a, b in self._lives.values())
        ]
        return self._search(start, [stop for stop in clean if stop in stops], False) or self._search(
            start, [stop for stop in stops if stop <= min(clean, default=end)], True
        )

    def _search(
        self, start: int, stops: Sequence[int], at_any_cost: bool
    ) -> tuple[int, FusedLaunches, list[Root]] | None:
        found: dict[int, tuple[int, FusedLaunches, list[Root]]] = {}

        def fails(stop: int) -> bool:
            device = self._launches[start].device
            passing = {
                k for k, root in enumerate(self._roots) if self._lives_within(root.allocation, start, stop)
            }
            spec, arrays = describe(
                self._entries[start:stop], self._roots, passing, device, device._budget.limits
            )
            if fused := fuse_launches(spec, at_any_cost):
                found[stop] = stop, fused, arrays
            return fused is None

        if stops and fails(stops[-1]):
            bisect_left(stops[:-1], True, key=fails)
        return found[max(found)] if found else None

    def _lives_within(self, allocation: Allocation | None, start: int, stop: int) -> bool:
        if allocation not in self._lives or sum(root.allocation is allocation for root in self._roots) > 1:
            return False
        first, last = self._lives[allocation]
        return start <= first and last < stop
