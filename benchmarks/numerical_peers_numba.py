"""The option tree and the fluid as parallel Numba loops."""

import math

import numpy as np
from numba import njit, prange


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


@njit(inline="always")
def _relaxed(f, weight, rho, along, base, omega):
    return f + omega * (weight * rho * (base + along * (3 + 4.5 * along)) - f)


@njit(parallel=True, fastmath=True, error_model="numpy")
def cavity_step(solid, old, new, omega, lid):
    """Lattices are [direction, row, column]. The outermost cells are solid, and the last row is the lid."""
    height, width = solid.shape
    for y in prange(1, height - 1):
        push = lid / 6 if y == height - 2 else 0.0
        for x in range(1, width - 1):
            if solid[y, x]:
                continue
            f0 = old[0, y, x]
            f1 = old[2, y, x] if solid[y, x - 1] else old[1, y, x - 1]
            f2 = old[1, y, x] if solid[y, x + 1] else old[2, y, x + 1]
            f3 = old[4, y, x] if solid[y - 1, x] else old[3, y - 1, x]
            f4 = old[3, y, x] if solid[y + 1, x] else old[4, y + 1, x]
            f5 = old[6, y, x] if solid[y - 1, x - 1] else old[5, y - 1, x - 1]
            f6 = old[5, y, x] - push if solid[y + 1, x + 1] else old[6, y + 1, x + 1]
            f7 = old[8, y, x] + push if solid[y + 1, x - 1] else old[7, y + 1, x - 1]
            f8 = old[7, y, x] if solid[y - 1, x + 1] else old[8, y - 1, x + 1]
            rho = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
            ux, uy = (f1 - f2 + f5 - f6 + f7 - f8) / rho, (f3 - f4 + f5 - f6 - f7 + f8) / rho
            base = 1 - 1.5 * (ux * ux + uy * uy)
            new[0, y, x] = _relaxed(f0, 4 / 9, rho, 0.0, base, omega)
            new[1, y, x] = _relaxed(f1, 1 / 9, rho, ux, base, omega)
            new[2, y, x] = _relaxed(f2, 1 / 9, rho, -ux, base, omega)
            new[3, y, x] = _relaxed(f3, 1 / 9, rho, uy, base, omega)
            new[4, y, x] = _relaxed(f4, 1 / 9, rho, -uy, base, omega)
            new[5, y, x] = _relaxed(f5, 1 / 36, rho, ux + uy, base, omega)
            new[6, y, x] = _relaxed(f6, 1 / 36, rho, -ux - uy, base, omega)
            new[7, y, x] = _relaxed(f7, 1 / 36, rho, ux - uy, base, omega)
            new[8, y, x] = _relaxed(f8, 1 / 36, rho, uy - ux, base, omega)
