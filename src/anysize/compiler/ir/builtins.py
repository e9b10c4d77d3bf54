"""The operations of the IR: one row gives an operation's type, its value and its OpenCL C.

Operands of one operation have one type, unless its row says otherwise. Integer arithmetic wraps at the
width of that type. No operation traps: an integer divided by zero gives 0.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from anysize.compiler.ir.types import LIMITS, Number, Type, convert

Runner = Callable[..., Any]


@dataclass(frozen=True, slots=True)
class Builtin:
    arity: int
    # The kinds of operand it takes: "b" bool, "i" signed, "u" unsigned, "f" float.
    kinds: str
    # Takes the first operand's type and the operands as Python numbers. `apply` wraps or rounds the result.
    run: Runner
    # The OpenCL C function of this meaning. Empty where the code generator spells the operation itself.
    c: str = ""
    # "given": whoever builds the operation states its type, and operands may differ in type.
    result: Literal["same", "bool", "given"] = "same"
    # Bounds on a float result that is not NaN, whatever the operands.
    within: tuple[float, float] = (-math.inf, math.inf)
    # Whether every device gives the bits that `run` gives. Only such operations are folded early.
    exact: bool = True


def apply(name: str, result: Type, operand: Type, args: tuple[Number, ...]) -> Number:
    """The value of an operation whose first operand has the type `operand`."""
    if name == "bitcast":
        return np.array(args[0], operand).view(result).item()  # type: ignore[no-any-return]
    return convert(BUILTINS[name].run(operand, *args), result)


def plain(function: Runner) -> Runner:
    return lambda _, *args: function(*args)


def ieee(function: Runner) -> Runner:
    """A NumPy function in float64, giving inf and NaN in silence."""

    def run(_: Type, *args: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*args))

    return run


def library(function: Runner, c: str, arity: int = 1, **fields: Any) -> Builtin:
    """A float function that the device's library computes to within some ulps."""
    return Builtin(arity, "f", ieee(function), c, exact=False, **fields)


def _in_own_precision(function: Runner) -> Runner:
    def run(type: Type, a: Any, b: Any) -> Any:
        if type.kind != "f":
            return function(a, b) if b else 0
        with np.errstate(all="ignore"):
            return float(function(type.type(a), type.type(b)))

    return run


def _divide(type: Type, a: Any, b: Any) -> Any:
    if type.kind == "f":
        return a / b if b else ieee(np.divide)(type, a, b)
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def _remainder(type: Type, a: Any, b: Any) -> Any:
    if type.kind == "f":
        return ieee(np.fmod)(type, a, b)
    return a - b * _divide(type, a, b) if b else 0


def _power(type: Type, base: int, exponent: int) -> int:
    return pow(base, max(exponent, 0), 1 << 8 * type.itemsize)


