"""Prices of calls and puts on a Cox-Ross-Rubinstein tree: the arguments, and their checks."""

import math
import operator
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import BROADCAST, op
from anysize.opkit.arrays import (
    broadcast,
    is_ours,
    new_working,
    new_zeros,
    on_host,
    scalar_or_array,
    with_views,
)
from anysize.opkit.assignment import read_as
from anysize.opkit.batches import batches
from anysize.ops import reductions
from anysize.ops.put_tree import price_options

_TERMS = ("spot", "strike", "years", "volatility", "rate", "dividend")


class BadOption(ValueError):
    """One option of a batch cannot be priced."""

    def __init__(self, problem: str, index: tuple[int, ...] = ()) -> None:
        super().__init__(problem + (f" (at index {', '.join(map(str, index))})" if index else ""))
        self.problem, self.index = problem, index


@op(*_TERMS, "american", result=BROADCAST, on_dask="anysize.ops.chunked.blocks:priced")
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
    out: Any = None,
) -> Any:
    """Price options on a Cox-Ross-Rubinstein tree.

    All arguments but `steps`, `dtype` and `out` may be arrays, which broadcast.

    Parameters
    ----------
    spot, strike : float or array
        The price of the asset today, and the price at which the option buys or sells it.
    years : float or array
        The time until it expires.
    rate, volatility : float or array
        Both are yearly, continuous and fractions: 0.05 is 5%.
    steps : int
        The levels of the tree, from 1 up.
    kind : str or array of str
        Either "call" or "put".
    american : bool or array of bool
        Whether it may be exercised at every step.
    dividend : float or array
        The yearly yield of the asset, as a fraction.
    dtype : dtype
        The type of the arithmetic and of the result: float64 or float32.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`.

    Returns
    -------
    array or scalar
        The value of each option. Scalars alone give a scalar.

    Examples
    --------
    >>> print(ops.binomial_option(36, 40, 1, 0.06, 0.2, steps=20, kind="put", american=True).round(1))
    4.5
    """
    real, steps = np.dtype(dtype), operator.index(steps)
    if real not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, not {real}")
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    terms = list(map(_numbers, _TERMS, (spot, strike, years, volatility, rate, dividend)))
    flags = with_views(american)
    if flags.dtype.kind not in "biuf":
        _check_flags(flags)
    columns = [read_as(each, real) for each in (*terms, _is_put(kind), flags)]
    shape = np.broadcast_shapes(*(column.shape for column in columns))
    table, is_bad = new_working(None, (*shape, len(columns)), real), new_zeros(None, (1,), np.int32)
    for batch in batches([table, *(broadcast(column, shape) for column in columns)], len(shape), rank=2):
        _tabulate[batch[1].shape](*batch, steps, is_bad)
    # The host reads the terms only to say what is wrong with them.
    if on_host(is_bad)[0]:
        _check_flags(flags)
        _check_terms(terms, steps, real)
    prices = price_options(table.reshape(-1, len(columns)), steps).reshape(shape)
    stays = out is not None or any(map(is_ours, columns))
    prices = prices if stays else on_host(prices)
    if not np.isfinite(reductions.max(prices, initial=0) if stays else prices.max(initial=0)):
        found = on_host(prices)
        _require(np.isfinite(found), found, f"the price overflows {real}: it comes to {{}}")
    return scalar_or_array(prices) if out is None else prices


@az.kernel
def _tabulate(
    table: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, steps: int, is_bad: Any
) -> None:
    """From an array for each term to a row for each option."""
    table[az.index()] = option = tuple(
        table.dtype.type(column[az.index()]) for column in (a, b, c, d, e, f, g, h)
    )
    spot, strike, years, volatility, rate, dividend, _, american = option
    are_amounts = all(0 <= amount < math.inf for amount in (spot, strike, years, volatility))
    are_valid = (
        are_amounts and math.isfinite(rate) and math.isfinite(dividend) and (american == 0 or american == 1)
    )
    # With a margin for rounding, since the host has the last word.
    if 1.001 * years * ((rate - dividend) / volatility) ** 2 > steps or not are_valid:
        is_bad[0] = 1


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
    kinds = on_host(kind)
    is_put = np.asarray(kinds == "put")
    _require(is_put | (kinds == "call"), kinds, 'kind must be "call" or "put", not {!r}')
    return is_put


def _check_flags(american: Any) -> None:
    flags = on_host(american)
    _require((flags == 0) | (flags == 1), flags, "american must be True or False, not {!r}")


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
