"""Finding, filling and marking the missing elements of whole arrays."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import anysize.public as az
from anysize.opkit.arrays import is_placeholder, laid_out_like, new_working, with_views
from anysize.opkit.assignment import assign
from anysize.opkit.batches import batches
from anysize.opkit.missing import PLAIN, Incomplete, Marking, marking_of, mask_of, values_of
from anysize.opkit.numpy_arguments import checked_out

_MOST_AXES = 5


def missing_mask(*arrays: Any) -> Any:
    """A working array that is true where any of these, which have one shape, lacks an element."""
    missing = laid_out_like(new_working, values_of(arrays[0]), arrays[0].shape, bool)
    for number, array in enumerate(arrays):
        for result, values, mask in _launches(missing, _compared(array), mask_of(array)):
            _finder(marking_of(array), number > 0)[result.shape](result, values, mask)
    return missing


def has_missing(array: Any) -> bool:
    if marking_of(array) is PLAIN or not math.prod(array.shape):
        return False
    parts = array.map(lambda part: part._store.contents if is_placeholder(part) else part)
    kernel = _tester(marking_of(array))
    return any(
        kernel[(mask if values is None else values).shape].reduce("max", values, mask)
        for values, mask in _launches(_compared(parts), parts.mask)
    )


def filled(array: Incomplete, value: Any) -> Any:
    """A working array of the type of `value`, which takes the place of each missing element."""
    copy = laid_out_like(new_working, array.values, array.shape, value.dtype)
    for result, values, mask in _launches(copy, array.values, array.mask):
        _filler(marking_of(array))[result.shape](result, values, mask, value)
    return copy


def check_can_mark(output: Any, result: Any) -> None:
    """Before anything is stored. `result` lacks an element if the output would."""
    if output is not None and marking_of(output) is PLAIN and has_missing(result):
        raise ValueError(
            f"some results are missing, and a plain output of {output.dtype} cannot say which: "
            "use a masked array, a float type, or a file that is created with nodata="
        )


def marked(values: Any, missing: Any, source: Any, out: Any) -> Any:
    """The result of an operation on `source`. `values` holds its numbers, and belongs to `out` if there is one."""
    if out is None and source.can_mask:
        return Incomplete(values, mask=missing, is_inverted=True)
    target = source.result(values) if out is None else out
    if marking_of(target) is not PLAIN:
        for results, mask, gaps in _launches(values, target.mask, missing):
            _marker(marking_of(target))[results.shape](results, mask, gaps)
    return target


def store_result(out: Any, result: Any) -> Any:
    """Copy a result into the caller's `out`. Either may be an `Incomplete`."""
    target = checked_out(values_of(out), result.shape)
    check_can_mark(out, result)
    assign(target, values_of(result))
    if marking_of(out) is PLAIN:
        return out
    return marked(values_of(out), None if marking_of(result) is PLAIN else missing_mask(result), None, out)


def _compared(array: Any) -> Any:
    """The values, if a kernel needs them to tell the missing ones. Otherwise they may be of any type."""
    return array.values if isinstance(array, Incomplete) and array.nodata is not None else None


def _launches(*arrays: Any) -> Iterator[list[Any]]:
    """Views with as many axes as a grid may have. An array that is None stays so."""
    given = [each for each in arrays if each is not None]
    rank = len(given[0].shape)
    for batch in [given] if 0 < rank <= _MOST_AXES else batches(list(map(with_views, given)), rank, rank=3):
        views = iter(batch)
        yield [None if each is None else next(views) for each in arrays]


@lru_cache(maxsize=64)
def _finder(marking: Marking, adds: bool) -> Any:
    @az.kernel
    def find_missing(missing: Any, values: Any, mask: Any) -> None:
        p = az.index()
        missing[p] = (adds and missing[p]) | (not marking.is_valid(values, mask, p))

    return find_missing


@lru_cache(maxsize=64)
def _tester(marking: Marking) -> Any:
    @az.kernel
    def is_missing(values: Any, mask: Any) -> Any:
        return 0 if marking.is_valid(values, mask, az.index()) else 1

    return is_missing


@lru_cache(maxsize=64)
def _filler(marking: Marking) -> Any:
    @az.kernel
    def fill_missing(result: Any, values: Any, mask: Any, fill: Any) -> None:
        p = az.index()
        value = result.dtype.type(values[p])
        result[p] = value if marking.is_valid(values, mask, p) else fill

    return fill_missing


@lru_cache(maxsize=64)
def _marker(marking: Marking) -> Any:
    @az.kernel
    def mark_missing(values: Any, mask: Any, missing: Any) -> None:
        p = az.index()
        marking.store(values, mask, p, values[p], values[p], missing is None or not missing[p])

    return mark_missing
