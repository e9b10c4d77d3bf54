"""Rewrites that bring the many spellings of a loop to one, in which its accesses can be told apart."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace

from anysize.compiler.codegen.cooperative.spans import copy_of
from anysize.compiler.codegen.unroll_and_jam import without_plain_update
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Block,
    Body,
    Check,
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
from anysize.compiler.ir.simplify import drop_dead_code

_MOST_FORMULA_SIZE = 64

Elements = dict[tuple[Array, tuple[Expr, ...]], Var]


def tidied(body: Body) -> Body:
    """Indices and bounds mention the grid and the counters themselves, and a loop holds only the accesses that move."""
    body = walk.rewrite(body, without_plain_update)
    body = _without_repeated_loads(_with_formulas(body, {}, plain_variables(body)), {})
    return drop_dead_code(
        walk.rewrite(body, lambda s: _without_fixed_accesses(s) if isinstance(s, For) else [s])
    )


def mentions(roots: tuple[Expr, ...], leaves: Set[Expr]) -> bool:
    return not leaves.isdisjoint(walk.subexpressions(roots))


def plain_variables(body: Body) -> set[Expr]:
    """Those that it assigns, but for the loops' counters."""
    return {var for stmt in walk.statements(body) if not isinstance(stmt, For) and (var := walk.target(stmt))}


def written_arrays(body: Body) -> set[Array]:
    return {stmt.array for stmt in walk.accesses(body) if not isinstance(stmt, Load)}


def may_jump_out(body: Body) -> bool:
    inner = {stmt.label for stmt in walk.statements(body) if isinstance(stmt, Block)}
    return any(isinstance(stmt, Exit) and stmt.label not in inner for stmt in walk.statements(body))


def checks_in(body: Body) -> list[Check]:
    return [stmt for stmt in walk.statements(body) if isinstance(stmt, Check)]


def may_leave(body: Body) -> bool:
    """Whether an item may stop before the body's end."""
    return may_jump_out(body) or bool(checks_in(body))


def replacing(values: Mapping[Expr, Expr]) -> Callable[[Expr], Expr]:
    return lambda leaf: values.get(leaf, leaf)


def _with_formulas(body: Body, known: dict[Expr, Expr], variables: Set[Expr]) -> Body:
    """Copy propagation, for the integers that depend on none of `variables`."""
    out = []
    for original in body:
        changed = walk.assigned((original,))
        later = {var: value for var, value in known.items() if var not in changed}
        stmt = walk.with_leaves(original, replacing(later if isinstance(original, Update) else known))
        inside = later if isinstance(stmt, For | Loop) else known
        out.append(walk.with_bodies(stmt, lambda part: _with_formulas(part, inside, variables)))  # noqa: B023
        known = later
        if isinstance(stmt, Assign):
            nodes = list(walk.subexpressions([stmt.value]))
            if len(nodes) <= _MOST_FORMULA_SIZE and not any(
                n in variables or n.type.kind == "f" for n in nodes
            ):
                known[stmt.target] = stmt.value
    return tuple(out)


def _without_repeated_loads(body: Body, held: Elements) -> Body:
    """In `if a[k] > most: most = a[k]`, the second load would otherwise stay under its branch."""
    out: list[Stmt] = []
    for stmt in body:
        earlier = held.get((stmt.array, stmt.index)) if isinstance(stmt, Load) else None
        changed, written = set[Expr](walk.assigned((stmt,))), written_arrays((stmt,))
        held = {
            (array, index): var
            for (array, index), var in held.items()
            if array not in written and not mentions((var, *index), changed)
        }
        if isinstance(stmt, Load) and earlier:
            out.append(Assign(stmt.target, earlier, stmt.at))
            continue
        out.append(walk.with_bodies(stmt, lambda part: _without_repeated_loads(part, held)))  # noqa: B023
        if isinstance(stmt, Load) and not mentions(stmt.index, changed):
            held[stmt.array, stmt.index] = stmt.target
    return tuple(out)


def _without_fixed_accesses(loop: For) -> Body:
    """Scalar replacement: an element that every trip reads or writes stays in a variable while the loop runs."""
    if not loop.direction or may_leave(loop.body):
        return (loop,)
    changed, written = set[Expr](walk.assigned((loop,))), written_arrays(loop.body)
    held: Elements = {}
    for stmt in loop.body:
        if isinstance(stmt, Load | Store) and not mentions(stmt.index, changed):
            is_alone = isinstance(stmt, Store) and _is_only_element(stmt, loop.body)
            if is_alone or stmt.array not in written:
                name = Var(f"(held) {stmt.array.name} {len(held)}", stmt.array.type)
                held.setdefault((stmt.array, stmt.index), copy_of(name, loop.counter.name))
    if not held:
        return (loop,)

    def in_variable(stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Load | Store) and (var := held.get((stmt.array, stmt.index))):
            return [
                Assign(stmt.target, var, stmt.at)
                if isinstance(stmt, Load)
                else Assign(var, stmt.value, stmt.at)
            ]
        return [stmt]

    has_trips, at = build.op("lt" if loop.direction > 0 else "gt", loop.start, loop.stop), loop.at
    loads = tuple(Load(var, array, index, at) for (array, index), var in held.items())
    stores = tuple(Store(array, index, var, at) for (array, index), var in held.items() if array in written)
    if stores and mentions(walk.operands(loop), changed):
        return (loop,)
    inner = replace(loop, body=walk.rewrite(loop.body, in_variable))
    return If(has_trips, loads, (), at), inner, If(has_trips, stores, (), at)


def _is_only_element(access: Access, body: Body) -> bool:
    own = [stmt for stmt in walk.accesses(body) if stmt.array == access.array]
    return all(stmt.index == access.index and not isinstance(stmt, Update) for stmt in own)
