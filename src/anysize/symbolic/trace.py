"""The record of a trace: its variables, the polynomials in them, and the guards. It becomes Python source."""

import itertools
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

# A product of variables, by their numbers in order, and a sum of such products with their weights.
Monomial = tuple[int, ...]
Weights = dict[Monomial, int]

# Checking more would take about as long as the computation that the trace is to save.
_MOST_ENTRIES = 20_000


# The trace that this thread is making. The symbols of any other are just their values.
OPEN: ContextVar["Trace | None"] = ContextVar("anysize trace", default=None)


class TraceTooLong(Exception):
    pass


class Polynomial:
    """One without a constant, so that `n - 1` and `n + 1` share it, and share one guard."""

    __slots__ = ("excluded", "high", "low", "sums", "trace", "weights")

    def __init__(self, trace: "Trace", weights: Weights) -> None:
        self.trace, self.weights = trace, weights
        self.low: float = -math.inf
        self.high: float = math.inf
        self.excluded: set[int] = set()
        self.sums: dict[tuple[Polynomial | None, int], Polynomial | None] = {}

    def plus(self, other: "Polynomial | None", factor: int) -> "Polynomial | None":
        """Itself and a multiple of another, or with None a multiple of itself. None stands for zero."""
        if (other, factor) not in self.sums:
            weights = dict(self.weights) if other else {}
            for monomial, weight in (other or self).weights.items():
                weights[monomial] = weights.get(monomial, 0) + weight * factor
            self.sums[other, factor] = self.trace.polynomial(weights)
        return self.sums[other, factor]

    @property
    def operands(self) -> frozenset[int]:
        return frozenset(variable for monomial in self.weights for variable in monomial)

    @property
    def text(self) -> str:
        return " + ".join(
            " * ".join([f"{weight}"] * (weight != 1) + [f"v{variable}" for variable in monomial])
            for monomial, weight in self.weights.items()
        )

    @property
    def condition(self) -> str:
        """Its guard, or nothing if it has none."""
        low, high = f"{self.low} <= " * (self.low > -math.inf), f" <= {self.high}" * (self.high < math.inf)
        conditions = [f"{low}{self.text}{high}"] if low or high else []
        if excluded := sorted(value for value in self.excluded if self.low <= value <= self.high):
            conditions.append(f"{self.text} not in {set(excluded)}")
        return " and ".join(conditions)


class Formula(NamedTuple):
    text: str
    operands: frozenset[int]


Guard = Formula | Polynomial


def _condition(guard: Guard) -> str:
    return guard.condition if isinstance(guard, Polynomial) else guard.text


class Trace:
    """Variable `k` is called `vk`. It is an input, or has a formula in earlier variables."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {}  # of the variables, in this run
        self.namespace: dict[str, Any] = {}
        self._formulas: list[Formula | None] = []
        self._variables: dict[str, int] = {}
        self._polynomials: dict[frozenset[tuple[Monomial, int]], Polynomial] = {}
        self._conditions: dict[str, frozenset[int]] = {}  # the guards that are no bound on a polynomial
        self._written = {""}

    def input(self) -> int:
        self._formulas.append(None)
        return len(self._formulas) - 1

    def variable(self, formula: str, operands: frozenset[int]) -> int:
        if formula not in self._variables:
            self._check_length()
            self._variables[formula] = len(self._formulas)
            self._formulas.append(Formula(formula, operands))
        return self._variables[formula]

    def polynomial(self, weights: Weights) -> Polynomial | None:
        weights = {monomial: weight for monomial, weight in weights.items() if weight}
        if not weights:
            return None
        if (key := frozenset(weights.items())) not in self._polynomials:
            self._check_length()
            self._polynomials[key] = Polynomial(self, weights)
        return self._polynomials[key]

    def require(self, condition: str, operands: frozenset[int]) -> None:
        self._conditions[condition] = operands

    def name_of(self, value: object) -> str:
        """How the source refers to something that is the same for all inputs."""
        if value is None or type(value) in (int, bool) or (type(value) is float and math.isfinite(value)):
            return f"({value!r})"
        self.namespace[name := f"c{repr(value).replace('-', '_') if type(value) is float else id(value)}"] = (
            value
        )
        return name

    def steps(self, wanted: frozenset[int]) -> Iterator[tuple[int, Formula | None, list[Guard]]]:
        """The wanted variables and those that they or the guards need, each with the guards that it completes.

        A guard comes as early as it can, since it may be what makes a later formula safe to evaluate.
        Those that `statements` has written already are left out.
        """
        guards: dict[int, list[Guard]] = {}
        needed = set(wanted)
        for guard in self._guards():
            guards.setdefault(max(guard.operands), []).append(guard)
            needed |= guard.operands
        for variable in reversed(range(len(self._formulas))):
            if variable in needed and (formula := self._formulas[variable]):
                needed |= formula.operands
        return ((each, self._formulas[each], guards.get(each, [])) for each in sorted(needed))

    def statements(self, wanted: frozenset[int]) -> Iterator[str]:
        """Those that return None if a guard fails, and otherwise give the wanted variables their values."""
        for variable, formula, guards in self.steps(wanted):
            if formula:
                yield f"v{variable} = {formula.text}"
            for condition in map(_condition, guards):
                self._written.add(condition)
                yield f"if not ({condition}): return None"

    def _guards(self) -> list[Guard]:
        for polynomial in list(self._polynomials.values()):
            self._move_guard_to_primitive(polynomial)
        guards: list[Guard] = [
            *self._polynomials.values(),
            *itertools.starmap(Formula, self._conditions.items()),
        ]
        return [guard for guard in guards if _condition(guard) not in self._written]

    def _move_guard_to_primitive(self, own: Polynomial) -> None:
        """`-4 * n >= -100` is `n <= 25`."""
        factor = math.gcd(*own.weights.values()) * (1 if own.weights[min(own.weights)] > 0 else -1)
        if factor == 1:
            return
        primitive = self.polynomial({monomial: weight // factor for monomial, weight in own.weights.items()})
        assert primitive
        low, high = (own.low, own.high) if factor > 0 else (own.high, own.low)
        if abs(low) != math.inf:
            primitive.low = max(primitive.low, -(-low // factor))
        if abs(high) != math.inf:
            primitive.high = min(primitive.high, high // factor)
        primitive.excluded |= {value // factor for value in own.excluded if not value % factor}
        own.low, own.high, own.excluded = -math.inf, math.inf, set()

    def _check_length(self) -> None:
        if self is OPEN.get() and len(self._formulas) + len(self._polynomials) > _MOST_ENTRIES:
            raise TraceTooLong
