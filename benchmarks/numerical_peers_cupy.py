"""Eigenvalues, the option tree and the fluid in CuPy. The first two have NumPy arrays in and out."""

import cupy as cp
import numpy as np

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


class CavityByArrays:
    """`lattice` is [direction, row, column]. The outermost cells are solid, and the last row is the lid."""

    def __init__(self, solid, lattice, omega, lid):
        self.solid, self.lattice, self.omega, self.lid = cp.asarray(solid), cp.asarray(lattice), omega, lid
        self.spare = self.lattice.copy()
        columns = (*zip(*DIRECTIONS, strict=True), WEIGHTS)
        self.tables = [cp.asarray(column, float)[:, None, None] for column in columns]
        self.blocked = [cp.roll(self.solid, (y, x), (0, 1)) for x, y in DIRECTIONS]

    def step(self, count):
        for _ in range(count):
            self.advance()
        cp.cuda.Device().synchronize()

    def advance(self):
        f, arrived, (cx, cy, weights) = self.lattice, self.spare, self.tables
        for q, (x, y) in enumerate(DIRECTIONS):
            arrived[q] = cp.where(
                self.blocked[q], f[DIRECTIONS.index((-x, -y))], cp.roll(f[q], (y, x), (0, 1))
            )
            if x and y < 0:
                arrived[q, -2] += 6 * WEIGHTS[q] * x * self.lid
        rho = arrived.sum(axis=0)
        ux, uy = (cx * arrived).sum(axis=0) / rho, (cy * arrived).sum(axis=0) / rho
        self.lattice = _collided(arrived, rho, ux, uy, self.solid, cx, cy, weights, self.omega)


_ADVANCE = cp.RawKernel(
    """extern "C" __global__ void advance(
        const bool *__restrict__ solid, const double *__restrict__ old, double *__restrict__ out,
        int height, int width, double omega, double lid
    ) {
        const int cx[] = {0, 1, -1, 0, 0, 1, -1, 1, -1}, cy[] = {0, 0, 0, 1, -1, 1, -1, -1, 1};
        const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, i = y * width + x, plane = height * width;
        if (x >= width || solid[i]) return;
        double f[9], weights[9], rho = 0, ux = 0, uy = 0;
        #pragma unroll
        for (int q = 0; q < 9; q++) {
            const int from = i - cy[q] * width - cx[q], opposite = q ? ((q - 1) ^ 1) + 1 : 0;
            weights[q] = q == 0 ? 4.0 / 9 : q < 5 ? 1.0 / 9 : 1.0 / 36;
            f[q] = old[solid[from] ? opposite * plane + i : q * plane + from];
            if (cy[q] < 0 && y == height - 2) f[q] += 6 * weights[q] * cx[q] * lid;
            rho += f[q], ux += cx[q] * f[q], uy += cy[q] * f[q];
        }
        ux /= rho, uy /= rho;
        #pragma unroll
        for (int q = 0; q < 9; q++) {
            const double along = cx[q] * ux + cy[q] * uy;
            const double balanced = weights[q] * rho * (1 - 1.5 * (ux * ux + uy * uy) + along * (3 + 4.5 * along));
            out[q * plane + i] = f[q] + omega * (balanced - f[q]);
        }
    }""",
    "advance",
)


class CavityByKernel(CavityByArrays):
    def advance(self):
        height, width = self.solid.shape
        numbers = np.int32(height), np.int32(width), np.float64(self.omega), np.float64(self.lid)
        _ADVANCE((-(-width // 256), height), (256,), (self.solid, self.lattice, self.spare, *numbers))
        self.lattice, self.spare = self.spare, self.lattice
