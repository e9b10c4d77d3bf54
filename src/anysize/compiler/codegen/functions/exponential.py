"""Exponentials and logarithms, and what is made of them: powers, hyperbolic functions and the error function.

`min` and `max` keep their first operand unless the second is beyond it, so a clamp passes a NaN on.
"""

import itertools
import math
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from anysize.compiler.codegen.functions.expansions import Value, fma, nearest_whole, where
from anysize.compiler.codegen.functions.fitting import less_multiple, parts, pi, polynomial, series

_HALF_LN2 = 0.3467
_MOST_RATIO_SQUARED = 0.0295  # of (m - 1) / (m + 1), for m within a factor of sqrt(2) of 1


def _ln(base: int | None) -> Decimal:
    return Decimal(base).ln() if base else Decimal(1)


def _exp_curve(r: Decimal) -> Decimal:
    return (r.exp() - 1 - r) / r**2


def _past_linear(r: Value) -> Value:
    """(exp(r) - 1 - r) / r**2"""
    return polynomial(r, _exp_curve, -_HALF_LN2, _HALF_LN2, r.by_type(5, 10))


def _power_of_two(n: Value, like: Value) -> Value:
    """Of the whole number in the low bits of `n`."""
    return ((n << like.format.nmant) + like.like(1).bits).op("bitcast", type=like.type)


def scaled(x: Value, n: Value) -> Value:
    """In two steps, since the result may be subnormal or infinite."""
    half = n >> 1
    return x * _power_of_two(half, x) * _power_of_two(n - half, x)


def _within_range(x: Value, base: int | None = None) -> Value:
    """A little past where the exponential becomes zero, and infinite."""
    unit, form = float(_ln(2) / _ln(base)), x.format
    return x.op("max", (form.minexp - form.nmant - 3) * unit).op("min", (form.maxexp + 1) * unit)


def exp(x: Value, base: int | None = None) -> Value:
    x = _within_range(x, base)
    whole, n = nearest_whole(x, _ln(base) / _ln(2))
    r = (x - whole if base == 2 else less_multiple(x, whole, _ln(2) / _ln(base), 2)) * _ln(base)
    return scaled(fma(r * r, _past_linear(r), r) + 1, n)


def exp_of_sum(high: Value, low: Value) -> tuple[Value, Value]:
    """exp(high + low), as a value near 1 and the power of two by which to scale it."""
    x = _within_range(high)
    whole, n = nearest_whole(x, 1 / _ln(2))
    ln2, ln2_rest = itertools.islice(parts(_ln(2), x), 2)
    exact, rest = fma(whole, -ln2, x), fma(whole, -ln2_rest, where(x.differs_from(high), 0, low))
    r = exact + rest
    return exact + fma(r * r, _past_linear(r), rest) + 1, n


def _expm1_moderate(x: Value) -> Value:
    """For an x whose exponential is well within the type's range."""
    whole, n = nearest_whole(x, 1 / _ln(2))
    r, scale = less_multiple(x, whole, _ln(2), 2), _power_of_two(n, x)
    return fma(scale, fma(r * r, _past_linear(r), r), scale - 1)


def _is_moderate(x: Value) -> Value:
    return ~(x > (x.format.maxexp - 2) * math.log(2))


def expm1(x: Value) -> Value:
    return _expm1_moderate(x.op("max", -50)).op("copysign", x).only_if(_is_moderate(x))


def tanh(x: Value) -> Value:
    grown = _expm1_moderate(2 * abs(x).op("min", 25))
    return (grown / (grown + 2)).op("copysign", x)


def sinh(x: Value) -> Value:
    grown = _expm1_moderate(abs(x))
    return ((grown + grown / (grown + 1)) * 0.5).op("copysign", x).only_if(_is_moderate(abs(x)))


def cosh(x: Value) -> Value:
    grown = exp(abs(x))
    return fma(grown, 0.5, 0.5 / grown).only_if(_is_moderate(abs(x)))


def _split(x: Value) -> tuple[Value, Value]:
    """k and f, such that a positive x is 2**k * (1 + f), with 1 + f within a factor of sqrt(2) of 1."""
    form = x.format
    is_subnormal, lift, bias = x < float(form.tiny), 2.0**form.nmant, form.maxexp - 1
    root = x.like(math.sqrt(0.5)).bits
    moved = where(is_subnormal, x * lift, x).bits + (x.like(1).bits - root)
    # Set into the low bits of a float, the exponent needs no conversion, which AVX2 lacks for 64 bits.
    exponent = ((moved >> form.nmant) | x.like(lift).bits).op("bitcast", type=x.type)
    k = exponent - where(is_subnormal, lift + bias + form.nmant, x.like(lift + bias))
    return k, ((moved & (2**form.nmant - 1)) + root).op("bitcast", type=x.type) - 1


def _log_curve(z: Decimal) -> Decimal:
    """With z = s * s, log((1 + s) / (1 - s)) is 2s + s * z * this."""
    return series(Decimal(2) / 3, lambda k: z * (2 * k + 1) / (2 * k + 3))


def _log_curve_rest(z: Decimal) -> Decimal:
    return (_log_curve(z) - Decimal(2) / 3) / z


def _or_special(x: Value, logarithm: Value) -> Value:
    return where(x > 0, where(x < math.inf, logarithm, x), where(x.equals(0), -math.inf, x.like(math.nan)))


