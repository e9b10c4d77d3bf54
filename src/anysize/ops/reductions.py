"""`sum`, `min` and `max` along any axes. Each pass leaves one value for each block of one axis."""

import builtins
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anysize.opkit import REDUCED, hardware, op
from anysize.opkit.arrays import (
    Allocator,
    broadcast,
    is_array,
    is_streamed,
    laid_out_like,
    new_result,
    new_working,
    read_once,
    scalar_or_array,
    with_views,
)
from anysize.opkit.assignment import converted, fill, kernel_dtype, operand, unchunked
from anysize.opkit.batches import NO_AXES, Across, Run, along, blocks, longest_of, runs
from anysize.opkit.marks import check_can_mark, marked, store_result
from anysize.opkit.missing import PLAIN, Incomplete, marking_of, mask_of, values_of, with_values
from anysize.opkit.numpy_arguments import checked_out, summed_dtype, viewable
from anysize.opkit.taped import repeatable
from anysize.ops.block_reduction import ALL_VALUES, Terms, reduce_blocks
from anysize.reduction_order import BLOCK, LEAST_ROWS, neutral, width_of

Axes = int | tuple[int, ...] | None

# Where the order does not matter, one work item takes this many elements in less time than another launch would.
_FEW = 2**12
UNSET: Any = np._NoValue

_reduction = op("a", result=REDUCED, missing="handled", on_dask="anysize.ops.chunked.blocks:reduced")


@_reduction
def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Any:
    """Add up elements, as `numpy.sum` does.

    Floats are added as a tree along every axis, so the error grows only with the logarithm of the size.
    Missing elements are passed over.

    Parameters
    ----------
    a : array
        An array of any kind, size and number of axes.
    axis : int, str or a tuple of them, optional
        The axes to reduce, by number or by name. By default they all are.
    dtype : dtype, optional
        The type in which to add. As in NumPy, small integers are widened by default.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`.
    keepdims : bool
        Whether the reduced axes stay, with a length of 1.
    initial : number, optional
        The value that each sum starts from.
    where : array of bool, optional
        The elements that take part. It broadcasts against `a`.

    Returns
    -------
    array or scalar
        `out` if it is given, and otherwise a new array, or a scalar if no axis is left.

    Examples
    --------
    >>> ops.sum(np.array([[1, 2], [3, 4]]), axis=0)
    array([4, 6])
    """
    return _reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


