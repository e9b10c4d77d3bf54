"""Float64 in integer arithmetic, with which the ops and expressions run on a device that has no float64.

The results have the bits that hardware gives. A user's own kernel is refused instead, since its author can choose
float32, which is many times faster there.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np

from anysize.compiler.codegen.expressions import C_TYPES, FP64, Expressions, literal
from anysize.compiler.codegen.functions import expansion_for
from anysize.compiler.codegen.functions.expansions import Expansion
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const, Expr, Op, Program, Var
from anysize.compiler.ir.types import BOOL, F32, F64, I32, I64, LIMITS, U64, Type

SOFTWARE_FP64 = "float64 in software"  # among a source's needs

_PACKAGE = Path(__file__).parents[2]
# Their expansions leave huge operands to the driver: angles past 2**40, and powers within a factor of 4 of overflow.
_PARTIAL = ("sin", "cos", "tan", "expm1", "sinh", "cosh")


def may_emulate(program: Program) -> bool:
    """Whether anysize wrote it: as a kernel of its own, or straight in the IR, which leaves no line of source."""
    return program.isolated and (not program.at.text or Path(program.at.file).is_relative_to(_PACKAGE))


@cache
def definitions() -> str:
    return Path(__file__).with_suffix(".cl").read_text(encoding="ascii")


@cache
def _defined() -> frozenset[str]:
    return frozenset(re.findall(r"^static \w+ az_soft_(\w+)", definitions(), re.MULTILINE))


class SoftwareExpressions(Expressions):
    """An operation that has no form in integers leaves the need for float64 standing."""

    def type(self, type: Type) -> str:
        return C_TYPES[type]

    def __call__(self, expr: Expr) -> str:
        if isinstance(expr, Const) and expr.type == F64:
            return literal(int(np.float64(expr.value).view(U64)), U64)
        return super().__call__(expr)

    def expansion(self, op: Op) -> Expansion | None:
        if op.args[0].type != F64:
            return super().expansion(op)
        found = None if op.name in _defined() else expansion_for(op.name, F64)
        return found if found and (found.ordinary == build.TRUE or op.name in _PARTIAL) else None

    def _general(self, op: Op, args: list[str]) -> str:
        name, operand = op.name, op.args[0].type
        if F64 not in (operand, op.type) or name == "select":
            return super()._general(op, args)
        if name == "cast" and operand == I32:
            return _converted(self._cast(args[0], I32, I64), I64, op.type)
        if name == "cast":
            return _converted(args[0], operand, op.type)
        if name == "bitcast":
            return f"as_{C_TYPES[U64 if op.type == F64 else op.type]}({args[0]})"
        if name in _PARTIAL:
            return self._for_huge(name, args[0])
        if name not in _defined():
            self.needs.add(FP64)
        return f"az_soft_{name}({', '.join(args)})"

    def _for_huge(self, name: str, a: str) -> str:
        """No angle is known so far out. A power is the square of that of half the operand, which is in range."""
        if name in ("sin", "cos", "tan"):
            return "AZ_NAN"
        x = Var(a, F64)
        root = build.op("exp", build.op("mul", build.op("abs", x), build.const(0.5, F64)))
        factor = build.op("mul", root, build.const(1.0 if name == "expm1" else 0.5, F64))
        power = build.op("mul", factor, root)
        return self.spelled(build.op("copysign", power, x) if name == "sinh" else power)


def _converted(value: str, source: Type, type: Type) -> str:
    if source == type:
        return value
    if type == BOOL:
        return f"(!az_is_zero({value}))"
    if type == F32:
        return f"az_soft_to_float({value})"
    if type == F64:
        return f"az_soft_from_{'float' if source == F32 else _signedness(source)}({value})"
    return f"(({C_TYPES[type]})az_soft_to_{_signedness(type)}({value}, {LIMITS[type][1]}ul))"


def _signedness(type: Type) -> str:
    return "signed" if type.kind == "i" else "unsigned"
