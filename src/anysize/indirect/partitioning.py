"""Passes by partition: every work item runs in every pass, and makes the accesses that fall in that pass's part.

`v = column[e]; if distance[v] < 0: distance[v] = level` becomes `v = column[e]; if low <= v < high: ...`. The
statements under such a guard are a *section*: an access to a table, and all that depends on it. What lies outside
the sections is computed again in each pass, and writes only in the last.

This needs no working array, and keeps the order of the accesses to each element of a table. It does change the
order of an item's sections, so it applies only where nothing else can tell.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from anysize.compiler.analysis.collisions import meet_in_other_items
from anysize.compiler.analysis.conflicts import commute_exactly
from anysize.compiler.analysis.findings import Site
from anysize.compiler.analysis.inspection import inputs
from anysize.compiler.analysis.ranges import Range
from anysize.compiler.analysis.terms import Term
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.liveness import Liveness
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Barrier,
    Block,
    Body,
    Fence,
    If,
    Load,
    Print,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import BOOL, I64
from anysize.indirect.lowering import LOG, Kernel, exits_from, within


class _Entangled(Exception):
    """What one part's accesses give is needed in another pass."""


@dataclass(frozen=True, slots=True, eq=False)
class _Section:
    key: Term  # the index that picks its pass
    is_repeated: bool


def partitioned(kernel: Kernel, axes: Mapping[Array, int], length: int) -> Iterator[Call] | None:
    """The passes, each over `length` places of the given axis of every table. None if they would change the result."""
    if any(isinstance(stmt, Print | Fence) for stmt in walk.statements(kernel.program.body)):
        return None
    rewriter = _Rewriter(kernel, axes)
    try:
        body = rewriter.body(kernel.program.body, frozenset())
    except _Entangled:
        return None
    if not all(rewriter.keeps_meaning(array) for array in kernel.written if array not in axes):
        return None
    total = max(kernel.arrays[table].shape[axis] for table, axis in axes.items())
    return (
        kernel.with_body(
            body,
            {},
            {rewriter.low: low, rewriter.high: low + length, rewriter.is_last: low + length >= total},
        )
        for low in range(0, total, length)
    )


