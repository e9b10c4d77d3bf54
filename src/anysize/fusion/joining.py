"""Putting one kernel in the place of several launches on a GPU's resident arrays, where that is measured to be faster.

A kernel cannot write an array whose old contents other items read. It writes that array's *twin*, which later launches
then use in its place, until the next such kernel writes the array itself again.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Program
from anysize.compiler.passes.copying import copy_program
from anysize.compiler.passes.inlining import Part
from anysize.compiler.passes.outline import outline_of
from anysize.errors import TooLargeError
from anysize.fusion import cost
from anysize.fusion.groups import Group, Step, find_groups, step_of
from anysize.fusion.in_order import run_in_order
from anysize.fusion.recording import Recording
from anysize.job.prepare import Unsupported
from anysize.launch.deferral import Recorded
from anysize.report.reports import Plan, Report
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation, allocate
from anysize.runtime.resident.heap import heap_of

_TRIALS, _TRIAL_SECONDS = 3, 2e-3
_MOST_MEASURED = 256

# The seconds that each kernel saves, by its program, device and arrays' strides. A loss is negative.
_measured: dict[tuple, float] = {}


def run_joined(block: Recording) -> list[Report] | None:
    """None, with nothing done, if the launches are best apart."""
    if not _may_join(block):
        return None
    steps = {
        kind: _step(block, each) for kind, each in dict(zip(block.kinds, block.launches, strict=True)).items()
    }
    dead = frozenset(block.passing(0, len(block.launches)))
    shapes = tuple(root.array.shape for root in block.roots)
    groups = find_groups(tuple([steps[kind] for kind in block.kinds]), shapes, dead)
    joiner, alike = _Joiner(block), defaultdict[Program, list[Group]](list)
    for group in groups:
        alike[group.kernel.program].append(group)
    chosen = {group.start: group for some in alike.values() if joiner.pays(some, dead) for group in some}
    if not chosen:
        return None
    count = sum(group.stop - group.start for group in chosen.values())
    names = ", ".join(dict.fromkeys(group.kernel.program.name for group in chosen.values()))
    reports = run_in_order(joiner.launches(chosen, dead))
    block.release(0, len(block.launches))
    note = f"{count} launches are joined into {len(chosen)} ({names})"
    return [Report._of(Plan._of_nothing(reports[0].device, 1, note), 0), *reports]


def _may_join(block: Recording) -> bool:
    """Whether the most that could be saved would repay the analysis and a build, and there is room for twins."""
    device, count = block.launches[0].device, len(block.launches)
    if not device.staged or block.overlapping:
        return False
    most_saved = block.runs * cost.pass_seconds(device, count * block.nbytes, count)
    if not (cost.build_pays(most_saved, 1) and cost.build_pays(most_saved, len(set(block.kinds)))):
        return False
    with (heap := heap_of(device)).lock:
        room = min(heap.room, device._budget.limits[1] // 2)
    is_plain = all(each.device is device and not each.progress for each in block.distinct.values())
    return is_plain and sum(root.allocation.nbytes for root in block.roots if root.allocation) <= room


def _step(block: Recording, launch: Recorded) -> Step:
    member, uses = block.entry(launch)
    opaque = Step(None, frozenset(use.root for use in uses), ())
    if not (member and member.producer):
        return opaque
    arrays = tuple(source and uses[source[0]].root for source in member.sources)
    read = frozenset(
        k for k, each in zip(arrays, member.footprints, strict=True) if k is not None and each.is_read
    )
    step = step_of(Part(member.producer, arrays), read)
    return step if all(block.roots[k].allocation for k, _ in step.written) else opaque


class _Joiner:
    """A set of `moved` roots are those whose contents are in their twins."""

    def __init__(self, block: Recording) -> None:
        self._block, self._device = block, block.launches[0].device
        self._twins: dict[int, Allocation] = {}
        self._calls: dict[tuple, Call] = {}
        # A loop's like steps are one object, so that they can be enqueued together.
        self._recorded: dict[tuple, Recorded] = {}

    def pays(self, alike: Sequence[Group], dead: Collection[int]) -> bool:
        """The kernel is built only if the traffic that it saves would repay that, and used only if it is faster."""
        group, roots = alike[0], self._block.roots
        key = group.kernel.program, self._device, *(roots[k].array.strides for k in group.roots)
        returned = sum(2 * roots[k].array.nbytes for k in group.moved if k not in dead)
        copying = cost.pass_seconds(self._device, returned, 0) * (len(alike) % 2)
        if key not in _measured:
            nbytes = sum(roots[k].array.nbytes for k in group.saved)
            expected = len(alike) * cost.pass_seconds(self._device, nbytes, group.stop - group.start - 1)
            if not cost.build_pays(self._block.runs * (expected - copying), 0):
                return False
            if len(_measured) >= _MOST_MEASURED:
                _measured.clear()
            _measured[key] = self._saved_seconds(group)
        return len(alike) * _measured.get(key, 0) > copying

    def launches(self, groups: dict[int, Group], dead: Collection[int]) -> Iterator[Recorded]:
        launches, moved, start = self._block.launches, frozenset[int](), 0
        while start < len(launches):
            if group := groups.get(start):
                yield self._joined(group, moved, moved := moved ^ group.moved)
            else:
                yield self._alone(launches[start], moved)
            start = group.stop if group else start + 1
        for k in moved.difference(dead):
            array = self._block.roots[k].array
            call = self._call(
                copy_program(array.dtype, array.ndim), array.shape, [(k, array, True), (k, array, False)]
            )
            yield launches[-1]._replace(call=call, scalars=())

    def _saved_seconds(self, group: Group) -> float:
        """Both ways write only to twins, which hold nothing yet."""
        launches = self._block.launches[group.start : group.stop]
        written = frozenset(
            self._block.entry(each).uses[k].root
            for each in launches
            for k in outline_of(each.call.program).written
        )
        with suppress(TooLargeError, Unsupported):
            joined = self._joined(group, written - group.moved, written)
            return self._seconds([self._alone(each, written) for each in launches]) - self._seconds([joined])
        return 0

    def _seconds(self, launches: list[Recorded]) -> float:
        """Quick launches are repeated more often, so that the wait for them does not hide their time."""

        def each_of(count: int) -> float:
            pending.drain(self._device._hardware)
            started = time.perf_counter()
            run_in_order(launches * count)
            pending.drain(self._device._hardware)
            return (time.perf_counter() - started) / count

        each_of(1)  # which builds
        count = math.ceil(_TRIAL_SECONDS / each_of(2))
        return min(each_of(count) for _ in range(_TRIALS))

    def _alone(self, launch: Recorded, moved: frozenset[int]) -> Recorded:
        if not moved:
            return launch
        if (key := (id(launch.call), moved)) not in self._calls:
            call, uses = launch.call, self._block.entry(launch).uses
            places = [
                (use.root, array, use.root in moved) for use, array in zip(uses, call.arrays, strict=True)
            ]
            found = self._call(call.program, call.grid, places)
            self._calls[key] = replace(call, arrays=found.arrays, allocations=found.allocations)
        return self._recorded.setdefault((id(launch), moved), launch._replace(call=self._calls[key]))

    def _joined(self, group: Group, before: frozenset[int], after: frozenset[int]) -> Recorded:
        kernel, launches = group.kernel, self._block.launches[group.start : group.stop]
        if known := self._recorded.get(key := (kernel, before, after, *map(id, launches))):
            return known
        if not (call := self._calls.get(like := (kernel, before, after, group.roots))):
            roots = [(group.roots[k], after if is_new else before) for k, is_new in kernel.arrays]
            places = [(k, self._block.roots[k].array, k in moved) for k, moved in roots]
            call = self._calls[like] = self._call(kernel.program, kernel.grid, places)
        pairs = zip(launches, kernel.sizes, strict=True)
        call.scalars = [value for each, sizes in pairs for value in (*each.scalars, *sizes)]
        scalars = outline_of(kernel.program).all_scalars(call)
        self._recorded[key] = launches[-1]._replace(call=call, scalars=scalars)
        return self._recorded[key]

    def _call(
        self, program: Program, grid: tuple[int, ...], places: list[tuple[int, np.ndarray, bool]]
    ) -> Call:
        """Each place is a root, a view of it, and whether to take the like view of its twin."""
        arrays, allocations = [], dict[int, Allocation]()
        for position, (k, view, is_moved) in enumerate(places):
            own = self._block.roots[k].allocation
            if own and is_moved:
                offset, own = view.ctypes.data - own.address, self._twin(k, own)
                view = np.ndarray(view.shape, view.dtype, own.host, offset, view.strides)
            arrays.append(view)
            allocations |= {position: own} if own else {}
        return Call(program, grid, arrays, [], allocations=allocations)

    def _twin(self, k: int, own: Allocation) -> Allocation:
        if k not in self._twins:
            self._twins[k] = allocate(own.nbytes, "any", self._device)
        return self._twins[k]
