"""The elements that a mask selects, and their positions. Each block's count says where its elements go."""

from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.compiler.ir.call import MAX_RANK
from anysize.expression.elementwise import as_array, bare, converted, count
from anysize.opkit.arrays import is_streamed, read_once
from anysize.xp.manipulation import rearranged

_BLOCK, _LEAST_ROW = 256, 32


def selected(x: az.Array, mask: az.Array) -> az.Array:
    """`x[mask]`, for a mask of the array's own shape."""
    # A file keeps its axes, so that tiles can follow its chunks.
    keeps_axes = (
        1 < x.ndim <= MAX_RANK and x.shape[-1] >= _LEAST_ROW and (is_streamed(x) or is_streamed(mask))
    )
    shape = x.shape if keeps_axes else (1, x.size)
    is_set = read_once(converted(bare(mask), bool).reshape(shape))
    counts = az.empty((*shape[:-1], -(-shape[-1] // _BLOCK)), np.int64)
    _count_set[counts.shape](is_set, counts)
    ends = ops.cumsum(counts.reshape(-1))
    total = int(ends[-1]) if len(ends) else 0

    def packed(values: az.Array) -> az.Array:
        result = az.empty(total, values.dtype)
        if total:
            starts = ends.reshape(counts.shape) - counts
            for source, target in zip(_parts(values.reshape(shape)), _parts(result), strict=True):
                _pack[counts.shape](is_set, read_once(source), starts, target)
        return result

    return rearranged(packed, x)


def _parts(x: az.Array) -> list[az.Array]:
    """In types that one store moves."""
    return (
        [np.real(x), np.imag(x)] if x.dtype.kind == "c" else [x.view(np.uint16) if x.dtype.char == "e" else x]
    )


@az.kernel
def _count_set(is_set: Any, counts: Any) -> None:
    *row, block = az.index()
    stop = min(block * _BLOCK + _BLOCK, is_set.shape[-1])
    counts[az.index()] = sum(int(is_set[(*row, k)]) for k in range(block * _BLOCK, stop))


@az.kernel
def _pack(is_set: Any, values: Any, starts: Any, result: Any) -> None:
    *row, block = az.index()
    place = starts[az.index()]
    for k in range(block * _BLOCK, min(block * _BLOCK + _BLOCK, is_set.shape[-1])):
        if is_set[(*row, k)]:
            result[place] = values[(*row, k)]
            place += 1


def flatnonzero(a: Any) -> az.Array:
    x = as_array(a)
    return selected(
        count(x.size).reshape(x.shape), converted(x.filled(0) if x._declares_missing else x, bool)
    )
