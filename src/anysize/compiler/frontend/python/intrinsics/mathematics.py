"""Functions of numbers: Python's own, and those of `math`, `cmath` and NumPy."""

import cmath
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from anysize import language
from anysize.compiler.frontend.python import arithmetic, operators
from anysize.compiler.frontend.python.arithmetic import any_float, float_op, integer_op
from anysize.compiler.frontend.python.conversions import (
    cast,
    coerce,
    convert,
    element_type,
    integer,
    numeric,
    saturate,
    scalar,
    select,
    truth,
)
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics import array_prelude, prelude
from anysize.compiler.frontend.python.intrinsics.registry import (
    HANDLERS,
    Handler,
    WrittenInPython,
    meaning_of,
)
from anysize.compiler.frontend.python.operators import lanewise
from anysize.compiler.frontend.python.values import (
    NO_RESIDUE,
    NONE,
    WEAK,
    Complex,
    Scalar,
    Static,
    Value,
    kind_of,
    number,
    parts,
    widened,
    widest,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.types import BOOL, I32, I64, U64, is_float, is_integer

_ZERO = number(0)

# Rows of the IR's built-ins, by the names that `math`, `cmath` and NumPy have for them.
_SAME_NAME = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "atan2 erf erfc lgamma copysign nextafter fma isnan isinf isfinite"
)
_FLOAT_ROWS = {name: name for name in _SAME_NAME.split()} | {"gamma": "tgamma", "fabs": "abs"}
_FLOAT_ROWS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")}

_OPERATORS = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.floor_divide: "//", np.mod: "%",
    np.power: "**", np.bitwise_and: "&", np.bitwise_or: "|", np.bitwise_xor: "^",
    np.left_shift: "<<", np.right_shift: ">>",
    np.equal: "==", np.not_equal: "!=",
    np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">=",
}  # fmt: skip

_IN_PRELUDE: dict[Callable[..., Any], tuple[object, ...]] = {
    prelude.degrees: (math.degrees, np.degrees, np.rad2deg),
    prelude.radians: (math.radians, np.radians, np.deg2rad),
    prelude.square: (np.square,),
    prelude.reciprocal: (np.reciprocal,),
    prelude.clip: (np.clip,),
    prelude.sign: (np.sign,),
    prelude.signbit: (np.signbit,),
    prelude.heaviside: (np.heaviside,),
    prelude.sinc: (np.sinc,),
    prelude.logaddexp: (np.logaddexp,),
    prelude.both_quotient_and_remainder: (divmod, np.divmod),
    prelude.modf: (math.modf, np.modf),
    prelude.frexp: (math.frexp, np.frexp),
    prelude.isclose: (math.isclose, cmath.isclose),
    prelude.numpy_isclose: (np.isclose,),
    prelude.nan_to_num: (np.nan_to_num,),
    array_prelude.linspace: (np.linspace,),
    array_prelude.polyval: (np.polyval,),
    prelude.dist: (math.dist,),
    prelude.gcd: (math.gcd, np.gcd),
    prelude.lcm: (math.lcm, np.lcm),
    prelude.isqrt: (math.isqrt,),
    prelude.perm: (math.perm,),
    prelude.factorial: (math.factorial,),
    prelude.comb: (math.comb,),
    prelude.phase: (cmath.phase, np.angle),
    prelude.polar: (cmath.polar,),
    prelude.rect: (cmath.rect,),
}


# Those of `scipy.special`, which is not imported, and what each means.
_SPECIAL: dict[str, object] = {
    "gammaln": math.lgamma,
    **{name: getattr(math, name) for name in ("erf", "erfc", "gamma", "expm1", "log1p", "cbrt", "exp2")},
    **{name: getattr(prelude, name) for name in ("erfinv", "expit", "logit", "ndtr", "xlogy")},
}


def special_function(function: object) -> Handler | None:
    name = function.__name__ if isinstance(function, np.ufunc) else ""
    if name not in _SPECIAL or getattr(sys.modules.get("scipy.special"), name, None) is not function:
        return None
    return HANDLERS.get(id(_SPECIAL[name])) or (lambda emit, /, *args: WrittenInPython(_SPECIAL[name], args))


