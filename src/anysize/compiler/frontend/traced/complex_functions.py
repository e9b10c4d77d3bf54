"""NumPy's ufuncs on complex numbers, with the values at zeros and infinities that annex G of C99 gives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anysize.compiler.frontend.traced.real_functions import Function
from anysize.compiler.frontend.traced.values import Complex, Real, cast, where
from anysize.compiler.ir.types import BOOL


def _is_nan(x: Real) -> Real:
    return x != x


def _has_nan(z: Complex) -> Real:
    return _is_nan(z.real) | _is_nan(z.imag)


def _has_infinity(z: Complex) -> Real:
    return z.real.op("isinf") | z.imag.op("isinf")


def _modulus(z: Complex) -> Real:
    return z.real.op("hypot", z.imag)


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _turned(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """`-i f(iz)`, which makes a circular function of a hyperbolic one."""

    def turned(z: Complex) -> Complex:
        result = function(_times_i(z))
        return Complex(result.imag, -result.real)

    return turned


def _scaled(z: Complex, factor: float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def _multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, which scales by the divisor's larger part so that no square overflows."""
    is_flat = abs(b.real) >= abs(b.imag)
    large, small = where(is_flat, b.real, b.imag), where(is_flat, b.imag, b.real)
    first, second = where(is_flat, a.real, a.imag), where(is_flat, a.imag, a.real)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    imag = where(is_flat, second - first * ratio, first * ratio - second) * scale
    by_zero = Complex(a.real / abs(large), a.imag / abs(large))
    return where(large == 0, by_zero, Complex((first + second * ratio) * scale, imag))  # type: ignore[no-any-return]


def _one(z: Complex) -> Complex:
    return Complex(z.real.like(1), z.real.like(0))


def _sqrt(z: Complex) -> Complex:
    x, y, limits = z.real, z.imag, np.finfo(z.real.type)
    size = abs(x).op("max", abs(y))
    # By an even power of two, so that the sum below neither overflows nor loses digits.
    root = where(size > float(limits.max) / 4, 0.5, where(size < float(limits.tiny) * 4, 2.0**30, x.like(1)))
    scaled = Complex(x * root * root, y * root * root)
    larger = ((abs(scaled.real) + _modulus(scaled)) / 2).op("sqrt") / root
    larger = where(y.op("isinf"), math.inf, larger)
    smaller = where(y.op("isinf"), math.inf, where(larger == 0, 0, abs(y) / (2 * larger)))
    is_left = x < 0
    return Complex(where(is_left, smaller, larger), where(is_left, larger, smaller).op("copysign", y))


def _times(size: Real, factor: Real, x: Real) -> Real:
    """`size` is a function of `x`. Where that is exactly 0 or infinite, so is the result, even at an unknown angle."""
    return where(_is_nan(factor) & (x.op("isinf") | ((x == 0) & (size == 0))), size, size * factor)  # type: ignore[no-any-return]


def _exp(z: Complex) -> Complex:
    x, y, size = z.real, z.imag, z.real.op("exp")
    imag = where(size == 0, _times(size, y.op("sin"), x), size * y.op("sin"))
    return Complex(_times(size, y.op("cos"), x), where(y == 0, y, imag))


def _expm1(z: Complex) -> Complex:
    half, whole = (z.imag / 2).op("sin"), _exp(z)
    near = z.real.op("expm1") * z.imag.op("cos") - 2 * half * half
    return Complex(where(abs(z.real) < 1, near, whole.real - 1), whole.imag)


def _log_modulus(z: Complex) -> Real:
    is_large = _modulus(z).op("isinf")
    halved = _modulus(_scaled(z, 0.5)).op("log") + math.log(2)
    return where(is_large, halved, _modulus(z).op("log"))  # type: ignore[no-any-return]


def _log(z: Complex) -> Complex:
    return Complex(_log_modulus(z), z.imag.op("atan2", z.real))


def _log1p(z: Complex) -> Complex:
    x, y = z.real, z.imag
    far = _log(Complex(x + 1, y))
    return Complex(where(_modulus(z) < 0.5, (x * (2 + x) + y * y).op("log1p") / 2, far.real), far.imag)


def _power(base: Complex, exponent: Complex) -> Complex:
    general = _exp(_multiply(exponent, _log(base)))
    zero = Complex(base.real.like(0), base.real.like(0))
    general = where(_is_zero(base) & (exponent.real > 0), zero, general)
    return where(_is_zero(exponent), _one(base), general)  # type: ignore[no-any-return]


def _is_zero(z: Complex) -> Real:
    return (z.real == 0) & (z.imag == 0)


def _sinh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    return Complex(_times(x.op("sinh"), y.op("cos"), x), where(y == 0, y, x.op("cosh") * y.op("sin")))


def _cosh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    imag = where(x == 0, _times(x, y.op("sin"), x), x.op("sinh") * y.op("sin"))
    return Complex(_times(x.op("cosh"), y.op("cos"), x), where(y == 0, y * x.like(1).op("copysign", x), imag))


