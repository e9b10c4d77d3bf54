"""`--gray`: luma by the weights of ITU-R BT.601, on (..., rows, columns, channels) arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Band
from anysize.array.metadata import ALPHA, Colours
from anysize.io.composed import redescribed
from anysize.io.layout import Layout
from anysize.io.picture import channels_last

_RED, _GREEN, _BLUE = 0.299, 0.587, 0.114
# In 65536ths, as libjpeg and Pillow have them. They sum to 65536, so white stays white.
_WHOLE_RED, _WHOLE_GREEN, _WHOLE_BLUE = 19595, 38470, 7471


@az.kernel
def _whole_luma(rgb: Any, gray: Any) -> None:
    at = az.index()
    total = _WHOLE_RED * rgb[(*at, 0)] + _WHOLE_GREEN * rgb[(*at, 1)] + _WHOLE_BLUE * rgb[(*at, 2)]
    gray[at] = (total + 32768) >> 16


@az.kernel
def _real_luma(rgb: Any, gray: Any) -> None:
    at = az.index()
    gray[at] = _RED * rgb[(*at, 0)] + _GREEN * rgb[(*at, 1)] + _BLUE * rgb[(*at, 2)]


@az.kernel
def _ink_luma(cmyk: Any, gray: Any, full: float, rounding: float) -> None:
    at = az.index()
    real = az.float64 if gray.dtype == az.float64 else az.float32
    cyan, magenta, yellow, black = tuple(real(cmyk[(*at, k)]) for k in range(4))
    ink = _RED * cyan + _GREEN * magenta + _BLUE * yellow
    gray[at] = (full - ink) * (full - black) / full + rounding


@az.kernel
def _all_channels(valid: Any, whole: Any, count: int) -> None:
    at = az.index()
    is_valid = True
    for k in range(count):
        is_valid = is_valid & valid[(*at, k)]
    whole[at] = is_valid


@az.kernel
def _with_alpha(gray: Any, pixels: Any, both: Any, alpha: int) -> None:
    at = az.index()
    both[(*at, 0)], both[(*at, 1)] = gray[at], pixels[(*at, alpha)]


def needs_gray(picture: Array) -> bool:
    layout = Layout.of(picture.shape, picture.dtype, picture._metadata)
    if layout.other_channels or (layout.colours is Colours.CMYK and layout.dtype.kind == "i"):
        raise az.Error(f"--gray needs grey, RGB or unsigned CMYK, and the picture is {layout}")
    return layout.colours is not Colours.GREY


def gray_model(picture: Array) -> Array:
    """An array that has the shape and the metadata of the grey picture. Alpha stays."""
    samples = channels_last(picture)
    if picture._metadata.alpha is None:
        model = samples[..., 0]
        return redescribed(model, replace(model._metadata, band=_as_gray(model._metadata.band)))
    model = samples[..., :2]
    bands = _as_gray(model._metadata.bands[0]), Band(colour=ALPHA)
    return redescribed(model, model._metadata.with_axis(-1, bands=bands))


def _as_gray(band: Band) -> Band:
    return Band(unit=band.unit, scale=band.scale, offset=band.offset)


def in_gray(pixels: Array) -> tuple[Any, Any]:
    """From (..., channels): the grey values, in the picture's own depth and with alpha after them if it has any,
    and where they are valid if it declares missing elements."""
    shape, colours, alpha = pixels.shape[:-1], pixels._metadata.colours, pixels._metadata.alpha
    # The weighted sum of 64-bit integers could overflow.
    values = az.temporary(shape, np.float64 if pixels.dtype.itemsize == 8 else pixels.dtype)
    _luma(pixels, values, colours)
    valid = az.temporary(shape, bool) if pixels._declares_missing else None
    if valid is not None:
        _all_channels[shape](pixels.valid, valid, len(colours.value))
    if alpha is None:
        return values, valid
    both = az.temporary((*shape, 2), values.dtype)
    _with_alpha[shape](values, pixels, both, alpha)
    return both, None if valid is None else valid[..., None]


def _luma(pixels: Any, gray: Any, colours: Colours) -> None:
    if colours is Colours.CMYK:
        is_whole = pixels.dtype.kind != "f"
        full, rounding = (float(np.iinfo(pixels.dtype).max), 0.5) if is_whole else (1.0, 0.0)
        _ink_luma[gray.shape](pixels, gray, full, rounding)
    elif gray.dtype.kind == "f":
        _real_luma[gray.shape](pixels, gray)
    else:
        _whole_luma[gray.shape](pixels, gray)
