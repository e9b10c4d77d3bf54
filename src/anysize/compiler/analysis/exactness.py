"""How well float32 arithmetic can stand in for a float64 value, and what each operation makes of that.

Two facts do the work. A multiple of a power of two that needs 24 bits or fewer is a float32, so sums and products
of small integers, halves and quarters never round. And one `+`, `-`, `*`, `/` or square root of two float32 gives
the same float32 whether or not it is first rounded to float64, which has more than twice the digits.
"""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from anysize.compiler.analysis.ranges import Range
from anysize.compiler.ir.types import F32, convert

# Far enough inside float32's range that nothing overflows, and that no device flushes a value to zero.
SMALLEST, LARGEST = 2.0**-100, 2.0**100
ROUNDINGS = ("floor", "ceil", "trunc", "rint")
EXTREMES = ("min", "max", "fmin", "fmax")
# A quotient a / b that is no multiple of 1/2 is at least 1 / 2b away from one, and rounding moves it by at most
# a / b / 2**24. Likewise the root of n is about 1 / (8 * root) away.
_MOST_DIVIDEND, _MOST_RADICAND = 2**23 - 1, 2**21 - 1


class Fit(IntEnum):
    """How the float32 form relates to the float64 value. Each promises all that those before it do."""

    NONE = 0  # there is no such form
    ROUNDED = 1  # it is the value, rounded to float32
    HALVES = 2  # both compare alike with every multiple of 1/2, so they round to the same integers
    EXACT = 3


class Multiples(NamedTuple):
    """The multiples of `unit`, a power of two, from `low` to `high`."""

    low: float
    high: float
    unit: float

    @property
    def most(self) -> float:
        return max(-self.low, self.high)

    def hull(self, other: "Multiples") -> "Multiples":
        return Multiples(min(self.low, other.low), max(self.high, other.high), min(self.unit, other.unit))

    def plus(self, other: "Multiples") -> "Multiples":
        return Multiples(self.low + other.low, self.high + other.high, min(self.unit, other.unit))

    def times(self, other: "Multiples") -> "Multiples":
        corners = [a * b for a in self[:2] for b in other[:2]]
        return Multiples(min(corners), max(corners), min(self.unit * other.unit, LARGEST))

    def repeated(self, count: int) -> "Multiples":
        """Any sum of at most `count` of these."""
        return Multiples(min(self.low, 0) * count, max(self.high, 0) * count, self.unit)


class Exactness(NamedTuple):
    fit: Fit
    multiples: Multiples | None = None  # only of an exact value

    def join(self, other: "Exactness") -> "Exactness":
        """Of a value that is either."""
        both = self.multiples and other.multiples and self.multiples.hull(other.multiples)
        return exact_if_short(both, min(self.fit, other.fit))


UNKNOWN = Exactness(Fit.NONE)
ZERO = Multiples(0.0, 0.0, LARGEST)
_MINUS_ONE = Multiples(-1.0, -1.0, 1.0)


def exact_if_short(values: Multiples | None, otherwise: Fit) -> Exactness:
    is_short = values and values.unit >= SMALLEST and values.most <= min(2**24 * values.unit, LARGEST)
    return Exactness(Fit.EXACT, values) if is_short else Exactness(otherwise)


def of_constants(values: Iterable[float]) -> Exactness:
    """Of a value that is one of these."""
    first, *rest = map(_of_constant, values)
    for other in rest:
        first = first.join(other)
    return first


def _of_constant(value: float) -> Exactness:
    if not math.isfinite(value):
        return Exactness(Fit.EXACT)
    if convert(value, F32) != value:
        return Exactness(Fit.ROUNDED)
    top, bottom = value.as_integer_ratio()
    return exact_if_short(Multiples(value, value, (top & -top) / bottom) if value else ZERO, Fit.ROUNDED)


def of_integer(values: Range) -> Exactness:
    # Past 2**53 the float64 is rounded already, and rounding twice may differ from rounding once.
    fit = Fit.ROUNDED if values.within(Range(-(2**53), 2**53)) else Fit.NONE
    return exact_if_short(None if values.empty else Multiples(values.low, values.high, 1.0), fit)


def of_operation(name: str, args: Sequence[Exactness]) -> Exactness:
    """Of a float64 operation, whose float32 form is the same operation on the forms of its operands."""
    fit, a, b = min(arg.fit for arg in args), args[0].multiples, args[-1].multiples
    if name == "select" or (name in EXTREMES and fit >= Fit.HALVES):
        return args[0].join(args[-1])
    if name in EXTREMES:
        # A tiny value may round to a zero and then tie with a zero of the other sign.
        return Exactness(fit if any(m and (m.low > 0 or m.high < 0) for m in (a, b)) else Fit.NONE)
    if name == "neg":
        return exact_if_short(a and a.times(_MINUS_ONE), fit)
    if name == "abs":
        return exact_if_short(a and Multiples(0.0, a.most, a.unit), fit)
    if name in ROUNDINGS and fit >= Fit.HALVES:
        return exact_if_short(
            a and Multiples(math.floor(a.low), math.ceil(a.high), max(a.unit, 1)), Fit.EXACT
        )
    return _of_arithmetic(name, a, b) if fit == Fit.EXACT else UNKNOWN


def _of_arithmetic(name: str, a: Multiples | None, b: Multiples | None) -> Exactness:
    """Of an operation on exact operands."""
    if name not in ("add", "sub", "mul", "div", "sqrt"):
        return UNKNOWN
    if not (a and b):
        return Exactness(Fit.ROUNDED)
    if name == "sqrt":
        return Exactness(Fit.HALVES if a.unit >= 1 and a.most <= _MOST_RADICAND else Fit.ROUNDED)
    if name == "div" and not (b.low == b.high and abs(b.low) == b.unit):
        return Exactness(Fit.HALVES if a.most <= _MOST_DIVIDEND * min(a.unit, b.unit) else Fit.ROUNDED)
    if name == "div":
        b = Multiples(1 / b.low, 1 / b.low, 1 / b.unit)
    if name in ("mul", "div"):
        return exact_if_short(a.times(b), Fit.ROUNDED)
    return exact_if_short(a.plus(b if name == "add" else b.times(_MINUS_ONE)), Fit.ROUNDED)


def compare_alike(a: Exactness, b: Exactness) -> bool:
    """Whether the float32 forms of two values compare as the values do."""
    return a.fit == b.fit == Fit.EXACT or any(
        near.fit == Fit.HALVES and other.multiples and other.multiples.unit >= 0.5
        for near, other in ((a, b), (b, a))
    )
