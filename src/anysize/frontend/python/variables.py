"""Python's local variables: their storage, their types, and what is known of them at each point."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import TypeAlias

from anysize.frontend.python.conversions import coerce, convert, stored_type
from anysize.frontend.python.emitter import Emitter, Slot
from anysize.frontend.python.values import (
    Numeric,
    Range,
    Scalar,
    Stream,
    Tuple,
    Unusable,
    Value,
    View,
    assemble,
    describe,
    join,
    kind_of,
    map_expressions,
    parts,
)
from anysize.ir import walk
from anysize.ir.nodes import Expr, Grid, Var

# What each variable holds at one point of the program. A number in it is the variable's own storage or
# one that never changes, so no assignment to another variable can change it.
Bindings: TypeAlias = dict[str, Value]
# A variable's name, followed by the positions that lead to a number inside its tuples.
Path: TypeAlias = tuple[str | int, ...]

RESULT = "return"  # no Python variable can have this name


def assigned_names(nodes: Iterable[ast.AST], *, lanes: bool = False) -> set[str]:
    """The variables that the code binds. With `lanes`, also `v` in `v.x = ...` and `v[0] = ...`."""
    names, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        match node:
            case ast.Name(name, ast.Store()):
                names.add(name)
            case ast.Attribute(ast.Name(name), _, ast.Store()) | ast.Subscript(
                ast.Name(name), _, ast.Store()
            ):
                names.update([name] * lanes)
        if not isinstance(node, ast.comprehension):
            pending.extend(ast.iter_child_nodes(node))
    return names


class Scope:
    """The variables of one inlined call, or of one generator expression."""

    def __init__(
        self,
        emit: Emitter,
        key: Hashable,
        function: FunctionType,
        names: set[str],
        parent: Scope | None = None,
    ) -> None:
        self.key = key  # the same in every pass
        self.function = function
        self.names = names
        self.parent = parent
        self.bindings: Bindings = {}
        self.reachable = True
        self._emit = emit
        self._storage: dict[str, set[str]] = {}
        self._visits: Counter[ast.AST] = Counter()

    def key_for(self, node: ast.AST) -> Hashable:
        """A key for this visit to a call or a loop: an unrolled loop visits its body several times."""
        self._visits[node] += 1
        return self.key, node, self._visits[node]

    def lookup(self, name: str) -> Value | None:
        """None if the name is not a local variable."""
        if name not in self.names:
            return self.parent.lookup(name) if self.parent else None
        unset = Unusable(f"'{name}' is read before it is set", "Give it a value first.")
        return self.bindings.get(name, unset)

    def assign(self, name: str, value: Value) -> None:
        if not isinstance(value, Scalar):
            value = self.detach(value, [name])
        self.bindings[name] = self._store((name,), value)

    def detach(self, value: Value, names: Iterable[str]) -> Value:
        """`value` in a form that later assignments to `names` leave alone."""
        storage = {stored for name in names for stored in self._storage.get(name, ())}

        def copy_if_exposed(expr: Expr) -> Expr:
            self._emit.spend()
            return self._emit.copy(expr) if walk.variables(expr) & storage else expr

        return map_expressions(value, copy_if_exposed) if storage else value

    def snapshot(self) -> Bindings | None:
        """The present point of the program, for `resume`. None if nothing reaches it."""
        return dict(self.bindings) if self.reachable else None

    def resume(self, *points: Bindings | None) -> None:
        """Go on from where these points of the program meet."""
        live = [point for point in points if point is not None]
        self.reachable = bool(live)
        self.bindings = {}
        for name in dict.fromkeys(name for point in live for name in point):
            if all(name in point for point in live):
                self.bindings[name] = self._merge((name,), [point[name] for point in live])
            else:
                cure = "Give it a value before the branch or loop that sets it."
                self.bindings[name] = Unusable(f"'{name}' may be read before it is set", cure)

    def forget(self, names: Iterable[str]) -> None:
        """Know these variables only by their storage: a loop is about to change them."""
        for name in sorted(names):
            if name in self.bindings:
                self.bindings[name] = self._merge((name,), [self.bindings[name]], forget=True)

    def _store(self, path: Path, value: Value) -> Value:
        self._emit.spend()
        match value:
            case Tuple(items):
                return replace(value, items=tuple(self._store((*path, k), v) for k, v in enumerate(items)))
            case View(prefix=prefix):
                rows = [self._store_number((*path, "row", k), Scalar(i)) for k, i in enumerate(prefix)]
                return replace(value, prefix=tuple(parts(row)[0].expr for row in rows))
            case Range(start, stop, step) if all(map(self._emit.is_uniform, (start, stop, step))):
                return value
            case Range() | Stream():
                problem = f"{describe(value)} that is known only at run time cannot be kept in a variable"
                raise self._emit.refuse(problem, "Write it in the for statement itself.")
        return self._store_number(path, value) if isinstance(value, Numeric) else value

    def _store_number(self, path: Path, value: Numeric) -> Numeric:
        emit = self._emit
        slot = self._slot_holding(path, value)
        value = coerce(emit, value, slot.kind)
        known = all(isinstance(p.expr, Grid) or emit.is_uniform(p.expr) for p in parts(value))
        if known and not slot.needed:
            emit.skipped.add(slot)
            return value
        for target, part in zip(self._variables(path, slot), parts(value), strict=True):
            emit.assign(target, convert(emit, part, target.type))
        return value if known else self._contents(path, slot)

    def _slot_holding(self, path: Path, value: Numeric) -> Slot:
        findings, kind = self._emit.findings, kind_of(value)
        slot = findings.slots.get((self.key, path))
        if slot is None:
            name = findings.unique("_".join(map(str, path)))
            slot = findings.slots[self.key, path] = Slot(name, kind)
        joined = join(slot.kind, kind)
        if joined is None:
            raise self._emit.refuse(
                f"'{path[0]}' cannot hold {describe(value)} here and {describe(self._contents(path, slot))} "
                "elsewhere",
                "A variable has one type. Use two variables.",
            )
        if joined != slot.kind:
            slot.kind, findings.changed = joined, True
        return slot

    def _variables(self, path: Path, slot: Slot) -> list[Var]:
        suffixes = [".real", ".imag"] if slot.kind.complex else [f".s{k}" for k in range(slot.kind.lanes)]
        names = [slot.name + suffix for suffix in suffixes or [""]]
        self._storage.setdefault(str(path[0]), set()).update(names)
        return [Var(name, stored_type(self._emit, slot.kind)) for name in names]

    def _contents(self, path: Path, slot: Slot) -> Numeric:
        return assemble(slot.kind, [Scalar(var, slot.kind.weak) for var in self._variables(path, slot)])

    def _read_storage(self, path: Path) -> Numeric:
        findings = self._emit.findings
        slot = findings.slots[self.key, path]
        slot.needed = True
        findings.changed |= slot in self._emit.skipped
        return self._contents(path, slot)

    def _merge(self, path: Path, values: Sequence[Value], forget: bool = False) -> Value:
        first = values[0]
        if not forget and all(value is first or value == first for value in values):
            return first
        for value in values:
            if isinstance(value, Unusable):
                return value
            if not same_form(first, value):
                return _disagreement(str(path[0]), first, value)
        if isinstance(first, Tuple):
            columns = zip(*(value.items for value in values if isinstance(value, Tuple)), strict=True)
            items = tuple(self._merge((*path, k), column, forget) for k, column in enumerate(columns))
            return replace(first, items=items)
        if isinstance(first, View):
            rows = [self._read_storage((*path, "row", k)) for k in range(len(first.prefix))]
            return replace(first, prefix=tuple(parts(row)[0].expr for row in rows))
        return self._read_storage(path) if isinstance(first, Numeric) else first


def same_form(a: Value, b: Value) -> bool:
    """Whether one variable can hold either at run time."""
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        return (len(a.items), a.fields) == (len(b.items), b.fields) and all(map(same_form, a.items, b.items))
    if isinstance(a, View) and isinstance(b, View):
        return (a.array, len(a.prefix)) == (b.array, len(b.prefix))
    return (isinstance(a, Numeric) and isinstance(b, Numeric)) or a == b


def _disagreement(name: str, a: Value, b: Value) -> Unusable:
    forms = f"{describe(a)} on one path and {describe(b)} on another"
    if describe(a) == describe(b):
        forms = f"{describe(a)} that differs from one path to another in more than its numbers"
    if name == RESULT:
        return Unusable(f"the function returns {forms}", "Return the same kind of value on every path.")
    return Unusable(
        f"'{name}' holds {forms}", "Only numbers can be chosen at run time. Use it in each branch."
    )
