"""Lennard-Jones particles in a periodic box. Each finds its neighbours through a list of the particles in each cell.

python examples/molecular_dynamics.py [particles along an edge]
"""

import sys

import numpy as np
from checking import whole_and_tiled

import anysize as az

CUTOFF, SPACING, MOST_IN_CELL = 2.5, 1.1, 48


@az.kernel
def fill_cells(pos, box, counts, members):
    i = az.index()
    x, y, z = (pos[i] * (len(counts) / box)).astype(np.int64) % len(counts)
    members[x, y, z, az.atomic_add(counts, (x, y, z), 1)] = i


@az.kernel
def find_forces(pos, box, counts, members, force):
    i = az.index()
    home = (pos[i] * (len(counts) / box)).astype(np.int64)
    total = np.zeros_like(pos[i])
    for neighbour in range(27):
        x, y, z = (home + np.array((neighbour // 9, neighbour // 3 % 3, neighbour % 3)) - 1) % len(counts)
        for j in members[x, y, z, : counts[x, y, z]]:
            d = pos[i] - pos[j]
            d -= box * np.rint(d * (1 / box))
            r = np.linalg.norm(d)
            if j != i and r < CUTOFF:
                s = 1 / (r * r)
                total += 24 * s**4 * (2 * s**3 - 1) * d
    force[i] = total


@az.kernel
def move(pos, vel, force, box, dt):
    i = az.index()
    vel[i] += dt * force[i]
    pos[i] = (pos[i] + dt * vel[i]) % box


def lattice(edge):
    """The particles, a little out of place, and the side of their box."""
    pos = np.indices((edge,) * 3).reshape(3, -1).T + np.random.default_rng(0).uniform(0.4, 0.6, (edge**3, 3))
    return np.ascontiguousarray(pos * SPACING, np.float32), edge * SPACING


def step(pos, vel, box, dt=0.002):
    cells = (int(box / CUTOFF),) * 3
    counts, members = az.zeros(cells, np.int32), az.empty((*cells, MOST_IN_CELL), np.int32)
    force = az.empty(pos.shape, pos.dtype)
    fill_cells[len(pos)](pos, box, counts, members)
    find_forces[len(pos)](pos, box, counts, members, force)
    move[len(pos)](pos, vel, force, box, dt)


def forces_by_scipy(pos, box):
    from scipy.spatial import cKDTree

    i, j = cKDTree(pos, boxsize=box).query_pairs(CUTOFF, output_type="ndarray").T
    d = (pos[i] - pos[j] + box / 2) % box - box / 2
    s = 1 / (d * d).sum(axis=1, keepdims=True)
    force, pairs = np.zeros_like(pos), 24 * s**4 * (2 * s**3 - 1) * d
    np.add.at(force, i, pairs)
    np.add.at(force, j, -pairs)
    return force


if __name__ == "__main__":
    start, side = lattice(int(sys.argv[1]) if len(sys.argv) > 1 else 24)
    expected = 0.002 * forces_by_scipy(start.astype(float), side)

    def check():
        pos, vel = start.copy(), np.zeros_like(start)
        step(pos, vel, side)
        np.testing.assert_allclose(vel, expected, atol=1e-3 * abs(expected).max())
        return f"{len(pos):,} particles, with a kinetic energy of {(vel**2).sum() / 2:.3f} after one step"

    whole_and_tiled(check, 4 * start.nbytes)
