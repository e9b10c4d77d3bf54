"""The elements of an array of any kind, and new arrays that are made from them.

A result of few elements is computed at once, as the scalars that one would write by hand. A longer one is a formula,
which the loop of a reduction or an assignment evaluates, so `((a[i] - b[i]) ** 2).sum()` needs no memory.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Literal

import numpy as np

from anysize.compiler.frontend.python import memory, operators
from anysize.compiler.frontend.python.conversions import (
    cast,
    coerce,
    component_type,
    dtype_of,
    numeric,
    stored_element,
)
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    HALF,
    AnyArray,
    Axis,
    Complex,
    Index,
    Kind,
    LazyArray,
    Numeric,
    Read,
    Scalar,
    SmallArray,
    Tuple,
    Value,
    Vector,
    View,
    describe,
    kind_of,
    map_expressions,
    widened,
    widest,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Array, Const, Expr, For
from anysize.compiler.ir.types import F32, I64
from anysize.errors import KernelError

MOST_UNROLLED = 64
ROOM_FOR_VARYING = 1024  # elements, where nothing says how long an array may be


class ShapeError(KernelError, ValueError):
    """Also a ValueError, which is what NumPy raises."""


def shape_of(emit: Emitter, value: Value) -> Index:
    """With a constant for each length that is short."""
    return tuple(map(emit.assumed.fixed, value.shape)) if isinstance(value, AnyArray) else ()


def constant_shape(shape: Index) -> tuple[int, ...] | None:
    lengths = tuple(int(length.value) for length in shape if isinstance(length, Const))
    return lengths if len(lengths) == len(shape) else None


def is_small(shape: Index) -> bool:
    lengths = constant_shape(shape)
    return lengths is not None and 0 < math.prod(lengths) <= MOST_UNROLLED


def is_uniform(emit: Emitter, shape: Index) -> bool:
    return all(map(emit.is_uniform, shape))


def size_of(shape: Index) -> Expr:
    return reduce(partial(build.op, "mul"), shape) if shape else ONE


def spelled(shape: Index) -> str:
    lengths = [str(length.value) if isinstance(length, Const) else "n" for length in shape]
    return f"({', '.join(lengths)}{',' * (len(shape) == 1)})"


def indices(shape: Index) -> list[Index]:
    """Of an array whose shape is constant, in C order."""
    lengths = constant_shape(shape)
    assert lengths is not None
    return list(itertools.product(*([build.const(k) for k in range(n)] for n in lengths)))


def in_loops(emit: Emitter, shape: Index, action: Callable[[Index], None], outer: Index = ()) -> None:
    if not shape:
        action(outer)
        return
    counter = emit.temporary(I64)
    with emit.nested() as body:
        in_loops(emit, shape[1:], action, (*outer, counter))
    emit.add(For(counter, ZERO, shape[0], ONE, tuple(body), emit.at))


def place_of(view: View, index: Index) -> View:
    return reduce(memory.row, index, view)


def element(emit: Emitter, array: AnyArray, index: Index) -> Numeric:
    """The index is in range. For a small array it is constant: `held` gives one that takes any."""
    if isinstance(array, View):
        return memory.load(emit, place_of(array, index))
    if isinstance(array, SmallArray):
        position, lengths = constant_shape(index), constant_shape(array.shape)
        assert position is not None and lengths is not None
        return array.items[int(np.ravel_multi_index(position, lengths))]
    for read in array.reads:
        if emit.writes[read.view.array] != read.writes:
            raise emit.refuse(
                f"'{read.view.name}' is changed before an array that is computed from it is used",
                "Use the computed array first, or assign it to a variable in a statement of its own.",
            )
    # In `d * d`, the formula of `d` is evaluated once.
    is_outermost, key = not emit.evaluated, (array, index, id(emit.body))
    if key not in emit.evaluated:
        emit.evaluated[None] = None
        emit.evaluated[key] = _pinned(emit, array.element(index)), emit.body
    value: Numeric = emit.evaluated[key][0]
    if is_outermost:
        emit.evaluated.clear()
    return value


def broadcast_element(emit: Emitter, value: Value, index: Index) -> Value:
    """A number stands for every element, and an axis of length one for every index."""
    if not isinstance(value, AnyArray):
        return value
    shape = shape_of(emit, value)
    index = (ZERO,) * len(shape) + index
    own = index[len(index) - len(shape) :]
    return element(emit, value, tuple(ZERO if n == ONE else i for i, n in zip(own, shape, strict=True)))


def _pinned(emit: Emitter, value: Value) -> Numeric:
    return numeric(emit, map_expressions(value, emit.pin))


def held(emit: Emitter, value: Value) -> Value:
    """`value` in a form that a formula can keep: no assignment to a variable changes it, and any index will do."""
    if isinstance(value, SmallArray):
        return stored(emit, value)
    if isinstance(value, View):
        return map_expressions(replace(value, was=value.was or value), emit.hold)
    return map_expressions(value, lambda expr: emit.hold(emit.pin(expr)))


def held_array(emit: Emitter, array: AnyArray) -> AnyArray:
    result = held(emit, array)
    assert isinstance(result, AnyArray)
    return result


def reads_of(emit: Emitter, values: Iterable[Value], is_aligned: bool = False) -> tuple[Read, ...]:
    reads: list[Read] = []
    for value in values:
        if isinstance(value, View):
            reads.append(Read(value.was or value, is_aligned, emit.writes[value.array]))
        elif isinstance(value, LazyArray):
            reads += (read._replace(is_aligned=read.is_aligned and is_aligned) for read in value.reads)
    return tuple(dict.fromkeys(reads))


def common_type(emit: Emitter, items: Sequence[Numeric]) -> tuple[Kind, np.dtype]:
    kinds = [kind_of(item) for item in items]
    kind = replace(widest(kinds), complex=any(each.complex for each in kinds))
    return kind, dtype_of(emit, kind)


def sample(dtype: np.dtype, weak: bool) -> Numeric:
    """A number of the kind that an element of such an array is."""
    part = replace(widened(build.const(0, F32 if dtype == HALF else component_type(dtype))), weak=weak)
    return Complex(part, part) if dtype.kind == "c" else part


def small_array(emit: Emitter, shape: Index, values: Iterable[Value]) -> SmallArray:
    given = [_pinned(emit, value) for value in values]
    kind, dtype = common_type(emit, given)
    return SmallArray(tuple(coerce(emit, item, kind) for item in given), shape, dtype, kind.weak)


def computed(
    emit: Emitter,
    shape: Index,
    operands: Sequence[Value],
    formula: Callable[..., Value],
    *,
    is_aligned: bool = False,
    has_loop: bool = False,
) -> Value:
    """The array whose elements are `formula(index, *operands)`, or the one number if the shape is empty.

    With `is_aligned`, an element depends only on the operands' elements at the same index.
    """
    shape = tuple(map(emit.assumed.fixed, shape))
    if not shape:
        return formula((), *operands)
    if is_small(shape):
        # An operand that is broadcast, or used by several elements, is loaded once.
        given = [loaded(emit, each) for each in operands]
        return small_array(emit, shape, [formula(index, *given) for index in indices(shape)])
    given = [
        held(emit, each if is_aligned and shape_of(emit, each) == shape else _reusable(emit, each))
        for each in operands
    ]
    shape = tuple(map(emit.hold, shape))
    with emit.nested():
        kind, dtype = common_type(
            emit, [numeric(emit, formula(tuple(emit.temporary(I64) for _ in shape), *given))]
        )
    whole = [
        each
        for each in given
        if is_aligned and len(shape_of(emit, each)) == len(shape) and ONE not in shape_of(emit, each)
    ]
    reads = reads_of(emit, whole, True) + reads_of(emit, [each for each in given if each not in whole])
    has_loop = has_loop or any(isinstance(each, LazyArray) and each.has_loop for each in given)
    return LazyArray(lambda index: formula(index, *given), shape, dtype, kind.weak, reads, has_loop)


def _reusable(emit: Emitter, value: Value) -> Value:
    """Elements that each take a loop are stored, where they may be needed more than once."""
    is_dear = isinstance(value, LazyArray) and value.has_loop and is_uniform(emit, value.shape)
    return stored(emit, value) if is_dear and isinstance(value, LazyArray) else value


def loaded(emit: Emitter, value: Value) -> Value:
    """A view of few elements as their values now. Any other value is only made cheap to mention."""
    if isinstance(value, View | LazyArray) and is_small(shape := shape_of(emit, value)):
        items = tuple(element(emit, value, index) for index in indices(shape))
        return SmallArray(items, shape, value.dtype, value.weak, value.copied_from)
    return _reusable(emit, value) if isinstance(value, AnyArray) else map_expressions(value, emit.pin)


def as_array(emit: Emitter, value: Value) -> AnyArray:
    """A vector, or a tuple of numbers or of rows, as an array."""
    if isinstance(value, AnyArray):
        return value
    if not isinstance(value, Tuple | Vector) or not (
        items := value.items if isinstance(value, Tuple) else value.lanes
    ):
        raise emit.refuse(
            f"an array is needed here, not {describe(value)}", "Use a row, a slice, or np.array((x, y, z))."
        )
    count = build.const(len(items))
    if all(isinstance(item, Scalar | Complex) for item in items):
        return small_array(emit, (count,), items)
    rows = [loaded(emit, as_array(emit, item)) for item in items]
    small = [row for row in rows if isinstance(row, SmallArray)]
    if len(small) < len(rows) or len({row.shape for row in small}) > 1:
        cure = "Make the array with np.empty, and assign each of its rows."
        raise emit.refuse("the rows of this array are not short and of one length", cure, ShapeError)
    return small_array(emit, (count, *small[0].shape), [item for row in small for item in row.items])


def same_length(emit: Emitter, a: Expr, b: Expr, problem: str) -> Expr:
    """The better known of two lengths that must be equal. `problem` has a place for each."""
    if isinstance(a, Const) and isinstance(b, Const) and a != b:
        raise emit.refuse(problem.format(a.value, b.value), "Pass arrays whose shapes agree.", ShapeError)
    if a != b:
        emit.check(build.op("eq", a, b), ValueError, problem, a, b)
    return min(a, b, key=lambda length: (not isinstance(length, Const), not emit.is_uniform(length)))


def broadcast(emit: Emitter, first: Index, second: Index) -> Index:
    pairs = list(itertools.zip_longest(first[::-1], second[::-1], fillvalue=ONE))[::-1]
    problem = "axes of lengths {} and {} cannot be broadcast together"
    return tuple(b if a == ONE else a if b == ONE else same_length(emit, a, b, problem) for a, b in pairs)


def elementwise(emit: Emitter, function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a function of numbers to numbers, or to each element of arrays, which are broadcast."""
    if not any(isinstance(operand, AnyArray) for operand in operands):
        return function(*operands)
    given = [as_array(emit, each) if isinstance(each, Tuple | Vector) else each for each in operands]
    shape = reduce(partial(broadcast, emit), [shape_of(emit, each) for each in given])
    return computed(
        emit,
        shape,
        given,
        lambda index, *own: function(*(broadcast_element(emit, each, index) for each in own)),
        is_aligned=True,
    )


