"""If-conversion: a short branch runs under its mask with no jump, which costs less than a mispredicted one."""

from anysize.compiler.codegen.addressing import position
from anysize.compiler.codegen.simd.expressions import is_native
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.codegen.statements import Context
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Assign, Body, Exit, If, Load, Op, Stmt

_MOST_OPERATIONS = 24


def may_if_convert(body: Body, lanes: Uniformity, context: Context) -> bool:
    def is_harmless(stmt: Stmt) -> bool:
        if isinstance(stmt, Load):  # such a load tests for itself that it lies in its window
            return stmt.array.space == "global" and lanes.step(position(stmt, context.maps)) == 1
        return isinstance(stmt, Assign | Exit | If)

    def cost(op: Op) -> int:
        if op.name in ("div_exact", "rem_exact"):  # it may trap
            return _MOST_OPERATIONS + 1
        if expansion := context.emit.expansion(op):
            return len(expansion.steps)
        return int(lanes.step(op) is None) if is_native(op) else _MOST_OPERATIONS + 1

    operations = (expr for expr in walk.expressions(body) if isinstance(expr, Op))
    return all(map(is_harmless, walk.statements(body))) and sum(map(cost, operations)) <= _MOST_OPERATIONS
