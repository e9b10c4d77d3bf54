"""A trace for many inputs at once, with a NumPy array for each of its variables."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from anysize.symbolic.numbers import SymbolicFloat, SymbolicInt, symbols_in
from anysize.symbolic.trace import Formula, Polynomial, Trace

_MOST_INT64 = 2**62
_CALL = re.compile(r"\bc\w+\(")  # as `Trace.name_of` spells a function


class Batch:
    """For a trace that is complete, whose inputs are integers and whose result is made of tuples."""

    def __init__(self, trace: Trace, result: Any) -> None:
        self._result, self._namespace = result, dict(trace.namespace)
        self._steps = list(trace.steps(frozenset().union(*[each.variables for each in symbols_in(result)])))
        self._functions: dict[str, Any] = {}

    def __call__(self, inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, Any]:
        """The positions of the inputs that pass the guards, and the result with an array for each symbol."""
        columns = _Columns(inputs)
        for variable, formula, guards in self._steps:
            if formula:
                columns.add(variable, formula, self._function(formula))
            for guard in guards:
                if isinstance(guard, Polynomial):
                    columns.keep(columns.holds(guard))
                else:
                    columns.keep(columns.apply(guard, self._function(guard)))
            if not columns.positions.size:
                return columns.positions, None
        return columns.positions, columns.filled(self._result)

    def _function(self, formula: Formula) -> Any:
        if formula.text not in self._functions:
            parameters = ", ".join(f"v{each}" for each in sorted(formula.operands))
            self._functions[formula.text] = eval(f"lambda {parameters}: {formula.text}", self._namespace)
        return self._functions[formula.text]


class _Columns:
    """The values of the variables, for the inputs that have passed all guards so far."""

    def __init__(self, inputs: Sequence[np.ndarray]) -> None:
        self.positions = np.arange(len(inputs[0]))
        self._values = dict(enumerate(inputs))
        self._inputs = {variable: frozenset((variable,)) for variable in self._values}  # that each depends on
        self._sizes = {variable: _size(column) for variable, column in self._values.items()}
        self._distinct: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, variable: int, formula: Formula, function: Any) -> None:
        self._values[variable] = column = self.apply(formula, function)
        self._inputs[variable] = self._inputs_of(formula)
        if column.dtype == np.int64:
            self._sizes[variable] = _size(column)

    def apply(self, formula: Formula, function: Any) -> np.ndarray:
        """NumPy does arithmetic on floats as Python does. All else takes a call for each input, or if the formula
        follows from one input alone, for each of that one's values."""
        operands = [self._values[each] for each in sorted(formula.operands)]
        if all(each.dtype == float for each in operands) and not _CALL.search(formula.text):
            with np.errstate(all="ignore"):
                return function(*operands)  # type: ignore[no-any-return]
        lone, *others = self._inputs_of(formula)
        first: Any
        again: Any
        if others:
            first = again = slice(None)
        else:
            if lone not in self._distinct:
                self._distinct[lone] = np.unique(self._values[lone], return_index=True, return_inverse=True)[
                    1:
                ]
            first, again = self._distinct[lone]
        results = np.frompyfunc(function, len(operands), 1)(*[each[first] for each in operands])
        return _compact(results)[again]  # type: ignore[no-any-return]

    def _inputs_of(self, formula: Formula) -> frozenset[int]:
        return frozenset[int]().union(*[self._inputs[each] for each in formula.operands])

    def holds(self, guard: Polynomial) -> np.ndarray:
        values = self._sum(guard, 0)
        holds = (values >= guard.low) & (values <= guard.high)
        for value in guard.excluded:
            holds &= values != value
        return holds

    def keep(self, passed: np.ndarray) -> None:
        if not passed.all():
            self.positions, self._distinct = self.positions[passed], {}
            self._values = {variable: column[passed] for variable, column in self._values.items()}

    def _sum(self, polynomial: Polynomial, constant: int) -> np.ndarray:
        terms = polynomial.weights.items()
        size = sum(
            abs(w) * math.prod(self._sizes.get(each, math.inf) for each in monomial) for monomial, w in terms
        )
        kind = np.int64 if size + abs(constant) < _MOST_INT64 else object
        total: Any = constant
        for monomial, weight in terms:
            total = total + math.prod(
                (self._values[each].astype(kind, copy=False) for each in monomial), start=weight
            )
        return total  # type: ignore[no-any-return]

    def filled(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.filled, value))
        if type(value) is SymbolicInt:
            return self._sum(value.polynomial, value.constant)
        return self._values[value.variable] if type(value) is SymbolicFloat else value


def _size(column: np.ndarray) -> int:
    return max(-int(column.min(initial=0)), int(column.max(initial=1)))


def _compact(objects: np.ndarray) -> np.ndarray:
    """With a dtype that holds the values exactly, if there is one."""
    kind = type(objects[0]) if objects.size else bool
    if kind is int and not -_MOST_INT64 < objects.min() <= objects.max() < _MOST_INT64:
        return objects
    return objects.astype(np.int64 if kind is int else kind) if kind in (int, bool, float) else objects