def binary(emit: Emitter, symbol: str, a: Value, b: Value) -> Value:
    return elementwise(emit, partial(operators.binary, emit, symbol), a, b)


def compare(emit: Emitter, symbol: str, a: Value, b: Value) -> Value:
    compared = partial(operators.compare, emit, symbol)
    return compared(a, b) if symbol in ("is", "is not", "in", "not in") else elementwise(emit, compared, a, b)


def converted(emit: Emitter, array: AnyArray, dtype: np.dtype) -> Value:
    """A new array of this type."""
    result = elementwise(emit, lambda value: cast(emit, value, dtype), array)
    return replace(result, dtype=dtype) if isinstance(result, SmallArray | LazyArray) else result


def new_array(
    emit: Emitter, name: str, shape: Index, dtype: np.dtype, space: Literal["local", "private"] = "private"
) -> View:
    """Its elements are not set. `name` is unique, and what messages call the array comes before any dot or @."""
    extents = shape + (build.const(2),) * (dtype.kind == "c")
    array = Array(name, stored_element(dtype), len(extents), space, extents)
    return View(
        array, name.partition(".")[0].partition("@")[0], complex=dtype.kind == "c", half=dtype == HALF
    )


def new_buffer(emit: Emitter, name: str, shape: Index, dtype: np.dtype, weak: bool) -> View:
    """A private array that the user did not ask for, and which becomes variables where it can."""
    room = room_for(emit, shape)
    view = new_array(emit, name, room, dtype)
    view = replace(view, array=replace(view.array, is_value=True), weak=weak)
    if room == shape:
        return view
    message = (
        "an array whose length differs between work items has room for {} along this axis, and needs {}. "
        "Make it with np.empty of the greatest length, and use a slice of that"
    )
    for most, length in zip(room, shape, strict=True):
        emit.check(build.op("le", length, most), ValueError, message, most, length)
    axes = (Axis(k, n if emit.is_uniform(n) else emit.copy(n)) for k, n in enumerate(shape))
    return replace(view, prefix=(ZERO,) * len(shape), axes=tuple(axes))


