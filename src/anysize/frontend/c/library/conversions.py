"""The convert_ functions, and half-precision numbers as 16 bits of storage."""

import re
from functools import partial

import numpy as np

from anysize.frontend.c.ctype import NAMES
from anysize.frontend.c.emitter import Emitter
from anysize.frontend.c.library.site import Handler, Site
from anysize.frontend.c.numbers import calc, choose, convert, reinterpret, signed
from anysize.ir.build import FALSE, TRUE, cast, const, op
from anysize.ir.nodes import Expr
from anysize.ir.types import F32, I32, LIMITS, U16, U32, Type, is_float

_NAME = re.compile(r"convert_[a-z]+\d*(?P<saturates>_sat)?(?:_rt(?P<mode>[ezpn]))?")
_ROUNDINGS = {"e": "rint", "p": "ceil", "n": "floor"}
_HALF_INFINITY = 0x7C00


def find(name: str) -> Handler | None:
    found = _NAME.fullmatch(name)
    return found and partial(_convert_lanes, saturates=bool(found["saturates"]), mode=found["mode"])


def _convert_lanes(site: Site, saturates: bool, mode: str | None) -> list[Expr]:
    return [_convert(lane, site.result.dtype, saturates, mode) for lane in site.lanes(0)]


def _convert(value: Expr, type: Type, saturates: bool, mode: str | None) -> Expr:
    if is_float(type):
        is_exact = value.type == type or value.type.itemsize < type.itemsize
        if is_exact or mode in (None, "e"):
            return convert(value, type)
        return op(f"convert_{NAMES[type]}_rt{mode}", value, type=type)
    if is_float(value.type):
        value = op(_ROUNDINGS[mode], value) if mode in _ROUNDINGS else value
        return cast(value, type) if saturates else convert(value, type)  # the IR's cast saturates
    if saturates:
        (low, high), (own_low, own_high) = LIMITS[type], LIMITS[value.type]
        value = calc("max", value, low) if low > own_low else value
        value = calc("min", value, high) if high < own_high else value
    return convert(value, type)


def from_half(out: Emitter, half: Expr) -> Expr:
    bits = out.hold(convert(half, U32))
    magnitude = out.hold(calc("and", bits, 0x7FFF))
    # From a bias of 15 to one of 127; twice that takes infinity and NaN to the top exponent.
    rebias = choose(calc("ge", magnitude, _HALF_INFINITY), const(224 << 23, U32), const(112 << 23, U32))
    normal = op("add", calc("shl", magnitude, 13), rebias)
    subnormal = reinterpret(calc("mul", cast(magnitude, F32), 2.0**-24), U32)
    unsigned = out.hold(choose(calc("lt", magnitude, 0x400), subnormal, normal))
    return reinterpret(op("or", unsigned, calc("shl", calc("and", bits, 0x8000), 16)), F32)


def to_half(out: Emitter, value: Expr, mode: str) -> Expr:
    """Count in units of the result's last place, round to a whole number, and add the exponent."""
    limits, value = np.finfo(value.type), out.hold(value)
    integer, size = signed(value.type), out.hold(op("abs", value))
    is_negative = out.hold(calc("lt", reinterpret(value, integer), 0))
    biased = calc("shr", reinterpret(size, integer), limits.nmant)
    exponent = out.hold(calc("min", calc("max", calc("sub", biased, limits.maxexp - 1), -14), 16))
    scale = reinterpret(calc("shl", calc("sub", limits.maxexp + 9, exponent), limits.nmant), value.type)
    units = out.hold(calc("fmin", op("mul", size, scale), 2048))
    goes_up = {"e": TRUE, "z": FALSE, "p": op("not", is_negative), "n": is_negative}[mode]
    whole = op("rint", units) if mode == "e" else choose(goes_up, op("ceil", units), op("floor", units))
    bits = out.hold(op("add", calc("shl", calc("add", convert(exponent, I32), 14), 10), cast(whole, I32)))
    largest = calc("add", cast(op("or", goes_up, op("isinf", value)), I32), _HALF_INFINITY - 1)
    bits = out.hold(choose(op("isnan", value), const(0x7E00, I32), op("min", bits, largest)))
    return convert(op("or", bits, calc("shl", cast(is_negative, I32), 15)), U16)
