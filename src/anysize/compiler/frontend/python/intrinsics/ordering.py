"""Sorting, ranks and searches. Few elements go through a sorting network, which has no branch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.compiler.frontend.python import arithmetic
from anysize.compiler.frontend.python.arrays import assignment, elements, slicing
from anysize.compiler.frontend.python.arrays.elements import ShapeError, as_array
from anysize.compiler.frontend.python.conversions import constant_text, pinned, scalar, select
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics import array_prelude
from anysize.compiler.frontend.python.intrinsics.reductions import whole
from anysize.compiler.frontend.python.intrinsics.registry import WrittenInPython, meaning_of
from anysize.compiler.frontend.python.values import NONE, AnyArray, Scalar, SmallArray, Static, Value, number

_LEFT = Static("left")


def _comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, which merges runs of 1, 2, 4 and so on."""
    run = 1
    while run < count:
        gap = run
        while gap:
            for low in range(gap % run, count - gap):
                if (low - gap % run) % (2 * gap) < gap and low // (2 * run) == (low + gap) // (2 * run):
                    yield low, low + gap
            gap //= 2
        run *= 2


def _through_network(
    emit: Emitter, array: SmallArray, order: Callable[[Emitter, Scalar, Scalar], tuple[Scalar, Scalar]]
) -> SmallArray:
    items = [scalar(emit, item) for item in array.items]
    for low, high in _comparators(len(items)):
        items[low], items[high] = (pinned(emit, each) for each in order(emit, items[low], items[high]))
    return replace(array, items=tuple(items), copied_from=frozenset())


def _extremes(emit: Emitter, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """It may lose a NaN, or the sign of a zero."""
    return arithmetic.extreme(emit, "min", a, b), arithmetic.extreme(emit, "max", a, b)


def _with_nan_last(emit: Emitter, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    if not arithmetic.any_float(a):
        return _extremes(emit, a, b)
    swaps = emit.pin(emit.op("or", arithmetic.compare(emit, "<", b, a), emit.op("isnan", a.expr)))
    return scalar(emit, select(emit, swaps, b, a)), scalar(emit, select(emit, swaps, a, b))


def _vector(emit: Emitter, a: Value) -> AnyArray:
    array = as_array(emit, a)
    if len(array.shape) != 1:
        cure = "Take one row, or all the elements with .ravel()."
        raise emit.refuse(f"this takes an array of 1 dimension, not {len(array.shape)}", cure, ShapeError)
    return array


@meaning_of(np.sort, sorted)
def _sorted(emit: Emitter, a: Value) -> Value | WrittenInPython:
    if isinstance(array := elements.loaded(emit, _vector(emit, a)), SmallArray):
        return _through_network(emit, array, _with_nan_last)
    return WrittenInPython(array_prelude.sorted_copy, [array])


meaning_of(np.partition)(lambda emit, a, kth: _sorted(emit, a))


@meaning_of(np.ndarray.sort)
def _sort(emit: Emitter, a: Value) -> Value | WrittenInPython:
    view = assignment.in_memory(emit, _vector(emit, a))
    if isinstance(array := elements.loaded(emit, view), SmallArray):
        assignment.assign(emit, view, _through_network(emit, array, _with_nan_last))
        return NONE
    return WrittenInPython(array_prelude.shell_sort, [view, NONE])


@meaning_of(np.argsort)
def _argsort(emit: Emitter, a: Value, *, kind: Value = NONE) -> WrittenInPython:
    return WrittenInPython(array_prelude.argsort, [_vector(emit, a)])


meaning_of(np.argpartition)(lambda emit, a, kth: _argsort(emit, a))


@meaning_of(array_prelude.ranked_pair)
def _ranked_pair(emit: Emitter, a: Value, rank: Value, has_nan: Value) -> WrittenInPython:
    if isinstance(array := elements.loaded(emit, a), SmallArray):
        ordered = _through_network(emit, array, _extremes if has_nan == number(False) else _with_nan_last)
        return WrittenInPython(
            array_prelude.pair_at, [replace(ordered, shape=(elements.size_of(array.shape),)), rank]
        )
    return WrittenInPython(array_prelude.selected_pair, [array, rank])


@meaning_of(array_prelude.filling_its_room)
def _filling_its_room(emit: Emitter, a: Value) -> Value:
    array = as_array(emit, a)
    return slicing.corner(emit, array, elements.room_for(emit, elements.shape_of(emit, array)))


def _register_rank(written: Callable[..., Any], function: object, skips_nan: bool) -> None:
    def handler(emit: Emitter, a: Value, axis: Value, *rest: Value) -> WrittenInPython:
        array = whole(emit, a, axis)
        array, given = (
            slicing.flat(emit, array) if len(array.shape) > 3 else array,
            [*rest, number(skips_nan)],
        )
        # A window is cut short only at the array's ends. Elsewhere it has a constant shape, which suits a network.
        shape = elements.shape_of(emit, array)
        if not elements.is_small(shape) and elements.is_small(elements.room_for(emit, shape)):
            return WrittenInPython(array_prelude.of_window, [Static(written), array, *given])
        return WrittenInPython(written, [array, *given])

    if written is array_prelude.median:
        meaning_of(function)(lambda emit, a, axis=NONE: handler(emit, a, axis))
    else:
        meaning_of(function)(lambda emit, a, q, axis=NONE: handler(emit, a, axis, scalar(emit, q)))


@meaning_of(np.searchsorted)
def _searchsorted(emit: Emitter, a: Value, v: Value, side: Value = _LEFT) -> WrittenInPython:
    if (name := constant_text(emit, side, "the side")) not in ("left", "right"):
        raise emit.refuse(f"{name!r} is not a side", "Use 'left' or 'right'.")
    return WrittenInPython(
        array_prelude.searchsorted, [_vector(emit, a), scalar(emit, v), number(name == "right")]
    )


@meaning_of(np.interp)
def _interp(emit: Emitter, x: Value, xp: Value, fp: Value) -> WrittenInPython:
    return WrittenInPython(array_prelude.interp, [scalar(emit, x), _vector(emit, xp), _vector(emit, fp)])


for _name in ("median", "quantile", "percentile"):
    _register_rank(getattr(array_prelude, _name), getattr(np, _name), False)
    _register_rank(getattr(array_prelude, _name), getattr(np, f"nan{_name}"), True)
