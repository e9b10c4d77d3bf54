"""Indexing by arrays of integers or bools. To read is an expression, and to assign is a launch."""

import linecache
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.array.creation import checked_shape
from anysize.compiler.ir.call import MAX_RANK
from anysize.errors import Location
from anysize.expression.assignment import marked, overwrite
from anysize.expression.elementwise import as_array, as_operand, bare, converted, count, where, with_missing
from anysize.expression.gathering import checked, elements_at
from anysize.opkit.nodata import complete
from anysize.xp.manipulation import along_axis, broadcast_to, moveaxis, rearranged, stack, with_axes_of
from anysize.xp.selecting import flatnonzero, selected

_ALL = slice(None)


class _Selected(NamedTuple):
    """`array[index]`, as a view whose first axes are those that arrays index."""

    view: az.Array
    indices: list[az.Array]  # which are in range, and broadcast to `shape`
    shape: tuple[int, ...]
    place: int  # where those axes go among the others in the result
    are_distinct: bool


def _items(index: Any, rank: int) -> list[Any]:
    """Each array as one of integers or bools, and a `...` among them."""
    items = [
        each if each is None or each is ... or type(each) is slice else index_array(each)
        for each in (index if isinstance(index, tuple) else (index,))
    ]
    if (dots := sum(each is ... for each in items)) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (given := sum(map(_axes_taken, items))) > rank:
        raise IndexError(f"too many indices for array: array is {rank}-dimensional, but {given} were indexed")
    return items if dots else [*items, ...]


def index_array(item: Any) -> Any:
    """A missing bool selects nothing."""
    if isinstance(item, az.Array) and item._declares_missing:
        item = item.filled(False) if item.dtype == bool else complete(item, "the index")
    array = bare(item) if isinstance(item, az.Array) else np.asarray(item)
    if not (array.size or hasattr(item, "dtype")):
        return array.astype(np.intp)
    if array.dtype.kind not in "biu":
        raise IndexError("only integers, slices, None, ... and arrays of integers or bools are valid indices")
    return array


def _axes_taken(item: Any) -> int:
    return (
        0
        if item is None or item is ...
        else 1
        if type(item) is slice or item.dtype != bool
        else int(item.ndim)
    )


def _selected(array: az.Array, index: Any) -> _Selected:
    items, at = _items(index, array.ndim), _users_line()
    basic: list[Any] = []  # one for each axis of the view
    found: dict[int, Any] = {}
    axis, spare = 0, array.ndim - sum(map(_axes_taken, items))
    for item in items:
        taken = spare if item is ... else _axes_taken(item)
        if item is None or item is ... or type(item) is slice:
            basic += [_ALL] * spare if item is ... else [item]
        else:
            for each in _positions(item, array.shape[axis : axis + taken], axis, at):
                found[len(basic)] = each
                basic.append(_ALL if taken else None)
        axis += taken
    arrays = [k for k, each in enumerate(items) if hasattr(each, "dtype")]
    if not arrays:  # `ufunc.at` takes any index
        return _Selected(array[(None, *basic, ...)], [count(1)[0, ...]], (), 0, True)
    try:
        shape = np.broadcast_shapes(*(each.shape for each in found.values()))
    except ValueError:
        shapes = " ".join(str(each.shape) for each in found.values())
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    view = array[(*basic, ...)].transpose(*found, *(k for k in range(len(basic)) if k not in found))
    place = min(found) if arrays[-1] - arrays[0] < len(arrays) else 0
    are_distinct = (
        any(items[k].dtype == bool and items[k].ndim for k in arrays)
        and all(each.shape in (shape, ()) for each in found.values())
        and len(shape) == 1
    )
    return _Selected(view, list(found.values()), shape, place, are_distinct or not shape)


def _positions(item: Any, lengths: tuple[int, ...], axis: int, at: Location) -> Sequence[az.Array]:
    if item.dtype == bool:
        if any(n not in (length, 0) for n, length in zip(item.shape, lengths, strict=True)):
            raise IndexError(
                f"boolean index of the shape {item.shape} did not match the axes that it indexes, {lengths}"
            )
        return nonzero(item) if lengths else [count(int(bool(item)))]
    (length,) = lengths
    if item.size and (isinstance(item, np.ndarray) or not length):
        for index in (int(item.min()), int(item.max())):
            if not -length <= index < length:
                raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
        at, axis = _ON_HOST, 0  # so that all such lines share their programs
    return [checked(as_array(item), length, axis, at)]


_ON_HOST = Location("<index>", 1)


def _users_line() -> Location:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("anysize.", "numpy.")):
        frame = frame.f_back
    return Location(
        frame.f_code.co_filename,
        frame.f_lineno,
        linecache.getline(frame.f_code.co_filename, frame.f_lineno).rstrip(),
    )


def _is_mask(index: Any) -> bool:
    return isinstance(index, az.Array | np.ndarray) and index.dtype == bool


