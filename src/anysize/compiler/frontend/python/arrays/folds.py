"""Reductions and products of arrays.

A sum has one order, which follows from the shape alone. Each row is cut into blocks of `SUM_BLOCK` elements, a block
is added from left to right, and so are the blocks' sums and then the rows'. A short row is therefore `x + y + z`, the
rounding error of a long one stays small, and the threads of a group may each take a block.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from anysize.compiler.frontend.python import arithmetic, operators
from anysize.compiler.frontend.python.arrays import elements
from anysize.compiler.frontend.python.arrays.elements import broadcast_element, element, shape_of
from anysize.compiler.frontend.python.conversions import cast, convert, numeric, scalar, select, truth
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    AnyArray,
    Index,
    Numeric,
    Scalar,
    Tuple,
    Value,
    assemble,
    kind_of,
    number,
    parts,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Expr, For
from anysize.compiler.ir.types import BOOL, I64, LIMITS, is_float

SUM_BLOCK = 1024

Item = Callable[[Index], Value]


def _looped(
    emit: Emitter, bounds: Index, first: Sequence[Numeric], step: Callable[..., Sequence[Value]]
) -> list[Numeric]:
    """Run `state = step(counter, *state)` for a range. The state keeps its types."""
    targets = [[emit.copy(part.expr) for part in parts(value)] for value in first]
    state = [
        assemble(kind_of(value), [Scalar(var, kind_of(value).weak) for var in own])
        for value, own in zip(first, targets, strict=True)
    ]
    counter = emit.temporary(I64)
    with emit.nested() as body:
        for own, value in zip(targets, step(counter, *state), strict=True):
            for target, part in zip(own, parts(numeric(emit, value)), strict=True):
                emit.assign(target, convert(emit, part, target.type))
    emit.add(For(counter, bounds[0], bounds[1], bounds[2], tuple(body), emit.at))
    return state


def _combine(emit: Emitter, name: str, a: Value, b: Value) -> Value:
    if name in ("sum", "prod"):
        return operators.binary(emit, "+" if name == "sum" else "*", a, b)
    if name in ("any", "all"):
        return Scalar(emit.op("or" if name == "any" else "and", truth(emit, a), truth(emit, b)))
    return arithmetic.nan_spreading_extreme(emit, name, scalar(emit, a), scalar(emit, b))


def _neutral(emit: Emitter, name: str, dtype: np.dtype, weak: bool) -> Numeric:
    if name in ("any", "all"):
        return number(name == "all")
    if name in ("sum", "prod"):
        value, dtype = number(int(name == "prod")), I64 if dtype == BOOL else dtype
    else:
        low, high = LIMITS.get(dtype, (-np.inf, np.inf))
        value = number(high if name == "min" else low)
    typed = cast(emit, value, dtype)
    return assemble(kind_of(typed), [replace(part, weak=weak) for part in parts(typed)])


def _fold(emit: Emitter, name: str, shape: Index, item: Item, start: Numeric, is_unrolled: bool) -> Value:
    if not shape:
        return item(())
    length, combine = shape[0], partial(_combine, emit, name)

    def inner(k: Expr) -> Value:
        return _fold(emit, name, shape[1:], lambda rest: item((k, *rest)), start, is_unrolled)

    def stretch(first: Expr, stop: Expr) -> Value:
        return _looped(emit, (first, stop, ONE), [start], lambda k, total: [combine(total, inner(k))])[0]

    if is_unrolled:
        return reduce(combine, (inner(k) for (k,) in elements.indices((length,))))
    block = build.const(SUM_BLOCK)
    is_rounded = name == "sum" and is_float(kind_of(start).type) and len(shape) == 1
    if not is_rounded or emit.assumed.holds(build.op("le", length, block)):
        return stretch(ZERO, length)

    def add_block(first: Expr, total: Value) -> list[Value]:
        return [
            combine(total, stretch(first, emit.pin(build.op("min", build.op("add", first, block), length))))
        ]

    if emit.is_uniform(length):
        return _looped(emit, (ZERO, length, block), [start], add_block)[0]
    # Rows whose lengths vary are mostly short, so the first block has a plain loop of its own.
    first = numeric(emit, stretch(ZERO, emit.pin(build.op("min", length, block))))
    return _looped(emit, (block, length, block), [first], add_block)[0]


def _require_elements(emit: Emitter, name: str, shape: Index) -> None:
    has_some = build.all_of(*(build.op("gt", length, ZERO) for length in shape))
    emit.check(has_some, ValueError, f"an empty array has no {name}")


def _along(
    emit: Emitter, array: AnyArray, axes: Sequence[int], fold: Callable[[Index, Item, bool], Value]
) -> Value:
    """`fold` takes the shape of the axes that go, a way to get an element, and whether its indices must be constant."""
    shape = tuple(map(emit.hold, shape_of(emit, array)))
    kept, gone = [k for k in range(len(shape)) if k not in axes], sorted(axes)
    is_unrolled = elements.is_small(shape)

    def one(outer: Index, source: AnyArray) -> Value:
        def item(inner: Index) -> Value:
            position = dict(zip((*kept, *gone), (*outer, *inner), strict=True))
            return element(emit, source, tuple(position[k] for k in range(len(shape))))

        return fold(tuple(shape[k] for k in gone), item, is_unrolled)

    source = array if is_unrolled else elements.held(emit, array)
    return elements.computed(emit, tuple(shape[k] for k in kept), [source], one, has_loop=True)


def reduced(emit: Emitter, name: str, array: AnyArray, axes: Sequence[int]) -> Value:
    """By "sum", "prod", "min", "max", "any" or "all"."""
    if name in ("min", "max"):
        _require_elements(emit, f"{name}imum", tuple(shape_of(emit, array)[k] for k in axes))
    start = _neutral(emit, name, array.dtype, array.weak)

    def fold(shape: Index, item: Item, is_unrolled: bool) -> Value:
        result = _fold(emit, name, shape, item, start, is_unrolled)
        # A single element has not been through the operation, which may change its type.
        return (
            result
            if kind_of(numeric(emit, result)) == kind_of(start)
            else _combine(emit, name, start, result)
        )

    return _along(emit, array, axes, fold)


def position_of_extreme(emit: Emitter, name: str, array: AnyArray, axis: int) -> Value:
    """That of the first "min" or "max". As in NumPy, a NaN is beyond every number."""
    _require_elements(emit, f"arg{name}", (shape_of(emit, array)[axis],))

    def fold(shape: Index, item: Item, is_unrolled: bool) -> Value:
        def step(k: Expr, best: Value, where: Value) -> Sequence[Value]:
            new, old = scalar(emit, elements.loaded(emit, item((k,)))), scalar(emit, best)
            is_beyond = arithmetic.compare(emit, "<" if name == "min" else ">", new, old)
            if is_float(new.type):
                is_behind = arithmetic.compare(emit, ">=" if name == "min" else "<=", new, old)
                is_beyond = emit.op("not", emit.op("or", is_behind, emit.op("isnan", old.expr)))
            chosen = select(emit, emit.copy(is_beyond), Tuple((new, Scalar(k))), Tuple((best, where)))
            assert isinstance(chosen, Tuple)
            return [elements.loaded(emit, each) for each in chosen.items]

        state: Sequence[Value] = elements.loaded(emit, item((ZERO,))), Scalar(ZERO)
        if not is_unrolled:
            return _looped(emit, (ONE, shape[0], ONE), [numeric(emit, each) for each in state], step)[1]
        for (k,) in elements.indices(shape)[1:]:
            state = step(k, *state)
        return state[1]

    return _along(emit, array, [axis], fold)


def matrix_product(emit: Emitter, left: Value, right: Value) -> Value:
    """`left @ right`, of vectors and matrices."""
    a, b = elements.as_array(emit, left), elements.as_array(emit, right)
    if max(len(a.shape), len(b.shape)) > 2:
        raise emit.refuse(
            "@ works on vectors and matrices", "Loop over the leading axes, and multiply each matrix."
        )
    (*rows, ours), (theirs, *columns) = shape_of(emit, a), shape_of(emit, b)
    length = emit.hold(elements.same_length(emit, ours, theirs, "a row of {} cannot multiply a column of {}"))
    is_unrolled = elements.is_small((*rows, length)) and elements.is_small((length, *columns))
    is_unrolled = is_unrolled and elements.is_small((*rows, *columns))

    def entry(index: Index, x: Value, y: Value) -> Value:
        if not is_unrolled:
            x, y = elements.held(emit, x), elements.held(emit, y)

        def term(k: Index) -> Value:
            factors = (
                broadcast_element(emit, x, index[: len(rows)] + k),
                broadcast_element(emit, y, k + index[len(rows) :]),
            )
            return operators.binary(emit, "*", *factors)

        with emit.nested():
            kind, dtype = elements.common_type(emit, [numeric(emit, term((ZERO,)))])
        return _fold(emit, "sum", (length,), term, _neutral(emit, "sum", dtype, kind.weak), is_unrolled)

    return elements.computed(emit, (*rows, *columns), [a, b], entry, has_loop=True)
