"""Masks for the fluid demo: true where a cell is solid, with row 0 at the bottom."""

from pathlib import Path

import numpy as np

from anysize.array.metadata import Colours
from anysize.cli.terminal import fail
from anysize.io import require_memory
from anysize.io.files import open_arrays
from anysize.io.layout import Layout
from anysize.io.picture import as_picture, channels_last


def tilted_oval(width: int) -> np.ndarray:
    """Tilted, since the wake of a symmetric obstacle takes very long to start shedding."""
    height = width * 2 // 5 + 1
    y, x = np.ogrid[:height, :width]
    across, up = (x + 0.5) / height - 0.5, (y + 0.5) / height - 0.5
    inside: np.ndarray = (across**2 + up**2 + across * up < 0.065**2) & (height > 1)
    return inside


def from_picture(path: Path, side: int) -> np.ndarray:
    """The picture's dark parts, with its longer side scaled to `side`."""
    with open_arrays(path) as (array, *_):
        picture = channels_last(as_picture(array))
        page = picture[(0,) * (picture.ndim - 3)]
        layout = Layout.of(picture.shape, picture.dtype, picture._metadata)
        require_memory(page.nbytes + 16 * layout.rows * layout.columns, str(path))
        light = _lightness(np.asarray(page), layout)
    if not np.isfinite(light).all():
        fail(f"{path} holds values that are not finite")
    if light.min() == light.max():
        fail(f"{path} is all of one shade. Draw obstacles dark on light")
    solid: np.ndarray = light < light.min() / 2 + light.max() / 2
    for axis, length in enumerate(light.shape):
        cells = max(round(length * side / max(light.shape)), 1)
        # Any dark pixel makes its cell solid, so that a thin line still holds water.
        solid = np.logical_or.reduceat(solid, np.arange(cells) * length // cells, axis)
    return solid[::-1]


def _lightness(pixels: np.ndarray, layout: Layout) -> np.ndarray:
    """As seen on white paper."""
    full = float(np.iinfo(layout.dtype).max) if layout.dtype.kind in "iu" else 1.0
    light: np.ndarray = (
        pixels[..., : min(len(layout.colours.value), 3)].mean(axis=-1, dtype=np.float32) / full
    )
    if layout.colours is Colours.CMYK:
        light = (1 - light) * (1 - pixels[..., 3] / np.float32(full))
    if layout.alpha is not None:
        light = 1 - (1 - light) * (pixels[..., layout.alpha] / np.float32(full))
    return light
