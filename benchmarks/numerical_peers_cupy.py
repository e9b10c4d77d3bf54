"""Eigenvalues, the option tree and the fluid in CuPy, with NumPy arrays in and out."""

import cupy as cp

from anysize.ops.d2q9 import DIRECTIONS, WEIGHTS


def eigenvalues(d, e):
    return cp.asnumpy(cp.linalg.eigvalsh(cp.diag(cp.asarray(d)) + cp.diag(cp.asarray(e), -1)))


@cp.fuse()
def _level(below, above, down, up, floor):
    return cp.maximum(down * below + up * above, floor)


def american_puts(spots, strikes, years, rate, volatility, steps):
    spots, strikes, dt = cp.asarray(spots), cp.asarray(strikes), cp.asarray(years) / steps
    jump = volatility * cp.sqrt(dt)
    p = (cp.exp(rate * dt) - cp.exp(-jump)) / (2 * cp.sinh(jump))
    up, down = cp.exp(-rate * dt) * p, cp.exp(-rate * dt) * (1 - p)
    pays = cp.maximum(strikes - spots * cp.exp(cp.arange(-steps, steps + 1)[:, None] * jump), 0)
    values = pays[::2]
    for back in range(1, steps + 1):
        values = _level(values[:-1], values[1:], down, up, pays[back:-back:2])
    return cp.asnumpy(values[0])


@cp.fuse()
def _collided(f, rho, ux, uy, solid, cx, cy, weight, omega):
    along = cx * ux + cy * uy
    balanced = weight * rho * (1 - 1.5 * (ux * ux + uy * uy) + along * (3 + 4.5 * along))
    return cp.where(solid, weight, f + omega * (balanced - f))


def cavity_steps(solid, lattice, omega, lid, steps):
    """Advances `lattice`, which is [direction, row, column]. The last row of `solid` is the lid."""
    solid, f = cp.asarray(solid), cp.asarray(lattice)
    arrived = cp.empty_like(f)
    cx, cy, weights = (
        cp.asarray(column, float)[:, None, None] for column in (*zip(*DIRECTIONS, strict=True), WEIGHTS)
    )
    blocked = [cp.roll(solid, (y, x), (0, 1)) for x, y in DIRECTIONS]
    for _ in range(steps):
        for q, (x, y) in enumerate(DIRECTIONS):
            arrived[q] = cp.where(blocked[q], f[DIRECTIONS.index((-x, -y))], cp.roll(f[q], (y, x), (0, 1)))
            if x and y < 0:
                arrived[q, -2] += 6 * WEIGHTS[q] * x * lid
        rho = arrived.sum(axis=0)
        ux, uy = (cx * arrived).sum(axis=0) / rho, (cy * arrived).sum(axis=0) / rho
        f = _collided(arrived, rho, ux, uy, solid, cx, cy, weights, omega)
    f.get(out=lattice)
