"""Which pages of a TIFF make up each of its arrays, and whether all of them are there."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import tifffile

from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable
from anysize.io.tiff import ome

Page = Any  # a tifffile.TiffPage, or a TiffFrame, which has the tags of its `keyframe`

_PLACE_TAGS = ("ModelPixelScaleTag", "ModelTiepointTag", "ModelTransformationTag")


@dataclass(slots=True)
class Series:
    pages: Any  # a sequence, with None for a page that is missing
    keyframe: Page
    shape: Shape
    axes: str
    kind: str  # tifffile's word for whose description arranges the pages
    number: int = 0  # among tifffile's series
    name: str = ""
    offset: int | None = None  # of the samples, if they are uncompressed and lie together
    levels: list["Series"] = field(default_factory=list)  # the lower ones


@contextmanager
def parsing(path: Path) -> Iterator[tifffile.TiffFile]:
    # The path lets it find the other files of an OME-TIFF.
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages")
        _check_last_page(tiff)
        if not (description := ome.description_elsewhere(tiff, path)):
            yield tiff
            return
    with tifffile.TiffFile(path, omexml=description) as tiff:
        yield tiff


def series_of(tiff: tifffile.TiffFile) -> list[Series]:
    """In file order, without masks, which GDAL reads."""
    found, is_plain = [], whole_series(tiff.series[0]).kind in ("generic", "shaped")
    for number, series in enumerate(tiff.series):
        first, *levels = (whole_series(each, number) for each in series.levels)
        if is_plain:
            # tifffile takes any page of half the size for a level, though it may be another picture.
            found += [run for each in (first, *levels) for run in _runs(each) if not each.keyframe.is_mask]
        else:
            found.append(replace(first, levels=levels))
    for each in found:
        _check_tags(each.keyframe)
    _check_imagej(tiff)
    if is_plain:
        found = _with_levels(sorted(found, key=lambda each: each.keyframe.treeindex))
    return found


def whole_series(series: tifffile.TiffPageSeries, number: int = 0) -> Series:
    is_together = series.keyframe.is_final and not series.is_multifile
    offset = series.dataoffset if is_together else None
    kind = "generic" if series.kind == "geotiff" else series.kind  # whose pages it groups in the same way
    return Series(series, series.keyframe, series.shape, series.axes, kind, number, series.name, offset)


def _runs(series: Series) -> list[Series]:
    """Where nothing arranges the pages, tifffile puts all like ones together, which would shuffle a document."""
    if series.kind != "generic" or series.keyframe.is_reduced:
        return [series]
    numbered = groupby(enumerate(series.pages), lambda each: (_position(*each), _place(each[1])))
    runs = [[page for _, page in run] for _, run in numbered]
    return [series] if len(runs) == 1 else [_series_of_run(run) for run in runs]


def _position(number: int, page: Page) -> int:
    """The same for pages that follow one another."""
    return int(page.treeindex[0] - number)


def _place(page: Page) -> list[Any]:
    return [page.keyframe.tags.valueof(name) for name in _PLACE_TAGS]


def _series_of_run(pages: list[Page]) -> Series:
    page, is_stack = pages[0].keyframe, len(pages) > 1
    return Series(pages, page, (len(pages),) * is_stack + page.shape, "I" * is_stack + page.axes, "generic")


def _with_levels(found: list[Series]) -> list[Series]:
    """A page that is marked as reduced is a level of the picture before it."""
    main: list[Series] = []
    for each in found:
        page, above = each.keyframe, main[-1].keyframe if main else None
        is_alike = above and (page.dtype, page.samplesperpixel) == (above.dtype, above.samplesperpixel)
        if page.is_reduced and above and is_alike and page.size < above.size:
            main[-1].levels.append(each)
        else:
            main.append(each)
    return main


def _check_last_page(tiff: tifffile.TiffFile) -> None:
    """Where a file ends early, tifffile offers the pages that it has found. The last then points to another."""
    if tiff.is_scanimage or tiff.is_lsm:  # their pages are counted, not followed
        return
    pointer = tiff.pages.next_page_offset
    tiff.filehandle.seek(pointer)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise Unsuitable(f"it is truncated or damaged: its pages end too soon, after {len(tiff.pages)}")


def _check_tags(page: Page) -> None:
    """tifffile leaves out a tag whose value it cannot read. Old programs also wrote tags of no known type."""
    file, form = page.parent.filehandle, page.parent.tiff
    if file.closed or form.is_ndpi:  # another file of an OME-TIFF
        return
    file.seek(page.offset)
    (count,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
    if len(page.tags) < count:
        raise Unsuitable(f"it is truncated or damaged: {count - len(page.tags)} of its tags cannot be read")


def _check_imagej(tiff: tifffile.TiffFile) -> None:
    """ImageJ may describe a stack's first page alone, with the samples of the rest straight after it."""
    series = tiff.series[0]
    if tiff.is_imagej and series.kind in ("imagej", "generic", "uniform"):
        claimed, page = (tiff.imagej_metadata or {}).get("images", 1), series.keyframe
        if (found := series.size // page.size * page.shaped[0]) < claimed:
            raise Unsuitable(
                f"it is truncated: it has {found} of the {claimed} pages that its description lists"
            )
