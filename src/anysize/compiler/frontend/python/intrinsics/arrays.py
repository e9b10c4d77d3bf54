"""Our own functions of arrays: boundary modes, scratch arrays, atomics and vectors."""

from collections.abc import Callable, Sequence
from typing import Literal

from anysize import language
from anysize.compiler.frontend.python import memory, sequences
from anysize.compiler.frontend.python.arrays import elements
from anysize.compiler.frontend.python.conversions import (
    cast,
    constant_integer,
    constant_text,
    convert,
    element_type,
    integer,
    pinned,
    saturate,
    scalar,
)
from anysize.compiler.frontend.python.emitter import Emitter, NotConstantError
from anysize.compiler.frontend.python.intrinsics.registry import meaning_of
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    LazyArray,
    Scalar,
    SmallArray,
    Static,
    Tuple,
    Value,
    Vector,
    View,
    describe,
    number,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Expr, For, Stmt, Store, Var
from anysize.compiler.ir.types import I64, is_float

_REFLECT, _ZERO = Static("reflect"), number(0)


def _array(emit: Emitter, value: Value) -> View:
    if isinstance(value, SmallArray | LazyArray):
        return elements.stored(emit, value)
    if not isinstance(value, View):
        raise emit.refuse(f"an array is needed here, not {describe(value)}", "Pass a NumPy array.")
    return value


@meaning_of(language.at)
def _at(emit: Emitter, array: Value, index: Value, mode: Value = _REFLECT, cval: Value = _ZERO) -> Value:
    name = constant_text(emit, mode, "the mode")
    if name not in memory.MODES:
        cure = "Use 'reflect', 'constant', 'nearest', 'mirror' or 'wrap'."
        raise emit.refuse(f"{name!r} is not a boundary mode", cure)
    return memory.load_extended(emit, _array(emit, array), index, memory.MODES[name], cval)


def _scratch(emit: Emitter, space: Literal["local", "private"], shape: Value, dtype: Value) -> View:
    sizes = shape.items if isinstance(shape, Tuple) else (shape,)
    extents = tuple(integer(emit, size, "the size of an array") for size in sizes)
    if not all(map(emit.is_uniform, extents)):
        raise emit.refuse(
            f"the size of a {space} array must be the same for every work item",
            "Compute it from constants, scalar arguments, shapes of arrays and az.group_shape().",
            NotConstantError,
        )
    if not 1 <= len(extents) <= 5:
        raise emit.refuse(f"an array cannot have {len(extents)} dimensions", "Give it 1 to 5.")
    name = emit.name_for_array or f"{space}_array"
    for extent in extents:
        emit.check(build.op("ge", extent, ZERO), ValueError, f"'{name}' cannot have a length of {{}}", extent)
    return elements.new_array(emit, emit.array_name(name), extents, element_type(emit, dtype), space)


@meaning_of(language.local_array)
def _local_array(emit: Emitter, shape: Value, dtype: Value) -> Value:
    return _scratch(emit, "local", shape, dtype)


@meaning_of(language.private_array)
def _private_array(emit: Emitter, shape: Value, dtype: Value) -> Value:
    view = _scratch(emit, "private", shape, dtype)
    # A device leaves old values here, which would make a forgotten element depend on the tiling.
    counters = tuple(emit.temporary(I64) for _ in view.array.shape)
    clear: Stmt = Store(view.array, counters, build.const(0, view.array.type), emit.at)
    for counter, extent in reversed(list(zip(counters, view.array.shape, strict=True))):
        clear = For(counter, ZERO, extent, ONE, (clear,), emit.at)
    emit.add(clear)
    return view


def _atomic_place(emit: Emitter, array: Value, index: Value, integers_only: bool = False) -> View:
    view = _array(emit, array)
    if view.complex or view.dtype.itemsize < 4 or (integers_only and is_float(view.dtype)):
        wanted = "32- and 64-bit integers" + ("" if integers_only else " and floats")
        raise emit.refuse(
            f"this atomic operation works on {wanted}, but '{view.name}' holds {view.dtype}",
            "Use an array of int32, for one.",
        )
    place = memory.narrow(emit, view, index)
    if place.shape:
        raise emit.refuse(
            f"an atomic operation works on one element, but this index gives a row of '{view.name}'",
            f"Give one index for each dimension, or add to the row with {view.name}[k] += values, which is atomic too.",
        )
    return place