def _fma(type: Type, a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact:
        return a * b + c
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if type.itemsize == 4 and nearest != exact and not np.float64(nearest).view(np.int64) & 1:
        # Rounding to the odd neighbour first makes the second rounding, to float32, harmless.
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


def _reflect(index: int, length: int) -> int:
    folded = index % (2 * length) if length > 0 else 0
    return folded if folded < length else 2 * length - 1 - folded


def _mirror(index: int, length: int) -> int:
    folded = index % (2 * length - 2) if length > 1 else 0
    return folded if folded < length else 2 * length - 2 - folded


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _bits(type: Type) -> int:
    return 8 * type.itemsize


def _saturating(function: Runner, c: str, arity: int = 2) -> Builtin:
    return Builtin(arity, "iu", lambda t, *args: min(max(function(*args), LIMITS[t][0]), LIMITS[t][1]), c)


def _directed(c: str, result: Callable[[Any], Any], mode: str) -> Builtin:
    """A conversion to a float type that rounds towards zero ("z"), up ("p") or down ("n")."""

    def run(_: Type, exact: Number) -> float:
        with np.errstate(all="ignore"):
            nearest = result(exact)
            if mode == "n" or (mode == "z" and exact > 0):
                return float(np.nextafter(nearest, result("-inf")) if float(nearest) > exact else nearest)
            return float(np.nextafter(nearest, result("inf")) if float(nearest) < exact else nearest)

    return Builtin(1, "iuf", run, f"convert_{c}_rt{mode}", result="given")


def _exponent(x: float) -> float:
    return math.frexp(x)[1] - 1 if x and math.isfinite(x) else float(np.log2(abs(x)))


def _root(x: float, n: int) -> float:
    if not n or (x < 0 and n % 2 == 0):
        return math.nan
    return math.copysign(np.power(abs(x), 1 / n), x if n % 2 else 1)


def _dot4(_: Type, word: int, weights: int, total: int) -> int:
    """`total`, plus the word's four low bytes, each times a byte of `weights` that has a sign."""
    return total + sum((word >> k & 255) * ((weights >> k & 255 ^ 128) - 128) for k in (0, 8, 16, 24))


def _sin_pi(x: float) -> float:
    return 0.0 * x if x % 1 == 0 else float(np.sin(np.pi * np.fmod(x, 2)))


def _cos_pi(x: float) -> float:
    return 0.0 if x % 1 == 0.5 else float(np.cos(np.pi * np.fmod(x, 2)))


def _smooth_step(low: float, high: float, x: float) -> float:
    t = float(np.clip(np.divide(x - low, high - low), 0, 1))
    return t * t * (3 - 2 * t)


def _comparison(function: Runner) -> Builtin:
    return Builtin(2, "biuf", plain(function), result="bool")


_NON_NEGATIVE = (0.0, math.inf)
_UNIT = (-1.0001, 1.0001)  # a little wide, for the library's error

BUILTINS: dict[str, Builtin] = {
    "add": Builtin(2, "iuf", plain(operator.add)),
    "sub": Builtin(2, "iuf", plain(operator.sub)),
    "mul": Builtin(2, "iuf", plain(operator.mul)),
    "neg": Builtin(1, "iuf", plain(operator.neg)),
    "abs": Builtin(1, "iuf", plain(abs), within=_NON_NEGATIVE),
    # C's division and remainder, which round towards zero; then Python's, which round down.
    "div": Builtin(2, "iuf", _divide),
    "rem": Builtin(2, "iuf", _remainder),
    "floordiv": Builtin(2, "iuf", _in_own_precision(operator.floordiv)),
    "mod": Builtin(2, "iuf", _in_own_precision(operator.mod)),
    "ipow": Builtin(2, "iu", _power),
    # What analysis puts for the above once it has proven that C's bare operator neither overflows nor traps.
    "add_exact": Builtin(2, "iu", plain(operator.add)),
    "sub_exact": Builtin(2, "iu", plain(operator.sub)),
    "mul_exact": Builtin(2, "iu", plain(operator.mul)),
    "div_exact": Builtin(2, "iu", _divide),
    "rem_exact": Builtin(2, "iu", _remainder),
    "and": Builtin(2, "biu", plain(operator.and_)),
    "or": Builtin(2, "biu", plain(operator.or_)),
    "xor": Builtin(2, "biu", plain(operator.xor)),
    "not": Builtin(1, "biu", lambda type, a: not a if type.kind == "b" else ~a),
    # As in OpenCL C, the count is taken modulo the width.
    "shl": Builtin(2, "iu", lambda type, a, count: a << count % _bits(type)),
    "shr": Builtin(2, "iu", lambda type, a, count: a >> count % _bits(type)),
    "dot4": Builtin(3, "u", _dot4),
    "mul_hi": Builtin(2, "iu", lambda type, a, b: a * b >> _bits(type), "mul_hi"),
    "popcount": Builtin(1, "iu", lambda type, a: (a % (1 << _bits(type))).bit_count(), "popcount"),
    "clz": Builtin(1, "iu", lambda type, a: 0 if a < 0 else _bits(type) - a.bit_length(), "clz"),
    "eq": _comparison(operator.eq),
    "ne": _comparison(operator.ne),
    "lt": _comparison(operator.lt),
    "le": _comparison(operator.le),
    "gt": _comparison(operator.gt),
    "ge": _comparison(operator.ge),
    # select(condition, if_true, if_false)
    "select": Builtin(3, "b", plain(lambda condition, a, b: a if condition else b), result="given"),
    # Python's: the first operand unless the second is strictly beyond it. fmin and fmax skip a NaN.
    "min": Builtin(2, "biuf", plain(min)),
    "max": Builtin(2, "biuf", plain(max)),
    "fmin": Builtin(2, "f", plain(lambda a, b: b if b < a or a != a else a)),
    "fmax": Builtin(2, "f", plain(lambda a, b: b if b > a or a != a else a)),
    # See `types.convert`. A bitcast keeps the bits, between types of one size.
    "cast": Builtin(1, "biuf", plain(lambda a: a), result="given"),
    "bitcast": Builtin(1, "iuf", plain(lambda a: a), result="given"),
    # (index, length) -> index. With "mod" for wrap and min/max for nearest, these are SciPy's modes.
    "from_end": Builtin(2, "i", plain(lambda index, length: index + length if index < 0 else index)),
    "reflect": Builtin(2, "i", plain(_reflect)),
    "mirror": Builtin(2, "i", plain(_mirror)),
    "isnan": Builtin(1, "f", plain(math.isnan), result="bool"),
    "isinf": Builtin(1, "f", plain(math.isinf), result="bool"),
    "isfinite": Builtin(1, "f", plain(math.isfinite), result="bool"),
    "floor": Builtin(1, "f", ieee(np.floor), "floor"),
    "ceil": Builtin(1, "f", ieee(np.ceil), "ceil"),
    "trunc": Builtin(1, "f", ieee(np.trunc), "trunc"),
    "rint": Builtin(1, "f", ieee(np.rint), "rint"),
    "sqrt": Builtin(1, "f", ieee(np.sqrt), "sqrt", within=_NON_NEGATIVE),
    "copysign": Builtin(2, "f", plain(math.copysign), "copysign"),
    "fma": Builtin(3, "f", _fma, "fma"),
    "nextafter": Builtin(2, "f", lambda t, a, b: ieee(np.nextafter)(t, t.type(a), t.type(b)), "nextafter"),
    # ldexp(float, int32)
    "ldexp": Builtin(2, "f", ieee(np.ldexp), "ldexp", result="given"),
    "remainder": library(
        lambda a, b: math.remainder(a, b) if b and math.isfinite(a) else math.nan, "remainder", 2
    ),
    "pow": library(np.power, "pow", 2),
    "hypot": library(np.hypot, "hypot", 2, within=_NON_NEGATIVE),
    "atan2": library(np.arctan2, "atan2", 2, within=(-3.142, 3.142)),
    "cbrt": library(np.cbrt, "cbrt"),
    "exp": library(np.exp, "exp", within=_NON_NEGATIVE),
    "exp2": library(np.exp2, "exp2", within=_NON_NEGATIVE),
    "expm1": library(np.expm1, "expm1"),
    "log": library(np.log, "log"),
    "log2": library(np.log2, "log2"),
    "log10": library(np.log10, "log10"),
    "log1p": library(np.log1p, "log1p"),
    "sin": library(np.sin, "sin", within=_UNIT),
    "cos": library(np.cos, "cos", within=_UNIT),
    "tan": library(np.tan, "tan"),
    "asin": library(np.arcsin, "asin", within=(-1.571, 1.571)),
    "acos": library(np.arccos, "acos", within=(0.0, 3.142)),
    "atan": library(np.arctan, "atan", within=(-1.571, 1.571)),
    "sinh": library(np.sinh, "sinh"),
    "cosh": library(np.cosh, "cosh"),
    "tanh": library(np.tanh, "tanh", within=_UNIT),
    "asinh": library(np.arcsinh, "asinh"),
    "acosh": library(np.arccosh, "acosh"),
    "atanh": library(np.arctanh, "atanh"),
    "erf": library(math.erf, "erf", within=_UNIT),
    "erfc": library(math.erfc, "erfc"),
    "tgamma": library(_gamma, "tgamma"),
    "lgamma": library(_log_gamma, "lgamma"),
    # One lane of a colour. See textures.py, which needs the operands after the colour to stay as they are.
    "sampled": Builtin(13, "f", plain(lambda *args: args[args[4]]), result="given", exact=False),
}

# The rest of OpenCL C's library, for kernels written in it.
BUILTINS |= {
    "add_sat": _saturating(operator.add, "add_sat"),
    "sub_sat": _saturating(operator.sub, "sub_sat"),
    "mad_sat": _saturating(lambda a, b, c: a * b + c, "mad_sat", 3),
    "round": Builtin(1, "f", ieee(lambda x: np.trunc(x) + np.trunc(2 * np.modf(x)[0])), "round"),
    "logb": Builtin(1, "f", ieee(_exponent), "logb"),
    "exp10": library(lambda x: np.power(10.0, x), "exp10", within=_NON_NEGATIVE),
    "rsqrt": library(lambda x: 1 / np.sqrt(x), "rsqrt"),
    "powr": library(lambda x, y: np.power(x, y) if x >= 0 else math.nan, "powr", 2),
    # pown(float, int32), and rootn likewise
    "pown": library(np.power, "pown", 2, result="given"),
    "rootn": library(_root, "rootn", 2, result="given"),
    "sinpi": library(_sin_pi, "sinpi", within=_UNIT),
    "cospi": library(_cos_pi, "cospi", within=_UNIT),
    "tanpi": library(lambda x: np.divide(_sin_pi(x), _cos_pi(x)), "tanpi"),
    "asinpi": library(lambda x: np.arcsin(x) / np.pi, "asinpi"),
    "acospi": library(lambda x: np.arccos(x) / np.pi, "acospi"),
    "atanpi": library(lambda x: np.arctan(x) / np.pi, "atanpi"),
    "atan2pi": library(lambda y, x: np.arctan2(y, x) / np.pi, "atan2pi", 2),
    "degrees": library(np.degrees, "degrees"),
    "radians": library(np.radians, "radians"),
    "mix": library(lambda x, y, a: x + (y - x) * a, "mix", 3),
    "smoothstep": library(_smooth_step, "smoothstep", 3),
}
BUILTINS |= {
    row.c: row
    for mode in "zpn"
    for row in (_directed("float", np.float32, mode), _directed("double", np.float64, mode))
}
# Quick forms of low precision. Nothing bounds their error, so they promise no range.
BUILTINS |= {
    prefix + name: Builtin(row.arity, "f", row.run, prefix + name, exact=False)
    for prefix in ("native_", "half_")
    for name, row in [
        *((name, BUILTINS[name]) for name in ("sin", "cos", "tan", "exp", "exp2", "exp10")),
        *((name, BUILTINS[name]) for name in ("log", "log2", "log10", "sqrt", "rsqrt", "powr")),
        ("divide", BUILTINS["div"]),
        ("recip", library(np.reciprocal, "")),
    ]
}