def gathered(array: az.Array, index: Any) -> Any:
    """`array[index]`, where the index has an array."""
    if _is_mask(index) and index.shape == array.shape:
        return selected(array, as_array(index_array(index)))
    if _is_mask(index) and index.ndim > 1 and index.shape == array.shape[: index.ndim]:
        array, index = array.reshape(index.size, *array.shape[index.ndim :]), index.reshape(-1)
    if isinstance(index, az.Array) and index.dtype != bool and array.ndim:
        return take(array, index, 0)._as_result()
    view, indices, shape, place, _ = _selected(array, index)
    return _picked(view, indices, len(shape), place)._as_result()


def _picked(view: az.Array, indices: list[az.Array], rank: int, place: int) -> az.Array:
    """The indices are for the view's first axes. They broadcast to `rank` axes, which go at `place` among the rest."""
    rest = range(len(indices), view.ndim)
    picks = [each[(..., *[None] * (len(rest) - place))] for each in indices]
    picks += [
        along_axis(count(view.shape[axis]), k + rank * (k >= place), rank + len(rest))
        for k, axis in enumerate(rest)
    ]
    own = [0] if rank == len(indices) == 1 else [None] * rank
    result = rearranged(lambda x: elements_at(x, picks), view)
    return with_axes_of(view, result, [*rest[:place], *own, *rest[place:]], changed=[0])


def scatter(array: az.Array, index: Any, values: Any) -> None:
    """`array[index] = values`. Where an index is repeated, the last value stays."""
    if not array.writable:
        raise ValueError("assignment destination is read-only")
    is_masked = np.ma.isMaskedArray(values)
    values = as_array(
        values if is_masked or isinstance(values, az.Array) else np.asarray(values, array.dtype)
    )
    band, valid = array._mask_band, values.valid if values._declares_missing else True
    if array._declares_missing and values._declares_missing:
        values = marked(values, values.valid, array.dtype, array.nodata)
    if band is not None:
        # The index may be an expression of this mask, and must keep the value that it has now.
        index = tuple(_items(index, array.ndim)) if isinstance(index, tuple) else _items(index, array.ndim)[0]
        scatter(band, index, valid)
    values = converted(bare(values), array.dtype)
    if values.size == 1 and _is_mask(index) and index.shape == array.shape[: index.ndim]:
        mask = as_array(index_array(index))[(..., *[None] * (array.ndim - index.ndim))]
        overwrite(array, [where(mask, values.reshape(()), bare(array))])
        return
    view, lines, values_in_line, are_distinct = lined_up(bare(array), index, values)
    if values_in_line.size:
        _store_at(view, lines, values_in_line, are_distinct or values.size == 1)


def lined_up(
    array: az.Array, index: Any, values: az.Array
) -> tuple[az.Array, list[az.Array], az.Array, bool]:
    """`array[index] = values`, as `view[*lines] = values` with indices of one axis; and whether those all differ."""
    view, indices, shape, place, are_distinct = _selected(array, index)
    rest = view.shape[len(indices) :]
    wanted = (*rest[:place], *shape, *rest[place:])
    values = values[(*[0] * _spare_ones(values.shape, len(wanted)), ...)]
    spread = moveaxis(broadcast_to(values, wanted), range(place, place + len(shape)), range(len(shape)))
    lines = [broadcast_to(each, shape).ravel() for each in indices]
    return view, lines, spread.reshape(math.prod(shape), *rest), are_distinct


def _spare_ones(shape: tuple[int, ...], rank: int) -> int:
    spare = max(len(shape) - rank, 0)
    return spare if set(shape[:spare]) <= {1} else 0


def _store_at(target: az.Array, lines: list[az.Array], values: az.Array, is_unambiguous: bool) -> None:
    lengths = target.shape[: len(lines)]
    if target.ndim >= MAX_RANK:
        packed = target.copy().reshape(math.prod(lengths), -1)
        flat = sum(line * math.prod(lengths[k + 1 :]) for k, line in enumerate(lines))
        _store_at(packed, [flat], values.reshape(len(values), -1), is_unambiguous)  # type: ignore[list-item]
        target[...] = packed.reshape(target.shape)
        return
    last = None
    if not is_unambiguous:
        last = az.zeros(lengths, np.int32 if len(values) < 2**31 else np.int64)
        _note_last[len(values)](last, *lines)
    if target.dtype.kind == "c" or target.dtype.char == "e":  # each work item stores one word
        target, values = (
            each[..., np.newaxis].view(f"u{min(each.itemsize, 8)}") for each in (target, values)
        )
    _store[values.shape](target, values, last, *lines)


@az.kernel
def _note_last(last: Any, a: Any, b: Any = None, c: Any = None, d: Any = None) -> None:
    k = az.index()
    az.atomic_max(last, tuple(line[k] for line in (a, b, c, d) if line is not None), k + 1)


