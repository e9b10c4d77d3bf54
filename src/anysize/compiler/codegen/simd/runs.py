"""Runs: neighbouring elements that each lane takes from a place of its own, as in a row of `a[i, k]`.

One load for each lane and a transposition fetch a whole run, where a gather for each element would cost four times as
much. A run is made by several accesses in straight code, or by one access in the trips of a loop.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from anysize.compiler.codegen.addressing import AddressMap, position
from anysize.compiler.codegen.simd.memory import MOST_SHUFFLED_STEP
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import walk
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import (
    Access,
    Assign,
    Body,
    Check,
    Const,
    Expr,
    For,
    Load,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import BOOL, is_integer

LONGEST_RUN = 16
_MOST_INDEX_SIZE = 96
_MOST_WALKS = 8  # of one loop


@dataclass(eq=False, slots=True)
class Run:
    """Accesses of straight code, in their order, each with its place in the run."""

    places: dict[Access, int]

    @property
    def length(self) -> int:
        return max(self.places.values()) + 1


@dataclass(eq=False, slots=True)
class Walk:
    """The accesses of a loop to one element, which is the next in memory for each greater counter."""

    element: Access  # whose index names no variable of the loop but its counter
    accesses: list[Access] = field(default_factory=list)

    @property
    def is_read(self) -> bool:
        return not isinstance(self.accesses[0], Store)

    @property
    def is_written(self) -> bool:
        return not all(isinstance(each, Load) for each in self.accesses)


class Values:
    """What the integer variables hold as a body runs, in terms of their values at its start and of unknowns."""

    def __init__(self) -> None:
        self._values: dict[Expr, Expr] = {}
        self.unknowns: set[Expr] = set()

    def resolved(self, access: Access) -> Access:
        return replace(access, index=tuple(map(self._of, access.index)))

    def run(self, stmt: Stmt) -> None:
        if isinstance(stmt, Assign) and is_integer(stmt.target.type):
            value = self._of(stmt.value)
            if next(itertools.islice(walk.subexpressions([value]), _MOST_INDEX_SIZE, None), None) is None:
                self._values[stmt.target] = value
                return
        for var in walk.assigned((stmt,)):
            self._values[var] = Var(f"(unknown) {len(self.unknowns)}", var.type)
            self.unknowns.add(self._values[var])

    def _of(self, expr: Expr) -> Expr:
        return walk.substitute(expr, lambda leaf: self._values.get(leaf, leaf))


class Runs:
    def __init__(self, body: Body, lanes: Uniformity, maps: Mapping[str, AddressMap]) -> None:
        self._lanes, self._maps = lanes, maps
        self.of: dict[Stmt, Run | Walk] = {}
        self.walks: dict[Stmt, list[Walk]] = {}  # by the loop
        if not any(map(self._is_scattered, walk.accesses(body))):
            return
        self._find_runs(body)
        for stmt in walk.statements(body):
            for inner in walk.bodies(stmt):
                self._find_runs(inner)
        for loop in walk.statements(body):
            if isinstance(loop, For) and (walks := self._find_walks(loop)):
                self.walks[loop] = walks
                self.of |= {access: each for each in walks for access in each.accesses}

    def _is_scattered(self, stmt: Access) -> bool:
        """Whether no whole vector serves the lanes. All must make the access, unless it is a gather."""
        array = stmt.array
        if array.space != "global" or array.type == BOOL:
            return False
        if self._maps[array.name].collides or (isinstance(stmt, Update) and stmt.atomic):
            return False
        step = self._lanes.step(position(stmt, self._maps))
        if stmt in self._lanes.masked:
            return step is None and isinstance(stmt, Load)
        return step is None or abs(step) > (MOST_SHUFFLED_STEP if isinstance(stmt, Load) else 1)

    def _may_leave(self, stmt: Stmt) -> bool:
        return bool(self._lanes.escapes(stmt)) or any(isinstance(s, Check) for s in walk.statements((stmt,)))

    def _find_runs(self, body: Body) -> None:
        """A run is loaded at its first access and stored at its last, so nothing between may tell the difference."""
        values = Values()
        groups: dict[tuple[str, bool, Hashable], dict[Access, int]] = {}
        for stmt in body:
            own = None
            if isinstance(stmt, Load | Store) and self._is_scattered(stmt):
                start, offset = place_of(values.resolved(stmt), self._maps)
                own = stmt.array.name, isinstance(stmt, Store), start
                groups.setdefault(own, {})[stmt] = offset
            touched = {each.array.name for each in walk.accesses((stmt,))}
            written = {each.array.name for each in walk.accesses((stmt,)) if not isinstance(each, Load)}
            leaves = self._may_leave(stmt)
            for key in list(groups):
                name, stores, _ = key
                if key != own and (leaves or name in (touched if stores else written)):
                    self._add_runs(groups.pop(key))
            values.run(stmt)
        for group in groups.values():
            self._add_runs(group)

    def _add_runs(self, offsets: Mapping[Access, int]) -> None:
        for run in runs_of(offsets):
            self.of |= dict.fromkeys(run.places, run)

    def _find_walks(self, loop: For) -> list[Walk]:
        is_counted = loop.direction and loop.step == Const(loop.direction, loop.counter.type)
        if not is_counted or any(map(self._may_leave, loop.body)):
            return []
        values, assigned = Values(), set(walk.assigned(loop.body))
        walks: dict[Hashable, Walk] = {}
        for stmt in loop.body:
            is_taken = stmt in self.of or stmt in self._lanes.masked
            if isinstance(stmt, Access) and not is_taken and self._is_scattered(stmt):
                element = values.resolved(stmt)
                form = linear_form(position(element, self._maps))
                rest = set(walk.subexpressions(part for part in form if part and part != loop.counter))
                is_free = set(walk.subexpressions(element.index)).isdisjoint(assigned | values.unknowns)
                if form.get(loop.counter) == 1 and loop.counter not in rest and is_free:
                    key = stmt.array, frozenset(form.items())
                    walks.setdefault(key, Walk(element)).accesses.append(stmt)
            values.run(stmt)
        return [each for each in walks.values() if _is_alone(each, loop)][:_MOST_WALKS]


def place_of(access: Access, maps: Mapping[str, AddressMap]) -> tuple[Hashable, int]:
    """Its position, as what is the same for all the accesses of a run, and a constant."""
    form = linear_form(position(access, maps))
    offset = (form.pop(None, 0) + 2**31) % 2**32 - 2**31
    return frozenset(form.items()), offset


def runs_of(offsets: Mapping[Access, int]) -> list[Run]:
    return [
        Run({access: offset - part.start for access, offset in offsets.items() if offset in part})
        for part in _stretches(offsets.values())
    ]


def _is_alone(found: Walk, loop: For) -> bool:
    """Whether no other access of the loop could tell that the elements are held elsewhere for a while."""
    others = (
        s for s in walk.accesses(loop.body) if s.array == found.element.array and s not in found.accesses
    )
    return all(isinstance(other, Load) and not found.is_written for other in others)


def _stretches(offsets: Iterable[int]) -> list[range]:
    """Those of two or more offsets without a gap, none longer than a run may be."""
    found: list[range] = []
    for offset in sorted(set(offsets)):
        if found and found[-1].stop == offset and len(found[-1]) < LONGEST_RUN:
            found[-1] = range(found[-1].start, offset + 1)
        else:
            found.append(range(offset, offset + 1))
    return [each for each in found if len(each) > 1]
