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
from anysize.xp.stockham import roots, transformed

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Sizes = Sequence[int] | None
_FORWARD, _BACKWARD = -1, 1
_OTHER_NORM = {None: "forward", "backward": "forward", "forward": "backward"}
# A smaller transform would lose more to further launches than it gained.
_LEAST_PAIRED = 2**16


def _resized(x: az.Array, axis: int, length: int) -> az.Array:
    if length <= x.shape[axis]:
        return part(x, axis, slice(length))
    return pad(x, [(0, (length - n) * (k == axis)) for k, n in enumerate(x.shape)])


def _operand(x: Any) -> az.Array:
    return bare(complete(as_array(x), "the array to transform"))


def _complex_type(x: az.Array) -> np.dtype:
    return np.result_type(x.dtype if x.dtype.kind in "fc" else float, np.complex64)


def _checked(length: int, norm: str | None) -> int:
    if length < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    if norm not in (*_OTHER_NORM, "ortho"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return length


def _scale_of(length: int, norm: str | None, sign: int) -> float:
    if norm == "ortho":
        return length**-0.5
    return 1 / length if (norm == "forward") == (sign == _FORWARD) else 1


def _scaled(x: az.Array, scale: float) -> az.Array:
    """Part by part, since a complex product would turn an infinity into NaN."""
    return x if scale == 1 else make_complex(real(x) * scale, imag(x) * scale)


def _transformed(x: az.Array, axis: int, sign: int) -> az.Array:
    lines = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    return transformed(lines, sign).reshape(x.shape) if x.size else x.copy()


def _along(x: Any, n: int | None, axis: int, norm: str | None, sign: int) -> az.Array:
    axis = normalize_axis_index(axis, (x := _operand(x)).ndim)
    length = _checked(x.shape[axis] if n is None else n, norm)
    x = _resized(x.astype(_complex_type(x), copy=length == 1), axis, length)
    return _scaled(_transformed(x, axis, sign), _scale_of(length, norm, sign))


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    return _along(x, n, axis, norm, _FORWARD)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    return _along(x, n, axis, norm, _BACKWARD)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    if (x := _operand(x)).dtype.kind == "c":
        raise TypeError("rfft takes real numbers: use fft")
    axis = normalize_axis_index(axis, x.ndim)
    half = (length := _checked(x.shape[axis] if n is None else n, norm)) // 2
    if not _pays_to_pair(x, axis, length):
        return part(fft(x, n, axis, norm), axis, slice(half + 1))
    x = _resized(converted(x, np.finfo(_complex_type(x)).dtype), axis, length)
    pairs = _transformed(make_complex(x[..., ::2], x[..., 1::2]), axis, _FORWARD)
    spectrum, scale = az.empty((*x.shape[:-1], half + 1), pairs.dtype), _scale_of(length, norm, _FORWARD)
    spectrum[..., :1] = (real(pairs[..., :1]) + imag(pairs[..., :1])) * scale
    spectrum[..., 1:half] = _scaled(_untangled(pairs[..., 1:], _FORWARD), scale / 2)
    spectrum[..., half:] = (real(pairs[..., :1]) - imag(pairs[..., :1])) * scale
    return spectrum


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> az.Array:
    axis = normalize_axis_index(axis, (x := _operand(x)).ndim)
    half = (length := _checked(2 * (x.shape[axis] - 1) if n is None else n, norm)) // 2
    x = _resized(converted(x, _complex_type(x)), axis, half + 1)
    if not _pays_to_pair(x, axis, length):
        k = count(length)
        whole = at_positions(x, {axis: np.minimum(k, length - k)})
        return real(ifft(where(along_axis(k, axis, x.ndim) > half, whole.conj(), whole), None, axis, norm))
    pairs, scale = az.empty((*x.shape[:-1], half), x.dtype), _scale_of(length, norm, _BACKWARD)
    first, last = real(x[..., :1]), real(x[..., half:])
    pairs[..., :1] = _scaled(make_complex(first + last, first - last), scale)
    pairs[..., 1:] = _scaled(_untangled(x[..., 1:half], _BACKWARD), scale)
    return _transformed(pairs, axis, _BACKWARD).view(first.dtype)


def _pays_to_pair(x: az.Array, axis: int, length: int) -> bool:
    """Whether to transform each two neighbouring real numbers as one complex one, which halves the work."""
    is_large = math.prod(x.shape[:-1]) * length >= _LEAST_PAIRED
    return is_large and axis == x.ndim - 1 and length % 2 == 0 and length >= 8


def _untangled(inner: az.Array, sign: int) -> az.Array:
    """From the transform of the pairs to twice that of the real numbers, or back. It is given neither end of either."""
    half, mirrored = inner.shape[-1] + 1, inner[..., ::-1].conj()
    # A quarter of a circle more is the factor i that parts the odd elements from the even.
    turned = roots(2 * count(half)[1:] + half, 4 * half, sign, inner.dtype).copy()
    return inner + mirrored + turned * (inner - mirrored)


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