def _float_function(emit: Emitter, row: str, operands: tuple[Value, ...]) -> Value | WrittenInPython:
    arity = BUILTINS[row].arity
    if len(operands) != arity:
        problem = f"this function takes {arity} argument{'s' * (arity > 1)}, not {len(operands)}"
        raise emit.refuse(problem, "Give it only its operands.")
    if isinstance(operands[0], Complex) and hasattr(prelude, f"complex_{row}"):
        return WrittenInPython(getattr(prelude, f"complex_{row}"), operands)
    return lanewise(emit, partial(float_op, emit, row), *operands)


def _register_float_function(row: str, *functions: object) -> None:
    meaning_of(*functions)(lambda emit, *operands: _float_function(emit, row, operands))


def _register_complex_function(row: str) -> None:
    @meaning_of(getattr(cmath, row))
    def handler(emit: Emitter, z: Value, /) -> WrittenInPython:
        return WrittenInPython(getattr(prelude, f"complex_{row}"), operators.as_complex(emit, z))


def _register_operator(function: object, symbol: str) -> None:
    @meaning_of(function)
    def handler(emit: Emitter, a: Value, b: Value, /) -> Value:
        apply = operators.compare if symbol in ("==", "!=", "<", "<=", ">", ">=") else operators.binary
        return apply(emit, symbol, numeric(emit, a), numeric(emit, b))


def _register_prelude(written: Callable[..., Any], functions: tuple[object, ...]) -> None:
    meaning_of(*functions)(lambda emit, /, *args, **kwargs: WrittenInPython(written, args, kwargs))


def _register_rounding(row: str, to_int: object, *in_type: object) -> None:
    """`math.floor` gives an int, while `np.floor` keeps the type."""
    meaning_of(to_int)(lambda emit, x, /: lanewise(emit, partial(_round_to_int, emit, row), x))
    meaning_of(*in_type)(lambda emit, x, /: lanewise(emit, partial(_round_in_type, emit, row), x))


def _register_logical(function: object, row: str) -> None:
    def lane(emit: Emitter, a: Scalar, b: Scalar) -> Scalar:
        return Scalar(emit.op(row, truth(emit, a), truth(emit, b)))

    meaning_of(function)(lambda emit, a, b, /: lanewise(emit, partial(lane, emit), a, b))


def _register_extremes(name: str, python: object, spreading_nan: object, skipping_nan: object) -> None:
    @meaning_of(python)
    def of_several(emit: Emitter, first: Value, /, *rest: Value) -> Value:
        return reduce(partial(lanewise, emit, partial(arithmetic.extreme, emit, name)), rest, first)

    def skip(emit: Emitter, a: Scalar, b: Scalar) -> Scalar:
        return float_op(emit, f"f{name}", a, b) if any_float(a, b) else arithmetic.extreme(emit, name, a, b)

    meaning_of(spreading_nan)(
        lambda emit, a, b, /: lanewise(emit, partial(arithmetic.nan_spreading_extreme, emit, name), a, b)
    )
    meaning_of(skipping_nan)(lambda emit, a, b, /: lanewise(emit, partial(skip, emit), a, b))


def _round_in_type(emit: Emitter, row: str, x: Scalar) -> Scalar:
    return replace(float_op(emit, row, x), residue=x.residue) if any_float(x) else x


def _round_to_int(emit: Emitter, row: str, x: Scalar) -> Scalar:
    return _truncated(emit, _round_in_type(emit, row, x))


def _truncated(emit: Emitter, x: Scalar) -> Scalar:
    return x if is_integer(x.type) else Scalar(convert(emit, x, I64))


@meaning_of(int)
def _int(emit: Emitter, x: Value = _ZERO, /) -> Value:
    return lanewise(emit, partial(_truncated, emit), x)


@meaning_of(bool)
def _bool(emit: Emitter, x: Value = _ZERO, /) -> Value:
    return Scalar(truth(emit, x))


