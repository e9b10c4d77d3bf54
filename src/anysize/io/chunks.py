"""An array that is stored in chunks, each of which is decoded and encoded whole."""

import itertools
import math
import os
import threading
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.errors import TooLargeError
from anysize.files.errors import failure
from anysize.io.cache import CACHE
from anysize.io.store import FileStore, describe
from anysize.runtime.choice import CHOICE
from anysize.runtime.storage import part_of
from anysize.runtime.store import Ranges
from anysize.sizes import format_size

# Enough for the chunks along the edges of a row of tiles. More would only make memory grow with the file.
_LEAST_CACHE_BYTES = 128 * 2**20
_CACHED_ALONG_AN_AXIS = 12
# A chunk of this size is nothing beside the process itself, however low the limit.
_SMALL_CHUNK_BYTES = 16 * 2**20
_NEW_CHUNK_BYTES = 2**20
_MOST_CHANNELS = 4

_numbers = itertools.count()
# Each chunk has one of these. A stack may have a store for each of 100,000 pages, so all stores share them.
_LOCKS = [threading.Lock() for _ in range(1021)]


class _Part(NamedTuple):
    """Where a box meets one chunk."""

    chunk: Shape
    in_chunk: tuple[slice, ...]
    in_box: tuple[slice, ...]
    is_whole: bool
    # A box that ends within a chunk has a halo, so its neighbour's halo will reach the chunk before.
    is_shared: bool


class _Draft:
    """A chunk of which some elements have been written."""

    def __init__(self, shape: Shape, dtype: np.dtype) -> None:
        self.values, self.known = np.empty(shape, dtype), np.zeros(shape, bool)
        self.missing = self.values.size
        self.parts: list[tuple[slice, ...]] = []  # for the journal

    def fill(self, part: tuple[slice, ...], values: np.ndarray) -> None:
        self.missing -= values.size - int(np.count_nonzero(self.known[part]))
        self.values[part], self.known[part] = values, True


