"""Half-precision numbers as 16 bits of storage, converted without any help from the device."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from anysize.compiler.frontend.c.numbers import calc, choose, convert, reinterpret, signed
from anysize.compiler.ir.build import FALSE, TRUE, cast, const, op
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import F32, I32, U16, U32

# Puts a value in a variable.
Hold: TypeAlias = Callable[[Expr], Expr]

_HALF_INFINITY = 0x7C00


def from_half(hold: Hold, half: Expr) -> Expr:
    bits = hold(convert(half, U32))
    magnitude = hold(calc("and", bits, 0x7FFF))
    # From a bias of 15 to one of 127; twice that takes infinity and NaN to the top exponent.
    rebias = choose(calc("ge", magnitude, _HALF_INFINITY), const(224 << 23, U32), const(112 << 23, U32))
    normal = op("add", calc("shl", magnitude, 13), rebias)
    subnormal = reinterpret(calc("mul", cast(magnitude, F32), 2.0**-24), U32)
    unsigned = hold(choose(calc("lt", magnitude, 0x400), subnormal, normal))
    return reinterpret(op("or", unsigned, calc("shl", calc("and", bits, 0x8000), 16)), F32)


def to_half(hold: Hold, value: Expr, mode: str) -> Expr:
    """Count in units of the result's last place, round to a whole number, and add the exponent."""
    limits, value = np.finfo(value.type), hold(value)
    integer, size = signed(value.type), hold(op("abs", value))
    is_negative = hold(calc("lt", reinterpret(value, integer), 0))
    biased = calc("shr", reinterpret(size, integer), limits.nmant)
    exponent = hold(calc("min", calc("max", calc("sub", biased, limits.maxexp - 1), -14), 16))
    scale = reinterpret(calc("shl", calc("sub", limits.maxexp + 9, exponent), limits.nmant), value.type)
    units = hold(calc("fmin", op("mul", size, scale), 2048))
    goes_up = {"e": TRUE, "z": FALSE, "p": op("not", is_negative), "n": is_negative}[mode]
    whole = op("rint", units) if mode == "e" else choose(goes_up, op("ceil", units), op("floor", units))
    bits = hold(op("add", calc("shl", calc("add", convert(exponent, I32), 14), 10), cast(whole, I32)))
    largest = calc("add", cast(op("or", goes_up, op("isinf", value)), I32), _HALF_INFINITY - 1)
    bits = hold(choose(op("isnan", value), const(0x7E00, I32), op("min", bits, largest)))
    return convert(op("or", bits, calc("shl", cast(is_negative, I32), 15)), U16)
