"""Sorting and searching. Every sort is stable, and puts NaN last, so that all devices and tilings give one order."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.compiler.frontend.traced import values
from anysize.expression.elementwise import apply, as_array, bare, converted, count, traced, where
from anysize.expression.gathering import elements_at
from anysize.opkit.arrays import read_once
from anysize.opkit.nodata import complete
from anysize.opkit.taped import repeatable
from anysize.xp.elementwise import imag, real
from anysize.xp.info import result_type
from anysize.xp.manipulation import broadcast_to, moveaxis
from anysize.xp.radix import BITS, mover
from anysize.xp.row_order import order_of_rows


def sort(
    x: Any, /, axis: int | None = -1, kind: Any = None, *, descending: bool = False, stable: Any = True
) -> az.Array:
    return _sorted(x, axis, descending, False)[0]


def argsort(
    x: Any, /, axis: int | None = -1, kind: Any = None, *, descending: bool = False, stable: Any = True
) -> az.Array:
    return _sorted(x, axis, descending, True)[1]


def sorted_with_order(x: az.Array) -> list[az.Array]:
    return _sorted(x, None, False, True)


def _sorted(x: Any, axis: int | None, descending: bool, with_order: bool) -> list[az.Array]:
    """The values, and perhaps where each came from."""
    x = as_array(x)
    x = bare(x) if x.nodata != x.nodata else bare(complete(x, "the array to sort"))
    lines = moveaxis(x.ravel() if axis is None else x, axis or 0, -1)
    rows, length = math.prod(lines.shape[:-1]), lines.shape[-1]
    arrays = [lines.reshape(rows, length)]
    if with_order:
        arrays.append(
            broadcast_to(converted(count(length), np.uint32 if length < 2**32 else np.int64), (rows, length))
        )
    arrays = (
        _sorted_rows(arrays, descending)
        if length > 1 and rows
        else [each.astype(each.dtype) for each in arrays]
    )
    arrays[1:] = [converted(each, np.int64) for each in arrays[1:]]
    return [moveaxis(each.reshape(lines.shape), -1, axis or 0) for each in arrays]


def _sorted_rows(arrays: list[az.Array], descending: bool) -> list[az.Array]:
    """All in the order of the first. The least significant part of its keys is taken first."""
    for number in range(2 if arrays[0].dtype.kind == "c" else 1):
        if (order := order_of_rows(_keys(arrays[0], number, descending))) is not None:
            arrays = [_in_order(each, order) for each in arrays]
            continue
        least, bits = _span(_keys(arrays[0], number, descending), arrays[0].dtype)
        for shift in range(0, bits, BITS):
            moved = _by_digit(arrays[0], (number, descending, least, shift), *arrays[1:])
            arrays = list(moved) if arrays[1:] else [moved]
    return arrays


def _span(keys: az.Array, dtype: np.dtype) -> tuple[int, int]:
    """The least key, and the bits that the others take above it. Wide integers, such as labels, mostly need few."""
    if dtype.kind not in "iu" or dtype.itemsize < 4:
        return 0, 8 * keys.itemsize
    least, greatest = int(keys.min()), int(keys.max())
    return least, max((greatest - least).bit_length(), 1)


def _keys(x: az.Array, number: int, descending: bool) -> Any:
    """Unsigned integers in the order of the values. For a complex one, `number` is 0 for its imaginary part."""
    if x.dtype.kind == "c":
        part = real(x) if number else imag(x)
        x = where(x != x, np.nan, part) if number else part
    x = converted(x, {"?": np.uint8, "e": np.float32}.get(x.dtype.char, x.dtype))
    keys = traced(_ordered_bits, f"u{x.itemsize}", x, cost=3)
    return ~keys if descending else keys


def _ordered_bits(x: Any) -> Any:
    unsigned, top = np.dtype(f"u{x.type.itemsize}"), 1 << 8 * x.type.itemsize - 1
    if x.type.kind != "f":
        return x.to(unsigned) ^ (top if x.type.kind == "i" else 0)
    bits = (x + 0.0).bits_as(unsigned)  # which makes -0.0 equal to 0.0
    return values.where(x != x, -1, values.where(x < 0, ~bits, bits | top))


def _as_words(x: az.Array) -> list[az.Array]:
    """Views in types that one store moves."""
    return [x.real, x.imag] if x.dtype.kind == "c" else [x.view(np.uint16) if x.dtype.char == "e" else x]


def _in_order(array: az.Array, order: az.Array) -> az.Array:
    rows, length = order.shape
    return elements_at(array, [count(rows)[:, np.newaxis], apply(np.minimum, order, length - 1)])


@repeatable
def _by_digit(x: az.Array, digit: tuple[int, bool, int, int], *others: az.Array) -> Any:
    """The arrays in the order of one digit of the first one's keys. A single array is given by itself."""
    number, descending, least, shift = digit
    move = mover((_keys(x, number, descending) - least >> shift).astype(np.uint8).copy())
    moved = tuple(az.empty(each.shape, each.dtype) for each in (x, *others))
    for array, result in zip((x, *others), moved, strict=True):
        for source, target in zip(_as_words(array), _as_words(result), strict=True):
            move(read_once(source), target)
    return moved if others else moved[0]


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> az.Array:
    table, wanted = bare(as_array(x1)), x2 if type(x2) in (int, float) else bare(as_array(x2))
    if side not in ("left", "right") or table.ndim != 1:
        raise ValueError("searchsorted needs a sorted array of one dimension, and the side 'left' or 'right'")
    dtype = result_type(table, np.asarray(wanted).dtype if type(wanted) is int else wanted)
    dtype = np.promote_types(dtype, np.float32) if dtype.char == "e" else dtype
    table, wanted = (
        converted(as_array(each), dtype) for each in (table if sorter is None else table[sorter], wanted)
    )
    places = az.zeros(wanted.size, np.int64)
    if table.size:
        _search[wanted.size](table, wanted.ravel(), side, places)
    return places.reshape(wanted.shape)


def _is_before(a: Any, b: Any) -> Any:
    """In the order of `sort`."""
    if a.real != a.real or b.real != b.real or a.real != b.real:
        return a.real < b.real or (a.real == a.real and b.real != b.real)
    return a.imag < b.imag


@az.kernel
def _search(table: Any, wanted: Any, side: str, places: Any) -> None:
    value, low, high = wanted[az.index()], 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        entry = table[middle]
        if _is_before(entry, value) if side == "left" else not _is_before(value, entry):
            low = middle + 1
        else:
            high = middle
    places[az.index()] = low
