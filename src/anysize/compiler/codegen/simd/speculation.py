"""Speculative narrowing: a float that becomes an integer is assumed to fit 32 bits, as an index nearly always does.

Analysis then narrows all that is computed from it. Where the assumption fails, nothing has been written yet, and
the rest of the strip runs the general body.
"""

from dataclasses import replace

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Block, Body, Check, Expr, If, Load, Op, Stmt, Update
from anysize.compiler.ir.types import I32, I64


class SpeculationFailed(Exception):
    """Marks the checks that end lockstep. It is never raised."""


def with_speculation(body: Body) -> Body | None:
    """None if there is nothing to narrow before the body's first write."""
    if not any(map(_is_wide_conversion, walk.expressions(body))):
        return None
    speculative = _until_written(body)
    speculates = any(
        isinstance(s, Check) and s.error is SpeculationFailed for s in walk.statements(speculative)
    )
    return speculative if speculates else None


def _until_written(body: Body) -> Body:
    writes = (
        k for k, stmt in enumerate(body) if any(not isinstance(s, Load) for s in walk.accesses((stmt,)))
    )
    first = next(writes, None)
    if first is None:
        return walk.rewrite(body, _speculated)
    stmt = body[first]
    # In lockstep a second branch runs after the first has written, as a loop's second trip does.
    if isinstance(stmt, If):
        stmt = replace(stmt, then=_until_written(stmt.then))
    elif isinstance(stmt, Block):
        stmt = replace(stmt, body=_until_written(stmt.body))
    return (*walk.rewrite(body[:first], _speculated), *_speculated(stmt), *body[first + 1 :])


def _is_wide_conversion(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name == "cast" and expr.type == I64 and expr.args[0].type.kind == "f"


def _speculated(stmt: Stmt) -> list[Stmt]:
    checks: list[Stmt] = []

    def narrowed(expr: Expr) -> Expr:
        if not isinstance(expr, Op):
            return expr
        args = [narrowed(arg) for arg in expr.args]
        if not _is_wide_conversion(expr) or (
            isinstance(stmt, Update) and stmt.old.name in walk.variables(expr)
        ):
            return build.op(expr.name, *args, type=expr.type)
        is_large = build.op("ge", build.op("abs", args[0]), build.const(2**31, args[0].type))
        checks.append(Check(build.op("not", is_large), SpeculationFailed, "", (), stmt.at))
        return build.cast(build.cast(args[0], I32), I64)

    changed = walk.with_operands(stmt, narrowed)
    return [*checks, changed]
