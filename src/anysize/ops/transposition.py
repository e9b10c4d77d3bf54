"""Permuting an array's axes into a new contiguous array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import TRANSPOSED, hardware, op
from anysize.opkit.arrays import is_off_host, may_overlap, new_result, new_working, viewed
from anysize.opkit.assignment import assign
from anysize.opkit.batches import along, batches, runs
from anysize.opkit.missing import Incomplete, mapped
from anysize.opkit.numpy_arguments import checked_out, viewable

# A shorter axis, such as a pixel's channels, cannot be a tile's side.
_LEAST_SIDE = 16
# A CPU's tile. Runs this long keep the prefetcher ahead on both sides, and the tile stays in the cache.
_HEIGHT, _WIDTH = 1024, 128
# An item takes several tiles, since its private array is cleared first.
_TILES = 8
# Squares of this side are turned in registers.
_SQUARE = 4
# The grid counts a GPU's tiles. Its last two axes of 1 are rounded up to the group.
_GROUPS: list[Any] = [(1, 1, 1, *shape) for shape in ((8, 32), (4, 16), (1, 16), (1, 1))]


@op("a", result=TRANSPOSED, missing="handled", on_dask="anysize.ops.chunked.blocks:transposed")
def transpose(a: Any, axes: Sequence[int] | None = None, *, out: Any = None) -> Any:
    """Permute the axes, as `numpy.transpose` does, but into a new array in C order instead of a view.

    Parameters
    ----------
    a : array
        An array of any kind, size and number of axes.
    axes : sequence of int or str, optional
        For each axis of the result, the axis of `a` that it is. By default their order is reversed.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`.

    Returns
    -------
    array
        `out` if it is given, and otherwise a new array.

    Examples
    --------
    >>> ops.transpose(np.array([[1, 2, 3]])).shape
    (3, 1)
    """
    source = mapped(viewable(a), lambda part: np.transpose(part, axes))
    if out is not None and not (isinstance(source, Incomplete) or isinstance(out, Incomplete)):
        target = checked_out(out, source.shape)
        # A file takes only whole elements, and these move as single words.
        if (
            target.dtype == source.dtype
            and source.dtype.char in "?bBhHiIlLqQefdF"
            and not may_overlap(target, source)
        ):
            _copy(target, source)
            return out
    allocate = (
        new_result
        if out is None or source.dtype.kind not in "biufc" or not source.dtype.isnative
        else new_working
    )
    return mapped(source, lambda part: _copy(allocate(part, part.shape, part.dtype), part))


def _copy(result: Any, source: Any) -> Any:
    if source.dtype.hasobject or not source.nbytes:
        return source.copy() if source.nbytes else result  # no device can count references
    words = [_as_words(result), _as_words(source)]
    target, origin = along(words, runs(words, range(words[0].ndim), "one chunk"), words[0].ndim)
    # The kernels for planes take more of one at a time than a tile that lines up with a file's chunks has.
    is_chunked = any(getattr(each, "chunks", None) for each in words)
    if not is_chunked and (sides := _tile_sides(origin)):
        others = [axis for axis in range(target.ndim) if axis not in sides]
        planes = [array.transpose(*others, *sides) for array in (target, origin)]
        for to, of in batches(planes, target.ndim - 2, rank=1):
            _turn(to, of)
    else:
        assign(target, origin)
    return result


def _as_words(array: Any) -> Any:
    """Unsigned integers along one more axis, so that every dtype moves with its bits unchanged."""
    return viewed(array, lambda each: each[..., np.newaxis].view(f"u{math.gcd(each.itemsize, 8)}"))


def _tile_sides(source: Any) -> tuple[int, int] | None:
    """The axes along which the source and the result lie closest, where tiles of them would pay."""
    tile = _gpu_side(source.itemsize) ** 2 if az.device().staged else _HEIGHT * _WIDTH * _TILES
    if source.size < _HEIGHT * _WIDTH or not hardware.has_room_for(tile * source.itemsize):
        return None
    long = [axis for axis, length in enumerate(source.shape) if length >= _LEAST_SIDE]
    closest = min(reversed(long), key=lambda axis: abs(source.strides[axis]), default=None)
    return None if closest is None or closest == long[-1] else (closest, long[-1])


def _turn(target: Any, source: Any) -> None:
    """Planes, of which the source lies closest down the columns. Whole squares go in tiles."""
    (planes, height, width), is_gpu = target.shape, az.device().staged
    side = _gpu_side(target.itemsize) if is_gpu else _SQUARE
    # A GPU can guard its edges, but a result that is not plainly written in full is first sent to it.
    whole = 1 if is_gpu and is_off_host(target) else side
    bottom, right = height - height % whole, width - width % whole
    if is_gpu:
        launch = _through_local_memory[planes, -(-bottom // side), -(-right // side), 1, 1]
    else:
        launch = _through_cache[planes, -(-bottom // _HEIGHT), -(-right // (_WIDTH * _TILES))]
    launch(target[:, :bottom, :right], source[:, :bottom, :right])
    if (bottom, right) != (height, width):
        assign(target[:, bottom:], source[:, bottom:])
        assign(target[:, :bottom, right:], source[:, :bottom, right:])


@az.kernel(group=(1, 1, 1))
def _through_cache(target: Any, source: Any) -> None:
    plane, down, across = az.group_index()
    top = down * _HEIGHT
    bands = min(_HEIGHT, target.shape[1] - top) // _SQUARE
    # Each row holds a band of the result's rows, interleaved. The padding spreads them over the cache's sets.
    kept = az.private_array((_HEIGHT // _SQUARE, _WIDTH * _SQUARE + 16), target.dtype)
    for tile in range(_TILES):
        left = (across * _TILES + tile) * _WIDTH
        width = min(_WIDTH, target.shape[2] - left)
        for step in range(width // _SQUARE):
            for band in range(bands):
                y, x = top + band * _SQUARE, left + step * _SQUARE
                square = tuple(source[plane, y + k, x + j] for j in range(_SQUARE) for k in range(_SQUARE))
                for k, value in enumerate(square):
                    kept[band, step * _SQUARE**2 + k] = value
        for band in range(bands):
            for x in range(width):
                column = tuple(kept[band, x * _SQUARE + k] for k in range(_SQUARE))
                for k, value in enumerate(column):
                    target[plane, top + band * _SQUARE + k, left + x] = value


def _gpu_side(itemsize: int) -> int:
    return 64 if itemsize <= 4 else 32


@az.kernel(group=_GROUPS)
def _through_local_memory(target: Any, source: Any) -> None:
    """Neighbouring items read neighbours in the source, and write neighbours in the result."""
    plane, down, across = az.group_index()[:3]
    (row, column), (rows, columns) = az.local_index()[3:], az.group_shape()[3:]
    side = _gpu_side(target.dtype.itemsize)
    top, left, (_, height, width) = down * side, across * side, target.shape
    tile = az.local_array((side, side + 1), target.dtype)  # one more, so that a column is in many banks
    for j in range(side // rows):
        for k in range(side // columns):
            x, y = j * rows + row, k * columns + column
            tile[x, y] = source[plane, min(top + y, height - 1), min(left + x, width - 1)]
    az.barrier()
    for j in range(side // rows):
        for k in range(side // columns):
            y, x = j * rows + row, k * columns + column
            if top + y < height and left + x < width:
                target[plane, top + y, left + x] = tile[x, y]
