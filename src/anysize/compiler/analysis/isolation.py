"""Giving a Python kernel its meaning: a read sees the launch's starting contents plus the item's own writes.

A read that no other item's write can reach stays as it is. One that such a write can reach is sent to a
snapshot, with the item's own earlier stores forwarded to it. `a[k] += v` becomes atomic where items collide.
Items whose writes conflict (see `conflicts`) run one after another, or else those writes are checked as they run.
"""

import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from anysize.compiler.analysis.accumulation import accumulation
from anysize.compiler.analysis.collisions import (
    follows_in_same_item,
    meet_in_other_items,
    need_other_contents,
    uniform_loads,
)
from anysize.compiler.analysis.conflicts import Conflict, ConflictFinder
from anysize.compiler.analysis.elimination import proven_apart
from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.findings import Findings, Site
from anysize.compiler.analysis.forwarding import Records
from anysize.compiler.analysis.guards import guarded
from anysize.compiler.analysis.idempotence import repeatable_stores
from anysize.compiler.analysis.phases import Phase, phases
from anysize.compiler.analysis.terms import TILE_SOURCES, Atom
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Array, Body, Load, Program, Stmt, Store, Update
from anysize.errors import refusal


def snapshot_of(array: Array) -> Array:
    return replace(array, name=f"{array.name} (snapshot)")


@dataclass(slots=True)
class Isolation:
    """The changes that a program needs."""

    atomic: set[Stmt] = field(default_factory=set)
    # For each load that must read a snapshot, the item's own writes that it may have to see instead.
    redirected: dict[Stmt, list[Site]] = field(default_factory=dict)
    # For each write that is checked: why, and the item's own writes that may have reached the element first.
    guards: dict[Stmt, tuple[Conflict, list[Site]]] = field(default_factory=dict)
    serial: str = ""  # as in `Program`

    def __bool__(self) -> bool:
        return bool(self.atomic or self.redirected or self.guards or self.serial)

    @property
    def copied(self) -> list[Array]:
        accesses = (*self.redirected, *self.guards)
        return list(dict.fromkeys(stmt.array for stmt in accesses if isinstance(stmt, Load | Store | Update)))

    def apply(self, program: Program) -> Program:
        records = Records(
            [*itertools.chain(*self.redirected.values(), *(own for _, own in self.guards.values()))]
        )
        made: dict[Stmt, Sequence[Stmt]] = {}
        for stmt in walk.accesses(program.body):
            if isinstance(stmt, Load):
                if stmt in self.redirected:
                    made[stmt] = records.forwarded(stmt, snapshot_of(stmt.array), self.redirected[stmt])
            elif stmt in self.guards:
                conflict, own = self.guards[stmt]
                made[stmt] = guarded(stmt, conflict, snapshot_of(stmt.array), records.covers(own, stmt.index))
            elif isinstance(stmt, Update) and stmt in self.atomic:
                made[stmt] = [replace(stmt, atomic=True)]

        def change(stmt: Stmt) -> Sequence[Stmt]:
            noted = records.noted(stmt) if isinstance(stmt, Store | Update) else []
            return [*made.get(stmt, [stmt]), *noted]

        body = *records.cleared(program.at), *walk.rewrite(program.body, change)
        return replace(program, body=body, serial=self.serial)


def isolate(program: Program, findings: Findings, may_serialise: bool) -> Isolation:
    """Work out the changes, or refuse the kernel."""
    changes, phase_of, uniform = Isolation(), phases(program.body), uniform_loads(findings.notes.sites)
    contested: dict[Site, list[Site]] = {}
    for array in (array for array in program.arrays if array.name not in program.disjoint):
        sites = [site for site in findings.notes.sites if site.stmt.array == array]
        writes = [site for site in sites if site.writes]
        # Until the first write, and the first barrier, every item that reads an element finds the same there.
        untouched = list(itertools.takewhile(lambda s: not (s.writes or s.trips or s.phase), sites))
        for site, rivals in _rival_writes(writes, findings, untouched).items():
            if isinstance(site.stmt, Update):
                _isolate_update(site, rivals, findings, phase_of, changes)
            if unordered := [r for r in rivals if not _ordered_by_barrier(site, r, findings, phase_of)]:
                contested[site] = unordered
        for site in sites if writes else ():
            if not site.writes:
                _isolate_load(site, writes, uniform, program.body, findings, phase_of, changes)
    if contested:
        _resolve_conflicts(program, findings, contested, may_serialise, changes)
    return changes


