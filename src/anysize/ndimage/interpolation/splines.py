"""The numbers that define a B-spline of each order, and what each mode means for one."""

import math
import operator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from anysize.opkit.arguments import BadArgument

MOST_ORDER = 5


class Mode(NamedTuple):
    """How an array is extended, in the terms of `az.at`."""

    taps: str  # when the spline's coefficients are read
    prefilter: str  # when they are computed
    is_padded: bool = False  # whether the prefilter first pads the array in the manner of `taps`


MODES = {
    "constant": Mode("mirror", "mirror"),
    "grid-constant": Mode("constant", "mirror", is_padded=True),
    "nearest": Mode("nearest", "reflect", is_padded=True),
    "mirror": Mode("mirror", "mirror"),
    "reflect": Mode("reflect", "reflect"),
    "wrap": Mode("mirror", "mirror"),
    "grid-wrap": Mode("wrap", "wrap"),
}


def checked_mode(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in (*MODES, "grid-mirror"):
        raise BadArgument(f"boundary mode not supported: {mode!r} is not one of {', '.join(MODES)}")
    return "reflect" if mode == "grid-mirror" else mode


def checked_order(order: Any, least: int = 0) -> int:
    if not least <= order <= MOST_ORDER:
        raise BadArgument(f"spline order not supported: it must be from {least} to {MOST_ORDER}, not {order}")
    return operator.index(order)


@cache
def tap_polynomials(order: int) -> tuple[tuple[float, ...], ...]:
    """For each of the `order + 1` taps: its weight, as a polynomial in a fraction from 0 to 1, highest power first.

    A B-spline is a sum of powers, each of which starts at one of its knots.
    """

    def piece(number: int) -> Polynomial:
        powers = (
            (-1) ** knot * math.comb(order + 1, knot) * Polynomial([number - knot, 1]) ** order
            for knot in range(number + 1)
        )
        return sum(powers, Polynomial([0])) / math.factorial(order)

    return tuple(tuple(piece(order - tap).coef[::-1].tolist()) for tap in range(order + 1))


@cache
def prefilter_weights(order: int, dtype: type) -> tuple[float, ...]:
    """The filter that turns samples into the coefficients of the spline through them, from its centre outwards.

    It is the inverse of the spline's own samples. Its weights never end, but fall off as the powers of its poles, so
    they are kept only until `dtype` would round them away. Unlike the usual recursion along a whole line, a window
    can be tiled.
    """
    samples = np.trim_zeros([np.polyval(each, 0.0 if order % 2 else 0.5) for each in tap_polynomials(order)])
    roots = np.roots(samples)
    poles = roots[abs(roots) < 1]
    residues = poles ** (order // 2 - 1) / np.polyval(np.polyder(samples), poles)
    weights = poles ** np.arange(64)[:, None] @ residues
    weights = weights[abs(weights) > np.finfo(dtype).eps / 2]
    # So that a flat array stays as it is.
    return tuple((weights / (2 * math.fsum(weights) - weights[0])).tolist())
