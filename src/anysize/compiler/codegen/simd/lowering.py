"""Lowering: the operations for which a scalar calls a helper, as branch-free steps that a vector can take."""

from collections.abc import Callable
from functools import cache

import numpy as np

from anysize.compiler.codegen.functions.expansions import Expansion, Value, trace, where
from anysize.compiler.ir.types import F32, F64, I32, LIMITS, Type, is_integer, unsigned


@cache
def lowered(name: str, result: Type, *operands: Type) -> Expansion | None:
    function = _conversion(operands[0], result) if name == "cast" else _compound(name, operands[0])
    return trace(function, *operands) if function else None


def _compound(name: str, type: Type) -> Callable[..., Value] | None:
    if type.kind == "f" and name in _OF_FLOATS:
        return _OF_FLOATS[name]
    if name == "mul_hi" and type.itemsize <= 4:
        return _high_product
    if name == "abs":
        # Two instructions, where LLVM 14 makes three of a test of the sign.
        return lambda a: a.op("max", -a) if type.kind == "i" else a
    if name in _OF_INTEGERS and is_integer(type):
        return _OF_INTEGERS[name]
    if name == "mod" and type.kind == "i":
        return _wrap
    return _OF_ANY.get(name)


def _high_product(a: Value, b: Value) -> Value:
    wide = np.dtype(f"{a.type.kind}8")
    return (a.op("cast", type=wide) * b.op("cast", type=wide) >> 8 * a.type.itemsize).op("cast", type=a.type)


def _with_sign(a: Value, sign: Value | int) -> Value:
    top = 1 << 8 * a.type.itemsize - 1
    return ((a.bits & top - 1) | (a.bits.like(sign) & top)).op("bitcast", type=a.type)


def _is_within(a: Value, length: Value) -> Value:
    return (a >= 0) & (a < length)


def _wrap(a: Value, length: Value) -> Value:
    wrapped = where(a < 0, a + length, where(a < length, a, a - length))
    return wrapped.only_if(_is_within(wrapped, length))


def _reflect(a: Value, length: Value) -> Value:
    a = where(a < 0, ~a, a)
    folded = where(a < length, a, length - 1 - (a - length))
    return folded.only_if(_is_within(folded, length) & (length > 0))


def _mirror(a: Value, length: Value) -> Value:
    a = abs(a)
    folded = where(a < length, a, length - 2 - (a - length))
    return folded.only_if(_is_within(folded, length) & (a >= 0) & (length > 0))


def _small_power(a: Value, exponent: Value) -> Value:
    result = a.like(1)
    for bit in (1, 2, 4, 8):
        result, a = where((exponent & bit).differs_from(0), result * a, result), a * a
    return result.only_if((exponent >> 4).equals(0))


def _set_bits(a: Value) -> Value:
    """Each step adds the counts of neighbouring fields, which are twice as wide as those before."""
    counts, size = a.op("cast", type=unsigned(a.type)), 8 * a.type.itemsize
    for width in (1 << k for k in range(size.bit_length() - 1)):
        fields = (2**size - 1) // (2**width + 1)
        counts = (counts & fields) + (counts >> width & fields)
    return counts.op("cast", type=a.type)


def _leading_zeros(a: Value) -> Value:
    filled = a.op("cast", type=unsigned(a.type))
    for k in range((8 * a.type.itemsize).bit_length() - 1):
        filled |= filled >> (1 << k)
    return _set_bits(~filled).op("cast", type=a.type)


def _times_power_of_two(a: Value, n: Value) -> Value:
    most = a.format.maxexp - 2
    bits = (n.op("cast", type=unsigned(a.type)) << a.format.nmant) + a.like(1).bits
    return (a * bits.op("bitcast", type=a.type)).only_if((n >= -most) & (n <= most))


def _next_after(a: Value, b: Value) -> Value:
    moved = where((a < b) ^ (a < 0), a.bits + 1, a.bits - 1).op("bitcast", type=a.type)
    moved = where(a.equals(0), _with_sign(a.like(float(a.format.smallest_subnormal)), b.bits), moved)
    return where(a.equals(b), b, where((a < b) | (a > b), moved, a + b))


def _exponent(a: Value) -> Value:
    field = (abs(a).bits >> a.format.nmant).op("cast", type=I32) - (a.format.maxexp - 1)
    return where(a.equals(0), -np.inf, field.op("cast", type=a.type)).only_if(
        a.equals(0) | ((abs(a) >= float(a.format.tiny)) & (abs(a) < np.inf))
    )


def _half_away(a: Value) -> Value:
    whole = a.op("trunc")
    return where(abs(a - whole) >= 0.5, whole + _with_sign(a.like(1), a.bits), whole)


_OF_INTEGERS: dict[str, Callable[..., Value]] = {
    "ipow": _small_power,
    "popcount": _set_bits,
    "clz": _leading_zeros,
}
_OF_FLOATS: dict[str, Callable[..., Value]] = {
    "abs": lambda a: _with_sign(a, 0),
    "copysign": lambda a, b: _with_sign(a, b.bits),
    "fmin": lambda a, b: where((b < a) | a.differs_from(a), b, a),
    "fmax": lambda a, b: where((b > a) | a.differs_from(a), b, a),
    "ldexp": _times_power_of_two,
    "nextafter": _next_after,
    "logb": _exponent,
    "round": _half_away,
    "isnan": lambda a: a.differs_from(a),
    "isinf": lambda a: abs(a).equals(np.inf),
    "isfinite": lambda a: abs(a) < np.inf,
}
_OF_ANY: dict[str, Callable[..., Value]] = {
    "min": lambda a, b: where(b < a, b, a),
    "max": lambda a, b: where(b > a, b, a),
    "from_end": lambda a, length: where(a < 0, a + length, a),
    "reflect": _reflect,
    "mirror": _mirror,
}


def _conversion(source: Type, type: Type) -> Callable[[Value], Value] | None:
    """AVX2 converts only between floats and 32-bit integers, which is enough for most values."""
    if source in (F32, F64) and is_integer(type):
        return lambda a: _to_integer(a, type)
    if is_integer(source) and source.itemsize == 8 and type.kind == "f":
        return lambda a: _to_float(a, type)
    return None


def _to_integer(a: Value, type: Type) -> Value:
    least, most = LIMITS[type]
    if type.itemsize < 4:
        inside = where(a.differs_from(a), 0, a.op("max", least).op("min", most))
    else:
        a = a if least else a.op("max", 0)
        inside = where(abs(a) < 2.0**31, a, a.like(0)).only_if(~(abs(a) >= 2.0**31))
    return inside.op("cast", type=I32).op("cast", type=type)


def _to_float(a: Value, type: Type) -> Value:
    low = a.op("cast", type=I32)
    fits = low.op("cast", type=a.type).equals(a) if a.type.kind == "i" else a < 2**31
    return low.op("cast", type=type).only_if(fits)
