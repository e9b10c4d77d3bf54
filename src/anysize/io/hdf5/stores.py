"""The elements of a dataset.

The library runs in one thread at a time, and locks a file for as long as it has it open. So where it can, it only
says where the bytes lie, and they are read and decompressed here.
"""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import imagecodecs
import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable, failing_to
from anysize.io.chunks import ChunkedStore, padded
from anysize.io.handle import Handle
from anysize.io.raw import RawStore
from anysize.io.sliced import LOCK, LibraryArray, Sliced, SlicedChunks
from anysize.runtime.store import Store

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
# The library is quicker with very many chunks that are smaller than this.
_SMALL_CHUNK_BYTES, _MANY_CHUNKS = 8 * 1024, 4096
_LARGE_CHUNK_BYTES = 16 * 2**20


class _Shared(Handle):
    """One of many datasets' use of a file, which closes when the last lets go."""

    def __init__(self, owner: Handle) -> None:
        vars(self).update(vars(owner))
        self._owner = [owner]
        self.close = self._owner.clear  # type: ignore[assignment]

    def _descriptor(self) -> int:
        if not self._owner:
            raise Unsuitable("it has been closed")
        return super()._descriptor()


class _Codec:
    """For chunks that are shuffled, deflated, both or neither."""

    def __init__(self, dataset: Any) -> None:
        self._filters, self._shape, self._dtype = filters_of(dataset), dataset.chunks, dataset.dtype

    @classmethod
    def of(cls, dataset: Any) -> "_Codec | None":
        is_known = filters_of(dataset) in ([], [_SHUFFLE], [_DEFLATE], [_SHUFFLE, _DEFLATE])
        return cls(dataset) if dataset.chunks and is_known and _has_plain_type(dataset) else None

    def decode(self, data: Any, skipped: int) -> np.ndarray:
        """`skipped` has a bit for each filter that was not applied to this chunk."""
        filters = [each for bit, each in enumerate(self._filters) if not skipped >> bit & 1]
        size = self._dtype.itemsize
        if _DEFLATE in filters:
            data = imagecodecs.deflate_decode(data, out=math.prod(self._shape) * size)
        octets = np.frombuffer(data, np.uint8)
        if _SHUFFLE in filters:
            planes, octets = octets.reshape(size, -1), np.empty((len(octets) // size, size), np.uint8)
            for position, plane in enumerate(planes):  # quicker than one transposition
                octets[:, position] = plane
        return np.asarray(octets.view(self._dtype).reshape(self._shape))

    def encode(self, values: np.ndarray) -> Any:
        octets: Any = padded(values.astype(self._dtype, copy=False), self._shape).reshape(-1).view(np.uint8)
        if _SHUFFLE in self._filters:
            octets = np.ascontiguousarray(octets.reshape(-1, self._dtype.itemsize).T).reshape(-1)
        return imagecodecs.deflate_encode(octets, level=1) if _DEFLATE in self._filters else octets


def filters_of(dataset: Any) -> list[int]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(k)[0] for k in range(properties.get_nfilters())]


def _has_plain_type(dataset: Any) -> bool:
    """Not, say, twelve bits within sixteen."""
    return bool(dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True))


def offset_of(dataset: Any) -> int | None:
    """Where it begins, if it lies in the file as it would in memory."""
    is_contiguous = dataset.id.get_create_plist().get_layout() == h5py.h5d.CONTIGUOUS and not dataset.external
    is_whole = is_contiguous and dataset.id.get_storage_size() == dataset.nbytes > 0
    return dataset.id.get_offset() if is_whole and _has_plain_type(dataset) else None


class _Chunks(ChunkedStore):
    def __init__(self, handle: Handle, dataset: Any, codec: _Codec) -> None:
        super().__init__(handle.name, dataset.shape, dataset.dtype, dataset.chunks, writable=False)
        self._handle, self._codec, self._fill = handle, codec, dataset.fillvalue
        self._path, self._member = dataset.file.filename, dataset.name
        self._stamp, self._index = self._version(()), _index_of(dataset)

    def _version(self, chunk: Shape) -> tuple[int, ...]:
        with failing_to("read", self.name):
            status = os.fstat(self._handle._descriptor())
        return status.st_size, status.st_mtime_ns

    def _find_chunks_again(self) -> None:
        """Another writer has changed the file, and may have moved them."""
        with LOCK, h5py.File(self._path) as file:
            if self._stamp != (stamp := self._version(())):
                if not os.path.sameopenfile(file.id.get_vfd_handle(), self._handle._descriptor()):
                    raise Unsuitable("it has changed since it was opened")
                self._index, self._stamp = _index_of(file[self._member]), stamp

    def _decode(self, chunk: Shape) -> np.ndarray:
        if self._stamp != self._version(chunk):
            self._find_chunks_again()
        offset, size, skipped = self._index[chunk].tolist()
        if not size:
            return np.full(self.chunks, self._fill, self.dtype)
        return self._codec.decode(self._handle.read(offset, size), skipped)

    def close(self) -> None:
        super().close()
        self._handle.close()


