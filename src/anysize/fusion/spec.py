"""A run of a block's launches, described without its arrays, so that a like run finds the same fused job."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.fusion.members import Member
from anysize.fusion.roots import Root, Use
from anysize.job.paging import paged_layouts
from anysize.job.prepare import limits_of
from anysize.job.views import layout_of, view_of
from anysize.plan.problem import Limits
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.devices import Device


class Entry(NamedTuple):
    """One recorded launch."""

    member: Member | None
    uses: tuple[Use, ...]


class Place(NamedTuple):
    """A member in the run."""

    member: Member
    launch: int  # whose scalars it takes, counted from the run's first
    arrays: tuple[int | None, ...]  # the number of each of the member's arrays, if it touches it
    births: frozenset[int]


@dataclass(frozen=True, slots=True)
class Spec:
    device: Device
    limits: Limits
    places: tuple[Place, ...]
    layouts: tuple[Layout, ...]
    paged: tuple[Layout | None, ...]
    scratch: frozenset[int]
    families: tuple[int, ...]
    is_tight: bool  # whether its temporaries and memory maps are too large to keep in memory at ease


def describe(
    entries: Sequence[Entry],
    roots: Sequence[Root],
    passing: set[int],
    device: Device,
    is_tight: bool,
) -> tuple[Spec, list[Root]]:
    """`passing` are the roots that are temporaries, and that no other launch uses. Also gives the run's arrays."""
    numbers = _Numbers(entries, roots, passing)
    places = [place for launch, entry in enumerate(entries) for place in numbers.places(launch, entry)]
    arrays = numbers.arrays
    call = pseudo_call(arrays, numbers.scratch, places[-1].member)
    views = tuple(view_of(k, array) for k, array in enumerate(call.arrays))
    whole = [array for k, array in enumerate(call.arrays) if k not in numbers.scratch]
    findings = [place.member.findings for place in places]
    limits = limits_of(device, device._budget.limits, whole, findings, may_stream=True)
    layouts = [
        Layout(
            view.shape,
            packed_strides(view.shape, layout.order, view.itemsize),
            view.itemsize,
            False,
            private=True,
        )
        if k in numbers.scratch
        else layout
        for k, view in enumerate(views)
        for layout in [layout_of(view, call.arrays, None, not device.staged)]
    ]
    paged = paged_layouts(call, views, limits) if device.staged else [None] * len(views)
    kin = [root.family if k not in numbers.scratch else -1 - k for k, root in enumerate(arrays)]
    families = tuple(map(kin.index, kin))
    scratch = frozenset(numbers.scratch)
    return Spec(
        device, limits, tuple(places), tuple(layouts), tuple(paged), scratch, families, is_tight
    ), arrays


def pseudo_call(arrays: Sequence[Root], scratch: Collection[int], last: Member) -> Call:
    """The run as one call, for what places and reads arrays."""
    allocations = {
        k: root.allocation for k, root in enumerate(arrays) if root.allocation and k not in scratch
    }
    return replace(last.call, arrays=[root.array for root in arrays], allocations=allocations)


class _Numbers:
    """Numbers the arrays in order of use. A temporary takes the number of a like one that is no longer needed."""

    def __init__(self, entries: Sequence[Entry], roots: Sequence[Root], passing: set[int]) -> None:
        self._roots, self._passing = roots, passing
        self._last_use = {use.root: launch for launch, entry in enumerate(entries) for use in entry.uses}
        self._numbers: dict[tuple[int, bool], int] = {}
        self._vacant: list[int] = []
        self.arrays: list[Root] = []
        self.scratch: set[int] = set()

    def places(self, launch: int, entry: Entry) -> list[Place]:
        assert entry.member
        copiers = [(copier, [entry.uses[k]]) for k, copier in entry.member.snapshots.items()]
        found = [
            self._place(member, launch, uses) for member, uses in [*copiers, (entry.member, list(entry.uses))]
        ]
        for root, is_snapshot in list(self._numbers):
            if is_snapshot or (root in self._passing and self._last_use[root] == launch):
                self._vacant.append(self._numbers.pop((root, is_snapshot)))
        return found

    def _place(self, member: Member, launch: int, uses: Sequence[Use]) -> Place:
        keys = [source and (uses[source[0]].root, source[1]) for source in member.sources]
        new = [key for key in keys if key and key not in self._numbers]
        for key in new:
            self._numbers[key] = self._new_number(*key)
        births = frozenset(self._numbers[key] for key in new) & self.scratch
        return Place(member, launch, tuple(self._numbers[key] if key else None for key in keys), births)

    def _new_number(self, root: int, is_snapshot: bool) -> int:
        if is_snapshot or root in self._passing:
            for number in self._vacant:
                if _form(self.arrays[number]) == _form(self._roots[root]):
                    self._vacant.remove(number)
                    return number
            self.scratch.add(len(self.arrays))
        self.arrays.append(self._roots[root])
        return len(self.arrays) - 1


def _form(root: Root) -> tuple:
    return tuple(root.array.shape), np.dtype(root.array.dtype)
