"""Rolling a put's binomial tree back from expiry.

Node j of level i stands for the spot times u ** (2j - i). A CPU's work item, or a GPU's group, holds a
window of neighbouring nodes, which loses one node with each level. A small tree fits one window. A large one is
rolled back in passes, each of which has many overlapping windows.

Inside a CPU's window, nodes are stored by their spot, so levels take turns in two rows:

    row 0:   0   1   2   3       levels 0, 2, ... counted from the window's first
    row 1:     0   1   2         levels 1, 3, ...

A node that is worthless, or exercised at once, then keeps its value from turn to turn, and needs no work
until a neighbour changes. That is three quarters of an American put's tree.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import new_temporary, new_working

# The most steps that one window takes. Each is a program of its own, so there are few.
_CPU_TREES, _GPU_TREES = (64, 1024, 16384), (64, 1024)
_PASS_LEVELS, _PASS_NODES = 256, 768
# This many neighbouring spots share one call of exp.
_RUN = 16


def price_options(options: Any, steps: int) -> Any:
    """`options` has rows of spot, strike, years, volatility, rate, dividend, 1 if a put, and 1 if American."""
    prices = new_working(options, (len(options), 1), options.dtype)
    trees = _gpu_trees(options.dtype) if hardware.is_gpu() else _CPU_TREES
    if tree := next((most for most in trees if steps <= most), None):
        _pass(options, None, prices, (steps, steps, steps), 1, tree + 1)
        return prices
    # Every pass has the first one's windows, so that one plan serves all. Those past the top of a level
    # reach no node of the tree.
    shape, size = (len(options), (steps // _PASS_NODES + 1) * _PASS_NODES), _PASS_NODES + _PASS_LEVELS
    with az.fuse():
        both, later, level = [new_temporary(options, shape, options.dtype) for _ in range(2)], None, steps
        while level > _PASS_LEVELS:
            earlier, levels = both[later is both[0]], level % _PASS_LEVELS or _PASS_LEVELS
            _pass(options, later, earlier, (steps, level, levels), _PASS_NODES, size)
            later, level = earlier, level - levels
        _pass(options, later, prices, (steps, level, level), 1, size)
    return prices


def _gpu_trees(dtype: np.dtype) -> list[int]:
    """Those whose four rows fit a group's local memory, of which some devices have only 32 KiB."""
    return [most for most in _GPU_TREES if 4 * (most + 1) * dtype.itemsize <= hardware.local_bytes()]


def _pass(options: Any, later: Any, earlier: Any, span: tuple[int, int, int], nodes: int, size: int) -> None:
    """From the nodes of a level, which are in `later` or else the payoff, find those some levels before.

    `span` is the tree's steps, that level, and how many levels. A window of up to `size` nodes ends with `nodes`.
    """
    grid = len(options), earlier.shape[1] // nodes
    launch = _roll_in_group[*grid, 1] if hardware.is_gpu() else _roll_in_item[grid]
    # As scalars that bound a loop, each new span would cost a new plan.
    launch(options, later, earlier, np.array(span), nodes, size)


def _as_put(option: Any, steps: Any) -> Any:
    """A call is worth exactly the put with spot and strike exchanged, and rate and dividend too.

    A put's values never grow with the spot, which overflows at the top of a tall tree.
    """
    spot, strike, years, volatility, rate, dividend, is_put, american = option
    if not is_put:
        spot, strike, rate, dividend = strike, spot, dividend, rate
    return spot, strike, *_one_step(years / steps, rate, dividend, volatility), american


@az.kernel
def _roll_in_item(options: Any, later: Any, earlier: Any, span: Any, nodes: int, size: int) -> None:
    put, window = az.index()
    level, levels = span[1], max(min(span[2], size - nodes), 0)
    spot, strike, jump, weights, american = _as_put(options[put], span[0])
    first, count, real = window * nodes, nodes + levels, options.dtype

    values, floors = az.private_array((2, size), real), az.private_array((2, size), real)
    _fill_payoffs(values, count, spot, strike, jump, 2 * first - level)
    if american:
        for node in range(count):
            floors[0, node], floors[1, node] = values[0, node], values[1, node]
    if later is not None:
        for node in range(count):
            values[0, node] = later[put, min(first + node, later.shape[1] - 1)]
    # Values that fade further would become subnormal, which some CPUs compute a hundred times slower.
    negligible = strike * (np.finfo(real).tiny / np.finfo(real).eps)
    _roll_window(values, floors, count, levels, weights, negligible)
    for node in range(nodes):
        earlier[put, first + node] = values[levels % 2, node + levels // 2]


@az.kernel(group=hardware.teams(3, 256))
def _roll_in_group(options: Any, later: Any, earlier: Any, span: Any, nodes: int, size: int) -> None:
    (put, window, _), item, items = az.group_index(), az.local_index()[2], az.group_shape()[2]
    level, levels = span[1], max(min(span[2], size - nodes), 0)
    spot, strike, jump, weights, american = _as_put(options[put], span[0])
    first, count = window * nodes, nodes + levels

    values, floors = az.local_array((2, size), options.dtype), az.local_array((2, size), options.dtype)
    for node in range(item, count, items):
        for row in (1, 0):
            price = spot * math.exp((2 * (first + node) - level + row) * jump) if spot > 0 else 0
            payoff = max(strike - price, 0)
            floors[row, node] = payoff if american else 0
        values[0, node] = payoff if later is None else later[put, min(first + node, later.shape[1] - 1)]
    az.barrier()
    for done in range(levels):
        old, new = values[done % 2], values[(done + 1) % 2]
        for node in range(item, count - 1 - done, items):
            floor = floors[(done + 1) % 2, min(node + (done + 1) // 2, size - 1)]
            new[node] = max(_held(old[node], old[node + 1], weights), floor)
        az.barrier()
    for node in range(item, nodes, items):
        earlier[put, first + node] = values[levels % 2, node]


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
