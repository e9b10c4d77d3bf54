"""The gamma function and its logarithm.

A small operand is brought next to 2 by Γ(x + 1) = xΓ(x). A large one takes Stirling's series, and a negative one is
reflected: Γ(x)Γ(-x) = -π / (x sin πx).
"""

import itertools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache

from anysize.compiler.codegen.functions.circular import sine_of_half_turns
from anysize.compiler.codegen.functions.expansions import Value, fma, where
from anysize.compiler.codegen.functions.exponential import (
    exact_product,
    exact_sum,
    exp_of_sum,
    log,
    long_log,
    scaled,
)
from anysize.compiler.codegen.functions.fitting import parts, pi, polynomial

_LEAST_LARGE = 8
# From this operand on, this many terms of Stirling's series give 45 digits.
_FAR, _TERMS = 40, 20


@cache
def _bernoulli(n: int) -> Fraction:
    return (
        -sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(0)) / (n + 1)
        if n
        else Fraction(1)
    )


def _leading_terms(x: Decimal) -> Decimal:
    return (x - Decimal("0.5")) * x.ln() - x + (2 * pi()).ln() / 2


def _log_gamma(x: Decimal) -> Decimal:
    far = x + _FAR
    weights = ((k, _bernoulli(k) / (k * (k - 1))) for k in range(2, 2 * _TERMS + 1, 2))
    tail = sum(weight.numerator / far ** (k - 1) / weight.denominator for k, weight in weights)
    return _leading_terms(far) + tail - math.prod((x + k for k in range(_FAR)), start=Decimal(1)).ln()


def _log_curve(t: Decimal) -> Decimal:
    return _log_gamma(2 + t) / t


def _curve(t: Decimal) -> Decimal:
    return (_log_gamma(2 + t).exp() - 1) / t


def _tail_curve(z: Decimal) -> Decimal:
    x = 1 / z.sqrt()
    return (_log_gamma(x) - _leading_terms(x)) * x


def _tail(x: Value) -> Value:
    """What Stirling's series adds to its leading terms."""
    r = 1 / x
    return r * polynomial(r * r, _tail_curve, 0, _LEAST_LARGE**-2, x.by_type(1, 5))


def _near_two(x: Value, end: int) -> tuple[Value, Value]:
    """For an x between -0.5 and `end`: t within 0.5 of 0, and a factor.

    Γ(x) is Γ(2 + t) times the factor, or for an x under 1.5, over it.
    """
    whole = x.op("rint")
    t = x - whole
    factor = where(whole < 1, fma(x, x, x), where(whole < 2, x, x.like(1)))
    for k in range(2, end):
        factor = where(whole > k, factor * (t + k), factor)
    return t, factor


def lgamma(x: Value) -> Value:
    is_reflected = x < -0.5
    a = where(is_reflected, -x, x)
    t, factor = _near_two(a, _LEAST_LARGE)
    is_small = a < _LEAST_LARGE
    logarithm = log(where(is_small, abs(factor), a))
    small = fma(
        t, polynomial(t, _log_curve, -0.5, 0.5, x.by_type(8, 19)), where(a < 1.5, -logarithm, logarithm)
    )
    large = fma(a - 0.5, logarithm - 1, _tail(a) + ((2 * pi()).ln() - 1) / 2)
    direct = where(is_small, small, large)
    reflected = -log(abs(a * sine_of_half_turns(t)) * (1 / pi())) - direct
    # Adding 0 turns -0 into 0.
    return where(is_reflected, where(t.equals(0) | a.equals(math.inf), math.inf, reflected), direct + 0.0)


def _root_of_large(x: Value) -> Value:
    """The square root of Γ(x), which stays finite for as long as Γ(-x) is not zero.

    The exponent is a sum of two floats, since its error becomes the result's.
    """
    high, low = long_log(x)
    constant, constant_rest = itertools.islice(parts((2 * pi()).ln() / 2, x), 2)
    product, rest = exact_product(x - 0.5, high)
    total, lost = exact_sum(product, -x)
    total, lost_too = exact_sum(total, x.like(constant))
    rest = fma(x - 0.5, low, rest) + (lost + lost_too + constant_rest)
    total, rest = exact_sum(total, rest + _tail(x))
    return scaled(*exp_of_sum(total * 0.5, rest * 0.5))


def tgamma(x: Value) -> Value:
    # Products give each factorial that the type can hold exactly.
    end, is_reflected = x.by_type(15, 24), x < -0.5
    a = where(is_reflected, -x, x)
    t, factor = _near_two(a, end)
    near = fma(t, polynomial(t, _curve, -0.5, 0.5, x.by_type(8, 20)), 1)
    small = where(a < 1.5, near / factor.op("copysign", a), near * factor)
    root = _root_of_large(a.op("min", x.by_type(50, 200)))
    first, second = where(a < end, small, root), where(a < end, 1, root)
    half = (a - t) * 0.5
    sine = sine_of_half_turns(where(half.op("rint").equals(half), -t, t))  # of x
    reflected = where(t.equals(0), math.nan, pi() / (a * sine * first) / second)
    return where(is_reflected, reflected, first * second)


FUNCTIONS: dict[str, Callable[..., Value]] = {f.__name__: f for f in (lgamma, tgamma)}
