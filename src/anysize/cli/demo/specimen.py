"""A made-up volume from a microscope: round cells in noise, many of which touch, each with a dark spot inside."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import anysize as az
from anysize.compiler.ir.call import Shape

SPACING = 0.5, 0.5, 0.5  # µm
# Each cube of this side holds at most one cell, which may reach into the next cubes.
_PITCH = 28
_STRAY, _LEAST_RADIUS, _MOST_RADIUS = 5, 10, 13
_BACKGROUND, _NOISE = 400.0, 250.0


@dataclass(frozen=True, slots=True)
class Specimen:
    shape: Shape
    cubes: np.ndarray  # for each: z, y, x, radius and brightness. Without a cell, the radius is 0.

    @classmethod
    def of(cls, shape: Shape) -> Self:
        random, counts = np.random.default_rng(0), tuple(length // _PITCH for length in shape)
        radii = random.uniform(_LEAST_RADIUS, _MOST_RADIUS, (*counts, 1))
        middles = (np.moveaxis(np.indices(counts), 0, -1) + 0.5) * _PITCH
        centres = middles + random.uniform(-_STRAY, _STRAY, middles.shape)
        centres = centres.clip(radii + 2, np.array(shape) - radii - 3)
        is_taken = random.random(radii.shape) < 0.7
        is_taken.flat[0] = True
        cubes = np.concatenate([centres, radii * is_taken, random.uniform(900, 1300, radii.shape)], axis=-1)
        return cls(shape, cubes.astype(np.float32))

    @property
    def cells(self) -> np.ndarray:
        return self.cubes[self.cubes[..., 3] > 0]

    def draw(self, volume: Any) -> Any:
        _draw[self.shape](self.cubes, volume)
        return volume


@az.kernel(floats=az.float32)
def _draw(cubes: Any, volume: Any) -> None:
    z, y, x = p = az.index()
    light = 0.0
    for near in range(8):
        k, j, i = tuple(
            min(max((p[axis] - _PITCH // 2) // _PITCH + (near >> axis & 1), 0), cubes.shape[axis] - 1)
            for axis in range(3)
        )
        cz, cy, cx, radius, brightness = cubes[k, j, i]
        square = (z - cz) ** 2 + (y - cy) ** 2 + (x - cx) ** 2
        if radius**2 / 6 < square < radius**2:
            light = max(light, brightness)
    volume[p] = az.saturate(
        _BACKGROUND + light + _NOISE * az.random_normal(0, p, dtype=az.float32), az.uint16
    )
