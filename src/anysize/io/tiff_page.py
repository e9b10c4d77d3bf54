"""What the samples of one TIFF page mean. tifffile hands them over as stored."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from anysize.io.errors import Unsuitable
from anysize.io.layout import Colour, Layout, Picture
from anysize.io.orientation import upright, upright_size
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


def picture_of(page: Page, decode: Callable[..., np.ndarray], count: int = 1) -> Picture:
    """The picture of `count` pages that `page` describes, whose samples `decode` returns."""
    orientation = page.tags.valueof("Orientation", 1)
    layout = _layout(page, count, orientation)

    def read() -> np.ndarray:
        samples = _channels_last(decode(maxworkers=os.cpu_count()), page)
        return upright(_look_up(samples, page) if _has_palette(page) else _levels(samples, page), orientation)

    converted = _has_palette(page) or page.dtype.itemsize != layout.dtype.itemsize
    return Picture(layout, read, page.nbytes * count if converted else 0, _notes(page))


def _layout(page: Page, count: int, orientation: int) -> Layout:
    if page.dtype is None:
        raise Unsuitable(f"its samples are of an unknown kind ({page.bitspersample} bits)")
    if not all(page.shaped):
        raise Unsuitable("it has a page with no pixels")
    dtype, channels, alpha = working_dtype(page.dtype), page.samplesperpixel, _alpha(page)
    if _has_palette(page):
        dtype, channels, alpha = np.dtype(np.uint8), channels + 2, alpha and alpha + 2
    size = upright_size(page.imagelength, page.imagewidth, orientation)
    pages = count * page.imagedepth
    stack = (pages,) if pages > 1 else ()
    return Layout(*size, channels, dtype, _colour(page), alpha, stack, reduced=bool(page.is_reduced))


def _colour(page: Page) -> Colour:
    # The JPEG decoder turns YCbCr into RGB, provided that it sees the three channels together.
    decoded_to_rgb = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.shaped[-1] == 3
    if page.photometric == PHOTOMETRIC.YCBCR and decoded_to_rgb:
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


def _channels_last(samples: np.ndarray, page: Page) -> np.ndarray:
    """A view as (pages, rows, columns, channels), whether channels are interleaved or in planes."""
    planes, _, rows, columns, interleaved = page.shaped
    samples = np.moveaxis(samples.reshape(-1, *page.shaped), 1, -1)
    return samples.reshape(-1, rows, columns, planes * interleaved)


def _levels(samples: np.ndarray, page: Page) -> np.ndarray:
    """Samples with 0 as black. Up to 8 bits they are shades and fill a byte; above, they are measurements."""
    samples, bits, alpha = to_working_dtype(samples), _bits(page), _alpha(page)
    # tifffile reports a missing tag as min-is-white too.
    if page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE and samples.dtype.kind == "u":
        samples[..., 0] ^= 2**bits - 1
    if bits < 8:
        stretch(samples, bits)
    elif alpha is not None and bits < 8 * samples.itemsize:
        stretch(samples[..., alpha], bits)  # opaque must stay opaque
    return samples


def _look_up(samples: np.ndarray, page: Page) -> np.ndarray:
    if page.colormap is None:
        raise ValueError("its palette is missing")
    # Entries have 16 bits, but some writers store 8-bit values in them; libtiff guesses the same way.
    palette = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).T.astype(np.uint8, "C")
    indices = samples[..., 0]
    colours: np.ndarray = palette[indices.view(np.uint8) if indices.dtype == bool else indices]
    if page.samplesperpixel == 1:
        return colours
    if _bits(page) != 8:
        raise Unsuitable("it has a palette and further channels that are not of 8 bits")
    return np.concatenate([colours, samples[..., 1:]], axis=-1)