def _index_of(dataset: Any) -> np.ndarray:
    """For each chunk: where it begins, its size, and which filters were skipped."""
    index, sides = np.zeros((*_grid(dataset), 3), np.int64), dataset.chunks

    def enter(found: Any) -> None:
        chunk = tuple(start // side for start, side in zip(found.chunk_offset, sides, strict=True))
        index[chunk] = found.byte_offset, found.size, found.filter_mask

    dataset.id.chunk_iter(enter)
    return index


def _grid(dataset: Any) -> Shape:
    return tuple(-(-n // side) for n, side in zip(dataset.shape, dataset.chunks, strict=True))


def direct_store(handle: Handle, dataset: Any) -> Store | None:
    """None where only the library can read it well."""
    if (offset := offset_of(dataset)) is not None:
        return RawStore(_Shared(handle), offset, dataset.shape, dataset.dtype)
    # Versions of the library disagree on whether a chunk's address counts the user block.
    if dataset.file.userblock_size or not (codec := _Codec.of(dataset)):
        return None
    is_slow = _is_best_sliced(dataset.shape, dataset.dtype, dataset.chunks, bool(filters_of(dataset)))
    return None if is_slow else _Chunks(_Shared(handle), dataset, codec)


def _is_best_sliced(shape: Shape, dtype: np.dtype, chunks: Shape, is_compressed: bool) -> bool:
    nbytes = math.prod(chunks) * dtype.itemsize
    if nbytes < _SMALL_CHUNK_BYTES:
        return math.prod(shape) > _MANY_CHUNKS * math.prod(chunks)
    return nbytes > _LARGE_CHUNK_BYTES and not is_compressed


def library_store(
    name: Path, array: LibraryArray, shape: Shape, dtype: np.dtype, chunks: Shape | None, is_compressed: bool
) -> Store:
    if chunks and not _is_best_sliced(shape, dtype, chunks, is_compressed):
        return SlicedChunks(name, shape, dtype, chunks, array)
    store = Sliced(name, shape, dtype, array)
    store.chunks = chunks
    return store


class _NewChunks(SlicedChunks):
    """A chunk is zeros until it is written, whatever the dataset's fill value is."""

    def __init__(self, name: Path, array: LibraryArray) -> None:
        dataset = array.opened
        super().__init__(name, dataset.shape, dataset.dtype, dataset.chunks, array, writable=True)
        self._codec, self._is_written = _Codec.of(dataset), np.zeros(_grid(dataset), bool)

    def _decode(self, chunk: Shape) -> np.ndarray:
        if not self._is_written[chunk]:
            return np.zeros(self.chunks, self.dtype)
        if not self._codec:
            return super()._decode(chunk)
        with LOCK:
            skipped, data = self.array.opened.id.read_direct_chunk(self._corner(chunk))
        return self._codec.decode(data, skipped)

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        if self._codec:
            data = self._codec.encode(values)
            with LOCK:
                self.array.opened.id.write_direct_chunk(self._corner(chunk), data)
        else:
            super()._encode(chunk, values)
        self._is_written[chunk] = True

    def _corner(self, chunk: Shape) -> Shape:
        return tuple(each.start for each in self._box(chunk))

    def complete(self) -> None:
        for found in np.argwhere(~self._is_written):
            chunk = tuple(found.tolist())
            self._save(chunk, np.zeros(tuple(map(len, self._box(chunk))), self.dtype))


def new_store(handle: Handle, array: LibraryArray) -> tuple[Store, Callable[[], None]]:
    """A store to fill, and what to call once it has been flushed."""
    dataset = array.opened
    if dataset.chunks:
        store = _NewChunks(handle.name, array)
        return store, store.complete
    if dataset.size:
        # The first write gives it its room in the file. A small one may get room that has been used before.
        dataset[... if dataset.nbytes < _LARGE_CHUNK_BYTES else (-1,) * dataset.ndim] = dataset.dtype.type(0)
        dataset.file.flush()
    if (offset := offset_of(dataset)) is not None:
        return RawStore(_Shared(handle), offset, dataset.shape, dataset.dtype), lambda: None
    return Sliced(handle.name, dataset.shape, dataset.dtype, array, writable=True), lambda: None
