"""The Fourier transform of lines of any length, as passes whose footprints do not depend on the data.

Stockham's arrangement needs no reordering at the end. A length with a large prime factor becomes a convolution of a
length without one, as Bluestein showed.
"""

import math
from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.expression.elementwise import converted, count
from anysize.opkit.taped import repeatable
from anysize.ops.butterflies import butterfly
from anysize.xp.elementwise import make_complex
from anysize.xp.padding import pad

# What one pass may divide the length by. The largest that fits is taken, since each pass goes through memory.
_RADICES = (16, 8, 9, 4, 5, 3, 2, 7, 11, 13)


def transformed(lines: az.Array, sign: int) -> az.Array:
    """Along the second of three axes, with `exp(sign * 2πi jk / n)` and no scaling."""
    if (radices := _radices(lines.shape[1])) is None:
        return _by_convolution(lines, sign)
    done = 1  # the length of the transforms so far
    for radix in radices:
        lines, done = _joined(lines, radix, done, sign), done * radix
    return lines


@repeatable
def _joined(lines: az.Array, radix: int, done: int, sign: int) -> az.Array:
    """One pass, which makes one transform of each `radix` that have the length `done`."""
    before, length, after = lines.shape
    left = length // (done * radix)
    joined = az.empty((before, left, radix, done, after), lines.dtype)
    turns = count(radix)[:, np.newaxis] * count(done)
    twiddles = roots(turns, done * radix, sign, lines.dtype) if done > 1 else None
    _pass(radix, sign)[before, left, done, after](
        lines.reshape(before, radix, left, done, after), twiddles, joined
    )
    return joined.reshape(lines.shape)


def _radices(length: int) -> list[int] | None:
    found = []
    while radix := next((each for each in _RADICES if length % each == 0), None):
        found.append(radix)
        length //= radix
    return found if length == 1 else None


def roots(turns: Any, whole: int, sign: int, dtype: np.dtype) -> az.Array:
    """`exp(sign * 2πi turns / whole)`. The angle is kept within half a circle, where it has the most digits."""
    nearest = (turns + whole // 2) % whole - whole // 2
    is_wide = az.device().fp64 or dtype == np.complex128
    angle = converted(nearest, np.float64 if is_wide else np.float32) * (sign * math.tau / whole)
    return converted(make_complex(np.cos(angle), np.sin(angle)), dtype)


def _by_convolution(lines: az.Array, sign: int) -> az.Array:
    length = lines.shape[1]
    padded = min(odd << ((2 * length - 2) // odd).bit_length() for odd in (1, 3, 5, 9))

    def chirp(k: Any, sign: int) -> az.Array:
        return roots(k * k % (2 * length), 2 * length, sign, lines.dtype)[np.newaxis, :, np.newaxis]

    own = chirp(count(length), sign).copy()
    weights = transformed(chirp(np.minimum(count(padded), padded - count(padded)), -sign), -1)
    spectrum = transformed(pad(lines * own, ((0, 0), (0, padded - length), (0, 0))), -1)
    return transformed(spectrum * weights, 1)[:, :length] * own / padded


@cache
def _pass(radix: int, sign: int) -> Any:
    transform = butterfly(radix, sign)

    @az.kernel
    def join_transforms(lines: Any, twiddles: Any, joined: Any) -> None:
        before, j, k, after = az.index()
        values = tuple(lines[before, p, j, k, after] for p in range(radix))
        if twiddles is not None:
            values = (values[0], *tuple(values[p] * twiddles[p, k] for p in range(1, radix)))
        for q, value in enumerate(transform(values)):
            joined[before, j, q, k, after] = value

    return join_transforms
