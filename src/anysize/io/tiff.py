"""TIFF files, through tifffile: libvips reads neither every depth nor pages that differ."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import BinaryIO

import numpy as np
import tifffile

from anysize.io.errors import complaints, truncated
from anysize.io.layout import Colour, Layout, Picture
from anysize.io.tiff_page import Page, picture_of

_PHOTOMETRICS = {Colour.GREY: "minisblack", Colour.RGB: "rgb", Colour.CMYK: "separated"}
_TAG_BYTES = 4096  # a generous allowance for each page's header


def open_pictures(file: BinaryIO) -> list[Picture]:
    """Every page in file order, pyramid levels too. A run of like pages is one picture."""
    with _failing_on_damage():
        tiff = tifffile.TiffFile(file)
        pages = list(_walk(tiff.pages))
        if not pages:
            raise ValueError("it has no pages")
        # Only now: working out the series makes tifffile skip most tags of later pages.
        series = tiff.series
        # ImageJ and MetaMorph may describe a stack's first page alone, with the rest straight after it.
        headless = {each.keyframe.offset: each for each in series if each.is_truncated}
        pictures = [_picture(page, headless.get(page.offset), tiff.filehandle.size) for page in pages]
    stacks = [_stack(list(run)) for _, run in groupby(pictures, lambda picture: picture.layout)]
    if len(stacks) == len(series) == 1:
        stacks = [replace(stacks[0], layout=_arranged_as(series[0].shape, stacks[0].layout))]
    return [replace(stack, read=_failing_on_damage()(stack.read)) for stack in stacks]


@contextmanager
def _failing_on_damage() -> Iterator[None]:
    """Where a file ends early, tifffile logs an error and offers the pages that it has found."""
    with complaints("tifffile", logging.ERROR) as errors:
        yield
    if errors:
        raise ValueError(errors[0])


def _walk(pages: Sequence[Page]) -> Iterator[Page]:
    for page in pages:
        yield page
        yield from page.pages or ()  # where OME-TIFF keeps a pyramid's lower levels


def _picture(page: Page, headless: tifffile.TiffPageSeries | None, file_size: int) -> Picture:
    if headless is not None:
        return picture_of(page.keyframe, headless.asarray, headless.size // page.size)
    picture = picture_of(page.keyframe, page.asarray)
    ends = (offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=0) > file_size or len(page.dataoffsets) < math.prod(page.keyframe.chunked):
        raise truncated(picture.layout)
    return picture


def _stack(run: list[Picture]) -> Picture:
    first = run[0]
    if len(run) == 1:
        return first
    layout = replace(first.layout, stack=(len(run) * first.layout.pages,))

    def read() -> np.ndarray:
        pixels = np.empty((len(run), *first.layout.shape), layout.dtype)
        for place, picture in zip(pixels, run, strict=True):
            place[...] = picture.read()
        return pixels.reshape(layout.shape)

    return Picture(layout, read, first.scratch_bytes + first.layout.nbytes, first.notes)


def _arranged_as(shape: tuple[int, ...], layout: Layout) -> Layout:
    """Give 35 pages the arrangement (7, 5) if the file's metadata says (7, 5, rows, columns)."""
    for rank in range(len(shape)):
        if math.prod(shape[:rank]) == layout.pages:
            return replace(layout, stack=shape[:rank])
    return layout


def write(file: BinaryIO, layouts: Sequence[Layout], arrays: Sequence[np.ndarray]) -> None:
    size = sum(layout.nbytes + layout.pages * _TAG_BYTES for layout in layouts)
    with tifffile.TiffWriter(file, bigtiff=size >= 2**32 - 2**25) as tiff:
        for layout, pixels in zip(layouts, arrays, strict=True):
            extra = range(layout.colour.channels, layout.channels)
            tiff.write(
                pixels.reshape(layout.stored_shape),
                photometric=_PHOTOMETRICS[layout.colour],
                planarconfig="contig" if layout.channels > 1 else None,
                extrasamples=[
                    "unassalpha" if channel == layout.alpha else "unspecified" for channel in extra
                ],
                subfiletype=int(layout.reduced),
                # To record a shape, tifffile drops its trailing ones: pages of one column would merge.
                metadata={} if layout.columns > 1 else None,
            )
