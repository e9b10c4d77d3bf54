"""What a Python expression stands for while it is translated. Only a `Scalar` reaches the IR."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import NamedTuple, TypeAlias

import numpy as np

from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Array, Const, Expr, Extent, Var
from anysize.compiler.ir.types import BOOL, F32, F64, I64, U64, Number, Type, is_float

NO_RESIDUE = Const(0, I64)
HALF = np.dtype(np.float16)

# An index or a shape: one int64 for each axis.
Index: TypeAlias = tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Scalar:
    """A bool, an int64, a uint64 or a float: narrower integers are widened as soon as they appear."""

    expr: Expr
    # A Python float, which takes the precision of the float that it meets.
    weak: bool = False
    # The value of an integer literal, or of arithmetic on literals. `expr` holds it wrapped to 64 bits.
    literal: int | None = None
    # Of a Python float that may be an integer, as `min(math.inf, k)` is: the int64 that rounding `k` lost.
    residue: Expr = NO_RESIDUE
    is_index: bool = False  # whether it is `az.index()` on a grid with an origin

    @property
    def type(self) -> Type:
        return self.expr.type

    @property
    def oversized(self) -> bool:
        return self.literal is not None and not -(2**63) <= self.literal < 2**64


@dataclass(frozen=True, slots=True)
class Complex:
    real: Scalar
    imag: Scalar


@dataclass(frozen=True, slots=True)
class Vector:
    lanes: tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class Tuple:
    items: tuple[Value, ...]
    # Of a named tuple or a frozen dataclass: the names of its items, and its class, which may have methods.
    fields: tuple[str, ...] = ()
    kind: type | None = None


@dataclass(frozen=True, slots=True)
class Records(Tuple):
    """An array of records, or one record in memory. Each item is a view of one field, or the records in it."""

    rank: int = 0
    name: str = ""


class Axis(NamedTuple):
    """One axis of a slice: each step along it takes `step` along the axis `source`. A new axis has no source."""

    source: int | None
    length: Expr
    step: Expr = Const(1, I64)

    def advanced(self, position: Index, steps: Expr) -> Index:
        if self.source is None:
            return position
        moved = build.op("add", position[self.source], build.op("mul", steps, self.step))
        return (*position[: self.source], moved, *position[self.source + 1 :])


@dataclass(frozen=True, slots=True)
class View:
    """An array in memory, or what is left of it once the leading axes are fixed at `prefix`, which is in range.

    A slice has `axes`, and its `prefix` is then the whole index of its first element.
    """

    array: Array
    name: str
    prefix: Index = ()
    # The array's last axis holds the real and the imaginary part, and the kernel does not see it.
    complex: bool = False
    weak: bool = False  # it holds Python floats
    half: bool = False  # the array holds the bits of float16
    axes: tuple[Axis, ...] | None = None
    # The names of the arrays that it is a copy of, where Python would have the same array. See `buffers`.
    copied_from: frozenset[str] = frozenset()
    # The view as it was written, before its indices were copied to temporaries.
    was: View | None = field(default=None, compare=False)

    @property
    def shape(self) -> Index:
        if self.axes:
            return tuple(axis.length for axis in self.axes)
        array = self.array
        axes = range(len(self.prefix), array.rank - self.complex)
        return tuple(Extent(array, axis) if array.space == "global" else array.shape[axis] for axis in axes)

    @property
    def dtype(self) -> np.dtype:
        if self.complex:
            return np.dtype(f"c{2 * self.array.type.itemsize}")
        return HALF if self.half else self.array.type

    def spanned(self) -> tuple[Axis, ...]:
        return self.axes or tuple(Axis(*each) for each in enumerate(self.shape, len(self.prefix)))

    def numbers(self) -> Index:
        """All that may differ at run time between views that are alike."""
        return self.prefix + tuple(
            n for axis in self.axes or () for n in (axis.length, axis.step) if _varies(n)
        )

    def with_numbers(self, numbers: Sequence[Expr]) -> View:
        rest = iter(numbers[len(self.prefix) :])
        axes = (
            Axis(a.source, *(next(rest) if _varies(n) else n for n in (a.length, a.step)))
            for a in self.axes or ()
        )
        return replace(self, prefix=tuple(numbers[: len(self.prefix)]), axes=tuple(axes) or None, was=None)

    def is_like(self, other: View) -> bool:
        def outline(view: View) -> object:
            axes = [(a.source, *(_varies(n) or n for n in (a.length, a.step))) for a in view.axes or ()]
            return view.array, len(view.prefix), axes

        return outline(self) == outline(other)

    def origin(self) -> Index:
        return self.prefix + (build.const(0),) * (self.array.rank - self.complex - len(self.prefix))


def _varies(length: Expr) -> bool:
    """A length or a step that differs between work items is always put in a variable."""
    return isinstance(length, Var)


@dataclass(frozen=True, slots=True)
class SmallArray:
    """A new array of a constant shape, whose elements have been computed. They are in C order."""

    items: tuple[Numeric, ...]
    shape: Index
    dtype: np.dtype
    weak: bool = False
    copied_from: frozenset[str] = frozenset()


class Read(NamedTuple):
    """A view that a formula loads from."""

    view: View
    is_aligned: bool  # whether each element of the formula reads only the view's element at the same index
    writes: int  # how many writes to its array had been translated when the formula was made


@dataclass(frozen=True, slots=True, eq=False)
class LazyArray:
    """A new array as a formula, which emits the code for an element where that is needed."""

    element: Callable[[Index], Value]
    shape: Index
    dtype: np.dtype
    weak: bool
    reads: tuple[Read, ...]
    has_loop: bool = False  # whether an element takes one
    copied_from: frozenset[str] = frozenset()
    variable: Hashable = None  # the first that held it


@dataclass(frozen=True, slots=True)
class Slice:
    """A part that is left out is `NONE`."""

    start: Value
    stop: Value
    step: Value


@dataclass(frozen=True, slots=True)
class Range:
    start: Expr
    stop: Expr
    step: Expr

    @property
    def constant(self) -> range | None:
        match self.start, self.stop, self.step:
            case Const(start), Const(stop), Const(step) if step:
                return range(int(start), int(stop), int(step))
        return None


@dataclass(frozen=True, slots=True)
class Stream:
    """What `zip`, `enumerate` and `reversed` give when the items are known only at run time."""

    length: Expr
    item: Callable[[Expr], Value]


@dataclass(frozen=True, slots=True, eq=False)
class Static:
    """An object that exists only during translation: None, a string, a type, a function, a module."""

    value: object

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static):
            return False
        a, b = self.value, other.value
        return a is b or (type(a) is type(b) and isinstance(a, str | np.dtype) and a == b)


@dataclass(frozen=True, slots=True, eq=False)
class Keywords:
    """What the `Static` of a helper's `**kwargs` holds."""

    values: dict[str, Value]


