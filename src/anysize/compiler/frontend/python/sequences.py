"""Tuples, ranges and the other things that a kernel can index, unpack or loop over."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from anysize.compiler.frontend.python import memory
from anysize.compiler.frontend.python.arrays import buffers, elements, records, slicing
from anysize.compiler.frontend.python.captures import MAX_TABLE_BYTES
from anysize.compiler.frontend.python.conversions import integer, select, stored_type
from anysize.compiler.frontend.python.emitter import Emitter, NotConstantError
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.operators import require_short
from anysize.compiler.frontend.python.values import (
    AnyArray,
    LazyArray,
    Range,
    Records,
    Scalar,
    SmallArray,
    Stream,
    Tuple,
    Value,
    Vector,
    View,
    constant_of,
    describe,
    kind_of,
    map_expressions,
    number,
    widest,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const, Expr, Grid
from anysize.compiler.ir.types import I8, I16, I32, I64, LIMITS, U8, U16, U32, convert

# Rows up to this long are looked up one column at a time, so that each column keeps its own type.
_MAX_RECORD = 4


def known_items(emit: Emitter, value: Value) -> Sequence[Value] | None:
    """The items, if their number is a constant and none has to be read from memory that may change."""
    match value:
        case Records():
            return None if value.rank else records.values_of(emit, value).items
        case Tuple(items):
            return items
        case Vector(lanes):
            return lanes
        case SmallArray(items, (_,)):
            return items
        case Range() if (known := value.constant) is not None:
            require_short(emit, range_length(known))
            return [Scalar(build.const(k)) for k in known]
        case View() if value.array.space == "constant" and value.shape:
            return items_of(emit, stream(emit, value))
    return None


def range_length(known: range) -> int:
    """`len`, which overflows past 2**63."""
    return max(-((known.start - known.stop) // known.step), 0)


def items_of(emit: Emitter, value: Value) -> Sequence[Value]:
    """The items, read now. Their number must be a constant."""
    if (known := known_items(emit, value)) is not None:
        return known
    source = stream(emit, value)
    if not isinstance(length := emit.assumed.fixed(source.length), Const):
        problem = f"the length of {describe(value)} is long, or known only at run time"
        raise emit.refuse(problem, "Loop over it with a for statement.", NotConstantError)
    require_short(emit, int(length.value))
    return [source.item(build.const(k)) for k in range(int(length.value))]


def index_items(emit: Emitter, value: Value) -> Sequence[Value]:
    return items_of(emit, as_sequence(value))


def as_sequence(value: Value) -> Value:
    """On a 1-D grid `az.index()` is an int, which code for any rank may treat as a tuple of one."""
    return Tuple((value,)) if isinstance(value, Scalar) and is_of_grid(value) else value


def is_of_grid(value: Scalar) -> bool:
    return isinstance(value.expr, Grid) or value.is_index


def unpack(emit: Emitter, value: Value, count: int) -> Sequence[Value]:
    """Exactly `count` items."""
    if isinstance(value, View) and value.shape and not isinstance(value.shape[0], Const):
        memory.require_length(emit, value, count)
        return [memory.read(emit, memory.row(value, build.const(k))) for k in range(count)]
    if isinstance(value, LazyArray):
        elements.same_length(emit, value.shape[0], build.const(count), "{} values cannot be unpacked into {}")
        return [slicing.row(emit, value, build.const(k)) for k in range(count)]
    items = () if isinstance(value, Scalar) and count > 1 else index_items(emit, value)
    if len(items) != count:
        is_index = all(isinstance(item, Scalar) and is_of_grid(item) for item in items or (value,))
        raise emit.refuse(
            f"{describe(value)} cannot be unpacked into {count} value{'s' * (count != 1)}",
            "Match the two sides."
            + f" az.index() has one value for each axis, and this grid has {emit.rank}." * is_index,
        )
    return items


def stream(emit: Emitter, value: Value) -> Stream:
    """Any iterable as a length and a way to get an item. Later assignments do not change it."""

    def hold(expr: Expr) -> Expr:
        return expr if emit.is_uniform(expr) else emit.copy(expr)

    held = map_expressions(value, hold)
    match held:
        case Stream():
            return held
        case Records() if held.rank:
            return Stream(records.shape_of(held)[0], partial(records.row, held))
        case View() if held.shape:
            return Stream(emit.assumed.known(held.shape[0]), lambda k: memory.read(emit, memory.row(held, k)))
        case SmallArray() | LazyArray():
            return Stream(held.shape[0], partial(slicing.row, emit, elements.held_array(emit, held)))
        case Range():
            start, stop, step = hold(held.start), hold(held.stop), hold(held.step)
            steps = emit.op("neg", emit.op("floordiv", emit.op("sub", start, stop), step))
            return Stream(
                emit.op("max", steps, ZERO), lambda k: Scalar(emit.op("add", start, emit.op("mul", k, step)))
            )
        case Tuple(items) | Vector(items):
            return Stream(build.const(len(items)), lambda k: item_at(emit, items, Scalar(k), "a tuple"))
    raise emit.refuse(f"{describe(value)} has no items", "Use a range(), a tuple or an array.")


def backwards(emit: Emitter, source: Stream) -> Stream:
    last = emit.op("sub", source.length, ONE)
    return Stream(source.length, lambda k: source.item(emit.pin(emit.op("sub", last, k))))


def item_at(emit: Emitter, items: Sequence[Value], index: Value, name: str) -> Value:
    position = emit.pin(integer(emit, index, "an index"))
    if not items or (isinstance(position, Const) and not -len(items) <= position.value < len(items)):
        shown = f"index {position.value}" if isinstance(position, Const) else "any index"
        raise emit.refuse(
            f"{shown} is out of range for {name}, of length {len(items)}",
            "Use a smaller index.",
            NotConstantError,
        )
    if isinstance(position, Const):
        return items[int(position.value)]
    position = emit.pin(memory.checked(emit, position, build.const(len(items)), name))
    return _look_up(emit, items, position, name.strip("'") if name.startswith("'") else "table")


def _look_up(emit: Emitter, items: Sequence[Value], position: Expr, name: str) -> Value:
    first = items[0]
    rows = [item.items for item in items if isinstance(item, Tuple)]
    regular = len(rows) == len(items) and len({len(row) for row in rows}) == 1
    is_record = regular and len(rows[0]) <= _MAX_RECORD and not _is_block(rows[0])
    if not is_record and (data := _as_table(emit, items, name)):
        return memory.read(emit, memory.row(data, position))
    if regular and isinstance(first, Tuple):
        columns = zip(*rows, strict=True)
        return replace(first, items=tuple(_look_up(emit, column, position, name) for column in columns))
    if buffers.needs_copies(items):
        items = [buffers.copied(emit, item) for item in items]
        first = items[0]
    for k, item in enumerate(items[1:], 1):
        first = select(emit, emit.op("eq", position, build.const(k)), item, first)
    return first


def _is_block(row: Sequence[Value]) -> bool:
    return bool(row) and all(isinstance(item, Tuple) and len(item.items) > _MAX_RECORD for item in row)


def _as_table(emit: Emitter, items: Sequence[Value], name: str) -> View | None:
    """The items as a constant array, if they are a rectangular block of constants."""
    shape, level = [len(items)], list(items)
    while level and all(isinstance(item, Tuple) and not item.fields for item in level):
        rows = [item.items for item in level if isinstance(item, Tuple)]
        if len({len(row) for row in rows}) != 1:
            return None
        shape.append(len(rows[0]))
        emit.spend(len(rows) * shape[-1] // 8)
        level = [item for row in rows for item in row]
    scalars = [item for item in level if isinstance(item, Scalar) and not item.oversized]
    numbers = [known for item in scalars if (known := constant_of(item)) is not None]
    if not level or len(numbers) != len(level):
        return None
    kinds = list({kind_of(item) for item in scalars})
    kind = widest(kinds)
    if len(kinds) > 1 and len(shape) > 1 and _has_integer_column(scalars, shape[-1]):
        return None
    type = stored_type(emit, kind)
    if type == I64:
        low, high = min(numbers), max(numbers)
        type = next(
            t for t in (U8, I8, U16, I16, U32, I32, I64) if LIMITS[t][0] <= low <= high <= LIMITS[t][1]
        )
    data = np.array([convert(value, type) for value in numbers], type).reshape(shape)
    # Python floats count as float32, so that the limit does not depend on `floats=`.
    if data.size * (4 if kind.weak else data.itemsize) > MAX_TABLE_BYTES:
        raise too_large(emit, name)
    return memory.table(emit, data, name, kind.weak)


def _has_integer_column(scalars: Sequence[Scalar], width: int) -> bool:
    """Such a column may hold indices, which a table of floats would spoil."""
    return any(all(item.type == I64 for item in scalars[column::width]) for column in range(width))


def too_large(emit: Emitter, name: str) -> Exception:
    return emit.refuse(
        f"'{name}' is too large to compile into the kernel: the limit is {MAX_TABLE_BYTES // 1024} KiB",
        "Pass it as an array argument.",
    )


def length_of(emit: Emitter, value: Value) -> Scalar:
    if isinstance(value, Tuple) and not (isinstance(value, Records) and value.rank):
        return number(len(value.items))
    if isinstance(value, AnyArray) and value.shape:
        return Scalar(emit.assumed.known(value.shape[0]))
    return Scalar(stream(emit, value).length)
