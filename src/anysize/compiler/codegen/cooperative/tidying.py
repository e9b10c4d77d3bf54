"""Rewrites that bring the many spellings of a loop to one, in which its accesses can be told apart."""

from collections.abc import Iterator, Set
from dataclasses import replace

from anysize.compiler.codegen.cooperative.queries import (
    may_leave,
    may_trap,
    mentions,
    plain_variables,
    replacing,
    written_arrays,
)
from anysize.compiler.codegen.cooperative.spans import Target, copy_of
from anysize.compiler.codegen.cooperative.trips import is_long
from anysize.compiler.codegen.repeated_loads import Elements, without_repeated_loads
from anysize.compiler.codegen.unroll_and_jam import without_plain_update
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.linear import expanded_form
from anysize.compiler.ir.nodes import (
    Access,
    Assign,
    Body,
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


def tidied(body: Body, target: Target) -> Body:
    """Indices and bounds mention the grid and the counters themselves, and a loop holds only the accesses that move."""

    def with_certain_loads(stmt: Stmt) -> Body:
        if not (isinstance(stmt, For) and is_long(stmt, target)):
            return (stmt,)
        loop = replace(stmt, body=_without_repeated_loads(stmt.body))
        loads = _conditional_loads(loop, target)
        return (replace(loop, body=_without_repeated_loads((*loads, *loop.body))),)

    body = walk.rewrite(body, without_plain_update)
    body = walk.rewrite(_with_formulas(body, {}, plain_variables(body)), with_certain_loads)
    for change in (_without_fixed_accesses, _without_last_trips_element):
        body = walk.rewrite(body, lambda s: change(s) if isinstance(s, For) and s.direction else (s,))  # noqa: B023
    return drop_dead_code(body)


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


def _without_repeated_loads(body: Body) -> Body:
    """In `if a[k] > most: most = a[k]`, the second load would otherwise stay under its branch."""
    return without_repeated_loads(body, lambda load: True, {})


def _conditional_loads(loop: For, target: Target) -> Iterator[Load]:
    """Copies of those under branches, as in `if mask[i, k]: total += a[i, k]`, that could be made in every trip."""
    if any(isinstance(stmt, For | Loop) for stmt in walk.statements(loop.body)):
        return
    changed, written = set[Expr](walk.assigned(loop.body)), written_arrays(loop.body)
    nested = (stmt for stmt in walk.accesses(loop.body) if isinstance(stmt, Load) and stmt not in loop.body)
    for k, load in enumerate(nested):
        is_known = not (load.array in written or mentions(load.index, changed) or may_trap(load))
        if is_known and load.array.name in target.sizes.present:
            yield replace(load, target=copy_of(load.target, f"(speculated {k})"), speculative=True)


def _without_fixed_accesses(loop: For) -> Body:
    """Scalar replacement: an element that every trip reads or writes stays in a variable while the loop runs."""
    if may_leave(loop.body):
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

    has_trips, at = _has_trips(loop), loop.at
    guessed = {(s.array, s.index) for s in loop.body if isinstance(s, Load) and s.speculative}
    loads = tuple(Load(var, *place, at, place in guessed) for place, var in held.items())
    stores = tuple(Store(array, index, var, at) for (array, index), var in held.items() if array in written)
    if stores and mentions(walk.operands(loop), changed):
        return (loop,)
    inner = replace(loop, body=walk.rewrite(loop.body, in_variable))
    return If(has_trips, loads, (), at), inner, If(has_trips, stores, (), at)


def _is_only_element(access: Access, body: Body) -> bool:
    own = [stmt for stmt in walk.accesses(body) if stmt.array == access.array]
    return all(stmt.index == access.index and not isinstance(stmt, Update) for stmt in own)


def _has_trips(loop: For) -> Expr:
    return build.op("lt" if loop.direction > 0 else "gt", loop.start, loop.stop)


def _without_last_trips_element(loop: For) -> Body:
    """In `out[k] = out[k - 1] + a[k]`, the value passes from trip to trip in a variable, and not through memory."""
    changed, at = set[Expr](walk.assigned(loop.body)), loop.at
    if may_leave(loop.body) or mentions((loop.step,), changed):
        return (loop,)
    for store in loop.body:
        if not isinstance(store, Store) or mentions(store.index, changed):
            continue
        back = replacing({loop.counter: build.op("sub", loop.counter, loop.step)})
        earlier = [expanded_form(walk.substitute(index, back)) for index in store.index]
        own = [stmt for stmt in walk.accesses(loop.body) if stmt.array == store.array and stmt is not store]
        loads = [stmt for stmt in own if list(map(expanded_form, stmt.index)) == earlier]
        is_plain = all(isinstance(stmt, Load) for stmt in own) and earlier != list(
            map(expanded_form, store.index)
        )
        if is_plain and (first := next((stmt for stmt in loads if stmt in loop.body), None)):
            held, new = (
                Var(f"({when}) {store.array.name}", store.array.type) for when in ("last trip", "this trip")
            )
            held, new = copy_of(held, loop.counter.name), copy_of(new, loop.counter.name)
            changes: dict[Stmt, Body] = {
                load: (Assign(load.target, held, load.at),) for load in loads if isinstance(load, Load)
            }
            changes[store] = Assign(new, store.value, store.at), replace(store, value=new)
            body = *walk.rewrite(loop.body, lambda stmt: changes.get(stmt, (stmt,))), Assign(held, new, at)  # noqa: B023
            start = walk.replace_leaves(
                (walk.with_target(first, held),), replacing({loop.counter: loop.start})
            )
            return If(_has_trips(loop), start, (), at), *_without_last_trips_element(replace(loop, body=body))
    return (loop,)