@meaning_of(float)
def to_float(emit: Emitter, x: Value = _ZERO, /) -> Value:
    if isinstance(x, Static) and isinstance(x.value, str):
        try:
            return number(float(x.value))
        except ValueError:
            raise emit.refuse(f"{x.value!r} is not a number", "Write one like 'inf' or 'nan'.") from None

    def lane(value: Scalar) -> Scalar:
        is_weak = emit.default_kind.weak or arithmetic.float_kind(emit, [value]).weak
        kind = WEAK if is_weak else widest([kind_of(value), emit.default_kind])
        return replace(scalar(emit, coerce(emit, value, kind)), residue=NO_RESIDUE)

    return lanewise(emit, lane, x)


@meaning_of(complex)
def _complex(emit: Emitter, real: Value = _ZERO, imag: Value = _ZERO) -> Value:
    if isinstance(real, Complex) and imag is _ZERO:
        return real
    return operators.as_complex(emit, Complex(scalar(emit, real), scalar(emit, imag)))[0]


@meaning_of(np.real)
def _real(emit: Emitter, z: Value, /) -> Value:
    return z.real if isinstance(z, Complex) else numeric(emit, z)


@meaning_of(np.imag)
def _imag(emit: Emitter, z: Value, /) -> Value:
    return operators.as_complex(emit, z)[0].imag


@meaning_of(np.conjugate)
def _conjugate(emit: Emitter, z: Value, /) -> Value:
    return Complex(z.real, float_op(emit, "neg", z.imag)) if isinstance(z, Complex) else numeric(emit, z)


@meaning_of(abs, np.abs)
def _abs(emit: Emitter, x: Value, /) -> Value:
    if isinstance(x, Complex):
        return float_op(emit, "hypot", *parts(x))
    if isinstance(x, Scalar) and x.literal is not None:
        return number(abs(x.literal))
    return lanewise(emit, lambda lane: (float_op if any_float(lane) else integer_op)(emit, "abs", lane), x)


@meaning_of(np.negative)
def _negative(emit: Emitter, x: Value, /) -> Value:
    return operators.unary(emit, "-", x)


@meaning_of(np.logical_not)
def _logical_not(emit: Emitter, x: Value, /) -> Value:
    return lanewise(emit, lambda lane: Scalar(emit.op("not", truth(emit, lane))), x)


@meaning_of(np.invert)
def _invert(emit: Emitter, x: Value, /) -> Value:
    is_bool = kind_of(numeric(emit, x)).type == BOOL
    return _logical_not(emit, x) if is_bool else operators.unary(emit, "~", x)


@meaning_of(np.generic.view)
def _view(emit: Emitter, x: Value, dtype: Value, /) -> Value:
    value, type = scalar(emit, x), element_type(emit, dtype)
    if value.type.kind != "f" or value.weak or type.kind not in "iuf" or type.itemsize != value.type.itemsize:
        raise emit.refuse(
            "only a NumPy float has .view here, and the new type must be as wide",
            "Write az.float32(x).view(az.uint32), or az.float64(x).view(az.int64).",
        )
    return widened(build.op("bitcast", value.expr, type=type))


@meaning_of(np.bitwise_count)
def _bit_count(emit: Emitter, x: Value, /) -> Value:
    def lane(value: Scalar) -> Scalar:
        bits = value if value.type == U64 else Scalar(integer(emit, value, "the operand"))
        return Scalar(build.cast(emit.op("popcount", integer_op(emit, "abs", bits).expr), I64))

    return lanewise(emit, lane, x)


@meaning_of(np.where)
def _where(emit: Emitter, condition: Value, x: Value, y: Value, /) -> Value:
    if isinstance(x, Complex) or isinstance(y, Complex):
        return select(emit, truth(emit, condition), x, y)
    return lanewise(emit, lambda c, a, b: scalar(emit, select(emit, truth(emit, c), a, b)), condition, x, y)


@meaning_of(round)
def _round(emit: Emitter, number: Value, ndigits: Value = NONE) -> Value | WrittenInPython:
    if ndigits == NONE:
        return lanewise(emit, partial(_round_to_int, emit, "rint"), number)
    if isinstance(number, Scalar) and number.weak and emit.default_kind.weak:
        digits = Scalar(integer(emit, ndigits, "the number of digits"))
        return WrittenInPython(prelude.round_python_float, (number, digits))
    return _numpy_round(emit, number, ndigits)


