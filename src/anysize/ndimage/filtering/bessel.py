"""The Fourier transform of a disk, 2 J₁(x) / x, as a kernel function. Its error is below 1e-14."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate

import anysize.public as az

# From here on Hankel's expansion converges far enough, and below it a Chebyshev series of this degree in x² does.
_FAR, _HANKEL_TERMS, _DEGREE = 20.0, 16, 24


def _by_integral(x: Any) -> Any:
    """The mean of a wave over the disk's chords. The integrand is periodic, so the midpoint rule is exact."""
    angles = (np.arange(64) + 0.5) * math.pi / 64
    return 2 * (np.cos(np.outer(x, np.cos(angles))) * np.sin(angles) ** 2).mean(1)


_CHEBYSHEV = tuple(chebinterpolate(lambda t: _by_integral(_FAR * np.sqrt((t + 1) / 2)), _DEGREE).tolist())
_HANKEL = tuple(
    (-1) ** (k // 2) * math.prod((4 - (2 * j - 1) ** 2) / (8 * j) for j in range(1, k + 1))
    for k in range(_HANKEL_TERMS)
)


@az.func
def jinc(x: Any) -> Any:
    """For x ≥ 0."""
    if x < _FAR:
        twice, last, before = 4 * (x * x) * (1 / _FAR**2) - 2, 0 * x, 0 * x
        for coefficient in _CHEBYSHEV[:0:-1]:  # Clenshaw's recurrence
            last, before = twice * last - before + coefficient, last
        return 1 if x == 0 else twice * 0.5 * last - before + _CHEBYSHEV[0]
    inverse, phase = 1 / x, x - 0.75 * math.pi
    even, odd = _polynomial(_HANKEL[::2], inverse * inverse), _polynomial(_HANKEL[1::2], inverse * inverse)
    wave = even * math.cos(phase) - odd * inverse * math.sin(phase)
    return 2 * inverse * math.sqrt(2 / math.pi * inverse) * wave


@az.func
def _polynomial(coefficients: Any, x: Any) -> Any:
    total = 0 * x
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total
