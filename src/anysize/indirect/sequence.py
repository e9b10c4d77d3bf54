"""From one call that does not fit to a sequence of calls that do.

An array is too large if a single work item may touch more of it than the device holds, because its index comes from
data. The first of these that applies is taken, and each call that it gives is surveyed again:

1. Inspection (`compiler/analysis/inspection.py`): the planner looks at the indices, and finds them close together.
2. Partitioning: one pass for each part of the tables, if all that follows an access can run in that part's pass.
3. Prefetching: the values that the items will load are gathered first, by partitioning.
4. Suspension: the items wait for the parts that they need.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from anysize.compiler.analysis.footprint import Footprint, lengths
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call, Extremes, Inspection, Shape
from anysize.compiler.ir.nodes import Array, Barrier
from anysize.errors import TooLargeError
from anysize.indirect.extremes import ArrayExtremes
from anysize.indirect.lowering import Kernel, analysed, confined, key_of, lower
from anysize.indirect.partitioning import partitioned
from anysize.indirect.prefetching import Prefetch
from anysize.indirect.remembering import remembered
from anysize.indirect.survey import Survey, sample_items, survey
from anysize.indirect.suspending import Suspension
from anysize.job.prepare import limits_of
from anysize.job.specialise import analyses_for
from anysize.plan.windows import memory_order
from anysize.runtime.devices import Device
from anysize.sizes import format_size


class Pass(NamedTuple):
    call: Call
    share: float  # of the whole launch's work, roughly


class Sequencer:
    """The calls for one launch on one device. Each must have run before the next is asked for."""

    def __init__(self, device: Device, group: Shape | None) -> None:
        self._device, self._group = device, group
        # By the identity of their arrays, which they keep alive.
        self._extremes: dict[int, Extremes] = {}
        self.notes: dict[str, None] = {}  # what was done, for the report
        self.has_passes = False

    def passes(self, call: Call) -> Iterator[Pass]:
        kernel = analysed(call, self._device, self._group)
        whole = lower(kernel)
        parts = [confined(whole, box, kernel.binding.group) for box in call.boxes] if call.boxes else [whole]
        return (each for part in parts for each in self._passes(part, 1 / len(parts), frozenset()))

    def _extremes_of(self, call: Call) -> list[Extremes]:
        return [self._extremes.setdefault(id(array), ArrayExtremes(array)) for array in call.arrays]

    def _surveyed(self, call: Call, settled: frozenset[str]) -> tuple[Kernel, Survey]:
        kernel = analysed(call, self._device, self._group)
        limits = limits_of(self._device, self._device._budget.limits, call.arrays, [kernel.findings], True)
        key, work = (key_of(call, self._device), settled), partial(survey, kernel, limits, settled)
        return kernel, remembered(key, self._extremes_of(call), work)

    def _passes(self, call: Call, share: float, settled: frozenset[str]) -> Iterator[Pass]:
        kernel, found = self._surveyed(call, settled)
        if not found.tables:
            return self._ordinary(kernel, kernel.call, found, share)
        tables = _rooms(kernel, found.tables, found.room)
        self.has_passes = True
        # Items that walk along a table, as along a very long row, are through it after one sweep of suspensions.
        must = bool(kernel.program.serial) or _cooperates(kernel)
        scattered = [table for table in tables if not kernel.is_walked(table)]
        # Partitioning for one table at a time multiplies their passes. It pays where items would wait on every
        # trip of a loop, or would have to wait in turn, or cannot wait at all.
        in_loops = [table for table in scattered if not settled and any(s.trips for s in kernel.sites(table))]
        singles = (tables if must else in_loops) if len(tables) > 1 else ()
        ways = itertools.chain(
            [self._by_partition(kernel, tables, share, settled)],
            (self._by_prefetch(kernel, table, tables, share, settled) for table in scattered),
            (self._by_partition(kernel, {table: tables[table]}, share, settled) for table in singles),
        )
        return next(filter(None, ways), None) or self._by_suspension(kernel, tables, share, settled)

    def _ordinary(self, kernel: Kernel, call: Call, found: Survey, share: float) -> Iterator[Pass]:
        if found.inspected:
            self.notes[f"the data bounds each tile's part of {_listed(found.inspected)}"] = None
            call = replace(call, inspection=Inspection(found.inspected, self._extremes_of(call)))
        yield Pass(call, share)
        for array in kernel.written & kernel.arrays.keys():
            self._extremes.pop(id(kernel.arrays[array]), None)

    def _by_partition(
        self, kernel: Kernel, tables: Mapping[Array, int], share: float, settled: frozenset[str]
    ) -> Iterator[Pass] | None:
        axes = {table: _axes_to_cut(kernel, table)[0] for table in tables}
        slices = sum(_bytes(kernel, table, {axis: 1}) for table, axis in axes.items())
        total = max(kernel.arrays[table].shape[axis] for table, axis in axes.items())
        count = -(-total // max(sum(tables.values()) // slices, 1))
        calls = partitioned(kernel, axes, -(-total // count)) if count > 1 else None
        if calls is None:
            return None
        self.notes[f"{count} passes each hold a part of {_listed(table.name for table in tables)}"] = None
        if slices <= sum(tables.values()):  # or else another axis must be cut too
            settled |= {table.name for table in tables}
        return (each for call in calls for each in self._passes(call, share / count, settled))

    def _by_prefetch(
        self, kernel: Kernel, table: Array, tables: Mapping[Array, int], share: float, settled: frozenset[str]
    ) -> Iterator[Pass] | None:
        prefetch = Prefetch(kernel, table, [each for each in tables if not kernel.is_walked(each)])

        def passes() -> Iterator[Pass]:
            self.notes[f"the loads from '{table.name}' are made first, into a working array"] = None
            for call in prefetch.counting():
                yield from self._passes(call, 0.0, settled)
            if not prefetch.make_log():
                yield from self._by_suspension(kernel, tables, share, settled)
                return
            yield from self._passes(prefetch.fetching(), share * 3 / 4, settled)
            yield from self._passes(prefetch.using(), share / 4, settled)

        return passes() if prefetch else None

    def _by_suspension(
        self, kernel: Kernel, tables: Mapping[Array, int], share: float, settled: frozenset[str]
    ) -> Iterator[Pass]:
        if _cooperates(kernel):
            raise _group_too_large(kernel, next(iter(tables)))
        suspension = Suspension(
            kernel, {table: _block(kernel, table, room) for table, room in tables.items()}
        )
        first, found = self._surveyed(
            suspension.call([0] * len(tables)), settled | {table.name for table in tables}
        )
        if more := [array for array in found.tables if array in kernel.arrays]:
            # An index that an item must save is no longer one that the planner can follow.
            tables = _rooms(kernel, [*tables, *more], sum(tables.values()))
            yield from self._by_suspension(kernel, tables, share, settled)
            return
        self.notes[
            f"work items wait for the parts of {_listed(table.name for table in tables)} that they need"
        ] = None
        for call in suspension.passes():
            call.analyses = analyses_for(key_of(replace(call, boxes=None), self._device))
            share *= 7 / 8  # how many passes it will take is not known
            yield from self._ordinary(first, call, found, share / 7)


def _rooms(kernel: Kernel, tables: Sequence[Array], room: int) -> dict[Array, int]:
    """The bytes for a part of each. All have as many parts, so that tables with one index stay in step."""
    sizes = {table: math.prod(kernel.arrays[table].shape) * table.type.itemsize for table in tables}
    return {table: room * size // sum(sizes.values()) for table, size in sizes.items()}


def _listed(names: Iterable[str]) -> str:
    return " and ".join(f"'{name}'" for name in sorted(names))


def _axes_to_cut(kernel: Kernel, table: Array) -> list[int]:
    """Those along which an item may touch several places: first the ones indexed by data, the slowest first."""
    view, held = kernel.binding.view(table), _item_lengths(kernel, table)
    indirect = kernel.indirect_axes(table)
    return sorted(
        memory_order(view.shape, view.strides), key=lambda axis: (held[axis] < 2, axis not in indirect)
    )


def _item_lengths(kernel: Kernel, table: Array) -> Shape:
    """The most places along each axis that one of the sample items may touch."""
    footprint = Footprint(table.name, kernel.findings, kernel.binding.setting)
    regions = [region for item in sample_items(kernel) if (region := footprint.touch(item).region)]
    return tuple(map(max, zip((1,) * table.rank, *map(lengths, regions), strict=True)))


def _bytes(kernel: Kernel, table: Array, sides: Mapping[int, int]) -> int:
    """Those of a part with these sides. It is whole along later axes, so that it stays as the tiles go by."""
    view, held = kernel.binding.view(table), _item_lengths(kernel, table)
    order = memory_order(view.shape, view.strides)
    earlier = order[: min(map(order.index, sides))]
    shape = [sides.get(axis, held[axis] if axis in earlier else n) for axis, n in enumerate(view.shape)]
    return math.prod(shape) * view.itemsize


def _block(kernel: Kernel, table: Array, room: int) -> Shape:
    shape, sides = kernel.arrays[table].shape, {}
    for axis in _axes_to_cut(kernel, table):
        sides[axis] = 1
        if side := room // _bytes(kernel, table, sides):
            sides[axis] = -(-shape[axis] // -(-shape[axis] // side))
            break
    return tuple(sides.get(axis, n) for axis, n in enumerate(shape))


def _cooperates(kernel: Kernel) -> bool:
    body = kernel.program.body
    has_barrier = any(isinstance(stmt, Barrier) for stmt in walk.statements(body))
    return has_barrier or any(stmt.array.space == "local" for stmt in walk.accesses(body))


def _group_too_large(kernel: Kernel, table: Array) -> TooLargeError:
    size = format_size(math.prod(kernel.arrays[table].shape) * table.type.itemsize)
    return TooLargeError(
        kernel.sites(table)[0].stmt.at.describe(
            f"a single work-group may need any of the {size} of '{table.name}', which the device cannot hold, and "
            "its items cannot wait for one part after another, since they share local memory or a barrier",
            "Use a device with more memory, or make these accesses in a kernel of their own.",
        )
    )