@dataclass(frozen=True, slots=True)
class Bound:
    """A method of a number or an array, with its owner."""

    function: Callable[..., object]
    owner: Value
    is_property: bool = False


@dataclass(frozen=True, slots=True)
class Unusable:
    """What a variable holds where its paths disagree. Only reading it is an error."""

    problem: str
    cure: str
    # Starts the translation again in a way that avoids the problem. It returns if there is none.
    remedy: Callable[[], None] | None = field(default=None, compare=False)
    is_outdated: bool = False  # whether a change to another variable or array made it so


Numeric: TypeAlias = Scalar | Complex | Vector
AnyArray: TypeAlias = View | SmallArray | LazyArray
Value: TypeAlias = Numeric | Tuple | AnyArray | Pixels | Range | Slice | Stream | Static | Bound | Unusable

NONE = Static(None)


@dataclass(frozen=True, slots=True)
class Kind:
    """The type of a `Numeric`. A weak kind has the type F64."""

    type: Type
    weak: bool = False
    complex: bool = False
    lanes: int = 0


WEAK = Kind(F64, weak=True)
_PROMOTION = (Kind(BOOL), Kind(I64), Kind(U64), WEAK, Kind(F32), Kind(F64))


def kind_of(value: Numeric) -> Kind:
    if isinstance(value, Scalar):
        return WEAK if value.weak else Kind(value.type)
    element = widest([kind_of(part) for part in parts(value)])
    if isinstance(value, Complex):
        return replace(element, complex=True)
    return replace(element, lanes=len(value.lanes))


