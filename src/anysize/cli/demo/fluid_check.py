"""The fluid demo's second opinion, in plain NumPy and sharing no code with the kernels."""

import numpy as np

# (x, y), in an order that puts the opposite of q at 8 - q.
_DIRECTIONS = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
_WEIGHTS = np.outer([1, 4, 1], [1, 4, 1]).reshape(9, 1, 1) / 36


def plain_velocity(solid: np.ndarray, viscosity: float, inflow: float, steps: int) -> np.ndarray:
    """[2, height, width], in a channel that is fed on the left and periodic from top to bottom."""
    velocity = np.multiply.outer([inflow, 0], np.ones(solid.shape))
    populations = _equilibrium(np.ones(solid.shape), velocity)
    for _ in range(steps):
        populations = _streamed(populations, solid, inflow)
        density = populations.sum(axis=0)
        velocity = np.einsum("qc,qyx->cyx", _DIRECTIONS, populations) / density
        populations += (_equilibrium(density, velocity) - populations) / (3 * viscosity + 0.5)
        populations[:, solid] = _WEIGHTS[:, 0]
    return np.where(solid, 0, velocity)


def _equilibrium(density: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    along = np.einsum("qc,cyx->qyx", _DIRECTIONS, velocity)
    balanced: np.ndarray = (
        _WEIGHTS * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0))
    )
    return balanced


def _streamed(old: np.ndarray, solid: np.ndarray, inflow: float) -> np.ndarray:
    new = np.empty_like(old)
    for q, (x, y) in enumerate(_DIRECTIONS):
        moved, blocked = np.roll(old[q], (y, x), (0, 1)), np.roll(solid, (y, x), (0, 1))
        if x < 0:
            moved[:, -1], blocked[:, -1] = old[q, :, -1] / old[:, :, -1].sum(axis=0), np.roll(solid[:, -1], y)
        new[q] = np.where(blocked, old[8 - q], moved)
        if x > 0:
            new[q, :, 0] = old[8 - q, :, 0] + 6 * _WEIGHTS[q, 0] * inflow
    return new
