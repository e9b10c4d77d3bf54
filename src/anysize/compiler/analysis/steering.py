"""Which scalars a plan depends on. The others may change from launch to launch at no cost."""

from collections.abc import Iterator

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Assign, Body, Check, Expr, For, If, Op, Stmt, Var

_SECOND_OPERAND_STEERS = {"div", "rem", "floordiv", "mod", "shl", "shr"}


def steering_variables(body: Body) -> set[str]:
    """The variables that reach an index or a loop's bounds, and the integers that reach a branch or divide.

    Leaving one out costs precision, never soundness: the analysis then lets it have any value. So a float
    that only decides a branch, such as a threshold, is left out, and so is a seed.
    """
    placing: set[str] = set()
    deciding: set[str] = set()
    for stmt in walk.statements(body):
        if isinstance(stmt, If | Check):
            deciding.update(_integers(stmt.condition))
        elif isinstance(stmt, For):
            placing |= walk.variables(*walk.operands(stmt))
    for access in walk.accesses(body):
        placing |= walk.variables(*access.index, *access.array.shape)
    for expr in walk.expressions(body):
        if isinstance(expr, Op) and expr.name in _SECOND_OPERAND_STEERS:
            deciding.update(_integers(expr.args[1]))
    return walk.sources(body, placing, walk.arithmetic_inputs) | walk.sources(body, deciding, _integer_inputs)


def _integers(expr: Expr) -> Iterator[str]:
    if expr.type.kind != "f":
        if isinstance(expr, Var):
            yield expr.name
        elif isinstance(expr, Op):
            for arg in expr.args:
                yield from _integers(arg)


def _integer_inputs(stmt: Stmt) -> set[str]:
    return set(_integers(stmt.value)) if isinstance(stmt, Assign) else set()
