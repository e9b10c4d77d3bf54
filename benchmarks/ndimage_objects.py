"""Binary images whose objects are easy or hard to label, of any rank."""

from functools import lru_cache

import numpy as np
from ndimage_rows import Shape, noise

from anysize import ndimage, ops

# The share of set pixels at which an object first spans the image, by rank.
_PERCOLATION = {2: 0.5927, 3: 0.3116}


@lru_cache(2)
def blobs(shape: Shape) -> np.ndarray:
    """Smoothed noise, whose highest quarter makes objects some tens of pixels wide."""
    smooth = ops.gaussian_filter(noise(shape), 6 if len(shape) == 2 else 3)
    return smooth > np.quantile(smooth.ravel()[::101], 0.75 if len(shape) == 2 else 0.92)


@lru_cache(2)
def blob_labels(shape: Shape) -> tuple[np.ndarray, int]:
    return ndimage.label(blobs(shape))


def percolating(shape: Shape) -> np.ndarray:
    return noise(shape) < _PERCOLATION[len(shape)]


def checkerboard(shape: Shape) -> np.ndarray:
    image = np.ones(shape, bool)
    for places in np.indices(shape, sparse=True):
        image ^= places % 2 == 1
    return image


def spiral(shape: Shape) -> np.ndarray:
    """One line, a pixel wide, with a gap of a pixel between its turns."""
    y, x = (places.astype(np.int16) for places in np.indices(shape, sparse=True))
    image = np.minimum(np.minimum(y, y[::-1]), np.minimum(x, x[:, ::-1])) % 2 == 0
    rings = np.arange(0, min(shape) // 2 - 2, 2)
    image[rings + 1, rings], image[rings + 2, rings + 1] = False, True
    return image


def maze(shape: Shape) -> np.ndarray:
    """One tree of corridors, a pixel wide: each cell opens either downwards or to the right."""
    image = np.zeros(shape, bool)
    is_down = noise(shape)[::2, ::2] < 0.5
    is_down[:, -1], is_down[-1] = True, False
    image[::2, ::2], image[1::2, ::2], image[::2, 1::2] = True, is_down, ~is_down
    return image
