"""Forwarding an item's own stores to its loads from a snapshot, in code that grows only with the count of accesses.

Each store leaves its index, its value and its turn in a record, and a load takes the latest value whose index is its
own. Stores to one element share a record. So do many stores at fixed distances from one another.
"""

import math
from collections.abc import Hashable, Sequence

from anysize.compiler.analysis.findings import Site
from anysize.compiler.ir import build
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Array, Assign, Expr, For, If, Load, Stmt, Store, Update, Var
from anysize.compiler.ir.types import I32, I64
from anysize.errors import Location

# Up to this many elements are compared one by one, which vectorises better than looking in a private array.
_MOST_COMPARED = 8
_LARGEST_TABLE = 1024
_NEVER = const(0, I32)


class _Element:
    """The record of the stores to one element."""

    def __init__(self, write: Site, number: int) -> None:
        self.turn = Var(f"own store {number}", I32)
        self.index = [Var(f"own index {number} {axis}", I64) for axis in range(len(write.index))]
        self.value = Var(f"own value {number}", write.stmt.array.type)

    def cleared(self, at: Location) -> list[Stmt]:
        return [Assign(self.turn, _NEVER, at)]

    def noted(self, write: Site, value: Expr, turn: Expr) -> list[Stmt]:
        pairs = [*zip(self.index, write.stmt.index, strict=True), (self.value, value), (self.turn, turn)]
        return [Assign(var, expr, write.stmt.at) for var, expr in pairs]

    def covers(self, index: Sequence[Expr], since: Expr = _NEVER) -> Expr:
        same = (op("eq", var, expr) for var, expr in zip(self.index, index, strict=True))
        return build.all_of(op("gt", self.turn, since), *same)

    def consulted(self, load: Load, seen: Var, latest: Var) -> list[Stmt]:
        return _taken(self.covers(load.index, latest), self.value, self.turn, seen, latest, load.at)


class _Table:
    """The record of the stores to a block of elements, whose indices differ only in their constants."""

    def __init__(self, writes: Sequence[Site], number: int) -> None:
        constants = list(zip(*([term.const for term in write.index] for write in writes), strict=True))
        self._least = [min(along) for along in constants]
        self.shape = [max(along) - min(along) + 1 for along in constants]
        self._number, self._type = number, writes[0].stmt.array.type
        self._corner = [Var(f"own corner {number} {axis}", I64) for axis in range(len(self.shape))]

    @property
    def _arrays(self) -> tuple[Array, Array]:
        shape = (const(int(math.prod(self.shape))),)
        turns = Array(f"own stores {self._number}", I32, 1, "private", shape)
        return turns, Array(f"own values {self._number}", self._type, 1, "private", shape)

    def _place(self, offsets: Sequence[Expr]) -> tuple[Expr]:
        place: Expr = const(0)
        for offset, length in zip(offsets, self.shape, strict=True):
            place = op("add", op("mul", place, const(int(length))), offset)
        return (place,)

    def cleared(self, at: Location) -> list[Stmt]:
        place, (turns, values) = Var(f"own place {self._number}", I64), self._arrays
        stores = Store(turns, (place,), _NEVER, at), Store(values, (place,), const(0, self._type), at)
        corner = [Assign(var, const(0), at) for var in self._corner]
        return [*corner, For(place, const(0), turns.shape[0], const(1), stores, at)]

    def noted(self, write: Site, value: Expr, turn: Expr) -> list[Stmt]:
        offsets = [const(int(term.const - low)) for term, low in zip(write.index, self._least, strict=True)]
        (turns, values), place, at = self._arrays, self._place(offsets), write.stmt.at
        axes = zip(self._corner, write.stmt.index, offsets, strict=True)
        corner = [Assign(var, op("sub", index, offset), at) for var, index, offset in axes]
        return [*corner, Store(turns, place, turn, at), Store(values, place, value, at)]

    def consulted(self, load: Load, seen: Var, latest: Var) -> list[Stmt]:
        offsets = [op("sub", *pair) for pair in zip(load.index, self._corner, strict=True)]
        (turns, values), place, at = self._arrays, self._place(offsets), load.at
        inside = (
            op("and", op("ge", offset, const(0)), op("lt", offset, const(int(length))))
            for offset, length in zip(offsets, self.shape, strict=True)
        )
        turn, value = Var(f"own turn {self._number}", I32), Var(f"own value {self._number}", self._type)
        loads = Load(turn, turns, place, at), Load(value, values, place, at)
        taken = _taken(op("gt", turn, latest), value, turn, seen, latest, at)
        return [If(build.all_of(*inside), (*loads, *taken), (), at)]