def widest(kinds: Sequence[Kind]) -> Kind:
    """The kind of scalar that holds the elements of all these."""
    return max((Kind(kind.type, kind.weak) for kind in kinds), key=_PROMOTION.index)


def join(a: Kind, b: Kind) -> Kind | None:
    lanes, is_complex = a.lanes or b.lanes, a.complex or b.complex
    if (lanes and is_complex) or (a.lanes and b.lanes and a.lanes != b.lanes):
        return None
    return replace(widest((a, b)), complex=is_complex, lanes=lanes)


def parts(value: Numeric) -> tuple[Scalar, ...]:
    if isinstance(value, Scalar):
        return (value,)
    return (value.real, value.imag) if isinstance(value, Complex) else value.lanes


def assemble(kind: Kind, scalars: Sequence[Scalar]) -> Numeric:
    if kind.lanes:
        return Vector(tuple(scalars))
    return Complex(*scalars) if kind.complex else scalars[0]


def map_expressions(value: Value, change: Callable[[Expr], Expr]) -> Value:
    """`value` with each of its run-time expressions changed to another of the same value."""
    match value:
        case Scalar():
            residue = NO_RESIDUE if value.residue == NO_RESIDUE else change(value.residue)
            return replace(value, expr=change(value.expr), residue=residue)
        case Complex() | Vector():
            return assemble(
                kind_of(value), [replace(p, expr=change(p.expr), residue=NO_RESIDUE) for p in parts(value)]
            )
        case Tuple():
            return replace(value, items=tuple(map_expressions(item, change) for item in value.items))
        case View():
            axes = value.axes and tuple(Axis(a.source, change(a.length), change(a.step)) for a in value.axes)
            return replace(value, prefix=tuple(map(change, value.prefix)), axes=axes)
        case SmallArray():
            return replace(value, items=tuple(map_expressions(item, change) for item in value.items))  # type: ignore[misc]
        case _:
            return value


def widened(expr: Expr) -> Scalar:
    """A value of any IR type as the kernel computes with it."""
    return Scalar(build.cast(expr, I64) if expr.type.kind in "iu" and expr.type != U64 else expr)


def number(value: Number) -> Scalar:
    """A Python number."""
    if isinstance(value, bool):
        return Scalar(Const(value, BOOL))
    if isinstance(value, float):
        return Scalar(Const(float(value), F64), weak=True)
    return Scalar(build.const(int(value), U64 if value >= 2**63 else I64), literal=int(value))


def constant_of(value: Value) -> Number | None:
    if isinstance(value, Scalar) and isinstance(value.expr, Const):
        return value.expr.value if value.literal is None else value.literal
    return None


def describe(value: Value) -> str:
    """For messages: "a float32", "a tuple of 3"."""
    match value:
        case Scalar():
            if is_float(value.type):
                return "a float" if value.weak else f"a {value.type}"
            return "a bool" if value.type == BOOL else "an integer"
        case Complex():
            return "a complex number"
        case Vector():
            return f"a vector of {len(value.lanes)}"
        case Records():
            return f"the array '{value.name}'" if value.rank else f"a record of '{value.name}'"
        case Tuple():
            return f"a {value.kind.__name__}" if value.kind else f"a tuple of {len(value.items)}"
        case View():
            return f"{'a part of ' if value.prefix else ''}the array '{value.name}'"
        case SmallArray() | LazyArray():
            return "an array"
        case Slice():
            return "a slice"
        case Pixels():
            return f"the image '{value.array.name}'"
        case Range():
            return "a range"
        case Stream():
            return "an iterator"
        case Static(None):
            return "None"
        case Static(str()):
            return "a string"
        case Static(thing):
            name = getattr(thing, "__name__", None) if callable(thing) or type(thing) is ModuleType else None
            return f"'{name}'" if name else f"an object of type {type(thing).__name__}"
        case _:
            return "a method"
