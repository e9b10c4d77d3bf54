"""Reads of a temporary's elements that nothing has written, which would give what an earlier array or tile left.

Such a read is refused where it is certain. Footprints say only what may be touched, so a temporary whose first
launch is not certain to write all of it is cleared as well.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anysize.compiler.analysis.findings import Findings, Notes, Site
from anysize.compiler.analysis.footprint import Footprint, Region, whole_region
from anysize.compiler.ir.call import MAX_RANK, Call
from anysize.compiler.ir.nodes import Store
from anysize.compiler.ir.types import TYPES
from anysize.compiler.passes.binding import Binding, View
from anysize.compiler.passes.copying import clear_program
from anysize.compiler.passes.outline import outline_of
from anysize.errors import Location, refusal
from anysize.job.cache import job_key
from anysize.job.overlap import changes
from anysize.job.prepare import candidate_groups
from anysize.job.specialise import specialise
from anysize.launch.deferral import Recorded
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.storage import Slices, part_of

_PACKAGE = os.path.dirname(os.path.dirname(__file__))

_MOST_KNOWN = 512


class _Read(NamedTuple):
    at: Location
    name: str


class _Use(NamedTuple):
    """What a launch does to one of its arguments."""

    argument: int
    stored: Slices | None  # the box within which it stores
    stores_all: bool
    first_read: _Read | None  # one that no store to this array can come before
    # Boxes, of each of which it certainly reads an element.
    read: list[tuple[Slices, _Read]]


_known: dict[tuple, list[_Use]] = {}


def with_temporaries_defined(launches: Sequence[Recorded]) -> Sequence[Recorded]:
    calls = {id(each.call): each.call for each in launches}.values()
    if all(allocation.written is None for call in calls for allocation in call.allocations.values()):
        return launches
    defined = []
    for each in launches:
        for allocation in dict.fromkeys(each.call.allocations.values()):
            if allocation.written is not None and (clearing := _note_launch(each, allocation)):
                defined.append(each._replace(call=clearing, scalars=(), progress=None))
        defined.append(each)
    return defined


def _note_launch(recorded: Recorded, allocation: Allocation) -> Call | None:
    """Check the launch's reads and note its stores. Gives the launch that must clear the temporary first, if any."""
    assert allocation.written is not None
    call, is_new = recorded.call, not allocation.written
    uses = [
        (use, call.arrays[use.argument])
        for use in _uses(recorded)
        if call.allocations.get(use.argument) is allocation
    ]
    stored = [part_of(view, use.stored) for use, view in uses if use.stored is not None]
    for use, view in uses:
        others = [
            part_of(other, o.stored)
            for o, other in uses
            if o.argument != use.argument and o.stored is not None
        ]
        needed = [((), use.first_read, others)] if use.first_read else []
        for box, read, own in [*needed, *((box, read, stored) for box, read in use.read)]:
            if not any(changes(part, part_of(view, box)) for part in [*allocation.written, *own]):
                raise refusal(
                    read.at,
                    f"this reads elements of the temporary '{read.name}' that nothing has written",
                    "Write them first, as by `temporary[...] = 0`.",
                )
    size = allocation.whole.nbytes
    allocation.written = (
        None if any(part.nbytes == size for part in stored) else [*allocation.written, *stored]
    )
    if not (is_new and stored) or any(use.stores_all and view.nbytes == size for use, view in uses):
        return None
    return _clearing(allocation, [view for _, view in uses])


def _clearing(allocation: Allocation, views: Sequence[np.ndarray]) -> Call:
    """Through a view that the launches use too, if it can be, so that they can be fused."""
    whole = allocation.whole
    covering = (view for view in (*views, whole) if view.nbytes == whole.nbytes and 0 not in view.strides)
    suitable = (view for view in covering if view.dtype in TYPES and 0 < view.ndim <= MAX_RANK)
    target = next(suitable, whole.reshape(-1).view(np.uint8))
    return Call(
        clear_program(target.dtype, target.ndim), target.shape, [target], [], allocations={0: allocation}
    )


def _uses(recorded: Recorded) -> list[_Use]:
    call, scalars, outline = recorded.call, recorded.scalars, outline_of(recorded.call.program)
    key = job_key(replace(call, allocations={}), outline, scalars, recorded.device)
    if (uses := _known.get(key)) is None:
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        binding, findings = specialise(
            call, scalars, candidate_groups(call)[0] if outline.group_user else None
        )
        uses = _known[key] = [
            use
            for array, view in zip(binding.program.arrays, binding.views, strict=True)
            if (use := _use(array.name, view, binding, findings))
        ]
    return uses


def _use(name: str, view: View, binding: Binding, findings: Findings) -> _Use | None:
    def region(sites: list[Site]) -> Region | None:
        footprint = Footprint(name, replace(findings, notes=Notes(sites)), binding.setting)
        return footprint.touch(binding.setting.whole).region

    whole = Footprint(name, findings, binding.setting)
    touch = whole.touch(binding.setting.whole)
    if touch.region is None:
        return None
    stores = [site for site in whole.sites if isinstance(site.stmt, Store)]
    if view.reshaped:  # it stands for several arguments, in indices of its own
        return _Use(view.argument, () if stores else None, False, None, [])
    reads = [site for site in whole.sites if site not in stores and region([site]) is not None]
    # A snapshot is read in place of the array that the launch stores to.
    kin = {
        array
        for array, own in zip(binding.program.arrays, binding.views, strict=True)
        if own.argument == view.argument
    }
    rivals = [
        site for site in findings.notes.sites if isinstance(site.stmt, Store) and site.stmt.array in kin
    ]
    early = [site for site in reads if not any(_may_precede(store, site) for store in rivals)]
    stored = region(stores)
    # An op fills its output, however it guards the stores.
    is_certain = not touch.needs_contents or binding.program.at.file.startswith(_PACKAGE)
    return _Use(
        view.argument,
        None if stored is None else _hull(stored),
        is_certain and stored == whole_region(view.shape),
        _Read(early[0].stmt.at, name) if early else None,
        [
            (face, _Read(site.stmt.at, name))
            for site in reads
            if _is_exact(site, findings)
            for face in _faces(_hull(region([site]) or ()))
        ],
    )


def _may_precede(store: Site, read: Site) -> bool:
    return store.order < read.order or bool(set(store.trips) & set(read.trips))


def _is_exact(site: Site, findings: Findings) -> bool:
    """Whether the site's footprint is no larger than a box around the elements that it does read."""
    atoms = {atom for term in site.index for atom, _ in term.parts} | set(site.trips)
    conditions = all(
        atom.op in ("le0", "eq0") and atom.pure for atom in site.facts.atoms.keys() - {*findings.items}
    )
    return atoms <= {*findings.items, *findings.full_loops} and conditions and not site.facts.relations


def _hull(region: Region) -> Slices:
    return tuple(slice(pieces[0][0], pieces[-1][1]) for pieces in region)


def _faces(box: Slices) -> Iterator[Slices]:
    """A box around some elements has one of them in each face, though perhaps none in a corner."""
    for axis, span in enumerate(box):
        for at in {span.start, span.stop - 1}:
            yield (*box[:axis], slice(at, at + 1), *box[axis + 1 :])