def why_serial_in_c(program: Program, findings: Findings) -> str:
    """As `Program.serial`. C has no snapshots to take, but its items must not lose one another's updates."""
    sites = findings.notes.sites
    loads = [site for site in sites if not site.writes]
    read = {load.stmt.array for load in loads}
    if not any(site.writes and site.stmt.array in read for site in sites):
        return ""
    contested: dict[Site, list[Site]] = {}
    for array in program.arrays:
        contested |= _rival_writes(
            [site for site in sites if site.writes and site.stmt.array == array], findings
        )
    if not contested:
        return ""
    lost = ConflictFinder(program.body, findings, contested).first_lost_update(loads)
    cure = "Use atomic_add, atomic_max, atomic_min or atomic_cmpxchg, or read one array and write another."
    return lost.write.stmt.at.describe(lost.problem, cure) if lost else ""


def _rival_writes(
    writes: list[Site], findings: Findings, untouched: Sequence[Site] = ()
) -> dict[Site, list[Site]]:
    """For each write that may meet some of another item's: those. `untouched` load the starting contents."""
    rivals: dict[Site, list[Site]] = {}

    @functools.cache
    def meet(a: Site, b: Site) -> bool:
        return meet_in_other_items(a, b, findings.items) and not (
            need_other_contents(a, b, untouched) or proven_apart(a, b, findings.items)
        )

    def are_atomic_alike(a: Site, b: Site) -> bool:
        """As the 27 additions around a particle are. Whether those also meet each other changes nothing."""
        ours, theirs = (accumulation(s.stmt) if isinstance(s.stmt, Update) else None for s in (a, b))
        return bool(ours and theirs and ours.operation == theirs.operation) and meet(a, a) and meet(b, b)

    # An unrolled loop has many pairs with one distance between them, and most lie apart on any path.
    may_meet: dict[Hashable, bool] = {}
    for a, b in itertools.combinations_with_replacement(writes, 2):
        form = tuple((x.parts, y.parts, x.const - y.const) for x, y in zip(a.index, b.index, strict=True))
        if form not in may_meet:
            may_meet[form] = meet_in_other_items(
                replace(a, facts=Facts()), replace(b, facts=Facts()), findings.items
            )
        if may_meet[form] and (are_atomic_alike(a, b) or meet(a, b)):
            rivals.setdefault(a, []).append(b)
            if a is not b:
                rivals.setdefault(b, []).append(a)
    return rivals


def _resolve_conflicts(
    program: Program,
    findings: Findings,
    contested: dict[Site, list[Site]],
    may_serialise: bool,
    changes: Isolation,
) -> None:
    finder = ConflictFinder(program.body, findings, contested)
    loads = [site for site in findings.notes.sites if site.stmt in changes.redirected]
    for load in loads:
        _refuse_racing_sum(load, finder, contested, program.body)
    conflicts = finder.conflicts(loads)
    for conflict in conflicts.found:
        write = conflict.write
        if may_serialise and not conflict.is_synchronous:
            changes.serial = changes.serial or write.stmt.at.describe(conflict.problem, conflict.cure)
        elif write.stmt not in changes.guards:
            others = (site for site in findings.notes.sites if site.stmt.array == write.stmt.array)
            own = (
                s
                for s in others
                if (s is not write or s.trips) and follows_in_same_item(write, s, findings.items)
            )
            changes.guards[write.stmt] = conflict, [s for s in own if s.writes]
    if changes.serial:
        changes.atomic.clear()
        changes.redirected = {
            load: own for load, own in changes.redirected.items() if load not in conflicts.live
        }


