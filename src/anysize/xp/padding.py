"""Arrays whose elements are those of another at positions that follow from their own: rolled, padded or repeated."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize import ops
from anysize.array.creation import checked_shape
from anysize.compiler.frontend.traced import values
from anysize.compiler.frontend.traced.values import Real
from anysize.expression.elementwise import I64, as_array, converted, count, traced, unsupported, where
from anysize.expression.gathering import elements_at
from anysize.xp.binning import counts_of
from anysize.xp.creation import linspace
from anysize.xp.indexing import at_positions
from anysize.xp.manipulation import along_axis, broadcast_to, concat, moveaxis, rearranged, with_axes_of

# NumPy's names for the ways to pad, and the IR's.
_FOLDS = {"wrap": "mod", "reflect": "mirror", "symmetric": "reflect"}
_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}


def roll(x: Any, /, shift: Any, axis: Any = None) -> az.Array:
    x = as_array(x)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    shifts: dict[int, int] = {}
    for by, along in np.broadcast(shift, axis):
        k = normalize_axis_index(int(along), x.ndim)
        shifts[k] = shifts.get(k, 0) + int(by)
    if not x.size:
        return x.astype(x.dtype)
    # The least shift of that effect, so that most elements lie where the analysis sees no wrapping.
    least = {k: (by + x.shape[k] // 2) % x.shape[k] - x.shape[k] // 2 for k, by in shifts.items()}
    rolled = at_positions(
        x, {k: _inside(count(x.shape[k]), by, x.shape[k], "wrap") for k, by in least.items() if by}
    )
    return with_axes_of(x, rolled)


def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> az.Array:
    x = as_array(array)
    if callable(mode):
        raise unsupported("np.pad with a function")
    if isinstance(pad_width, dict):
        pad_width = [
            np.broadcast_to(pad_width[k] if k in pad_width else pad_width.get(k - x.ndim, 0), 2)
            for k in range(x.ndim)
        ]
    if not x.ndim:
        return x.copy()
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    np.pad(np.empty([min(n, 1) for n in x.shape]), np.minimum(widths, 1), mode, **options)  # type: ignore[call-overload]  # for its errors
    if mode in ("linear_ramp", *_STATISTICS) or options.get("reflect_type") == "odd":
        for k, pair in enumerate(widths.tolist()):
            x = _extended(x, k, pair, mode, options)
        return x
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths.tolist(), strict=True))
    places = [along_axis(count(n), k, x.ndim) for k, n in enumerate(shape)]
    befores = {k: pair[0] for k, pair in enumerate(widths.tolist()) if any(pair)}
    if x.size:
        picks = [
            _inside(place, befores[k], x.shape[k], mode) if k in befores else place
            for k, place in enumerate(places)
        ]
        result = rearranged(lambda x: elements_at(x, picks), x)
    else:
        result = az.empty(shape, x.dtype)
    ends = np.broadcast_to(options.get("constant_values", 0), (x.ndim, 2)).astype(x.dtype)
    for k, before in befores.items() if mode == "constant" else ():
        result = _bordered(result, places[k], before, x.shape[k], ends[k])
    return result


def _bordered(x: az.Array, place: az.Array, before: int, length: int, ends: np.ndarray) -> az.Array:
    """With the two `ends` on either side of the `length` places that follow those `before`."""
    if x._shown:  # so that the border is not missing
        return where(place < before, ends[0], where(place >= before + length, ends[1], x))
    types = (I64, I64, I64, *(x.dtype,) * 3)
    return traced(_or_border, x.dtype, place, before, before + length, x, *ends, takes=types, cost=2)


def _or_border(place: Real, start: Real, stop: Real, value: Any, first: Any, last: Any) -> Any:
    return values.where(place < start, first, values.where(place >= stop, last, value))


def _extended(x: az.Array, axis: int, widths: list[int], mode: str, options: dict[str, Any]) -> az.Array:
    """Along one axis, by a mode that computes new values. Each end is taken as the start of a view."""
    lines, borders = moveaxis(x, axis, 0), []
    for side, (width, inward) in enumerate(zip(widths, (lines, lines[::-1]), strict=True)):
        option = options.get("end_values", 0) if mode == "linear_ramp" else options.get("stat_length")
        own = np.broadcast_to(np.asarray(option), (x.ndim, 2))[axis, side]
        if mode == "linear_ramp":
            border = linspace(own, inward[0, ...], width, endpoint=False, dtype=x.dtype)
        elif mode in _STATISTICS:
            value = _STATISTICS[mode](inward[: None if own is None else round(own)], axis=0, keepdims=True)
            border = np.round(value) if x.dtype.kind in "iu" else value
        elif width <= len(lines) - (skipped := int(mode == "reflect")):
            border = 2 * inward[:1] - inward[skipped : skipped + width][::-1]
        else:
            raise unsupported("np.pad by odd reflection past the array's other end")
        borders.append(broadcast_to(converted(border, x.dtype), (width, *lines.shape[1:])))
    return concat([moveaxis(each, 0, axis) for each in (borders[0], lines, borders[1][::-1])], axis)


def _inside(place: az.Array, before: int, length: int, mode: str) -> az.Array:
    return traced(_folder(mode), I64, place, before, length, takes=I64)


@cache
def _folder(mode: str) -> Callable[[Real, Real, Real], Real]:
    """From an index along a padded axis, the width before it and its length, to an index of the array."""
    if mode in _FOLDS:
        return lambda index, before, length: (index - before).op(_FOLDS[mode], length)
    return lambda index, before, length: (index - before).op("max", 0).op("min", length - 1)


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, **_: Any) -> az.Array:
    x, sizes = as_array(x), np.atleast_1d(window_shape).tolist()
    shape = stride_tricks.sliding_window_view(np.broadcast_to(False, x.shape), window_shape, axis).shape
    picks = [along_axis(count(n), k, len(shape)) for k, n in enumerate(shape[: x.ndim])]
    for k, along in enumerate(range(x.ndim) if axis is None else np.atleast_1d(axis)):
        picks[along] = picks[along] + along_axis(count(sizes[k]), x.ndim + k, len(shape))
    return rearranged(lambda x: elements_at(x, picks), x)


def repeat(x: Any, repeats: Any, /, axis: int | None = None) -> az.Array:
    x = as_array(x).ravel() if axis is None else as_array(x)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if np.size(repeats) == 1:
        if (times := int(np.asarray(repeats).item())) < 0:
            raise ValueError("repeats may not contain negative values.")
        return at_positions(x, {axis: count(x.shape[axis] * times) // max(times, 1)})
    repeats = as_array(repeats).astype(np.int64)
    if repeats.shape != (x.shape[axis],) or (repeats < 0).any():
        raise ValueError(f"repeats must be one count, or {x.shape[axis]} of them, and none may be negative")
    ends = ops.cumsum(repeats)
    total = int(ends[-1]) if ends.size else 0
    # A result's element comes from as many places on as there are runs that have ended by then.
    return at_positions(x, {axis: ops.cumsum(counts_of(ends, total + 1))[:total]})


def resize(a: Any, /, new_shape: Any) -> az.Array:
    line, shape = as_array(a).ravel(), checked_shape(new_shape)
    if not line.size:
        return az.zeros(shape, line.dtype)
    size = math.prod(shape)
    repeated = (
        line[:size].astype(line.dtype)
        if size <= line.size
        else at_positions(line, {0: count(size) % line.size})
    )
    return repeated.reshape(shape)
