"""The Fourier transform of a few values, as a kernel function. Longer transforms are passes of these."""

import cmath
import math
from collections.abc import Callable
from functools import cache
from typing import Any


def _turned(z: Any, cosine: float, sine: float) -> Any:
    """A quarter turn takes no multiplication. The choice is made when the kernel is compiled."""
    if sine == 0:
        return z if cosine > 0 else -z
    if cosine == 0:
        return complex(-z.imag, z.real) if sine > 0 else complex(z.imag, -z.real)
    return complex(z.real * cosine - z.imag * sine, z.real * sine + z.imag * cosine)


@cache
def butterfly(length: int, sign: int) -> Callable[[Any], Any]:
    """Of a tuple, in straight code. A length that has factors is split once more, as Cooley and Tukey do."""
    roots = [cmath.rect(1, sign * math.tau * k / length) for k in range(length)]
    cosines, sines = (
        tuple(0.0 if abs(x) < 1e-9 else x for x in parts)
        for parts in zip(*((z.real, z.imag) for z in roots), strict=True)
    )
    outer = next((each for each in (4, 2, 3) if length % each == 0 and length > each), 1)
    inner = length // outer

    def one_result(values: Any, q: int) -> Any:
        return sum(
            (_turned(values[p], cosines[p * q % length], sines[p * q % length]) for p in range(1, length)),
            values[0],
        )

    def directly(values: Any) -> Any:
        return tuple(one_result(values, q) for q in range(length))

    if outer == 1:
        return directly
    first, second = butterfly(inner, sign), butterfly(outer, sign)

    def in_two_steps(values: Any) -> Any:
        parts = tuple(first(values[p::outer]) for p in range(outer))
        whole = tuple(
            second(tuple(_turned(parts[p][k], cosines[p * k], sines[p * k]) for p in range(outer)))
            for k in range(inner)
        )
        return tuple(whole[q % inner][q // inner] for q in range(length))

    return in_two_steps
