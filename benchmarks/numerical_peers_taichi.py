"""The fluid in Taichi."""

import numpy as np
import taichi as ti

from anysize.ops.d2q9 import DIRECTIONS, WEIGHTS

OPPOSITE = [DIRECTIONS.index((-x, -y)) for x, y in DIRECTIONS]


@ti.data_oriented
class Cavity:
    """The outermost cells of `solid` are solid, and its last row is the lid."""

    def __init__(self, solid: np.ndarray, omega: float, lid: float) -> None:
        ti.init(arch=ti.cpu, default_fp=ti.f64, log_level=ti.ERROR)
        self.omega, self.lid, (self.height, self.width) = omega, lid, solid.shape
        self.solid = ti.field(ti.u8, solid.shape)
        self.solid.from_numpy(solid.view(np.uint8))
        self.old, self.new = (ti.Vector.field(9, ti.f64, solid.shape) for _ in range(2))
        self.old.fill(WEIGHTS)
        self.new.fill(WEIGHTS)

    def step(self, n: int) -> None:
        for _ in range(n):
            self._advance(self.old, self.new)
            self.old, self.new = self.new, self.old
        ti.sync()

    def populations(self) -> np.ndarray:
        return np.moveaxis(self.old.to_numpy(), -1, 0)

    @ti.kernel
    def _advance(self, old: ti.template(), new: ti.template()):
        for y in range(1, self.height - 1):
            push = self.lid if y == self.height - 2 else 0.0
            for x in range(1, self.width - 1):
                if not self.solid[y, x]:
                    f, u = ti.Vector.zero(ti.f64, 9), ti.Vector.zero(ti.f64, 2)
                    for q in ti.static(range(9)):
                        cx, cy = ti.static(DIRECTIONS[q])
                        if self.solid[y - cy, x - cx]:
                            f[q] = old[y, x][OPPOSITE[q]]
                            if ti.static(cy < 0):
                                f[q] += 6 * WEIGHTS[q] * cx * push
                        else:
                            f[q] = old[y - cy, x - cx][q]
                        u += f[q] * ti.Vector([cx, cy])
                    rho = f.sum()
                    u /= rho
                    base = 1 - 1.5 * u.dot(u)
                    for q in ti.static(range(9)):
                        along = u.dot(ti.Vector(DIRECTIONS[q]))
                        balanced = WEIGHTS[q] * rho * (base + along * (3 + 4.5 * along))
                        new[y, x][q] = f[q] + self.omega * (balanced - f[q])