def _tanh(z: Complex) -> Complex:
    """Kahan's form, which does not overflow."""
    x, y = z.real, z.imag
    t, s = y.op("tan"), x.op("sinh")
    b = 1 + t * t
    below = 1 + b * s * s
    near = Complex(where(x == 0, x, b * (1 + s * s).op("sqrt") * s / below), t / below)
    rest = _times((-2 * abs(x)).op("exp"), 4 * y.op("sin") * y.op("cos"), x)
    is_far = (abs(x) > 22) & (y.op("isfinite") | x.op("isinf"))
    result = where(is_far, Complex(x.like(1).op("copysign", x), rest), near)
    return Complex(result.real, where(y == 0, y, result.imag))


def _is_huge(z: Complex) -> Real:
    """There the inverse functions are `log(2z)`, turned, to the last digit."""
    return _modulus(z) > 2 / float(np.finfo(z.real.type).eps)


def _roots(z: Complex) -> tuple[Complex, Complex]:
    return _sqrt(Complex(1 - z.real, -z.imag)), _sqrt(Complex(1 + z.real, z.imag))


def _asin(z: Complex) -> Complex:
    (a, b), x, y = _roots(z), z.real, z.imag
    near = Complex(
        x.op("atan2", a.real * b.real - a.imag * b.imag), (a.real * b.imag - a.imag * b.real).op("asinh")
    )
    far = Complex(x.op("atan2", abs(y)), _log_modulus(z) + math.log(2))
    result = where(_is_huge(z), far, near)
    return Complex(where(x == 0, x, result.real), result.imag.op("copysign", y))


def _acos(z: Complex) -> Complex:
    (a, b), x, y = _roots(z), z.real, z.imag
    near = Complex(2 * a.real.op("atan2", b.real), (b.real * a.imag - b.imag * a.real).op("asinh"))
    far = Complex(abs(y).op("atan2", x), _log_modulus(z) + math.log(2))
    result = where(_is_huge(z), far, near)
    return Complex(where(x == 0, math.pi / 2, result.real), result.imag.op("copysign", -y))


def _acosh(z: Complex) -> Complex:
    turned = _acos(z)
    return Complex(abs(turned.imag), turned.real.op("copysign", z.imag))


def _atanh(z: Complex) -> Complex:
    x, y = abs(z.real), z.imag
    gap = (1 - x).op("hypot", y)
    beside_one = ((1 + x).op("hypot", y) / gap).op("log") / 2
    real = where(gap < 0.5, beside_one, (4 * x / (gap * gap)).op("log1p") / 4)
    near = Complex(real, (2 * y).op("atan2", (1 - x) * (1 + x) - y * y) / 2)
    quarter_turn = where(_is_nan(y), y, y.like(math.pi / 2).op("copysign", y))
    far = Complex(where(_has_infinity(z), 0, x / _modulus(z) / _modulus(z)), quarter_turn)
    result = where(_is_huge(z), far, near)
    return Complex(where(x == 0, x, result.real).op("copysign", z.real), result.imag)


def _sign(z: Complex) -> Complex:
    size = _modulus(z)
    return where(size == 0, Complex(size, size), Complex(z.real / size, z.imag / size))  # type: ignore[no-any-return]


def _ordered(name: str) -> Function:
    """By the real parts first."""

    def compare(a: Complex, b: Complex) -> Real:
        by_real = a.real.op(name[0] + "t", b.real) & ~_is_nan(a.imag) & ~_is_nan(b.imag)
        return by_real | ((a.real == b.real) & a.imag.op(name, b.imag))

    return compare


def _extreme(name: str, skips_nan: bool) -> Function:
    return lambda a, b: where(_has_nan(b if skips_nan else a) | _ordered(name)(a, b), a, b)


def _equal(a: Complex, b: Complex) -> Real:
    return (a.real == b.real) & (a.imag == b.imag)


def _logical(name: str) -> Function:
    def truth(value: Any) -> Any:
        return cast(value, BOOL)

    return lambda a, b: truth(a).op(name, truth(b))


FUNCTIONS: dict[str, Function] = {
    "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "float_power": _power,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "absolute": _modulus,
    "sign": _sign,
    "square": lambda z: _multiply(z, z),
    "reciprocal": lambda z: _divide(_one(z), z),
    "rint": lambda z: Complex(z.real.op("rint"), z.imag.op("rint")),
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: _exp(_scaled(z, math.log(2))),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _scaled(_log(z), 1 / math.log(2)),
    "log10": lambda z: _scaled(_log(z), 1 / math.log(10)),
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(_times_i(z)),
    "tan": _turned(_tanh),
    "arcsin": _asin,
    "arccos": _acos,
    "arctan": _turned(_atanh),
    "arcsinh": _turned(_asin),
    "arccosh": _acosh,
    "arctanh": _atanh,
    "isnan": _has_nan,
    "isinf": _has_infinity,
    "isfinite": lambda z: z.real.op("isfinite") & z.imag.op("isfinite"),
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "less": _ordered("lt"),
    "less_equal": _ordered("le"),
    "greater": _ordered("gt"),
    "greater_equal": _ordered("ge"),
    "maximum": _extreme("ge", skips_nan=False),
    "minimum": _extreme("le", skips_nan=False),
    "fmax": _extreme("ge", skips_nan=True),
    "fmin": _extreme("le", skips_nan=True),
    "logical_not": _is_zero,
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor")},
}
