"""Paint two images at once, on a queue each, and blend them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeAlias

import numpy as np

import anysize as az
from anysize import ops
from anysize.cli.demo.report import confirm, say, timed
from anysize.io import require_memory

# A colour in levels of 255, and the top, bottom, left and right of its region as parts of the side.
Patch: TypeAlias = tuple[tuple[int, int, int, int], tuple[float, float, float, float]]

_BASE: Sequence[Patch] = (
    ((20, 40, 90, 255), (0, 1, 0, 1)),
    ((250, 200, 30, 255), (0.1, 0.6, 0.1, 0.7)),
    ((30, 170, 80, 255), (0.7, 0.95, 0, 0.5)),
)
_TOP: Sequence[Patch] = (
    ((255, 255, 255, 0), (0, 1, 0, 1)),
    ((220, 30, 60, 255), (0.3, 0.9, 0.4, 0.9)),
    ((0, 0, 0, 128), (0, 0.2, 0.5, 1)),
)
_ALPHA = 0.4


def run(size: int = 4099) -> None:
    require_memory(28 * size * size, f"two images of {size}×{size} pixels")
    say("Input", f"two images of {size}×{size}, RGBA unorm_int8")
    base, top = (az.Image(np.zeros((size, size, 4), np.uint8), copy=False) for _ in range(2))
    with timed("Fill"), ThreadPoolExecutor(2) as pool:
        # Each thread launches on a queue of its own. The context carries the choice of device.
        fills = partial(_paint, base, _BASE), partial(_paint, top, _TOP)
        for fill in [pool.submit(copy_context().run, each) for each in fills]:
            fill.result()
    with timed("Blend"):
        blended = ops.overlay(base, top, _ALPHA)
    confirm((blended.numpy() == _expected(size)).all(axis=-1), "pixels", "NumPy's answer")


def _paint(image: az.Image, patches: Sequence[Patch]) -> None:
    for colour, bounds in patches:
        image.fill(np.divide(colour, 255), _region(bounds, image.shape[0]))


def _region(bounds: Sequence[float], size: int) -> tuple[slice, slice]:
    top, bottom, left, right = (round(part * size) for part in bounds)
    return slice(top, bottom), slice(left, right)


def _expected(size: int) -> np.ndarray:
    """Fifths of a level are never near a tie, so the answer is exact."""
    uppermost = np.zeros((2, size, size), np.uint8)
    for numbers, patches in zip(uppermost, (_BASE, _TOP), strict=True):
        for number, (_, bounds) in enumerate(patches):
            numbers[_region(bounds, size)] = number
    below, above = (np.array([colour for colour, _ in patches]) for patches in (_BASE, _TOP))
    blends = np.rint((1 - _ALPHA) * below[:, np.newaxis] + _ALPHA * above).astype(np.uint8)
    return np.asarray(blends[uppermost[0], uppermost[1]])
