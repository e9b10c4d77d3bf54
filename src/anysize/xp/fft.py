"""Fourier transforms: the Array API's `fft` extension, with NumPy's meaning."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.expression.elementwise import as_array, bare, converted, count, where
from anysize.opkit.nodata import complete
from anysize.xp.elementwise import imag, make_complex, real
from anysize.xp.indexing import at_positions
from anysize.xp.manipulation import along_axis, part
from anysize.xp.padding import pad, roll
from anysize.xp.reductions import axes_of
from anysize.xp.stockham import transformed

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Sizes = Sequence[int] | None
_FORWARD, _BACKWARD = -1, 1
_OTHER_NORM = {None: "forward", "backward": "forward", "forward": "backward"}


def _resized(x: az.Array, axis: int, length: int) -> az.Array:
    if length <= x.shape[axis]:
        return part(x, axis, slice(length))
    return pad(x, [(0, (length - n) * (k == axis)) for k, n in enumerate(x.shape)])


def _along(x: Any, n: int | None, axis: int, norm: str | None, sign: int) -> az.Array:
    x = bare(complete(as_array(x), "the array to transform"))
    axis = normalize_axis_index(axis, x.ndim)
    if (length := x.shape[axis] if n is None else n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    if norm not in (*_OTHER_NORM, "ortho"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    x = _resized(
        x.astype(np.result_type(x.dtype if x.dtype.kind in "fc" else float, np.complex64), copy=length == 1),
        axis,
        length,
    )
    lines = x.reshape(math.prod(x.shape[:axis]), length, math.prod(x.shape[axis + 1 :]))
    result = transformed(lines, sign).reshape(x.shape) if x.size else x.copy()
    if norm != "ortho" and (norm == "forward") != (sign == _FORWARD):
        return result
    scale = length ** -(0.5 if norm == "ortho" else 1)
    return make_complex(real(result) * scale, imag(result) * scale)


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    return _along(x, n, axis, norm, _FORWARD)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    return _along(x, n, axis, norm, _BACKWARD)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    if (x := as_array(x)).dtype.kind == "c":
        raise TypeError("rfft takes real numbers: use fft")
    whole = fft(x, n, axis, norm)
    return part(whole, axis % x.ndim, slice(whole.shape[axis] // 2 + 1))


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    if (length := 2 * (x.shape[axis] - 1) if n is None else n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    k = count(length)
    whole = at_positions(_resized(x, axis, length // 2 + 1), {axis: np.minimum(k, length - k)})
    return real(ifft(where(along_axis(k, axis, x.ndim) > length // 2, whole.conj(), whole), None, axis, norm))


def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    return irfft(as_array(x).conj(), n, axis, _OTHER_NORM.get(norm, norm))


def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    return rfft(x, n, axis, _OTHER_NORM.get(norm, norm)).conj()


def _pairs(x: az.Array, s: Sizes, axes: Sizes) -> list[tuple[int | None, int]]:
    """Each length with its axis."""
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return [
        (None if s is None else x.shape[axis] if s[k] == -1 else s[k], axis) for k, axis in enumerate(axes)
    ]


def _along_each(x: az.Array, pairs: list[tuple[int | None, int]], norm: str | None, sign: int) -> az.Array:
    for n, axis in reversed(pairs):
        x = _along(x, n, axis, norm, sign)
    return x


def fftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: str | None = "backward") -> az.Array:
    return _along_each(x := as_array(x), _pairs(x, s, axes), norm, _FORWARD)


def ifftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: str | None = "backward") -> az.Array:
    return _along_each(x := as_array(x), _pairs(x, s, axes), norm, _BACKWARD)


def rfftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: str | None = "backward") -> az.Array:
    *others, last = _pairs(x := as_array(x), s, axes)
    return _along_each(rfft(x, *last, norm), others, norm, _FORWARD)


def irfftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: str | None = "backward") -> az.Array:
    *others, last = _pairs(x := as_array(x), s, axes)
    return irfft(_along_each(x, others, norm, _BACKWARD), *last, norm)


def fft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = "backward") -> az.Array:
    return fftn(x, s, axes, norm)


def ifft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = "backward") -> az.Array:
    return ifftn(x, s, axes, norm)


def rfft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = "backward") -> az.Array:
    return rfftn(x, s, axes, norm)


def irfft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = "backward") -> az.Array:
    return irfftn(x, s, axes, norm)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> az.Array:
    k = count(n)
    return converted(where(k < (n + 1) // 2, k, k - n) * (1.0 / (n * d)), dtype or float)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> az.Array:
    return converted(count(n // 2 + 1) * (1.0 / (n * d)), dtype or float)


def _shifted(x: Any, axes: Any, sign: int) -> az.Array:
    along = axes_of(x := as_array(x), axes)
    return roll(x, [sign * (x.shape[k] // 2) for k in along], along)


def fftshift(x: Any, /, axes: Any = None) -> az.Array:
    return _shifted(x, axes, 1)


def ifftshift(x: Any, /, axes: Any = None) -> az.Array:
    return _shifted(x, axes, -1)
