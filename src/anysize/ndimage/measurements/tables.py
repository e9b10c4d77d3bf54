"""Accumulating statistics by object, in one pass over the image.

A statistic is a number for each run. Those of an object's runs are added exactly, or the greatest is kept, so the order
in which the runs come changes nothing.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.objects import Lookup, Objects, at_hand
from anysize.ndimage.measurements.runs import parts, visit_runs
from anysize.opkit.arrays import keep_together, new_zeros, on_host, require_room
from anysize.ops.exact_sums import add_float, exponent_field, rounded_sums, span_of

# The exponent fields that a table of exact sums first has room for. If a number lies outside, the pass is repeated
# with room for it. Fewer are tried where the objects are many, since each 27 take 8 bytes for every one.
_USUAL_FIELDS, _FEW_FIELDS = (1023 - 108, 1023 + 80), (1023 - 51, 1023 + 56)
_MANY_OBJECTS = 2**16


class Kind(Enum):
    INTEGER = "integers, added as int64"
    FLOAT = "floats, added exactly and rounded once"
    GREATEST = "the greatest of some uint64, or 0"


class Fold(NamedTuple):
    """A running result along a run, which starts as a zero of its type."""

    dtype: type
    step: Callable[..., Any]  # (so far, value, x, the object's row of `given`)


class Statistic(NamedTuple):
    kind: Kind
    of_run: Callable[
        ..., Any
    ]  # (the fold's result, the run's first position, its length, `given`, the image's shape)
    fold: Fold | None = None


def tabulated(objects: Objects, statistics: Sequence[Statistic], given: Sequence[Any] = ()) -> list[Any]:
    """A column for each statistic, with an entry for each slot. `given` has columns of one type for them to use."""
    groups = [tuple(dict.fromkeys(each for each in statistics if each.kind is kind)) for kind in Kind]
    rows = np.stack(given, axis=1) if given else None
    fields = _USUAL_FIELDS if objects.count < _MANY_OBJECTS else _FEW_FIELDS
    while not (tables := _tables(objects, groups, rows, fields))[0]:
        fields = tables[1]
    columns = {
        statistic: table[:, k]
        for group, table in zip(groups, tables[0], strict=True)
        for k, statistic in enumerate(group)
    }
    return [columns[statistic] for statistic in statistics]


def _tables(
    objects: Objects, groups: list[tuple[Statistic, ...]], given: Any, fields: tuple[int, int]
) -> tuple[list[Any], tuple[int, int]]:
    """A table for each kind of statistic; or none, and the exponent fields that the floats turned out to need."""
    like, count, (lowest, lanes) = objects.image, objects.count, span_of(*fields)
    integers, floats, greatest = map(len, groups)
    widths = [
        8 * each for each in (integers, floats * lanes, greatest, 0 if given is None else given.shape[1])
    ]
    require_room(like, *(count * width for width in (*widths[:3], 8 * floats)))
    sums = new_zeros(like, (count, integers), np.int64) if integers else None
    digits = new_zeros(like, (count, floats, lanes), np.int64) if floats else None
    # Without atomics of 64 bits, one pass finds the greatest high half, and another the greatest low one beside it.
    in_halves = bool(greatest) and not az.device().atomics64
    peaks = new_zeros(like, (count, greatest), np.uint64) if greatest else None
    raised = peaks.view(np.uint32).reshape(count, greatest, 2) if peaks is not None and in_halves else peaks
    beyond = new_zeros(like, (2,), np.int32) if floats else None
    for part in parts(objects, sum(widths)):
        arguments = part.values, part.lookup, part.of(given), (*fields, lowest)
        _kernel(*groups)[part.grid](*arguments, (part.of(sums), part.of(digits), part.of(raised), beyond))
        if in_halves:
            _kernel((), (), groups[2], half=0)[part.grid](*arguments, (None, None, part.of(raised), None))
    keep_together(sums, digits, peaks, beyond)
    if digits is not None:
        below, above = on_host(beyond).tolist()
        if below or above:
            return [], (fields[0] - below, fields[1] + above)
        digits = rounded_sums(digits.reshape(-1, lanes), lowest).reshape(count, floats)
    return [None if table is None else at_hand(table) for table in (sums, digits, peaks)], fields


@lru_cache(maxsize=64)
def _kernel(*groups: tuple[Statistic, ...], half: int = 1) -> Any:
    folds = tuple(dict.fromkeys(each.fold for group in groups for each in group if each.fold))
    dtypes, steps = tuple(fold.dtype for fold in folds), tuple(fold.step for fold in folds)
    # Each statistic's function, with the place of its fold's result. That of no fold is a 0 at the end.
    integers, floats, greatest = (
        tuple((each.of_run, (*folds, None).index(each.fold)) for each in group) for group in groups
    )

    def add_run(context: Any, slot: Any, row: Any, start: Any, stop: Any) -> None:
        values, shape, given, (low, high, lowest), (sums, digits, peaks, beyond) = context
        own, folded = None if given is None else given[slot], tuple(dtype(0) for dtype in dtypes)
        if len(steps):
            for x in range(start, stop):
                value = values[(*row, x)]
                folded = tuple(step(folded[k], value, x, own) for k, step in enumerate(steps))
        results, run = (*folded, 0), ((*row, start), stop - start, own, shape)
        for k, (of_run, place) in enumerate(integers):
            sums[slot, k] += of_run(results[place], *run)
        for k, (of_run, place) in enumerate(greatest):
            peak = az.uint64(of_run(results[place], *run))
            if peaks.ndim == 2:
                if peak:
                    az.atomic_max(peaks, (slot, k), peak)
            elif half == 1 or az.uint32(peak >> 32) == peaks[slot, k, 1]:
                az.atomic_max(peaks, (slot, k, half), az.uint32(peak >> 32 * half))
        for k, (of_run, place) in enumerate(floats):
            bits = az.float64(of_run(results[place], *run)).view(az.int64)
            field = exponent_field(bits, low)
            if low <= field <= high:
                add_float(digits[slot, k], bits, lowest)
            else:
                az.atomic_max(beyond, int(field > high), max(low - field, field - high))

    @az.kernel
    def tabulate(values: Any, lookup: Lookup, given: Any, fields: Any, tables: Any) -> None:
        shape = lookup.labels.shape if values is None else values.shape
        visit_runs(shape[-1], lookup, add_run, (values, shape, given, fields, tables))

    return tabulate
