"""What the boxes of one launch's grid touch, by the numbers of its arrays."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import (
    Footprint,
    Pieces,
    Region,
    lengths,
    overlap,
    united,
    whole_region,
)
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Call
from anysize.compiler.ir.nodes import Check, Print
from anysize.compiler.passes.outline import outline_of
from anysize.distribute.cluster.accumulation import merge_of, observed_atomic
from anysize.distribute.cluster.parts import boxes_of
from anysize.distribute.cluster.staging import task_memory
from anysize.job.arrange import footprints_of
from anysize.job.cache import job_key
from anysize.job.prepare import candidate_groups, first_legal_job
from anysize.job.specialise import analyses_for, specialise
from anysize.plan.inverse import writers
from anysize.plan.problem import with_span
from anysize.runtime.devices import Device


def with_one_group(call: Call, device: Device) -> Call:
    """Where the kernel's meaning depends on its group, all tasks must take the same: the client's."""
    outline, candidates = outline_of(call.program), candidate_groups(call)
    if not outline.group_user:
        return call
    group = candidates[0]
    if len(candidates) > 1 and device.kind != "python":
        first = [((0, 1),) * len(call.grid)]
        group = first_legal_job(call, outline.all_scalars(call), device, device._budget.limits, first).fixed
    assert group
    return replace(call, groups=(group,))


def union(regions: Iterable[Region | None]) -> Region | None:
    found = [region for region in regions if region is not None]
    return tuple(united(itertools.chain(*pieces)) for pieces in zip(*found, strict=True)) if found else None


def _own_axes(findings: Findings) -> dict[int, int]:
    """The axes of the written array along which every access is at the item's own index, with the grid's for each."""
    written = {site.stmt.array for site in findings.notes.sites if site.writes}
    indices = [site.index for site in findings.notes.sites if site.stmt.array in written]
    return {
        axis: along
        for axis, terms in enumerate(zip(*indices, strict=True))
        for along, item in enumerate(findings.items)
        if all(term.atom == item for term in terms)
    }


class Reach:
    def __init__(self, call: Call, device: Device) -> None:
        outline = outline_of(call.program)
        group = call.groups[0] if outline.group_user else None
        scalars = outline.all_scalars(call)
        if not call.stated:  # the user's functions may answer differently next time
            key = job_key(call, outline, scalars, device), call.fold
            call = replace(call, analyses=analyses_for(key))
        binding, findings = specialise(call, scalars, group, device.kind)
        self.units, self.whole = binding.setting.units, binding.setting.whole
        self._shapes = [tuple(array.shape) for array in call.arrays]
        # An array that is read from a snapshot has two.
        self.footprints: list[list[Footprint]] = [[] for _ in call.arrays]
        for view, footprint in zip(binding.views, footprints_of(call, binding, findings), strict=True):
            self.footprints[view.argument].append(footprint)
        self.outputs = {k: f for k, each in enumerate(self.footprints) for f in each if f.is_written}
        # The interpreter works in whole arrays.
        self.takes_all = device.kind == "python"
        # Whether an item that writes nothing may still fail or print.
        self.has_effects = any(isinstance(stmt, Check | Print) for stmt in walk.statements(findings.body))
        is_apart = not (self.takes_all or binding.program.serial)
        self.is_divisible = is_apart and not observed_atomic(findings.body)
        # Where items see each other's atomics, those that have other rows of the only output still need not meet.
        self._own_axes = _own_axes(findings) if is_apart and len(self.outputs) == 1 and not group else {}
        self._slab_writers, self.followed = cache(self._find_slab_writers), cache(self._find_followed)
        self.merges = {
            k: merge
            for k, footprint in self.outputs.items()
            if self.is_divisible
            and len(self.footprints[k]) == 1
            and (merge := merge_of(footprint))
            and self._is_copied_cheaply(k, call.arrays[k].dtype.itemsize)
        }

    def _is_copied_cheaply(self, number: int, itemsize: int) -> bool:
        """Each task fills a copy of its own, which is whole along the axes where any item may write anywhere."""
        whole = [
            n for n, axis in zip(self._shapes[number], self.followed(number), strict=True) if axis is None
        ]
        return math.prod(whole) * itemsize <= task_memory() // 4

    def touched(self, number: int, boxes: Sequence[Box]) -> Region | None:
        if self.takes_all:
            return None if 0 in self._shapes[number] else whole_region(self._shapes[number])
        return union(footprint.touch(box).region for footprint in self.footprints[number] for box in boxes)

    def is_read(self, number: int) -> bool:
        return any(footprint.is_read for footprint in self.footprints[number])

    def fills(self, number: int, boxes: Sequence[Box], box: Box) -> bool:
        """Whether these items certainly write every element of `box`."""
        for touch in map(self.outputs[number].touch, boxes):
            if touch.written is not None and not touch.needs_contents:
                spans = zip(touch.written, box, strict=True)
                if all(any(a <= low and high <= b for a, b in pieces) for pieces, (low, high) in spans):
                    return True
        return False

    def writers(self, number: int, box: Box) -> tuple[Box, ...]:
        """The items that may write in `box`. It is searched for axis by axis, so that chunks share the effort."""
        if not self.is_divisible:
            items = self.whole
            for axis, own in self._own_axes.items():
                items = with_span(items, own, (box[axis][0], min(box[axis][1], self.units[own])))
            return (items,) if all(low < high for low, high in items) else ()
        slabs = [self._slab_writers(number, axis, span) for axis, span in enumerate(box)]
        found = [slab for slab in slabs if slab is not None]
        if len(found) < len(slabs):
            return ()
        along = zip(whole_region(self.units), *found, strict=True)
        return boxes_of(tuple(reduce(_shared, pieces) for pieces in along))

    def written_from(self, number: int, axis: int, start: int) -> int:
        """Along one axis, the first index that is written by the items that write from `start` on."""
        if not self.is_divisible:
            return start if axis in self._own_axes else 0
        items = self._slab_writers(number, axis, (start, self._shapes[number][axis]))
        written = union(self.outputs[number].touch(box).written for box in boxes_of(items)) if items else None
        return min(written[axis][0][0], start) if written else start

    def _find_slab_writers(self, number: int, axis: int, span: tuple[int, int]) -> Region | None:
        everything = whole_region(self._shapes[number])
        slab = (*everything[:axis], (span,), *everything[axis + 1 :])
        items, along = writers(self.outputs[number], slab, self.units), self.followed(number)[axis]
        if items is None or along is None:
            return items
        expected = -(-self.units[along] * (span[1] - span[0]) // self._shapes[number][axis])

        def writing(low: int, high: int) -> list[tuple[int, int]]:
            """A store that wraps round, `out[(i + 1) % n]`, reaches the first chunk from both ends of the grid."""
            if high - low <= 2 * expected:
                return [(low, high)]
            found = []
            for half in ((low, (low + high) // 2), ((low + high) // 2, high)):
                written = self.outputs[number].touch(with_span(self.whole, along, half)).written
                found += writing(*half) if written and overlap(written, slab) else []
            return found

        pieces = [part for piece in items[along] for part in writing(*piece)]
        return (*items[:along], united(pieces), *items[along + 1 :]) if pieces else None

    def _find_followed(self, number: int) -> tuple[int | None, ...]:
        """For each axis of an array, the axis of the grid that does most to narrow what is touched along it."""

        def extents(box: Box) -> Sequence[int]:
            regions = [footprint.touch(box).region for footprint in self.footprints[number]]
            return self._shapes[number] if (region := union(regions)) is None else lengths(region)

        slabs = [
            extents(with_span(self.whole, axis, (n // 2, n // 2 + 1))) for axis, n in enumerate(self.units)
        ]
        return tuple(
            narrowed.index(min(narrowed)) if min(narrowed) < full else None
            for full, *narrowed in zip(extents(self.whole), *slabs, strict=True)
        )


def _shared(a: Pieces, b: Pieces) -> Pieces:
    spans = ((max(low, start), min(high, stop)) for low, high in a for start, stop in b)
    return tuple((low, high) for low, high in spans if low < high)
