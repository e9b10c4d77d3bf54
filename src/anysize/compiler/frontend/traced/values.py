"""Numbers that stand for one element. Computing with them adds statements to a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from anysize.compiler.frontend.halves import from_half, to_half
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Array, Assign, Check, Expr, For, Load, Op, Stmt, Store, Var
from anysize.compiler.ir.types import BOOL, F32, I32, I64, U16, U32, Type
from anysize.errors import Location

HALF = np.dtype(np.float16)


class Trace:
    """The statements so far. Each value gets a variable of its own, so using it twice costs nothing."""

    def __init__(self, at: Location, prefix: str = "") -> None:
        self.at, self.body, self._prefix, self._count = at, list[Stmt](), prefix, 0

    def variable(self, type: Type) -> Var:
        self._count += 1
        return Var(f"{self._prefix}value {self._count}", type)

    def hold(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op):
            return expr
        self.body.append(Assign(var := self.variable(expr.type), expr, self.at))
        return var

    def real(self, expr: Expr) -> Real:
        return Real(self, self.hold(expr))

    def private_array(self, type: Type, length: int) -> Array:
        return Array(self.variable(type).name, type, 1, "private", (build.const(length),))

    @contextmanager
    def loop(self, start: Expr, stop: Expr) -> Iterator[Var]:
        outer, self.body = self.body, (inner := list[Stmt]())
        yield (counter := self.variable(I64))
        self.body = outer
        outer.append(For(counter, start, stop, build.const(1), tuple(inner), self.at))

    def check(
        self, holds: Real, error: type[Exception], message: str, *values: Real, at: Location | None = None
    ) -> None:
        self.body.append(
            Check(holds.expr, error, message, tuple(v.to(I64).expr for v in values), at or self.at)
        )

    def load(self, array: Array, index: tuple[Expr, ...], dtype: np.dtype) -> Value:
        """`array` holds elements of `dtype` as `stored_type` says."""
        if dtype.kind == "c":
            real, imag = (self._load(array, (*index, build.const(part))) for part in (0, 1))
            return Complex(real, imag)
        loaded = self._load(array, index)
        return self.real(from_half(self.hold, loaded.expr)) if dtype == HALF else loaded

    def store(self, array: Array, index: tuple[Expr, ...], value: Value, dtype: np.dtype) -> None:
        if isinstance(value, Complex):
            for part, each in enumerate((value.real, value.imag)):
                self.body.append(Store(array, (*index, build.const(part)), each.expr, self.at))
        else:
            stored = to_half(self.hold, value.expr, "e") if dtype == HALF else value.expr
            self.body.append(Store(array, index, stored, self.at))

    def _load(self, array: Array, index: tuple[Expr, ...]) -> Real:
        self.body.append(Load(var := self.variable(array.type), array, index, self.at))
        return Real(self, var)


def stored_type(dtype: np.dtype) -> Type:
    """A complex array is one of pairs along one more axis, and one of float16 is its bits."""
    return U16 if dtype == HALF else computed_type(dtype)


def computed_type(dtype: np.dtype) -> Type:
    """That of a value, or of each of its parts. A float16 is held in a float32, and rounded after each operation."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else F32 if dtype == HALF else dtype


def _operator(name: str, is_reflected: bool = False) -> Callable[[Real, Any], Real]:
    def apply(self: Real, other: Any) -> Real:
        return self.like(other).op(name, self) if is_reflected else self.op(name, other)

    return apply


@dataclass(frozen=True, slots=True, eq=False)
class Real:
    """Its operators are the IR's, and a Python number beside it takes its type."""

    trace: Trace
    expr: Expr

    @property
    def type(self) -> Type:
        return self.expr.type

    def like(self, value: Any) -> Real:
        return value if isinstance(value, Real) else Real(self.trace, build.const(value, self.type))

    def op(self, name: str, *others: Any) -> Real:
        return self.trace.real(build.op(name, self.expr, *(self.like(each).expr for each in others)))

    def to(self, type: Type) -> Real:
        return self.trace.real(build.cast(self.expr, type))

    def bits_as(self, type: Type) -> Real:
        return self.trace.real(build.op("bitcast", self.expr, type=type))

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]

    def __neg__(self) -> Real:
        return self.op("neg")

    def __invert__(self) -> Real:
        return self.op("not")

    def __abs__(self) -> Real:
        return self.op("abs") if self.type.kind in "if" else self

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth: use `where`")


@dataclass(frozen=True, slots=True, eq=False)
class Complex:
    real: Real
    imag: Real


Value: TypeAlias = Real | Complex


def where(condition: Real, chosen: Any, otherwise: Any) -> Any:
    """One of the two may be a Python number."""
    if isinstance(chosen, Complex):
        return Complex(
            where(condition, chosen.real, otherwise.real), where(condition, chosen.imag, otherwise.imag)
        )
    like = chosen if isinstance(chosen, Real) else otherwise
    return like.trace.real(
        build.op("select", condition.expr, like.like(chosen).expr, like.like(otherwise).expr)
    )


def cast(value: Value, dtype: np.dtype) -> Value:
    """As `astype` does."""
    if dtype.kind == "c":
        type = computed_type(dtype)
        if isinstance(value, Complex):
            return Complex(value.real.to(type), value.imag.to(type))
        return Complex(real := value.to(type), real.like(0))
    if isinstance(value, Complex):
        return (value.real != 0) | (value.imag != 0) if dtype == BOOL else cast(value.real, dtype)
    if dtype == HALF:
        hold, wide = value.trace.hold, value if value.type.kind == "f" else value.to(F32)
        return value.trace.real(from_half(hold, to_half(hold, wide.expr, "e")))
    if value.type.kind == "f" and dtype.kind in "iu" and (dtype.itemsize < 4 or dtype == U32):
        # C leaves a float that does not fit undefined. NumPy's builds wrap it, and programs rely on that.
        value = value.to(I64 if dtype == U32 else I32)
    return value.to(dtype)
