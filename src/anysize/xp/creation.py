"""New arrays. All but `empty` are expressions, which take no memory until they are stored."""

import math
import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec

import numpy as np

import anysize.public as az
from anysize.array.creation import checked_shape
from anysize.expression import elementwise
from anysize.expression.elementwise import apply, as_array, as_operand, converted, copied, count, where
from anysize.runtime.gpu_arrays import is_on_gpu
from anysize.xp.info import result_type
from anysize.xp.manipulation import (
    along_axis,
    broadcast_arrays,
    broadcast_to,
    diagonal,
    moveaxis,
    with_axes_of,
)

P = ParamSpec("P")


def on_device(create: Callable[P, az.Array]) -> Callable[P, az.Array]:
    """It puts the result on the `device=`, if one is given."""

    @wraps(create)
    def placed(*args: P.args, **kwargs: P.kwargs) -> az.Array:
        array, device = create(*args, **kwargs), kwargs.get("device")
        return array.to_device(device) if isinstance(device, az.Device) else array

    return placed


@on_device
def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> az.Array:
    if not isinstance(obj, az.Array):
        array = (
            as_array(obj)
            if copy is None and np.ma.isMaskedArray(obj)
            else az.asarray(obj, dtype, copy=copy is not False)
        )
        return converted(array, dtype or array.dtype)
    if copy is False and dtype not in (None, obj.dtype):
        raise ValueError(f"an array of {obj.dtype} cannot become one of {np.dtype(dtype)} without a copy")
    return obj.astype(obj.dtype if dtype is None else dtype, copy=bool(copy))


@on_device
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> az.Array:
    if isinstance(x, az.Array):
        return asarray(x, copy=copy)
    if copy is not False and is_on_gpu(x):
        return az.asarray(x)
    return az.asarray(np.from_dlpack(x), copy=copy is not False)


@on_device
def empty(shape: Any, dtype: Any = None, *, device: Any = None) -> az.Array:
    return az.empty(shape, float if dtype is None else dtype)


@on_device
def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> az.Array:
    return full(shape, 0, float if dtype is None else dtype)


@on_device
def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> az.Array:
    return full(shape, 1, float if dtype is None else dtype)


@on_device
def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> az.Array:
    if isinstance(fill_value, az.Array) or np.ndim(fill_value):
        spread = broadcast_to(fill_value, checked_shape(shape))
        return spread.astype(spread.dtype if dtype is None else dtype)
    return elementwise.full(checked_shape(shape), fill_value, dtype)


def _like(make: Callable[..., az.Array], x: Any, dtype: Any, shape: Any) -> az.Array:
    """On the same grid, it has the same axes and place."""
    x = x if hasattr(x, "dtype") else np.asarray(x)
    array = make(x.shape if shape is None else shape, dtype=x.dtype if dtype is None else dtype)
    return with_axes_of(x, array) if isinstance(x, az.Array) and x.shape == array.shape else array


@on_device
def empty_like(
    x: Any, /, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> az.Array:
    return _like(empty, x, dtype, shape)


@on_device
def zeros_like(
    x: Any, /, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> az.Array:
    return _like(zeros, x, dtype, shape)


@on_device
def ones_like(
    x: Any, /, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> az.Array:
    return _like(ones, x, dtype, shape)


@on_device
def full_like(
    x: Any, /, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> az.Array:
    return _like(partial(full, fill_value=fill_value), x, dtype, shape)


@on_device
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> az.Array:
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = (each.item() if hasattr(each, "item") else each for each in (start, stop, step))
    are_whole = all(isinstance(each, int) for each in (start, stop, step))
    dtype = np.dtype((int if are_whole else float) if dtype is None else dtype)
    length = max(-((start - stop) // step) if are_whole else math.ceil((stop - start) / step), 0)
    # As in NumPy, the first two elements are rounded to the type, and the others follow from those.
    first, second = (dtype.type(each if k < length else 0) for k, each in enumerate((start, start + step)))
    with np.errstate(all="ignore"):
        return first + converted(count(length), dtype) * (second - first if length > 1 else dtype.type(0))


@on_device
def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    ends = [as_operand(each) for each in (start, stop)]
    first, last = (copied(each, result_type(*ends, 1.0)) for each in ends)
    gap, steps = last - first, max(num - endpoint, 1)
    places, step = along_axis(count(num), 0, gap.ndim + 1), gap / steps
    factors = converted(places, gap.dtype)
    points = where(step == 0, factors / steps * gap, factors * step) + first  # a tiny step may round to zero
    points = moveaxis(where(places == steps, last, points) if endpoint else points, 0, axis)
    is_whole = dtype is not None and np.dtype(dtype).kind in "iu"
    points = converted(apply(np.floor, points) if is_whole else points, dtype or points.dtype)
    return (points, step if num > endpoint else step * np.nan) if retstep else points


def logspace(
    start: Any, stop: Any, /, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    points = base ** linspace(start, stop, num, endpoint)
    return converted(points, dtype or points.dtype)


def _above_diagonal(rows: int, columns: int) -> Any:
    """How many places each element lies to the right of the diagonal."""
    return count(columns) - count(rows)[:, np.newaxis]


@on_device
def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: Any = None
) -> az.Array:
    shape = checked_shape((n_rows, n_rows if n_cols is None else n_cols))
    return (_above_diagonal(*shape) == k).astype(float if dtype is None else dtype)


def tril(x: Any, /, k: int = 0) -> az.Array:
    x = as_array(x)
    return where(_above_diagonal(*(x.shape * 2)[-2:]) <= k, x, x.dtype.type(0))


def triu(x: Any, /, k: int = 0) -> az.Array:
    x = as_array(x)
    return where(_above_diagonal(*(x.shape * 2)[-2:]) >= k, x, x.dtype.type(0))


def diag(v: Any, /, k: int = 0) -> az.Array:
    x = as_array(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    side = len(x) + abs(k)
    line = np.pad(x, (0, abs(k)))
    return where(_above_diagonal(side, side) == k, line[:, np.newaxis] if k > 0 else line, x.dtype.type(0))


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[az.Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    lines = [
        along_axis(as_array(each).ravel(), axis, len(axes)) for each, axis in zip(arrays, axes, strict=True)
    ]
    return tuple(
        each.astype(each.dtype, copy=copy) for each in (lines if sparse else broadcast_arrays(*lines))
    )
