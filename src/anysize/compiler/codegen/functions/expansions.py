"""Expansions: a function as straight-line steps of the IR, recorded from arithmetic in Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Expr, Var
from anysize.compiler.ir.types import Type, unsigned

Operand: TypeAlias = "Value | float | Decimal"


@dataclass(slots=True)
class Expansion:
    parameters: tuple[Var, ...]
    steps: dict[Var, Expr] = field(default_factory=dict)
    result: Expr = build.FALSE
    # Where this is false the steps do not serve, and the general, slow form of the operation answers.
    ordinary: Expr = build.TRUE


def trace(function: Callable[..., Value], *types: Type) -> Expansion:
    expansion = Expansion(tuple(Var(name, type) for name, type in zip("abc", types, strict=False)))
    expansion.result = function(*(Value(var, expansion) for var in expansion.parameters)).expr
    return expansion


def _binary(name: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.like(b).op(name, a) if swapped else a.op(name, b)


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    expr: Expr
    expansion: Expansion

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swapped=True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("shr")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    equals, differs_from = _binary("eq"), _binary("ne")

    def __neg__(self) -> Value:
        return self.op("neg")

    def __invert__(self) -> Value:
        return self.op("not")

    def __abs__(self) -> Value:
        return self.op("abs")

    @property
    def type(self) -> Type:
        return self.expr.type

    @property
    def format(self) -> np.finfo:
        return np.finfo(self.type)

    @property
    def bits(self) -> Value:
        return self.op("bitcast", type=unsigned(self.type))

    @property
    def is_signed(self) -> Value:
        """True of -0.0 too."""
        return self.op("bitcast", type=np.dtype(f"i{self.type.itemsize}")) < 0

    def by_type(self, single: int, double: int) -> int:
        return single if self.type.itemsize == 4 else double

    def like(self, other: Operand) -> Value:
        """A number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        return Value(
            build.const(float(other) if self.type.kind == "f" else int(other), self.type), self.expansion
        )

    def op(self, name: str, *others: Operand, type: Type | None = None) -> Value:
        expr = build.op(name, self.expr, *(self.like(other).expr for other in others), type=type)
        step = Var(f"t{len(self.expansion.steps)}", expr.type)
        self.expansion.steps[step] = expr
        return Value(step, self.expansion)

    def only_if(self, ordinary: Value) -> Value:
        """This value, as the function's result for the operands of which `ordinary` is true."""
        self.expansion.ordinary = build.all_of(self.expansion.ordinary, ordinary.expr)
        return self


def fma(a: Value, b: Operand, c: Operand) -> Value:
    return a.op("fma", b, c)


def where(condition: Value, if_true: Operand, if_false: Value) -> Value:
    return condition.op("select", if_false.like(if_true), if_false)


def nearest_whole(x: Value, factor: Operand) -> tuple[Value, Value]:
    """The whole number nearest to a small product: as a float, and in the low bits of an unsigned integer."""
    shift = 1.5 * 2.0**x.format.nmant  # adding this pushes the fraction out
    shifted = fma(x, factor, shift)
    return shifted - shift, shifted.bits
