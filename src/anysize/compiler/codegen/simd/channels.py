"""Flat channels: a row of pixels runs as one row of elements, if the body treats every channel alike.

The element `a[y, x + 1, c]` of an RGB picture is `a[y, 1, 3 * x + c]`, so lanes need not gather or scatter.
"""

from collections.abc import Mapping
from dataclasses import replace

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.simd.affine import with_plain_indices
from anysize.compiler.codegen.simd.cost_model import is_atomic
from anysize.compiler.codegen.simd.live_ranges import split_live_ranges
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import Access, Body, Expr, Grid, Stmt, Var
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.compiler.ir.types import I32, I64
from anysize.plan.schedule import Schedule

_ELEMENT = Var("(flat) element", I64)


def with_flat_channels(body: Body, schedule: Schedule, maps: Mapping[str, AddressMap]) -> Body | None:
    """A body whose index along the row counts elements. None if it uses a pixel's or a channel's own."""
    if (
        len(schedule.channels) != 1
        or len(schedule.order) < 2
        or schedule.wide
        or schedule.owned
        or schedule.copies
    ):
        return None
    ((axis, count),) = schedule.channels
    pixel, channel = Grid("index", schedule.order[-1]), Grid("index", axis)

    def flattened(stmt: Stmt) -> list[Stmt]:
        if not (isinstance(stmt, Access) and stmt.array.space == "global") or is_atomic(stmt):
            return [stmt]
        where, index = maps[stmt.array.name], list(stmt.index)
        for own, stride, start in ((pixel, count, build.const(0)), (channel, 1, _ELEMENT)):
            axes = [k for k, expr in enumerate(index) if _is_shifted(expr, own)]
            if [(where.strides[k], where.pieces[k]) for k in axes] != [(stride, 1)]:
                return [stmt]
            index[axes[0]] = build.op("add_exact", start, _shift(index[axes[0]], own))
        return [replace(stmt, index=tuple(index))]

    body = split_live_ranges(body)
    body = drop_dead_code(walk.rewrite(with_plain_indices(body, Uniformity(body, pixel), True), flattened))
    if not {pixel, channel}.isdisjoint(walk.expressions(body)):
        return None
    return walk.replace_leaves(body, lambda leaf: pixel if leaf == _ELEMENT else leaf)


def _is_shifted(expr: Expr, own: Grid) -> bool:
    return linear_form(expr).get(own) == 1 and list(walk.subexpressions([expr])).count(own) == 1


def _shift(expr: Expr, own: Grid) -> Expr:
    """What is added to the item's own index. Its low 32 bits tell it, even if it was worked out without a sign."""
    rest = walk.substitute(expr, lambda leaf: build.const(0) if leaf == own else leaf)
    return build.cast(build.cast(rest, I32), I64)
