"""Library functions that are simplest to write in the kernel language itself. They are inlined, never run."""

import math
from typing import Any

import numpy as np

from anysize import language


def degrees(x: Any, /) -> Any:
    return x * (180 / math.pi)


def radians(x: Any, /) -> Any:
    return x * (math.pi / 180)


def square(x: Any, /) -> Any:
    return x * x


def reciprocal(x: Any, /) -> Any:
    return 1 / x


def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def sign(x: Any, /) -> Any:
    return np.where(x > 0, 1, np.where(x < 0, -1, np.where(x == 0, 0, x)))


def signbit(x: Any, /) -> Any:
    return math.copysign(1.0, x) < 0


def heaviside(x: Any, at_zero: Any, /) -> Any:
    return np.where(x > 0, 1.0, np.where(x < 0, 0.0, np.where(x == 0, at_zero, x)))


def sinc(x: Any, /) -> Any:
    return np.where(x == 0, 1.0, math.sin(math.pi * x) / (math.pi * x))


def logaddexp(a: Any, b: Any, /) -> Any:
    return np.where(a == b, a + math.log(2), np.maximum(a, b) + math.log1p(math.exp(-abs(a - b))))


def expit(x: Any, /) -> Any:
    return 1 / (1 + math.exp(-x))


def logit(p: Any, /) -> Any:
    """Near one half the quotient is near one, and its logarithm would lose digits."""
    return np.where(abs(p - 0.5) < 0.2, 2 * math.atanh(2 * (p - 0.5)), math.log(p / (1 - p)))


def ndtr(x: Any, /) -> Any:
    return math.erfc(x * -math.sqrt(0.5)) / 2


def xlogy(x: Any, y: Any, /) -> Any:
    return np.where(x == 0 and y == y, 0, x * math.log(y))


def erfinv(y: Any, /) -> Any:
    """Winitzki's approximation has three digits, and each step of Halley's method triples them."""
    size = abs(y) * 1.0
    logarithm = math.log((1 - size) * (1 + size))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = math.sqrt(max(math.sqrt(middle * middle - logarithm / 0.147) - middle, 0))
    for _ in (1, 2, 3):
        # Near one, only the complement has the digits that tell neighbouring answers apart.
        excess = np.where(size < 0.5, math.erf(x) - size, 1 - size - math.erfc(x))
        x -= excess / (2 / math.sqrt(math.pi) * math.exp(-x * x) + x * excess)
    return math.copysign(np.where(size == 1, math.inf, x), y)


