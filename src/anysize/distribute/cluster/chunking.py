"""Choosing chunks for the arrays that have none."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.utils import parse_bytes

from anysize.array.array import Array
from anysize.array.copying import host_copy
from anysize.compiler.ir.call import Shape
from anysize.runtime.choice import CHOICE
from anysize.runtime.foreign import Sliceable
from anysize.runtime.resident.view import is_resident
from anysize.runtime.scratch import scratch_of
from anysize.runtime.storage import store_of
from anysize.runtime.store import own_store

Chunks: TypeAlias = tuple[tuple[int, ...], ...]

# A task holds a chunk of each of its arrays, and their halos.
_CHUNKS_IN_MEMORY = 16


def in_multiples(sizes: Sequence[int], step: int) -> tuple[int, ...]:
    """Nearly these sizes of chunk, with each cut at a multiple of `step`."""
    length = sum(sizes)
    cuts = sorted({0, *(int(stop) // step * step for stop in np.cumsum(sizes[:-1])), length})
    return tuple(np.diff(cuts).tolist()) or (0,)


def automatic_chunks(
    shape: Shape, dtype: np.dtype, chunks: Any = "auto", stored: Shape | None = None
) -> Chunks:
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    if host_memory := CHOICE.get().host_memory:
        limit = min(limit, max(host_memory // _CHUNKS_IN_MEMORY, 1))
    found: Chunks = normalize_chunks(chunks, shape, limit, dtype, stored)
    return found


def chunks_beside(
    others: Sequence[Any], shape: Shape, dtype: np.dtype, stored: Shape | None = None
) -> Chunks:
    """As a Dask array of this shape has them, if there is one, but never through a block of `stored`."""
    like = next((other.chunks for other in others if other.shape == shape), None)
    chunks = like or automatic_chunks(shape, dtype, stored=stored)
    return tuple(map(in_multiples, chunks, stored)) if stored else chunks


def source_of(array: Any) -> Any:
    """The other library's array that this is the whole of, with the same values, or None."""
    store = (own := own_store(array)) and own.unviewed
    return store.source if isinstance(store, Sliceable) and not store.is_lossy else None


def as_dask(array: Any, beside: Sequence[Any] = ()) -> Any:
    """Any input as a Dask array. One in memory is copied now; a file is read by the tasks."""
    if isinstance(array, da.Array):
        return array
    if is_resident(array) or not hasattr(array, "shape"):
        array = array._snapshot() if is_resident(array) and array._allocation.scratch else np.asarray(array)
    elif scratch_of(array) is not None:
        array = Array(host_copy(store_of(array)))
    store = store_of(array)
    array = Array(store) if store.is_lossy else array
    chunks = chunks_beside(beside, store.shape, store.dtype, store.grain)
    # Nothing says that other objects may be read from several threads at once.
    is_safe = isinstance(array, np.ndarray | Array) or hasattr(array, "store_path")
    meta = np.empty((0,) * len(store.shape), array.dtype)
    return da.from_array(array, chunks, lock=not is_safe, asarray=True, fancy=False, meta=meta)
