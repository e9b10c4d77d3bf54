"""One pass of a reduction: a value for each block. The order of its operations is the same in both kernels."""

import cmath
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.batches import batches
from anysize.opkit.missing import PLAIN, Marking
from anysize.reduction_order import STEP, neutral

# Where blocks lie side by side, a CPU's item takes this many, so that it reads along memory.
_COLUMNS, _LEAST_COLUMNS = 1024, 16


class Terms(NamedTuple):
    """What is combined: the valid values, or else for each element whether it is left out."""

    marking: Marking = PLAIN
    are_gaps: bool = False


ALL_VALUES = Terms()


def reduce_blocks(ufunc: np.ufunc, target: Any, inputs: list[Any], start: Any, terms: Terms) -> None:
    """Combine `start` with the terms along the last axis.

    `inputs` is the values, the mask of their marking if that has one, and perhaps `where`.
    """
    one_each, by_columns = _kernels(ufunc, target.dtype, terms)
    for *sources, results in batches((*inputs, target), target.ndim, rank=4):
        if _suits_columns(sources[0]):
            by_columns[*results.shape[:3], -(-results.shape[3] // _COLUMNS)](results, start, *sources)
        else:
            one_each[results.shape](results, start, *sources)


def _suits_columns(source: Any) -> bool:
    (columns, length), (across, along) = source.shape[3:], source.strides[3:]
    if az.device().staged or columns < _LEAST_COLUMNS or abs(across) > abs(along):
        return False
    return hardware.has_room_for(min(columns, _COLUMNS) * (length * source.itemsize + 16))


def combiner(ufunc: np.ufunc, kind: str) -> Callable[[Any, Any], Any]:
    def add(a: Any, b: Any) -> Any:
        return a | b if kind == "b" else a + b

    def multiply(a: Any, b: Any) -> Any:
        return a & b if kind == "b" else a * b

    def is_before(a: Any, b: Any) -> Any:
        if kind == "c":
            return a.real < b.real or (a.real == b.real and a.imag < b.imag)
        return a < b

    is_min = ufunc is np.minimum

    def extreme(a: Any, b: Any) -> Any:
        wins = is_before(b, a) if is_min else is_before(a, b)
        if kind == "c":
            return b if not cmath.isnan(a) and (wins or cmath.isnan(b)) else a
        return b if wins | (b != b) else a

    return add if ufunc is np.add else multiply if ufunc is np.multiply else extreme


@cache
def _kernels(ufunc: np.ufunc, dtype: np.dtype, terms: Terms) -> tuple[Any, Any]:
    combine, nothing = combiner(ufunc, dtype.kind), neutral(ufunc, dtype)

    def value(source: Any, masks: Any, block: Any, k: Any) -> Any:
        mask, where = masks if terms.marking.has_mask else masks[::-1]
        counts = terms.marking.is_valid(source, mask, (*block, k)) & (where is None or where[block][k])
        if terms.are_gaps:
            return not counts
        loaded = dtype.type(source[block][k])
        return loaded if counts else nothing

    def tree(source: Any, masks: Any, block: Any, step: Any) -> Any:
        values = tuple(value(source, masks, block, step * STEP + k) for k in range(STEP))
        for half in (4, 2, 1):
            values = tuple(combine(values[k], values[k + half]) for k in range(half))
        return values[0]

    @az.kernel
    def one_each(results: Any, start: Any, source: Any, one: Any = None, other: Any = None) -> None:
        masks = one, other
        block, length, total = az.index(), source.shape[-1], nothing
        for step in range(length // STEP):
            total = combine(total, tree(source, masks, block, step))
        for k in range(length // STEP * STEP, length):
            total = combine(total, value(source, masks, block, k))
        results[block] = combine(start, total)

    @az.kernel(group=(1, 1, 1, 1))
    def by_columns(results: Any, start: Any, source: Any, one: Any = None, other: Any = None) -> None:
        masks = one, other
        row, left, length = az.group_index()[:3], az.group_index()[3] * _COLUMNS, source.shape[-1]
        totals, count = az.private_array(_COLUMNS, dtype), min(_COLUMNS, results.shape[3] - left)
        for x in range(count):
            totals[x] = nothing
        for step in range(length // STEP):
            for x in range(count):
                totals[x] = combine(totals[x], tree(source, masks, (*row, left + x), step))
        for k in range(length // STEP * STEP, length):
            for x in range(count):
                totals[x] = combine(totals[x], value(source, masks, (*row, left + x), k))
        for x in range(count):
            results[row][left + x] = combine(start, totals[x])

    return one_each, by_columns
