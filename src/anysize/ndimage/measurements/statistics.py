"""The statistics that measurements are made from. Equal ones are one object, so that they share their programs."""

import math
from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.objects import Objects
from anysize.ndimage.measurements.tables import Fold, Kind, Statistic


def _as_folded(folded: Any, *_: Any) -> Any:
    return folded


def _length(_folded: Any, _position: Any, length: Any, *_: Any) -> Any:
    return length


COUNT = Statistic(Kind.INTEGER, _length)


def kind_of_sum(objects: Objects, lengths: int, weighted: bool = True) -> Kind:
    """For products of so many coordinates, and perhaps a value: integers where no sum of them can overflow."""
    image = objects.image
    if weighted and image.dtype.kind == "f":
        return Kind.FLOAT
    most = image.size * max(image.shape) ** lengths * (256**image.dtype.itemsize if weighted else 1)
    return Kind.INTEGER if most < 2**63 else Kind.FLOAT


def _type_of(kind: Kind) -> type:
    return np.int64 if kind is Kind.INTEGER else np.float64


@cache
def total(kind: Kind) -> Statistic:
    number = _type_of(kind)

    def step(so_far: Any, value: Any, *_: Any) -> Any:
        return so_far + number(value)

    return Statistic(kind, _as_folded, Fold(number, step))


@cache
def weighted_places(kind: Kind, rank: int) -> tuple[Statistic, ...]:
    """For each axis, the sum of each value times its coordinate."""
    number = _type_of(kind)

    def step(so_far: Any, value: Any, x: Any, _given: Any) -> Any:
        return so_far + number(value) * x

    def across(axis: int) -> Statistic:
        def of_run(run_total: Any, position: Any, *_: Any) -> Any:
            return run_total * position[axis]

        return Statistic(kind, of_run, total(kind).fold)

    return (*map(across, range(rank - 1)), Statistic(kind, _as_folded, Fold(number, step)))


def _add_square(so_far: Any, value: Any, _x: Any, given: Any) -> Any:
    deviation = az.float64(value) - given[-1]
    return so_far + deviation * deviation


# Of the deviations from the last of the given columns.
SQUARES = Statistic(Kind.FLOAT, _as_folded, Fold(np.float64, _add_square))


@cache
def places(kind: Kind, axis: int) -> Statistic:
    """The sum of the coordinates along an axis."""
    number = _type_of(kind)

    def of_run(_folded: Any, position: Any, length: Any, *_: Any) -> Any:
        return number(position[axis]) * length + (
            length * (length - 1) // 2 if axis == len(position) - 1 else 0
        )

    return Statistic(kind, of_run)


@cache
def products(kind: Kind, one: int, other: int) -> Statistic:
    """The sum of the products of two coordinates, `one <= other`, each counted from the whole number given for it."""
    number = _type_of(kind)

    def of_run(_folded: Any, position: Any, length: Any, given: Any, _shape: Any) -> Any:
        a, b = number(position[one] - int(given[one])), number(position[other] - int(given[other]))
        steps, last = length * (length - 1) // 2, len(position) - 1
        if one == last:
            return a * a * length + 2 * a * steps + steps * (2 * length - 1) // 3
        return a * (b * length + (steps if other == last else 0))

    return Statistic(kind, of_run)


@cache
def margins(rank: int) -> tuple[Statistic, ...]:
    """For each axis, how far an object's start lies from the image's end; and then for each, where the object stops."""

    def start(axis: int) -> Statistic:
        def of_run(_folded: Any, position: Any, _length: Any, _given: Any, shape: Any) -> Any:
            return shape[axis] - position[axis]

        return Statistic(Kind.GREATEST, of_run)

    def stop(axis: int) -> Statistic:
        def of_run(_folded: Any, position: Any, length: Any, *_: Any) -> Any:
            return position[axis] + (length if axis == rank - 1 else 1)

        return Statistic(Kind.GREATEST, of_run)

    return (*map(start, range(rank)), *map(stop, range(rank)))


def bounds_from(columns: list[Any], shape: tuple[int, ...]) -> list[Any]:
    """The starts and then the stops, from the columns of `margins`."""
    whole = [column.astype(np.int64) for column in columns]
    return [length - column for length, column in zip(shape, whole, strict=False)] + whole[len(shape) :]


@cache
def key_function(dtype: np.dtype) -> Any:
    """A kernel function that gives an unsigned integer of the type's width, in the values' order. NaN comes last."""
    unsigned, top = np.dtype(f"u{dtype.itemsize}").type, np.uint64(1 << 8 * dtype.itemsize - 1)
    ones, is_float, is_signed = top | top - 1, dtype.kind == "f", dtype.kind == "i"

    def key_of(value: Any) -> Any:
        if not is_float:
            return (az.uint64(value) ^ top) & ones if is_signed else az.uint64(value)
        bits = az.uint64((value + 0.0).view(unsigned))  # which makes -0.0 equal to 0.0
        return ones if value != value else bits ^ (ones if value < 0 else top)

    return key_of


def values_from(keys: Any, dtype: np.dtype) -> Any:
    """The opposite of `key_function`, for a column."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    keys, top = keys.astype(unsigned), unsigned.type(1 << 8 * dtype.itemsize - 1)
    if dtype.kind == "f":
        return np.where(keys >= top, keys ^ top, ~keys).view(dtype.newbyteorder("="))
    return (keys ^ top if dtype.kind == "i" else keys).astype(dtype.newbyteorder("="))


@cache
def extreme_key(dtype: np.dtype, is_least: bool, is_bounded: bool = False) -> Statistic:
    """The greatest key, or the complement of the least. If `is_bounded`, of those above the one that is given."""
    key_of = key_function(dtype)

    def step(so_far: Any, value: Any, _x: Any, given: Any) -> Any:
        key = key_of(value)
        counted = ~key if is_least else key
        return max(so_far, 0 if is_bounded and key <= given[0] else counted)

    return Statistic(Kind.GREATEST, _as_folded, Fold(np.uint64, step))


@cache
def first_with_key(dtype: np.dtype, column: int) -> Statistic:
    """How many elements there are from the first that has the key in this given column, to the end of the image."""
    key_of = key_function(dtype)

    def step(so_far: Any, value: Any, x: Any, given: Any) -> Any:
        return max(so_far, ~az.uint64(x) if key_of(value) == given[column] else 0)

    def of_run(found: Any, position: Any, _length: Any, _given: Any, shape: Any) -> Any:
        before = 0
        for axis, place in enumerate((*position[:-1], az.int64(~found))):
            before = before * shape[axis] + place
        return math.prod(shape) - before if found else 0

    return Statistic(Kind.GREATEST, of_run, Fold(np.uint64, step))
