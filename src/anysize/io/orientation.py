"""The eight orientations of EXIF and TIFF. Any other value counts as upright, as it does in viewers."""

import numpy as np

_TRANSPOSED = (5, 6, 7, 8)
_BOTTOM_UP = (3, 4, 7, 8)
_RIGHT_TO_LEFT = (2, 3, 6, 7)


def upright_size(rows: int, columns: int, orientation: int) -> tuple[int, int]:
    return (columns, rows) if orientation in _TRANSPOSED else (rows, columns)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (pages, rows, columns, channels) the right way up. Kernels take any strides: no copy."""
    if orientation in _TRANSPOSED:
        pixels = pixels.swapaxes(1, 2)
    if orientation in _BOTTOM_UP:
        pixels = pixels[:, ::-1]
    if orientation in _RIGHT_TO_LEFT:
        pixels = pixels[:, :, ::-1]
    return pixels