@_reduction
def min(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Any:
    """Find the least element, as `numpy.min` does.

    A NaN wins. Missing elements are passed over.

    Parameters
    ----------
    a : array
        An array of any kind, size and number of axes.
    axis : int, str or a tuple of them, optional
        The axes to reduce, by number or by name. By default they all are.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`.
    keepdims : bool
        Whether the reduced axes stay, with a length of 1.
    initial : number, optional
        One more value for each result. It is needed with `where`, and for an empty array.
    where : array of bool, optional
        The elements that take part. It broadcasts against `a`.

    Returns
    -------
    array or scalar
        `out` if it is given, and otherwise a new array, or a scalar if no axis is left.

    Examples
    --------
    >>> ops.min(np.array([[1, 2], [3, 4]]), axis=1)
    array([1, 3])
    """
    return _reduce(np.minimum, a, axis, None, out, keepdims, initial, where)


@_reduction
def max(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Any:
    """Find the greatest element, as `numpy.max` does.

    A NaN wins. Missing elements are passed over.

    Parameters
    ----------
    a : array
        An array of any kind, size and number of axes.
    axis : int, str or a tuple of them, optional
        The axes to reduce, by number or by name. By default they all are.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`.
    keepdims : bool
        Whether the reduced axes stay, with a length of 1.
    initial : number, optional
        One more value for each result. It is needed with `where`, and for an empty array.
    where : array of bool, optional
        The elements that take part. It broadcasts against `a`.

    Returns
    -------
    array or scalar
        `out` if it is given, and otherwise a new array, or a scalar if no axis is left.

    Examples
    --------
    >>> ops.max(np.array([[1, 2], [3, 4]]), axis=1)
    array([2, 4])
    """
    return _reduce(np.maximum, a, axis, None, out, keepdims, initial, where)


def _reduce(ufunc: np.ufunc, a: Any, axis: Axes, dtype: Any, out: Any, *options: Any) -> Any:
    result = reduced(a, ufunc, axis, dtype, out, *options)
    return scalar_or_array(result) if out is None and not isinstance(a, Incomplete) else result


@repeatable
def reduced(
    a: Any, ufunc: np.ufunc, axis: Axes, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    array = read_once(viewable(a))
    dtype = summed_dtype(array, dtype, values_of(out)) if ufunc is np.add else array.dtype
    held, dtype = kernel_dtype(dtype), dtype.newbyteorder("=")
    masks = _mask(where, array.shape)
    # One element stands for the array, so that NumPy itself judges the axes, `initial` and an empty input.
    stand_in = np.zeros([builtins.min(length, 1) for length in array.shape], dtype)
    options = {} if initial is UNSET else {"initial": initial}
    ufunc.reduce(stand_in, axis, keepdims=keepdims, where=np.True_ if masks else True, **options)
    axes = (
        tuple(range(array.ndim)) if axis is None or not array.ndim else normalize_axis_tuple(axis, array.ndim)
    )
    kept = [k for k in range(array.ndim) if k not in axes]
    shape = tuple(array.shape[k] if k in kept else 1 for k in (range(array.ndim) if keepdims else kept))
    checked_out(values_of(out), shape)
    values = with_values(array, operand(values_of(array), dtype))
    given = [each for each in (values_of(values), mask_of(values), *masks) if each is not None]
    inputs = [each.transpose(*kept, *axes) if each.ndim else each for each in given]
    marking, missing = marking_of(values), None
    if marking is not PLAIN and (initial is UNSET or initial is None):
        gaps = Terms(marking, are_gaps=True)
        missing = _folded(np.minimum, inputs, len(kept), np.True_, gaps, new_working).reshape(shape)
        check_can_mark(out, Incomplete(missing, mask=missing, is_inverted=True))
    start, allocate = held.type(_start(ufunc, dtype, initial)), new_result if out is None else new_working
    result = _folded(ufunc, inputs, len(kept), start, Terms(marking), allocate).reshape(shape)
    if out is not None:
        store_result(values_of(out), result)
        return marked(values_of(out), missing, array, out)
    result = result if held == dtype else converted(result, dtype)
    return marked(result, missing, array, None) if isinstance(array, Incomplete) else result


def _mask(where: Any, shape: tuple[int, ...]) -> list[Any]:
    if where is True:
        return []
    if is_array(where) and where.dtype != bool:
        raise TypeError(
            f"Cannot cast array data from {where.dtype!r} to dtype('bool'): where must hold bools"
        )
    return [broadcast(with_views(where) if is_array(where) else np.asarray(where, bool), shape)]


def _start(ufunc: np.ufunc, dtype: np.dtype, initial: Any) -> Any:
    if initial is not UNSET and initial is not None:
        return ufunc.reduce(np.empty(0, dtype), dtype=dtype.type, initial=initial)
    return 0 if ufunc is np.add and initial is UNSET else neutral(ufunc, kernel_dtype(dtype))


def _folded(
    ufunc: np.ufunc, inputs: list[Any], kept: int, start: Any, terms: Terms, allocate: Allocator
) -> Any:
    """Reduce the axes after the first `kept`, in the type of `start`. `inputs` are as for `reduce_blocks`."""
    result = allocate(inputs[0], inputs[0].shape[:kept], start.dtype)
    if not inputs[0].size:
        fill(result, start)
        return result
    across: Across = "one chunk"
    if ufunc in (np.add, np.multiply) and start.dtype.kind in "fc":  # the order must not follow the chunks
        across, folded = "any chunks", range(kept, inputs[0].ndim)
        if (
            any(map(is_streamed, inputs))
            and len(runs(inputs, longest_of(runs(inputs, folded, across)).axes)) > 1
        ):
            inputs = list(map(unchunked, inputs))
    inputs = _longest_run_last(inputs, kept, across)
    is_few = across == "one chunk" and inputs[0].size <= _FEW and hardware.has_room_for(inputs[0].nbytes)
    longest = _FEW if is_few else BLOCK
    while inputs[0].ndim > kept + 1 or inputs[0].shape[-1] > longest:
        inputs, terms = (
            _longest_run_last([_partial_results(ufunc, inputs, result.dtype, terms)], kept, across),
            ALL_VALUES,
        )
    reduce_blocks(ufunc, result, inputs, start, terms)
    return result


def _longest_run_last(inputs: list[Any], kept: int, across: Across) -> list[Any]:
    """Merge the axes after the first `kept`. Taking the longest first leaves the fewest partial results."""
    first = inputs[0]
    folded = sorted(runs(inputs, range(kept, first.ndim), across), key=lambda run: run.length)
    leading = [Run((axis,), first.shape[axis]) for axis in range(kept)]
    return along(inputs, leading + (folded or [NO_AXES]), first.ndim)


def _partial_results(ufunc: np.ufunc, inputs: list[Any], dtype: np.dtype, terms: Terms) -> Any:
    others, pieces = inputs[0].shape[:-1], list(_in_blocks(inputs))
    counts = [math.prod(piece[0].shape[len(others) : -1]) for piece in pieces]
    partials, done = laid_out_like(new_working, inputs[0], (*others, builtins.sum(counts)), dtype), 0
    for piece, count in zip(pieces, counts, strict=True):
        target = partials[..., done : done + count].reshape(piece[0].shape[:-1])
        reduce_blocks(ufunc, target, piece, neutral(ufunc, dtype), terms)
        done += count
    return partials


def _in_blocks(inputs: Sequence[Any]) -> Iterator[list[Any]]:
    """Views whose last axis is a block. The axes just before it, one or two, number the blocks."""
    is_along_memory = abs(inputs[0].strides[-1]) == inputs[0].itemsize
    width = width_of(inputs[0].shape[-1]) * is_along_memory
    for _, rows in blocks(inputs, width or BLOCK):
        if width and rows[0].shape[-2] >= LEAST_ROWS:
            for _, columns in blocks([np.moveaxis(each, -2, -1) for each in rows], BLOCK):
                yield [np.moveaxis(each, -3, -2) for each in columns]
        else:
            yield rows
