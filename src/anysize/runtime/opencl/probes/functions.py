"""The built-in functions that can be measured: their arguments, their true values and their allowed errors."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

# From numbers spread evenly over [0, 1), and the exponent of the type's largest value, to arguments.
Spread: TypeAlias = Callable[[np.ndarray, int], np.ndarray]

_PI = 4 * np.arctan(np.longdouble(1))


class Function(NamedTuple):
    true: Callable[..., np.ndarray]
    # The most ulps that the full profile of OpenCL C allows in float32 and in float64.
    allowed: tuple[float, float]
    # For each argument: ordinary values, at which it is timed, and values that reach for the ends of its domain.
    arguments: tuple[tuple[Spread, Spread], ...]


def _between(low: float, high: float) -> Spread:
    return lambda u, _: low + u * (high - low)


def _any_positive(u: np.ndarray, top: int) -> np.ndarray:
    return np.asarray(2 ** ((2 * u - 1) * (top - 3)))


def _any(u: np.ndarray, top: int) -> np.ndarray:
    return np.asarray(np.sign(u - 0.5) * _any_positive(2 * u % 1, top))


def _from_one(u: np.ndarray, top: int) -> np.ndarray:
    return np.asarray(1 + _any_positive(u, top))


def _near_zero_and_one(u: np.ndarray, _: int) -> np.ndarray:
    small = 2 ** (-54 * (4 * u % 1))
    return np.asarray(np.sign(u - 0.5) * np.where(2 * u % 1 < 0.5, small, 1 - small))


def _up_to_overflow(u: np.ndarray, top: int) -> np.ndarray:
    return np.asarray((2 * u - 1) * top)


_SIGNED = (_between(-10, 10), _any)
_POSITIVE = (_between(0.01, 100), _any_positive)
_UNIT = (_between(-0.99, 0.99), _near_zero_and_one)
_EXPONENT = (_between(-10, 10), _up_to_overflow)

FUNCTIONS = {
    "asinh": Function(np.arcsinh, (4, 4), (_SIGNED,)),
    "acosh": Function(np.arccosh, (4, 4), ((_between(1, 100), _from_one),)),
    "atanh": Function(np.arctanh, (5, 5), (_UNIT,)),
    "asinpi": Function(lambda x: np.arcsin(x) / _PI, (5, 5), (_UNIT,)),
    "exp": Function(np.exp, (3, 3), (_EXPONENT,)),
    "log": Function(np.log, (3, 3), (_POSITIVE,)),
    "sin": Function(np.sin, (4, 4), (_SIGNED,)),
    "pow": Function(np.power, (16, 16), (_POSITIVE, (_between(-8, 8), _between(-1, 1)))),
    "sqrt": Function(np.sqrt, (3, 0.5), (_POSITIVE,)),
    "cos": Function(np.cos, (4, 4), (_SIGNED,)),
    "tan": Function(np.tan, (5, 5), (_SIGNED,)),
    "asin": Function(np.arcsin, (4, 4), (_UNIT,)),
    "acos": Function(np.arccos, (4, 4), (_UNIT,)),
    "atan": Function(np.arctan, (5, 5), (_SIGNED,)),
    "atan2": Function(np.arctan2, (6, 6), (_SIGNED, _SIGNED)),
    "acospi": Function(lambda x: np.arccos(x) / _PI, (5, 5), (_UNIT,)),
    "atanpi": Function(lambda x: np.arctan(x) / _PI, (5, 5), (_SIGNED,)),
    "sinh": Function(np.sinh, (4, 4), (_EXPONENT,)),
    "cosh": Function(np.cosh, (4, 4), (_EXPONENT,)),
    "tanh": Function(np.tanh, (5, 5), (_SIGNED,)),
    "exp2": Function(np.exp2, (3, 3), (_EXPONENT,)),
    "expm1": Function(np.expm1, (3, 3), (_EXPONENT,)),
    "log2": Function(np.log2, (3, 3), (_POSITIVE,)),
    "log10": Function(np.log10, (3, 3), (_POSITIVE,)),
    "log1p": Function(np.log1p, (2, 2), (_POSITIVE,)),
    "cbrt": Function(np.cbrt, (2, 2), (_SIGNED,)),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), (2, 2), (_POSITIVE,)),
    "hypot": Function(np.hypot, (4, 4), (_SIGNED, _SIGNED)),
}
USUAL = tuple(FUNCTIONS)[:9]


def samples(function: Function, dtype: np.dtype, count: int) -> np.ndarray:
    """A row of `count` values for each argument. The first half are the ordinary ones."""
    rng, top = np.random.default_rng(0), int(np.finfo(dtype).maxexp)
    rows = [[spread(rng.random(count // 2), top) for spread in spreads] for spreads in function.arguments]
    return np.array(rows).reshape(-1, count).astype(dtype)


def true_values(function: Function, arguments: np.ndarray) -> np.ndarray | None:
    """In a wider type than the arguments', or None where NumPy has none: on Windows and on Apple's ARM."""
    if np.finfo(np.longdouble).nmant <= np.finfo(arguments.dtype).nmant:
        return None
    with np.errstate(all="ignore"):
        return function.true(*arguments.astype(np.longdouble))


def ulp_errors(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each error, in gaps between the two numbers of `found`'s type that lie round the true value.

    A true value that overflows or is subnormal counts as no error, since a device may flush those to zero.
    """
    limits = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        _, exponent = np.frexp(true)
        errors = np.ldexp(np.abs(found - true), limits.nmant + 1 - exponent).astype(np.float64)
    is_normal = (np.abs(true) >= limits.smallest_normal) & (np.abs(true) <= limits.max)
    # A NaN is as wrong as can be, but stays a number, which JSON can hold.
    return np.where(is_normal, np.nan_to_num(errors, nan=np.finfo(np.float64).max), 0)
