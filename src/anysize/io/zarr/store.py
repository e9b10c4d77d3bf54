"""The elements of a Zarr array."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import zarr

from anysize.compiler.ir.call import Shape
from anysize.files.atomic import sync
from anysize.files.errors import Unsuitable
from anysize.files.zarr_layout import HEADERS
from anysize.io.chunks import ChunkedStore
from anysize.io.origin import Origin
from anysize.io.store import describe
from anysize.io.zarr.chunk_files import ChunkFiles
from anysize.runtime.store import Ranges, slices_of


class ZarrStore(ChunkedStore):
    def __init__(self, origin: Origin, array: zarr.Array, folder: Path) -> None:
        """`folder` is the array's own, or the zip file that holds it."""
        # To write a part of a shard is to write all of it again.
        chunks = (origin.writable and array.shards) or array.chunks
        super().__init__(origin.name, array.shape, np.dtype(array.dtype), chunks, origin.writable)
        self._array, self._folder = array, folder
        self._files = ChunkFiles.of(array, folder)
        self._inode: int | None = folder.stat().st_ino

    def _decode(self, chunk: Shape) -> np.ndarray:
        values = (
            self._files.read(chunk) if self._files else np.asarray(self._array[slices_of(self._box(chunk))])
        )
        self._check_in_place()
        return values

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        self._check_in_place()
        if self._files:
            self._files.write(chunk, values)
        else:
            self._array[slices_of(self._box(chunk))] = values

    def _version(self, chunk: Shape) -> tuple[int, ...]:
        try:
            status = os.stat(os.path.join(self._folder, self._key(self._box(chunk))))
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _check_in_place(self) -> None:
        """Chunks are found by name, and one that is missing reads as the fill value."""
        if self._inode is None:
            raise Unsuitable("it has been closed")
        if not self._folder.exists() or self._folder.stat().st_ino != self._inode:
            raise Unsuitable("it has been replaced or removed since it was opened")

    def _place(self, chunk: Shape) -> str:
        box = self._box(chunk)
        return f"in {self._key(box)}, at {describe(box)}"

    def _key(self, box: Ranges) -> str:
        """The file that holds a chunk."""
        sides = self._array.shards or self.chunks
        index = tuple(each.start // side for each, side in zip(box, sides, strict=True))
        return str(self._array.metadata.encode_chunk_key(index))

    def shared_zarr(self) -> zarr.Array:
        self._check_in_place()
        self.share()
        return self._array

    def sync(self, boxes: Sequence[Ranges]) -> None:
        files = {self._folder / name for name in (*HEADERS, *map(self._key, boxes))}
        folders = {each for file in files for each in file.parents if each.is_relative_to(self._folder)}
        for path in (*files, *folders):
            with suppress(FileNotFoundError):  # a chunk of nothing but the fill value is left out
                sync(path)

    def close(self) -> None:
        super().close()
        self._inode = None
