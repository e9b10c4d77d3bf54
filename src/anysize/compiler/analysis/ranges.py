"""Intervals, and the interval of an operation's result. When unsure, widen."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from anysize.compiler.ir.builtins import BUILTINS, apply
from anysize.compiler.ir.types import F64, LIMITS, Number, Type, convert
from anysize.symbolic.numbers import call

INF = math.inf
_FLOAT32_INTEGERS = 2**24

_Key = TypeVar("_Key")


class Range(NamedTuple):
    """The values from `low` to `high`, both included, and NaN if `nan` is set."""

    low: Any
    high: Any
    nan: bool = False

    @property
    def empty(self) -> bool:
        return self.low > self.high and not self.nan

    @property
    def single(self) -> bool:
        return self.low == self.high and not self.nan

    def meet(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low), min(self.high, other.high), self.nan and other.nan)

    def hull(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), self.nan or other.nan)

    def within(self, other: "Range") -> bool:
        return self.low >= other.low and self.high <= other.high and (other.nan or not self.nan)

    def plus(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def times(self, factor: int) -> "Range":
        """For a factor other than zero."""
        ends = self.low * factor, self.high * factor
        return Range(*ends) if factor > 0 else Range(ends[1], ends[0])

    def divided(self, divisor: int) -> "Range":
        """The integers that land in this range when multiplied by `divisor`."""
        low, high, _ = self if divisor > 0 else self.times(-1)
        size = abs(divisor)
        return Range(low if low == -INF else -(-low // size), high if high == INF else high // size)


ANY_FLOAT = Range(-INF, INF, True)
NOTHING = Range(INF, -INF)
TRUTH = Range(0, 1)
_OF_TYPE = {type: Range(*limits) for type, limits in LIMITS.items()}


def type_range(type: Type) -> Range:
    return _OF_TYPE.get(type, ANY_FLOAT)


def exactly(value: Number) -> Range:
    return Range(value, value) if value == value else Range(INF, -INF, True)


def hulls(pairs: Iterable[tuple[_Key, Range]]) -> dict[_Key, Range]:
    """For each key, the hull of all its ranges."""
    found: dict[_Key, Range] = {}
    for key, values in pairs:
        found[key] = found.get(key, NOTHING).hull(values)
    return found


def operation_range(name: str, type: Type, args: Sequence[Range], slack: float = 0.0) -> Range:
    """Every value that the operation can give. An integer result is the mathematical one, not yet wrapped.

    `slack` is the relative error to allow a float operation beyond correct rounding.
    """
    if any(arg.low > arg.high for arg in args):
        return type_range(type)
    if type.kind == "f":
        return _float_range(name, type, args, slack)
    if name == "cast":  # from a float: the other casts to integers are not operations to the analysis
        ends = Range(call(_truncated, args[0].low, type), call(_truncated, args[0].high, type))
        return ends.hull(exactly(0)) if args[0].nan else ends
    rule = _INTEGER_RULES.get(name)
    return (rule(*args) if rule else None) or type_range(type)


def computed(name: str, type: Type, operand: Type, values: Sequence[Number]) -> Any:
    """The operation's value, with a truth as 0 or 1. The operands may be symbols."""
    if (
        name == "cast"
        and type.kind == "f"
        and isinstance(values[0], int)
        and abs(values[0]) <= _FLOAT32_INTEGERS
    ):
        return values[0] * 1.0
    return call(_computed, name, type, operand, *values)


def _computed(name: str, type: Type, operand: Type, *values: Number) -> Number:
    value = apply(name, type, operand, values)
    return int(value) if isinstance(value, bool) else value


def _truncated(value: Number, type: Type) -> Number:
    return convert(float(value), type)


def _corners(function: Callable[[Any, Any], Any], a: Range, b: Range) -> Range:
    values = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return ANY_FLOAT if any(value != value for value in values) else Range(min(values), max(values))


def _magnitude(a: Range) -> Range:
    return Range(max(a.low, -a.high, 0), max(-a.low, a.high), a.nan)


