"""Leaving the work item out of a check's message, where mentioning its index would slow a long launch.

A check that names no item can be made once for all the lanes or rows that share it, and lets short rows run as one.
"""

import math
from dataclasses import replace

from anysize.compiler.ir import walk
from anysize.compiler.ir.faults import without_item
from anysize.compiler.ir.nodes import Body, Check, Expr, Grid, Loop, Stmt, Update
from anysize.compiler.passes.binding import Binding

_LONG_LAUNCH, _SHORT_ROW = 2**16, 32


def without_costly_names(binding: Binding) -> Binding:
    body, grid = binding.program.body, binding.grid
    checks = [stmt for stmt in walk.statements(body) if isinstance(stmt, Check) and stmt.item_rank]
    if not checks or math.prod(grid) < _LONG_LAUNCH:
        return binding
    own = _own_variables(body)
    has_short_rows = len(grid) > 1 and grid[-1] < _SHORT_ROW
    costly: set[Stmt] = {
        check
        for check in checks
        if has_short_rows or not (_has_index(check.condition) or own & walk.variables(check.condition))
    }
    if not costly:
        return binding
    changed = walk.rewrite(body, lambda s: [without_item(s) if isinstance(s, Check) and s in costly else s])
    return replace(binding, program=replace(binding.program, body=changed))


def _has_index(*exprs: Expr) -> bool:
    return any(isinstance(each, Grid) and "index" in each.what for each in walk.subexpressions(exprs))


def _own_variables(body: Body) -> set[str]:
    """Those that may well differ between items."""
    statements = list(walk.statements(body))
    own = {var.name for stmt in statements if isinstance(stmt, Loop) for var in walk.assigned(stmt.body)}
    count = -1
    while count != (count := len(own)):
        for stmt in statements:
            given = walk.operands(stmt)
            if (var := walk.target(stmt)) and (
                isinstance(stmt, Update) or _has_index(*given) or own & walk.variables(*given)
            ):
                own.add(var.name)
    return own
