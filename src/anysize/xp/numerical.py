"""Functions of vectors and small formulas: interpolation, convolution, covariance and the like."""

import functools
import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.expression.elementwise import as_array, bare, converted, unsupported, where
from anysize.expression.gathering import elements_at
from anysize.opkit.nodata import complete
from anysize.xp import products
from anysize.xp.creation import eye
from anysize.xp.info import result_type
from anysize.xp.joining import atleast_1d, atleast_2d
from anysize.xp.manipulation import concat, diagonal, moveaxis, stack, unstack
from anysize.xp.reductions import axes_of, count_of
from anysize.xp.sorting import searchsorted


def interp(x: Any, xp: Any, fp: Any, /, left: Any = None, right: Any = None) -> az.Array:
    wanted, knots, values = converted(as_array(x), float), converted(as_array(xp), float), as_array(fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError("xp and fp must have one axis, of the same length, and must not be empty")
    values = converted(values, result_type(values, float))
    after = searchsorted(knots, wanted, "right")
    ends = (after - 1).clip(0), after.clip(max=len(knots) - 1)
    (x0, x1), (y0, y1) = ([elements_at(bare(each), [end]) for end in ends] for each in (knots, values))
    result = where((wanted == x0) | (x0 == x1), y0, (y1 - y0) / (x1 - x0) * (wanted - x0) + y0)
    for is_outside, value in ((wanted < x0, left), (wanted > x1, right)):
        result = result if value is None else where(is_outside, value, result)
    return where(wanted != wanted, np.nan, result)


def polyval(p: Any, x: Any, /) -> az.Array:
    coefficients = unstack(p) if isinstance(p, az.Array) else np.asarray(p)
    points = as_array(x)
    return functools.reduce(
        lambda y, c: y * points + c, coefficients, where(True, points.dtype.type(0), points)
    )


def correlate(a: Any, v: Any, /, mode: str = "valid") -> az.Array:
    return _correlated(atleast_1d(a), atleast_1d(v).conj(), mode, is_odd_first=np.size(a) >= np.size(v))


def convolve(a: Any, v: Any, /, mode: str = "full") -> az.Array:
    return _correlated(atleast_1d(a), atleast_1d(v)[::-1], mode, is_odd_first=True)


def _correlated(a: az.Array, v: az.Array, mode: str, is_odd_first: bool) -> az.Array:
    """For "same", the full result is cut at both ends. With `is_odd_first`, an odd cut takes less of the start."""
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError("both arrays must have one axis, and must not be empty")
    short, long, dtype = min(len(a), len(v)), max(len(a), len(v)), result_type(a, v)
    spans = {
        "full": (0, long + short - 1),
        "same": ((short - is_odd_first) // 2, long),
        "valid": (short - 1, long - short + 1),
    }
    if mode not in spans:
        raise ValueError(f"mode must be one of 'valid', 'same' or 'full' (got {mode!r})")
    wide = {"?": np.int64, "e": np.float32}.get(dtype.char, dtype)
    a, v = (converted(bare(complete(each, "an array to correlate")), wide) for each in (a, v))
    if len(a) < len(v):  # the loop is over the shorter
        a, v = v[::-1], a[::-1]
    skipped, length = spans[mode]
    _correlate[length](a, v, skipped - short + 1, result := az.empty(length, wide))
    return converted(result, dtype)


@az.kernel
def _correlate(a: Any, v: Any, first: int, result: Any) -> None:
    start, total = az.index() + first, result.dtype.type(0)
    for k in range(len(v)):
        if 0 <= start + k < len(a):
            total += a[start + k] * v[k]
    result[az.index()] = total


def cross(
    a: Any, b: Any, /, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> az.Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = unstack(a, axis=axisa), unstack(b, axis=axisb)
    if len(u) != 3 or len(v) != 3:
        raise ValueError("the vectors of a cross product must have 3 elements")
    return stack([u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)], axisc)


def kron(a: Any, b: Any, /) -> az.Array:
    x, y = as_array(a), as_array(b)
    rank = max(x.ndim, y.ndim)
    pairs = list(zip(*((1,) * (rank - each.ndim) + each.shape for each in (x, y)), strict=True))
    product = x.reshape([n for m, _ in pairs for n in (m, 1)]) * y.reshape(
        [n for _, m in pairs for n in (1, m)]
    )
    return product.reshape(list(map(math.prod, pairs)))


def average(
    a: Any, /, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = as_array(a)
    if weights is None:
        mean = x.mean(axis, keepdims=keepdims)
        total = count_of(x, axis, keepdims, True) + np.zeros_like(mean) if returned else None
        return (mean, total) if returned else mean
    weights, axes = as_array(weights), axes_of(x, axis)
    if weights.shape != x.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != tuple(x.shape[k] for k in axes):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = moveaxis(weights[(..., *[None] * (x.ndim - len(axes)))], range(len(axes)), axes)
    weights = converted(weights, result_type(x, weights, *([] if x.dtype.kind in "fc" else [np.float64])))
    counted = x.valid if x._declares_missing else True
    total = np.broadcast_to(weights, x.shape).sum(axes, keepdims=keepdims, where=counted)
    mean = (x * weights).sum(axes, keepdims=keepdims) / total
    return (mean, total) if returned else mean


def cov(
    m: Any, /, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, dtype: Any = None
) -> az.Array:
    given = [as_array(each) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in given):
        raise ValueError("the variables must have at most 2 dimensions")
    rows = [atleast_2d(each) if rowvar or each.ndim < 2 else each.T for each in given]
    x = converted(concat(rows) if y is not None else rows[0], dtype or result_type(*given, np.float64))
    gaps = x - x.mean(1, keepdims=True)
    free = max(x.shape[1] - ((not bias) if ddof is None else ddof), 0)
    return (products.matmul(gaps, gaps.T.conj()) / float(free)).squeeze()


def corrcoef(x: Any, /, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(diagonal(covariance).real)
    ratios = covariance / deviations[:, np.newaxis] / deviations
    return ratios if ratios.dtype.kind == "c" else np.clip(ratios, -1, 1)


def matrix_power(a: Any, n: int, /) -> az.Array:
    x = as_array(a)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0:
        raise unsupported("the inverse of a matrix")
    if n < 2:
        return (x if n else np.broadcast_to(eye(x.shape[-1]), x.shape)).astype(x.dtype)  # type: ignore[return-value]
    even = matrix_power(products.matmul(x, x), n // 2)
    return products.matmul(even, x) if n % 2 else even


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> az.Array:
    """Of vectors, and those of matrices that need no singular values."""
    x = as_array(x)
    axes = axes_of(x, axis)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        return products.norm(x, ord, axis, keepdims)
    summed, compared = axes if ord in (1, -1) else axes[::-1]
    sums = products.norm(x, 1, summed, True)
    result = (sums.max if ord > 0 else sums.min)(compared, keepdims=True)
    return result if keepdims else result.squeeze(axes)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> az.Array:
    x = as_array(x)
    axes = axes_of(x, axis)
    moved = moveaxis(x, axes, range(-len(axes), 0))
    kept = moved.shape[: x.ndim - len(axes)]
    norms = products.norm(moved.reshape(*kept, math.prod(moved.shape[len(kept) :])), ord, -1)
    return norms.reshape([1 if k in axes else n for k, n in enumerate(x.shape)]) if keepdims else norms


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> az.Array:
    return norm(x, ord, (-2, -1), keepdims)
