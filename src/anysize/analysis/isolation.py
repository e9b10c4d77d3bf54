"""Giving a Python kernel its meaning: a read sees the launch's starting contents plus the item's own writes.

A read that no other item's write can reach stays as it is. One that such a write can reach is sent to a
snapshot, with the item's own earlier stores forwarded to it. `a[k] += v` becomes atomic where items collide.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from anysize.analysis.collisions import follows_in_same_item, meet_in_other_items
from anysize.analysis.findings import Findings, Site
from anysize.analysis.phases import Phase, phases
from anysize.analysis.terms import TILE_SOURCES
from anysize.errors import refusal
from anysize.ir import build, walk
from anysize.ir.nodes import Array, Assign, Body, Load, Program, Stmt, Store, Update, Var
from anysize.ir.types import BOOL, I64


def snapshot_of(array: Array) -> Array:
    return replace(array, name=f"{array.name} (snapshot)")


@dataclass(slots=True)
class Isolation:
    """The changes that a program needs."""

    atomic: set[Stmt] = field(default_factory=set)
    # For each load that must read a snapshot, the item's own writes that it may have to see instead.
    redirected: dict[Stmt, list[Store | Update]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.atomic or self.redirected)

    @property
    def copied(self) -> list[Array]:
        return list(dict.fromkeys(load.array for load in self.redirected if isinstance(load, Load)))

    def apply(self, body: Body) -> Body:
        forwarded = list(dict.fromkeys(write for writes in self.redirected.values() for write in writes))
        records = {write: _Record(write, number) for number, write in enumerate(forwarded)}

        def change(stmt: Stmt) -> Sequence[Stmt]:
            if isinstance(stmt, Load) and stmt in self.redirected:
                return _redirect(stmt, [records[write] for write in self.redirected[stmt]])
            if isinstance(stmt, Update) and stmt in self.atomic:
                return [replace(stmt, atomic=True)]
            if isinstance(stmt, Store | Update) and stmt in records:
                return records[stmt].around(stmt)
            return [stmt]

        unset = [Assign(record.done, build.FALSE, write.at) for write, record in records.items()]
        return (*unset, *walk.rewrite(body, change))


class _Record:
    """Variables that remember whether one statement has stored, where, and what."""

    def __init__(self, write: Store | Update, number: int) -> None:
        self.done = Var(f"own store {number}", BOOL)
        self.index = [Var(f"own index {number} {axis}", I64) for axis in range(len(write.index))]
        self.value = Var(f"own value {number}", write.array.type)

    def around(self, write: Store | Update) -> list[Stmt]:
        where = [Assign(var, expr, write.at) for var, expr in zip(self.index, write.index, strict=True)]
        return [
            *where,
            write,
            Assign(self.value, write.value, write.at),
            Assign(self.done, build.TRUE, write.at),
        ]


def _redirect(load: Load, records: Sequence[_Record]) -> list[Stmt]:
    seen = Var(f"{load.target.name} (snapshot)", load.target.type)
    result: list[Stmt] = [Load(seen, snapshot_of(load.array), load.index, load.at)]
    for record in records:
        same = (build.op("eq", var, expr) for var, expr in zip(record.index, load.index, strict=True))
        own = build.op("select", build.all_of(record.done, *same), record.value, seen)
        result.append(Assign(seen, own, load.at))
    return [*result, Assign(load.target, seen, load.at)]


def isolate(program: Program, findings: Findings) -> Isolation:
    """Work out the changes, or refuse the kernel."""
    changes, phase_of = Isolation(), phases(program.body)
    for array in program.arrays:
        sites = [site for site in findings.notes.sites if site.stmt.array == array]
        writes = [site for site in sites if site.writes]
        for site in writes:
            if isinstance(site.stmt, Update):
                _isolate_update(site, writes, findings, phase_of, changes)
        for site in sites if writes else ():
            if not site.writes:
                _isolate_load(site, writes, findings, phase_of, changes)
                _refuse_racing_sum(site, writes, program.body, findings)
    return changes


def _isolate_update(
    update: Site, writes: list[Site], findings: Findings, phase_of: Mapping[Stmt, Phase], changes: Isolation
) -> None:
    assert isinstance(update.stmt, Update)
    rivals = [write for write in writes if meet_in_other_items(update, write, findings.items)]
    if not rivals or update.stmt.atomic:
        return
    for rival in rivals:
        if isinstance(rival.stmt, Store) and not _ordered_by_barrier(rival, update, findings, phase_of):
            raise refusal(
                update.stmt.at,
                f"other work items may store to this element of '{update.stmt.array.name}' "
                f"(line {rival.stmt.at.line}) while this one updates it",
                "Set the array before the launch, or in a kernel of its own, and only update it here.",
            )
    changes.atomic.add(update.stmt)


def _isolate_load(
    load: Site, writes: list[Site], findings: Findings, phase_of: Mapping[Stmt, Phase], changes: Isolation
) -> None:
    name = load.stmt.array.name
    rivals = [write for write in writes if meet_in_other_items(load, write, findings.items)]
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
    for write in own:
        if write.trips or write.stmt in changes.atomic or getattr(write.stmt, "atomic", False):
            raise refusal(
                load.stmt.at,
                f"this read of '{name}' may follow the work item's own write (line {write.stmt.at.line}), "
                "and other work items may write the same element",
                "Read from one array and write to another, or keep the value in a variable.",
            )
    changes.redirected[load.stmt] = [write.stmt for write in own if not isinstance(write.stmt, Load)]


def _barrier_between(first: Site, second: Site, findings: Findings) -> bool:
    shared_loops = (trip for trip in first.trips if trip in second.trips)
    return first.phase < second.phase or any(trip in findings.notes.synchronised for trip in shared_loops)


def _ordered_by_barrier(a: Site, b: Site, findings: Findings, phase_of: Mapping[Stmt, Phase]) -> bool:
    """Whether the two meet only within a group, and never without a barrier between them."""
    groups = [atom for atom in findings.items if atom.sources & TILE_SOURCES]
    return phase_of[a.stmt].isdisjoint(phase_of[b.stmt]) and not meet_in_other_items(a, b, groups)


def _refuse_racing_sum(load: Site, writes: list[Site], body: Body, findings: Findings) -> None:
    """`out[0] = out[0] + i` has a meaning (one item's sum wins), but never the one that was wanted."""
    assert isinstance(load.stmt, Load)
    for write in writes:
        store = write.stmt
        if not (isinstance(store, Store) and _same_element(load, write)):
            continue
        if meet_in_other_items(write, write, findings.items) and load.stmt.target.name in walk.sources(
            body, walk.variables(store.value), walk.arithmetic_inputs
        ):
            name = store.array.name
            raise refusal(
                store.at,
                f"several work items may read and then overwrite the same element of '{name}', "
                "and all results but one would be lost",
                f"Write {name}[k] += value (or -=, *=, |=, ...), which is atomic, or use az.atomic_min, "
                "az.atomic_max or .reduce().",
            )


def _same_element(load: Site, write: Site) -> bool:
    """Whether the indices are the same, or may be: two loads of `keys[i]` are different atoms."""

    def outline(site: Site) -> list:
        return [
            (term.const, [(atom if atom.pure else None, w) for atom, w in term.parts]) for term in site.index
        ]

    return load.order < write.order and outline(load) == outline(write)
