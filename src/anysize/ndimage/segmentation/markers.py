"""The markers that `watershed` makes when it is given none."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops, xp
from anysize.ndimage import measurements
from anysize.ndimage.segmentation.arguments import float_for
from anysize.ndimage.segmentation.reconstructing import reconstruct


def at_minima(image: az.Array, mask: Any, steps: np.ndarray) -> Any:
    """A label for each plateau that has no lower neighbour, or for each part of it that is in the mask."""
    if abs(steps).max(initial=0) > 1:
        raise ValueError(
            "markers=None needs a connectivity that reaches only the adjacent elements: give markers"
        )
    structure = np.zeros((3,) * image.ndim, bool)
    structure[tuple((1 + np.concatenate([steps, -steps, [[0] * image.ndim]])).T)] = True
    floats = float_for(image.dtype)
    heights = az.asarray(xp.where(image != image, math.inf, image.astype(floats)))
    has_lower = ops.minimum_filter(heights, footprint=structure, mode="nearest") < heights
    if not xp.any(has_lower):
        return az.zeros(image.shape, np.int32)
    # Water that runs from all the slopes covers every other plateau exactly, and stands above the minima.
    levels = az.empty(image.shape, floats)
    reconstruct(
        xp.where(has_lower, heights, math.inf), heights, "erosion", np.argwhere(structure) - 1, levels
    )
    is_minimum = levels > heights
    return measurements.label(is_minimum if mask is None else is_minimum & (mask != 0), structure)[0]


def on_grid(shape: tuple[int, ...], mask: Any, count: Any) -> az.Array:
    """Evenly spaced markers, of which about `count` fall in the mask."""
    if not count >= 1:
        raise ValueError(f"markers must be an array, None, or a number that is at least 1: got {count}")
    markers, size = az.zeros(shape, np.int64), math.prod(shape)
    if inside := size if mask is None else int(xp.count_nonzero(mask)):
        spacings = _spacings(shape, int(count / (inside / size)))
        points = markers[tuple(slice(int(each // 2), None, round(each)) for each in spacings)]
        points[...] = xp.arange(1, points.size + 1).reshape(points.shape)
    return markers


def _spacings(shape: tuple[int, ...], count: int) -> list[float]:
    """They are equal, but along the axes that are shorter than that, which get one point."""
    spacings = [1.0] * len(shape)
    axes = np.argsort(shape).tolist() if count < math.prod(shape) else []
    while axes:
        even = (float(math.prod(shape[axis] for axis in axes)) / count) ** (1 / len(axes))
        for axis in axes:
            spacings[axis] = min(even, shape[axis])
        axes = axes[1:] if shape[axes[0]] < even else []
    return spacings