def _floor_divide(a: Range, b: Range) -> Range:
    if b.low > 0 or b.high < 0:
        return _corners(lambda x, y: x // y, a, b)
    most = _magnitude(a).high
    return Range(0 if a.low >= 0 and b.low >= 0 else -most, most)


def _truncating_divide(a: Range, b: Range) -> Range:
    floored = _floor_divide(a, b)
    return Range(floored.low, floored.high + (floored.high < 0))


def _modulo(a: Range, b: Range) -> Range:
    if b.single and b.low > 0 and a.low // b.low == a.high // b.low:
        return Range(a.low % b.low, a.high % b.low)
    high = max(b.high - 1, 0)
    return Range(min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high)


def _remainder(a: Range, b: Range) -> Range:
    most = max(_magnitude(b).high - 1, 0)
    return Range(max(min(a.low, 0), -most), min(max(a.high, 0), most))


def _bitwise(a: Range, b: Range) -> Range:
    top = 1 << max(a.high, b.high, ~a.low, ~b.low).bit_length()
    return Range(0 if a.low >= 0 and b.low >= 0 else -top, top - 1)


def _bitwise_and(a: Range, b: Range) -> Range:
    masks = [operand.high for operand in (a, b) if operand.low >= 0]
    return Range(0, min(masks)) if masks else _bitwise(a, b)


def _shift(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range | None]:
    # The caller has checked that the count is below the type's width.
    return lambda a, count: _corners(function, a, count) if count.within(Range(0, 63)) else None


def _power(base: Range, exponent: Range) -> Range | None:
    if not exponent.within(Range(0, 64)):
        return None
    most = max(_magnitude(base).high, 1) ** exponent.high
    return Range(0 if base.low >= 0 else -most, most)


def _from_end(index: Range, length: Range) -> Range:
    if index.low >= 0:
        return index
    wrapped = Range(index.low, min(index.high, -1)).plus(length)
    return wrapped if index.high < 0 else wrapped.hull(Range(0, index.high))


def _folded(name: str, repeats_edge: int) -> Callable[[Range, Range], Range]:
    def rule(index: Range, length: Range) -> Range:
        last = max(length.high - 1, 0)
        if not length.single:
            return Range(0, last)
        if index.low < -last or index.high > 2 * last:
            if index.high - index.low >= last:
                return Range(0, last)
            half = last + repeats_edge  # of the period
            index = index.plus(exactly((index.low + half) // (2 * half) * -2 * half))
        # The fold is monotonic between the edges, so the extremes lie at the ends or at an edge.
        edges = [i for i in (-repeats_edge, 0, last, last + repeats_edge) if index.low <= i <= index.high]
        values = [BUILTINS[name].run(None, i, length.low) for i in (index.low, index.high, *edges)]
        return Range(min(values), max(values))

    return rule


_INTEGER_RULES: dict[str, Callable[..., Range | None]] = {
    "mul": lambda a, b: _corners(lambda x, y: x * y, a, b),
    "abs": _magnitude,
    "min": lambda a, b: _corners(min, a, b),
    "max": lambda a, b: _corners(max, a, b),
    "floordiv": _floor_divide,
    "div": _truncating_divide,
    "mod": _modulo,
    "rem": _remainder,
    "ipow": _power,
    "and": _bitwise_and,
    "or": _bitwise,
    "xor": _bitwise,
    "shl": _shift(lambda a, count: a << count),
    "shr": _shift(lambda a, count: a >> count),
    "popcount": lambda _: Range(0, 64),
    "clz": lambda _: Range(0, 64),
    "from_end": _from_end,
    "reflect": _folded("reflect", 1),
    "mirror": _folded("mirror", 0),
}

# Devices may be a few ulps out in these, and may flush tiny results to zero.
_ULPS = 1e-6
_TINY = 2.0**-126
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_MONOTONIC = {"cast", "floor", "ceil", "trunc", "rint"}


def _float_range(name: str, type: Type, args: Sequence[Range], slack: float) -> Range:
    """Rounding is monotonic, so an operation evaluated at the ends, in its own precision, bounds it."""

    def run(*values: Any) -> Any:
        if type == F64 and name in _ARITHMETIC:  # Python's own is many times quicker
            return _ARITHMETIC[name](*values)
        return computed(name, type, type, values)

    a, b = args[0], args[-1]
    nan = any(arg.nan for arg in args)
    finite = all(arg.low > -INF and arg.high < INF for arg in args)
    if name in _MONOTONIC:
        return Range(run(a.low), run(a.high), nan)
    if name == "neg":
        return Range(-a.high, -a.low, nan)
    if name == "abs":
        return _magnitude(a)
    if name in ("min", "max", "fmin", "fmax"):
        return _float_extreme(name, a, b)
    if name == "sqrt" and a.high >= 0:
        return _widened(Range(run(max(a.low, 0.0)), run(a.high), nan or a.low < 0), _ULPS)
    if name in ("add", "sub", "mul") and finite:
        return _widened(_corners(run, a, b)._replace(nan=nan), slack)
    if name == "fma" and finite:
        values = [run(*corner) for corner in itertools.product(*(arg[:2] for arg in args))]
        return _widened(Range(min(values), max(values), nan), slack)
    if name == "div" and finite and (b.low > _TINY or b.high < -_TINY):
        return _widened(_corners(run, a, b)._replace(nan=nan), _ULPS)
    if name in ("radians", "degrees") and finite:
        return _widened(Range(run(a.low), run(a.high), nan), _ULPS)
    if name in ("sin", "cos") and finite and not slack:
        # Neither moves faster than its operand. A rotation by a scalar argument tiles by this.
        start, reach = run(a.low), a.high - a.low + 10 * _ULPS
        return Range(start - reach, start + reach, nan).meet(Range(*BUILTINS[name].within, nan))
    return Range(*BUILTINS[name].within, nan or not (finite and name in ("sin", "cos", "tanh", "atan")))


def _float_extreme(name: str, a: Range, b: Range) -> Range:
    result = _corners(min if name.endswith("min") else max, a, b)
    if b.nan:  # every form then gives its first operand
        result = result.hull(a)
    if name.startswith("f"):
        return (result.hull(b) if a.nan else result)._replace(nan=a.nan and b.nan)
    return result._replace(nan=a.nan)


def _widened(values: Range, slack: float) -> Range:
    low, high, nan = values
    if low == INF or high == -INF:
        return Range(-INF, INF, nan)
    if abs(low) < _TINY or abs(high) < _TINY:
        low, high = min(low, 0.0), max(high, 0.0)
    return Range(low - abs(low) * slack, high + abs(high) * slack, nan) if slack else Range(low, high, nan)
