"""Assigning to a row or a slice. As in NumPy, the right side is what it was before any element changed."""

from collections.abc import Callable
from functools import partial

from anysize.compiler.frontend.python import memory
from anysize.compiler.frontend.python.arrays import elements, slicing
from anysize.compiler.frontend.python.arrays.elements import ShapeError, broadcast_element, element, shape_of
from anysize.compiler.frontend.python.conversions import numeric, truth
from anysize.compiler.frontend.python.emitter import Emitter, Restart
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    AnyArray,
    Complex,
    Index,
    LazyArray,
    Read,
    Scalar,
    Tuple,
    Value,
    Vector,
    View,
    describe,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Expr, If
from anysize.compiler.ir.types import BOOL, is_float

# What is done to one element, with the value that goes with it.
Write = Callable[[View, Value], None]


def writer(emit: Emitter, symbol: str | None) -> Write:
    """For `=`, or for the augmented assignment with this operator."""
    if symbol is None:
        return partial(memory.store, emit)
    return lambda place, value: memory.augment(emit, place, symbol, value)


def in_memory(emit: Emitter, array: AnyArray) -> View:
    """An array that is about to be changed. If a variable holds it as a formula, that variable gets a buffer."""
    if isinstance(array, View):
        return array
    if isinstance(array, LazyArray) and array.variable:
        keep_in_buffer(emit, array)
    return elements.stored(emit, array)


def keep_in_buffer(emit: Emitter, array: LazyArray) -> None:
    """Returns only if that cannot be done."""
    if array.variable not in emit.findings.buffered:
        emit.findings.buffered.add(array.variable)
        raise Restart


def assign_part(
    emit: Emitter, array: AnyArray, index: Value, value: Value, symbol: str | None = None
) -> None:
    """`array[index] = value`, or `array[index] op= value`."""
    view, chooser = in_memory(emit, array), slicing.index_array(index)
    if chooser is None:
        assign(emit, in_memory(emit, slicing.part(emit, view, index)), value, symbol)
    elif chooser.dtype == BOOL:
        _assign_where(emit, view, slicing.whole_mask(emit, view, index), value, writer(emit, symbol))
    else:
        if symbol:  # NumPy reads all the elements first, so an index that repeats counts once
            value = elements.binary(emit, symbol, slicing.subscript(emit, view, index), value)
        rows, keys = slicing.chosen_along_first(emit, view, index)
        _scatter(emit, in_memory(emit, rows), keys, value)


def assign(emit: Emitter, place: View, value: Value, symbol: str | None = None) -> None:
    """`place[...] = value`, or `place[...] op= value`."""
    write = writer(emit, symbol)
    items = slicing.items_of(value) if isinstance(value, Vector if symbol else Tuple | Vector) else ()
    if len(place.shape) == 1 and items and all(isinstance(item, Scalar | Complex) for item in items):
        memory.require_length(emit, place, len(items))
        for position, item in enumerate(items):
            write(memory.row(place, build.const(position)), item)
        return
    if not place.shape:
        write(place, value)
        return
    value = _fitted(emit, shape_of(emit, place), value, describe(place))
    if symbol and place.dtype.kind in "biu" and (symbol == "/" or _holds_floats(value)):
        raise emit.refuse(
            f"{describe(place)} holds {place.dtype}, so {symbol}= cannot give it floats",
            f"Write the assignment out, as in a[i] = a[i] {symbol} b, or make it an array of floats.",
        )
    if elements.is_small(shape_of(emit, place)):
        elements.fill(emit, place, value, write)
    elif (
        isinstance(value, AnyArray)
        and elements.is_small(value.shape)
        and len(value.shape) == len(place.shape)
        and ONE not in value.shape
    ):
        # The lengths have been checked, so those of a window such as a[i : i + 3] are the value's.
        elements.fill(emit, in_memory(emit, slicing.corner(emit, place, value.shape)), value, write)
    else:
        _assign_in_loops(emit, place, value, write)


def _holds_floats(value: Value) -> bool:
    return (
        value.dtype.kind == "f"
        if isinstance(value, AnyArray)
        else isinstance(value, Scalar) and is_float(value.type)
    )


def _fitted(emit: Emitter, shape: Index, value: Value, target: str) -> Value:
    """The value, checked to broadcast to this shape."""
    if not isinstance(value, AnyArray | Tuple | Vector):
        return numeric(emit, elements.loaded(emit, value))
    array = elements.as_array(emit, value)
    own = shape_of(emit, array)
    if any(length != ONE for length in own[: max(len(own) - len(shape), 0)]):
        problem = f"an array of shape {elements.spelled(own)} does not fit {target}, of shape {elements.spelled(shape)}"
        raise emit.refuse(problem, "Take one row of it, or reduce it, as with .sum(axis=0).", ShapeError)
    for ours, theirs in zip(shape[::-1], own[::-1], strict=False):
        if theirs != ONE:
            elements.same_length(emit, ours, theirs, f"{target} has length {{}}, but is given {{}} values")
    return elements.loaded(emit, array)


