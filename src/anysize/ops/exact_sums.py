"""Sums of float64 values that do not depend on the order of the additions.

A value is cut into three digits of one long fixed-point number. Digits are added as integers, in lanes with room
for 2**36 of them, and the number is rounded to a float at the end. The first two lanes count infinities.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import new_working

_DIGIT_BITS = 27
_DIGIT_MASK = 2**_DIGIT_BITS - 1
_FRACTION_BITS = 52
_NOT_FINITE = 2047
# A float is its 53-bit mantissa times 2 ** (its exponent field - _BIAS).
_BIAS = 1075
_RISING, _FALLING, _FIRST_DIGIT = 0, 1, 2


def span_of(lowest: int, highest: int) -> tuple[int, int]:
    """For floats with these exponent fields: that of their lowest digit, and the lanes that their sum needs."""
    # Digits begin at the same places in every span, so that none changes a rounding.
    lowest -= lowest % _DIGIT_BITS
    return lowest, _FIRST_DIGIT + (highest - lowest) // _DIGIT_BITS + 3


FULL_SPAN = span_of(1, _NOT_FINITE - 1)


def digit_span(bits: Any) -> tuple[int, int]:
    """The same for an array of floats, given as int64."""
    highest = int(_exponent_or[len(bits)].reduce("max", bits, 1))
    return span_of(int(_exponent_or[len(bits)].reduce("min", bits, highest)), highest)


@az.kernel
def _exponent_or(values: Any, otherwise: int) -> Any:
    return exponent_field(values[az.index()], otherwise)


def exponent_field(bits: Any, otherwise: Any) -> Any:
    """In a kernel: that of a float which has digits, as neither 0 nor an infinity nor NaN has."""
    field = bits >> _FRACTION_BITS & _NOT_FINITE
    return otherwise if field == _NOT_FINITE or bits << 1 == 0 else max(field, 1)


def add_float(lanes: Any, bits: Any, lowest: Any) -> None:
    """In a kernel: add the float with these bits."""
    field, fraction = bits >> _FRACTION_BITS & _NOT_FINITE, bits & 2**_FRACTION_BITS - 1
    if field == _NOT_FINITE:
        # A NaN counts as both infinities, whose sum it is.
        lanes[_RISING] += fraction != 0 or bits > 0
        lanes[_FALLING] += fraction != 0 or bits < 0
        return
    mantissa = fraction | (field > 0) << _FRACTION_BITS
    digit, shift = divmod(max(max(field, 1) - lowest, 0), _DIGIT_BITS)
    upper, sign = mantissa >> _DIGIT_BITS - shift, -1 if bits < 0 else 1
    lanes[_FIRST_DIGIT + digit] += sign * (mantissa << shift & _DIGIT_MASK)
    lanes[_FIRST_DIGIT + digit + 1] += sign * (upper & _DIGIT_MASK)
    lanes[_FIRST_DIGIT + digit + 2] += sign * (upper >> _DIGIT_BITS)


def rounded_sums(table: Any, lowest: int) -> Any:
    """The float for each row of lanes."""
    sums = new_working(table, (len(table),), np.float64)
    _round[len(table)](table, lowest - _BIAS, sums)
    return sums


@az.kernel
def _round(table: Any, exponent: int, sums: Any) -> None:
    lanes = table[az.index()]
    carry = 0
    for lane in range(_FIRST_DIGIT, len(lanes)):
        carry = lanes[lane] + carry >> _DIGIT_BITS
    sign = -1 if carry < 0 else 1
    total = sign * _magnitude(lanes, sign, exponent) + 0.0
    if lanes[_RISING] or lanes[_FALLING]:
        total = (math.inf if lanes[_RISING] else 0.0) - (math.inf if lanes[_FALLING] else 0.0)
    sums[az.index()] = total


def _magnitude(lanes: Any, sign: Any, exponent: Any) -> Any:
    """With the carries passed on, no digit is negative, so nothing cancels. Two more digits take the last carry."""
    total, error, carry = az.float64(0), az.float64(0), 0
    for lane in range(_FIRST_DIGIT, len(lanes) + 2):
        carry += sign * lanes[lane] if lane < len(lanes) else 0
        part = math.ldexp(az.float64(carry & _DIGIT_MASK), exponent + (lane - _FIRST_DIGIT) * _DIGIT_BITS)
        carry >>= _DIGIT_BITS
        greater = part + total
        error += total - (greater - part)
        total = greater
    return total + error if total < math.inf else total
