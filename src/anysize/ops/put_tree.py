"""Rolling a put's binomial tree back from expiry.

Node j of level i stands for the spot times u ** (2j - i). A work item holds a window of neighbouring nodes,
which loses one node with each level. A small tree fits one window. A large one is rolled back in passes, each
of which has many overlapping windows.

Inside a window, nodes are stored by their spot, so levels take turns in two rows:

    row 0:   0   1   2   3       levels 0, 2, ... counted from the window's first
    row 1:     0   1   2         levels 1, 3, ...

A node that is worthless, or exercised at once, then keeps its value from turn to turn, and needs no work
until a neighbour changes. That is three quarters of an American put's tree.
"""

import math
from typing import Any

import numpy as np

import anysize as az

# The most steps that one window takes. Each is a program of its own, so there are few.
_CPU_TREES, _GPU_TREES = (64, 1024, 16384), (64, 1024)
_PASS_LEVELS, _PASS_NODES = 256, 768
_MOST_NODES_BETWEEN_PASSES = 2**24
# This many neighbouring spots share one call of exp.
_RUN = 16


def price_puts(puts: np.ndarray, steps: int) -> np.ndarray:
    """`puts` has rows of spot, strike, years, rate, dividend, volatility, and 1 if American."""
    prices = np.empty((len(puts), 1), puts.dtype)
    trees = _CPU_TREES if az.device().kind == "cpu" else _GPU_TREES
    if tree := next((most for most in trees if steps <= most), None):
        _roll_back[len(puts), 1](puts, None, prices[:, None], np.array([steps] * 3), tree + 1)
    else:
        # Only to bound the host's memory: a level of a million large trees would not fit.
        together = max(_MOST_NODES_BETWEEN_PASSES // steps, 1)
        for first in range(0, len(puts), together):
            prices[first : first + together] = _in_passes(puts[first : first + together], steps)
    return prices[:, 0]


def _in_passes(puts: np.ndarray, steps: int) -> np.ndarray:
    # Every pass has the first one's windows, so that one plan serves all. Those past the top of a level,
    # and whatever the last one reads past its end, reach no node of the tree.
    windows = steps // _PASS_NODES + 1
    earlier, later = np.zeros((2, len(puts), windows + 1, _PASS_NODES), puts.dtype)
    level = steps
    while level:
        levels = level % _PASS_LEVELS or _PASS_LEVELS
        known = None if level == steps else later.reshape(len(puts), -1)
        span = np.array([steps, level, levels])
        _roll_back[len(puts), windows](puts, known, earlier, span, _PASS_NODES + _PASS_LEVELS)
        earlier, later, level = later, earlier, level - levels
    roots: np.ndarray = later[:, 0, :1]
    return roots


@az.kernel
def _roll_back(puts: Any, later: Any, earlier: Any, span: Any, size: int) -> None:
    """From the nodes of `level`, which are in `later` or else the payoff, find those `levels` before.

    `span` is an array because each new value of a scalar that bounds a loop costs a new plan.
    """
    put, window = az.index()
    steps, level, levels = span[0], span[1], max(min(span[2], size - earlier.shape[2]), 0)
    spot, strike, years, rate, dividend, volatility, american = puts[put]
    jump, weights = _one_step(years / steps, rate, dividend, volatility)
    first = window * earlier.shape[2]
    count = earlier.shape[2] + levels

    values, floors = az.private_array((2, size), puts.dtype), az.private_array((2, size), puts.dtype)
    _fill_payoffs(values, count, spot, strike, jump, 2 * first - level)
    if american:
        for node in range(count):
            floors[0, node], floors[1, node] = values[0, node], values[1, node]
    if later is not None:
        for node in range(count):
            values[0, node] = later[put, first + node]
    # Values that fade further would become subnormal, which some CPUs compute a hundred times slower.
    negligible = strike * (np.finfo(puts.dtype).tiny / np.finfo(puts.dtype).eps)
    _roll_window(values, floors, count, levels, weights, negligible)
    for node in range(earlier.shape[2]):
        earlier[put, window, node] = values[levels % 2, node + levels // 2]


def _one_step(years: Any, rate: Any, dividend: Any, volatility: Any) -> Any:
    """The logarithm of u; then the discounted probability of a step up, and the share lost to discounting."""
    jump = volatility * math.sqrt(years)
    fall = math.expm1(-jump)
    up = (math.expm1((rate - dividend) * years) - fall) / (math.expm1(jump) - fall) if jump > 0 else 0.5
    return jump, (math.exp(-rate * years) * up, -math.expm1(-rate * years))


def _fill_payoffs(payoffs: Any, count: Any, spot: Any, strike: Any, jump: Any, lowest: Any) -> None:
    # A run of huge jumps could span the whole range of exponents.
    run = 1 if jump > 1 else min(count, _RUN)
    rises = az.private_array(_RUN, payoffs.dtype)
    for node in range(run):
        rises[node] = math.exp(2 * node * jump)
    for start in range(0, count, run):
        for row in range(2):
            anchor = spot * math.exp((lowest + row + 2 * start) * jump) if spot > 0 else 0
            for node in range(min(run, count - start)):
                payoffs[row, start + node] = max(strike - anchor * rises[node], 0)


def _roll_window(values: Any, floors: Any, count: Any, levels: Any, weights: Any, negligible: Any) -> None:
    """Two levels a turn. After the first, the nodes outside `low` to `high` lie on their floors."""
    low, high = 0, count
    for turn in range((levels + 1) // 2):
        end = count - 1 - turn
        # Clamped at both ends, which shows the compiler that no index needs a check.
        start, stop = max(min(low - 1, end), turn), max(min(high, end), 0)
        for node in range(start, stop):
            values[1, node] = max(_held(values[0, node], values[0, node + 1], weights), floors[1, node])
        if 2 * turn + 1 == levels:
            break
        for node in range(max(start, turn + 1), min(stop + 1, end)):
            values[0, node] = max(_held(values[1, node - 1], values[1, node], weights), floors[0, node])
        if turn == 0:
            while low < high and not _is_raised(values, floors, low, negligible):
                low += 1
            while low < high and not _is_raised(values, floors, high - 1, negligible):
                high -= 1
        else:
            if low > 0 and _is_raised(values, floors, low - 1, negligible):
                low -= 1
            if high < count and _is_raised(values, floors, high, negligible):
                high += 1


def _held(below: Any, above: Any, weights: Any) -> Any:
    """A node's value if it is not exercised. Two weights that sum to nearly 1 would be rounded the same way
    at every level, and a tall float32 tree would drift."""
    up, lost = weights
    return below + az.fma(up, above - below, -lost * below)


def _is_raised(values: Any, floors: Any, node: Any, negligible: Any) -> Any:
    return values[0, node] - floors[0, node] > negligible or values[1, node] - floors[1, node] > negligible
