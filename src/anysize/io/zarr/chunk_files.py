"""The chunks of a plain Zarr array in a folder, read and written in the caller's own thread.

Zarr's library takes each chunk through its one event loop, and copies it twice. That doubles the time of a chunk that
is compressed lightly. So where a chunk is one file, of its elements in C order, only the compressor is the library's.
"""

import os
import uuid
from collections import deque
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numcodecs
import numpy as np
import zarr

from anysize.compiler.ir.call import Shape
from anysize.runtime.host import available_memory

_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")  # in the order of Blosc's numbers
_MOST_CACHED_SHARE = 4  # of the memory that is free
_BYTES_BEHIND = 2**27  # which have reached the disk by the time that as many more are written


class ChunkFiles:
    def __init__(self, array: zarr.Array, folder: Path, compressor: Any) -> None:
        self._folder, self._compressor, self._key = folder, compressor, array.metadata.encode_chunk_key
        self._shape, self._fill = (
            array.chunks,
            np.array(0 if array.fill_value is None else array.fill_value, array.dtype),
        )
        self._nbytes, self._written = array.nbytes, deque[Path]()

    @classmethod
    def of(cls, array: zarr.Array, folder: Path) -> Self | None:
        """None for an array that needs more of the library: shards, filters, another order, or a zip file."""
        if (
            array.shards
            or array.filters
            or len(array.compressors) > 1
            or not (array.ndim and folder.is_dir())
        ):
            return None
        compressor: Any = next(iter(array.compressors), None)
        if array.metadata.zarr_format == 2:
            return cls(array, folder, compressor) if array.order == "C" else None
        serializer: Any = array.serializer and array.serializer.to_dict()
        is_big = serializer.get("configuration", {}).get("endian") == "big"
        if (
            serializer["name"] != "bytes"
            or is_big
            or np.dtype(array.dtype) != np.dtype(array.dtype).newbyteorder("<")
        ):
            return None
        if compressor is None:
            return cls(array, folder, None)
        name, options = (described := compressor.to_dict())["name"], dict(described.get("configuration", {}))
        if name == "blosc":
            options.pop("typesize", None)  # which it takes from the elements
            options["shuffle"] = _SHUFFLES.index(options["shuffle"])
        return (
            cls(array, folder, numcodecs.get_codec({"id": name, **options}))
            if name in ("zstd", "gzip", "blosc")
            else None
        )

    def read(self, chunk: Shape) -> np.ndarray:
        """With the padding of a chunk at an edge."""
        try:
            data = (self._folder / self._key(chunk)).read_bytes()
        except FileNotFoundError:
            return np.full(self._shape, self._fill)
        data = self._compressor.decode(data) if self._compressor else data
        return np.frombuffer(data, self._fill.dtype).reshape(self._shape)

    def write(self, chunk: Shape, values: np.ndarray) -> None:
        """A chunk of nothing but the fill value has no file. Any other appears whole or not at all."""
        path = self._folder / self._key(chunk)
        if values.shape == self._shape:
            whole = np.ascontiguousarray(values, self._fill.dtype)
        else:
            whole = np.full(self._shape, self._fill)
            whole[tuple(map(slice, values.shape))] = values
        fill = self._fill.tobytes()
        if whole.flat[:1].tobytes() == fill and whole.tobytes() == fill * whole.size:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(self._compressor.encode(whole) if self._compressor else whole.data)
            os.replace(partial, path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        if self._is_too_large_to_cache:
            self._write_behind(path, whole.nbytes)

    @cached_property
    def _is_too_large_to_cache(self) -> bool:
        return hasattr(os, "posix_fadvise") and self._nbytes > available_memory() // _MOST_CACHED_SHARE

    def _write_behind(self, path: Path, nbytes: int) -> None:
        """Have the system write this chunk now, and forget an earlier one, whose pages then serve the next.

        Otherwise the output would push the input out of the system's cache, and wait for the disk only at its end.
        """
        self._written.append(path)
        earlier = [self._written.popleft()] if len(self._written) > _BYTES_BEHIND // nbytes + 1 else []
        for each in (path, *earlier):
            with suppress(OSError), each.open("rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
