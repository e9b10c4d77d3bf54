"""Where the results of tasks go: to a Zarr array, a whole chunk or shard at a time, or back to the client."""

import math
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.array.core import slices_from_chunks

from anysize.distribute.cluster.chunking import Chunks, chunks_beside
from anysize.distribute.cluster.parts import slices_of
from anysize.errors import Error, KernelError
from anysize.job.overlap import changes
from anysize.runtime.foreign import is_instance
from anysize.runtime.host import host_memory_limit
from anysize.runtime.store import own_store

REREAD_CURE = "A task may run twice, so it must not write an array that it reads: write to a new array."


def zarr_of(array: Any) -> Any:
    """The Zarr array that `array` is the whole of, in whatever shape, or None."""
    if store := own_store(array):
        return store.unviewed.shared_zarr()
    return array if is_instance(array, "zarr", "Array") else None


def is_shared(target: Any) -> bool:
    """Whether other processes could write to this Zarr array, rather than to a copy of it."""
    from zarr.storage import MemoryStore, ZipStore

    return not isinstance(target.store, MemoryStore | ZipStore)


def stored_chunks(target: Any, beside: Sequence[Any]) -> Chunks:
    try:
        blocks = target.shards or target.chunks
    except NotImplementedError:
        raise Error(
            "Dask's tasks cannot share a Zarr array with rectilinear chunks.\nWrite to one whose chunks are all alike."
        ) from None
    return chunks_beside(beside, target.shape, target.dtype, blocks)


def storing(array: Any, target: Any) -> Any:
    """A Dask array whose computing writes `array` to the Zarr array."""
    aligned = array.rechunk(stored_chunks(target, [array]))
    write = partial(_write_block, _absolute(target.store), target.path, target.metadata.zarr_format)
    # Under the name of an earlier write, a scheduler might take this one for done.
    name = f"store-{uuid.uuid4().hex}"
    return aligned.map_blocks(write, chunks=(1,) * array.ndim, meta=np.empty(0, bool), name=name)


def _absolute(store: Any) -> Any:
    """A worker has a working directory of its own."""
    from zarr.storage import LocalStore

    return LocalStore(store.root.resolve(), read_only=store.read_only) if type(store) is LocalStore else store


def _write_block(
    store: Any, path: str, version: Any, block: np.ndarray, block_info: Any = None
) -> np.ndarray:
    import zarr

    # Opening it shows that the array is there. Otherwise the chunks would go to this machine's own disk.
    try:
        target = zarr.open_array(store, path=path, mode="r+", zarr_format=version)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"a worker cannot find the output {store}/{path}: put it where all workers see it under that name"
        ) from None
    target[slices_of(block_info[0]["array-location"])] = block
    return np.ones((1,) * block.ndim, bool)


def write(array: Any, output: Any) -> None:
    """Compute a Dask array into any array that can be written."""
    target = zarr_of(output)
    if isinstance(output, np.ndarray):
        np.copyto(output, array.compute(), casting="unsafe")
    elif changes(output, array):
        raise KernelError(f"the output is also an input.\n{REREAD_CURE}")
    elif (
        target is not None
        and is_shared(target)
        and (target.shape, target.dtype) == (output.shape, output.dtype)
    ):
        storing(array, target).compute()
    else:
        # As many blocks at once as memory allows, so that all the workers have some.
        count = max(host_memory_limit() // 4 // max(math.prod(array.chunksize) * array.itemsize, 1), 1)
        places, blocks = slices_from_chunks(array.chunks), array.to_delayed().ravel().tolist()
        for start in range(0, len(blocks), count):
            for slices, block in zip(
                places[start:], dask.compute(*blocks[start : start + count]), strict=False
            ):
                output[slices] = block
