"""Hoisting to the host: integers that an index needs, and that come from the launch's scalars by way of floats.

A device may round `pow(2.0f, p)` as it likes, so the analysis cannot know `(int)pow(2.0f, p)` though it knows `p`.
Once the host computes that integer and passes it as a scalar, the analysis and the device have the same number.
"""

from dataclasses import replace

from anysize.compiler.analysis.steering import steering_variables
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import (
    Assign,
    Block,
    Body,
    Const,
    Expr,
    Extent,
    Grid,
    If,
    Op,
    Program,
    Stmt,
    Var,
)
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.compiler.ir.types import is_integer

# The most nodes in an expression that is followed through variables.
_LARGEST = 100

Formulas = dict[Expr, Expr]


def with_host_integers(program: Program) -> Program:
    if not any(map(_is_from_float, walk.expressions(program.body))):
        return program
    hoister = _Hoister(program)
    body = hoister.body(program.body, {})
    added = tuple((var, formula) for formula, var in hoister.derived.items())
    return (
        replace(program, body=drop_dead_code(body), derived=(*program.derived, *added)) if added else program
    )


def _is_from_float(expr: Expr) -> bool:
    return isinstance(expr, Op) and is_integer(expr.type) and expr.args[0].type.kind == "f"


class _Hoister:
    def __init__(self, program: Program) -> None:
        self.derived: dict[Expr, Var] = {}
        self._parameters = {*program.scalars, *(var for var, _ in program.derived)}
        self._steering = steering_variables(program.body)

    def body(self, body: Body, formulas: Formulas) -> Body:
        """`formulas` gives variables in terms of what the host knows."""
        return tuple([self._statement(stmt, formulas) for stmt in body])

    def _statement(self, stmt: Stmt, formulas: Formulas) -> Stmt:
        learnt = self._formula(stmt.value, formulas) if isinstance(stmt, Assign) else None
        if not isinstance(stmt, Assign) or stmt.target.name in self._steering:
            stmt = walk.with_operands(stmt, lambda expr: self._hoisted(expr, formulas))
        at_entry = dict(formulas) if isinstance(stmt, If | Block) else formulas
        for var in walk.assigned((stmt,)):
            formulas.pop(var, None)
        if learnt and isinstance(stmt, Assign):
            formulas[stmt.target] = learnt
        return walk.with_bodies(stmt, lambda part: self.body(part, dict(at_entry)))

    def _hoisted(self, expr: Expr, formulas: Formulas) -> Expr:
        if not isinstance(expr, Op):
            return expr
        if _is_from_float(expr) and (formula := self._formula(expr, formulas)):
            return self.derived.setdefault(formula, Var(f"host integer {len(self.derived)}", expr.type))
        return replace(expr, args=tuple(self._hoisted(arg, formulas) for arg in expr.args))

    def _formula(self, expr: Expr, formulas: Formulas) -> Expr | None:
        formula = walk.substitute(expr, lambda leaf: formulas.get(leaf, leaf))
        nodes = list(walk.subexpressions([formula]))
        return formula if len(nodes) <= _LARGEST and all(map(self._is_known, nodes)) else None

    def _is_known(self, node: Expr) -> bool:
        if isinstance(node, Grid):
            return node.what == "shape"
        if isinstance(node, Extent):
            return node.array.space == "global"
        return isinstance(node, Op | Const) or node in self._parameters
