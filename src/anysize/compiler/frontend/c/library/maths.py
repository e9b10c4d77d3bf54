"""The functions that work on each lane by itself: maths, integer, common and relational."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import (
    calc,
    choose,
    convert,
    lane_mask,
    reinterpret,
    signed,
    top_bit,
    truth,
)
from anysize.compiler.ir.build import cast, const, op
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import BOOL, F32, F64, I32, LIMITS, is_float, unsigned


def find(name: str) -> Handler | None:
    if name in _WITH_SECOND_RESULT:
        return _two_results
    if name == "select":
        return _select
    if name in _FORMULAS:
        return partial(_each_lane, formula=_FORMULAS[name], holds=True)
    row = BUILTINS.get(name)
    if name in _DIRECT or (row and row.c == name and not name.startswith("convert_")):
        return partial(_each_lane, formula=_DIRECT.get(name, partial(_row, name)), holds=False)
    return None


def _columns(site: Site, count: int, holds: bool) -> list[tuple[Expr, ...]]:
    """The first `count` arguments, lane by lane, with a scalar beside a vector repeated."""
    arguments = [site.held(i) if holds else site.lanes(i) for i in range(count)]
    return list(zip(*(each * (site.result.lanes // len(each)) for each in arguments), strict=True))


def _each_lane(site: Site, formula: Callable[..., Expr], holds: bool) -> list[Expr]:
    type, is_vector = site.result.dtype, site.result.lanes > 1
    results = [formula(*column) for column in _columns(site, len(site.arguments), holds)]
    return [lane_mask(x, type) if is_vector and x.type == BOOL else convert(x, type) for x in results]


def _select(site: Site) -> list[Expr]:
    is_set = top_bit if site.result.lanes > 1 else truth
    return [choose(is_set(mask), b, a) for a, b, mask in _columns(site, 3, holds=False)]


def _two_results(site: Site) -> list[Expr]:
    """The last argument points at where the second result goes."""
    last = len(site.arguments) - 1
    pairs = [_WITH_SECOND_RESULT[site.node.name](*column) for column in _columns(site, last, holds=True)]
    site.store(site.pointer(last), [site.out.small(second) for _, second in pairs])
    return [first for first, _ in pairs]


def _row(name: str, *args: Expr) -> Expr:
    return op(name, *args, type=args[0].type)


def _bits(x: Expr) -> Expr:
    return reinterpret(x, unsigned(x.type))


def _width(x: Expr) -> int:
    return 8 * x.type.itemsize


def _like(x: Expr, value: float) -> Expr:
    return const(value, x.type)


def _multiply_add(a: Expr, b: Expr, c: Expr) -> Expr:
    return op("add", op("mul", a, b), c)


def _clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    smaller, larger = ("fmin", "fmax") if is_float(x.type) else ("min", "max")
    return op(smaller, op(larger, x, low), high)


def _halved_sum(a: Expr, b: Expr, rounds_up: bool) -> Expr:
    carry = calc("and", op("or" if rounds_up else "and", a, b), 1)
    return op("add", op("add", calc("shr", a, 1), calc("shr", b, 1)), carry)


def _rotate(x: Expr, count: Expr) -> Expr:
    # Both counts are taken modulo the width.
    return op("or", op("shl", _bits(x), _bits(count)), op("shr", _bits(x), op("neg", _bits(count))))


def _upsample(high: Expr, low: Expr) -> Expr:
    wide = np.dtype(f"u{2 * high.type.itemsize}")
    return op("or", calc("shl", convert(high, wide), _width(high)), convert(low, wide))


def _bit_select(a: Expr, b: Expr, mask: Expr) -> Expr:
    chosen = op("xor", _bits(a), op("and", _bits(mask), op("xor", _bits(a), _bits(b))))
    return reinterpret(chosen, a.type)


def _sign(x: Expr) -> Expr:
    unless_zero = choose(calc("eq", x, 0), x, op("copysign", _like(x, 1), x))
    return choose(op("isnan", x), _like(x, 0), unless_zero)


def _difference(x: Expr, y: Expr) -> Expr:
    return choose(op("le", x, y), _like(x, 0), op("sub", x, y))


def _by_magnitude(x: Expr, y: Expr, beats: str, tie: str) -> Expr:
    a, b = op("abs", x), op("abs", y)
    return choose(op(beats, a, b), x, choose(op(beats, b, a), y, op(tie, x, y)))


def _is_ordered(x: Expr, y: Expr) -> Expr:
    return op("and", op("eq", x, x), op("eq", y, y))


def _is_normal(x: Expr) -> Expr:
    return op("and", op("isfinite", x), calc("ge", op("abs", x), float(np.finfo(x.type).smallest_normal)))


def _nan(code: Expr) -> Expr:
    return const(math.nan, F32 if code.type.itemsize == 4 else F64)


def _integer_exponent(x: Expr) -> Expr:
    # The cast saturates, which gives FP_ILOGB0 for zero and INT_MAX for infinity.
    return choose(op("isnan", x), const(LIMITS[I32][1], I32), cast(op("logb", x), I32))


def _fraction(x: Expr) -> tuple[Expr, Expr]:
    below_one = float(np.nextafter(x.type.type(1), x.type.type(0)))
    part = calc("min", op("sub", x, op("floor", x)), below_one)
    is_whole = op("or", op("isinf", x), calc("eq", x, 0))
    return choose(is_whole, op("copysign", _like(x, 0), x), part), op("floor", x)


def _split(x: Expr) -> tuple[Expr, Expr]:
    part = choose(op("isinf", x), _like(x, 0), op("sub", x, op("trunc", x)))
    return op("copysign", part, x), op("trunc", x)


def _mantissa(x: Expr) -> tuple[Expr, Expr]:
    is_ordinary = op("and", op("isfinite", x), calc("ne", x, 0))
    exponent = choose(is_ordinary, calc("add", cast(op("logb", x), I32), 1), const(0, I32))
    return _row("ldexp", x, op("neg", exponent)), exponent


def _log_gamma(x: Expr) -> tuple[Expr, Expr]:
    is_negative = op("and", calc("lt", x, 0), calc("ne", calc("rem", op("floor", x), 2), 0))
    return op("lgamma", x), choose(is_negative, const(-1, I32), const(1, I32))


def _remainder_and_quotient(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """With the last seven bits of the quotient, which removing multiples of 128 y does not change."""
    reduced = op("rem", x, calc("mul", op("abs", y), 128))
    quotient = op("rint", op("sub", op("div", reduced, y), op("div", op("remainder", reduced, y), y)))
    return op("remainder", x, y), calc("rem", cast(quotient, I32), 128)


# These use each argument once, so an index made with them stays one expression.
_DIRECT: dict[str, Callable[..., Expr]] = {
    **{name: partial(op, name) for name in ("min", "max", "fmin", "fmax", "isnan", "isinf", "isfinite")},
    "abs": partial(op, "abs"),
    "fabs": partial(op, "abs"),
    "fmod": partial(op, "rem"),
    "clamp": _clamp,
    "mad": _multiply_add,
    "mad24": _multiply_add,
    "mul24": partial(op, "mul"),
    "mad_hi": lambda a, b, c: op("add", op("mul_hi", a, b), c),
    "step": lambda edge, x: choose(op("lt", x, edge), _like(x, 0), _like(x, 1)),
    "upsample": _upsample,
    "nan": _nan,
    "signbit": lambda x: calc("lt", reinterpret(x, signed(x.type)), 0),
    "isequal": partial(op, "eq"),
    "isnotequal": partial(op, "ne"),
    "isgreater": partial(op, "gt"),
    "isgreaterequal": partial(op, "ge"),
    "isless": partial(op, "lt"),
    "islessequal": partial(op, "le"),
    "__builtin_expect": lambda value, likely: value,
}
_FORMULAS: dict[str, Callable[..., Expr]] = {
    "abs_diff": lambda a, b: op("sub", _bits(op("max", a, b)), _bits(op("min", a, b))),
    "hadd": partial(_halved_sum, rounds_up=False),
    "rhadd": partial(_halved_sum, rounds_up=True),
    "ctz": lambda x: op("popcount", op("and", op("not", _bits(x)), calc("sub", _bits(x), 1))),
    "rotate": _rotate,
    "bitselect": _bit_select,
    "sign": _sign,
    "fdim": _difference,
    "maxmag": partial(_by_magnitude, beats="gt", tie="fmax"),
    "minmag": partial(_by_magnitude, beats="lt", tie="fmin"),
    "ilogb": _integer_exponent,
    "isnormal": _is_normal,
    "isordered": _is_ordered,
    "isunordered": lambda x, y: op("not", _is_ordered(x, y)),
    "islessgreater": lambda x, y: op("or", op("lt", x, y), op("gt", x, y)),
}
_WITH_SECOND_RESULT: dict[str, Callable[..., tuple[Expr, Expr]]] = {
    "sincos": lambda x: (op("sin", x), op("cos", x)),
    "fract": _fraction,
    "modf": _split,
    "frexp": _mantissa,
    "lgamma_r": _log_gamma,
    "remquo": _remainder_and_quotient,
}
