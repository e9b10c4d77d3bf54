"""Python's operators on real scalars. Operators are named as they are written: "+", "//", "<="."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from anysize.compiler.frontend.python.conversions import (
    convert,
    is_negative,
    pinned,
    residue,
    scalar,
    select,
    stored_type,
)
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    NO_RESIDUE,
    WEAK,
    Kind,
    Scalar,
    constant_of,
    kind_of,
    number,
    widest,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const, Expr
from anysize.compiler.ir.types import BOOL, F64, I64, U64, Type, is_float

_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "%": "mod"}
_BITWISE = {"&": "and", "|": "or", "^": "xor"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_ON_LITERALS: dict[str, Callable[[int, int], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "<<": operator.lshift, ">>": operator.rshift, "**": operator.pow,
}  # fmt: skip
_MAX_LITERAL_BITS = 2048
_USUAL_EXPONENTS = (2, 0.5, 1, 3, 4, -1, 5, 6, 7, 8)


def float_kind(emit: Emitter, operands: Sequence[Scalar]) -> Kind:
    """The precision of a float operation."""
    kind = widest([WEAK, *map(kind_of, operands)])
    if kind.weak and not all(operand.weak or emit.on_host(operand.expr) for operand in operands):
        return emit.default_kind
    return kind


def float_op(emit: Emitter, name: str, *operands: Scalar) -> Scalar:
    """A float row of the IR's built-ins, on operands of any real type."""
    kind = float_kind(emit, operands)
    if kind.weak and all(emit.on_host(operand.expr) for operand in operands):
        result = emit.host(build.op(name, *(convert(emit, operand, F64) for operand in operands)))
    else:
        result = emit.op(name, *(convert(emit, operand, stored_type(emit, kind)) for operand in operands))
    return Scalar(result, weak=kind.weak and result.type != BOOL)


def integer_op(emit: Emitter, name: str, *operands: Scalar) -> Scalar:
    type = _integer_type(operands)
    return Scalar(emit.op(name, *(build.cast(operand.expr, type) for operand in operands)))


def _integer_type(operands: Sequence[Scalar]) -> Type:
    return U64 if any(operand.type == U64 for operand in operands) else I64


def any_float(*operands: Scalar) -> bool:
    return any(is_float(operand.type) for operand in operands)


