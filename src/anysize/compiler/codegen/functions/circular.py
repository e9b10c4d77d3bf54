"""Sines and their kin, their inverses, and the hypotenuse."""

import itertools
import math
from collections.abc import Callable
from decimal import Decimal

from anysize.compiler.codegen.functions.expansions import Value, fma, nearest_whole, where
from anysize.compiler.codegen.functions.fitting import (
    arctangent,
    less_multiple,
    parts,
    pi,
    polynomial,
    series,
)

_MOST_SQUARED = 0.64  # a little over (pi / 4) ** 2, since a large angle's count of quarters is rough


def _sine_curve(z: Decimal) -> Decimal:
    """With z = r * r, sin(r) is r + r * z * this."""
    return series(Decimal(-1) / 6, lambda k: -z / ((2 * k + 2) * (2 * k + 3)))


def _cosine_curve(z: Decimal) -> Decimal:
    """cos(r) is 1 + z * this."""
    return series(Decimal(-1) / 2, lambda k: -z / ((2 * k + 1) * (2 * k + 2)))


def _half_turn_curve(z: Decimal) -> Decimal:
    return series(pi(), lambda k: -z * pi() ** 2 / (2 * k * (2 * k + 1)))


def sine_of_half_turns(t: Value) -> Value:
    """sin(pi * t), for a t within 0.5 of 0."""
    return t * polynomial(t * t, _half_turn_curve, 0, 0.25, t.by_type(4, 8))


def _quartered(x: Value) -> tuple[Value, Value, Value]:
    """The whole quarter turns in abs(x), and the sine and the cosine of what is left."""
    a = abs(x)
    whole, quarters = nearest_whole(a, 2 / pi())
    # Past this, three floats hold too few of pi's digits.
    r = less_multiple(a, whole, pi() / 2, 3).only_if(~(a > 2.0 ** x.by_type(17, 40)))
    z = r * r
    sine = fma(r * z, polynomial(z, _sine_curve, 0, _MOST_SQUARED, x.by_type(3, 6)), r)
    return quarters, sine, fma(z, polynomial(z, _cosine_curve, 0, _MOST_SQUARED, x.by_type(3, 6)), 1)


def _is_set(quarters: Value, bit: int) -> Value:
    return (quarters & bit).differs_from(0)


def _negated_if(condition: Value, x: Value) -> Value:
    return where(condition, -x, x)


def sin(x: Value) -> Value:
    quarters, sine, cosine = _quartered(x)
    return _negated_if(_is_set(quarters, 2) ^ x.is_signed, where(_is_set(quarters, 1), cosine, sine))


def cos(x: Value) -> Value:
    quarters, sine, cosine = _quartered(x)
    return _negated_if(_is_set(quarters + 1, 2), where(_is_set(quarters, 1), sine, cosine))


def tan(x: Value) -> Value:
    quarters, sine, cosine = _quartered(x)
    is_odd = _is_set(quarters, 1)
    return _negated_if(x.is_signed, where(is_odd, -cosine, sine) / where(is_odd, sine, cosine))


def _arctangent_curve(z: Decimal) -> Decimal:
    """With z = t * t, atan(t) is t + t * z * this."""
    return (arctangent(z.sqrt()) / z.sqrt() - 1) / z


def _taken_from(constant: Decimal, x: Value) -> Value:
    high, low = itertools.islice(parts(constant, x), 2)
    return high + (low - x)


def atan2(y: Value, x: Value) -> Value:
    up, along = abs(y), abs(x)
    is_steep = up > along
    t = where(is_steep, along, up) / where(is_steep, up, along)
    t = where(up.equals(along), where(up > 0, 1, x.like(0)), t)  # two zeros, or two infinities
    z = t * t
    angle = fma(t * z, polynomial(z, _arctangent_curve, 0, 1, x.by_type(8, 20)), t)
    angle = where(is_steep, _taken_from(pi() / 2, angle), angle)
    return where(x.is_signed, _taken_from(pi(), angle), angle).op("copysign", y)


def atan(x: Value) -> Value:
    return atan2(x, x.like(1))


def asin(x: Value) -> Value:
    return atan2(x, fma(x, -x, 1).op("sqrt"))


def acos(x: Value) -> Value:
    return atan2(fma(x, -x, 1).op("sqrt"), x)


def hypot(x: Value, y: Value) -> Value:
    squares, least = fma(x, x, y * y), float(x.format.tiny) * 2.0**x.format.nmant
    is_in_range = (squares > least) & (squares < math.inf)
    return squares.op("sqrt").only_if(is_in_range | (x.equals(0) & y.equals(0)))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    f.__name__: f for f in (sin, cos, tan, asin, acos, atan, atan2, hypot)
}