def _assign_in_loops(emit: Emitter, place: View, value: Value, write: Write) -> None:
    is_aligned = len(shape_of(emit, value)) == len(place.shape) and ONE not in shape_of(emit, value)
    reads = elements.reads_of(emit, [value], is_aligned)
    distances = [_distance(place, read) for read in reads]
    shifts = [
        distance
        for read, distance in zip(reads, distances, strict=True)
        if distance != ZERO and emit.assumed.may_overlap(read.view.array, place.array)
    ]
    known = [shift for shift in shifts if shift is not None]
    can_copy = isinstance(value, AnyArray) and elements.is_uniform(emit, value.shape)
    if not shifts:
        elements.fill(emit, place, value, write)
    elif len(known) == len(shifts) and (len(known) == 1 or not can_copy):
        _assign_in_safe_order(emit, place, elements.held(emit, value), known, write)
    else:
        assert isinstance(value, AnyArray)
        elements.fill(emit, place, elements.stored(emit, value), write)


def _distance(place: View, read: Read) -> Expr | None:
    """How many elements ahead of each store the read is, if it meets the place at all. None if that varies."""
    ours, theirs = place.spanned(), read.view.spanned()
    if not read.is_aligned or [(a.source, a.step) for a in ours] != [(a.source, a.step) for a in theirs]:
        return None
    pairs = [(place.origin()[a.source], read.view.origin()[a.source]) for a in ours if a.source is not None]
    if all(written == seen for written, seen in pairs):
        return ZERO
    if len(ours) > 1 or ours[0].step not in (ONE, build.const(-1)):
        return None
    return build.op("mul", build.op("sub", pairs[0][1], pairs[0][0]), ours[0].step)


def _assign_in_safe_order(emit: Emitter, place: View, value: Value, shifts: list[Expr], write: Write) -> None:
    """`a[1:] = a[:-1]` runs backwards, so that it reads each element before it overwrites it."""
    length = place.shape[0]

    def any_within(low: Expr, high: Expr) -> Expr:
        apart = (build.op("or", build.op("le", shift, low), build.op("ge", shift, high)) for shift in shifts)
        return emit.pin(build.op("not", build.all_of(*apart)))

    is_behind = any_within(build.op("neg", length), ZERO)
    if len(shifts) > 1:
        message = f"this reads '{place.name}' on both sides of what it writes; assign to another array"
        emit.check(build.op("not", build.op("and", is_behind, any_within(ZERO, length))), ValueError, message)

    def step(index: Index) -> None:
        from_end = build.op("sub", build.op("sub", length, ONE), index[0])
        position = emit.pin(build.op("select", is_behind, from_end, index[0]))
        write(memory.row(place, position), broadcast_element(emit, value, (position,)))

    elements.in_loops(emit, (length,), step)


def _before_any_write(emit: Emitter, value: Value, view: View) -> Value:
    """A value that can be read while `view` changes."""
    reads = elements.reads_of(emit, [value])
    is_exposed = any(emit.assumed.may_overlap(read.view.array, view.array) for read in reads)
    return (
        elements.stored(emit, value)
        if is_exposed and isinstance(value, AnyArray)
        else elements.held(emit, value)
    )


def _assign_where(emit: Emitter, view: View, mask: AnyArray, value: Value, write: Write) -> None:
    if not isinstance(value, Scalar | Complex):
        raise emit.refuse(
            "only a number can be assigned through a mask", "Write a[:] = np.where(mask, values, a)."
        )
    number = elements.held(emit, value)

    def write_if(place: View, is_chosen: Value) -> None:
        condition = truth(emit, is_chosen)
        with emit.nested() as then:
            write(place, number)
        emit.add(If(condition, tuple(then), (), emit.at))

    if elements.is_small(shape_of(emit, view)):
        elements.fill(emit, view, mask, write_if)
    else:
        _assign_in_loops(emit, view, mask, write_if)


def _scatter(emit: Emitter, rows: View, keys: AnyArray, value: Value) -> None:
    count, shape = len(keys.shape), (*shape_of(emit, keys), *shape_of(emit, rows)[1:])
    value = _before_any_write(emit, _fitted(emit, shape, value, describe(rows)), rows)
    keys = elements.as_array(emit, _before_any_write(emit, keys, rows))

    def store(index: Index) -> None:
        position = slicing.position_in(emit, rows, element(emit, keys, index[:count]))
        memory.store(
            emit, elements.place_of(rows, (position, *index[count:])), broadcast_element(emit, value, index)
        )

    elements.in_loops(emit, shape, store)
