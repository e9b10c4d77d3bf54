"""Small questions about a body, which the cooperative schedules ask."""

from collections.abc import Callable, Mapping, Set

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import (
    Array,
    Body,
    Check,
    Const,
    Expr,
    For,
    Load,
    Op,
    Stmt,
)


def mentions(roots: tuple[Expr, ...], leaves: Set[Expr]) -> bool:
    return not leaves.isdisjoint(walk.subexpressions(roots))


def plain_variables(body: Body) -> set[Expr]:
    """Those that it assigns, but for the loops' counters."""
    return {var for stmt in walk.statements(body) if not isinstance(stmt, For) and (var := walk.target(stmt))}


def written_arrays(body: Body) -> set[Array]:
    return {stmt.array for stmt in walk.accesses(body) if not isinstance(stmt, Load)}


def checks_in(body: Body) -> list[Check]:
    return [stmt for stmt in walk.statements(body) if isinstance(stmt, Check)]


def may_leave(body: Body) -> bool:
    """Whether an item may stop before the body's end."""
    return walk.may_jump_out(body) or bool(checks_in(body))


def replacing(values: Mapping[Expr, Expr]) -> Callable[[Expr], Expr]:
    return lambda leaf: values.get(leaf, leaf)


def may_trap(stmt: Stmt) -> bool:
    """Whether it divides by what was proven not to be zero, which holds only for the values of a real item."""
    return any(
        isinstance(expr, Op)
        and expr.name in ("div_exact", "rem_exact")
        and not isinstance(expr.args[1], Const)
        for expr in walk.expressions((stmt,))
    )