@az.kernel
def _store(target: Any, values: Any, last: Any, a: Any, b: Any = None, c: Any = None, d: Any = None) -> None:
    k, *rest = az.index()
    place = tuple(line[k] for line in (a, b, c, d) if line is not None)
    if last is None or last[place] == k + 1:
        target[(*place, *rest)] = values[az.index()]


def nonzero(x: Any, /) -> tuple[az.Array, ...]:
    x = as_array(x)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return unravel_index(flatnonzero(x), x.shape, is_checked=True)


def argwhere(a: Any, /) -> az.Array:
    x = as_array(a)
    return stack(nonzero(x), 1) if x.ndim else az.empty((int(bool(x)), 0), np.int64)


def unravel_index(
    indices: Any, shape: Any, order: str = "C", *, is_checked: bool = False
) -> tuple[az.Array, ...]:
    found, rest, lengths = [], as_array(indices).astype(np.int64, casting="same_kind"), checked_shape(shape)
    if not is_checked and ((rest < 0) | (rest >= math.prod(lengths))).any():
        raise ValueError(f"an index is out of bounds for an array with size {math.prod(lengths)}")
    if order == "F":
        return unravel_index(rest, lengths[::-1], is_checked=True)[::-1]
    for length in reversed(lengths[1:]):
        found.append(rest % max(length, 1))
        rest = rest // max(length, 1)
    return (rest, *reversed(found))[: len(lengths)]


def ravel_multi_index(multi_index: Any, dims: Any, /, mode: str = "raise", order: str = "C") -> az.Array:
    pairs = list(zip(map(as_array, multi_index), checked_shape(dims), strict=True))
    if mode == "raise" and any(((index < 0) | (index >= length)).any() for index, length in pairs):
        raise ValueError("invalid entry in coordinates array")
    flat: Any = 0
    for index, length in pairs[::-1] if order == "F" else pairs:
        flat = flat * length + limited(index, length, mode)
    return flat


def ix_(*lines: Any) -> tuple[az.Array, ...]:
    given = [as_array(index_array(each)) for each in lines]
    if any(each.ndim != 1 for each in given):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(
        along_axis(flatnonzero(x) if x.dtype == bool else x, k, len(given)) for k, x in enumerate(given)
    )


def limited(indices: Any, length: int, mode: str, axis: int = 0) -> az.Array:
    """Indices from 0 up to the length, by one of the modes of `take`."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = index_array(indices)
    if mode == "raise" or not length:
        whole = indices.astype(np.intp) if indices.dtype == bool else indices
        return _positions(whole, (length,), axis, _users_line())[0]
    wide = converted(as_array(indices), np.int64)
    return wide % length if mode == "wrap" else wide.clip(0, length - 1)


def take(x: Any, indices: Any, /, axis: int | None = None, *, mode: str = "raise") -> az.Array:
    x = as_array(x).ravel() if axis is None else as_array(x)
    axis = normalize_axis_index(axis or 0, x.ndim)
    is_described = isinstance(indices, az.Array) and indices._shown
    chosen = limited(indices.filled(0) if is_described else indices, x.shape[axis], mode, axis)
    result = _picked(moveaxis(x, axis, 0), [chosen], chosen.ndim, axis)
    if not is_described:
        return result
    # A table is looked up: the result lies where the indices do, and is missing where they are.
    if indices._declares_missing:
        is_valid = bare(indices.valid)[(..., *[None] * (x.ndim - 1 - axis))]
        result = with_missing(bare(result), is_valid & bare(result.valid), ())
    return with_axes_of(indices, result, [*[None] * axis, *range(chosen.ndim), *[None] * (x.ndim - 1 - axis)])


def compress(condition: Any, a: Any, /, axis: int | None = None) -> az.Array:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis)


def choose(a: Any, choices: Any, /, mode: str = "raise") -> az.Array:
    options, index = [as_operand(each) for each in choices], as_array(a)
    if mode == "raise" and ((index < 0) | (index >= len(options))).any():
        raise ValueError("invalid entry in choice array")
    index, result = limited(index, len(options), mode), options[0]
    for number, option in enumerate(options):
        result = where(index == number, option, result)
    return result


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> az.Array:
    x = as_array(x).ravel() if axis is None else as_array(x)
    axis, indices = normalize_axis_index(axis or 0, x.ndim), index_array(indices)
    if indices.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    (chosen,) = _positions(indices, x.shape[axis : axis + 1], axis, _users_line())
    picks = [chosen if k == axis else along_axis(count(n), k, x.ndim) for k, n in enumerate(x.shape)]
    return rearranged(lambda x: elements_at(x, picks), x)


def at_positions(x: az.Array, positions: dict[int, az.Array]) -> az.Array:
    """Along each of these axes, the elements at a line of positions that are in range."""
    picks = [
        along_axis(positions[k] if k in positions else count(n), k, x.ndim) for k, n in enumerate(x.shape)
    ]
    return rearranged(lambda x: elements_at(x, picks), x)
