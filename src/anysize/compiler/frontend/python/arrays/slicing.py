"""Subscripts with slices, new axes and arrays of indices, and the other ways to see an array's elements anew."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from anysize.compiler.frontend.python import memory
from anysize.compiler.frontend.python.arrays import elements
from anysize.compiler.frontend.python.arrays.elements import element, shape_of
from anysize.compiler.frontend.python.conversions import integer, truth
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Axis,
    Index,
    LazyArray,
    Scalar,
    Slice,
    SmallArray,
    Static,
    Tuple,
    Value,
    Vector,
    View,
    describe,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import Const, Expr, If, Op
from anysize.compiler.ir.types import BOOL, I64

_ELLIPSIS, WHOLE = Static(Ellipsis), Slice(NONE, NONE, NONE)


def items_of(index: Value) -> tuple[Value, ...]:
    return index.items if isinstance(index, Tuple) else index.lanes if isinstance(index, Vector) else (index,)


def index_array(index: Value) -> AnyArray | None:
    """The array of integers or bools in a subscript, if it has one."""
    return next((item for item in items_of(index) if isinstance(item, AnyArray)), None)


def subscript(emit: Emitter, array: AnyArray, index: Value) -> Value:
    """`array[index]`."""
    chooser = index_array(index)
    if chooser is None:
        return read(emit, part(emit, array, index))
    if chooser.dtype == BOOL:
        return _masked(emit, array, whole_mask(emit, array, index))
    rows, chooser = chosen_along_first(emit, array, index)
    count = len(chooser.shape)

    def gathered(at: Index, table: AnyArray, keys: AnyArray) -> Value:
        return element(emit, table, (position_in(emit, table, element(emit, keys, at[:count])), *at[count:]))

    # The table stays in memory however small it is, since its indices are known only at run time.
    table = elements.held_array(emit, rows)
    result = elements.computed(
        emit, (*chooser.shape, *rows.shape[1:]), [chooser], lambda at, keys: gathered(at, table, keys)
    )
    if isinstance(result, LazyArray):
        result = replace(result, reads=result.reads + elements.reads_of(emit, [table]))
    return replace(result, dtype=array.dtype) if isinstance(result, SmallArray | LazyArray) else result


def position_in(emit: Emitter, array: AnyArray, key: Value) -> Expr:
    position = emit.pin(integer(emit, key, "an index"))
    return memory.checked(emit, position, array.shape[0], describe(array))


def chosen_along_first(emit: Emitter, array: AnyArray, index: Value) -> tuple[AnyArray, AnyArray]:
    """For a subscript with an array of integers: what the rest of it leaves, and the indices of its first axis."""
    items = items_of(index)
    first, chooser = next((k, item) for k, item in enumerate(items) if isinstance(item, AnyArray))
    if not all(isinstance(item, Scalar) for item in items[:first]) or index_array(Tuple(items[first + 1 :])):
        raise emit.refuse(
            "a subscript may have one array of indices, with only integers before it",
            "Loop over the indices, and take one element at a time.",
        )
    return part(emit, array, Tuple((*items[:first], WHOLE, *items[first + 1 :]))), chooser


def whole_mask(emit: Emitter, array: AnyArray, index: Value) -> AnyArray:
    if not isinstance(index, AnyArray) or len(index.shape) != len(array.shape):
        raise emit.refuse(
            "a mask must be the whole subscript, and have the shape of its array",
            "Take the row or the slice first, as in a[i][mask].",
        )
    for ours, theirs in zip(shape_of(emit, array), shape_of(emit, index), strict=True):
        elements.same_length(emit, ours, theirs, "an axis of length {} has a mask of length {}")
    return index


def _masked(emit: Emitter, array: AnyArray, mask: AnyArray) -> View:
    """The chosen elements, at the start of a buffer that has room for all."""
    shape = shape_of(emit, array)
    size = emit.pin(elements.size_of(shape))
    buffer = elements.new_buffer(emit, emit.fresh("array"), (size,), array.dtype, array.weak)
    array, mask, count = elements.held_array(emit, array), elements.held_array(emit, mask), emit.copy(ZERO)

    def take(index: Index) -> None:
        is_chosen = truth(emit, element(emit, mask, index))
        with emit.nested() as then:
            memory.store(emit, memory.row(buffer, count), element(emit, array, index))
            emit.assign(count, build.op("add", count, ONE))
        emit.add(If(is_chosen, tuple(then), (), emit.at))

    elements.in_loops(emit, shape, take)
    emit.bounds[count] = buffer.array.shape[0]
    return replace(buffer, prefix=(ZERO,), axes=(Axis(0, count),))


def read(emit: Emitter, array: AnyArray) -> Value:
    """The element if no axis is left, else the array itself."""
    return array if array.shape else element(emit, array, ())


def row(emit: Emitter, array: AnyArray, position: Expr) -> Value:
    """`array[position]`, for a position that is known to be in range."""
    origin = (position, *[ZERO] * (len(array.shape) - 1))
    return read(emit, rearranged(emit, array, origin, [Axis(*each) for each in enumerate(array.shape)][1:]))


def part(emit: Emitter, array: AnyArray, index: Value) -> AnyArray:
    """`array[index]` as an array, even when no axis is left. The subscript holds no array."""
    items = _without_ellipsis(emit, array, items_of(index))
    while items and items[-1] == WHOLE:
        items.pop()
    if isinstance(array, View) and not any(isinstance(item, Slice) or item == NONE for item in items):
        return memory.narrow(emit, array, Tuple(tuple(items)))
    origin: list[Expr] = []
    axes: list[Axis] = []
    for item in [*items, *[WHOLE] * (len(array.shape) - _axes_taken(items))]:
        if item == NONE:
            axes.append(Axis(None, ONE))
            continue
        source, length = len(origin), emit.assumed.known(array.shape[len(origin)])
        if isinstance(item, Slice):
            start, count, step = _bounds(emit, item, length)
            axes.append(Axis(source, count, step))
        else:
            position = memory.one_index(emit, item)
            start = memory.checked(emit, position, length, f"axis {source} of {memory.spelled(array)}")
        origin.append(start)
    return rearranged(emit, array, origin, axes)


def _axes_taken(items: Sequence[Value]) -> int:
    return sum(item not in (NONE, _ELLIPSIS) for item in items)


def _without_ellipsis(emit: Emitter, array: AnyArray, items: Sequence[Value]) -> list[Value]:
    if (spare := len(array.shape) - _axes_taken(items)) < 0:
        raise memory.wrong_rank(emit, array, _axes_taken(items))
    if items.count(_ELLIPSIS) > 1:
        raise emit.refuse("a subscript can have only one ...", "Write a : for each of the other axes.")
    return [each for item in items for each in ([WHOLE] * spare if item == _ELLIPSIS else [item])]


def _bounds(emit: Emitter, cut: Slice, length: Expr) -> tuple[Expr, Expr, Expr]:
    """The first index, the count and the step. As in Python, bounds past the ends are moved to the ends."""
    if cut == WHOLE:
        return ZERO, length, ONE
    step = ONE if cut.step == NONE else emit.pin(integer(emit, cut.step, "the step of a slice"))
    emit.check(build.op("ne", step, ZERO), ValueError, "the step of a slice cannot be zero")
    length, by_direction = (
        emit.assumed.shared(length),
        partial(build.op, "select", build.op("gt", step, ZERO)),
    )
    low, high = by_direction(ZERO, build.const(-1)), by_direction(length, build.op("sub", length, ONE))

    def clamped(bound: Value, default: Expr) -> Expr:
        if bound == NONE:
            return default
        position = build.op("from_end", emit.pin(integer(emit, bound, "a bound of a slice")), length)
        return emit.pin(build.op("max", build.op("min", position, high), low))

    start, stop = clamped(cut.start, by_direction(low, high)), clamped(cut.stop, by_direction(high, low))
    span, size = (
        by_direction(build.op("sub", stop, start), build.op("sub", start, stop)),
        build.op("abs", step),
    )
    count = build.op(
        "floordiv", build.op("add", span, build.op("sub", size, ONE)), build.op("max", size, ONE)
    )
    count = emit.pin(build.op("max", count, ZERO))
    if not emit.is_uniform(count) and (bound := _width(emit, cut, step) or _short_bound(emit, length)):
        emit.bounds[count] = bound
    return start, count, step


def _short_bound(emit: Emitter, length: Expr) -> Expr | None:
    bound = emit.bound(length)
    return bound if isinstance(bound, Const) else None


def _width(emit: Emitter, cut: Slice, step: Expr) -> Expr | None:
    """Of a window such as `i - r : i + r + 1`, or `max(i - 1, 0) : i + 2`, away from the array's ends."""

    def unclamped(expr: Expr) -> Expr:
        is_clamp = isinstance(expr, Op) and expr.name in ("min", "max")
        free = (
            [arg for arg in expr.args if not emit.is_uniform(arg)]
            if isinstance(expr, Op) and is_clamp
            else []
        )
        return unclamped(free[0]) if len(free) == 1 else expr

    if not (isinstance(cut.start, Scalar) and isinstance(cut.stop, Scalar) and step == ONE):
        return None
    width: Expr = ZERO
    for part, weight in linear_form(
        Op("sub", (unclamped(cut.stop.expr), unclamped(cut.start.expr)), I64)
    ).items():
        if part and not emit.is_uniform(part):
            return None
        width = build.op("add", width, build.op("mul", build.cast(part or ONE, I64), build.const(weight)))
    return None if isinstance(width, Const) and width.value <= 0 else build.op("max", width, ZERO)


