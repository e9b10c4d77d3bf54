"""Differences between neighbours, and integrals."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.expression.elementwise import as_array, converted, count, where
from anysize.xp.indexing import at_positions
from anysize.xp.info import result_type
from anysize.xp.manipulation import along_axis, broadcast_to, concat, part, with_axes_of
from anysize.xp.reductions import axes_of


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> az.Array:
    x = as_array(x)
    if n < 0 or not x.ndim:
        raise ValueError("diff needs an order that is not negative, and an array with at least one dimension")
    axis = normalize_axis_index(axis, x.ndim)
    if n and not (prepend is None and append is None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = concat(
            [
                each if np.ndim(each) else broadcast_to(each, edge)
                for each in (prepend, x, append)
                if each is not None
            ],
            axis,
        )
    for _ in range(n):
        later, earlier = part(x, axis, slice(1, None)), part(x, axis, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = as_array(f)
    axes, x = axes_of(x, axis), x if x.dtype.kind in "fc" else converted(x, float)
    spacings = (
        varargs * len(axes)
        if len(varargs) == 1 and not np.ndim(varargs[0])
        else varargs or (1.0,) * len(axes)
    )
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2) or any(x.shape[k] <= edge_order for k in axes):
        raise ValueError("edge_order must be 1 or 2, and each axis must have more elements than that")
    slopes = tuple(_slope(x, k, spacing, edge_order) for k, spacing in zip(axes, spacings, strict=True))
    return slopes if len(slopes) > 1 else slopes[0]


def _slope(x: az.Array, axis: int, spacing: Any, edge_order: int) -> az.Array:
    """One expression for the whole axis, so that the slope of a file is computed tile by tile."""
    length = x.shape[axis]
    places = count(length)
    before, after = np.maximum(places - 1, 0), np.minimum(places + 1, length - 1)
    earlier, later = (at_positions(x, {axis: each}) for each in (before, after))
    if np.ndim(spacing):
        if np.shape(spacing) != (length,):
            raise ValueError("when 1d, distances must match the length of the corresponding dimension")
        line = converted(as_array(spacing), float)
        if (gaps := diff(line)).min() == gaps.max():  # then the element itself has no part, even if it is NaN
            return _slope(x, axis, gaps[0], edge_order)
        low, high = (along_axis(each, axis, x.ndim) for each in (line - line[before], line[after] - line))
        inner = (low * low * later + (high * high - low * low) * x - high * high * earlier) / (
            low * high * (low + high)
        )
        outer = (later - earlier) / (low + high)
        steps = [part(high, axis, slice(k, k + 1)) for k in (0, 1, -2, -3)]
    else:
        inner, outer, steps = (later - earlier) / (2.0 * spacing), (later - earlier) / spacing, [spacing] * 4
    first = last = outer
    if edge_order == 2:
        planes = [part(x, axis, slice(k, k + 1 or None)) for k in (0, 1, 2, -1, -2, -3)]
        first, last = _at_end(planes[:3], *steps[:2]).copy(), _at_end(planes[3:], -steps[2], -steps[3]).copy()
    place = along_axis(places, axis, x.ndim)
    slope = where(place == 0, first, where(place == length - 1, last, inner))
    return with_axes_of(x, converted(slope, x.dtype))


def _at_end(values: list[az.Array], near: Any, far: Any) -> Any:
    """The slope, at the first, of the parabola through three values that lie `near` and then `far` apart."""
    slope = (values[1] - values[0]) / near
    return slope - ((values[2] - values[1]) / far - slope) * near / (near + far)


def ediff1d(ary: Any, /, to_end: Any = None, to_begin: Any = None) -> az.Array:
    steps = diff(as_array(ary).ravel())
    parts = [each for each in (to_begin, steps, to_end) if each is not None]
    return concat(parts, None, dtype=steps.dtype) if len(parts) > 1 else steps


def trapezoid(y: Any, /, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_array(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        dx = along_axis(diff(x), axis, y.ndim) if np.ndim(x) == 1 else diff(x, axis=axis - y.ndim)
    return (dx * (part(y, axis, slice(1, None)) + part(y, axis, slice(-1))) / 2.0).sum(axis)


def unwrap(p: Any, /, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> az.Array:
    x = as_array(p)
    x = converted(x, result_type(x, period))
    steps, half = diff(x, axis=axis, prepend=np.take(x, [0], axis)), period / 2
    bound = period // 2 if x.dtype.kind in "iu" else half
    least = (steps + bound) % period - bound
    least = where((least == -half) & (steps > 0), bound, least)
    turns = where(abs(steps) < (half if discont is None else discont), 0, least - steps)
    return converted(x + turns.cumsum(axis), x.dtype)
