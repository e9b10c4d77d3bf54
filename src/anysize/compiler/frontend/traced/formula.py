"""A formula: the steps that give one element of an expression. It holds no size and no value, so it is a cache key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from anysize.compiler.frontend.traced.values import (
    HALF,
    Complex,
    Real,
    Trace,
    Value,
    cast,
    computed_type,
    stored_type,
)
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Assign, Expr, Extent, Grid, Load, Program, Stmt, Var
from anysize.compiler.ir.types import I64
from anysize.errors import Location

_NOWHERE = Location("<expression>", 1)


class Function(NamedTuple):
    """`trace` takes the operands as values of the dtypes `takes`."""

    trace: Callable[..., Value]
    takes: tuple[np.dtype, ...]


class Read(NamedTuple):
    """The next array, which has these of the expression's axes, and is broadcast along the others."""

    axes: tuple[int, ...]


class Position(NamedTuple):
    """The next scalar, plus each index times its factor. A factor of None is one more scalar."""

    factors: tuple[int | None, ...]
    has_start: bool


@dataclass(frozen=True, slots=True)
class Gather:
    """The element of the next array at the operands, which are in range."""


# What it does (None for the next scalar), the dtype of its result, and the earlier steps that are its operands.
Step = tuple[Function | Read | Position | Gather | None, np.dtype, tuple[int, ...]]


class Formula(tuple[Step, ...]):
    """Equal ones are made only once, so it is compared by identity, which is quick."""

    __slots__ = ()
    __hash__, __eq__ = object.__hash__, object.__eq__


class Parameters:
    """The arrays and scalars of a formula, in the order in which its steps take them."""

    def __init__(self, formula: Formula, name: str) -> None:
        self.arrays: list[Array] = []
        self.scalars: list[Var] = []
        self._name = name
        self.by_step = [self._declare(*step) for step in formula]

    def _declare(self, what: Any, dtype: np.dtype, operands: tuple[int, ...]) -> Any:
        if isinstance(what, Read | Gather):
            rank = len(what.axes if isinstance(what, Read) else operands) + (dtype.kind == "c")
            self.arrays.append(Array(f"{self._name}operand {len(self.arrays) + 1}", stored_type(dtype), rank))
            return self.arrays[-1]
        if isinstance(what, Position):
            start = self._scalar(I64) if what.has_start else build.const(0)
            return [start, *(self._scalar(I64) if k is None else build.const(k) for k in what.factors)]
        if what is None:
            return [self._scalar(computed_type(dtype)) for _ in range(1 + (dtype.kind == "c"))]
        return None

    def _scalar(self, type: np.dtype) -> Var:
        self.scalars.append(Var(f"{self._name}number {len(self.scalars) + 1}", type))
        return self.scalars[-1]


def element(formula: Formula, parameters: Parameters, trace: Trace, index: Sequence[Expr]) -> Value:
    """The value of the last step."""
    values: list[Any] = []
    for (what, dtype, positions), own in zip(formula, parameters.by_step, strict=True):
        operands = [values[k] for k in positions]
        if isinstance(what, Function):
            pairs = zip(positions, operands, what.takes, strict=True)
            result = what.trace(*(v if formula[k][1] == to else cast(v, to) for k, v, to in pairs))
            values.append(cast(result, dtype))
        elif isinstance(what, Read):
            values.append(trace.load(own, tuple(index[axis] for axis in what.axes), dtype))
        elif isinstance(what, Gather):
            values.append(trace.load(own, tuple(each.to(I64).expr for each in operands), dtype))
        elif isinstance(what, Position):
            terms = (
                build.op("mul", i, k) for i, k in zip(index, own[1:], strict=False) if k != build.const(0)
            )
            values.append(trace.real(reduce(lambda a, b: build.op("add", a, b), terms, own[0])))
        else:
            parts = [Real(trace, var) for var in own]
            values.append(Complex(*parts) if dtype.kind == "c" else parts[0])
    return values[-1]  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def storing_program(formula: Formula, dtype: np.dtype, rank: int) -> Program:
    """It casts each element to `dtype`, and stores it in its last array. Its grid is that array's shape."""
    parameters, trace = Parameters(formula, ""), Trace(_NOWHERE)
    target = Array("result", stored_type(dtype), rank + (dtype.kind == "c"))
    index = tuple(Grid("index", axis) for axis in range(rank))
    value = element(formula, parameters, trace, index)
    is_rounded_by_store = dtype == HALF and formula[-1][1].kind == "f"
    trace.store(target, index, value if is_rounded_by_store else cast(value, dtype), dtype)
    arrays = (*parameters.arrays, target)
    return Program("expression", rank, arrays, tuple(parameters.scalars), tuple(trace.body), _NOWHERE)


@lru_cache(maxsize=1024)
def inlined_program(program: Program, position: int, formula: Formula) -> Program:
    """It computes the elements of one array where it loaded them.

    The formula's arrays follow the others. After the program's scalars come the array's shape, then the formula's.
    """
    array = program.arrays[position]
    parameters = Parameters(formula, f"{array.name}: ")
    shape = [Var(f"{array.name}: length {axis}", I64) for axis in range(array.rank)]
    trace = Trace(program.at, f"{array.name}: ")

    def computed(stmt: Stmt) -> Sequence[Stmt]:
        if not (isinstance(stmt, Load) and stmt.array == array):
            return [stmt]
        trace.at, trace.body = stmt.at, []
        value = element(formula, parameters, trace, [trace.hold(each) for each in stmt.index])
        assert isinstance(value, Real)
        return [*trace.body, Assign(stmt.target, value.expr, stmt.at)]

    def length(leaf: Expr) -> Expr:
        return shape[leaf.axis] if isinstance(leaf, Extent) and leaf.array == array else leaf

    return replace(
        program,
        arrays=(*program.arrays[:position], *program.arrays[position + 1 :], *parameters.arrays),
        scalars=(*program.scalars, *shape, *parameters.scalars),
        derived=tuple((var, walk.substitute(expr, length)) for var, expr in program.derived),
        body=walk.replace_leaves(walk.rewrite(program.body, computed), length),
    )
