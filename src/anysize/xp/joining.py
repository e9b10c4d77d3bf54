"""Arrays that are put together from others, or have parts taken out."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.expression.elementwise import as_array, converted, count
from anysize.xp.indexing import index_array, take
from anysize.xp.manipulation import concat, moveaxis
from anysize.xp.selecting import flatnonzero
from anysize.xp.sorting import argsort


def _with_rank(rank: int, value: Any) -> az.Array:
    x = as_array(value)
    return x[(*[None] * (rank - x.ndim), ...)] if x.ndim < rank else x


def _one_or_all(arrays: list[az.Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arrays: Any) -> Any:
    return _one_or_all([_with_rank(1, each) for each in arrays])


def atleast_2d(*arrays: Any) -> Any:
    return _one_or_all([_with_rank(2, each) for each in arrays])


def atleast_3d(*arrays: Any) -> Any:
    return _one_or_all([x if (x := _with_rank(2, each)).ndim > 2 else x[..., np.newaxis] for each in arrays])


def hstack(tup: Any, /, **options: Any) -> az.Array:
    given = [_with_rank(1, each) for each in tup]
    return concat(given, min(given[0].ndim - 1, 1), **options)


def vstack(tup: Any, /, **options: Any) -> az.Array:
    return concat([_with_rank(2, each) for each in tup], **options)


def dstack(tup: Any, /) -> az.Array:
    return concat(list(map(atleast_3d, tup)), 2)


def column_stack(tup: Any, /) -> az.Array:
    return concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)], 1)


def block(arrays: Any, /) -> az.Array:
    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if type(item) is list else 0

    def rank(item: Any) -> int:
        return max(map(rank, item)) if type(item) is list else np.ndim(item)

    def joined(item: Any, least: int) -> az.Array:
        if type(item) is not list:
            return _with_rank(least, item)
        if len(set(map(depth, item))) > 1:
            raise ValueError("List depths are mismatched")
        return concat([joined(each, least) for each in item], -depth(item))

    return joined(arrays, max(depth(arrays), rank(arrays))) if depth(arrays) else arrays.copy()


def append(arr: Any, values: Any, /, axis: int | None = None) -> az.Array:
    return concat([arr, values], axis)


def _along(arr: Any, axis: int | None) -> tuple[az.Array, int]:
    x = as_array(arr).ravel() if axis is None else as_array(arr)
    return x, normalize_axis_index(axis or 0, x.ndim)


def delete(arr: Any, obj: Any, /, axis: int | None = None) -> az.Array:
    x, axis = _along(arr, axis)
    is_gone = az.zeros(x.shape[axis], bool)
    is_gone[obj] = True
    return take(x, flatnonzero(~is_gone), axis)


def insert(arr: Any, obj: Any, values: Any, /, axis: int | None = None) -> az.Array:
    x, axis = _along(arr, axis)
    length, new = x.shape[axis], converted(as_array(values), x.dtype)
    places = count(length)[obj] if isinstance(obj, slice) else as_array(index_array(obj))
    places = flatnonzero(places) if places.dtype == bool else converted(places, np.int64)
    if ((places < -length) | (places > length)).any():
        raise IndexError(f"an index is out of bounds for axis {axis} with size {length}")
    if places.size == 1:  # all the values go there
        new = _with_rank(x.ndim, new) if places.ndim else moveaxis(_with_rank(x.ndim, new), 0, axis)
        places = np.repeat(places, new.shape[axis])
    # Each lands after those that go before it.
    places = places + length * (places < 0)
    places = places + argsort(argsort(places))
    is_new = az.zeros(length + len(places), bool)
    is_new[places] = True
    result = az.empty((*x.shape[:axis], len(is_new), *x.shape[axis + 1 :]), x.dtype)
    for index, part in ((places, new), (~is_new, x)):
        result[(*[slice(None)] * axis, index)] = part
    return result
