"""Numbers that behave as their values do, and note in a trace what is done with them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, cast

from anysize.symbolic.trace import OPEN, Monomial, Polynomial, Trace, Weights

_Value = TypeVar("_Value")
_Method = Callable[[Any, Any], Any]

# A longer product is kept as one variable: multiplied out, it would only be slower to evaluate.
_MOST_PRODUCTS = 16
_LONG_PERIOD = 2**16


def symbol(trace: Trace, variable: int, value: Any) -> Any:
    """The trace's variable, which has this value now."""
    trace.values[variable] = value
    if type(value) is int:
        return SymbolicInt(cast(Polynomial, trace.polynomial({(variable,): 1})), 0, value)
    return SymbolicFloat(trace, variable, value)


def call(function: Callable[..., _Value], *args: Any) -> _Value:
    """For a pure function. In a trace, the call itself is the formula, and what the function does leaves no guard.

    Its arguments may hold symbols in tuples, and its result may hold numbers in tuples and dataclasses.
    """
    if OPEN.get() is None:
        return function(*args)
    return _applied(function, f"{{}}({', '.join(['{}'] * len(args))})", args, function)  # type: ignore[no-any-return]


def gcd(*numbers: int) -> int:
    if any(type(number) is int and abs(number) == 1 for number in numbers):
        return 1
    return call(math.gcd, *numbers)


def fixed(number: _Value) -> _Value:
    """The plain number. What is traced then holds for no other value of it."""
    return number.fixed() if isinstance(number, Symbolic) else number


def value_of(number: Any) -> Any:
    """In this run, with no guard."""
    if type(number) is tuple:
        return tuple(map(value_of, number))
    return number.value if isinstance(number, Symbolic) else number


def symbols_in(value: object) -> list[Symbolic]:
    """Those of the open trace, in a number or in tuples."""
    if isinstance(value, tuple):
        return [each for part in value for each in symbols_in(part)]
    return [value] if isinstance(value, Symbolic) and value.trace is OPEN.get() else []


def _applied(function: Callable[..., Any], pattern: str, args: tuple, *named: object) -> Any:
    """`pattern` spells the function's result, with a place for each of `named` and then of `args`."""
    value = function(*map(value_of, args))
    if not (symbols := symbols_in(args)):
        return value
    trace, operands = symbols[0].trace, frozenset[int]().union(*[each.variables for each in symbols])
    return _result(trace, pattern.format(*[spelt(each, trace) for each in (*named, *args)]), operands, value)


def _result(trace: Trace, formula: str, operands: frozenset[int], value: Any) -> Any:
    """The formula's value, with a symbol for each number in it and a guard for all else."""
    if type(value) in (int, float):
        return symbol(trace, trace.variable(formula, operands), value)
    if type(value) is bool:
        trace.require(formula if value else f"({formula}) == False", operands)
        return value
    whole = trace.variable(formula, operands)

    def part(path: str, value: Any) -> Any:
        return _result(trace, f"v{whole}{path}", frozenset((whole,)), value)

    if type(value) is tuple:
        trace.require(f"type(v{whole}) is tuple and len(v{whole}) == {len(value)}", frozenset((whole,)))
        return tuple(part(f"[{k}]", each) for k, each in enumerate(value))
    if is_dataclass(value):
        return type(value)(*(part(f".{each.name}", getattr(value, each.name)) for each in fields(value)))  # type: ignore[misc]
    trace.require(f"v{whole} == {trace.name_of(value)}", frozenset((whole,)))
    return value


def spelt(value: object, trace: Trace) -> str:
    """Its formula, in the source that the trace becomes."""
    if type(value) is tuple:
        return f"({''.join([f'{spelt(each, trace)}, ' for each in value])})"
    if isinstance(value, Symbolic):
        return value.text if value.trace is trace else trace.name_of(value.value)
    return trace.name_of(value)


