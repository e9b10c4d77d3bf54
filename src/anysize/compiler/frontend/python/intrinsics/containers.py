"""Python's functions of sequences, and the questions about types that are answered during translation."""

import dataclasses
import itertools
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from anysize.compiler.frontend.python import attributes, sequences
from anysize.compiler.frontend.python.arrays import elements, records, slicing
from anysize.compiler.frontend.python.conversions import constant_text, element_type, integer, truth
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.flow import MAX_UNROLL
from anysize.compiler.frontend.python.intrinsics.registry import meaning_of
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Keywords,
    Range,
    Scalar,
    Static,
    Stream,
    Tuple,
    Value,
    describe,
    number,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Expr

_ZERO, _FALSE, _EMPTY = number(0), number(False), Tuple(())


@meaning_of(range)
def _range(emit: Emitter, first: Value, stop: Value | None = None, step: Value | None = None, /) -> Value:
    bounds = [integer(emit, bound, "an argument of range()") for bound in (first, stop, step) if bound]
    if len(bounds) < 3:
        return Range(ZERO if len(bounds) == 1 else bounds[0], bounds[-1], ONE)
    stride = emit.pin(bounds[2])
    emit.check(build.op("ne", stride, ZERO), ValueError, "the step of range() must not be zero")
    return Range(bounds[0], bounds[1], ONE if stride == ZERO else stride)


@meaning_of(len)
def _len(emit: Emitter, value: Value, /) -> Value:
    if isinstance(sequences.as_sequence(value), Scalar):
        raise emit.refuse(f"{describe(value)} has no length", "Pass an array for it.")
    return sequences.length_of(emit, sequences.as_sequence(value))


@meaning_of(tuple)
def _tuple(emit: Emitter, iterable: Value = _EMPTY, /) -> Value:
    return Tuple(tuple(sequences.index_items(emit, iterable)))


def _short_items(emit: Emitter, iterable: Value) -> tuple[Value, ...] | None:
    if isinstance(iterable, Range) and sequences.range_length(iterable.constant or range(0)) > MAX_UNROLL:
        return None
    items = sequences.known_items(emit, iterable)
    return None if items is None else tuple(items)


@meaning_of(zip)
def _zip(emit: Emitter, *iterables: Value, strict: Value = _FALSE) -> Value:
    given = [sequences.as_sequence(iterable) for iterable in iterables]
    known = [items for iterable in given if (items := _short_items(emit, iterable)) is not None]
    is_strict = truth(emit, strict)
    if len(known) == len(given) and (is_strict == build.FALSE or len({*map(len, known)}) < 2):
        return Tuple(tuple(map(Tuple, zip(*known, strict=False))))
    streams = [sequences.stream(emit, iterable) for iterable in given]
    for other in streams[1:]:
        lengths = streams[0].length, other.length
        agree = emit.op("or", emit.op("not", is_strict), emit.op("eq", *lengths))
        emit.check(agree, ValueError, "zip() is given sequences of lengths {} and {}", *lengths)
    length = reduce(lambda a, b: emit.op("min", a, b), (source.length for source in streams))
    return Stream(length, lambda k: Tuple(tuple(source.item(k) for source in streams)))


@meaning_of(enumerate)
def _enumerate(emit: Emitter, iterable: Value, start: Value = _ZERO) -> Value:
    iterable, first = sequences.as_sequence(iterable), integer(emit, start, "the start")
    first = first if emit.is_uniform(first) else emit.copy(first)
    if (items := _short_items(emit, iterable)) is not None:
        counts = (Scalar(emit.op("add", first, build.const(k))) for k in range(len(items)))
        return Tuple(tuple(map(Tuple, zip(counts, items, strict=True))))
    source = sequences.stream(emit, iterable)
    return Stream(source.length, lambda k: Tuple((Scalar(emit.op("add", first, k)), source.item(k))))


@meaning_of(itertools.product)
def _product(emit: Emitter, *iterables: Value) -> Value:
    sources = [sequences.stream(emit, sequences.as_sequence(iterable)) for iterable in iterables]
    lengths = tuple(emit.pin(source.length) for source in sources)

    def item(number: Expr) -> Value:
        index = slicing.unravelled(emit, number, lengths) if sources else ()
        return Tuple(tuple(source.item(emit.pin(k)) for source, k in zip(sources, index, strict=True)))

    return Stream(emit.pin(elements.size_of(lengths)), item)


@meaning_of(np.ndindex)
def _ndindex(emit: Emitter, *shape: Value) -> Value:
    lengths = slicing.items_of(shape[0]) if len(shape) == 1 else shape
    return _product(emit, *(_range(emit, length) for length in lengths))


@meaning_of(reversed)
def _reversed(emit: Emitter, iterable: Value, /) -> Value:
    if isinstance(iterable, Range) and iterable.step == ONE:
        return Range(emit.op("sub", iterable.stop, ONE), emit.op("sub", iterable.start, ONE), build.const(-1))
    iterable = sequences.as_sequence(iterable)
    items = _short_items(emit, iterable)
    return (
        sequences.backwards(emit, sequences.stream(emit, iterable)) if items is None else Tuple(items[::-1])
    )


@meaning_of(dataclasses.replace)
def _replace(emit: Emitter, structure: Value, /, **changes: Value) -> Value:
    fields = structure.fields if isinstance(structure, Tuple) else ()
    if not (isinstance(structure, Tuple) and fields and set(changes) <= set(fields)):
        problem = f"{describe(structure)} has no such fields to replace"
        raise emit.refuse(problem, f"Its fields are {', '.join(fields)}." if fields else "Use a NamedTuple.")
    items = tuple(changes.get(name, item) for name, item in zip(fields, structure.items, strict=True))
    return dataclasses.replace(structure, items=items)


meaning_of(records.values_of)(records.values_of)


@meaning_of(dict.get)
def _get(emit: Emitter, keywords: Value, key: Value, default: Value = NONE, /) -> Value:
    if not (isinstance(keywords, Static) and isinstance(keywords.value, Keywords)):
        raise emit.refuse("in a kernel, only **kwargs has .get()", "Index the dict with [].")
    return keywords.value.values.get(constant_text(emit, key, "a keyword"), default)


@meaning_of(isinstance)
def _isinstance(emit: Emitter, value: Value, kind: Value, /) -> Value:
    if kind not in (Static(tuple), Static(np.ndarray)):
        raise emit.refuse("in a kernel, isinstance() asks only about tuple and np.ndarray", "Look at .dtype.")
    return number(isinstance(value, Tuple if kind == Static(tuple) else AnyArray))


def _register_type_question(function: Callable[..., Any]) -> None:
    @meaning_of(function)
    def answer(emit: Emitter, first: Value, /, *rest: Value) -> Value:
        abstract = [v.value for v in rest if isinstance(v, Static) and isinstance(v.value, type)]
        others = abstract if function is np.issubdtype else [element_type(emit, v) for v in rest]
        try:
            result = function(element_type(emit, first), *others)
        except (TypeError, ValueError) as error:
            raise emit.refuse(
                f"{function.__name__}() failed: {error}", "Give it a type that suits."
            ) from None
        return attributes.captured(emit, result, function.__name__)


for _function in (np.dtype, np.iinfo, np.finfo, np.issubdtype, np.result_type, np.promote_types):
    _register_type_question(_function)
