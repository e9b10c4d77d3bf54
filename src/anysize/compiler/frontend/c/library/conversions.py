"""The convert_ functions."""

import re
from functools import partial

from anysize.compiler.frontend.c.ctype import NAMES
from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import calc, convert
from anysize.compiler.ir.build import cast, op
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import LIMITS, Type, is_float

_NAME = re.compile(r"convert_[a-z]+\d*(?P<saturates>_sat)?(?:_rt(?P<mode>[ezpn]))?")
_ROUNDINGS = {"e": "rint", "p": "ceil", "n": "floor"}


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
