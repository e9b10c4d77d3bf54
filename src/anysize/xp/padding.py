"""Arrays whose elements are those of another at positions that follow from their own: rolled, padded or repeated."""

from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize import ops
from anysize.expression.elementwise import apply, as_array, count, unsupported, where
from anysize.expression.gathering import elements_at, folded_into
from anysize.xp.indexing import at_positions
from anysize.xp.manipulation import along_axis, rearranged
from anysize.xp.sorting import searchsorted

# NumPy's names for the ways to pad, and the IR's.
_FOLDS = {"wrap": "mod", "reflect": "mirror", "symmetric": "reflect"}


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
        x, {k: folded_into(count(x.shape[k]) - by, x.shape[k], "mod") for k, by in least.items()}
    )
    return rolled._described(x._metadata, None) if x._shown and not x._declares_missing else rolled


def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> az.Array:
    x = as_array(array)
    if mode not in ("constant", "edge", "empty", *_FOLDS):
        raise unsupported(f"np.pad with the mode {mode!r}")
    if isinstance(pad_width, dict):
        pad_width = [
            np.broadcast_to(pad_width[k] if k in pad_width else pad_width.get(k - x.ndim, 0), 2)
            for k in range(x.ndim)
        ]
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    np.pad(np.empty([min(n, 1) for n in x.shape]), np.minimum(widths, 1), mode)  # type: ignore[call-overload]  # for its errors
    places = [
        count(before + n + after) - before
        for (before, after), n in zip(widths.tolist(), x.shape, strict=True)
    ]
    if not x.size:
        result = az.empty(tuple(map(len, places)), x.dtype)
    else:
        result = at_positions(
            x, {k: _inside(places[k], n, mode) for k, n in enumerate(x.shape) if widths[k].any()}
        )
    for k, (low, high) in (
        enumerate(np.broadcast_to(constant_values, (x.ndim, 2)).astype(x.dtype)) if mode == "constant" else ()
    ):
        place = along_axis(places[k], k, x.ndim)
        result = (
            where(place < 0, low, where(place >= x.shape[k], high, result)) if widths[k].any() else result
        )
    return result


def _inside(places: az.Array, length: int, mode: str) -> az.Array:
    if mode in _FOLDS:
        return folded_into(places, length, _FOLDS[mode])
    return apply(np.minimum, apply(np.maximum, places, 0), length - 1)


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
    return at_positions(x, {axis: searchsorted(ends, count(int(ends[-1]) if ends.size else 0), side="right")})
