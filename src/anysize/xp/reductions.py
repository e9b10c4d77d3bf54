"""Reductions and scans. Each takes its operand's expression into its own kernel, and passes over missing elements."""

import builtins
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import anysize.public as az
from anysize import ops
from anysize.expression.elementwise import (
    apply,
    as_array,
    bare,
    checked_dtype,
    converted,
    count,
    full,
    valid_of,
    with_missing,
)
from anysize.expression.elementwise import where as chosen
from anysize.expression.folds import Reduction
from anysize.expression.reducing import reduction
from anysize.expression.remote import result_of
from anysize.opkit.arrays import read_once
from anysize.opkit.axis_names import numbers_of
from anysize.ops.block_reduction import combiner
from anysize.ops.reductions import UNSET, reduced
from anysize.reduction_order import neutral
from anysize.xp.elementwise import imag, real
from anysize.xp.indexing import at_positions
from anysize.xp.manipulation import along_axis, broadcast_to, concat, moveaxis

_BLOCK = 256


def axes_of(x: az.Array, axis: Any) -> tuple[int, ...]:
    is_all = axis is None or (not x.ndim and axis in (0, -1))
    return tuple(range(x.ndim)) if is_all else normalize_axis_tuple(numbers_of(x, axis), x.ndim)


def _counted(x: az.Array, where: Any) -> az.Array | None:
    """Which elements take part, or None for all."""
    valid = valid_of(x) if x._shown else None
    if where is True:
        return valid
    mask = broadcast_to(bare(as_array(where)), x.shape)
    return mask if valid is None else mask & valid


def reduce(
    ufunc: np.ufunc,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = True,
) -> az.Array:
    """`ufunc` is add, multiply, minimum or maximum."""
    x = as_array(x)
    axes, counted, values = axes_of(x, axis), _counted(x, where), bare(x)
    if ufunc is np.multiply or (ufunc is np.add and dtype is not None):
        values = converted(values, dtype := np.dtype(dtype or _sum_dtype(x.dtype)))
    if counted is not None:
        if ufunc in (np.minimum, np.maximum) and where is not True and initial is UNSET:
            raise ValueError(
                f"reduction operation '{ufunc.__name__}' has no identity, so to use `where` give `initial`"
            )
        values = chosen(counted, values, neutral(ufunc, values.dtype))
    own = _sum_dtype(values.dtype) if ufunc is np.add and dtype is None else values.dtype
    starts_empty = initial is UNSET or (type(initial) in (bool, int) and initial == neutral(ufunc, own))
    if starts_empty and axes and x.size:
        operand = values if values._is_resident or values._is_pending else values.astype(x.dtype)
        result = reduction(Reduction(ufunc, tuple(sorted(axes)), _by_op), operand, checked_dtype(own))
        result = (
            result[(*(None if k in axes else slice(None) for k in range(x.ndim)), ...)]
            if keepdims
            else result
        )
    else:
        result = result_of(
            lambda x: reduced(x, ufunc, axes, dtype, None, keepdims, initial, True), _on_device(values)
        )
    if not x._shown:
        return result
    # A mean needs this count too, and shares its pass.
    has_any = sum(counted, axes, keepdims=keepdims) > 0 if x._declares_missing and initial is UNSET else None
    return on_axes_left(x, axes, result, has_any)


@cache
def _sum_dtype(dtype: np.dtype) -> np.dtype:
    return np.add.reduce(np.zeros(1, dtype)).dtype


def on_axes_left(x: az.Array, axes: tuple[int, ...], result: az.Array, valid: Any = None) -> az.Array:
    """The result of a reduction of `x`, with the names, spacing and place of the axes that it keeps."""
    index = ((slice(1) if result.ndim == x.ndim else 0) if k in axes else slice(None) for k in range(x.ndim))
    return with_missing(result, valid, [x[(*index, ...)]] if x._shown and x.size else [])


def _by_op(x: az.Array, ufunc: np.ufunc, axes: tuple[int, ...], dtype: np.dtype, keeps: bool) -> az.Array:
    added = dtype if ufunc is np.add else None
    return result_of(lambda x: reduced(read_once(x, keeps), ufunc, axes, added, None, False, UNSET, True), x)


def _on_device(x: az.Array) -> az.Array:
    """A resident array, or an expression. An op on either gives a resident array."""
    return x if x._is_resident else read_once(x if x._is_pending else x.astype(x.dtype))