def _isolate_update(
    update: Site, rivals: list[Site], findings: Findings, phase_of: Mapping[Stmt, Phase], changes: Isolation
) -> None:
    assert isinstance(update.stmt, Update)
    if update.stmt.atomic:
        return
    for rival in rivals:
        if isinstance(rival.stmt, Store) and not _ordered_by_barrier(rival, update, findings, phase_of):
            raise refusal(
                update.stmt.at,
                f"other work items may store to this element of '{update.stmt.array.name}' "
                f"(line {rival.stmt.at.line}) while this one updates it",
                "Set the array before the launch, or in a kernel of its own, and only update it here. "
                "To store where a counter points, take the place from az.atomic_add."
                + _unless_disjoint(update.stmt.array),
            )
    changes.atomic.add(update.stmt)


def _isolate_load(
    load: Site,
    writes: list[Site],
    uniform: list[Atom],
    body: Body,
    findings: Findings,
    phase_of: Mapping[Stmt, Phase],
    changes: Isolation,
) -> None:
    name = load.stmt.array.name
    rivals = [write for write in writes if meet_in_other_items(load, write, findings.items, uniform)]
    published = [write for write in rivals if _barrier_between(write, load, findings)]
    if published:
        if all(_ordered_by_barrier(write, load, findings, phase_of) for write in rivals):
            return
        raise refusal(
            load.stmt.at,
            f"this reads elements of '{name}' that items of other groups, or of the same side of the barrier, "
            f"may write (line {published[0].stmt.at.line})",
            "A barrier holds only within a group. Use a local array, or split the kernel in two launches.",
        )
    if not rivals:
        return
    own = [write for write in writes if follows_in_same_item(load, write, findings.items)]
    if any(write.trips for write in own):
        unseen = repeatable_stores(load, body, findings)
        own = [write for write in own if write.stmt not in unseen]
    for write in own:
        if write.trips or write.stmt in changes.atomic or getattr(write.stmt, "atomic", False):
            raise refusal(
                load.stmt.at,
                f"this read of '{name}' may follow the work item's own write (line {write.stmt.at.line}), "
                "and other work items may write the same element",
                "Read from one array and write to another, or keep the value in a variable. To read and write "
                "in one step, use what az.atomic_add, az.atomic_max or az.atomic_cas returns."
                + _unless_disjoint(load.stmt.array),
            )
    changes.redirected[load.stmt] = own


def _unless_disjoint(array: Array) -> str:
    """Nothing for the array into which arguments that overlap have been merged."""
    option = f'@az.kernel(disjoint=["{array.name}"])'
    return (
        "" if " " in array.name else f" If no two items ever touch one element, promise that with {option}."
    )


def _barrier_between(first: Site, second: Site, findings: Findings) -> bool:
    shared_loops = (trip for trip in first.trips if trip in second.trips)
    return first.phase < second.phase or any(trip in findings.notes.synchronised for trip in shared_loops)


def _ordered_by_barrier(a: Site, b: Site, findings: Findings, phase_of: Mapping[Stmt, Phase]) -> bool:
    """Whether the two meet only within a group, and never without a barrier between them."""
    groups = [atom for atom in findings.items if atom.sources & TILE_SOURCES]
    return phase_of[a.stmt].isdisjoint(phase_of[b.stmt]) and not meet_in_other_items(a, b, groups)


def _refuse_racing_sum(
    load: Site, finder: ConflictFinder, contested: dict[Site, list[Site]], body: Body
) -> None:
    """`out[0] = out[0] + i` could run an item at a time, but has a spelling that runs on all cores."""
    assert isinstance(load.stmt, Load)
    for write in finder.overwriting(load):
        if isinstance(write.stmt, Store) and write in contested[write]:
            inputs = walk.sources(body, walk.variables(write.stmt.value), walk.arithmetic_inputs)
            if load.stmt.target.name in inputs:
                lost = finder.lost_update(load, write)
                raise refusal(
                    write.stmt.at, f"{lost.problem}, and all results but one would be lost", lost.cure
                )
