"""What GDAL adds to a TIFF once its pages are written. It is imported only for a file that needs it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from tifffile import COMPRESSION

from anysize.array.array import Array
from anysize.array.metadata import Metadata
from anysize.io.blueprint import Blueprint
from anysize.io.tiff.options import reductions_of
from anysize.io.tiff.pages import Pages, bands_of, is_map

_CODECS: dict[int, dict[str, Any]] = {
    COMPRESSION.NONE: {},
    COMPRESSION.LZW: {"compress": "LZW"},
    COMPRESSION.ADOBE_DEFLATE: {"compress": "DEFLATE", "zlevel": 1},
    COMPRESSION.LZMA: {"compress": "LZMA", "lzma_preset": 1},
    COMPRESSION.ZSTD: {"compress": "ZSTD", "zstd_level": 1},
}


class Georeferencing:
    def __init__(
        self, path: Path, blueprints: Sequence[Blueprint], layouts: Sequence[Pages], kind: str
    ) -> None:
        self._path, self._wanted = path, layouts[0]
        metadata = blueprints[0].metadata
        if any(_needs_gdal(each.metadata) for each in blueprints):
            import_module("anysize.io.gdal.write")  # if it is missing, say so before the work is done
        self.has_one_page = len(layouts) == 1 and math.prod(layouts[0].stack) == 1
        # The usual GeoTIFF, whose overviews GDAL makes. Its shape needs no description.
        is_plain = self.has_one_page and not layouts[0].stack and 1 not in layouts[0].shape[2:]
        self.is_one_picture = is_plain and kind == "shaped" and "GDAL" in metadata.native
        self._is_for_cloud = self.is_one_picture and metadata.native["GDAL"].is_cloud_optimised
        # That file is stored twice, so it is compressed only the second time.
        plain = [replace(each, compression=COMPRESSION.NONE, predictor=1) for each in layouts]
        self.layouts = plain if self._is_for_cloud else layouts
        self.notes = tuple(
            "a TIFF cannot hold a place in a scanner, so the result has only the spacing"
            for each in blueprints[:1]
            if each.metadata.place and not each.metadata.place.is_map
        )

    def tags_of(self, metadata: Metadata, pages: Pages) -> list[tuple[Any, ...]]:
        """GDAL can add to a file's first page alone, so where there are more, tifffile writes GDAL's tags."""
        if self.has_one_page or not _needs_gdal(metadata):
            return []
        from anysize.io.gdal.write import tiff_tags

        return tiff_tags(metadata, bands_of(pages, metadata), pages.plane, pages.dtype)

    def write(self, array: Array) -> None:
        """`array` is the file's first, as it is once it has been filled."""
        metadata, mask, pages = array._metadata, array._mask_band, self.layouts[0]
        if mask is None and not _needs_gdal(metadata):
            return
        from anysize.io.gdal import write
        from anysize.io.gdal.dataset import opened

        with opened(self._path, "GTiff", "r+") as dataset:
            write.write_metadata(dataset, metadata, bands_of(pages, metadata), pages.plane)
            if mask is not None:
                write.write_mask(dataset, _channels_last(mask[(0,) * len(pages.stack)], pages))
            if self.is_one_picture and (factors := reductions_of(pages, metadata)):
                write.build_overviews(dataset, factors, metadata.display.palette is not None)
        if self._is_for_cloud:
            write.optimise_for_cloud(self._path, _creation_options(self._wanted))


def _needs_gdal(metadata: Metadata) -> bool:
    is_packed = any(band.is_packed for band in metadata.bands)
    return is_map(metadata) or is_packed or metadata.nodata is not None or "GDAL" in metadata.native


def _channels_last(page: Array, pages: Pages) -> Array:
    if pages.samples_axis is None:
        return page.reshape(*page.shape, 1)
    return page.transpose(1, 2, 0) if pages.is_planar else page


def _creation_options(pages: Pages) -> dict[str, Any]:
    rows, columns = pages.tile or (256, 256)
    layout = {"blockysize": rows, "blockxsize": columns, "interleave": "BAND" if pages.is_planar else "PIXEL"}
    return {
        **layout,
        **_CODECS[pages.compression],
        **({"predictor": pages.predictor} if pages.predictor > 1 else {}),
    }