def _taken(is_later: Expr, value: Expr, turn: Expr, seen: Var, latest: Var, at: Location) -> list[Stmt]:
    return [Assign(var, op("select", is_later, new, var), at) for var, new in ((seen, value), (latest, turn))]


def _form(write: Site) -> Hashable:
    """Equal for stores whose indices differ only in their constants. In a loop, a term has no one value."""
    return write if write.trips else (write.stmt.array, *(term.parts for term in write.index))


class Records:
    """Ask it for all that loads and guards need, and only then for what the stores must note."""

    def __init__(self, writes: Sequence[Site]) -> None:
        """These are all the stores that anything may ask about."""
        self._sites = {write.stmt: write for write in sorted(writes, key=lambda write: write.order)}
        self._turns = {stmt: const(turn, I32) for turn, stmt in enumerate(self._sites, 1)}
        self._by_form: dict[Hashable, list[Site]] = {}
        for write in self._sites.values():
            self._by_form.setdefault(_form(write), []).append(write)
        self._made: dict[Hashable, _Element | _Table] = {}

    def _element(self, write: Site) -> _Element:
        record = self._made.setdefault((_form(write), write.index), _Element(write, len(self._made)))
        assert isinstance(record, _Element)
        return record

    def covers(self, writes: Sequence[Site], index: Sequence[Expr]) -> list[Expr]:
        """The conditions under which one of them has stored to that element."""
        return [record.covers(index) for record in dict.fromkeys(map(self._element, writes))]

    def forwarded(self, load: Load, snapshot: Array, writes: Sequence[Site]) -> list[Stmt]:
        seen, latest = Var(f"{load.target.name} (snapshot)", load.target.type), Var("own latest store", I32)
        consulted = [
            stmt for record in self._records(writes) for stmt in record.consulted(load, seen, latest)
        ]
        first: list[Stmt] = [Load(seen, snapshot, load.index, load.at), Assign(latest, _NEVER, load.at)]
        return [*first[: 1 + bool(writes)], *consulted, Assign(load.target, seen, load.at)]

    def _records(self, writes: Sequence[Site]) -> list[_Element | _Table]:
        places: dict[Hashable, dict[Hashable, Site]] = {}
        for write in writes:
            places.setdefault(_form(write), {})[write.index] = write
        records: list[_Element | _Table] = []
        for form, own in places.items():
            table = _Table(self._by_form[form], len(self._made)) if len(own) > _MOST_COMPARED else None
            if table and math.prod(table.shape) <= _LARGEST_TABLE:
                records.append(self._made.setdefault(form, table))
            else:
                records += map(self._element, own.values())
        return records

    def cleared(self, at: Location) -> list[Stmt]:
        return [stmt for record in self._made.values() for stmt in record.cleared(at)]

    def noted(self, stmt: Store | Update) -> list[Stmt]:
        """What follows the store."""
        if not (write := self._sites.get(stmt)):
            return []
        records = (self._made.get(key) for key in ((_form(write), write.index), _form(write)))
        turn = self._turns[stmt]
        return [each for record in records if record for each in record.noted(write, stmt.value, turn)]
