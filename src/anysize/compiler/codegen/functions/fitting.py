"""Polynomials and constants, worked out in decimal arithmetic, so that they are the same on every machine."""

import decimal
import itertools
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache

from anysize.compiler.codegen.functions.expansions import Value, fma
from anysize.compiler.ir.types import convert

# Traced functions run under this, whatever the user's own context is.
PRECISE = decimal.Context(prec=70, traps=[decimal.InvalidOperation])

Curve = Callable[[Decimal], Decimal]


def polynomial(x: Value, curve: Curve, low: float, high: float, degree: int) -> Value:
    """Close to the best polynomial for `curve` between `low` and `high`, at `x`."""
    highest, *rest = _interpolate(curve, low, high, degree)
    total = x.like(highest)
    for coefficient in rest:
        total = fma(total, x, coefficient)
    return total


@cache
def _interpolate(curve: Curve, low: float, high: float, degree: int) -> list[Decimal]:
    """Through Chebyshev's nodes, by Newton's divided differences. The highest power comes first."""
    cosines = (math.cos(math.pi * (k + 0.5) / (degree + 1)) for k in range(degree + 1))
    # The last digits keep every node off zero, where curves such as sin(x) / x cannot be evaluated.
    nodes = [Decimal(f"{(low + high + (high - low) * cosine) / 2:.7f}1") for cosine in cosines]
    differences = [curve(node) for node in nodes]
    for order in range(1, degree + 1):
        for k in range(degree, order - 1, -1):
            differences[k] = (differences[k] - differences[k - 1]) / (nodes[k] - nodes[k - order])
    coefficients = [differences[-1]]
    for node, difference in zip(nodes[-2::-1], differences[-2::-1], strict=True):
        pairs = zip([*coefficients, difference], [Decimal(0), *coefficients], strict=True)
        coefficients = [own - node * higher for own, higher in pairs]
    return coefficients


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of the terms, each of which is `ratio(k)` times the one before, for k from 1."""
    total = term = first
    for k in itertools.count(1):
        term *= ratio(k)
        if total == (total := total + term):
            break
    return total


def arctangent(x: Decimal) -> Decimal:
    """Euler's series, which converges for any x."""
    return series(x / (1 + x * x), lambda k: 2 * k * x * x / ((2 * k + 1) * (1 + x * x)))


@cache
def pi() -> Decimal:
    return 4 * arctangent(Decimal(1))


def parts(constant: Decimal, like: Value) -> Iterator[float]:
    """Floats of the value's type, ever smaller, whose sum is the constant."""
    while True:
        part = float(convert(float(constant), like.type))
        yield part
        constant -= Decimal(part)


def less_multiple(x: Value, count: Value, constant: Decimal, terms: int) -> Value:
    """`x - count * constant`, where the two nearly cancel."""
    for part in itertools.islice(parts(constant, x), terms):
        x = fma(count, -part, x)
    return x
