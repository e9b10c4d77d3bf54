"""Affine accesses: those of a block whose addresses follow from the item's index alone.

The compiler can step one pointer for many of those, and what the next rows will read can be fetched ahead.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.linear import ONE, expanded_form, factors_of, linear_form, rows_away
from anysize.compiler.ir.nodes import Access, Assign, Body, Expr, Grid, Load, Op, Stmt, Var
from anysize.compiler.ir.types import I32

_MOST_SIZE = 64
_MOST_DISTANCE = 2**24
_MOST_FETCHED_ROWS = 8


def affine_accesses(body: Body, lanes: Uniformity, is_narrow: bool) -> dict[Stmt, Access]:
    """Those that every lane makes, each with an index that names no variable of the body.

    `is_narrow` tells that the grid's indices fit 32 bits.
    """
    resolved = resolver(body, lanes)
    return {
        stmt: replace(stmt, index=tuple(map(_unwrapped, index) if is_narrow else index))
        for stmt in walk.accesses(body)
        if stmt not in lanes.masked and (index := resolved(stmt.index))
    }


def resolver(
    body: Body, lanes: Uniformity, keeps_scalars: bool = False
) -> Callable[[Iterable[Expr]], list[Expr] | None]:
    """What spells expressions without the body's variables, or gives None if that cannot be done.

    With `keeps_scalars`, those may stay that are assigned once and are the same in all lanes.
    """
    assignments = Counter[Expr | None](map(walk.target, walk.statements(body)))
    formulas: dict[Expr, Expr] = {}

    def is_kept(var: Var) -> bool:
        return keeps_scalars and assignments[var] == 1 and var not in lanes.exposed and not lanes.varies(var)

    def resolved(exprs: Iterable[Expr]) -> list[Expr] | None:
        values = [walk.substitute(expr, lambda leaf: formulas.get(leaf, leaf)) for expr in exprs]
        parts = list(walk.subexpressions(values))
        is_free = not any(isinstance(part, Var) and assignments[part] and not is_kept(part) for part in parts)
        return values if is_free and len(parts) <= _MOST_SIZE else None

    for stmt in walk.statements(body):
        if not isinstance(stmt, Assign) or assignments[stmt.target] > 1 or stmt.target in lanes.exposed:
            continue
        if value := resolved([stmt.value]):
            formulas[stmt.target] = value[0]
    return resolved


def with_plain_indices(body: Body, lanes: Uniformity, keeps_scalars: bool = False) -> Body:
    """With each index resolved, where it can be."""
    resolved = resolver(body, lanes, keeps_scalars)

    def change(stmt: Stmt) -> list[Stmt]:
        if not isinstance(stmt, Access):
            return [stmt]
        return [replace(stmt, index=tuple((resolved([expr]) or [expr])[0] for expr in stmt.index))]

    return walk.rewrite(body, change)


def _unwrapped(index: Expr) -> Expr:
    """A 32-bit sum of an item's index and a small number cannot have wrapped, if it is an element's index."""
    weights = linear_form(index)
    distance = (weights.pop(None, 0) + 2**31) % 2**32 - 2**31
    is_short = isinstance(index, Op) and index.name == "cast" and index.args[0].type == I32
    match list(weights.items()):
        case [(Grid(what="index") as own, 1)] if is_short and abs(distance) < _MOST_DISTANCE:
            return build.op("add_exact", own, build.const(distance))
    return index


def ahead(access: Access, across: int, rows: int) -> Access | None:
    """The same access, `rows` further `across`, if its place can be worked out wherever the item is.

    It is worked out before any branch, and for rows past the last, so it must hold no division.
    """

    def later(leaf: Expr) -> Expr:
        return build.op("add_exact", leaf, build.const(rows)) if leaf == Grid("index", across) else leaf

    factors = (factor for expr in access.index for factor in factors_of(expanded_form(expr)))
    if any(isinstance(factor, Op) for factor in factors) or access.array.space != "global":
        return None
    return replace(access, index=tuple(walk.substitute(expr, later) for expr in access.index))


def loads_ahead(accesses: Iterable[Access], along: int, across: int, rows: int) -> list[Access]:
    """One load for each row that the block `rows` further `across` reads, and this one does not."""

    def row_of(load: Access) -> Hashable:
        return load.array, *(_without_column(expr, along, across) for expr in load.index)

    loads = [each for each in accesses if isinstance(each, Load)]
    own = set(map(row_of, loads))
    moved = filter(None, (ahead(load, across, rows) for load in loads))
    fresh = {row: load for load in moved if (row := row_of(load)) not in own}
    return list(fresh.values()) if len(fresh) <= _MOST_FETCHED_ROWS else []


def _without_column(index: Expr, along: int, across: int) -> Hashable:
    """What the neighbours in one row have in common. A flat index holds both a row and a column."""
    form = expanded_form(index)
    if Grid("index", along) not in factors_of(form):
        return frozenset(form.items())
    row = rows_away(form, Grid("index", across))
    return None if row is None else (row, frozenset(term for term in form.items() if term[0] != ONE))