def _operator(function: _Method, sign: str, is_reflected: bool = False) -> _Method:
    pattern = f"{{}} {sign} {{}}"

    def method(self: Symbolic, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        return _applied(function, pattern, (other, self) if is_reflected else (self, other))

    return method


def _operators(function: _Method, sign: str) -> tuple[_Method, _Method]:
    return _operator(function, sign), _operator(function, sign, is_reflected=True)


def _unary(function: Callable[[Any], Any], pattern: str) -> Callable[[Any], Any]:
    return lambda self: _applied(function, pattern, (self,))


def _function(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda self: _applied(function, "{}({})", (self,), function)


class Symbolic:
    """Each operation makes a new variable of the trace, and each comparison a guard."""

    __slots__ = ("trace", "value")
    trace: Trace
    value: Any

    @property
    def text(self) -> str:
        raise NotImplementedError

    @property
    def variables(self) -> frozenset[int]:
        raise NotImplementedError

    def fixed(self) -> Any:
        if not self == self.value:  # noqa: SIM201 (the comparison leaves the guard, and NaN fails it)
            _applied(math.isnan, "{}({})", (self,), math.isnan)
        return self.value

    __add__, __radd__ = _operators(operator.add, "+")
    __sub__, __rsub__ = _operators(operator.sub, "-")
    __mul__, __rmul__ = _operators(operator.mul, "*")
    __truediv__, __rtruediv__ = _operators(operator.truediv, "/")
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, "//")
    __mod__, __rmod__ = _operators(operator.mod, "%")
    __pow__, __rpow__ = _operators(operator.pow, "**")
    __lshift__, __rlshift__ = _operators(operator.lshift, "<<")
    __rshift__, __rrshift__ = _operators(operator.rshift, ">>")
    __and__, __rand__ = _operators(operator.and_, "&")
    __or__, __ror__ = _operators(operator.or_, "|")
    __xor__, __rxor__ = _operators(operator.xor, "^")
    __lt__, __le__ = _operator(operator.lt, "<"), _operator(operator.le, "<=")
    __gt__, __ge__ = _operator(operator.gt, ">"), _operator(operator.ge, ">=")
    __eq__ = _operator(operator.eq, "==")
    __neg__, __abs__, __invert__ = (
        _unary(operator.neg, "-{}"),
        _unary(abs, "abs({})"),
        _unary(operator.invert, "~{}"),
    )
    __floor__, __ceil__, bit_length = _function(math.floor), _function(math.ceil), _function(int.bit_length)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return int(self.fixed())

    def __float__(self) -> float:
        return float(self.fixed())

    def __repr__(self) -> str:
        return repr(self.fixed())

    def __format__(self, spec: str) -> str:
        return format(self.fixed(), spec)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` answers as it would for the value."""
        return type(self.value)


class SymbolicFloat(Symbolic):
    __slots__ = ("variable",)

    def __init__(self, trace: Trace, variable: int, value: float) -> None:
        self.trace, self.variable, self.value = trace, variable, value

    @property
    def text(self) -> str:
        return f"v{self.variable}"

    @property
    def variables(self) -> frozenset[int]:
        return frozenset((self.variable,))


def _integer(polynomial: Polynomial | None, constant: int, value: int) -> Any:
    return (
        SymbolicInt(polynomial, constant, value) if polynomial and polynomial.trace is OPEN.get() else value
    )


def _quotient(dividend: Any, divisor: Any) -> Any:
    """Wrapping to a type's range or an array's length seldom changes anything, and guards say so most cheaply."""
    value = value_of(dividend) // value_of(divisor)
    is_long = type(divisor) is not int or divisor >= _LONG_PERIOD
    if is_long and value in (-1, 0) and 0 <= dividend - value * divisor < divisor:
        return value
    return _applied(operator.floordiv, "{} // {}", (dividend, divisor))


def _without(monomial: Monomial, variable: int) -> Monomial:
    at = monomial.index(variable)
    return monomial[:at] + monomial[at + 1 :]


class SymbolicInt(Symbolic):
    """A polynomial and a constant. An analysis compares the same few sizes thousands of times, and in this form
    `(n - 1) + 1 <= n` needs no guard, and all that compare `n` with constants become one."""

    __slots__ = ("constant", "polynomial")

    def __init__(self, polynomial: Polynomial, constant: int, value: int) -> None:
        self.trace, self.polynomial, self.constant, self.value = (
            polynomial.trace,
            polynomial,
            constant,
            value,
        )

    @property
    def text(self) -> str:
        return f"({self.polynomial.text}{f' + {self.constant}' * bool(self.constant)})"

    @property
    def variables(self) -> frozenset[int]:
        return self.polynomial.operands

    def _is_like(self, other: Any) -> bool:
        return type(other) is SymbolicInt and other.trace is self.trace

    def _plus(self, other: Any, sign: int) -> Any:
        """None unless the sum is a polynomial, or infinite."""
        if type(other) is int or type(other) is bool:
            return _integer(self.polynomial, self.constant + sign * other, self.value + sign * other)
        if self._is_like(other):
            polynomial = self.polynomial.plus(other.polynomial, sign)
            constant = self.constant + sign * other.constant
            return _integer(polynomial, constant, self.value + sign * other.value)
        return sign * other if type(other) is float and math.isinf(other) else None

    def __add__(self, other: Any) -> Any:
        return super().__add__(other) if (total := self._plus(other, 1)) is None else total

    def __sub__(self, other: Any) -> Any:
        return super().__sub__(other) if (total := self._plus(other, -1)) is None else total

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __mul__(self, other: Any) -> Any:
        if type(other) is int or type(other) is bool:
            return _integer(self.polynomial.plus(None, other), self.constant * other, self.value * other)
        if not self._is_like(other):
            return super().__mul__(other)
        ours, theirs = ({(): each.constant, **each.polynomial.weights} for each in (self, other))
        if len(ours) * len(theirs) > _MOST_PRODUCTS:
            return super().__mul__(other)
        product: Weights = {}
        for a, weight in ours.items():
            for b, factor in theirs.items():
                monomial = tuple(sorted(a + b))
                product[monomial] = product.get(monomial, 0) + weight * factor
        constant = product.pop(())
        return _integer(self.trace.polynomial(product), constant, self.value * other.value)

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return super().__floordiv__(other)
        # `(h * w - 1) // w` is `h + -1 // w`.
        whole = self._multiples_of(other) if other else 0
        return whole + _quotient(self - whole * other, other)

    def _multiples_of(self, divisor: Any) -> Any:
        """The terms of the polynomial that a constant or a lone variable divides, divided by it."""
        weights, value = self.polynomial.weights, 0
        if type(divisor) is int:
            part = {each: weight // divisor for each, weight in weights.items() if not weight % divisor}
        elif self._is_like(divisor) and (lone := divisor._lone_variable()) is not None:
            part = {_without(each, lone): weight for each, weight in weights.items() if lone in each}
        else:
            return 0
        for monomial, weight in part.items():
            value += weight * math.prod([self.trace.values[variable] for variable in monomial])
        constant = part.pop((), 0)
        return _integer(self.trace.polynomial(part), constant, value)

    def _lone_variable(self) -> int | None:
        (monomial, weight), *others = self.polynomial.weights.items()
        return None if others or self.constant or weight != 1 or monomial[1:] else monomial[0]

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self) if isinstance(other, int) else super().__rfloordiv__(other)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if isinstance(other, int) else super().__mod__(other)

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self if isinstance(other, int) else super().__rmod__(other)

    def _is_below(self, bound: int) -> bool:
        polynomial, edge = self.polynomial, bound - self.constant
        if self.value < bound:
            if edge <= polynomial.high:
                polynomial.high = edge - 1
            return True
        if edge > polynomial.low:
            polynomial.low = edge
        return False

    def _exceeds_by_less(self, other: Any, margin: int) -> bool | None:
        """Whether `self - other < margin`. None unless a bound on a polynomial says so."""
        if type(other) is int:
            return self._is_below(other + margin)
        if (gap := self._plus(other, -1)) is None:
            return None
        return gap._is_below(margin) if type(gap) is SymbolicInt else gap < margin

    def __lt__(self, other: Any) -> Any:
        return super().__lt__(other) if (is_less := self._exceeds_by_less(other, 0)) is None else is_less

    def __le__(self, other: Any) -> Any:
        return super().__le__(other) if (is_less := self._exceeds_by_less(other, 1)) is None else is_less

    def __gt__(self, other: Any) -> Any:
        return super().__gt__(other) if (is_less := self._exceeds_by_less(other, 1)) is None else not is_less

    def __ge__(self, other: Any) -> Any:
        return super().__ge__(other) if (is_less := self._exceeds_by_less(other, 0)) is None else not is_less

    def __eq__(self, other: Any) -> Any:
        if other is self:
            return True
        if (gap := self._plus(other, -1)) is None:
            return super().__eq__(other)
        if type(gap) is not SymbolicInt:
            return gap == 0
        if gap.value:
            gap.polynomial.excluded.add(-gap.constant)
            return False
        return gap._is_below(1) and not gap._is_below(0)

    __hash__ = Symbolic.__hash__

    def __index__(self) -> int:
        return self.fixed()  # type: ignore[no-any-return]
