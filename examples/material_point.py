"""One step of the material point method for an elastic block: particles to a grid, forces there, and back.

python examples/material_point.py [particles]
"""

import sys

import numpy as np
from checking import whole_and_tiled

import anysize as az

CELLS, DT, GRAVITY, SHEAR, BULK = 32, 2e-4, 9.8, 400.0, 600.0  # the moduli are for a density of one
# Its position and velocity, its deformation, and the gradient of the velocity around it.
PARTICLE = np.dtype([("x", "f4", 3), ("v", "f4", 3), ("F", "f4", (3, 3)), ("C", "f4", (3, 3))])


@az.func
def stencil(x):
    """The first of the 3×3×3 nodes around a point, the point's place among them, and a quadratic spline's weights."""
    base = (x * CELLS - 0.5).astype(np.int64)
    place = x * CELLS - base.astype(np.float32)
    return (
        base,
        place,
        np.stack((0.5 * (1.5 - place) ** 2, 0.75 - (place - 1) ** 2, 0.5 * (place - 0.5) ** 2)),
    )


@az.kernel
def to_grid(particles, momentum, mass):
    p = particles[az.index()]
    identity = np.eye(3, dtype=np.float32)
    p.F[:] = (identity + np.float32(DT) * p.C) @ p.F
    stress = SHEAR * (p.F @ p.F.T - identity) + BULK * np.log(np.linalg.det(p.F)) * identity
    affine = (p.C / CELLS - 4 * DT * CELLS * stress).astype(np.float32)
    base, place, weights = stencil(p.x)
    for i in range(3):
        for j in range(3):
            for k in range(3):
                weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
                node = base[0] + i, base[1] + j, base[2] + k
                momentum[node] += weight * (p.v + affine @ (np.array((i, j, k), np.float32) - place))
                mass[node] += weight


@az.kernel
def on_grid(momentum, mass):
    """It leaves velocities in the place of the momentum. The floor stops whatever falls on it."""
    node = az.index()
    if mass[node] > 0:
        v = momentum[node] / mass[node]
        v[1] = max(v[1] - DT * GRAVITY, 0 if node[1] < 3 else -np.inf)
        momentum[node] = v


@az.kernel
def to_particles(particles, velocity):
    p = particles[az.index()]
    base, place, weights = stencil(p.x)
    v, gradient = np.zeros(3, np.float32), np.zeros((3, 3), np.float32)
    for i in range(3):
        for j in range(3):
            for k in range(3):
                share = (
                    weights[i, 0]
                    * weights[j, 1]
                    * weights[k, 2]
                    * velocity[base[0] + i, base[1] + j, base[2] + k]
                )
                v += share
                gradient += np.outer(share, np.array((i, j, k), np.float32) - place)
    p.v[:] = v
    p.C[:] = 4 * CELLS * gradient
    p.x[:] = p.x + DT * v


def block(count):
    particles, random = np.zeros(count, PARTICLE), np.random.default_rng(0)
    particles["x"], particles["v"] = random.uniform(0.06, 0.6, (count, 3)), random.normal(0, 0.5, (count, 3))
    particles["F"], particles["C"] = (
        np.eye(3) + random.normal(0, 0.02, (count, 3, 3)),
        random.normal(0, 1, (count, 3, 3)),
    )
    return particles


def step(particles):
    momentum, mass = az.zeros((CELLS, CELLS, CELLS, 3), np.float32), az.zeros((CELLS,) * 3, np.float32)
    to_grid[len(particles)](particles, momentum, mass)
    on_grid[mass.shape](momentum, mass)
    to_particles[len(particles)](particles, momentum)


def velocities_by_numpy(particles):
    x, v, f, c = (particles[name].astype(float) for name in PARTICLE.names)
    f = (np.eye(3) + DT * c) @ f
    stress = SHEAR * (f @ f.swapaxes(1, 2) - np.eye(3)) + BULK * np.log(np.linalg.det(f))[
        :, None, None
    ] * np.eye(3)
    affine, base = c / CELLS - 4 * DT * CELLS * stress, (x * CELLS - 0.5).astype(int)
    momentum, mass, shares = np.zeros((CELLS, CELLS, CELLS, 3)), np.zeros((CELLS, CELLS, CELLS, 1)), []
    for offset in np.ndindex(3, 3, 3):
        gap, node = base + offset - x * CELLS, tuple((base + offset).T)
        weight = np.where(abs(gap) < 0.5, 0.75 - gap**2, 0.5 * (1.5 - abs(gap)) ** 2).prod(
            axis=1, keepdims=True
        )
        np.add.at(momentum, node, weight * (v + np.einsum("nij,nj->ni", affine, gap)))
        np.add.at(mass, node, weight)
        shares.append((node, weight))
    velocity = momentum / np.maximum(mass, 1e-30) - (0, DT * GRAVITY, 0)
    velocity[:, :3, :, 1] = velocity[:, :3, :, 1].clip(0)
    return sum(weight * velocity[node] for node, weight in shares)


if __name__ == "__main__":
    start = block(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
    expected = velocities_by_numpy(start)

    def check():
        particles = start.copy()
        step(particles)
        np.testing.assert_allclose(particles["v"], expected, atol=1e-4)
        np.testing.assert_allclose(particles["x"], start["x"] + DT * expected, atol=1e-6)
        return f"{len(particles):,} particles, with a mean speed of {np.linalg.norm(particles['v'], axis=1).mean():.4f}"

    whole_and_tiled(check, start.nbytes + 16 * CELLS**3)
