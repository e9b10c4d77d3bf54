"""How an array is laid out as the pages of a TIFF."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from tifffile import COMPRESSION

from anysize.array.axes import CHANNELS, SPATIAL, Band, Role
from anysize.array.metadata import Colours, Metadata
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable
from anysize.io.blueprint import Blueprint
from anysize.io.tiff.tags import NATIVE, Native

_TILE_STEP = 16  # TIFF 6.0 wants the sides of a tile to be multiples of this
_TILE = 256
_LEAST_TILED_SIDE = 2048
_STRIP_BYTES = 2**18  # many readers hold a strip whole
_MOST_SAMPLES = 65535
_COMPRESSIONS = {
    "none": COMPRESSION.NONE,
    "lzw": COMPRESSION.LZW,
    "zlib": COMPRESSION.ADOBE_DEFLATE,
    "deflate": COMPRESSION.ADOBE_DEFLATE,
    "lzma": COMPRESSION.LZMA,
    "zstd": COMPRESSION.ZSTD,
}


@dataclass(frozen=True, slots=True)
class Pages:
    shape: Shape
    dtype: np.dtype
    samples_axis: int | None  # the last, or the one before the rows if each sample has a plane of its own
    compression: int = COMPRESSION.NONE
    predictor: int = 1
    tile: tuple[int, int] | None = None

    @property
    def is_planar(self) -> bool:
        return self.samples_axis == len(self.shape) - 3

    @property
    def plane(self) -> tuple[int, int]:
        """The axes of the rows and the columns."""
        last = len(self.shape) - 1 - (self.samples_axis == len(self.shape) - 1)
        return last - 1, last

    @property
    def stack(self) -> Shape:
        return self.shape[: self.plane[0] - self.is_planar]

    @property
    def samples(self) -> int:
        return 1 if self.samples_axis is None else self.shape[self.samples_axis]

    @property
    def stored_shape(self) -> Shape:
        """(..., planes, rows, columns, interleaved samples), which is the order of a TIFF's segments."""
        planes, interleaved = (self.samples, 1) if self.is_planar else (1, self.samples)
        return *self.stack, planes, *(self.shape[k] for k in self.plane), interleaved

    @property
    def segment(self) -> tuple[int, int]:
        """The rows and columns of a tile or a strip."""
        *_, rows, columns, interleaved = self.stored_shape
        height = _STRIP_BYTES // (columns * interleaved * self.dtype.itemsize)
        return self.tile or (min(max(height, 1), rows), columns)

    @property
    def padded_bytes(self) -> int:
        """With the segments at the edges filled up, and the offset and length of each."""
        (height, width), (rows, columns) = self.segment, self.stored_shape[-3:-1]
        count = math.prod(self.stack) * -(-rows // height) * -(-columns // width)
        return count * (height * width * self.dtype.itemsize + 16) * self.samples

    def reduced(self, factor: int) -> Self:
        shape = (-(-n // factor) if k in self.plane else n for k, n in enumerate(self.shape))
        return replace(self, shape=tuple(shape))


def pages_for(blueprint: Blueprint, in_strips: bool = False) -> Pages:
    shape, dtype = blueprint.shape, blueprint.dtype
    if len(shape) < 2 or 0 in shape:
        raise Unsuitable(f"TIFF needs rows and columns, and the shape is {shape}. Write .npy or Zarr instead")
    if dtype.kind == "b" or dtype.char in "gG":
        raise Unsuitable(
            f"TIFF cannot hold {dtype} here. Choose another dtype, or write .npy or Zarr instead"
        )
    pages = Pages(shape, dtype, _samples_axis(blueprint), *_compression(blueprint))
    if pages.samples > _MOST_SAMPLES:
        raise Unsuitable(f"TIFF holds at most {_MOST_SAMPLES} channels. Write .npy or Zarr instead")
    return pages if in_strips else replace(pages, tile=_tile(blueprint, pages))


def native_of(metadata: Metadata) -> Native:
    native: Native = metadata.native.get(NATIVE, Native())
    return native


def is_map(metadata: Metadata) -> bool:
    return bool(metadata.sensor or (metadata.place and metadata.place.is_map))


def bands_of(pages: Pages, metadata: Metadata) -> tuple[Band, ...]:
    """One for each sample. Three or four that nothing describes are a picture's colours, unless they are a map's."""
    if pages.samples_axis is not None and (bands := metadata.axes[pages.samples_axis].bands):
        return bands
    if pages.samples in (3, 4) and not pages.is_planar and not is_map(metadata):
        return Colours.RGB.bands(pages.samples, alpha=3)
    shared = metadata.bands[0] if len({(each.scale, each.offset) for each in metadata.bands}) == 1 else Band()
    return (replace(shared, name=metadata.band.name, colour=None),) * pages.samples


def _samples_axis(blueprint: Blueprint) -> int | None:
    """As the axes' roles say. Without roles it is a short last axis, or one that the tiles span."""
    shape, metadata, chunks = blueprint.shape, blueprint.metadata, blueprint.chunks or ()
    if len(shape) < 3:
        return None
    *_, third, second, last = (axis.role for axis in metadata.axes)
    if last in SPATIAL:
        # GDAL sees only the first page, so the layers of a map are its bands.
        is_layers = is_map(metadata) and not native_of(metadata).is_paged
        return len(shape) - 3 if (third is Role.SAMPLE or is_layers) and shape[-3] > 1 else None
    if third in SPATIAL and second in SPATIAL and (last in CHANNELS or is_map(metadata)):
        return len(shape) - 1
    is_tiled_with_channels = len(chunks) == len(shape) and chunks[-3] > 1
    return len(shape) - 1 if (shape[-1] <= 4 and last is not Role.TIME) or is_tiled_with_channels else None


def _compression(blueprint: Blueprint) -> tuple[int, int]:
    """With its predictor. A source's is followed; where that loses detail or is rare, deflate stands in."""
    if blueprint.compression:
        return _COMPRESSIONS[blueprint.checked_compression("TIFF", _COMPRESSIONS, "none")], 1
    native, kind = native_of(blueprint.metadata), blueprint.dtype.kind
    predictor = 1 if native.predictor == 1 else {"i": 2, "u": 2, "f": 3}.get(kind, 1)
    if native.compression == COMPRESSION.NONE:
        return COMPRESSION.NONE, 1
    is_known = native.compression in _COMPRESSIONS.values()
    return native.compression if is_known else COMPRESSION.ADOBE_DEFLATE, predictor


def _tile(blueprint: Blueprint, pages: Pages) -> tuple[int, int] | None:
    rows, columns = (pages.shape[k] for k in pages.plane)
    if blueprint.chunks:
        if not (tile := _tile_in(blueprint.chunks, pages)):
            raise Unsuitable(
                f"TIFF cannot have chunks of {blueprint.chunks}: a tile lies in one page, and its sides are "
                f"multiples of {_TILE_STEP}. Give such as {(_TILE, _TILE)}, or write Zarr instead"
            )
        return tile
    is_tiff = NATIVE in blueprint.metadata.native
    tile = _tile_in(blueprint.like_chunks or (), pages)
    if tile and (is_tiff or tile[1] < columns):
        return tile
    if pages.compression != COMPRESSION.NONE or min(rows, columns) >= _LEAST_TILED_SIDE:
        height, width = (min(_TILE, -(-n // _TILE_STEP) * _TILE_STEP) for n in (rows, columns))
        return height, width
    return None


def _tile_in(chunks: Shape, pages: Pages) -> tuple[int, int] | None:
    """From the rows and columns alone, or from a side for each axis."""
    if len(chunks) > 2 and pages.samples_axis is not None and not pages.is_planar:
        if chunks[-1] < pages.samples:
            return None
        chunks = chunks[:-1]
    if len(chunks) < 2 or any(side != 1 for side in chunks[:-2]):
        return None
    return None if chunks[-2] % _TILE_STEP or chunks[-1] % _TILE_STEP else (chunks[-2], chunks[-1])