def log_to_base(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


def round_to_digits(x: Any, digits: Any) -> Any:
    scale = 10.0 ** abs(digits)
    rounded = np.rint(x * scale) / scale if digits >= 0 else np.rint(x / scale) * scale
    return np.where(np.isfinite(rounded), rounded, x)


def round_python_float(x: Any, digits: Any) -> Any:
    """Python rounds the exact value, so 1.115 gives 1.11, though 1.115 * 100 rounds to 111.5."""
    scale = 10.0 ** abs(digits)
    scaled = x * scale if digits >= 0 else x / scale
    excess = language.fma(x, scale, -scaled) if digits >= 0 else language.fma(-scaled, scale, x)
    is_false_tie = abs(scaled - np.rint(scaled)) == 0.5 and excess != 0
    whole = math.copysign(scaled + math.copysign(0.5, excess), x) if is_false_tie else np.rint(scaled)
    rounded = whole / scale if digits >= 0 else whole * scale
    return rounded if abs(scaled) < 2.0**53 and math.isfinite(rounded) else x


def round_integer(x: Any, digits: Any) -> Any:
    unit = 10 ** max(-digits, 0)
    units, rest = x // unit, x % unit
    return (units + (2 * rest > unit or (2 * rest == unit and units & 1 == 1))) * unit


def both_quotient_and_remainder(a: Any, b: Any, /) -> Any:
    return a // b, a % b


def modf(x: Any, /) -> Any:
    whole = np.trunc(x * 1.0)
    return math.copysign(0.0 if math.isinf(x) else x - whole, x), whole


def frexp(x: Any, /) -> Any:
    if x == 0 or not math.isfinite(x):
        return x * 1.0, 0
    exponent = math.floor(math.log2(abs(x))) + 1
    # The logarithm is rounded, so it may be one out either way.
    size = abs(math.ldexp(x, -exponent))
    exponent += (size >= 1) - (size < 0.5)
    return math.ldexp(x, -exponent), exponent


def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    gap = abs(a - b)
    return a == b or (math.isfinite(gap) and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def numpy_isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return a == b or (math.isfinite(abs(b)) and abs(a - b) <= atol + rtol * abs(b))


def nan_to_num(x: Any, /, *, nan: Any = 0.0) -> Any:
    largest = np.finfo(np.array((x * 1.0,)).dtype).max
    return np.where(x == x, np.clip(x, -largest, largest), nan)


def dist(p: Any, q: Any, /) -> Any:
    return math.hypot(*(a - b for a, b in zip(p, q, strict=True)))


def dot(p: Any, q: Any, /) -> Any:
    return sum(a * b for a, b in zip(p, q, strict=True))


def sum_of(items: Any, /, start: Any = 0) -> Any:
    return sum(items, start)


def prod_of(items: Any, /, *, start: Any = 1) -> Any:
    return math.prod(items, start=start)


def min_of(items: Any, /) -> Any:
    return min(items)


def max_of(items: Any, /) -> Any:
    return max(items)


def any_of(items: Any, /) -> Any:
    return any(items)


def all_of(items: Any, /) -> Any:
    return all(items)


def gcd(*integers: Any) -> Any:
    result = 0
    for integer in integers:
        other = abs(integer) | 0  # refuses a float
        while other:
            result, other = other, result % other
    return result


def lcm(*integers: Any) -> Any:
    result = 1
    for integer in integers:
        result = result // math.gcd(result, integer) * abs(integer) if result and integer else 0
    return result


def isqrt(n: Any, /) -> Any:
    if n < 0:
        raise ValueError("isqrt() of a negative number")
    root = 0
    for shift in range(31, -1, -1):
        trial = root | 1 << shift
        if language.uint64(trial * trial) <= n | 0:
            root = trial
    return root


def perm(n: Any, k: Any = None, /) -> Any:
    count = n if k is None else k
    if n < 0 or count < 0:
        raise ValueError("a negative number has no factorial")
    return math.prod(range(n - count + 1, n + 1)) if count <= n else 0


def factorial(n: Any, /) -> Any:
    return math.perm(n)


def comb(n: Any, k: Any, /) -> Any:
    if n < 0 or k < 0:
        raise ValueError("comb() of a negative number")
    result = int(k <= n)
    for chosen in range(1, min(k, n - k) + 1):
        # Cancelling first keeps every step as small as the answer.
        common = math.gcd(result, chosen)
        result = result // common * ((n - chosen + 1) // (chosen // common))
    return result


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if exponent < 0 or not 0 < modulus <= 2**32:
        raise ValueError("in a kernel, pow() needs an exponent of 0 or more and a modulus from 1 to 2**32")
    result, factor = language.uint64(1 % modulus), language.uint64(base % modulus | 0)
    while exponent:
        if exponent & 1:
            result = result * factor % modulus
        factor, exponent = factor * factor % modulus, exponent >> 1
    return language.int64(result)


def phase(z: Any, /) -> Any:
    return math.atan2(z.imag, z.real)


def polar(z: Any, /) -> Any:
    return abs(z), phase(z)


def rect(radius: Any, angle: Any, /) -> Any:
    return complex(radius * math.cos(angle), radius * math.sin(angle))


def complex_exp(z: Any) -> Any:
    size = math.exp(z.real)
    return complex(size * math.cos(z.imag), z.imag if z.imag == 0 else size * math.sin(z.imag))


def complex_log(z: Any) -> Any:
    return complex(math.log(abs(z)), phase(z))


def complex_sqrt(z: Any) -> Any:
    larger = math.sqrt(abs(z.real) / 2 + abs(z) / 2)
    smaller = abs(z.imag) / (2 * larger) if larger else larger
    real, imag = (larger, smaller) if z.real >= 0 else (smaller, larger)
    return complex(real, math.copysign(imag, z.imag))


def complex_sin(z: Any) -> Any:
    return complex(math.sin(z.real) * math.cosh(z.imag), math.cos(z.real) * math.sinh(z.imag))


def complex_cos(z: Any) -> Any:
    return complex(math.cos(z.real) * math.cosh(z.imag), -math.sin(z.real) * math.sinh(z.imag))


def complex_sinh(z: Any) -> Any:
    return complex(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


def complex_cosh(z: Any) -> Any:
    return complex(math.cosh(z.real) * math.cos(z.imag), math.sinh(z.real) * math.sin(z.imag))


def complex_isnan(z: Any) -> Any:
    return math.isnan(z.real) or math.isnan(z.imag)


def complex_isinf(z: Any) -> Any:
    return math.isinf(z.real) or math.isinf(z.imag)


def complex_isfinite(z: Any) -> Any:
    return math.isfinite(z.real) and math.isfinite(z.imag)
