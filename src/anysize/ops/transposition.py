"""Permuting an array's axes into a new contiguous array."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.batches import along, batches, blocks, runs
from anysize.ops.numpy_arguments import plain_array

# A tile's rows keep the prefetcher ahead, and a column of the source's lines stays in the cache.
_SIDE = 256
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
        for to, of in _tiles(planes):
            _copy_tiles[to.shape[:3]](of, to)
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
    room = min(device.max_alloc, device.memory // 8, source.nbytes)
    if device.staged or room < _SIDE**2 * source.itemsize:
        return None
    long = [axis for axis, length in enumerate(source.shape) if length >= _LEAST_SIDE]
    closest = min(reversed(long), key=lambda axis: abs(source.strides[axis]), default=None)
    return None if closest is None or closest == long[-1] else (closest, long[-1])


def _tiles(planes: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Views of the last two axes as (plane, down, across, y, x), one for each shape of tile."""
    for batch in batches(planes, planes[0].ndim - 2, rank=1):
        for _, columns in blocks(batch, _SIDE):
            for _, tiles in blocks([np.moveaxis(array, 1, -1) for array in columns], _SIDE):
                yield [array.transpose(0, 3, 1, 4, 2) for array in tiles]


@az.kernel
def _copy(source: Any, result: Any) -> None:
    position = az.index()
    result[position] = source[position]


@az.kernel
def _copy_tiles(source: Any, result: Any) -> None:
    origin, target = source[az.index()], result[az.index()]
    height, width = target.shape
    for step in range(height // _ROWS_AT_ONCE):
        top = step * _ROWS_AT_ONCE
        for x in range(width):
            # These lie side by side in the source.
            column = tuple(origin[top + k, x] for k in range(_ROWS_AT_ONCE))
            for k in range(_ROWS_AT_ONCE):
                target[top + k, x] = column[k]
    for y in range(height - height % _ROWS_AT_ONCE, height):
        for x in range(width):
            target[y, x] = origin[y, x]
