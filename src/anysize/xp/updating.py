"""The functions that change some elements of an array in place."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize import ops
from anysize.expression.assignment import fill_output
from anysize.expression.elementwise import as_array, bare, converted, copied, count, full, unsupported
from anysize.opkit.nodata import complete
from anysize.ops.block_reduction import combiner
from anysize.reduction_order import neutral
from anysize.xp.indexing import index_array, limited, lined_up, unravel_index
from anysize.xp.info import result_type
from anysize.xp.manipulation import along_axis
from anysize.xp.padding import resize
from anysize.xp.selecting import flatnonzero
from anysize.xp.sorting import argsort

# For `ufunc.at`: how the operands of one element may be combined among themselves.
_GATHERED: dict[Any, Any] = {
    np.add: np.add,
    np.subtract: np.add,
    np.maximum: np.maximum,
    np.minimum: np.minimum,
}


def copyto(dst: Any, src: Any, /, casting: Any = "same_kind", where: Any = True) -> None:
    is_weak = type(src) in (int, float, complex)
    fill_output(
        dst, [copied(src, result_type(dst, src)) if is_weak else as_array(src)], "copyto", casting, where
    )


def _target(array: Any) -> az.Array:
    """A NumPy array is changed in its own memory."""
    return az.asarray(array, copy=False) if isinstance(array, np.ndarray) else array


def put(a: Any, ind: Any, v: Any, /, mode: str = "raise") -> None:
    target, places = _target(a), as_array(index_array(ind)).ravel()
    if np.size(v):
        places = limited(places, target.size, mode)
        target[unravel_index(places, target.shape, is_checked=True)] = resize(v, places.size)


def putmask(a: Any, mask: Any, values: Any, /) -> None:
    if np.size(mask) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if np.size(values):
        spread = resize(values, () if np.size(values) == 1 else a.shape)
        copyto(a, spread, "unsafe", converted(as_array(mask), bool).reshape(a.shape))


def place(arr: Any, mask: Any, vals: Any, /) -> None:
    if np.size(mask) != arr.size:
        raise ValueError("place: mask and data must be the same size")
    put(arr, flatnonzero(mask), vals)


def put_along_axis(arr: Any, indices: Any, values: Any, /, axis: int | None) -> None:
    if axis is None:
        return put(arr, indices, values)
    if np.ndim(indices) != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    index: list[Any] = [along_axis(count(n), k, arr.ndim) for k, n in enumerate(arr.shape)]
    index[normalize_axis_index(axis, arr.ndim)] = indices
    _target(arr)[tuple(index)] = values


def fill_diagonal(a: Any, val: Any, /) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("the array must have two axes, or more of one length")
    _target(a)[(count(min(a.shape)),) * a.ndim] = resize(val, min(a.shape))


def at(ufunc: Any, array: Any, index: Any, *operand: Any) -> None:
    """`ufunc.at`. An element that is picked several times takes each of its operands in turn."""
    target = complete(_target(array), "the array that `at` changes")
    if not target.writable:
        raise ValueError("assignment destination is read-only")
    values = as_array(operand[0] if operand else np.zeros((), target.dtype))
    types = ufunc.resolve_dtypes((target.dtype, *[values.dtype] * len(operand), None))
    view, lines, values, _ = lined_up(bare(target), index, converted(bare(values), types[-2]))
    if not values.size:
        return
    lengths = view.shape[: len(lines)]
    places: Any = sum(line * math.prod(lengths[k + 1 :]) for k, line in enumerate(lines))
    if ufunc in _GATHERED and _suits_bins(ufunc, view, values):
        ufunc(view, _by_bins(_GATHERED[ufunc], places, values, view.shape), out=view, casting="unsafe")
        return
    order = argsort(converted(places, np.min_scalar_type(math.prod(lengths))))
    places = places[order]
    starts = flatnonzero((places != np.roll(places, 1)) | (count(len(places)) == 0))
    own = unravel_index(places[starts], lengths, is_checked=True)
    view[own] = folded(ufunc, view[own], values[order], starts, np.append(starts[1:], len(places)))


def _suits_bins(ufunc: np.ufunc, view: az.Array, values: az.Array) -> bool:
    """To combine each element's operands first needs no sort, but takes a pass over the whole target."""
    kinds = {view.dtype.kind, values.dtype.kind}
    if not (kinds <= set("iu") or kinds == {"f"}) or view.size > 16 * values.size:
        return False
    return _GATHERED[ufunc] is np.add or kinds != {"f"} or not np.isnan(values).any()


def _by_bins(ufunc: np.ufunc, places: az.Array, values: az.Array, shape: tuple[int, ...]) -> az.Array:
    """No order changes an extreme or a sum of whole numbers, and `bincount` adds floats exactly."""
    rows, size = values.reshape(len(values), -1), math.prod(shape)
    bins = (places[:, np.newaxis] * rows.shape[1] + count(rows.shape[1])).ravel()
    if ufunc is np.add and values.dtype.kind == "f":
        return ops.bincount(bins, rows.ravel().astype(values.dtype), size).reshape(shape)
    wide = np.dtype(f"{values.dtype.kind}{max(values.itemsize, 4)}")  # as atomics need
    results = full((size,), neutral(ufunc, values.dtype), wide).copy()
    _combine_at[len(bins)](bins, converted(rows.ravel(), wide) + 0, ufunc.__name__, results)
    return converted(results, values.dtype).reshape(shape)


@az.kernel
def _combine_at(bins: Any, values: Any, how: str, results: Any) -> None:
    place, value = bins[az.index()], values[az.index()]
    if how == "add":
        results[place] += value
    elif how == "maximum":
        az.atomic_max(results, place, value)
    else:
        az.atomic_min(results, place, value)


def folded(ufunc: np.ufunc, first: az.Array, values: az.Array, starts: Any, stops: Any) -> az.Array:
    """Each of `first`, combined in turn with a stretch of `values` along the first axis."""
    result, width = (
        bare(first).copy().reshape(len(first), math.prod(first.shape[1:])),
        math.prod(first.shape[1:]),
    )
    rows = bare(complete(values, "the array to reduce")).reshape(len(values), width)
    _folder(ufunc, values.dtype.kind)[result.shape](rows, starts, stops, result)
    return result.reshape(first.shape)


_STEPS: dict[Any, Callable[[Any, Any], Any]] = {
    np.subtract: lambda a, b: a - b,
    np.divide: lambda a, b: a / b,
    np.bitwise_and: lambda a, b: a & b,
    np.bitwise_or: lambda a, b: a | b,
    np.bitwise_xor: lambda a, b: a ^ b,
    np.logical_and: lambda a, b: (a != 0) & (b != 0),
    np.logical_or: lambda a, b: (a != 0) | (b != 0),
    np.fmax: lambda a, b: b if (b > a) | (a != a) else a,
    np.fmin: lambda a, b: b if (b < a) | (a != a) else a,
    np.negative: lambda a, _: -a,
}


@cache
def _folder(ufunc: np.ufunc, kind: str) -> Any:
    is_usual = ufunc in (np.add, np.multiply, np.minimum, np.maximum)
    if not (step := combiner(ufunc, kind) if is_usual else _STEPS.get(ufunc)):
        raise unsupported(f"np.{ufunc.__name__}.at or .reduceat")

    @az.kernel
    def fold(values: Any, starts: Any, stops: Any, result: Any) -> None:
        row, column = az.index()
        running = result[row, column]
        for k in range(starts[row], stops[row]):
            running = result.dtype.type(step(running, values[k, column]))
        result[row, column] = running

    return fold