def log(x: Value, base: int | None = None, correction: Value | None = None) -> Value:
    k, f = _split(x)
    s = f / (f + 2)
    z = s * s
    tail = s * fma(z, polynomial(z, _log_curve, 0, _MOST_RATIO_SQUARED, x.by_type(2, 6)), -f)
    tail = tail + correction if correction else tail
    if base:
        scale, scale_rest = itertools.islice(parts(1 / _ln(base), x), 2)
        near_one = fma(f, scale, fma(tail, scale, f * scale_rest))
    else:
        near_one = f + tail
    unit, unit_rest = itertools.islice(parts(_ln(2) / _ln(base), x), 2)
    return _or_special(x, fma(k, unit, fma(k, unit_rest, near_one)))


def log1p(x: Value) -> Value:
    rounded = x + 1
    return where(abs(x) < float(x.format.eps) / 2, x, log(rounded, correction=(x - (rounded - 1)) / rounded))


def _has_square(x: Value) -> Value:
    return ~(x > 2.0 ** (x.format.maxexp // 2 - 1))


def asinh(x: Value) -> Value:
    a = abs(x)
    return log1p(a + a * a / (fma(a, a, 1).op("sqrt") + 1)).op("copysign", x).only_if(_has_square(a))


def acosh(x: Value) -> Value:
    t = x - 1
    return where(x < 1, math.nan, log1p(t + fma(t, t, t + t).op("sqrt"))).only_if(_has_square(x))


def atanh(x: Value) -> Value:
    a = abs(x)
    return (log1p((a + a) / (1 - a)) * 0.5).op("copysign", x)


def exact_sum(large: Value, small: Value) -> tuple[Value, Value]:
    total = large + small
    return total, large - total + small


def exact_product(a: Value, b: Value | float) -> tuple[Value, Value]:
    product = a * b
    return product, fma(a, b, -product)


def long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm as a sum of two floats. A power multiplies its error by as much as 700."""
    k, f = _split(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_rest = fma(-s, f, f - 2 * s) * inverse
    z, z_rest = exact_product(s, s)
    cube, cube_rest = exact_product(s, z)
    third, third_rest = itertools.islice(parts(Decimal(2) / 3, x), 2)
    ln2, ln2_rest = itertools.islice(parts(_ln(2), x), 2)
    term, term_rest = exact_product(cube, third)
    whole, whole_rest = exact_product(k, ln2)
    higher = polynomial(z, _log_curve_rest, 0, _MOST_RATIO_SQUARED, x.by_type(2, 7))
    rest = fma(cube, fma(z, higher, third_rest), fma(fma(s, z_rest, cube_rest), third, term_rest))
    rest = rest + fma(s_rest, fma(z, 2, 2), fma(k, ln2_rest, whole_rest))
    total, lost = exact_sum(whole, 2 * s)
    total, lost_too = exact_sum(total, term)
    return exact_sum(total, rest + (lost + lost_too))


def power(x: Value, y: Value) -> Value:
    a = abs(x)
    high, low = long_log(a)
    product, rest = exact_product(y, _or_special(a, high))
    size = scaled(*exp_of_sum(product, fma(y, low, rest)))
    is_whole, half = y.op("rint").equals(y), y * 0.5
    signed = where(is_whole & half.op("rint").differs_from(half), size.op("copysign", x), size)
    signed = where((x < 0) & (a < math.inf) & ~is_whole, math.nan, signed)
    return where(y.equals(0) | x.equals(1) | (a.equals(1) & abs(y).equals(math.inf)), 1, signed)


def cbrt(x: Value) -> Value:
    a = abs(x)
    guess = exp(log(a, 2) * (1 / 3), 2)
    root = fma(a / (guess * guess) - guess, 1 / 3, guess)  # one of Newton's steps
    return where((a > 0) & (a < math.inf), root.op("copysign", x), x)


def _scaled_erfc(a: Decimal) -> Decimal:
    """erfc(a) * exp(a * a): by the series of erf, or for a large `a` by Laplace's continued fraction."""
    if a < 7:
        return (a * a).exp() - series(2 * a, lambda k: 2 * a * a / (2 * k + 1)) / pi().sqrt()
    fraction = a
    for k in range(60, 0, -1):
        fraction = a + Decimal(k) / 2 / fraction
    return 1 / (fraction * pi().sqrt())


def _erf_curve(a: Decimal) -> Decimal:
    """erfc(a) is exp(a * this)."""
    return _scaled_erfc(a).ln() / a - a


def erf(x: Value) -> Value:
    end = x.by_type(4, 6)  # where it rounds to 1
    a = abs(x).op("min", end)
    return _expm1_moderate(a * polynomial(a, _erf_curve, 0, end, x.by_type(11, 29))).op("copysign", x)


def _erfc_curve(t: Decimal) -> Decimal:
    a = 3 * (1 + t) / (1 - t)
    return _scaled_erfc(a) * (1 + 2 * a)


def erfc(x: Value) -> Value:
    end = x.by_type(11, 28)  # where it rounds to 0
    a = abs(x).op("min", end)
    factor = polynomial((a - 3) / (a + 3), _erfc_curve, -1, (end - 3) / (end + 3), x.by_type(10, 23))
    bell, n = exp_of_sum(*exact_product(a, -a))
    tail = scaled(bell * factor / fma(a, 2, 1), n)
    return where(x.equals(0), 1, where(x < 0, 2 - tail, tail))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{
        f.__name__: f
        for f in (exp, expm1, sinh, cosh, tanh, log, log1p, asinh, acosh, atanh, cbrt, erf, erfc)
    },
    **{f"{f.__name__}{base}": partial(f, base=base) for f in (exp, log) for base in (2, 10)},
    "pow": power,
}
