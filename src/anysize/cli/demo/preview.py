"""The demo's small before-and-after picture."""

import numpy as np

_SIDE, _GAP = 600, 8


def before_and_after(picture: np.ndarray, edges: np.ndarray) -> np.ndarray:
    before = _shrink(picture, np.add) / _block_areas(len(picture))
    # The strongest in each block: an average would fade a line of 2 pixels in 20 to nothing.
    after = _shrink(edges, np.maximum)
    panels = np.hstack([before, np.ones((_SIDE, _GAP)), after])
    shades: np.ndarray = np.rint(255 * panels.clip(0, 1)).astype(np.uint8)
    return shades


def _blocks(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each of the preview's pixels starts in the picture, and how many pixels it covers."""
    bounds = np.arange(_SIDE + 1) * size // _SIDE
    return bounds[:-1], np.maximum(np.diff(bounds), 1)


def _block_areas(size: int) -> np.ndarray:
    _, lengths = _blocks(size)
    return np.outer(lengths, lengths)


def _shrink(square: np.ndarray, combine: np.ufunc) -> np.ndarray:
    starts, lengths = _blocks(len(square))
    bands = (square[start : start + length] for start, length in zip(starts, lengths, strict=True))
    return np.stack([combine.reduceat(combine.reduce(band), starts) for band in bands])