def rearranged(emit: Emitter, array: AnyArray, origin: Sequence[Expr], axes: Sequence[Axis]) -> AnyArray:
    """The array that starts at `origin` of this one, and whose axes run along this one's."""
    if isinstance(array, SmallArray):
        array = elements.stored(emit, array)
    if isinstance(array, View):
        own = array.spanned()
        prefix = elements.place_of(array, tuple(origin)).prefix
        composed = tuple(
            axis
            if axis.source is None
            else Axis(
                own[axis.source].source,
                axis.length,
                emit.pin(build.op("mul", own[axis.source].step, axis.step)),
            )
            for axis in axes
        )
        return replace(array, prefix=prefix, axes=composed or None, was=None)
    lazy, start = array, tuple(map(emit.hold, origin))
    axes = [Axis(axis.source, emit.hold(axis.length), emit.hold(axis.step)) for axis in axes]

    def moved(index: Index) -> Value:
        position = start
        for axis, k in zip(axes, index, strict=True):
            position = axis.advanced(position, k)
        return element(emit, lazy, position)

    shape = tuple(axis.length for axis in axes)
    return replace(lazy, element=moved, shape=shape, reads=elements.reads_of(emit, [lazy]))


def corner(emit: Emitter, array: AnyArray, shape: Index) -> AnyArray:
    """The first elements along each axis, which must have that many."""
    return rearranged(emit, array, [ZERO] * len(shape), [Axis(*each) for each in enumerate(shape)])


