"""Differences between neighbours."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.expression.elementwise import as_array, converted
from anysize.xp.manipulation import along_axis, broadcast_to, concat, part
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
    def at(start: int | None, stop: int | None) -> az.Array:
        return part(x, axis, slice(start, stop))

    if np.ndim(spacing):
        if np.shape(spacing) != (x.shape[axis],):
            raise ValueError("when 1d, distances must match the length of the corresponding dimension")
        steps = along_axis(diff(converted(as_array(spacing), float)), axis, x.ndim)
        low, high = part(steps, axis, slice(-1)), part(steps, axis, slice(1, None))
        inner = (
            low * low * at(2, None) + (high * high - low * low) * at(1, -1) - high * high * at(None, -2)
        ) / (low * high * (low + high))
        ends = [part(steps, axis, each) for each in (slice(1), slice(1, 2), slice(-1, None), slice(-2, -1))]
    else:
        inner, ends = (at(2, None) - at(None, -2)) / (2.0 * spacing), [spacing] * 4
    first = _at_end([at(k, k + 1) for k in range(edge_order + 1)], ends[0], ends[1])
    last = _at_end([at(-k - 1, -k or None) for k in range(edge_order + 1)], -ends[2], -ends[3])
    return concat([converted(each, x.dtype) for each in (first, inner, last)], axis)


def _at_end(values: list[az.Array], near: Any, far: Any) -> Any:
    """The slope, at the first, of the line or parabola through values that lie `near` and then `far` apart."""
    slope = (values[1] - values[0]) / near
    return (
        slope if len(values) == 2 else slope - ((values[2] - values[1]) / far - slope) * near / (near + far)
    )
