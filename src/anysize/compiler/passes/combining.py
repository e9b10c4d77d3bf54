"""How `.reduce` combines two work items' results, each of which is a row of numbers.

Every column has an operation. "sum", "prod", "min" and "max" stand alone. "argmin" and "argmax" are followed by a
column of "position", and the "real" part of a complex product by its "imag".
"""

from collections.abc import Sequence
from dataclasses import dataclass

from anysize.compiler.analysis import accumulation
from anysize.compiler.ir.build import all_of, const, op
from anysize.compiler.ir.nodes import Array, Assign, Body, Const, Expr, Load, Store, Var
from anysize.compiler.ir.types import Type
from anysize.errors import Location

_NEUTRAL_OF = {
    "sum": "add",
    "prod": "mul",
    "real": "mul",
    "argmin": "min",
    "argmax": "max",
    "position": "min",
}

Row = tuple[Var, ...]


def neutral(operation: str, type: Type) -> Const:
    """What stands for the indices past the grid's end."""
    return accumulation.neutral(_NEUTRAL_OF.get(operation, operation), type)


def _is_beyond(operation: str, a: Expr, b: Expr) -> Expr:
    """Whether `b` is. As in NumPy, a NaN is beyond every number."""
    if a.type.kind != "f":
        return op("lt" if operation == "argmin" else "gt", b, a)
    return op("not", op("or", op("ge" if operation == "argmin" else "le", b, a), op("isnan", a)))


def _combined(operations: Sequence[str], a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
    """The first column, and the second if it goes with that."""
    operation, x, y = operations[0], a[0], b[0]
    if operation in ("sum", "prod"):
        return [op(_NEUTRAL_OF[operation], x, y)]
    if operation == "real":
        real = op("sub", op("mul", x, y), op("mul", a[1], b[1]))
        return [real, op("add", op("mul", x, b[1]), op("mul", a[1], y))]
    if operation in ("argmin", "argmax"):
        # The tree does not follow the order of the positions, so a tie looks at them.
        is_earlier = all_of(op("not", _is_beyond(operation, y, x)), op("lt", b[1], a[1]))
        wins = op("or", _is_beyond(operation, x, y), is_earlier)
        return [op("select", wins, y, x), op("select", wins, b[1], a[1])]
    return [
        op("select", op("isnan", y), y, op(operation, x, y)) if x.type.kind == "f" else op(operation, x, y)
    ]


@dataclass(frozen=True, slots=True)
class Columns:
    """Makes the statements that move and combine such rows."""

    operations: tuple[str, ...]
    types: tuple[Type, ...]
    at: Location

    def variables(self, name: str) -> Row:
        return tuple(Var(name + f" ({k})" * bool(k), type) for k, type in enumerate(self.types))

    def arrays(self, name: str, size: int) -> tuple[Array, ...]:
        return tuple(Array(var.name, var.type, 1, "private", (const(size),)) for var in self.variables(name))

    def neutral(self) -> list[Expr]:
        return list(map(neutral, self.operations, self.types))

    def assign(self, targets: Row, values: Sequence[Expr]) -> Body:
        return tuple(Assign(*each, self.at) for each in zip(targets, values, strict=True))

    def load(self, targets: Row, arrays: Sequence[Array], index: tuple[Expr, ...]) -> Body:
        return tuple(Load(*each, index, self.at) for each in zip(targets, arrays, strict=True))

    def store(self, arrays: Sequence[Array], index: tuple[Expr, ...], values: Sequence[Expr]) -> Body:
        return tuple(Store(array, index, value, self.at) for array, value in zip(arrays, values, strict=True))

    def combine(self, targets: Row, left: Row, right: Row) -> Body:
        """`targets` may be either operand."""
        values: list[Expr] = []
        while (k := len(values)) < len(targets):
            values += _combined(self.operations[k:], left[k:], right[k:])
        if not {"position", "imag"}.intersection(self.operations):
            return self.assign(targets, values)
        new = self.variables("fold combined")
        return *self.assign(new, values), *self.assign(targets, new)
