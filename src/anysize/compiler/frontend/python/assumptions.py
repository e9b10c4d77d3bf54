"""What a translation asked about the launch's arrays, and a test that other arrays give the same answers.

`pos[j] - pos[i]` becomes three subtractions only because the rows have three elements. A kernel that asks nothing
serves arrays of every shape.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Const, Expr, Extent, Grid, Var
from anysize.compiler.ir.types import Number

# A kernel is translated anew for each length up to this, and once for all that are longer.
SHORT_AXIS = 16


class Assumptions:
    def __init__(self) -> None:
        self._positions: dict[Array, int] = {}
        self._arrays: Sequence[Any] = ()
        self._answers: dict[Expr, Number | None] = {}
        self._overlaps: dict[tuple[int, int], bool] = {}
        self._axes: dict[Expr, Expr] = {}
        self._fitting_shapes: list[Any] = []

    def __bool__(self) -> bool:
        return bool(self._answers or self._overlaps)

    def look_at(self, declared: Sequence[Array], arrays: Sequence[Any]) -> None:
        self._positions, self._arrays = {array: k for k, array in enumerate(declared)}, arrays

    def look_away(self) -> None:
        """A translation is kept, and must not keep the arrays alive."""
        self._arrays = ()

    def fixed(self, expr: Expr) -> Expr:
        """A length or a condition as a constant, if the arrays' shapes decide it and it is no long length."""
        leaves = list(walk.subexpressions([expr]))
        if isinstance(expr, Const) or any(isinstance(leaf, Var | Grid) for leaf in leaves):
            return expr
        if expr not in self._answers:
            self._answers[expr] = self._answer(expr, self._arrays)
        return self.known(expr)

    def known(self, expr: Expr) -> Expr:
        """`fixed`, if that takes no further assumption."""
        answer = self._answers.get(expr) if self._answers else None
        return expr if answer is None else build.const(answer, expr.type)

    def shared(self, length: Expr) -> Expr:
        """The first axis asked about that is as long, so that `a[j:k]` and `b[j:k]` work out their bounds once."""
        if not isinstance(length, Extent):
            return length
        if length not in self._axes:
            equal = (each for each in self._axes.values() if self.holds(build.op("eq", each, length)))
            self._axes[length] = next(equal, length)
        return self._axes[length]

    def holds(self, condition: Expr) -> bool:
        return self.fixed(condition) == build.TRUE

    def may_overlap(self, a: Array, b: Array) -> bool:
        if a == b or not a.space == b.space == "global":
            return a == b
        pair = j, k = self._positions[a], self._positions[b]
        return self._overlaps.setdefault(pair, _may_overlap(self._arrays[j], self._arrays[k]))

    def fit(self, arrays: Sequence[Any]) -> bool:
        if (shapes := [array.shape for array in arrays]) != self._fitting_shapes:
            if any(self._answer(expr, arrays) != answer for expr, answer in self._answers.items()):
                return False
            self._fitting_shapes = shapes
        return all(_may_overlap(arrays[j], arrays[k]) == known for (j, k), known in self._overlaps.items())

    def _answer(self, expr: Expr, arrays: Sequence[Any]) -> Number | None:
        def length(leaf: Var | Grid | Extent) -> int:
            assert isinstance(leaf, Extent)
            return int(arrays[self._positions[leaf.array]].shape[leaf.axis])

        value = build.evaluate(expr, length)
        return value if value <= SHORT_AXIS else None


def _may_overlap(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.may_share_memory(a, b))
    # Two files that are not the very same view are refused later, if a read may follow a write.
    return type(a) is type(b) and (a.shape, a.dtype) == (b.shape, b.dtype)
