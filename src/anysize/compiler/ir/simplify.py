"""Passes that need no sizes: constants are propagated, small loops unrolled and dead code dropped."""

from dataclasses import replace

import numpy as np

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import (
    Assign,
    Barrier,
    Block,
    Body,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Load,
    Loop,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.scalarise import with_arrays_as_variables

# An unrolled loop holds at most this many statements, which keeps analysis to some tens of milliseconds.
UNROLL_BUDGET = 800
MAX_UNROLLED_TRIPS = 32
# Unrolling round a loop that stays saves next to nothing, and compilers spend most of their time on loops.
_MOST_COPIED_LOOPS = 4

Constants = dict[str, Const]


def simplify(body: Body) -> Body:
    body, folded = with_arrays_as_variables(body) or body, list[Stmt]()
    _Folder(body).fold(body, {}, folded)
    if unrolled := with_arrays_as_variables(tuple(folded)):  # their indices have just become constants
        return simplify(unrolled)
    return drop_dead_code(_without_copies(drop_dead_code(tuple(folded))))


def _without_copies(body: Body) -> Body:
    """Copy propagation within straight code. Inlining copies each argument, which would double all later work."""
    originals: dict[Expr, Expr] = {}
    copies: dict[Expr, list[Var]] = {}
    result = []
    for stmt in body:
        changed = walk.with_bodies(stmt, _without_copies)
        if not isinstance(stmt, Update):  # whose value may mention the very variable that it assigns
            changed = walk.with_leaves(changed, lambda leaf: originals.get(leaf, leaf))
        for var in walk.assigned((stmt,)):
            for stale in (var, *(each for each in copies.pop(var, ()) if originals.get(each) == var)):
                originals.pop(stale, None)
        if isinstance(changed, Assign) and isinstance(changed.value, Var) and changed.value != changed.target:
            originals[changed.target] = changed.value
            copies.setdefault(changed.value, []).append(changed.target)
        result.append(changed)
    return tuple(result)


def constant_trips(loop: For) -> range | None:
    bounds = [bound.value for bound in (loop.start, loop.stop, loop.step) if isinstance(bound, Const)]
    if len(bounds) < 3 or not bounds[2]:
        return None
    trips = range(*map(int, bounds))
    return None if trips[MAX_UNROLLED_TRIPS:] else trips


def unrolled_size(body: Body) -> int:
    """The count of statements once every short constant loop is unrolled."""
    size = 0
    for stmt in body:
        trips = constant_trips(stmt) if isinstance(stmt, For) else None
        size += 1 + sum(map(unrolled_size, walk.bodies(stmt))) * (len(trips) if trips else 1)
    return size


class _Folder:
    """Walks forward with the variables known to be constant; None stands for unreachable code."""

    def __init__(self, body: Body) -> None:
        self._loaded = {
            s.array for s in walk.accesses(body) if isinstance(s, Load) and s.array.space == "global"
        }
        self._most_copied = _MOST_COPIED_LOOPS
        self._at_exits: dict[str, list[Constants]] = {}

    def fold(self, body: Body, known: Constants, out: list[Stmt]) -> Constants | None:
        for stmt in body:
            after = self._statement(stmt, known, out)
            if after is None:
                return None
            known = after
        return known

    def _nested(self, body: Body, known: Constants) -> tuple[Body, Constants | None]:
        out: list[Stmt] = []
        after = self.fold(body, dict(known), out)
        return tuple(out), after

    def _statement(self, stmt: Stmt, known: Constants, out: list[Stmt]) -> Constants | None:
        def leaf(expr: Expr) -> Expr:
            return known.get(expr.name, expr) if isinstance(expr, Var) else expr

        target = walk.target(stmt)
        if target and not isinstance(stmt, Assign | Load):
            known.pop(target.name, None)
        stmt = _read_table(walk.with_operands(stmt, lambda expr: walk.substitute(expr, leaf)))
        match stmt:
            case Assign(value=Const() as value):
                known[stmt.target.name] = value
            case Assign() | Load():
                known.pop(stmt.target.name, None)
            case Check(condition=Const(value=True)):
                return known
            case Exit():
                self._at_exits[stmt.label].append(dict(known))
                out.append(stmt)
                return None
            case If():
                return self._branch(stmt, known, out)
            case Block():
                return self._block(stmt, known, out)
            case For() | Loop():
                return self._loop(stmt, known, out)
        out.append(stmt)
        return known

    def _branch(self, stmt: If, known: Constants, out: list[Stmt]) -> Constants | None:
        if isinstance(stmt.condition, Const):
            return self.fold(stmt.then if stmt.condition.value else stmt.otherwise, known, out)
        then, after_then = self._nested(stmt.then, known)
        otherwise, after_otherwise = self._nested(stmt.otherwise, known)
        out.append(If(stmt.condition, then, otherwise, stmt.at))
        return _common([after_then, after_otherwise])

    def _block(self, stmt: Block, known: Constants, out: list[Stmt]) -> Constants | None:
        self._at_exits[stmt.label] = []
        body, after = self._nested(stmt.body, known)
        out.append(replace(stmt, body=body))
        return _common([after, *self._at_exits.pop(stmt.label)])

    def _loop(self, stmt: For | Loop, known: Constants, out: list[Stmt]) -> Constants | None:
        most_copied = self._most_copied
        if isinstance(stmt, For) and (trips := constant_trips(stmt)) is not None and _unrolls(stmt):
            exits = {label: len(paths) for label, paths in self._at_exits.items()}
            firsts = (Assign(stmt.counter, build.const(trip, stmt.counter.type), stmt.at) for trip in trips)
            copies, after = self._nested(
                tuple(each for first in firsts for each in (first, *stmt.body)), known
            )
            if len(trips) < 2 or _loop_count(copies) <= self._most_copied or self._must_unroll(copies):
                out += copies
                return after
            for label, count in exits.items():
                del self._at_exits[label][count:]
            self._most_copied = 0  # the short loops inside it stay too
        for var in walk.assigned(stmt.body):
            known.pop(var.name, None)
        out.append(replace(stmt, body=self._nested(stmt.body, known)[0]))
        self._most_copied = most_copied
        return known if isinstance(stmt, For) else None

    def _must_unroll(self, body: Body) -> bool:
        """A load can be given the item's own earlier store only if that is in no loop. See `isolation`."""
        return any(
            any(map(self._must_unroll, walk.bodies(stmt)))
            if isinstance(stmt, If | Block)
            else isinstance(stmt, Store | Update) and stmt.array in self._loaded
            for stmt in body
        )


def _loop_count(body: Body) -> int:
    return sum(isinstance(stmt, For | Loop) for stmt in walk.statements(body))


def _unrolls(loop: For) -> bool:
    # PoCL's build time grows quickly with the number of barriers.
    has_barrier = any(isinstance(stmt, Barrier) for stmt in walk.statements(loop.body))
    return not has_barrier and unrolled_size((loop,)) <= UNROLL_BUDGET


def _read_table(stmt: Stmt) -> Stmt:
    """A load from a constant table at a constant index is that constant."""
    if not (isinstance(stmt, Load) and stmt.array.space == "constant"):
        return stmt
    index = [int(expr.value) for expr in stmt.index if isinstance(expr, Const)]
    shape = [int(expr.value) for expr in stmt.array.shape if isinstance(expr, Const)]
    if len(index) < len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        return stmt
    value = np.frombuffer(stmt.array.values, stmt.array.type).reshape(shape)[tuple(index)].item()
    return Assign(stmt.target, Const(value, stmt.array.type), stmt.at)


def _common(paths: list[Constants | None]) -> Constants | None:
    reached = [known for known in paths if known is not None]
    if not reached:
        return None
    return {name: value for name, value in reached[0].items() if all(k.get(name) == value for k in reached)}


def drop_dead_code(body: Body) -> Body:
    """Drop assignments and loads that nothing observes, and control flow that this leaves empty."""
    needed = _needed_variables(body)

    def keep(stmt: Stmt) -> Body:
        match stmt:
            case Assign() | Load() if stmt.target.name not in needed:
                return ()
            case If(then=(), otherwise=()) | For(body=()):
                return ()
            case Block():
                return _tidy_block(stmt)
        return (stmt,)

    return walk.rewrite(body, keep)


def drop_unread_arrays(body: Body) -> Body:
    """For a whole kernel: drop the private arrays that it only stores to."""
    private = [stmt for stmt in walk.accesses(body) if stmt.array.space == "private"]
    read = {stmt.array for stmt in private if not isinstance(stmt, Store)}
    if unread := {stmt for stmt in private if stmt.array not in read}:
        return drop_dead_code(walk.rewrite(body, lambda stmt: () if stmt in unread else (stmt,)))
    return body


def _tidy_block(block: Block) -> Body:
    body = block.body
    if body and isinstance(body[-1], Exit) and body[-1].label == block.label:
        body = body[:-1]
    is_left = any(isinstance(stmt, Exit) and stmt.label == block.label for stmt in walk.statements(body))
    return (replace(block, body=body),) if is_left else body


def _needed_variables(body: Body) -> set[str]:
    observed = [stmt for stmt in walk.statements(body) if not isinstance(stmt, Assign | Load)]
    return walk.sources(body, walk.variables(*(expr for stmt in observed for expr in walk.operands(stmt))))
