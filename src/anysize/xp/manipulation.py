"""Views, and arrays that hold the elements of others in another arrangement."""

import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import anysize.public as az
from anysize.expression.elementwise import as_array, bare, full, valid_of, with_missing
from anysize.xp.info import result_type


def along_axis(line: az.Array, axis: int, rank: int) -> az.Array:
    """An array of one axis, as one that broadcasts along that axis of `rank`."""
    return line[tuple(slice(None) if k == axis else None for k in range(rank))]


def part(x: az.Array, axis: int, index: Any) -> az.Array:
    """A view, even of one element."""
    return x[(*[slice(None)] * axis, index, ...)]


def rearranged(arrange: Callable[..., az.Array], *arrays: az.Array) -> az.Array:
    """What `arrange` makes of the arrays' values. It does the same to where they are valid, if any may be missing."""
    result, valid = arrange(*map(bare, arrays)), [valid_of(each) if each._shown else None for each in arrays]
    if all(each is None for each in valid):
        return result
    masks = (
        full(x.shape, True, bool) if each is None else each for x, each in zip(arrays, valid, strict=True)
    )
    return with_missing(result, arrange(*masks), ())


def with_axes_of(
    like: az.Array,
    array: az.Array,
    sources: Sequence[int | None] | None = None,
    changed: Collection[int] = (),
) -> az.Array:
    """It has the names, spacing and place of `like`, and its own missing elements.

    `sources` says which axis of `like` each stands for, if not its own. Those that are `changed` keep only a name.
    """
    if not like._shown:
        return array
    band, sources = array._mask_band, range(array.ndim) if sources is None else sources
    metadata = (
        like._metadata.along(sources, {*sources} - {*changed}).for_other_values().with_nodata(array.nodata)
    )
    return bare(array)._described(metadata, None if band is None else band._operand())


def broadcast_to(x: Any, /, shape: Any, subok: bool = False) -> az.Array:
    return rearranged(lambda x: x._viewed(lambda view: np.broadcast_to(view, shape, subok=True)), as_array(x))


def broadcast_arrays(*arrays: Any, subok: bool = False) -> tuple[az.Array, ...]:
    given = list(map(as_array, arrays))
    shape = np.broadcast_shapes(*(each.shape for each in given))
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in given)


def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> az.Array:
    return as_array(x).reshape(tuple(shape) if np.iterable(shape) else (shape,), order=order, copy=copy)


def ravel(a: Any, order: str = "C") -> az.Array:
    x = as_array(a)
    if order == "K":
        x, order = x.transpose(np.argsort(-np.abs(x.strides), kind="stable").tolist()), "C"
    return x.reshape(x.size, order=order)


def permute_dims(x: Any, /, axes: Any = None) -> az.Array:
    return as_array(x).transpose(axes)


def matrix_transpose(x: Any, /) -> az.Array:
    return as_array(x).mT


def _numbered(x: az.Array) -> np.ndarray:
    """An empty array in which each axis's length is its number, from which NumPy's own functions give an order."""
    return np.empty(range(x.ndim))


def moveaxis(x: Any, source: Any, destination: Any, /) -> az.Array:
    return (x := as_array(x)).transpose(np.moveaxis(_numbered(x), source, destination).shape)


def swapaxes(a: Any, axis1: int, axis2: int) -> az.Array:
    return (x := as_array(a)).transpose(_numbered(x).swapaxes(axis1, axis2).shape)


def expand_dims(x: Any, /, axis: Any = 0) -> az.Array:
    x = as_array(x)
    rank = x.ndim + np.size(axis)
    new = normalize_axis_tuple(axis, rank)
    return x[(*(None if k in new else slice(None) for k in range(rank)), ...)]


def squeeze(x: Any, /, axis: Any = None) -> az.Array:
    return as_array(x).squeeze(axis)


def flip(x: Any, /, axis: Any = None) -> az.Array:
    x = as_array(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[(*(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim)), ...)]


def rot90(m: Any, /, k: int = 1, axes: Any = (0, 1)) -> az.Array:
    x = as_array(m)
    np.rot90(_numbered(x), k, axes)  # for NumPy's errors
    for _ in range(k % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x[...]


def rollaxis(a: Any, /, axis: int, start: int = 0) -> az.Array:
    return (x := as_array(a)).transpose(np.rollaxis(_numbered(x), axis, start).shape)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[az.Array, ...]:
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(part(x, axis, k) for k in range(x.shape[axis]))


def concat(
    arrays: Sequence[Any], /, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> az.Array:
    given = [as_array(each) if axis is not None else ravel(each) for each in arrays]
    along = 0 if axis is None else operator.index(axis)
    along = normalize_axis_index(along, given[0].ndim) if given and given[0].ndim else along
    # NumPy judges the shapes and types, on arrays with no elements.
    empty = [np.empty([n * (k != along) for k, n in enumerate(each.shape)], each.dtype) for each in given]
    dtype = np.concatenate(empty, along, dtype=dtype, casting=casting).dtype
    shape = (*given[0].shape[:along], sum(each.shape[along] for each in given), *given[0].shape[along + 1 :])

    def joined(*parts: az.Array) -> az.Array:
        result = az.empty(shape, result_type(*parts))
        ends = itertools.accumulate((each.shape[along] for each in parts), initial=0)
        for each, span in zip(parts, itertools.pairwise(ends), strict=True):
            part(result, along, slice(*span))[...] = each
        return result

    like = next((each for each in given if each._shown), given[0])
    return with_axes_of(like, rearranged(joined, *given).astype(dtype, copy=False), changed=[along])


def stack(arrays: Sequence[Any], /, axis: int = 0, **options: Any) -> az.Array:
    given = list(map(as_array, arrays))
    if len({each.shape for each in given}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concat([expand_dims(each, axis) for each in given], axis, **options)


def tile(x: Any, repetitions: Any, /) -> az.Array:
    x, counts = as_array(x), tuple(np.atleast_1d(repetitions).tolist())
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape, strict=True))
    # Each axis is split in two, and the first of those is broadcast. Axes of length 1 need not be there.
    spread = [(n, k % 2) for k, n in enumerate(itertools.chain(*pairs)) if n != 1]
    repeated = broadcast_to(x.reshape([n if is_own else 1 for n, is_own in spread]), [n for n, _ in spread])
    return repeated.astype(x.dtype).reshape([count * n for count, n in pairs])


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> az.Array:
    x = as_array(a)
    x = x if x._is_resident else x.copy()  # only NumPy's own views can run along two axes at once
    return rearranged(lambda x: x._viewed(lambda view: np.diagonal(view, offset, axis1, axis2)), x)