def binary(emit: Emitter, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    if (folded := _fold_literals(symbol, a.literal, b.literal)) is not None:
        return number(folded)
    if symbol == "**":
        return _power(emit, a, b)
    if symbol in ("+", "-") and not a.residue == b.residue == NO_RESIDUE and float_kind(emit, (a, b)).weak:
        return _with_residues(emit, _ARITHMETIC[symbol], a, b)
    if symbol == "/" and emit.default_kind.weak and not any_float(a, b):
        return _divide_integers(emit, a, b)
    if symbol == "/" or (symbol in _ARITHMETIC and any_float(a, b)):
        return float_op(emit, _ARITHMETIC[symbol], a, b)
    _require_integers(emit, symbol, a, b)
    if symbol in _BITWISE:
        if a.type == b.type == BOOL:
            return Scalar(emit.op(_BITWISE[symbol], a.expr, b.expr))
        return integer_op(emit, _BITWISE[symbol], a, b)
    if symbol in ("+", "-", "*"):
        return integer_op(emit, _ARITHMETIC[symbol], a, b)
    _require_64_bits(emit, a, b)
    b = pinned(emit, b)
    if symbol in ("<<", ">>"):
        return _shift(emit, symbol, a, b)
    nonzero = integer_op(emit, "ne", b, number(0)).expr
    emit.check(nonzero, ZeroDivisionError, "integer division or modulo by zero")
    return integer_op(emit, _ARITHMETIC[symbol], a, b)


def _divide_integers(emit: Emitter, a: Scalar, b: Scalar) -> Scalar:
    """Python rounds only the quotient. So where the dividend rounds, what is left over is divided too."""
    if residue(emit, a, F64) == NO_RESIDUE:
        return float_op(emit, "div", a, b)
    a, b = pinned(emit, a), pinned(emit, b)
    top, bottom, lost = convert(emit, a, F64), convert(emit, b, F64), residue(emit, a, F64)
    # One tree, which folds to the plain quotient wherever analysis proves the dividend small.
    quotient = build.op("div", top, bottom)
    minus = build.op("neg", quotient)
    left = build.op("add", build.op("fma", minus, bottom, top), build.cast(lost, F64))
    left = build.op("fma", minus, build.cast(residue(emit, b, F64), F64), left)
    corrected = build.op("add", quotient, build.op("div", left, bottom))
    is_small = build.op("lt", build.op("abs", top), Const(2.0**53, F64))
    is_plain = build.op("or", is_small, build.op("eq", bottom, Const(0.0, F64)))
    result = build.op("select", is_plain, quotient, corrected)
    if emit.on_host(result):
        return Scalar(emit.host(result), weak=True)
    return Scalar(emit.pin(result), weak=True)


def _with_residues(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """So the difference of a greatest and a least int64 is exact, though each began as an infinity."""
    lost = Scalar(emit.pin(emit.op(name, residue(emit, a, F64), residue(emit, b, F64))))
    rounded = pinned(emit, float_op(emit, name, a, b))
    is_exact = emit.op("eq", lost.expr, NO_RESIDUE)
    result = emit.op("select", is_exact, rounded.expr, float_op(emit, "add", rounded, lost).expr)
    return Scalar(emit.host(result) if emit.on_host(result) else result, weak=True)


def _fold_literals(symbol: str, a: int | None, b: int | None) -> int | None:
    """Literals combine exactly, as in Python's own compiler, so that `x / 2**64` divides by no zero."""
    if a is None or b is None or symbol == "/" or (symbol in ("//", "%") and b == 0):
        return None
    if symbol in ("<<", ">>", "**") and not 0 <= b <= _MAX_LITERAL_BITS:
        return None
    if a.bit_length() * (b if symbol == "**" else 1) > 2 * _MAX_LITERAL_BITS:
        return None
    return int(_ON_LITERALS[symbol](a, b))


def _require_integers(emit: Emitter, symbol: str, *operands: Scalar) -> None:
    if any_float(*operands):
        raise emit.refuse(
            f"{symbol} works on integers, not on floats",
            "Convert with int(). A variable is a float if any path to here gives it a float.",
        )


def _require_64_bits(emit: Emitter, *operands: Scalar) -> None:
    """For operations whose answer would change if an operand were wrapped first."""
    if any(operand.oversized for operand in operands):
        raise emit.refuse(
            "this constant does not fit in 64 bits, which is the width of a kernel's integers",
            "Write it as a float. To keep the low 64 bits of a value, use az.uint64().",
        )


def _shift(emit: Emitter, symbol: str, value: Scalar, count: Scalar) -> Scalar:
    emit.check(emit.op("not", is_negative(emit, count)), ValueError, "negative shift count")
    type = _integer_type((value, count))
    bits, by = build.cast(value.expr, type), build.cast(count.expr, type)
    if symbol == ">>" and type == I64:
        return Scalar(emit.op("shr", bits, emit.op("min", by, Const(63, type))))
    shifted = emit.op("shl" if symbol == "<<" else "shr", bits, by)
    return Scalar(emit.op("select", emit.op("le", by, Const(63, type)), shifted, Const(0, type)))


def _power(emit: Emitter, base: Scalar, exponent: Scalar) -> Scalar:
    known = constant_of(exponent)
    if any_float(base, exponent) or (known is not None and known < 0):
        return float_power(emit, base, exponent)
    _require_64_bits(emit, exponent)
    if known == 2 and exponent.type == I64:
        base = pinned(emit, base)
        return integer_op(emit, "mul", base, base)
    exponent = pinned(emit, exponent)
    message = "an integer cannot be raised to a negative integer power; make the base a float"
    emit.check(emit.op("not", is_negative(emit, exponent)), ValueError, message)
    return integer_op(emit, "ipow", base, exponent)


def float_power(emit: Emitter, base: Scalar, exponent: Scalar) -> Scalar:
    """A device's pow() is slow, and its last bit differs between devices, so the usual exponents do without it."""
    kind, known = float_kind(emit, (base, exponent)), constant_of(exponent)
    is_usual = emit.is_uniform(exponent.expr) if known is None else known in _USUAL_EXPONENTS
    if not is_usual or (kind.weak and emit.on_host(base.expr)):
        return float_op(emit, "pow", base, exponent)
    x, p = (emit.pin(convert(emit, each, stored_type(emit, kind))) for each in (base, exponent))
    if known is not None:
        return Scalar(_usual_power(x, known), kind.weak)
    # One tree, so that only the chosen operand is computed.
    result = build.op("pow", x, p)
    for usual in reversed(_USUAL_EXPONENTS):
        result = build.op(
            "select", build.op("eq", p, build.const(usual, p.type)), _usual_power(x, usual), result
        )
    return Scalar(emit.pin(result), kind.weak)


def _usual_power(x: Expr, exponent: float) -> Expr:
    if exponent == 0.5:
        # Unlike sqrt, pow gives +0 for -0 and +inf for -inf.
        at_minus_infinity = build.op("eq", x, Const(-math.inf, x.type))
        return build.op(
            "select", at_minus_infinity, Const(math.inf, x.type), build.op("abs", build.op("sqrt", x))
        )
    if abs(exponent) == 1:
        return x if exponent > 0 else build.op("div", Const(1.0, x.type), x)
    half = _usual_power(x, exponent // 2)
    square = build.op("mul", half, half)
    return build.op("mul", square, x) if exponent % 2 else square


def unary(emit: Emitter, symbol: str, value: Scalar) -> Scalar:
    if value.literal is not None:
        return number({"+": value.literal, "-": -value.literal, "~": ~value.literal}[symbol])
    if symbol == "+":
        return Scalar(build.cast(value.expr, I64)) if value.type == BOOL else value
    if symbol == "-" and any_float(value):
        return replace(float_op(emit, "neg", value), residue=build.op("neg", value.residue))
    if symbol == "-":
        return integer_op(emit, "neg", value)
    _require_integers(emit, symbol, value)
    if value.type == BOOL:
        raise emit.refuse("~ of a bool is -1 or -2 in Python, but its opposite in NumPy", "Write `not`.")
    return integer_op(emit, "not", value)


def compare(emit: Emitter, symbol: str, a: Scalar, b: Scalar) -> Expr:
    name = _COMPARISONS[symbol]
    if a.literal is not None and b.literal is not None:
        return Const(getattr(operator, name)(a.literal, b.literal), BOOL)
    for left, right, test in ((a, b, name), (b, a, _MIRRORED[name])):
        is_for_host = right.weak and right.type == F64 and emit.is_uniform(right.expr, groups=False)
        if left.type == I64 and is_for_host and right.residue == NO_RESIDUE and not emit.on_host(left.expr):
            return _compare_with_host_float(emit, test, left.expr, right.expr)
    if any_float(a, b):
        return _compare_floats(emit, name, a, b)
    _require_64_bits(emit, a, b)
    if (a.type, b.type) == (U64, I64):
        a, b, name = b, a, _MIRRORED[name]
    if (a.type, b.type) != (I64, U64):
        return integer_op(emit, name, a, b).expr
    a = pinned(emit, a)
    negative, as_unsigned = is_negative(emit, a), integer_op(emit, name, a, b).expr
    if name in ("lt", "le", "ne"):
        return emit.op("or", negative, as_unsigned)
    return emit.op("and", emit.op("not", negative), as_unsigned)


def _residues(emit: Emitter, a: Scalar, b: Scalar) -> list[Expr]:
    """What each loses on its way to their common float. As in NumPy, a typed float rounds a Python int."""
    kind = float_kind(emit, (a, b))
    return [
        residue(emit, x, kind.type) if kind.weak or not emit.is_uniform(x.expr) else NO_RESIDUE
        for x in (a, b)
    ]


def _compare_floats(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Expr:
    """Where an integer rounds to the float that it is compared with, what it lost decides."""
    if _residues(emit, a, b) == [NO_RESIDUE] * 2:
        return float_op(emit, name, a, b).expr
    a, b = pinned(emit, a), pinned(emit, b)
    rounded, tie = float_op(emit, name, a, b).expr, float_op(emit, "eq", a, b).expr
    exact = emit.op(name, *_residues(emit, a, b))
    if name in ("lt", "gt", "ne"):
        return emit.op("or", rounded, emit.op("and", tie, exact))
    return emit.op("and", rounded, emit.op("or", emit.op("not", tie), exact))


def _compare_with_host_float(emit: Emitter, name: str, integer: Expr, bound: Expr) -> Expr:
    """`i < 2.5` is `i < 3`, which is exact for any `i`, and needs no float on the device."""
    rounded = build.op("ceil" if name in ("lt", "ge") else "floor", bound)
    usable = build.all_of(
        build.op("ge", bound, Const(-(2.0**63), F64)),
        build.op("lt", bound, Const(2.0**63, F64)),
        build.op("eq", rounded, bound) if name in ("eq", "ne") else build.TRUE,
    )
    as_integers = emit.op(name, integer, emit.host(build.cast(rounded, I64)))
    # Otherwise every integer gives the same answer, so zero can stand for it.
    regardless = build.all_of(build.op("not", usable), build.op(name, Const(0.0, F64), bound))
    return emit.op("or", emit.op("and", emit.host(usable), as_integers), emit.host(regardless))


def nan_spreading_extreme(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """NumPy's `minimum` or `maximum`."""
    b = pinned(emit, b)
    result = extreme(emit, name, a, b)  # NaN already, if `a` is
    return scalar(emit, select(emit, float_op(emit, "isnan", b).expr, b, result)) if any_float(b) else result


def extreme(emit: Emitter, name: str, a: Scalar, b: Scalar) -> Scalar:
    """Python's `min` or `max` of two."""
    if any_float(a, b):
        if not float_kind(emit, (a, b)).weak or _residues(emit, a, b) == [NO_RESIDUE] * 2:
            return float_op(emit, name, a, b)
        a, b = pinned(emit, a), pinned(emit, b)
        is_second = _compare_floats(emit, "lt" if name == "min" else "gt", b, a)
        return replace(
            float_op(emit, name, a, b), residue=emit.op("select", is_second, *_residues(emit, b, a))
        )
    _require_64_bits(emit, a, b)
    if a.type == b.type:
        return Scalar(emit.op(name, a.expr, b.expr))
    if {a.type, b.type} != {I64, U64}:
        return integer_op(emit, name, a, b)
    signed, unsigned = (a.expr, b.expr) if a.type == I64 else (b.expr, a.expr)
    if name == "max":
        return Scalar(emit.op("max", build.cast(emit.op("max", signed, build.const(0)), U64), unsigned))
    if isinstance(signed, Const) and signed.value >= 0:
        return integer_op(emit, "min", a, b)
    # The smaller one may be negative, and always fits an int64.
    capped = build.cast(emit.op("min", unsigned, Const(2**63 - 1, U64)), I64)
    return Scalar(emit.op("min", signed, capped))
