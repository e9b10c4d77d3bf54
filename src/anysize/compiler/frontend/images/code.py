"""An image as an argument and in a program, and the statements that one use of it turns into."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from anysize.compiler.ir.image_formats import Form
from anysize.compiler.ir.nodes import Array, Assign, Expr, Extent, Load, Op, Stmt, Store, Var
from anysize.compiler.ir.types import Type
from anysize.errors import Location


class ImageArgument:
    """What a front end sees of an `az.Image`."""

    _form: Form
    # The pixels, with an axis for each of the kind's and a last one for a pixel's words.
    _words: np.ndarray


@dataclass(frozen=True, slots=True)
class Pixels:
    """An image as a program has it."""

    array: Array
    form: Form

    @staticmethod
    def named(name: str, form: Form) -> "Pixels":
        return Pixels(Array(name, form.word, form.rank + 1, texture=form.texture), form)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(Extent(self.array, axis) for axis in range(self.form.rank))


class Code:
    """Collects statements in `body`, which the front end then takes as its own."""

    def __init__(self, at: Location, temporary: Callable[[Type], Var]) -> None:
        self.at, self.temporary = at, temporary
        self.body: list[Stmt] = []

    def hold(self, value: Expr) -> Expr:
        """`value` in a form that is cheap to mention several times."""
        if not isinstance(value, Op):
            return value
        held = self.temporary(value.type)
        self.body.append(Assign(held, value, self.at))
        return held

    def load(self, array: Array, index: Sequence[Expr]) -> Expr:
        loaded = self.temporary(array.type)
        self.body.append(Load(loaded, array, tuple(index), self.at))
        return loaded

    def store(self, array: Array, index: Sequence[Expr], value: Expr) -> None:
        self.body.append(Store(array, tuple(index), value, self.at))

    @contextmanager
    def aside(self) -> Iterator[list[Stmt]]:
        """Collect statements for the caller to place."""
        outer, self.body = self.body, []
        yield self.body
        self.body = outer
