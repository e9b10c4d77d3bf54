"""What the samples of one TIFF page mean. tifffile hands them over as stored."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC

from anysize.io.array import FileArray
from anysize.io.composed import Converted
from anysize.io.errors import Unsuitable
from anysize.io.layout import Colour, Layout
from anysize.io.metadata import INCH, NO_UNIT, Metadata, Tag
from anysize.io.orientation import upright, upright_layout
from anysize.io.picture import Picture
from anysize.io.samples import stretch, to_working_dtype, working_dtype

Page = Any  # a tifffile.TiffPage

_COLOURS = {
    PHOTOMETRIC.MINISWHITE: Colour.GREY,
    PHOTOMETRIC.MINISBLACK: Colour.GREY,
    PHOTOMETRIC.MASK: Colour.GREY,
    PHOTOMETRIC.RGB: Colour.RGB,
    PHOTOMETRIC.PALETTE: Colour.RGB,
    PHOTOMETRIC.SEPARATED: Colour.CMYK,
}
# GeoTIFF's own, then the coefficients of a camera model, and GDAL's two.
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844, 42112, 42113)
_GDAL_METADATA = 42112
_STATISTIC = re.compile(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')
_TURNED_NOTE = "the picture is turned upright, where its GeoTIFF tags would be wrong: they are left out"


def picture_of(page: Page, samples: FileArray) -> Picture:
    """The picture of the pages that `page` describes. `samples` has the shape (..., *page.shaped)."""
    stored = _layout(page, samples.shape[:-5])
    pixels = channels_last(samples).reshape(*stored.full_shape[:-1], page.samplesperpixel)
    if _has_palette(page) or stored.dtype != page.dtype or _is_inverted(page) or _bits(page) % 8:
        convert = (
            partial(_look_up, palette=_palette(page)) if _has_palette(page) else partial(_levels, page=page)
        )
        pixels = FileArray(Converted(pixels, convert, stored.channels, stored.dtype))
    layout = upright_layout(stored)
    notes = _notes(page) + ((_TURNED_NOTE,) if layout.metadata.geotiff != stored.metadata.geotiff else ())
    return Picture(layout, upright(pixels, stored.metadata.orientation), notes=notes)


def stored_layout(page: Page) -> Layout:
    """One page as it is stored, with no regard for palettes or orientation."""
    colour = _COLOURS.get(page.photometric, Colour.RGB if _is_decoded_to_rgb(page) else Colour.GREY)
    return Layout(
        page.imagelength,
        page.imagewidth,
        page.samplesperpixel,
        page.dtype,
        Colour.GREY if _has_palette(page) or page.samplesperpixel < colour.channels else colour,
        _alpha(page),
        reduced=bool(page.is_reduced),
        metadata=_metadata(page),
        tile=(page.tilelength, page.tilewidth) if page.is_tiled else None,
        planar=page.shaped[0] > 1,
    )


def _layout(page: Page, outer: tuple[int, ...]) -> Layout:
    stored = stored_layout(page)
    dtype, channels, alpha = working_dtype(page.dtype), stored.channels, stored.alpha
    if _has_palette(page):
        dtype, channels, alpha = np.dtype(np.uint8), channels + 2, alpha and alpha + 2
    stack = (*outer, page.imagedepth) if page.imagedepth > 1 else outer
    return replace(
        stored, channels=channels, dtype=dtype, colour=_colour(page), alpha=alpha, stack=stack, planar=False
    )


def _metadata(page: Page) -> Metadata:
    tags = page.tags
    across, down = tags.valueof("XResolution"), tags.valueof("YResolution")
    is_stated = all(isinstance(each, tuple) and len(each) == 2 and all(each) for each in (across, down))
    return Metadata(
        resolution=(across, down) if is_stated else None,
        unit=int(tags.valueof("ResolutionUnit", INCH)) if is_stated else NO_UNIT,
        icc=tags.valueof("InterColorProfile"),
        geotiff=tuple(_copy_of(tags[code]) for code in _GEOTIFF_TAGS if code in tags),
        orientation=int(tags.valueof("Orientation", 1)),
    )


def _copy_of(tag: Any) -> Tag:
    if tag.dtype != DATATYPE.ASCII:
        return tag.code, tag.dtype, tag.count, tuple(np.ravel(tag.value).tolist())
    # The stored bytes, since GeoTIFF's keys count their way into the text, and tifffile trims it.
    tag.parent.filehandle.seek(tag.valueoffset)
    text = tag.parent.filehandle.read(tag.count).rstrip(b"\0")
    if tag.code == _GDAL_METADATA:
        text = _STATISTIC.sub(b"", text)  # a result has its own mean and range
    return tag.code, tag.dtype, 0, text


def _is_decoded_to_rgb(page: Page) -> bool:
    """The JPEG decoder turns YCbCr into RGB, provided that it sees the three channels together."""
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return bool(page.photometric == PHOTOMETRIC.YCBCR and is_jpeg and page.shaped[-1] == 3)


def _colour(page: Page) -> Colour:
    if _is_decoded_to_rgb(page):
        return Colour.RGB
    if page.photometric not in _COLOURS:
        name = getattr(page.photometric, "name", page.photometric)
        raise Unsuitable(f"its colours are stored as {name}. Convert it to grey, RGB or CMYK")
    colour = _COLOURS[page.photometric]
    return colour if _has_palette(page) or page.samplesperpixel >= colour.channels else Colour.GREY


def _alpha(page: Page) -> int | None:
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return 3  # old writers leave the tag out
    for channel, meaning in enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)):
        if channel > 0 and meaning in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return channel
    return None


def _has_palette(page: Page) -> bool:
    return bool(page.photometric == PHOTOMETRIC.PALETTE)


def _notes(page: Page) -> tuple[str, ...]:
    bits, width = _bits(page), 8 * page.dtype.itemsize
    if 8 < bits < width and not _has_palette(page):
        return (f"{bits}-bit samples keep their values in {width} bits, so a viewer may show them dark",)
    return ()


def _bits(page: Page) -> int:
    """How many bits of each sample are in use once it is decoded. True is 255, and RGB 5-6-5 is widened."""
    packed = page.dtype.kind == "u" and isinstance(page.bitspersample, int)
    return int(page.bitspersample if packed else 8 * page.dtype.itemsize)


def channels_last(samples: FileArray) -> FileArray:
    """(..., planes, depth, rows, columns, interleaved) as (..., depth, rows, columns, channels)."""
    *outer, planes, depth, rows, columns, interleaved = samples.shape
    moved = samples.transpose(*range(len(outer)), -4, -3, -2, -5, -1)
    return moved.reshape(*outer, depth, rows, columns, planes * interleaved)


def _is_inverted(page: Page) -> bool:
    # tifffile reports a missing tag as min-is-white too.
    stated = page.tags.valueof("PhotometricInterpretation")
    return bool(stated == PHOTOMETRIC.MINISWHITE and page.dtype.kind in "ub")


def _levels(samples: np.ndarray, page: Page) -> np.ndarray:
    """Samples with 0 as black. Up to 8 bits they are shades and fill a byte; above, they are measurements."""
    samples, bits, alpha = to_working_dtype(samples), _bits(page), _alpha(page)
    if _is_inverted(page):
        samples[..., 0] ^= 2**bits - 1
    if bits < 8:
        stretch(samples, bits)
    elif alpha is not None and bits < 8 * samples.itemsize:
        stretch(samples[..., alpha], bits)  # opaque must stay opaque
    return samples


def _palette(page: Page) -> np.ndarray:
    if page.colormap is None:
        raise ValueError("its palette is missing")
    if page.samplesperpixel > 1 and _bits(page) != 8:
        raise Unsuitable("it has a palette and further channels that are not of 8 bits")
    # Entries have 16 bits, but some writers store 8-bit values in them; libtiff guesses the same way.
    entries: np.ndarray = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
    return entries.T.astype(np.uint8, "C")


def _look_up(samples: np.ndarray, palette: np.ndarray) -> np.ndarray:
    indices = samples[..., 0]
    colours: np.ndarray = palette[indices.view(np.uint8) if indices.dtype == bool else indices]
    return colours if samples.shape[-1] == 1 else np.concatenate([colours, samples[..., 1:]], axis=-1)
