"""The demo's picture: a striped sun behind mountains, over a chequered plain."""

from typing import Any

import numpy as np

import anysize as az

_HORIZON = 0.62


@az.kernel(floats=az.float32)
def _paint(picture: Any, scale: float) -> None:
    y, x = az.index()
    u, v = (x + 0.5) * scale, (y + 0.5) * scale  # from 0 to 1, whatever the size

    sun = (u - 0.5) * (u - 0.5) + (v - 0.33) * (v - 0.33)
    shade = 0.08 + 0.55 * v
    if sun < 0.09:
        shade += 0.07
    if sun < 0.055 and (v < 0.27 or v * 28 - int(v * 28) > (v - 0.27) * 2.2):
        shade = 1.05 - 0.6 * v

    for ridge in range(2):
        height, frequency, amplitude = 0.0, 2.6 + 1.1 * ridge, 0.3 - 0.16 * ridge
        for octave in range(4):  # zigzags, each finer and lower than the last
            phase = u * frequency + 0.37 * octave + 0.2 + 0.5 * ridge
            height += amplitude * abs(phase - int(phase) - 0.5)
            frequency, amplitude = frequency * 2.3, amplitude * 0.45
        if v > _HORIZON - height * (0.35 + 2.2 * abs(u - 0.5)):
            shade = 0.24 - 0.19 * ridge

    if v > _HORIZON:
        distance = 1.0 / (v - _HORIZON + 0.06)
        square = (int(1.6 * distance) + int(2.2 * distance * (u - 0.5) + 64.0)) & 1
        shade = 0.3 + (square - 0.4) * (0.1 + 1.3 * (v - _HORIZON))

    # Too faint to see. Without it a wrong halo would go unnoticed wherever the picture is flat.
    grain = (((x & 1023) * (y & 1023) + 89 * (x & 255) + 53 * (y & 255)) & 255) / 65536
    picture[y, x] = shade + grain


def draw(size: int) -> np.ndarray:
    """A float32 picture with values from 0 to 1."""
    picture = np.empty((size, size), np.float32)
    _paint[picture.shape](picture, 1 / size)
    return picture
