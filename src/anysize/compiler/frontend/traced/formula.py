"""A formula: the steps that give one element of an expression. It holds no long size and no value, so it is a key.

Its axes are those of the result. Inside a reduction, the axis that is reduced follows them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from anysize.compiler.frontend.traced.values import Value, computed_type, stored_type
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Array, Var
from anysize.compiler.ir.types import I64


class Function(NamedTuple):
    """`trace` takes the operands as values of the dtypes `takes`, and needs about `cost` instructions."""

    trace: Callable[..., Value]
    takes: tuple[np.dtype, ...]
    cost: int = 1


class Read(NamedTuple):
    """An element of the next array, or of the one that an `earlier` step reads.

    Each of its indices is that along one of the formula's axes, or else 0, plus an offset.
    """

    axes: tuple[int | None, ...]
    offsets: tuple[int, ...] = ()
    earlier: int | None = None


class Position(NamedTuple):
    """The next scalar, plus each index times its factor. A factor of None is one more scalar."""

    factors: tuple[int | None, ...]
    has_start: bool


@dataclass(frozen=True, slots=True)
class Gather:
    """The element at the operands, which are in range: of the next array, or of what an `earlier` step gives."""

    earlier: int | None = None


class Fold(NamedTuple):
    """Its operand, reduced along an axis. The length of that is `most` if it `is_fixed`, and else the next scalar."""

    ufunc: np.ufunc
    axis: int
    most: int
    is_fixed: bool
    width: int  # as `reduction_order.width_of` gives it


# What it does (None for the next scalar), the dtype of its result, and the earlier steps that are its operands.
Step = tuple[Function | Read | Position | Gather | Fold | None, np.dtype, tuple[int, ...]]


class Formula(tuple[Step, ...]):
    """Equal ones are made only once, so it is compared by identity, which is quick."""

    __slots__ = ()
    __hash__, __eq__ = object.__hash__, object.__eq__


class Parameters:
    """The arrays and scalars of a formula, in the order in which its steps take them."""

    def __init__(self, formula: Formula, name: str) -> None:
        self.arrays: list[Array] = []
        self.scalars: list[Var] = []
        self.by_step: list[Any] = []
        self._name = name
        for step in formula:
            self.by_step.append(self._declare(*step))

    def _declare(self, what: Any, dtype: np.dtype, operands: tuple[int, ...]) -> Any:
        if isinstance(what, Read | Gather) and what.earlier is not None:
            return self.by_step[what.earlier]
        if isinstance(what, Read | Gather):
            rank = len(what.axes if isinstance(what, Read) else operands) + (dtype.kind == "c")
            self.arrays.append(Array(f"{self._name}operand {len(self.arrays) + 1}", stored_type(dtype), rank))
            return self.arrays[-1]
        if isinstance(what, Position):
            start = self._scalar(I64) if what.has_start else build.const(0)
            return [start, *(self._scalar(I64) if k is None else build.const(k) for k in what.factors)]
        if isinstance(what, Fold):
            return build.const(what.most) if what.is_fixed else self._scalar(I64)
        if what is None:
            return [self._scalar(computed_type(dtype)) for _ in range(1 + (dtype.kind == "c"))]
        return None

    def _scalar(self, type: np.dtype) -> Var:
        self.scalars.append(Var(f"{self._name}number {len(self.scalars) + 1}", type))
        return self.scalars[-1]
