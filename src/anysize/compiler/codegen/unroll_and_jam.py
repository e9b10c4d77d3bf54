"""Unroll-and-jam: one body for all the indices of a patch.

An element that several of them read is loaded once. The loads come first, where no branch or store can hold them
back: a GPU reaches its memory's speed only with many in flight.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.linear import expanded_form
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Check,
    Exit,
    Expr,
    Fence,
    For,
    Grid,
    If,
    Load,
    Loop,
    Print,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.compiler.ir.types import I32, I64
from anysize.plan.patches import Patch

_MOST_STATEMENTS = 3200
_MOST_INDEX_SIZE = 64


@dataclass(frozen=True, slots=True)
class Jammed:
    body: Body
    loads: list[Load]  # with which it starts
    stores: list[Store]  # with which it ends


def unroll_and_jam(
    body: Body, patch: Patch, maps: Mapping[str, AddressMap], delays_stores: bool
) -> Jammed | None:
    """None if the body has loops, or would grow too long."""
    statements, offsets = list(walk.statements(body)), list(patch.offsets)
    if len(offsets) * len(statements) > _MOST_STATEMENTS:
        return None
    if any(isinstance(stmt, For | Loop | Print | Fence) for stmt in statements):
        return None
    plain = walk.rewrite(body, without_plain_update)
    moved = _MovedAccesses(plain, maps, delays_stores)
    rest = moved.reusing(
        tuple(stmt for offset in offsets for stmt in moved.taken_from(_shifted(plain, offset)))
    )
    whole = drop_dead_code((*moved.loads.values(), *rest, *moved.stores))
    return Jammed(whole, [load for load in moved.loads.values() if load in whole], moved.stores)


def without_plain_update(stmt: Stmt) -> list[Stmt]:
    if isinstance(stmt, Update) and not stmt.atomic:
        return [
            Load(stmt.old, stmt.array, stmt.index, stmt.at),
            Store(stmt.array, stmt.index, stmt.value, stmt.at),
        ]
    return [stmt]


def _shifted(body: Body, offset: Shape) -> Body:
    """For the item that far from the first, with variables of its own."""

    def leaf(expr: Expr) -> Expr:
        if isinstance(expr, Grid) and expr.what == "index" and offset[expr.axis]:
            return build.cast(
                build.op("add_exact", build.cast(expr, I32), build.const(offset[expr.axis], I32)), I64
            )
        return expr

    names = {var: Var(f"{var.name} (patch {offset})", var.type) for var in walk.assigned(body)}
    return walk.replace_leaves(walk.renamed(body, names), leaf)


class _MovedAccesses:
    """Those that an item is certain to make, at places that no load decides.

    A load goes first if the item has not written to its array. A store goes last if it is the item's only one to
    its array, and no load of that array stays behind.
    """

    def __init__(self, body: Body, maps: Mapping[str, AddressMap], delays_stores: bool) -> None:
        self.loads: dict[Hashable, Load] = {}
        self.stores: list[Store] = []
        accesses = [s for s in walk.accesses(body) if s.array.space == "global"]
        self._arrays = {s.array for s in accesses if not maps[s.array.name].wide}
        self._arrays -= {s.array for s in accesses if isinstance(s, Update)}
        stores = Counter(s.array for s in accesses if isinstance(s, Store))
        last = {s.array: s for s in accesses}
        self._delayed = {
            a for a, s in last.items() if delays_stores and isinstance(s, Store) and stores[a] == 1
        }
        self._unwritten: set[Array] = set()
        self._values: dict[Expr, Expr] = {}  # of variables, in terms of what no statement assigns
        self._assigned: Set[Expr] = set()
        self._uncertain: dict[Stmt, Hashable] = {}  # the loads under branches, with their elements

    def taken_from(self, item: Body) -> Body:
        self._unwritten, self._values, self._assigned = set(self._arrays), {}, set(walk.assigned(item))
        return self._visit(item)

    def reusing(self, body: Body) -> Body:
        """A load under a branch is not made if its element comes first anyway, for this item or a neighbour."""

        def reuse(stmt: Stmt) -> list[Stmt]:
            early = self.loads.get(self._uncertain.get(stmt))
            return [Assign(stmt.target, early.target, stmt.at) if early and isinstance(stmt, Load) else stmt]

        return walk.rewrite(body, reuse) if self._uncertain else body

    def _visit(self, body: Body) -> Body:
        return tuple([self._statement(stmt) for stmt in body])

    def _statement(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return walk.with_bodies(stmt, self._visit)
        index = (
            self._resolved(stmt.index)
            if isinstance(stmt, Load | Store) and stmt.array in self._unwritten
            else None
        )
        value = self._resolved((stmt.value,)) if isinstance(stmt, Assign) else None
        self._forget(stmt)
        for load in walk.accesses((stmt,)) if isinstance(stmt, If) else ():
            if load.array in self._unwritten and (place := self._resolved(load.index)) is not None:
                self._uncertain[load] = _element(load.array, place)
        if isinstance(stmt, Assign) and value:
            self._values[stmt.target] = value[0]
        if isinstance(stmt, Load) and index is not None:
            return Assign(stmt.target, self._loaded(stmt, index), stmt.at)
        if isinstance(stmt, Store) and index is not None and stmt.array in self._delayed:
            result = Var(f"(patch) store {len(self.stores)}", stmt.array.type)
            self.stores.append(Store(stmt.array, index, result, stmt.at))
            return Assign(result, stmt.value, stmt.at)
        return stmt

    def _forget(self, stmt: Stmt) -> None:
        for inner in walk.statements((stmt,)):
            if isinstance(inner, Check | Exit):  # nothing after this is certain
                self._unwritten.clear()
            elif isinstance(inner, Store):
                self._unwritten.discard(inner.array)
            if var := walk.target(inner):
                self._values.pop(var, None)

    def _resolved(self, exprs: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
        values = tuple(walk.substitute(expr, lambda leaf: self._values.get(leaf, leaf)) for expr in exprs)
        parts = list(walk.subexpressions(values))
        is_free = not any(isinstance(part, Var) and part in self._assigned for part in parts)
        return values if is_free and len(parts) <= _MOST_INDEX_SIZE else None

    def _loaded(self, load: Load, index: tuple[Expr, ...]) -> Var:
        target = Var(f"(patch) load {len(self.loads)}", load.array.type)
        return self.loads.setdefault(
            _element(load.array, index), Load(target, load.array, index, load.at)
        ).target


def _element(array: Array, index: tuple[Expr, ...]) -> Hashable:
    """Indices that agree in their low 32 bits are the same, since the window is not wide."""
    return array, *(frozenset(expanded_form(expr).items()) for expr in index)
