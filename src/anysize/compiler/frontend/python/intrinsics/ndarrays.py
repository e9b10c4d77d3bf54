"""NumPy's functions that make arrays, or rearrange their elements."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anysize.compiler.frontend.python import arithmetic, sequences
from anysize.compiler.frontend.python.arrays import assignment, buffers, elements, slicing
from anysize.compiler.frontend.python.arrays.elements import ShapeError, as_array, element, shape_of
from anysize.compiler.frontend.python.conversions import (
    cast,
    constant_integer,
    element_type,
    integer,
    numeric,
    scalar,
    select,
)
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics.registry import meaning_of
from anysize.compiler.frontend.python.memory import ZERO
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Axis,
    Complex,
    Index,
    LazyArray,
    Range,
    Scalar,
    SmallArray,
    Static,
    Stream,
    Tuple,
    Value,
    number,
)
from anysize.compiler.ir import build

_FLOAT, _TRUE = Static(float), number(True)


def _shape(emit: Emitter, shape: Value) -> Index:
    sizes = shape.items if isinstance(shape, Tuple) else (shape,)
    lengths = tuple(
        emit.assumed.fixed(emit.pin(integer(emit, size, "the size of an array"))) for size in sizes
    )
    if not 1 <= len(lengths) <= 5:
        raise emit.refuse(f"an array cannot have {len(lengths)} dimensions", "Give it 1 to 5.")
    for length in lengths:
        emit.check(build.op("ge", length, ZERO), ValueError, "an array cannot have a length of {}", length)
    return lengths


def _of_type(value: Value, dtype: np.dtype) -> Value:
    return replace(value, dtype=dtype) if isinstance(value, SmallArray | LazyArray) else value


def _filled(emit: Emitter, shape: Index, value: Value, dtype: np.dtype) -> Value:
    item = cast(emit, value, dtype)
    return _of_type(elements.computed(emit, shape, [item], lambda index, own: own), dtype)


@meaning_of(np.full)
def _full(emit: Emitter, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    own = elements.common_type(emit, [numeric(emit, fill_value)])[1]
    return _filled(emit, _shape(emit, shape), fill_value, own if dtype == NONE else element_type(emit, dtype))


@meaning_of(np.full_like)
def _full_like(emit: Emitter, a: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    like = as_array(emit, a)
    return _filled(
        emit, shape_of(emit, like), fill_value, like.dtype if dtype == NONE else element_type(emit, dtype)
    )


def _register_filling(plain: Callable[..., object], like: Callable[..., object], value: int) -> None:
    @meaning_of(plain)
    def of_shape(emit: Emitter, shape: Value, dtype: Value = _FLOAT) -> Value:
        return _full(emit, shape, number(value), _FLOAT if dtype == NONE else dtype)

    @meaning_of(like)
    def of_array(emit: Emitter, a: Value, dtype: Value = NONE) -> Value:
        return _full_like(emit, a, number(value), dtype)


_register_filling(np.zeros, np.zeros_like, 0)
_register_filling(np.ones, np.ones_like, 1)
# What a device leaves in its memory would make a forgotten element depend on the tiling.
_register_filling(np.empty, np.empty_like, 0)


@meaning_of(np.eye)
def _eye(emit: Emitter, N: Value, M: Value = NONE, *, dtype: Value = _FLOAT) -> Value:
    type, shape = element_type(emit, dtype), _shape(emit, Tuple((N, N if M == NONE else M)))
    return _of_type(
        elements.computed(emit, shape, [], lambda at: cast(emit, Scalar(emit.op("eq", *at)), type)), type
    )


@meaning_of(np.identity)
def _identity(emit: Emitter, n: Value, dtype: Value = _FLOAT) -> Value:
    return _eye(emit, n, dtype=dtype)


@meaning_of(np.arange)
def _arange(
    emit: Emitter, start: Value, stop: Value = NONE, step: Value = NONE, dtype: Value = NONE
) -> Value:
    given = (number(0), start) if stop == NONE else (start, stop)
    if any(isinstance(each, Scalar) and arithmetic.any_float(each) for each in (*given, step)):
        raise emit.refuse(
            "in a kernel, np.arange counts in integers", "Use np.linspace, or scale the result."
        )
    first, last, stride = (scalar(emit, each) for each in (*given, number(1) if step == NONE else step))
    bounds = (integer(emit, each, "an argument of np.arange") for each in (first, last, stride))
    length = sequences.stream(emit, Range(*bounds)).length

    def item(at: Index, first: Scalar, stride: Scalar) -> Value:
        return arithmetic.binary(emit, "+", first, arithmetic.binary(emit, "*", Scalar(at[0]), stride))

    return _array(emit, elements.computed(emit, (emit.pin(length),), [first, stride], item), dtype)


@meaning_of(np.array, np.copy, np.ndarray.copy)
def _array(emit: Emitter, object: Value, dtype: Value = NONE) -> Value:
    if isinstance(object, Range | Stream):
        object = Tuple(tuple(sequences.items_of(emit, object)))
    if isinstance(object, Scalar | Complex):
        return object if dtype == NONE else cast(emit, object, element_type(emit, dtype))
    array = as_array(emit, object)
    if dtype == NONE and array.weak and isinstance(object, AnyArray):
        return elements.elementwise(emit, lambda item: item, array)
    return elements.converted(emit, array, array.dtype if dtype == NONE else element_type(emit, dtype))


@meaning_of(np.astype, np.ndarray.astype)
def _astype(emit: Emitter, a: Value, dtype: Value, copy: Value = _TRUE) -> Value:
    return _array(emit, a, dtype)


@meaning_of(np.asarray, np.ascontiguousarray)
def _asarray(emit: Emitter, a: Value, dtype: Value = NONE) -> Value:
    is_ready = isinstance(a, AnyArray) and (dtype == NONE or element_type(emit, dtype) == a.dtype)
    return a if is_ready else _array(emit, a, dtype)


@meaning_of(np.ndarray.fill)
def _fill(emit: Emitter, a: Value, value: Value) -> Value:
    assignment.assign(emit, assignment.in_memory(emit, as_array(emit, a)), numeric(emit, value))
    return NONE


def axes_of(emit: Emitter, array: AnyArray, axis: Value) -> list[int]:
    """The axes that an `axis` argument names. None names them all."""
    rank = len(array.shape)
    if axis == NONE:
        return list(range(rank))
    given = [constant_integer(emit, each, "an axis") for each in slicing.items_of(axis)]
    if not all(-rank <= k < rank for k in given) or len({k % rank for k in given}) < len(given):
        problem = f"an array of {rank} dimension{'s' * (rank != 1)} cannot be given the axes {given}"
        raise emit.refuse(problem, f"Name each axis once, from 0 to {rank - 1}.", ShapeError)
    return [k % rank for k in given]


@meaning_of(np.transpose)
def transpose(emit: Emitter, a: Value, *axes: Value) -> Value:
    array = as_array(emit, a)
    order = axes_of(emit, array, axes[0] if len(axes) == 1 else Tuple(axes) if axes else NONE)
    if len(order) != len(array.shape):
        raise emit.refuse(
            "the axes of a transposition must name every axis", "Leave them out, to reverse all."
        )
    return slicing.transposed(emit, array, order if axes and axes != (NONE,) else order[::-1])


@meaning_of(np.reshape)
def _reshape(emit: Emitter, a: Value, shape: Value, *more: Value) -> Value:
    array, sizes = as_array(emit, a), [*slicing.items_of(shape), *more]
    size = elements.size_of(shape_of(emit, array))
    if number(-1) in sizes:
        rest = elements.size_of(_shape(emit, Tuple((number(1), *(n for n in sizes if n != number(-1))))))
        sizes[sizes.index(number(-1))] = Scalar(build.op("floordiv", size, rest))
    lengths = _shape(emit, Tuple(tuple(sizes)))
    elements.same_length(emit, size, elements.size_of(lengths), "{} elements cannot be reshaped to {}")
    if lengths == shape_of(emit, array):
        return array
    result = slicing.reshaped(emit, array, lengths)
    assert isinstance(result, SmallArray | LazyArray)
    return replace(result, copied_from=buffers.originals(array))


@meaning_of(np.ravel)
def _ravel(emit: Emitter, a: Value) -> Value:
    array = as_array(emit, a)
    return array if len(array.shape) == 1 else _reshape(emit, array, number(-1))


@meaning_of(np.ndarray.flatten)
def _flatten(emit: Emitter, a: Value) -> Value:
    return _array(emit, slicing.flat(emit, as_array(emit, a)))


@meaning_of(np.flip)
def _flip(emit: Emitter, m: Value, axis: Value = NONE) -> Value:
    array = as_array(emit, m)
    flipped, origin, axes = axes_of(emit, array, axis), [], []
    for k, length in enumerate(array.shape):
        origin.append(build.op("add", length, build.const(-1)) if k in flipped else ZERO)
        axes.append(Axis(k, length, build.const(-1 if k in flipped else 1)))
    return slicing.rearranged(emit, array, origin, axes)


@meaning_of(np.diag, np.diagonal)
def _diag(emit: Emitter, v: Value) -> Value:
    array = as_array(emit, v)
    if len(shape := shape_of(emit, array)) == 2:
        length = emit.pin(build.op("min", *shape))
        return _of_type(
            elements.computed(emit, (length,), [array], lambda at, m: element(emit, m, at * 2)), array.dtype
        )
    if len(shape) != 1:
        raise emit.refuse("np.diag takes a vector or a matrix", "Index the leading axes first.", ShapeError)

    def item(at: Index, values: AnyArray) -> Value:
        on_diagonal = element(emit, values, at[:1])
        return select(emit, emit.op("eq", *at), on_diagonal, cast(emit, number(0), array.dtype))

    return _of_type(elements.computed(emit, shape * 2, [array], item), array.dtype)


@meaning_of(np.stack, np.vstack)
def _stack(emit: Emitter, arrays: Value) -> Value:
    return _array(emit, arrays)


@meaning_of(np.column_stack)
def _column_stack(emit: Emitter, tup: Value) -> Value:
    return transpose(emit, _array(emit, tup))


@meaning_of(np.concatenate)
def _concatenate(emit: Emitter, arrays: Value) -> Value:
    parts = [as_array(emit, each) for each in sequences.items_of(emit, arrays)]
    rows = [row for each in parts for row in sequences.items_of(emit, each)]
    return _array(emit, Tuple(tuple(rows)))


@meaning_of(np.hstack)
def _hstack(emit: Emitter, tup: Value) -> Value:
    columns = Tuple(tuple(transpose(emit, each) for each in sequences.items_of(emit, tup)))
    return transpose(emit, _concatenate(emit, columns))


@meaning_of(np.size)
def _size(emit: Emitter, a: Value) -> Value:
    return Scalar(elements.size_of(shape_of(emit, as_array(emit, a))))
