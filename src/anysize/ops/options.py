"""Prices of calls and puts on a Cox-Ross-Rubinstein tree: the arguments, and their checks."""

import math
import operator
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import (
    broadcast,
    handed_back,
    is_off_host,
    new_result,
    on_host,
    run_recorded,
    scalar_or_array,
    with_views,
)
from anysize.opkit.assignment import assign, fill
from anysize.ops import reductions
from anysize.ops.put_tree import price_options

_TERMS = ("spot", "strike", "years", "volatility", "rate", "dividend")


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
    run_recorded()
    terms = list(map(_numbers, _TERMS, (spot, strike, years, volatility, rate, dividend)))
    like = next(filter(is_off_host, (*terms, american)), None)
    if like is None:
        _check_terms(terms, steps, real)
    table = _table([*terms, _is_put(kind), _flags(american)], like, real)
    options = table.reshape(-1, table.shape[-1])
    # Resident terms are fetched only to say what is wrong with them.
    if like is not None and _has_bad_terms(options, steps):
        _check_terms(terms, steps, real)
    prices = handed_back(price_options(options, steps), like).reshape(table.shape[:-1])
    if like is None or not np.isfinite(reductions.max(prices, initial=0)):
        found = on_host(prices)
        _require(np.isfinite(found), found, f"the price overflows {real}: it comes to {{}}")
    return scalar_or_array(prices)


def _table(columns: list[Any], like: Any, real: np.dtype) -> Any:
    shape = np.broadcast_shapes(*(column.shape for column in columns))
    table = new_result(like, (*shape, len(columns)), real)
    for k, column in enumerate(columns):
        if is_off_host(column):
            assign(table[..., k], broadcast(column, shape))
        elif like is not None and not column.ndim:
            fill(table[..., k], column)
        else:
            table[..., k] = column
    return table


def _has_bad_terms(options: Any, steps: int) -> bool:
    found = np.zeros(1, np.int32)
    _find_bad_terms[len(options)](options, steps, found)
    return bool(on_host(found)[0])


@az.kernel
def _find_bad_terms(options: Any, steps: int, found: Any) -> None:
    spot, strike, years, volatility, rate, dividend, _, _ = options[az.index()]
    are_amounts = all(0 <= amount < math.inf for amount in (spot, strike, years, volatility))
    # With a margin for rounding, since the host has the last word.
    has_too_few_steps = 1.001 * years * ((rate - dividend) / volatility) ** 2 > steps
    if has_too_few_steps or not (are_amounts and math.isfinite(rate) and math.isfinite(dividend)):
        found[0] = 1


def _require(holds: Any, values: np.ndarray, problem: str) -> None:
    if not np.all(holds):
        index = tuple(int(place) for place in np.unravel_index(np.argmin(holds), values.shape))
        raise BadOption(problem.format(values.item(index)), index)


def _numbers(name: str, given: Any) -> Any:
    array = with_views(given)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _check_terms(terms: list[Any], steps: int, real: np.dtype) -> None:
    arrays = [on_host(term).astype(np.float64, copy=False) for term in terms]
    for name, array in zip(_TERMS, arrays, strict=True):
        _require(np.abs(array) <= np.finfo(real).max, array, f"{name} must be a finite {real}, not {{}}")
        if name not in ("rate", "dividend"):
            _require(array >= 0, array, f"{name} must not be negative, and is {{}}")
    _, _, years, volatility, rate, dividend = arrays
    _check_probability(years, rate - dividend, volatility, steps)


def _is_put(kind: Any) -> np.ndarray:
    kinds = np.asarray(kind)
    is_put = np.asarray(kinds == "put")
    _require(is_put | (kinds == "call"), kinds, 'kind must be "call" or "put", not {!r}')
    return is_put


def _flags(american: Any) -> Any:
    if is_off_host(american) and american.dtype == bool:
        return american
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
