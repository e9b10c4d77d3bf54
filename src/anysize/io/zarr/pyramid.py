"""The lower levels of an OME-Zarr image, each made from the one above it."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr

from anysize.runtime.host import host_memory_limit
from anysize.runtime.threads import host_threads

_PIECE_ELEMENTS = 2**21
_BYTES_PER_ELEMENT = 32  # of a piece, with its temporaries


def shrink(source: zarr.Array, target: zarr.Array, nodata: float | None, is_labels: bool) -> None:
    """Each element is the mean of its block's valid ones. For labels, it is the block's first."""
    edges = list(map(_edges, source.shape, target.shape))
    sides = target.shards or target.chunks

    def fill(corner: tuple[int, ...]) -> None:
        box = [
            slice(start, min(start + side, n))
            for start, side, n in zip(corner, sides, target.shape, strict=True)
        ]
        own = [along[each.start : each.stop + 1] for along, each in zip(edges, box, strict=True)]
        target[tuple(box)] = _shrunk(source, own, nodata, is_labels)

    each_needs = _PIECE_ELEMENTS * _BYTES_PER_ELEMENT + 3 * math.prod(sides) * target.dtype.itemsize
    with ThreadPoolExecutor(max(min(host_threads(), host_memory_limit() // each_needs), 1)) as pool:
        list(pool.map(fill, itertools.product(*map(range, itertools.repeat(0), target.shape, sides))))


def _edges(before: int, after: int) -> np.ndarray:
    """Where each block begins, and the last ends."""
    factors = (
        f for f in range(max(before // (after + 1), 1), before + 1) if after in (before // f, -(-before // f))
    )
    nearest = min(
        itertools.islice(factors, 64), key=lambda f: (abs(f - before / after), f.bit_count()), default=0
    )
    steps = np.arange(after + 1)
    return np.minimum(steps * nearest, before) if nearest else steps * before // after


def _shrunk(source: zarr.Array, edges: list[np.ndarray], nodata: float | None, is_labels: bool) -> np.ndarray:
    lengths = [int(along[-1] - along[0]) for along in edges]
    axis = max(range(len(edges)), key=lambda k: (len(edges[k]) > 2) * lengths[k] / source.chunks[k])
    if math.prod(lengths) > _PIECE_ELEMENTS and len(edges[axis]) > 2:
        middle = len(edges[axis]) // 2
        halves = (
            [*edges[:axis], half, *edges[axis + 1 :]]
            for half in (edges[axis][: middle + 1], edges[axis][middle:])
        )
        return np.concatenate([_shrunk(source, half, nodata, is_labels) for half in halves], axis)
    values = np.asarray(source[tuple(slice(along[0], along[-1]) for along in edges)])
    starts = [along[:-1] - along[0] for along in edges]
    if is_labels:
        return values[np.ix_(*starts)]
    if nodata is None:
        counts = math.prod(np.ix_(*map(np.diff, edges)))
        means = _sums(values, starts) / counts
    else:
        valid = ~np.isnan(values) if math.isnan(nodata) else values != nodata
        counts = _sums(valid, starts)
        means = np.where(counts, _sums(np.where(valid, values, 0), starts) / np.maximum(counts, 1), nodata)
    return np.asarray(means if values.dtype.kind in "fc" else np.rint(means), values.dtype)


def _sums(values: np.ndarray, starts: list[np.ndarray]) -> np.ndarray:
    wide = np.result_type(values, np.float64)
    for axis, along in enumerate(starts):
        side = int(along[1]) if len(along) > 1 else values.shape[axis]
        if not np.array_equal(along, np.arange(0, values.shape[axis], side)):
            values = np.add.reduceat(values, along, axis, wide)
        elif side > 1:  # even blocks, for which this is several times as fast
            lines = np.moveaxis(values, axis, 0)
            sums = lines[::side].astype(wide)
            for first in range(1, side):
                sums[: len(lines[first::side])] += lines[first::side]
            values = np.moveaxis(sums, 0, axis)
    return values
