"""The record of a trace: its variables, the polynomials in them, and the guards. It becomes Python source."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

# A product of variables, by their numbers in order, and a sum of such products with their weights.
Monomial = tuple[int, ...]
Weights = dict[Monomial, int]

# Checking more would take about as long as the computation that the trace is to save.
_MOST_ENTRIES = 20_000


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
    def variables(self) -> frozenset[int]:
        return frozenset(variable for monomial in self.weights for variable in monomial)

    @property
    def text(self) -> str:
        return " + ".join(
            " * ".join([f"{weight}"] * (weight != 1) + [f"v{variable}" for variable in monomial])
            for monomial, weight in self.weights.items()
        )

    def conditions(self) -> Iterator[str]:
        low, high = f"{self.low} <= " * (self.low > -math.inf), f" <= {self.high}" * (self.high < math.inf)
        if low or high:
            yield f"{low}{self.text}{high}"
        if excluded := {value for value in self.excluded if self.low <= value <= self.high}:
            yield f"{self.text} not in {excluded}"


class Trace:
    """Variable `k` is called `vk`. It is an input, or has a formula in earlier variables."""

    open: ClassVar["Trace | None"] = None

    def __init__(self) -> None:
        self.values: dict[int, Any] = {}  # of the variables, in this run
        self.namespace: dict[str, Any] = {}
        self._formulas: list[tuple[str | None, frozenset[int]]] = []
        self._variables: dict[str, int] = {}
        self._polynomials: dict[frozenset[tuple[Monomial, int]], Polynomial] = {}
        self._conditions: dict[str, frozenset[int]] = {}  # the guards that are no bound on a polynomial
        self._written: set[str] = set()

    def input(self) -> int:
        self._formulas.append((None, frozenset()))
        return len(self._formulas) - 1

    def variable(self, formula: str, operands: frozenset[int]) -> int:
        if formula not in self._variables:
            self._check_length()
            self._variables[formula] = len(self._formulas)
            self._formulas.append((formula, operands))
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

    def statements(self, wanted: frozenset[int]) -> Iterator[str]:
        """Those that return None if a guard fails, and otherwise give the wanted variables their values.
        Later statements will not repeat these guards.

        A guard comes as early as it can, since it may be what makes a later formula safe to evaluate.
        """
        guards: dict[int, list[str]] = {}
        needed = set(wanted)
        for condition, operands in self._new_guards():
            guards.setdefault(max(operands), []).append(condition)
            needed |= operands
        for variable in reversed(range(len(self._formulas))):
            if variable in needed:
                needed |= self._formulas[variable][1]
        for variable in sorted(needed):
            if formula := self._formulas[variable][0]:
                yield f"v{variable} = {formula}"
            yield from (f"if not ({condition}): return None" for condition in guards.get(variable, ()))

    def _new_guards(self) -> list[tuple[str, frozenset[int]]]:
        for polynomial in list(self._polynomials.values()):
            self._move_guard_to_primitive(polynomial)
        for polynomial in self._polynomials.values():
            for condition in polynomial.conditions():
                self.require(condition, polynomial.variables)
        new = [each for each in self._conditions.items() if each[0] not in self._written]
        self._written.update(self._conditions)
        return new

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
        if self is Trace.open and len(self._formulas) + len(self._polynomials) > _MOST_ENTRIES:
            raise TraceTooLong
