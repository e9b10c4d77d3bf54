"""Common loads: an element that a variable still holds is not loaded again."""

from collections.abc import Callable

from anysize.compiler.codegen.cooperative.queries import mentions, written_arrays
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Array, Assign, Body, Expr, Load, Stmt, Var

Elements = dict[tuple[Array, tuple[Expr, ...]], Var]


def without_repeated_loads(body: Body, is_wanted: Callable[[Load], bool], held: Elements) -> Body:
    out: list[Stmt] = []
    held, used = (
        dict(held),
        {each for (_, index), var in held.items() for each in walk.subexpressions((var, *index))},
    )
    for stmt in body:
        earlier = held.get((stmt.array, stmt.index)) if isinstance(stmt, Load) else None
        changed, written = set[Expr](walk.assigned((stmt,))), written_arrays((stmt,))
        if written or not used.isdisjoint(changed):
            held = {
                (array, index): var
                for (array, index), var in held.items()
                if array not in written and not mentions((var, *index), changed)
            }
        if isinstance(stmt, Load) and earlier:
            out.append(Assign(stmt.target, earlier, stmt.at))
            continue
        out.append(walk.with_bodies(stmt, lambda part: without_repeated_loads(part, is_wanted, held)))  # noqa: B023
        if isinstance(stmt, Load) and is_wanted(stmt) and not mentions(stmt.index, changed):
            held[stmt.array, stmt.index] = stmt.target
            used.update(walk.subexpressions((stmt.target, *stmt.index)))
    return tuple(out)
