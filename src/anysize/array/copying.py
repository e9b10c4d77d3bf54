"""Copying between stores of any size, a box at a time."""

import math
from collections.abc import Iterator

import numpy as np

from anysize.compiler.analysis.footprint import whole_region
from anysize.compiler.ir.call import Shape
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.allocator import working_memory
from anysize.runtime.host import host_memory_limit
from anysize.runtime.storage import HostArray, portions
from anysize.runtime.store import Ranges, Store

# What is simply read whole. A larger box would be copied no faster.
BOX_BYTES = 16 * 2**20


def boxes_of(store: Store, most: int = BOX_BYTES) -> Iterator[Ranges]:
    """Boxes of whole chunks that cover the store in C order, of at most `most` bytes if a chunk is no larger."""
    shape, rank = store.shape, len(store.shape)
    if 0 in shape:
        return
    sides = tuple(map(min, store.chunks, shape)) if store.chunks else (1,) * rank
    shifts = (store.chunks and store.grain_origin) or (0,) * rank
    counts = tuple(-(-(n + shift) // side) for n, shift, side in zip(shape, shifts, sides, strict=True))
    nbytes = math.prod(sides) * store.dtype.itemsize
    grid = Layout(counts, packed_strides(counts, tuple(range(rank))), nbytes, mappable=False)
    for _, _, part in portions(whole_region(counts), grid, min(most, host_memory_limit() // 4)):
        along = zip(part, shifts, sides, shape, strict=True)
        box = tuple(
            range(max(a * side - shift, 0), min(b * side - shift, n)) for ((a, b),), shift, side, n in along
        )
        if all(box):
            yield box


def row_bands(shape: Shape, itemsize: int) -> Iterator[slice]:
    """Stretches of the first axis that are small enough to read at once."""
    height = max(min(BOX_BYTES, host_memory_limit() // 4) // max(math.prod(shape[1:]) * itemsize, 1), 1)
    return (slice(top, min(top + height, shape[0])) for top in range(0, shape[0], height))


def values_in(store: Store, box: Ranges) -> np.ndarray:
    values = np.empty(tuple(map(len, box)), store.dtype)
    store.read(box, values)
    return values


def host_copy(store: Store) -> Store:
    """A copy in the host's memory, or in a scratch file."""
    memory = working_memory(math.prod(store.shape) * store.dtype.itemsize)
    copy = HostArray(np.ndarray(store.shape, store.dtype, memory))
    for box in boxes_of(store):
        copy.write(box, values_in(store, box))
    return copy
