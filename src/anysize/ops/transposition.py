"""Permuting an array's axes into a new contiguous array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.batches import along, batches, runs
from anysize.ops.numpy_arguments import plain_array

# Rows of this length keep the prefetcher ahead on both sides, and a tile still fits a core's own cache.
_TILE = 256
_ROWS_AT_ONCE = 4
# A shorter axis, such as a pixel's channels, cannot be a tile's side.
_LEAST_SIDE = 16


def transpose(a: Any, axes: Sequence[int] | None = None) -> np.ndarray:
    """`numpy.transpose`, as a new C-contiguous array instead of a view."""
    source = np.transpose(plain_array(a), axes)
    if source.dtype.hasobject or not source.nbytes:
        return source.copy()  # no device can count references
    result = np.empty(source.shape, source.dtype)
    words = [_as_words(result), _as_words(source)]
    target, origin = along(words, runs(words, range(words[0].ndim)))
    if sides := _tile_sides(origin):
        planes = [np.moveaxis(array, sides, (-2, -1)) for array in (target, origin)]
        for to, of in batches(planes, target.ndim - 2, rank=1):
            _copy_tiles[len(to), -(-to.shape[1] // _TILE), -(-to.shape[2] // _TILE)](of, to)
    else:
        for to, of in batches((target, origin), target.ndim, rank=3):
            _copy[to.shape](of, to)
    return result


def _as_words(array: np.ndarray) -> np.ndarray:
    """Unsigned integers along one more axis, so that every dtype moves with its bits unchanged."""
    return array[..., np.newaxis].view(f"u{math.gcd(array.itemsize, 8)}")


def _tile_sides(source: np.ndarray) -> tuple[int, int] | None:
    """The axes along which the source and the result lie closest, where tiles of them would pay.

    A card waits for the transfers, whatever the kernel.
    """
    device = az.device()
    if device.staged or min(device.max_alloc, device.memory // 8) < _TILE * _TILE * source.itemsize:
        return None
    long = [axis for axis, length in enumerate(source.shape) if length >= _LEAST_SIDE]
    closest = min(reversed(long), key=lambda axis: abs(source.strides[axis]), default=None)
    return None if closest is None or closest == long[-1] else (closest, long[-1])


@az.kernel
def _copy(source: Any, result: Any) -> None:
    position = az.index()
    result[position] = source[position]


@az.kernel
def _copy_tiles(source: Any, result: Any) -> None:
    plane, down, across = az.index()
    _, height, width = result.shape
    bottom = min((down + 1) * _TILE, height)
    for top in range(down * _TILE, bottom, _ROWS_AT_ONCE):
        for x in range(across * _TILE, min((across + 1) * _TILE, width)):
            for row in range(_ROWS_AT_ONCE):
                y = min(top + row, bottom - 1)
                result[plane, y, x] = source[plane, y, x]