def transposed(emit: Emitter, array: AnyArray, order: Sequence[int]) -> AnyArray:
    return rearranged(emit, array, [ZERO] * len(order), [Axis(k, array.shape[k]) for k in order])


def unravelled(emit: Emitter, number: Expr, shape: Index) -> Index:
    """The index of the element with this number in C order."""
    position: list[Expr] = []
    for length in shape[:0:-1]:
        number = emit.pin(number)
        position.insert(0, build.op("mod", number, length))
        number = build.op("floordiv", number, length)
    return number, *position


def reshaped(emit: Emitter, array: AnyArray, shape: Index) -> Value:
    """A copy of the same size, in C order."""
    old = tuple(map(emit.hold, shape_of(emit, array)))
    shape = tuple(map(emit.hold, shape))

    def moved(index: Index, source: AnyArray) -> Value:
        flat: Expr = ZERO
        for k, length in zip(index, shape, strict=True):
            flat = build.op("add", build.op("mul", flat, length), k)
        return element(emit, source, unravelled(emit, flat, old))

    result = elements.computed(emit, shape, [array], moved)
    return replace(result, dtype=array.dtype) if isinstance(result, SmallArray | LazyArray) else result


def flat(emit: Emitter, array: AnyArray) -> AnyArray:
    """For reading only."""
    if len(array.shape) == 1:
        return array
    return elements.as_array(emit, reshaped(emit, array, (elements.size_of(shape_of(emit, array)),)))
