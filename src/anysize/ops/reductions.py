"""`sum`, `min` and `max` along any axes. Each pass leaves one value for each block of one axis."""

import builtins
import cmath
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import anysize as az
from anysize.ops.batches import Run, along, batches, blocks, runs
from anysize.ops.numpy_arguments import check_out, deliver, kernel_dtype, operand, plain_array, summed_dtype

Axes = int | tuple[int, ...] | None

# It is the same under any limits, since it decides the order of the additions.
_BLOCK = 256
# Independent running values in a block: they fill a vector, and each takes few roundings.
_LANES = 8
_UNSET: Any = np._NoValue


def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Any:
    """`numpy.sum`. Floats are added as a tree along every axis, so the error grows with the size's logarithm."""
    array = plain_array(a)
    return _reduce(np.add, array, axis, summed_dtype(array, dtype, out), out, keepdims, initial, where)


def min(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Any:
    """`numpy.min`: a NaN wins."""
    array = plain_array(a)
    return _reduce(np.minimum, array, axis, array.dtype, out, keepdims, initial, where)


def max(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Any:
    """`numpy.max`: a NaN wins."""
    array = plain_array(a)
    return _reduce(np.maximum, array, axis, array.dtype, out, keepdims, initial, where)


def _reduce(
    ufunc: np.ufunc,
    array: np.ndarray,
    axis: Axes,
    dtype: np.dtype,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Any:
    held, dtype = kernel_dtype(dtype), dtype.newbyteorder("=")
    masks = _mask(where, array.shape)
    # One element stands for the array, so that NumPy itself judges the axes, `initial` and an empty input.
    stand_in = np.zeros([builtins.min(length, 1) for length in array.shape], dtype)
    options = {} if initial is _UNSET else {"initial": initial}
    ufunc.reduce(stand_in, axis, keepdims=keepdims, where=np.True_ if masks else True, **options)
    axes = (
        tuple(range(array.ndim)) if axis is None or not array.ndim else normalize_axis_tuple(axis, array.ndim)
    )
    kept = [k for k in range(array.ndim) if k not in axes]
    shape = tuple(array.shape[k] if k in kept else 1 for k in (range(array.ndim) if keepdims else kept))
    check_out(out, shape)
    inputs = [operand(array, dtype), *masks]
    result = np.full([array.shape[k] for k in kept], _start(ufunc, dtype, initial), held)
    if array.size:
        _fold(ufunc, inputs, kept, axes, result)
    delivered = deliver(result.reshape(shape), dtype, out)
    return delivered[()] if out is None else delivered


def _mask(where: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    if where is True:
        return []
    mask = (
        where.astype(bool, casting="safe", copy=False) if isinstance(where, np.ndarray) else np.bool_(where)
    )
    return [np.broadcast_to(mask, shape)]


def _start(ufunc: np.ufunc, dtype: np.dtype, initial: Any) -> Any:
    if initial is not _UNSET and initial is not None:
        return ufunc.reduce(np.empty(0, dtype), dtype=dtype.type, initial=initial)
    return 0 if ufunc is np.add and initial is _UNSET else _neutral(ufunc, kernel_dtype(dtype))


def _neutral(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    if ufunc is np.add:
        return dtype.type(-np.zeros((), dtype) if dtype.kind in "fc" else 0)
    if dtype.kind in "fc":
        high = complex(math.inf, math.inf) if dtype.kind == "c" else math.inf
        return dtype.type(high if ufunc is np.minimum else -high)
    low, high = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(high if ufunc is np.minimum else low)


def _fold(
    ufunc: np.ufunc, inputs: list[np.ndarray], kept: Sequence[int], axes: Sequence[int], result: np.ndarray
) -> None:
    """Combine `result` with the values along `axes`. `inputs` is the values, and perhaps their mask."""
    inputs = [array.transpose(*kept, *axes) for array in inputs]
    dtype = result.dtype
    kernel, neutral = _block_kernel(ufunc, dtype), _neutral(ufunc, dtype)
    while True:
        inputs = _longest_run_last(inputs, len(kept))
        *others, length = inputs[0].shape
        is_last = len(others) == len(kept) and length <= _BLOCK
        shape = (*others, -(-length // _BLOCK))
        partials = (
            result[..., np.newaxis] if is_last else np.full_like(inputs[0], neutral, dtype, shape=shape)
        )
        for *batch, target in batches((*inputs, partials), len(others), rank=2):
            for numbers, sources in blocks(batch, _BLOCK):
                kernel[sources[0].shape[:-1]](target[..., numbers], *sources)
        if is_last:
            return
        inputs = [partials]


def _longest_run_last(inputs: list[np.ndarray], kept: int) -> list[np.ndarray]:
    """Merge the axes after the first `kept`. Taking the longest first leaves the fewest partial results."""
    first = inputs[0]
    reduced = sorted(runs(inputs, range(kept, first.ndim)), key=lambda run: run.length)
    leading = [Run(first.shape[k], tuple(array.strides[k] for array in inputs)) for k in range(kept)]
    return along(inputs, leading + (reduced or [Run(1, (0,) * len(inputs))]))


def _combiner(ufunc: np.ufunc, kind: str) -> Callable[[Any, Any], Any]:
    def add(a: Any, b: Any) -> Any:
        return a | b if kind == "b" else a + b

    def is_before(a: Any, b: Any) -> Any:
        if kind == "c":
            return a.real < b.real or (a.real == b.real and a.imag < b.imag)
        return a < b

    is_min = ufunc is np.minimum

    def extreme(a: Any, b: Any) -> Any:
        wins = is_before(b, a) if is_min else is_before(a, b)
        if kind == "c":
            return b if not cmath.isnan(a) and (wins or cmath.isnan(b)) else a
        return b if wins | (b != b) else a

    return add if ufunc is np.add else extreme


@cache
def _block_kernel(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    combine, neutral, element = _combiner(ufunc, dtype.kind), _neutral(ufunc, dtype), dtype.type

    def tree(values: Any) -> Any:
        for half in (4, 2, 1):
            values = tuple(combine(values[k], values[k + half]) for k in range(half))
        return values[0]

    def value(source: Any, mask: Any, k: Any) -> Any:
        loaded = element(source[az.index()][k])
        return loaded if mask is None or mask[az.index()][k] else neutral

    @az.kernel
    def reduce_blocks(partials: Any, source: Any, mask: Any = None) -> None:
        length = source.shape[-1]
        lanes = (neutral,) * _LANES
        for step in range(length // _LANES):
            lanes = tuple(combine(lanes[k], value(source, mask, step * _LANES + k)) for k in range(_LANES))
        total = tree(lanes)
        for k in range(length // _LANES * _LANES, length):
            total = combine(total, value(source, mask, k))
        partials[az.index()] = combine(partials[az.index()], total)

    return reduce_blocks
