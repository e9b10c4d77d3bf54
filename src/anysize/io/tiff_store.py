"""The samples of one TIFF page, a strip or a tile at a time."""

import math

import numpy as np
from tifffile import COMPRESSION

from anysize.io.array import FileArray
from anysize.io.chunks import ChunkedStore, padded
from anysize.io.errors import Unsuitable, truncated
from anysize.io.handle import Handle
from anysize.io.raw import RawStore
from anysize.io.tiff_page import Page, stored_layout
from anysize.ir.call import Shape

_JPEGS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)


def samples_of(handle: Handle, page: Page) -> FileArray:
    """In tifffile's shape for a page: (planes, depth, rows, columns, interleaved channels)."""
    kind = page.keyframe
    check_page(kind)
    ends = (offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    is_plain = kind.is_final and all(page.databytecounts)
    if max(ends, default=0) > handle.size or len(page.dataoffsets) < (
        1 if is_plain else math.prod(kind.chunked)
    ):
        raise truncated(stored_layout(kind), kind.nbytes)
    if is_plain:
        return plain_samples(handle, kind, page.dataoffsets[0], ())
    return FileArray(_Segments(handle, page))


def plain_samples(handle: Handle, page: Page, offset: int, stack: Shape) -> FileArray:
    """Uncompressed pages that follow one another with nothing between them."""
    nbytes = math.prod(stack) * page.nbytes
    if offset + nbytes > handle.size:
        raise truncated(stored_layout(page), nbytes)
    stored = page.dtype.newbyteorder(page.parent.byteorder)
    return FileArray(RawStore(handle, offset, (*stack, *page.shaped), stored))


def check_page(page: Page) -> None:
    if page.dtype is None:
        raise Unsuitable(f"its samples are of an unknown kind ({page.bitspersample} bits)")
    if not all(page.shaped):
        raise Unsuitable("it has a page with no pixels")


class _Segments(ChunkedStore):
    """Can be written only if it is uncompressed, when each segment has its place in the file."""

    def __init__(self, handle: Handle, page: Page) -> None:
        kind = page.keyframe
        if kind.is_tiled:
            sides = kind.tiledepth, kind.tilelength, kind.tilewidth
        else:
            sides = 1, min(kind.rowsperstrip, kind.imagelength), kind.imagewidth
        super().__init__(handle.name, kind.shaped, kind.dtype, (1, *sides, kind.shaped[-1]), handle.writable)
        self._handle, self._page, self._decoder = handle, page, kind.decode
        self._counts = [-(-n // side) for n, side in zip(self.shape, self.chunks, strict=True)]
        is_jpeg = kind.compression in _JPEGS
        self._tables = {"jpegtables": page.jpegtables, "jpegheader": kind.jpegheader} if is_jpeg else {}
        # The system has its own cache of the file, and reading a plain tile again is only a copy.
        self.is_cached = kind.compression != COMPRESSION.NONE or not kind.is_tiled

    def _decode(self, chunk: Shape) -> np.ndarray:
        number = self._segment(chunk)
        offset, count = self._page.dataoffsets[number], self._page.databytecounts[number]
        if not (offset and count):  # GDAL leaves out tiles that hold no data
            return np.full(self.chunks, self._page.keyframe.nodata, self.dtype)
        samples: np.ndarray = self._decoder(self._handle.read(offset, count), number, **self._tables)[0]
        return samples[np.newaxis]

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        self._handle.write(self._page.dataoffsets[self._segment(chunk)], padded(values, self.chunks))

    def _segment(self, chunk: Shape) -> int:
        plane, layer, row, column, _ = chunk
        _, layers, rows, columns, _ = self._counts
        return ((plane * layers + layer) * rows + row) * columns + column

    def _place(self, chunk: Shape) -> str:
        _, _, rows, columns, _ = self._box(chunk)
        kind = "tile" if self._page.keyframe.is_tiled else "strip"
        return (
            f"in {kind} {self._segment(chunk)} of page {self._page.index}, "
            f"at rows {rows.start}:{rows.stop} and columns {columns.start}:{columns.stop}"
        )

    def close(self) -> None:
        super().close()
        self._handle.close()
