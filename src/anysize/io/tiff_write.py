"""Writing TIFF files, whose tiles come in any order.

tifffile lays an uncompressed file out empty, and it is then filled in place. Compressed tiles have no place
until all are known, so they wait in a spool.
"""

import itertools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from anysize.io.array import FileArray
from anysize.io.atomic import Staging
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.chunks import ChunkedStore, padded
from anysize.io.composed import stacked
from anysize.io.handle import Handle
from anysize.io.layout import Colour, Layout
from anysize.io.origin import Origin
from anysize.io.tiff import parsing
from anysize.io.tiff_layout import TILE_STEP, layout_for
from anysize.io.tiff_page import channels_last
from anysize.io.tiff_store import samples_of
from anysize.ir.call import Shape

_PHOTOMETRICS = {Colour.GREY: "minisblack", Colour.RGB: "rgb", Colour.CMYK: "separated"}
_COMPRESSIONS = {"none": 1, "lzw": 5, "zlib": 8, "deflate": 8, "lzma": 34925, "zstd": 50000}
_ORIENTATION = 274
_TAG_BYTES = 4096  # a generous allowance for each page's header
_STRIP_BYTES = 2**18


def create_pictures(staging: Staging, layouts: Sequence[Layout]) -> Unfinished:
    layouts = [replace(layout, tile=_legal_tile(layout)) for layout in layouts]
    return Unfinished(empty_pictures(staging.path, staging.name, layouts))


def empty_pictures(path: Path, name: Path, layouts: Sequence[Layout]) -> list[FileArray]:
    _lay_out(path, layouts)
    handle = Handle(path, name, writable=True)
    with parsing(path) as tiff:
        pages = iter([channels_last(samples_of(handle, page))[0] for page in tiff.pages])
    return [stacked(list(itertools.islice(pages, each.pages)), each.stack) for each in layouts]


def _legal_tile(layout: Layout) -> tuple[int, int] | None:
    if layout.tile is None:
        return None
    rows, columns = (-(-side // TILE_STEP) * TILE_STEP for side in layout.tile)
    return rows, columns


def create_array(staging: Staging, blueprint: Blueprint) -> Unfinished:
    compression = _COMPRESSIONS[blueprint.checked_compression("TIFF", _COMPRESSIONS, "none")]
    is_compressed = compression != _COMPRESSIONS["none"]
    layout = layout_for(blueprint, must_tile=is_compressed)
    if not is_compressed:
        _lay_out(staging.path, [layout])
        return Unfinished([Origin(staging.path, staging.name, None, blueprint.shape).open()])
    tiles = _SpooledTiles(staging, layout, compression)

    def finish() -> None:
        with tifffile.TiffWriter(staging.path, bigtiff=_is_big([layout], tiles.most_bytes())) as tiff:
            tiff.write(tiles.encoded(), compression=compression, **_options(layout))

    return Unfinished([FileArray(tiles).reshape(blueprint.shape)], finish)


def _lay_out(path: Path, layouts: Sequence[Layout]) -> None:
    with tifffile.TiffWriter(path, bigtiff=_is_big(layouts, sum(map(_padded_bytes, layouts)))) as tiff:
        for layout in layouts:
            tiff.write(**_options(layout))


def _padded_bytes(layout: Layout) -> int:
    """With the tiles at the edges filled up, and the offset and length of each."""
    height, width = layout.tile or (1, layout.columns)
    count = layout.pages * -(-layout.rows // height) * -(-layout.columns // width)
    return count * (height * width * layout.dtype.itemsize + 8) * layout.channels


def _is_big(layouts: Sequence[Layout], nbytes: int) -> bool:
    headers = sum(layout.pages * (_TAG_BYTES + len(layout.metadata.icc or b"")) for layout in layouts)
    return nbytes + headers >= 2**32 - 2**25


def _options(layout: Layout) -> dict[str, Any]:
    metadata, extra = layout.metadata, range(layout.colour.channels, layout.channels)
    turned = [(_ORIENTATION, "H", 1, metadata.orientation)] if metadata.orientation != 1 else []
    planes = *layout.stack, layout.channels, layout.rows, layout.columns
    return {
        "shape": planes if layout.planar else layout.stored_shape,
        "dtype": layout.dtype,
        "photometric": _PHOTOMETRICS[layout.colour],
        "planarconfig": None if layout.channels == 1 else "separate" if layout.planar else "contig",
        "extrasamples": ["unassalpha" if channel == layout.alpha else "unspecified" for channel in extra],
        "subfiletype": int(layout.reduced),
        "tile": layout.tile,
        # Many readers hold a strip whole.
        "rowsperstrip": max(_STRIP_BYTES * layout.pages * layout.rows // layout.nbytes, 1),
        "resolution": metadata.resolution,
        "resolutionunit": metadata.unit if metadata.resolution else None,
        "iccprofile": metadata.icc,
        "extratags": [(*tag, False) for tag in (*metadata.geotiff, *turned)],
        # To record a shape, tifffile drops its trailing ones: pages of one column would merge.
        "metadata": {} if layout.columns > 1 else None,
    }


class _SpooledTiles(ChunkedStore):
    """In the shape (..., planes, rows, columns, interleaved channels), which is the order of a TIFF's tiles."""

    def __init__(self, staging: Staging, layout: Layout, compression: int) -> None:
        assert layout.tile
        planes, interleaved = (layout.channels, 1) if layout.planar else (1, layout.channels)
        shape = *layout.stack, planes, layout.rows, layout.columns, interleaved
        chunks = *(1,) * (len(shape) - 3), *layout.tile, interleaved
        super().__init__(staging.name, shape, layout.dtype, chunks, writable=True)
        self._compress = tifffile.TIFF.COMPRESSORS[compression]
        self._decompress = tifffile.TIFF.DECOMPRESSORS[compression]
        self._blank = bytes(self._compress(np.zeros(chunks, layout.dtype).tobytes()))
        (staging.folder / "tiles").touch()
        self._spool = Handle(staging.folder / "tiles", staging.name, writable=True)
        self._places: dict[Shape, tuple[int, int]] = {}
        self._end, self._appending = 0, threading.Lock()

    def encoded(self) -> Iterator[bytes]:
        return map(self._bytes_of, self._every_chunk())

    def most_bytes(self) -> int:
        return self._end + sum(len(self._blank) + 8 for _ in self._every_chunk())

    def _every_chunk(self) -> Iterator[Shape]:
        return np.ndindex(*(-(-n // side) for n, side in zip(self.shape, self.chunks, strict=True)))

    def _bytes_of(self, chunk: Shape) -> bytes:
        return self._spool.read(*self._places[chunk]) if chunk in self._places else self._blank

    def _decode(self, chunk: Shape) -> np.ndarray:
        return np.frombuffer(self._decompress(self._bytes_of(chunk)), self.dtype).reshape(self.chunks)

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        samples = padded(values, self.chunks).reshape(-1).view(np.uint8)
        data = np.frombuffer(self._compress(samples), np.uint8)
        with self._appending:
            offset, self._end = self._end, self._end + data.size
        self._spool.write(offset, data)
        self._places[chunk] = offset, data.size

    def close(self) -> None:
        super().close()
        self._spool.close()