def room_for(emit: Emitter, shape: Index) -> Index:
    """The shape of a private array, which is the same for every work item, that should hold one of this shape."""
    bounds = list(map(emit.bound, shape))
    usual = round(ROOM_FOR_VARYING ** (1 / max(bounds.count(None), 1)))
    return tuple(bound or build.const(usual) for bound in bounds)


def fill(emit: Emitter, view: View, value: Value, store: Callable[[View, Value], None]) -> None:
    """Store each element of `value`, which is broadcast. Few elements are all read before any is stored."""
    if is_small(shape := shape_of(emit, view)):
        given = loaded(emit, value)
        for index, item in [(index, broadcast_element(emit, given, index)) for index in indices(shape)]:
            store(place_of(view, index), item)
    elif isinstance(value, SmallArray) and value.shape == shape:
        for index, item in zip(indices(shape), value.items, strict=True):
            store(place_of(view, index), item)
    else:
        given = held(emit, value)
        in_loops(
            emit, shape, lambda index: store(place_of(view, index), broadcast_element(emit, given, index))
        )


def stored(emit: Emitter, array: AnyArray) -> View:
    """A copy in memory."""
    view = new_buffer(emit, emit.fresh("array"), shape_of(emit, array), array.dtype, array.weak)
    fill(emit, view, array, partial(memory.store, emit))
    return replace(view, copied_from=array.copied_from)
