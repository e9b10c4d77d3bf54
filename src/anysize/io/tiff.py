"""Reading TIFF files, through tifffile: libvips reads neither every depth nor pages that differ."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

import tifffile

from anysize.io.array import FileArray
from anysize.io.composed import stacked
from anysize.io.errors import Unsuitable, complaints
from anysize.io.handle import Handle
from anysize.io.origin import Origin
from anysize.io.picture import Picture
from anysize.io.selection import without_ones
from anysize.io.tiff_page import Page, picture_of, stored_layout
from anysize.io.tiff_store import check_page, plain_samples, samples_of
from anysize.ir.call import Shape


@contextmanager
def parsing(path: Path) -> Iterator[tifffile.TiffFile]:
    """Where a file ends early, tifffile logs an error and offers the pages that it has found."""
    # The path lets it find the other files of an OME-TIFF.
    with complaints("tifffile", logging.ERROR) as errors, tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages")
        yield tiff
    if errors:
        raise ValueError(errors[0])


def open_array(origin: Origin) -> FileArray:
    """The first series, in the shape and with the values that `tifffile.imread` gives."""
    handle = Handle(origin.path, origin.name, origin.writable)
    with parsing(origin.path) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        check_page(page)
        shape = origin.shape or series.shape
        stack = _stack_in(shape, page)
        if stack is None:  # the writer's description of the array does not fit its pages
            stack = without_ones((series.size // page.size,))
            shape = *stack, *page.shape
        array = _samples_of_series(handle, series, stack)
        array._store.page = stored_layout(page)
        array._store.metadata = array._store.page.metadata
    return array.reshape(shape)


def _stack_in(shape: Shape, page: Page) -> Shape | None:
    """How the pages are arranged in an array of this shape."""
    whole, own = without_ones(shape), without_ones(page.shaped)
    rank = len(whole) - len(own)
    return whole[:rank] if rank >= 0 and whole[rank:] == own else None


def _samples_of_series(handle: Handle, series: tifffile.TiffPageSeries, stack: Shape) -> FileArray:
    @cache
    def handle_of(file: tifffile.TiffFile) -> Handle:
        path = Path(file.filehandle.path)
        return handle if file is series.parent else Handle(path, path)

    page = series.keyframe
    if stack and page.is_final and series.dataoffset is not None and not series.is_multifile:
        return plain_samples(handle, page, series.dataoffset, stack)
    pages = list(series)
    if missing := math.prod(stack) - sum(each is not None for each in pages):
        raise Unsuitable(f"{missing} of the {math.prod(stack)} pages that its description lists are missing")
    return stacked([samples_of(handle_of(each.parent), each) for each in pages], stack)


def open_pictures(origin: Origin) -> list[Picture]:
    """Every page in file order, pyramid levels too. A run of like pages is one picture."""
    handle = Handle(origin.path, origin.name)
    with parsing(origin.path) as tiff:
        pages = list(_walk(tiff.pages))
        # Only now: working out the series makes tifffile skip most tags of later pages.
        series = tiff.series
        # ImageJ and MetaMorph may describe a stack's first page alone, with the rest straight after it.
        headless = {each.keyframe.offset: each for each in series if each.is_truncated}
        arrangement = series[0].shape if len(series) == 1 else ()
        pictures = [_picture(handle, page, headless.get(page.offset), arrangement) for page in pages]
    runs = [list(run) for _, run in groupby(pictures, lambda picture: picture.layout)]
    return [_stack(run, arrangement if len(runs) == 1 else ()) for run in runs]


def _walk(pages: Sequence[Page]) -> Iterator[Page]:
    for page in pages:
        yield page
        yield from page.pages or ()  # where OME-TIFF keeps a pyramid's lower levels


def _picture(
    handle: Handle, page: Page, headless: tifffile.TiffPageSeries | None, arrangement: Shape
) -> Picture:
    if headless is None:
        return picture_of(page.keyframe, samples_of(handle, page))
    check_page(page.keyframe)
    if headless.dataoffset is None:
        raise Unsuitable("it is truncated: only the first page of its stack is there")
    stack = _arranged_as(arrangement, headless.size // page.size)
    return picture_of(page.keyframe, plain_samples(handle, page.keyframe, headless.dataoffset, stack))


def _stack(run: list[Picture], arrangement: Shape) -> Picture:
    first = run[0]
    outer = () if len(run) == 1 and first.layout.stack else _arranged_as(arrangement, len(run))
    layout = replace(first.layout, stack=outer + first.layout.stack)
    return Picture(layout, stacked([picture.pixels for picture in run], outer), notes=first.notes)


def _arranged_as(shape: Shape, count: int) -> Shape:
    """Give 35 pages the arrangement (7, 5) if the file's metadata says (7, 5, rows, columns)."""
    fitting = (shape[:rank] for rank in range(len(shape)) if math.prod(shape[:rank]) == count)
    return next(fitting, without_ones((count,)))
