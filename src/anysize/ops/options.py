"""Prices of calls and puts on a Cox-Ross-Rubinstein tree: the arguments, and their checks."""

import operator
from typing import Any

import numpy as np

from anysize.ops.put_tree import price_puts


class BadOption(ValueError):
    """One option of a batch cannot be priced."""

    def __init__(self, problem: str, index: tuple[int, ...] = ()) -> None:
        super().__init__(problem + (f" (at index {', '.join(map(str, index))})" if index else ""))
        self.problem, self.index = problem, index


def binomial_option(
    spot: Any,
    strike: Any,
    years: Any,
    rate: Any,
    volatility: Any,
    steps: int,
    *,
    kind: Any = "call",
    american: Any = False,
    dividend: Any = 0,
    dtype: Any = np.float64,
) -> Any:
    """The value of an option on a Cox-Ross-Rubinstein tree of any number of steps.

    `rate`, `volatility` and the `dividend` yield are yearly, continuous and fractions: 0.05 is 5%. `kind` is
    "call" or "put". All but `steps` and `dtype` broadcast; scalars alone give a NumPy scalar.
    """
    real, steps = np.dtype(dtype), operator.index(steps)
    if real not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, not {real}")
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    spot, strike = _amounts("spot", spot, real), _amounts("strike", strike, real)
    years, volatility = _amounts("years", years, real), _amounts("volatility", volatility, real)
    rate, dividend = _numbers("rate", rate, real), _numbers("dividend", dividend, real)
    _check_probability(years, rate - dividend, volatility, steps)
    is_put = _is_put(kind)
    # A call is worth exactly the put with spot and strike exchanged, and rate and dividend too.
    # A put's values never grow with the spot, which overflows at the top of a tall tree.
    columns = np.broadcast_arrays(
        np.where(is_put, spot, strike),
        np.where(is_put, strike, spot),
        years,
        np.where(is_put, rate, dividend),
        np.where(is_put, dividend, rate),
        volatility,
        _flags(american),
    )
    puts = np.stack(columns, axis=-1, dtype=real)
    prices = price_puts(puts.reshape(-1, len(columns)), steps).reshape(puts.shape[:-1])
    _require(np.isfinite(prices), prices, f"the price overflows {real}: it comes to {{}}")
    return prices[()]


def _require(holds: Any, values: np.ndarray, problem: str) -> None:
    if not np.all(holds):
        index = tuple(int(place) for place in np.unravel_index(np.argmin(holds), values.shape))
        raise BadOption(problem.format(values.item(index)), index)


def _numbers(name: str, given: Any, real: np.dtype) -> np.ndarray:
    array = np.asarray(given)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    array = array.astype(np.float64, copy=False)
    _require(np.abs(array) <= np.finfo(real).max, array, f"{name} must be a finite {real}, not {{}}")
    return array


def _amounts(name: str, given: Any, real: np.dtype) -> np.ndarray:
    array = _numbers(name, given, real)
    _require(array >= 0, array, f"{name} must not be negative, and is {{}}")
    return array


def _is_put(kind: Any) -> np.ndarray:
    kinds = np.asarray(kind)
    is_put = np.asarray(kinds == "put")
    _require(is_put | (kinds == "call"), kinds, 'kind must be "call" or "put", not {!r}')
    return is_put


def _flags(american: Any) -> np.ndarray:
    flags = np.asarray(american)
    _require((flags == 0) | (flags == 1), flags, "american must be True or False, not {!r}")
    return flags.astype(bool)


def _check_probability(years: np.ndarray, drift: np.ndarray, volatility: np.ndarray, steps: int) -> None:
    """The forward price must lie between a step's two outcomes: |drift| dt ≤ volatility √dt."""
    with np.errstate(all="ignore"):
        least_steps = np.ceil(years * (drift / volatility) ** 2)
    problem = "the probability of a step up is outside [0, 1]"
    has_no_spread = (volatility == 0) & (least_steps > 0)
    _require(~has_no_spread, least_steps, f"{problem}: volatility is 0, and rate differs from dividend")
    _require(
        ~(least_steps > steps),
        least_steps,
        f"{problem}: this rate and volatility need {{:.0f}} steps or more",
    )
