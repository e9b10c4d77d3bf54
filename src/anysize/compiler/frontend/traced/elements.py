"""The statements for a formula's element. Each value is computed once, in the outermost loop that can hold it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from anysize.compiler.frontend.traced.folding import folded
from anysize.compiler.frontend.traced.formula import (
    Fold,
    Formula,
    Function,
    Gather,
    Parameters,
    Position,
    Read,
)
from anysize.compiler.frontend.traced.values import Complex, Real, Trace, Value, cast
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Expr, Stmt, Var
from anysize.compiler.ir.types import I64

Index = tuple[Expr, ...]

# A reduction is written out if that takes no more instructions. A longer one's code has its operand in many places,
# so an operand that is not cheap is first put in a private array, where later loops find it too.
_MOST_UNROLLED, _CHEAP = 160, 5


class Elements:
    def __init__(self, formula: Formula, parameters: Parameters, trace: Trace) -> None:
        self._formula, self._own, self._trace = formula, parameters.by_step, trace
        self._parameters = parameters
        self._axes: list[set[int]] = []  # along which each step varies
        for what, _, operands in formula:
            self._axes.append(_axes_of(what, {axis for k in operands for axis in self._axes[k]}))
        self._values: dict[tuple, Value] = {}
        self._rows: dict[tuple, Array] = {}
        # The loops that are being written, the outermost first, each with its statements so far.
        self._open: list[tuple[Var | None, list[Stmt]]] = [(None, trace.body)]

    def at(self, index: Index, step: int = -1) -> Value:
        return self._value(step % len(self._formula), index)  # type: ignore[no-any-return]

    def loop(self, start: Expr, stop: Expr, trip: Callable[[Expr], object]) -> None:
        with self._trace.loop(start, stop) as counter:
            self._open.append((counter, self._trace.body))
            trip(counter)
            self._open.pop()

    def _value(self, step: int, index: Index) -> Any:
        if (key := self._key(step, index)) not in self._values:
            with self._outside_other_loops([index[axis] for axis in self._axes[step]]):
                self._values[key] = self._computed(step, index)
        return self._values[key]

    def _key(self, step: int, index: Index, without: int | None = None) -> tuple:
        return step, without, *(index[axis] for axis in sorted(self._axes[step]) if axis != without)

    @contextmanager
    def _outside_other_loops(self, needed: list[Expr]) -> Iterator[None]:
        counters, before = set(walk.subexpressions(needed)), (self._open, self._trace.body)
        depth = max(k for k, (counter, _) in enumerate(self._open) if counter is None or counter in counters)
        self._open, self._trace.body = self._open[: depth + 1], self._open[depth][1]
        yield
        self._open, self._trace.body = before

    def _computed(self, step: int, index: Index) -> Value:
        (what, dtype, positions), own, trace = self._formula[step], self._own[step], self._trace
        axis = max(self._axes[step], default=None)
        if axis is not None and (row := self._rows.get(self._key(step, index, axis))):
            return trace.load(row, (index[axis],), row.type)
        if isinstance(what, Fold):
            return self._reduced(step, what, index[: what.axis])
        operands = [self._value(k, index) for k in positions]
        if isinstance(what, Function):
            pairs = zip(positions, operands, what.takes, strict=True)
            taken = (value if self._formula[k][1] == to else cast(value, to) for k, value, to in pairs)
            return cast(what.trace(*taken), dtype)
        if isinstance(what, Read):
            return trace.load(own, _place_of(what, index), dtype)
        if isinstance(what, Gather):
            place = tuple(each.to(I64).expr for each in operands)
            if what.earlier is None:
                return trace.load(own, place, dtype)
            return Elements(self._formula, self._parameters, trace).at(place, what.earlier)
        if isinstance(what, Position):
            terms = (
                build.op("mul", i, k) for i, k in zip(index, own[1:], strict=False) if k != build.const(0)
            )
            return trace.real(reduce(lambda a, b: build.op("add", a, b), terms, own[0]))
        parts = [Real(trace, var) for var in own]
        return Complex(*parts) if dtype.kind == "c" else parts[0]

    def _reduced(self, step: int, fold: Fold, outer: Index) -> Real:
        (_, dtype, (operand,)), length = self._formula[step], self._own[step]
        cost = self._cost(operand, fold.axis, outer, set())
        is_unrolled = fold.is_fixed and fold.most * cost <= _MOST_UNROLLED
        if not is_unrolled and cost > _CHEAP:
            self._fill_row(operand, fold, outer, length)

        def term(k: Expr) -> Any:
            return cast(self._value(operand, (*outer, k)), dtype)

        return folded(fold, dtype, length, term, self._trace, self.loop)

    def _cost(self, step: int, axis: int, outer: Index, seen: set[int]) -> int:
        """The instructions for each index along the axis."""
        if step in seen or axis not in self._axes[step]:
            return 0
        seen.add(step)
        what, _, operands = self._formula[step]
        if max(self._axes[step]) == axis and self._key(step, outer, axis) in self._rows:
            return 1
        within = sum(self._cost(k, axis, outer, seen) for k in operands)
        return (within + 1) * what.most if isinstance(what, Fold) else within + getattr(what, "cost", 1)

    def _fill_row(self, step: int, fold: Fold, outer: Index, length: Expr) -> None:
        def store(k: Expr) -> None:
            self._trace.store(row, (k,), self._value(step, (*outer, k)), row.type)

        row = self._trace.private_array(self._formula[step][1], fold.most)
        with self._outside_other_loops([outer[axis] for axis in self._axes[step] - {fold.axis}]):
            self.loop(build.const(0), length, store)
        self._rows[self._key(step, outer, fold.axis)] = row


def _axes_of(what: Any, of_operands: set[int]) -> set[int]:
    if isinstance(what, Read):
        return {axis for axis in what.axes if axis is not None}
    if isinstance(what, Position):
        return {axis for axis, factor in enumerate(what.factors) if factor != 0}
    return of_operands - {what.axis} if isinstance(what, Fold) else of_operands


def _place_of(read: Read, index: Index) -> Index:
    place = tuple(build.const(0) if axis is None else index[axis] for axis in read.axes)
    pairs = zip(place, read.offsets, strict=False)
    return tuple(build.op("add", each, build.const(offset)) for each, offset in pairs) or place
