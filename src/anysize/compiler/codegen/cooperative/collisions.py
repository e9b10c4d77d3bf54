"""The schedule for neighbouring items that all update one element, as in `y[i] += a[i, k]` on a grid of `(i, k)`.

Their atomics would take turns. So a stretch of them becomes one item with a loop, which accumulates in a variable and
makes one atomic update at its end. That loop then gets the schedule for rows.
"""

from dataclasses import replace

from anysize.compiler.analysis.accumulation import accumulated_arrays, neutral
from anysize.compiler.codegen.cooperative import spans
from anysize.compiler.codegen.cooperative.queries import mentions, plain_variables, replacing
from anysize.compiler.codegen.cooperative.rows import in_rows
from anysize.compiler.codegen.cooperative.spans import Cooperative, Target, least, minus, number, plus, times
from anysize.compiler.codegen.cooperative.tables import merging
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Assign, Body, Expr, For, Grid, Loop, Stmt, Update, Var
from anysize.compiler.ir.types import I32, I64

_LONGEST_STRETCH = 2**12
_LEAST_STRETCHES = 2**13


def with_colliding_axis_as_loop(body: Body, target: Target) -> Cooperative | None:
    axis, at = target.long_axes[-1], target.at
    operations, index = accumulated_arrays(body), Grid("index", axis)
    updates = [stmt for stmt in walk.accesses(body) if isinstance(stmt, Update) and stmt.array in operations]
    if not updates or any(mentions(stmt.index, {index, *plain_variables(body)}) for stmt in updates):
        return None
    if any(isinstance(stmt, For | Loop) for stmt in walk.statements(body)):
        return None
    sizes, counter = target.sizes, Var("(stretch) item", I32)
    length = min(sizes.grid[axis], _LONGEST_STRETCH, max(sizes.items // _LEAST_STRETCHES, 1))
    totals = {stmt: Var(f"(stretch) total {k}", stmt.array.type) for k, stmt in enumerate(updates)}

    def in_variable(stmt: Stmt) -> Body:
        if not (isinstance(stmt, Update) and (total := totals.get(stmt))):
            return (stmt,)
        return (Assign(total, walk.substitute(stmt.value, replacing({stmt.old: total})), stmt.at),)

    # Along the axis, the schedule for rows sees a tile that has one index for each stretch.
    low, high, end = (spans.tile_variable(f"{name}{axis}") for name in ("low", "high", "end"))
    first = plus(build.cast(low, I32), times(minus(build.cast(index, I32), build.cast(low, I32)), length))
    item = walk.replace_leaves(
        walk.rewrite(body, in_variable), replacing({index: build.cast(plus(first, counter), I64)})
    )
    looped = (
        *(Assign(total, neutral(operations[s.array], total.type), at) for s, total in totals.items()),
        For(counter, number(0), least(length, minus(build.cast(end, I32), first)), number(1), item, at, 1),
        *(merging(s.array, s.index, operations[s.array], total, at) for s, total in totals.items()),
    )
    grid = tuple(n // length if k == axis else n for k, n in enumerate(sizes.grid))
    sizes = replace(sizes, grid=grid, items=sizes.items // length, trips=((counter.name, length),))
    if not (found := in_rows(looped, replace(target, sizes=sizes))):
        return None
    stretches = spans.divided(plus(minus(spans.high(axis), build.cast(low, I32)), length - 1), length)[0]
    bounds: dict[Expr, Expr] = {end: high, high: build.cast(plus(build.cast(low, I32), stretches), I64)}
    span = tuple(n * length if k == axis else n for k, n in enumerate(found.span))
    return Cooperative(walk.replace_leaves(found.body, replacing(bounds)), span)
