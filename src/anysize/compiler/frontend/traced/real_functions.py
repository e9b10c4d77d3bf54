"""NumPy's ufuncs on bools, integers and floats. The operands have the types of NumPy's own loop."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from anysize.compiler.frontend.traced.values import Real, where
from anysize.compiler.ir import build
from anysize.compiler.ir.types import BOOL, I32, I64, U64, unsigned

Function = Callable[..., Any]


def _row(name: str) -> Function:
    return lambda x, *others: x.op(name, *others)


def _by_kind(floats: Function, integers: Function, bools: Function | None = None) -> Function:
    def function(x: Real, *others: Real) -> Any:
        chosen = floats if x.type.kind == "f" else (x.type == BOOL and bools) or integers
        return chosen(x, *others)

    return function


def _same(x: Real) -> Real:
    return x


def _always(answer: bool) -> Function:
    return lambda x: Real(x.trace, build.const(answer, BOOL))


def _compared(name: str, a: Real, b: Real) -> Real:
    """NumPy compares an int64 with a uint64 exactly."""
    if a.type == b.type:
        return a.op(name, b)
    if a.type == U64:
        return _compared({"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}.get(name, name), b, a)
    as_unsigned = a.to(U64).op(name, b)
    return (a < 0) | as_unsigned if name in ("lt", "le", "ne") else (a >= 0) & as_unsigned


def _logical(name: str) -> Function:
    return lambda a, b: a.to(BOOL).op(name, b.to(BOOL))


def _maximum(a: Real, b: Real) -> Real:
    return where((b > a) | (b != b), b, a)  # type: ignore[no-any-return]


def _minimum(a: Real, b: Real) -> Real:
    return where((b < a) | (b != b), b, a)  # type: ignore[no-any-return]


def _shifted(name: str, x: Real, count: Real) -> Real:
    """By the width or more, or by a negative count, all bits are shifted out."""
    bits = 8 * x.type.itemsize
    beyond = x.op("shr", bits - 1) if name == "shr" and x.type.kind == "i" else x.like(0)
    return where(count.to(unsigned(x.type)) < bits, x.op(name, count), beyond)  # type: ignore[no-any-return]


def _integer_power(base: Real, exponent: Real) -> Real:
    if exponent.type.kind == "i":
        base.trace.check(exponent >= 0, ValueError, "Integers to negative integer powers are not allowed.")
    return base.op("ipow", exponent)


def _sign_bit(x: Real) -> Real:
    return x.bits_as(np.dtype(f"i{x.type.itemsize}")) < 0


def _sign(x: Real) -> Real:
    return where(x > 0, x.like(1), where(x < 0, x.like(-1), where(x == 0, 0, x)))  # type: ignore[no-any-return]


def _log_add_exp(exp: str, scale: float, a: Real, b: Real) -> Real:
    rest = (-abs(a - b)).op(exp).op("log1p") * scale
    return where(a == b, a + math.log(2) * scale, _maximum(a, b) + rest)  # type: ignore[no-any-return]


def _ldexp(x: Real, exponent: Real) -> Real:
    count = exponent.to(I64).op("max", -(2**20)).op("min", 2**20).to(I32)
    return x.trace.real(build.op("ldexp", x.expr, count.expr, type=x.type))


def _exponent_of(x: Real) -> Real:
    return where((x != 0) & x.op("isfinite"), x.op("logb") + 1, 0).to(I32)  # type: ignore[no-any-return]


def _fraction_of(x: Real) -> Real:
    return where(x.op("isinf"), 0, x - x.op("trunc")).op("copysign", x)  # type: ignore[no-any-return]


def _gcd(a: Real, b: Real) -> Real:
    """Euclid's, for the most steps that numbers of this width take."""
    type = a.type
    a, b = (abs(each).to(unsigned(type)) for each in (a, b))
    for _ in range(math.ceil(8 * type.itemsize * math.log(2, (1 + math.sqrt(5)) / 2)) + 1):
        a, b = where(b == 0, a, b), a.op("rem", b)
    return a.to(type)


def _lcm(a: Real, b: Real) -> Real:
    wide = unsigned(a.type)
    return (abs(a).to(wide).op("div", _gcd(a, b).to(wide)) * abs(b).to(wide)).to(a.type)


_FLOAT_ROWS = {
    **{name: name for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()},  # noqa: SIM905
    **{name: name for name in ("hypot", "copysign", "nextafter", "rint")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "fabs": "abs", "divide": "div", "float_power": "pow",
}  # fmt: skip
_ROWS = {
    "subtract": "sub", "negative": "neg", "floor_divide": "floordiv", "remainder": "mod", "fmod": "rem",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not",
}  # fmt: skip
COMPARISONS = {
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
}  # fmt: skip

# By the ufunc's name. One with two results has a function for each.
FUNCTIONS: dict[str, Function | tuple[Function, Function]] = {
    **{name: _row(row) for name, row in (_FLOAT_ROWS | _ROWS).items()},
    **{name: partial(_compared, row) for name, row in COMPARISONS.items()},
    **{name: _by_kind(_row(name), _same) for name in ("floor", "ceil", "trunc")},
    **{name: _by_kind(_row(name), _always(name == "isfinite")) for name in ("isnan", "isinf", "isfinite")},
    **{f"logical_{row}": _logical(row) for row in ("and", "or", "xor")},
    **dict.fromkeys(("positive", "conjugate"), _same),
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * (180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (math.pi / 180)),
    "add": _by_kind(_row("add"), _row("add"), _row("or")),
    "multiply": _by_kind(_row("mul"), _row("mul"), _row("and")),
    "power": _by_kind(_row("pow"), _integer_power),
    "maximum": _by_kind(_maximum, _row("max")),
    "minimum": _by_kind(_minimum, _row("min")),
    "fmax": _by_kind(_row("fmax"), _row("max")),
    "fmin": _by_kind(_row("fmin"), _row("min")),
    "absolute": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sign": _sign,
    "signbit": _sign_bit,
    "logical_not": lambda x: ~x.to(BOOL),
    "left_shift": partial(_shifted, "shl"),
    "right_shift": partial(_shifted, "shr"),
    "bitwise_count": lambda x: abs(x).to(unsigned(x.type)).op("popcount"),
    "logaddexp": partial(_log_add_exp, "exp", 1.0),
    "logaddexp2": partial(_log_add_exp, "exp2", 1 / math.log(2)),
    "heaviside": lambda x, at_zero: where(x == 0, at_zero, where(x < 0, 0, where(x > 0, 1, x))),
    "spacing": lambda x: where(
        x.op("isinf"), math.nan, x.op("nextafter", where(x < 0, x.like(-math.inf), math.inf)) - x
    ),
    "ldexp": _ldexp,
    "gcd": _gcd,
    "lcm": _lcm,
    "divmod": (_row("floordiv"), _row("mod")),
    "modf": (_fraction_of, _row("trunc")),
    "frexp": (lambda x: _ldexp(x, -_exponent_of(x)), _exponent_of),
    # SciPy's.
    "erf": _row("erf"),
    "erfc": _row("erfc"),
    "gamma": _row("tgamma"),
    "gammaln": _row("lgamma"),
    "expit": lambda x: 1 / (1 + (-x).op("exp")),
    "ndtr": lambda x: (x * -math.sqrt(0.5)).op("erfc") * 0.5,
}