def _operand(emit: Emitter, place: View, value: Value, clamp: bool = False) -> Expr:
    given, type = scalar(emit, value), place.array.type
    if is_float(given.type) and not is_float(type):
        raise emit.refuse(
            f"'{place.name}' holds integers, but the value is a float", "Convert it with int()."
        )
    return emit.pin(
        saturate(emit, given, type) if clamp and not is_float(type) else convert(emit, given, type)
    )


def _register_atomic(function: Callable[..., object], name: str) -> None:
    @meaning_of(function)
    def atomic(emit: Emitter, array: Value, index: Value, value: Value) -> Value:
        place = _atomic_place(emit, array, index, integers_only=name in ("and", "or", "xor"))
        operand = _operand(emit, place, value, clamp=name in ("min", "max"))
        return memory.update(
            emit,
            place,
            lambda old: operand if name == "exchange" else build.op(name, old, operand),
            atomic=True,
        )


for _name in ("add", "sub", "min", "max", "and", "or", "xor", "exchange"):
    _register_atomic(getattr(language, f"atomic_{_name}"), _name)


@meaning_of(language.atomic_load)
def _atomic_load(emit: Emitter, array: Value, index: Value) -> Value:
    return memory.update(emit, _atomic_place(emit, array, index), lambda old: old, atomic=True)


@meaning_of(language.atomic_cas)
def _atomic_cas(emit: Emitter, array: Value, index: Value, expected: Value, value: Value) -> Value:
    place = _atomic_place(emit, array, index)
    wanted, new = _operand(emit, place, expected), _operand(emit, place, value)
    return memory.update(
        emit, place, lambda old: build.op("select", _matches(old, wanted), new, old), atomic=True
    )


def _matches(old: Var, wanted: Expr) -> Expr:
    equal = build.op("eq", old, wanted)
    if not is_float(old.type):
        return equal
    return build.op("or", equal, build.op("and", build.op("isnan", old), build.op("isnan", wanted)))


def make_vector(emit: Emitter, _type: Static, *lanes: Value) -> Value:
    type = _type.value
    assert isinstance(type, language.VectorType)
    items: Sequence[Value]
    if len(lanes) == 1 and isinstance(lanes[0], AnyArray):
        items = sequences.unpack(emit, lanes[0], type.length)
    elif len(lanes) == 1 and isinstance(lanes[0], Scalar):
        items = [pinned(emit, lanes[0])] * type.length
    else:
        items = [
            i for v in lanes for i in (sequences.items_of(emit, v) if isinstance(v, Tuple | Vector) else [v])
        ]
    if len(items) != type.length:
        cure = f"Give it {type.length} values, or one for all its lanes."
        raise emit.refuse(f"{type} has {type.length} lanes, but is given {len(items)} values", cure)
    return cast(emit, Vector(tuple(scalar(emit, item) for item in items)), type.element)


def _lane_places(emit: Emitter, array: Value, index: Value, length: int) -> list[View]:
    view = _array(emit, array)
    *leading, last = index.items if isinstance(index, Tuple) and index.items else (index,)
    line = memory.narrow(emit, view, Tuple(tuple(leading)))
    if view.complex or len(line.shape) != 1 or length not in language.VECTOR_LENGTHS:
        raise emit.refuse(
            f"a vector of {length} cannot be moved to or from '{view.name}' with {len(leading) + 1} indices",
            "Use 2, 3, 4, 8 or 16 lanes of a real array, and one index for each of its dimensions.",
        )
    position, lanes = emit.pin(integer(emit, last, "an index")), build.const(length)
    count = build.op("floordiv", line.shape[0], lanes)
    inside = build.all_of(build.op("ge", position, ZERO), build.op("lt", position, count))
    axis = f"axis {len(line.prefix)} of '{view.name}'"
    message = f"vector {{}} of {length} lanes is out of range for {axis}, of length {{}}"
    emit.check(inside, IndexError, message, position, line.shape[0])
    first = emit.pin(build.op("mul", position, lanes))
    return [memory.row(line, build.op("add", first, build.const(k))) for k in range(length)]


@meaning_of(language.vload)
def _vload(emit: Emitter, length: Value, array: Value, index: Value) -> Value:
    places = _lane_places(emit, array, index, constant_integer(emit, length, "the length of a vector"))
    return Vector(tuple(scalar(emit, memory.load(emit, place)) for place in places))


@meaning_of(language.vstore)
def _vstore(emit: Emitter, vector: Value, array: Value, index: Value) -> Value:
    lanes = sequences.items_of(emit, vector)
    for place, lane in zip(_lane_places(emit, array, index, len(lanes)), lanes, strict=True):
        memory.store(emit, place, lane)
    return NONE
