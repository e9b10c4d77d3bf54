"""Accumulations: updates such as `sums[k] += x`, whose operands may be combined before they reach the element."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Body, Const, Expr, Op, Update, Var
from anysize.compiler.ir.types import LIMITS, Type

_COMMUTATIVE = ("add", "mul", "and", "or", "xor")
_EXTREMES = ("min", "max")


class Accumulation(NamedTuple):
    operation: str
    operand: Expr  # whose type may be wider than the element's

    def applied(self, old: Expr, operand: Expr) -> Expr:
        """The element's new value."""
        return build.cast(build.op(self.operation, build.cast(old, operand.type), operand), old.type)


def accumulation(update: Update) -> Accumulation | None:
    old, type = update.old, update.array.type
    value = _without_casts(update.value, type)
    if type.kind == "b" or not isinstance(value, Op) or len(value.args) != 2:
        return None
    name, (own, operand) = value.name.removesuffix("_exact"), value.args
    if name in _COMMUTATIVE and _without_casts(operand, type) == old:
        own, operand = operand, own
    if old.name in walk.variables(operand) or _without_casts(own, type) != old:
        return None
    if name == "sub":
        return Accumulation("add", build.op("neg", operand))
    is_known = name in _COMMUTATIVE or (name in _EXTREMES and own == old)
    return Accumulation(name, operand) if is_known else None


def _without_casts(expr: Expr, element: Type) -> Expr:
    """Those between floats, or between integers, that lose none of an element's bits."""

    def holds(type: Type) -> bool:
        return type.itemsize >= element.itemsize and type.kind in ("f" if element.kind == "f" else "iu")

    while isinstance(expr, Op) and expr.name == "cast" and holds(expr.type) and holds(expr.args[0].type):
        expr = expr.args[0]
    return expr


def neutral(operation: str, type: Type) -> Const:
    """The operand that changes nothing."""
    low, high = LIMITS.get(type, (-math.inf, math.inf))
    return build.const({"add": -0.0, "mul": 1, "and": -1, "min": high, "max": low}.get(operation, 0), type)


def blind_accumulations(body: Body) -> dict[Update, Accumulation]:
    """Those whose old value the kernel does not look at."""
    updates = [stmt for stmt in walk.accesses(body) if isinstance(stmt, Update)]
    if not updates:
        return {}
    reads = Counter(expr for expr in walk.expressions(body) if isinstance(expr, Var))
    for stmt in updates:
        reads.subtract(expr for expr in walk.subexpressions([stmt.value]) if expr == stmt.old)
    return {stmt: found for stmt in updates if not reads[stmt.old] and (found := accumulation(stmt))}


def accumulated_arrays(body: Body) -> dict[Array, str]:
    """The global arrays that the kernel touches only by atomic accumulations of one operation, with that."""
    blind = {stmt: found.operation for stmt, found in blind_accumulations(body).items() if stmt.atomic}
    operations: dict[Array, set[str | None]] = {stmt.array: set() for stmt in blind}
    for stmt in walk.accesses(body) if blind else ():
        if stmt.array in operations:
            operations[stmt.array].add(blind.get(stmt) if isinstance(stmt, Update) else None)
    return {
        array: operation
        for array, (operation, *others) in operations.items()
        if operation and not others and array.space == "global"
    }


def without_atomics(body: Body, names: Iterable[str]) -> Body:
    """With plain updates of the arrays of these names."""
    if not (plain := set(names)):
        return body
    return walk.rewrite(
        body,
        lambda s: [
            Update(s.old, s.array, s.index, s.value, False, s.at)
            if isinstance(s, Update) and s.array.name in plain
            else s
        ],
    )