class ChunkedStore(FileStore):
    """Reads go through the cache. Writes are gathered until a chunk is whole, so that it is encoded once."""

    chunks: Shape
    is_cached = True

    def __init__(self, name: Path, shape: Shape, dtype: np.dtype, chunks: Shape, writable: bool) -> None:
        super().__init__(name, shape, dtype, writable)
        self.chunks = chunks
        self._chunk_bytes = math.prod(map(min, chunks, shape)) * dtype.itemsize
        self._number = next(_numbers)
        self._forget: weakref.finalize | None = None
        self._drafts: dict[Shape, _Draft] = {}
        self._most_drafts = 0
        self._sole_writer: int | None = os.getpid()

    @abstractmethod
    def _decode(self, chunk: Shape) -> np.ndarray:
        """The chunk's elements, perhaps with padding after them."""

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        raise NotImplementedError

    def _version(self, chunk: Shape) -> tuple[int, ...]:
        """Changes when another writer replaces the chunk, where that can be seen."""
        return ()

    def _place(self, chunk: Shape) -> str:
        return f"in the chunk at {describe(self._box(chunk))}"

    def _cache_wish(self) -> int:
        cut_axes = sum(side < n for side, n in zip(self.chunks, self.shape, strict=True))
        return max(_LEAST_CACHE_BYTES, self._chunk_bytes * int(_CACHED_ALONG_AN_AXIS ** min(cut_axes, 3)))

    def allow_memory(self, limit: int) -> int:
        # Whether a file can be read must not depend on the working arrays of the moment.
        stated = CHOICE.get().host_memory or 2 * limit
        if self._chunk_bytes > max(stated, _SMALL_CHUNK_BYTES):
            raise TooLargeError(
                f"{self.name} is stored in chunks of {format_size(self._chunk_bytes)}, each of which must be "
                f"held whole, and the limit on the host's memory is {format_size(stated)}\n"
                "Raise host_memory (--host-memory), or store it in smaller chunks."
            )
        self._most_drafts = limit // 4 // max(self._chunk_bytes + self._chunk_bytes // self.dtype.itemsize, 1)
        # Another process may write what this one would keep.
        if self.writable or not self.is_cached:
            return 0
        self._forget = self._forget or weakref.finalize(self, CACHE.forget, self._number)
        return CACHE.allow(self._number, self._cache_wish(), limit - limit // 4)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        for part in self._parts(box):
            out[part.in_box] = self._fetch(part.chunk, part.is_shared)[part.in_chunk]

    def write(self, box: Ranges, values: np.ndarray) -> None:
        for part in self._parts(box):
            with self._lock(part.chunk):
                if part.is_whole:
                    self._drafts.pop(part.chunk, None)
                    self._save(part.chunk, part_of(values, part.in_box))
                else:
                    self._gather(part, values[part.in_box])
            self._keep_drafts(self._most_drafts if self._sole_writer == os.getpid() else 0)

    def forget(self) -> None:
        CACHE.forget(self._number)

    def share(self) -> None:
        self._sole_writer = None
        self.flush()

    def flush(self) -> None:
        self._keep_drafts(0)

    def close(self) -> None:
        self._drafts.clear()
        if self._forget:
            self._forget()

    def _fetch(self, chunk: Shape, wanted_again: bool) -> np.ndarray:
        if self.writable:
            with self._lock(chunk):
                return self._merged(chunk, self._drafts.get(chunk))
        if not self.is_cached:
            return self._load(chunk)
        key = self._number, chunk + self._version(chunk)
        with self._lock(chunk):
            if (values := CACHE.get(key, wanted_again)) is None:
                CACHE.put(key, values := self._load(chunk), wanted_again)
        return values

    def _gather(self, part: _Part, values: np.ndarray) -> None:
        if (draft := self._drafts.get(part.chunk)) is None:
            draft = self._drafts[part.chunk] = _Draft(tuple(map(len, self._box(part.chunk))), self.dtype)
        draft.fill(part.in_chunk, values)
        if self.journal:
            draft.parts.append(part.in_chunk)
        if not draft.missing:
            self._save(part.chunk, self._drafts.pop(part.chunk).values)

    def _keep_drafts(self, most: int) -> None:
        """Write the oldest out, with the rest of each chunk as it is in the file."""
        if len(self._drafts) <= most:
            return
        for chunk in list(self._drafts)[: -most or None]:
            with self._lock(chunk):
                if draft := self._drafts.get(chunk):
                    self._save(chunk, self._merged(chunk, draft), draft.parts)
                    del self._drafts[chunk]

    def _merged(self, chunk: Shape, draft: _Draft | None) -> np.ndarray:
        stored = self._load(chunk)
        if draft is None:
            return stored
        return np.where(draft.known, draft.values, stored[tuple(map(slice, draft.known.shape))])

    def _load(self, chunk: Shape) -> np.ndarray:
        try:
            return self._decode(chunk)
        except Exception as error:
            raise failure("read", self.name, error, self._place(chunk)) from error

    def _save(self, chunk: Shape, values: np.ndarray, parts: Sequence[tuple[slice, ...]] = ()) -> None:
        """`parts` are those that have been written, if not all of it has."""
        try:
            self._encode(chunk, values)
        except Exception as error:
            raise failure("write", self.name, error, self._place(chunk)) from error
        if self.journal:
            whole = self._box(chunk)
            for box in [tuple(map(range.__getitem__, whole, part)) for part in parts] or [whole]:
                self.journal.note(box)

    def _lock(self, chunk: Shape) -> threading.Lock:
        return _LOCKS[hash((self._number, chunk)) % len(_LOCKS)]

    def _box(self, chunk: Shape) -> Ranges:
        return tuple(
            range(k * side, min((k + 1) * side, n))
            for k, side, n in zip(chunk, self.chunks, self.shape, strict=True)
        )

    def _parts(self, box: Ranges) -> Iterator[_Part]:
        if not box:
            yield _Part((), (), (), True, False)
            return
        for along in itertools.product(*map(_along, box, self.chunks, self.shape)):
            chunk, in_chunk, in_box, whole, shared = zip(*along, strict=True)
            yield _Part(chunk, in_chunk, in_box, all(whole), any(shared))


def _along(wanted: range, side: int, length: int) -> list[tuple[int, slice, slice, bool, bool]]:
    """The fields of `_Part` for one axis."""
    found, done = [], 0
    while rest := wanted[done:]:
        k, first = divmod(rest.start, side)
        count = min(-(-(side - first) // rest.step), len(rest))
        in_chunk = slice(first, first + (count - 1) * rest.step + 1, rest.step)
        found.append((k, in_chunk, slice(done, done + count), count == min(side, length - k * side)))
        done += count
    whole = [True, *(each[-1] for each in found), True]
    return [(*each, not all(whole[k : k + 3])) for k, each in enumerate(found)]


def padded(values: np.ndarray, shape: Shape) -> np.ndarray:
    """A contiguous chunk of full size."""
    if values.shape == shape:
        return np.ascontiguousarray(values)
    full = np.zeros(shape, values.dtype)
    full[tuple(map(slice, values.shape))] = values
    return full


def default_chunks(shape: Shape, dtype: np.dtype) -> Shape:
    """About as long along each axis, by powers of two. A few channels stay together."""
    sides = [max(n, 1) for n in shape]
    while math.prod(sides) * dtype.itemsize > _NEW_CHUNK_BYTES and max(sides) > _MOST_CHANNELS:
        axis = sides.index(max(sides))
        sides[axis] = 1 << (sides[axis] - 1).bit_length() - 1
    return tuple(sides)
