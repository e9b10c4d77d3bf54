"""Opening the series and levels of a TIFF, in the shapes and with the values that tifffile gives."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from xml.etree.ElementTree import Element

import tifffile

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.metadata import Metadata
from anysize.array.selection import without_ones
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable
from anysize.files.sidecars import has_sidecar
from anysize.io.composed import Broadcast, stacked
from anysize.io.handle import Handle
from anysize.io.members import Member
from anysize.io.origin import Origin
from anysize.io.tiff import imagej, ome, tags
from anysize.io.tiff.samples import check_page, is_sparse, plain_samples, present_samples, samples_of
from anysize.io.tiff.series import Page, Series, parsing, series_of, whole_series
from anysize.runtime.store import Store

# GeoTIFF's own, then the coefficients of a camera model, and GDAL's two.
_GDAL_TAGS = (33550, 33922, 34264, 34735, 50844, 42112, 42113)


@contextmanager
def members(origin: Origin) -> Iterator[list[Member]]:
    """A series goes by its number or its name, and a level by "series/level". A lone series needs no number."""
    with parsing(origin.path) as tiff:
        reader, found = _Reader(origin, tiff), series_of(tiff)
        listed = []
        for number, series in enumerate(found):
            aliases = (series.name,) if series.name else ()
            listed.append(Member(str(number), partial(reader.open, series), aliases=aliases))
            for k, level in enumerate(series.levels, 1):
                names = f"{number}/{k}", *(f"{name}/{k}" for name in aliases), *[str(k)] * (len(found) == 1)
                listed.append(
                    Member(names[0], partial(reader.open_level, series, level), False, aliases=names)
                )
        first = whole_series(tiff.series[0])
        if first.shape != found[0].shape:  # it has like pages from all over the file
            yield [*listed, Member("like pages", partial(reader.open, first), False, is_default=True)]
        else:
            yield [replace(listed[0], is_default=True), *listed[1:]]


class _Reader:
    def __init__(self, origin: Origin, tiff: tifffile.TiffFile) -> None:
        self._origin, self._tiff = origin, tiff
        self._handles = {tiff: Handle(origin.path, origin.name, origin.writable)}

    def open(self, series: Series) -> Array:
        array = self._samples(series)
        if self._origin.writable:
            return array
        if array.shape != series.shape:  # the writer's description of the array does not fit its pages
            page = series.keyframe
            series = replace(series, shape=array.shape, axes="I" * (array.ndim - page.ndim) + page.axes)
        metadata = _with_levels(self._metadata(series), series)
        array = array._described(metadata, name=series.name)
        if self._needs_gdal(series, metadata):
            from anysize.io.gdal.read import with_gdal_metadata

            array = with_gdal_metadata(array, self._page_for_gdal(series), "GTiff")
        if array.nodata is None and array._mask_band is None:
            array._description.mask = self._absent_tiles(series)
        return array

    def open_level(self, series: Series, level: Series) -> Array:
        """Its own tags seldom say more than its size. It covers what the full picture does."""
        array = self._samples(level)
        if self._origin.writable or array.ndim != len(series.shape):
            return array
        full = self.open(series)
        array = array._described(full._metadata.resampled(full.shape, array.shape), name=series.name)
        if full._mask_band is not None and self._needs_gdal(series, full._metadata):
            from anysize.io.gdal.read import mask_of_overview

            array._description.mask = mask_of_overview(array, self._page_for_gdal(series))
        if array.nodata is None and array._mask_band is None:
            array._description.mask = self._absent_tiles(level)
        return array

    def _samples(self, series: Series) -> Array:
        page, shape = series.keyframe, series.shape
        check_page(page)
        if (stack := _stack_in(shape, page)) is None:
            stack = without_ones((math.prod(shape) // page.size,))
            shape = *stack, *page.shape
        if stack and series.offset is not None:
            return plain_samples(self._handle(page), page, series.offset, stack).reshape(shape)
        pages = list(series.pages)
        if missing := math.prod(stack) - sum(each is not None for each in pages):
            raise Unsuitable(
                f"it is truncated, or another of its files is absent: {missing} of the {math.prod(stack)} pages "
                "that its description lists are missing"
            )
        return stacked([samples_of(self._handle(each), each) for each in pages], stack).reshape(shape)

    def _handle(self, page: Page) -> Handle:
        if page.parent not in self._handles:
            path = Path(page.parent.filehandle.path)
            self._handles[page.parent] = Handle(path, path)
        return self._handles[page.parent]

    def _metadata(self, series: Series) -> Metadata:
        metadata, description = tags.metadata_of(series), None
        if series.kind == "ome" and len(self._ome_images) == len(self._tiff.series):
            metadata = ome.with_ome(metadata, series.shape, self._ome_images[series.number])
            description = ome.Description(self._tiff.ome_metadata, series.number)
        elif series.kind == "imagej":
            description = self._tiff.imagej_metadata
            metadata = imagej.with_imagej(metadata, description, tags.pixel_size(series.keyframe))
        return replace(
            metadata, native={tags.NATIVE: replace(metadata.native[tags.NATIVE], description=description)}
        )

    @cached_property
    def _ome_images(self) -> list[Element]:
        return ome.images_in(self._tiff.ome_metadata)

    def _needs_gdal(self, series: Series, metadata: Metadata) -> bool:
        page = series.keyframe
        if page.parent is not self._tiff or page.is_subifd or None in map(metadata.find, (Role.Y, Role.X)):
            return False
        has_mask = any(each.keyframe.is_mask for each in self._tiff.series)
        return has_mask or any(code in page.tags for code in _GDAL_TAGS) or has_sidecar(self._origin.path)

    def _page_for_gdal(self, series: Series) -> Path | str:
        path, index = self._origin.path, series.keyframe.index
        return f"GTIFF_DIR:{index + 1}:{path}" if index else path

    def _absent_tiles(self, series: Series) -> Store | None:
        """A mask for the tiles that the file leaves out, where no no-data value stands for them."""
        stack = _stack_in(series.shape, series.keyframe)
        if series.offset is not None or stack is None or not any(map(is_sparse, series.pages)):
            return None
        present = stacked([present_samples(self._origin.name, page) for page in series.pages], stack)
        return Broadcast(present.reshape(series.shape), series.shape)


def _stack_in(shape: Shape, page: Page) -> Shape | None:
    """How the pages are arranged in an array of this shape."""
    whole, own = without_ones(shape), without_ones(page.shaped)
    rank = len(whole) - len(own)
    return whole[:rank] if rank >= 0 and whole[rank:] == own else None


def _with_levels(metadata: Metadata, series: Series) -> Metadata:
    width = series.keyframe.imagewidth
    factors = tuple(sorted({round(width / level.keyframe.imagewidth) for level in series.levels} - {1}))
    return metadata.with_role(Role.Y, reductions=factors).with_role(Role.X, reductions=factors)
