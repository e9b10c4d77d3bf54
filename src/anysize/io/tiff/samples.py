"""The samples of one TIFF page, a strip or a tile at a time."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION

from anysize.array.array import Array
from anysize.array.valid import stored_nodata
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable, truncated
from anysize.io.chunks import ChunkedStore, padded
from anysize.io.handle import Handle
from anysize.io.layout import Layout
from anysize.io.raw import RawStore
from anysize.io.store import FileStore
from anysize.io.tiff.long_strips import LongStrips, has_long_strips
from anysize.io.tiff.series import Page
from anysize.io.tiff.tags import alpha_of, colours_of
from anysize.runtime.store import Ranges

_JPEGS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)


def samples_of(handle: Handle, page: Page) -> Array:
    """In tifffile's shape for a page: (planes, depth, rows, columns, interleaved channels)."""
    kind = page.keyframe
    check_page(kind)
    ends = (offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    is_plain = kind.is_final and all(page.databytecounts)
    if max(ends, default=0) > handle.size or len(page.dataoffsets) < (
        1 if is_plain else math.prod(kind.chunked)
    ):
        raise truncated(_layout(kind), kind.nbytes)
    if is_plain:
        return plain_samples(handle, kind, page.dataoffsets[0], ())
    is_long = has_long_strips(kind) and not is_sparse(page)
    return Array((LongStrips if is_long else _Segments)(handle, page))


def is_sparse(page: Page) -> bool:
    """GDAL, and some scanners of slides, leave out the tiles that hold no data."""
    return not (all(page.dataoffsets) and all(page.databytecounts))


def present_samples(name: Path, page: Page) -> Array:
    """In the shape of `samples_of`: False in a tile that the file leaves out."""
    kind = page.keyframe
    sides = _segment_shape(kind)
    counts = [-(-n // side) for n, side in zip(kind.shaped, sides, strict=True)]
    present = np.logical_and(page.dataoffsets, page.databytecounts)[: math.prod(counts)]
    return Array(_Present(name, kind.shaped, sides, present.reshape(counts)))


def plain_samples(handle: Handle, page: Page, offset: int, stack: Shape) -> Array:
    """Uncompressed pages that follow one another with nothing between them."""
    nbytes = math.prod(stack) * page.nbytes
    if offset + nbytes > handle.size:
        raise truncated(_layout(page), nbytes)
    stored = page.dtype.newbyteorder(page.parent.byteorder)
    return Array(RawStore(handle, offset, (*stack, *page.shaped), stored))


def check_page(page: Page) -> None:
    if page.dtype is None:
        raise Unsuitable(f"its samples are of an unknown kind ({page.bitspersample} bits)")
    if not all(page.shaped):
        raise Unsuitable("it has a page with no pixels")


def _layout(page: Page) -> Layout:
    sizes = page.imagedepth, page.imagelength, page.imagewidth, page.samplesperpixel
    return Layout(*sizes, page.dtype, colours_of(page), alpha_of(page))


def _nodata(page: Page) -> float | None:
    """What GDAL reads in a tile that is left out. tifffile makes 0 of the most negative floats."""
    text = page.tags.valueof("GDAL_NODATA")
    return stored_nodata(float(text.replace(",", ".")), page.dtype) if text else None


def _segment_shape(page: Page) -> Shape:
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
    return 1, 1, min(page.rowsperstrip, page.imagelength), page.imagewidth, page.shaped[-1]


class _Present(FileStore):
    def __init__(self, name: Path, shape: Shape, sides: Shape, present: np.ndarray) -> None:
        super().__init__(name, shape, present.dtype)
        self._sides, self._present = sides, present

    def read(self, box: Ranges, out: np.ndarray) -> None:
        present = self._present
        for axis, (along, side) in enumerate(zip(box, self._sides, strict=True)):
            present = present.take(np.array(along) // side, axis)
        out[...] = present

    def __reduce__(self) -> tuple[Any, ...]:
        return _Present, (self.name, self.shape, self._sides, self._present)


class _Segments(ChunkedStore):
    """Can be written only if it is uncompressed, when each segment has its place in the file."""

    def __init__(self, handle: Handle, page: Page) -> None:
        kind = page.keyframe
        super().__init__(handle.name, kind.shaped, kind.dtype, _segment_shape(kind), handle.writable)
        self.is_in_strips = not kind.is_tiled
        self._handle, self._page, self._decoder = handle, page, kind.decode
        self._counts = [-(-n // side) for n, side in zip(self.shape, self.chunks, strict=True)]
        is_jpeg = kind.compression in _JPEGS
        self._tables = {"jpegtables": page.jpegtables, "jpegheader": kind.jpegheader} if is_jpeg else {}
        # The system has its own cache of the file, and reading a plain tile again is only a copy.
        self.is_cached = kind.compression != COMPRESSION.NONE or not kind.is_tiled

    def _decode(self, chunk: Shape) -> np.ndarray:
        number = self._segment(chunk)
        offset, count = self._page.dataoffsets[number], self._page.databytecounts[number]
        if not (offset and count):
            return np.full(self.chunks, _nodata(self._page.keyframe) or 0, self.dtype)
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