def sum(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = True,
) -> az.Array:
    return reduce(np.add, x, axis, dtype, keepdims, initial, where)


def prod(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = True,
) -> az.Array:
    return reduce(np.multiply, x, axis, dtype, keepdims, initial, where)


def min(
    x: Any, /, axis: Any = None, *, keepdims: bool = False, initial: Any = UNSET, where: Any = True
) -> az.Array:
    return reduce(np.minimum, x, axis, None, keepdims, initial, where)


def max(
    x: Any, /, axis: Any = None, *, keepdims: bool = False, initial: Any = UNSET, where: Any = True
) -> az.Array:
    return reduce(np.maximum, x, axis, None, keepdims, initial, where)


def all(x: Any, /, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> az.Array:
    return reduce(np.minimum, converted(as_array(x), bool), axis, None, keepdims, True, where)


def any(x: Any, /, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> az.Array:
    return reduce(np.maximum, converted(as_array(x), bool), axis, None, keepdims, False, where)


def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> az.Array:
    return sum(converted(as_array(x), bool), axis, keepdims=keepdims, initial=0)


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> az.Array:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def count_of(x: az.Array, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many elements take part in each result."""
    counted, axes = _counted(x, where), axes_of(x, axis)
    return math.prod(x.shape[k] for k in axes) if counted is None else sum(counted, axes, keepdims=keepdims)


def _per(total: az.Array, counts: Any) -> az.Array:
    return total / (
        converted(counts, np.finfo(total.dtype).dtype) if isinstance(counts, az.Array) else float(counts)
    )


def _mean_dtypes(x: az.Array, dtype: Any) -> tuple[np.dtype, np.dtype]:
    """That of the result, and the one to add in."""
    result = np.dtype(dtype or (x.dtype if x.dtype.kind in "fc" else float))
    return result, np.promote_types(result, np.float32)


def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> az.Array:
    x = as_array(x)
    result, wide = _mean_dtypes(x, dtype)
    # Small integers add up exactly, in any order.
    is_exact = dtype is None and x.dtype.kind in "biu" and x.itemsize <= 2
    total = sum(x, axis, None if is_exact else wide, keepdims=keepdims, where=where)
    return converted(_per(converted(total, wide), count_of(x, axis, keepdims, where)), result)


_mean = mean


def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: float = 0.0,
    mean: Any = None,
) -> az.Array:
    x = as_array(x)
    result, wide = _mean_dtypes(x, dtype)
    if mean is None:  # asked for as the user would, so that the two share a pass
        mean = _mean(x, axis, dtype if result == wide else wide, keepdims=True, where=where)
    gaps = x - bare(mean)
    squares = real(gaps) ** 2 + imag(gaps) ** 2 if x.dtype.kind == "c" else gaps**2
    # Only what was missing in `x` is left out, and not a NaN that an infinity has led to.
    counted = _counted(x, where)
    total = sum(
        bare(squares), axes_of(x, axis), keepdims=keepdims, where=True if counted is None else counted
    )
    free = count_of(x, axis, keepdims, where) - (ddof or correction)
    variance = converted(
        _per(total, np.maximum(free, 0)), np.finfo(result).dtype if result.kind in "fc" else result
    )
    return on_axes_left(x, axes_of(x, axis), variance, free > 0 if x._declares_missing else None)


def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: float = 0.0,
    mean: Any = None,
) -> az.Array:
    return apply(
        np.sqrt, var(x, axis, dtype, ddof=ddof or correction, keepdims=keepdims, where=where, mean=mean)
    )


def _position_of(ufunc: np.ufunc, x: Any, axis: Any, keepdims: bool, where: Any = True) -> az.Array:
    """The first place that has the extreme value, or NaN. It takes one pass for that value, and one for the place."""
    x = as_array(x)
    axes, counted, values = axes_of(x, axis), _counted(x, where), bare(x)
    if (size := math.prod(x.shape[k] for k in axes)) == 0:
        raise ValueError(f"attempt to get arg{ufunc.__name__[:3]} of an empty sequence")
    options = {} if counted is None else {"where": counted, "initial": neutral(ufunc, values.dtype)}
    is_best = (values == reduce(ufunc, values, axes, keepdims=True, **options)) | (values != values)
    places: Any = full((), 0, np.int64)
    for k in axes:
        places = places * x.shape[k] + along_axis(count(x.shape[k]), k, x.ndim)
    places = converted(places, np.int32 if size < 2**31 else np.int64)
    first = min(
        chosen(is_best if counted is None else is_best & counted, places, size), axes, keepdims=keepdims
    )
    return on_axes_left(x, axes, converted(first if counted is None else first % size, np.int64))


def argmin(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> az.Array:
    return _position_of(np.minimum, x, axis, keepdims)


def argmax(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> az.Array:
    return _position_of(np.maximum, x, axis, keepdims)


def without_nan(function: Callable[..., az.Array], empty: float | None = None) -> Callable[..., az.Array]:
    """NumPy's `nan` form of a function: NaN counts as missing, or as the value `empty`."""

    def nan_form(a: Any, /, *args: Any, **kwargs: Any) -> az.Array:
        x = as_array(a)
        if x.dtype.kind not in "fc":
            return function(x, *args, **kwargs)
        if x._declares_missing:
            x = with_missing(bare(x), valid_of(x), [x])
        if function in (argmin, argmax) and any(all(bare(x) != bare(x), *args, **kwargs)):
            raise ValueError("All-NaN slice encountered")
        if empty is not None:
            return function(
                with_missing(chosen(bare(x) != bare(x), empty, bare(x)), None, [x] if x._shown else []),
                *args,
                **kwargs,
            )
        result = function(bare(x)._described(x._metadata.with_nodata(np.nan)), *args, **kwargs)
        return result if x._declares_missing else bare(result)

    return nan_form


def accumulate(
    ufunc: np.ufunc, x: Any, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> az.Array:
    x = as_array(x).ravel() if axis is None else as_array(x)
    axis = normalize_axis_index(numbers_of(x, axis or 0), x.ndim)
    dtype = np.dtype(dtype or ufunc.reduce(np.zeros(1, x.dtype)).dtype)
    counted, values = (
        _counted(x, True),
        converted(bare(x), dtype) if ufunc is not np.add or x.dtype.kind == "c" else bare(x),
    )
    values = values if counted is None else chosen(counted, values, neutral(ufunc, values.dtype))
    if ufunc is np.add:
        result = ops.cumsum(_on_device(values), axis, dtype)
    else:
        lines = moveaxis(converted(values, np.float32) if dtype.char == "e" else values, axis, -1)
        scanned = _scanned(ufunc, lines.reshape(math.prod(lines.shape[:-1]), lines.shape[-1]))
        result = converted(moveaxis(scanned.reshape(lines.shape), -1, axis), dtype)
    result = with_missing(result, counted, [x]) if x._shown else result
    if not include_initial:
        return result
    return concat([full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), ufunc.identity, dtype), result], axis)


def _scanned(ufunc: np.ufunc, lines: az.Array) -> az.Array:
    """Each block is scanned by itself, and then takes in the scan of the blocks' last values."""
    (rows, length), within = lines.shape, az.empty(lines.shape, lines.dtype)
    _block_scanner(ufunc, lines.dtype)[rows, -(-length // _BLOCK)](lines, within)
    if length <= _BLOCK or not rows:
        return within
    before = _scanned(ufunc, within[:, _BLOCK - 1 :: _BLOCK])
    later = within[:, _BLOCK:]
    ufunc(at_positions(before, {1: count(length - _BLOCK) // _BLOCK}), later, out=later)
    return within


@cache
def _block_scanner(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    combine = combiner(ufunc, dtype.kind)

    @az.kernel
    def scan_blocks(lines: Any, within: Any) -> None:
        row, block = az.index()
        within[row, block * _BLOCK] = running = lines[row, block * _BLOCK]
        for k in range(block * _BLOCK + 1, builtins.min(block * _BLOCK + _BLOCK, lines.shape[1])):
            within[row, k] = running = combine(running, lines[row, k])

    return scan_blocks


def cumulative_sum(
    x: Any, /, axis: Any = None, dtype: Any = None, *, include_initial: bool = False
) -> az.Array:
    return accumulate(np.add, x, axis, dtype, include_initial)


def cumulative_prod(
    x: Any, /, axis: Any = None, dtype: Any = None, *, include_initial: bool = False
) -> az.Array:
    return accumulate(np.multiply, x, axis, dtype, include_initial)