@meaning_of(np.round, np.around)
def _numpy_round(emit: Emitter, a: Value, decimals: Value | None = None) -> Value | WrittenInPython:
    if decimals is None:
        return lanewise(emit, partial(_round_in_type, emit, "rint"), a)
    digits = Scalar(integer(emit, decimals, "the number of digits"))
    return WrittenInPython(
        prelude.round_to_digits if any_float(scalar(emit, a)) else prelude.round_integer, (a, digits)
    )


@meaning_of(pow)
def _pow(emit: Emitter, base: Value, exp: Value, mod: Value = NONE) -> Value | WrittenInPython:
    if mod == NONE:
        return operators.binary(emit, "**", base, exp)
    return WrittenInPython(prelude.modular_power, (base, exp, mod))


@meaning_of(math.pow, np.float_power)
def _float_power(emit: Emitter, x: Value, y: Value, /) -> Value:
    return lanewise(emit, partial(arithmetic.float_power, emit), x, y)


@meaning_of(math.log)
def _log(emit: Emitter, x: Value, base: Value | None = None, /) -> Value | WrittenInPython:
    return WrittenInPython(prelude.log_to_base, (x, base)) if base else _float_function(emit, "log", (x,))


@meaning_of(math.hypot, np.hypot)
def _hypot(emit: Emitter, first: Value, /, *rest: Value) -> Value:
    if not rest:
        return lanewise(emit, partial(float_op, emit, "abs"), first)
    return reduce(partial(lanewise, emit, partial(float_op, emit, "hypot")), rest, first)


@meaning_of(math.ldexp, np.ldexp)
def _ldexp(emit: Emitter, x: Value, exponent: Value, /) -> Value:
    def lane(value: Scalar, power: Scalar) -> Scalar:
        kind = arithmetic.float_kind(emit, (value, power))
        fraction = scalar(emit, coerce(emit, value, kind))
        count = saturate(emit, Scalar(integer(emit, power, "the exponent")), I32)
        result = emit.op("ldexp", fraction.expr, count, type=fraction.type)
        return Scalar(emit.host(result) if kind.weak and emit.on_host(result) else result, kind.weak)

    return lanewise(emit, lane, x, exponent)


@meaning_of(np.fmod)
def _fmod(emit: Emitter, a: Value, b: Value, /) -> Value:
    return lanewise(emit, lambda x, y: (float_op if any_float(x, y) else integer_op)(emit, "rem", x, y), a, b)


@meaning_of(language.fma)
def _fma(emit: Emitter, a: Value, b: Value, c: Value) -> Value:
    return lanewise(emit, partial(float_op, emit, "fma"), a, b, c)


@meaning_of(language.saturate)
def _saturate(emit: Emitter, value: Value, dtype: Value) -> Value:
    type = element_type(emit, dtype)
    if type.kind not in "iub":
        return cast(emit, value, type)

    def lane(x: Scalar) -> Scalar:
        if not is_float(x.type):
            return widened(saturate(emit, x, type))
        rounded = _round_in_type(emit, "rint", x)
        return float_op(emit, "gt", rounded, _ZERO) if type == BOOL else widened(convert(emit, rounded, type))

    return lanewise(emit, lane, value)


for _name, _row in _FLOAT_ROWS.items():
    _register_float_function(
        _row, *(getattr(module, _name) for module in (math, np) if hasattr(module, _name))
    )
for _function, _row in (
    (np.log, "log"),
    (np.rint, "rint"),
    (math.fmod, "rem"),
    (math.remainder, "remainder"),
):
    _register_float_function(_row, _function)
for _row in ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "isnan", "isinf", "isfinite"):
    _register_complex_function(_row)
for _ufunc, _symbol in _OPERATORS.items():
    _register_operator(_ufunc, _symbol)
for _written, _functions in _IN_PRELUDE.items():
    _register_prelude(_written, _functions)
for _row in ("and", "or", "xor"):
    _register_logical(getattr(np, f"logical_{_row}"), _row)
_register_rounding("floor", math.floor, np.floor)
_register_rounding("ceil", math.ceil, np.ceil)
_register_rounding("trunc", math.trunc, np.trunc, np.fix)
_register_extremes("min", min, np.minimum, np.fmin)
_register_extremes("max", max, np.maximum, np.fmax)