class _Rewriter:
    def __init__(self, kernel: Kernel, axes: Mapping[Array, int]) -> None:
        self._kernel, self._axes = kernel, axes
        self._live = Liveness(kernel.program.body).after
        self._sites: dict[Stmt, Site] = {site.stmt: site for site in kernel.findings.notes.sites}
        self._sections: dict[Stmt, _Section] = {}
        name = next(iter(axes)).name + f" {next(iter(axes.values()))}"
        self._key, self.low, self.high = (Var(f"{what} of {name}", I64) for what in ("key", "start", "stop"))
        self.is_last = Var(f"last part of {name}", BOOL)

    def body(self, body: Body, ending: frozenset[str]) -> Body:
        """`ending` has the labels of the blocks that end where this body does."""
        out: list[Stmt] = []
        while body:
            stmt, length = body[0], 1
            if self._is_table_access(stmt):
                length = self._section_length(body, ending)
                out += self._guarded(body[:length])
            elif isinstance(stmt, Store | Update) and stmt.array.space == "global":
                if walk.target(stmt) in self._live[stmt]:
                    raise _Entangled
                out.append(If(self.is_last, (stmt,), (), stmt.at))
            else:
                inner = ending if len(body) == 1 and isinstance(stmt, If | Block) else frozenset()
                inner |= {stmt.label} if isinstance(stmt, Block) else set()
                out.append(walk.with_bodies(stmt, partial(self.body, ending=inner)))
            body = body[length:]
        return tuple(out)

    def _is_table_access(self, stmt: Stmt) -> bool:
        return isinstance(stmt, Load | Store | Update) and stmt.array in self._axes

    def _section_length(self, body: Body, ending: frozenset[str]) -> int:
        """The fewest statements whose variables and exits matter to no later one."""
        assigned: set[Var] = set()
        exits: set[str] = set()
        for length, stmt in enumerate(body, 1):
            assigned.update(walk.assigned((stmt,)))
            exits |= exits_from(stmt)
            if assigned.isdisjoint(self._live[stmt]) and (
                not exits or (length == len(body) and exits <= ending)
            ):
                return length
        raise _Entangled

    def _guarded(self, body: Body) -> Body:
        first = body[0]
        assert isinstance(first, Load | Store | Update)
        if first not in self._sites:  # no work item gets here
            return ()
        axis = self._axes[first.array]
        section = _Section(self._sites[first].index[axis], bool(self._sites[first].trips))

        def keyed(stmt: Stmt) -> list[Stmt]:
            if isinstance(stmt, Barrier):
                raise _Entangled
            if not isinstance(stmt, Load | Store | Update):
                return [stmt]
            self._sections[stmt] = section
            if stmt.array not in self._axes:
                return [stmt]
            own = self._axes[stmt.array]
            if stmt in self._sites and not self._has_key(self._sites[stmt], own):
                raise _Entangled
            # The guard makes the clamp go away, unless a later rewrite hides the guard from the analysis.
            place = op("min", op("max", self._key, self.low), op("sub", self.high, const(1)))
            return [replace(stmt, index=(*stmt.index[:own], place, *stmt.index[own + 1 :]))]

        guard = If(within(self._key, self.low, self.high), walk.rewrite(body, keyed), (), first.at)
        return Assign(self._key, first.index[axis], first.at), guard

    def _has_key(self, site: Site, axis: int) -> bool:
        section = self._sections.get(site.stmt)
        return section is not None and same_value(site.index[axis], section.key, site, self._kernel)

    def keeps_meaning(self, array: Array) -> bool:
        """Whether an array that is written, and is no table, ends as it would have, and gives each load its value."""
        if array.space != "global":  # it is made anew in each pass
            return not any(_writes(stmt, array) for stmt in self._sections)
        if array.name.startswith(LOG):
            return True
        sites = self._kernel.sites(array)
        reads, writes = [site for site in sites if not site.writes], [site for site in sites if site.writes]
        sections = {self._sections.get(site.stmt) for site in sites}
        if not any(site.stmt in self._sections for site in writes):  # it is written in the last pass
            return all(
                _precedes(read, write) and not self._meet([read], [write])
                for read in reads
                for write in writes
            )
        if any(all(self._has_key(site, axis) for site in sites) for axis in range(array.rank)):
            return True
        is_in_one_pass = len(sections) == 1 and not any(each and each.is_repeated for each in sections)
        if is_in_one_pass and not (self._kernel.program.serial and self._meet(sites, writes)):
            return True
        return not reads and (self._are_unordered(writes) or all(map(self._has_ticket, writes)))

    def _meet(self, sites: Collection[Site], writes: Collection[Site]) -> bool:
        return any(meet_in_other_items(a, b, self._kernel.findings.items) for a in sites for b in writes)

    def _are_unordered(self, writes: Collection[Site]) -> bool:
        """As a count or a flag is. What an atomic gives may be used, if other items' turns make it anything anyway."""
        used = [site for site in writes if walk.target(site.stmt) in self._live[site.stmt]]
        return commute_exactly(writes) and all(
            _is_atomic(site.stmt) and self._meet([site], [site]) for site in used
        )

    def _has_ticket(self, write: Site) -> bool:
        """As in `queue[az.atomic_add(count, 0, 1)] = v`."""
        sources = (self._kernel.loads.get(atom) for atom in inputs(write.index, write.facts, {}))
        return any(site and _is_atomic(site.stmt) for site in sources)


def _writes(stmt: Stmt, array: Array) -> bool:
    return isinstance(stmt, Store | Update) and stmt.array == array


def _is_atomic(stmt: Access) -> bool:
    return isinstance(stmt, Update) and stmt.atomic


def _precedes(read: Site, write: Site) -> bool:
    return read.order < write.order and set(read.trips).isdisjoint(write.trips)


def same_value(a: Term, b: Term, site: Site, kernel: Kernel) -> bool:
    """Whether two indices are equal at the site, even if each has a load of its own: `a[k[i]] = b[k[i]]`."""
    if site.facts.range(a.minus(b)) == Range(0, 0):
        return True
    if a.const != b.const or len(a.parts) != len(b.parts):
        return False
    for (ours, weight), (theirs, other_weight) in zip(a.parts, b.parts, strict=True):
        if weight != other_weight or ours.op != theirs.op or ours.type != theirs.type:
            return False
        if ours is theirs:
            continue
        first, second = kernel.loads.get(ours), kernel.loads.get(theirs)
        if (
            first
            and second
            and first.stmt.array == second.stmt.array
            and first.stmt.array not in kernel.written
        ):
            operands = first.index, second.index
        elif ours.args and ours.op != "choice":
            operands = ours.args, theirs.args
        else:
            return False
        if not all(same_value(x, y, site, kernel) for x, y in zip(*operands, strict=True)):
            return False
    return True
