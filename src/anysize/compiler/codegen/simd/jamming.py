"""Jamming rows through their loops: one body for the items of several rows, which take each trip together.

What does not depend on the row is done once, such as the load of `b[k, j]` in a matrix product.
"""

from collections import Counter
from functools import partial

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Assign, Block, Body, Exit, Expr, For, Grid, If, Load, Stmt, Var
from anysize.compiler.ir.types import I32, I64


class Jammed:
    """The body must have no private arrays, and must assign each variable before it reads it.

    The rows start at the item's own, or with `is_whole` they are all of the axis.
    """

    def __init__(self, body: Body, axis: int, rows: int, is_whole: bool = False) -> None:
        self._index, self._rows, self._is_whole = Grid("index", axis), rows, is_whole
        self._assignments = Counter(map(walk.target, walk.statements(body)))
        self._written = {stmt.array for stmt in walk.accesses(body) if not isinstance(stmt, Load)}
        self._own = set(walk.assigned(body))  # the variables of which each row has its own
        self.shared_loads: list[Load] = []  # of the loops
        self.body = self._jammed(body, in_loop=False)

    def _jammed(self, body: Body, in_loop: bool) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            if not self._is_shared(stmt):
                result += [self._for_row(stmt, row) for row in range(self._rows)]
                continue
            self._own -= {walk.target(stmt)}
            if isinstance(stmt, Load) and in_loop:
                self.shared_loads.append(stmt)
            within = in_loop or isinstance(stmt, For)
            result.append(walk.with_bodies(stmt, partial(self._jammed, in_loop=within)))
        return tuple(result)

    def _is_shared(self, stmt: Stmt) -> bool:
        leaves = set(walk.subexpressions(walk.operands(stmt)))
        if self._index in leaves or not leaves.isdisjoint(self._own):
            return False
        if isinstance(stmt, Load) and stmt.array in self._written:
            return False
        is_once = self._assignments[walk.target(stmt)] == 1
        if isinstance(stmt, For | If):
            return (is_once or isinstance(stmt, If)) and not _has_exit(stmt)
        return isinstance(stmt, Assign | Load) and is_once

    def _for_row(self, stmt: Stmt, row: int) -> Stmt:
        def leaf(expr: Expr) -> Expr:
            if expr != self._index:
                return expr
            if self._is_whole:
                return build.const(row)
            return build.cast(build.op("add_exact", build.cast(expr, I32), build.const(row, I32)), I64)

        names = {var: Var(f"{var.name} (row {row})", var.type) for var in self._own}
        return walk.replace_leaves(walk.renamed((stmt,), names), leaf)[0]


def _has_exit(stmt: Stmt) -> bool:
    """To a block around it."""
    inner = list(walk.statements((stmt,)))
    labels = {each.label for each in inner if isinstance(each, Block)}
    return any(isinstance(each, Exit) and each.label not in labels for each in inner)
