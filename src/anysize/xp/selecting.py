"""The elements that a mask selects, and their positions.

The mask is packed into words. The running count of their bits says where each word's elements go.
"""

from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.compiler.ir.call import MAX_RANK
from anysize.expression.elementwise import as_array, bare, converted, count
from anysize.opkit.arrays import is_streamed, read_once
from anysize.xp.manipulation import rearranged

_BITS, _LEAST_ROW = 64, 32


def selected(x: az.Array, mask: az.Array) -> az.Array:
    """`x[mask]`, for a mask of the array's own shape."""
    # A file keeps its axes, so that tiles can follow its chunks.
    keeps_axes = (
        1 < x.ndim <= MAX_RANK and x.shape[-1] >= _LEAST_ROW and (is_streamed(x) or is_streamed(mask))
    )
    shape = x.shape if keeps_axes else (1, x.size)
    words = az.empty((*shape[:-1], -(-shape[-1] // _BITS)), np.uint64)
    _mark[words.shape](read_once(converted(bare(mask), bool).reshape(shape)), words)
    ends = ops.cumsum(np.bitwise_count(words).reshape(-1), dtype=np.int64)
    total = int(ends[-1]) if len(ends) else 0

    def packed(values: az.Array) -> az.Array:
        result = az.empty(total, values.dtype)
        if total:
            for source, target in zip(_parts(values.reshape(shape)), _parts(result), strict=True):
                _pack[words.shape](words, ends.reshape(words.shape), read_once(source), target)
        return result

    return rearranged(packed, x)


def _parts(x: az.Array) -> list[az.Array]:
    """In types that one store moves."""
    return (
        [np.real(x), np.imag(x)] if x.dtype.kind == "c" else [x.view(np.uint16) if x.dtype.char == "e" else x]
    )


@az.kernel
def _mark(is_set: Any, words: Any) -> None:
    *row, number = az.index()
    word = az.uint64(0)
    for bit in range(min(_BITS, is_set.shape[-1] - number * _BITS)):
        word |= az.uint64(is_set[(*row, number * _BITS + bit)]) << az.uint64(bit)
    words[az.index()] = word


@az.kernel
def _pack(words: Any, ends: Any, values: Any, result: Any) -> None:
    *row, number = az.index()
    word, one = words[az.index()], az.uint64(1)
    for left in range(min(int(word.bit_count()), _BITS), 0, -1):
        lowest = int((~word & (word - one)).bit_count()) % _BITS
        result[ends[az.index()] - left] = values[(*row, min(number * _BITS + lowest, values.shape[-1] - 1))]
        word &= word - one


def flatnonzero(a: Any) -> az.Array:
    x = as_array(a)
    return selected(
        count(x.size).reshape(x.shape), converted(x.filled(0) if x._declares_missing else x, bool)
    )
