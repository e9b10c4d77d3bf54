"""The remainders and the floored quotient of floats. These are exact, so they equal the general forms."""

import math
from collections.abc import Callable

from anysize.compiler.codegen.functions.expansions import Value, fma, where


def rem(x: Value, y: Value) -> Value:
    a, b = abs(x), abs(y)
    quotient = (a / b).op("trunc")
    rest = fma(quotient, -b, a)
    rest = where(rest < 0, rest + b, rest)  # the quotient was rounded up to a whole number
    return rest.op("copysign", x).only_if((quotient < 2.0**x.format.nmant) & (b < math.inf))


def _is_opposed(rest: Value, y: Value) -> Value:
    return rest.differs_from(0) & ((rest < 0) ^ (y < 0))


def mod(x: Value, y: Value) -> Value:
    rest = rem(x, y)
    return where(_is_opposed(rest, y), rest + y, rest.op("copysign", y))


def floordiv(x: Value, y: Value) -> Value:
    rest = rem(x, y)
    quotient = (x - rest) / y
    quotient = where(_is_opposed(rest, y), quotient - 1, quotient)
    floor = quotient.op("floor")
    nearest = where(quotient - floor > 0.5, floor + 1, floor)
    return where(quotient.equals(0), quotient.op("copysign", x / y), nearest)


def remainder(x: Value, y: Value) -> Value:
    """After the nearest whole quotient, which is even in a tie."""
    b = abs(y)
    rest = rem(abs(x), b + b)
    is_past_half = rest + rest > b
    rest = where(is_past_half, rest - b, rest)
    rest = where(is_past_half & (rest + rest >= b), rest - b, rest)
    return where(x.is_signed, -rest, rest).only_if(b < float(x.format.max) / 4)


FUNCTIONS: dict[str, Callable[..., Value]] = {f.__name__: f for f in (rem, mod, floordiv, remainder)}
