"""`--gray`: luma by the weights of ITU-R BT.601, on (..., rows, columns, channels) arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

import anysize as az
from anysize.io import Colour, Layout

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


def gray_layout(layout: Layout) -> Layout:
    """The layout of the result once the picture is grey. Alpha stays."""
    if layout.other_channels or (layout.colour is Colour.CMYK and layout.dtype.kind == "i"):
        raise az.Error(f"--gray needs grey, RGB or unsigned CMYK, and the picture is {layout}")
    alpha = None if layout.alpha is None else 1
    metadata = layout.metadata if layout.colour is Colour.GREY else layout.metadata.without_profile()
    return replace(
        layout, colour=Colour.GREY, channels=1 if alpha is None else 2, alpha=alpha, metadata=metadata
    )


def gray_dtype(dtype: np.dtype) -> np.dtype:
    """The picture's own, but for 64-bit integers, whose weighted sum could overflow."""
    return np.dtype(np.float64) if dtype.itemsize == 8 else dtype


def to_gray(pixels: Any, gray: Any, colour: Colour) -> None:
    """From RGB or CMYK, rounded to the picture's own depth."""
    if colour is Colour.CMYK:
        is_whole = pixels.dtype.kind != "f"
        full, rounding = (float(np.iinfo(pixels.dtype).max), 0.5) if is_whole else (1.0, 0.0)
        _ink_luma[gray.shape](pixels, gray, full, rounding)
    elif gray.dtype.kind == "f":
        _real_luma[gray.shape](pixels, gray)
    else:
        _whole_luma[gray.shape](pixels, gray)
