"""Python's local variables: their storage, their types, and what is known of them at each point.

As in Python, a variable has the type of the value last assigned to it. Only where paths meet does it take the
join of its types on them, so it has a slot of storage for each type.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import TypeAlias

from anysize.compiler.frontend.python.arrays.buffers import Buffers
from anysize.compiler.frontend.python.conversions import coerce, convert, stored_type
from anysize.compiler.frontend.python.emitter import Emitter, Slot
from anysize.compiler.frontend.python.values import (
    NO_RESIDUE,
    AnyArray,
    Kind,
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
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Expr, Grid, Var
from anysize.compiler.ir.types import I64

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
            case ast.FunctionDef(name):
                names.add(name)
        if not isinstance(node, ast.comprehension | ast.FunctionDef):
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
        caller: Scope | None = None,
    ) -> None:
        self.key = key  # the same in every pass
        self.function = function
        self.names = names
        self.parent = parent  # whose variables it sees
        self.caller = caller or parent
        self.buffers = Buffers(emit, key)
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
        if not isinstance(value, Scalar) or value.residue != NO_RESIDUE:
            value = self.detach(value, [name])
        if isinstance(value, Tuple):
            value = self.buffers.released(value, [name])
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

    def forget(self, loop: Hashable, names: Iterable[str]) -> None:
        """Know these variables only by their storage: a loop is about to change them."""
        for name in sorted(names):
            if name in self.bindings:
                self.bindings[name] = self._merge((name,), [self.bindings[name]], loop)

    def carry(self, loop: Hashable, path: Path, top: Value, end: Value) -> None:
        """Note each number that is wider at the end of a loop's turn than it was at the top."""
        findings = self._emit.findings
        if isinstance(top, View) and isinstance(end, View) and not end.copied_from <= top.copied_from:
            findings.carried_copies[loop, path], findings.changed = top.copied_from | end.copied_from, True
        elif isinstance(top, Tuple) and isinstance(end, Tuple):
            for k, pair in enumerate(zip(top.items, end.items, strict=True)):
                self.carry(loop, (*path, k), *pair)
        elif isinstance(top, Numeric) and isinstance(end, Numeric):
            kind = join(kind_of(top), kind_of(end))
            if kind and kind != kind_of(top):
                findings.carried[loop, path], findings.changed = kind, True
                self._slot(path, kind).needed = True

    def _store(self, path: Path, value: Value) -> Value:
        self._emit.spend()
        if isinstance(value, AnyArray) or self._emit.findings.forms:
            value = self.buffers.held(path, value, self.bindings)
        match value:
            case Tuple(items):
                return replace(value, items=tuple(self._store((*path, k), v) for k, v in enumerate(items)))
            case View():
                rows = [
                    self._store_number((*path, "row", k), Scalar(i)) for k, i in enumerate(value.numbers())
                ]
                numbers = [parts(row)[0].expr for row in rows]
                for pair in list(zip(numbers, value.numbers(), strict=True))[len(value.prefix) :]:
                    self._emit.share_bound(*pair)
                return value.with_numbers(numbers)
            case Range(start, stop, step) if all(map(self._emit.is_uniform, (start, stop, step))):
                return value
            case Range() | Stream():
                problem = f"{describe(value)} that is known only at run time cannot be kept in a variable"
                raise self._emit.refuse(problem, "Write it in the for statement itself.")
        return self._store_number(path, value) if isinstance(value, Numeric) else value

    def _store_number(self, path: Path, value: Numeric) -> Numeric:
        """The value keeps its type. Each wider slot that is read where paths meet gets a copy."""
        emit = self._emit
        own = self._slot(path, kind_of(value))
        value = value if isinstance(value, Scalar) and value.is_index else coerce(emit, value, own.kind)
        known = all(isinstance(p.expr, Grid) or emit.is_uniform(p.expr) for p in parts(value))
        if known and not own.needed:
            emit.skipped.add(own)
        else:
            self._write(path, own, value)
        if not known:
            contents = self._contents(path, own)
            is_index = isinstance(value, Scalar) and value.is_index
            value = (
                replace(contents, is_index=True) if is_index and isinstance(contents, Scalar) else contents
            )
        for slot in emit.findings.slots[self.key, path].values():
            if slot.needed and _is_narrower(own.kind, slot.kind):
                self._write(path, slot, coerce(emit, value, slot.kind))
        return value

    def _write(self, path: Path, slot: Slot, value: Numeric) -> None:
        emit, residue = self._emit, parts(value)[0].residue
        if residue != NO_RESIDUE and not slot.has_residue:
            slot.has_residue = emit.findings.changed = True
        for target, part in zip(self._variables(path, slot), parts(value), strict=True):
            emit.assign(target, convert(emit, part, target.type))
        if slot.has_residue:
            emit.assign(self._residue(path, slot), residue)

    def _slot(self, path: Path, kind: Kind) -> Slot:
        findings = self._emit.findings
        slots = findings.slots.setdefault((self.key, path), {})
        if kind not in slots:
            slots[kind] = Slot(findings.unique("_".join(map(str, path))), kind)
        return slots[kind]

    def _variables(self, path: Path, slot: Slot) -> list[Var]:
        suffixes = [".real", ".imag"] if slot.kind.complex else [f".s{k}" for k in range(slot.kind.lanes)]
        names = [slot.name + suffix for suffix in suffixes or [""]]
        self._storage.setdefault(str(path[0]), set()).update(names)
        return [Var(name, stored_type(self._emit, slot.kind)) for name in names]

    def _residue(self, path: Path, slot: Slot) -> Var:
        self._storage.setdefault(str(path[0]), set()).add(name := f"{slot.name}.residue")
        return Var(name, I64)

    def _contents(self, path: Path, slot: Slot) -> Numeric:
        if slot.has_residue:
            return Scalar(self._variables(path, slot)[0], weak=True, residue=self._residue(path, slot))
        return assemble(slot.kind, [Scalar(var, slot.kind.weak) for var in self._variables(path, slot)])

    def _read_storage(self, path: Path, kind: Kind) -> Numeric:
        findings, slot = self._emit.findings, self._slot(path, kind)
        if not slot.needed:
            has_narrower = any(_is_narrower(other, kind) for other in findings.slots[self.key, path])
            findings.changed |= has_narrower or slot in self._emit.skipped
            slot.needed = True
        return self._contents(path, slot)

    def _merge(self, path: Path, values: Sequence[Value], loop: Hashable = None) -> Value:
        """What a variable holds where paths meet, or with `loop`, at the top of that loop."""
        first = values[0]
        if loop is None and all(value is first or value == first for value in values):
            return first
        if unusable := next((value for value in values if isinstance(value, Unusable)), None):
            return unusable
        for value in values:
            if not same_form(first, value):
                return replace(
                    _disagreement(str(path[0]), first, value), remedy=self.buffers.remedy(path, values)
                )
        if isinstance(first, Tuple):
            columns = zip(*(value.items for value in values if isinstance(value, Tuple)), strict=True)
            items = tuple(self._merge((*path, k), column, loop) for k, column in enumerate(columns))
            return replace(first, items=items)
        if isinstance(first, View):
            rows = [self._read_storage((*path, "row", k), Kind(I64)) for k in range(len(first.numbers()))]
            shared = self._emit.findings.carried_copies.get((loop, path), frozenset())
            shared = shared.union(*(value.copied_from for value in values if isinstance(value, View)))
            return replace(first.with_numbers([parts(row)[0].expr for row in rows]), copied_from=shared)
        if not isinstance(first, Numeric):
            return first
        kind = self._emit.findings.carried.get((loop, path), kind_of(first))
        for value in values:
            if not (isinstance(value, Numeric) and (joined := join(kind, kind_of(value)))):
                return _disagreement(str(path[0]), self._read_storage(path, kind), value)
            kind = joined
        return self._read_storage(path, kind)


def _is_narrower(a: Kind, b: Kind) -> bool:
    return a != b and join(a, b) == b


def same_form(a: Value, b: Value) -> bool:
    """Whether one variable can hold either at run time."""
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        return (len(a.items), a.fields) == (len(b.items), b.fields) and all(map(same_form, a.items, b.items))
    if isinstance(a, View) and isinstance(b, View):
        return a.is_like(b)
    if isinstance(a, Numeric) and isinstance(b, Numeric):
        return join(kind_of(a), kind_of(b)) is not None
    return a == b


def _disagreement(name: str, a: Value, b: Value) -> Unusable:
    forms = f"{describe(a)} on one path and {describe(b)} on another"
    if describe(a) == describe(b):
        forms = f"{describe(a)} that differs from one path to another in more than its numbers"
    if name == RESULT:
        return Unusable(f"the function returns {forms}", "Return the same kind of value on every path.")
    return Unusable(
        f"'{name}' holds {forms}",
        "Only numbers, and arrays of one shape, can be chosen at run time. Use it in each branch.",
    )
