"""The option tree and the fluid as parallel Numba loops."""

import math

import numpy as np
from numba import njit, prange

from anysize.ops.d2q9 import DIRECTIONS, WEIGHTS

OPPOSITE = tuple(DIRECTIONS.index((-x, -y)) for x, y in DIRECTIONS)


@njit(fastmath=True)
def _level(later, earlier, floor, below, above):
    """A function of its own, since Numba does not vectorise this loop inside a prange."""
    for j in range(len(earlier)):
        earlier[j] = max(below * later[j] + above * later[j + 1], floor[j])


@njit(parallel=True, fastmath=True)
def american_puts(spots, strikes, years, rate, volatility, steps):
    prices = np.empty(len(spots))
    for option in prange(len(spots)):
        dt = years[option] / steps
        up = math.exp(volatility * math.sqrt(dt))
        p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
        above, below = math.exp(-rate * dt) * p, math.exp(-rate * dt) * (1 - p)
        # What exercise pays at each spot, split by parity so that a level reads it contiguously.
        pays = np.empty((2, steps + 1))
        spot = spots[option] / up**steps
        for k in range(2 * steps + 1):
            pays[k % 2, k // 2] = max(strikes[option] - spot, 0.0)
            spot *= up
        later, earlier = pays[0].copy(), np.empty(steps + 1)
        for back in range(1, steps + 1):
            _level(later, earlier[: steps + 1 - back], pays[back % 2, back // 2 :], below, above)
            later, earlier = earlier, later
        prices[option] = later[0]
    return prices


@njit(fastmath=True, error_model="numpy")
def _cavity_row(solid, old, new, y, omega, lid):
    """A direction at a time, so that each loop vectorises. One loop over cells does not, and is slower."""
    count = solid.shape[1] - 2
    arrived, moments = np.empty((9, count)), np.zeros((3, count))
    rho, ux, uy = moments[0], moments[1], moments[2]
    for q in range(9):
        cx, cy = DIRECTIONS[q]
        push = 6 * WEIGHTS[q] * cx * lid if cy < 0 else 0.0
        blocked, streamed = solid[y - cy, 1 - cx :], old[q, y - cy, 1 - cx :]
        bounced, f = old[OPPOSITE[q], y, 1:], arrived[q]
        for x in range(count):
            f[x] = streamed[x]
        for x in range(count):
            if blocked[x]:
                f[x] = bounced[x] + push
        for x in range(count):
            rho[x] += f[x]
            ux[x] += cx * f[x]
            uy[x] += cy * f[x]
    for x in range(count):
        ux[x], uy[x] = ux[x] / rho[x], uy[x] / rho[x]
    for q in range(9):
        (cx, cy), weight = DIRECTIONS[q], WEIGHTS[q]
        f, out, is_solid = arrived[q], new[q, y, 1:], solid[y, 1:]
        for x in range(count):
            along = cx * ux[x] + cy * uy[x]
            balanced = (
                weight * rho[x] * (1 - 1.5 * (ux[x] * ux[x] + uy[x] * uy[x]) + along * (3 + 4.5 * along))
            )
            relaxed = f[x] + omega * (balanced - f[x])
            out[x] = weight if is_solid[x] else relaxed


@njit(parallel=True)
def cavity_step(solid, old, new, omega, lid):
    """Lattices are [direction, row, column]. The outermost cells are solid, and the last row is the lid."""
    for y in prange(1, len(solid) - 1):
        _cavity_row(solid, old, new, np.int64(y), omega, lid if y == len(solid) - 2 else 0.0)
