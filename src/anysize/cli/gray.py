"""`--gray`: luma by the weights of ITU-R BT.601, on (pages, rows, columns, channels) arrays."""

import math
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
    p, y, x = az.index()
    total = _WHOLE_RED * rgb[p, y, x, 0] + _WHOLE_GREEN * rgb[p, y, x, 1] + _WHOLE_BLUE * rgb[p, y, x, 2]
    gray[p, y, x] = (total + 32768) >> 16


@az.kernel
def _real_luma(rgb: Any, gray: Any) -> None:
    p, y, x = az.index()
    gray[p, y, x] = _RED * rgb[p, y, x, 0] + _GREEN * rgb[p, y, x, 1] + _BLUE * rgb[p, y, x, 2]


@az.kernel
def _ink_luma(cmyk: Any, gray: Any, full: float, rounding: float) -> None:
    p, y, x = az.index()
    ink = _RED * cmyk[p, y, x, 0] + _GREEN * cmyk[p, y, x, 1] + _BLUE * cmyk[p, y, x, 2]
    gray[p, y, x] = (full - ink) * (full - cmyk[p, y, x, 3]) / full + rounding


def gray_layout(layout: Layout) -> Layout:
    """The layout of the result once the picture is grey. Alpha stays."""
    if layout.other_channels or (layout.colour is Colour.CMYK and layout.dtype.kind == "i"):
        raise az.Error(f"--gray needs grey, RGB or unsigned CMYK, and the picture is {layout}")
    alpha = None if layout.alpha is None else 1
    return replace(layout, colour=Colour.GREY, channels=1 if alpha is None else 2, alpha=alpha)


def gray_bytes(layout: Layout) -> int:
    """The memory that `to_gray` takes."""
    return 0 if layout.colour is Colour.GREY else math.prod(layout.shape[:3]) * layout.dtype.itemsize


def to_gray(pixels: np.ndarray, colour: Colour) -> np.ndarray:
    """One channel, rounded to the picture's own depth."""
    if colour is Colour.GREY:
        return pixels[..., :1]
    whole = pixels.dtype.kind != "f"
    # A weighted sum of 64-bit integers could overflow.
    gray = np.empty(pixels.shape[:3], np.float64 if pixels.itemsize == 8 else pixels.dtype)
    if colour is Colour.CMYK:
        full, rounding = (float(np.iinfo(pixels.dtype).max), 0.5) if whole else (1.0, 0.0)
        _ink_luma[gray.shape](pixels, gray, full, rounding)
    elif gray.dtype.kind == "f":
        _real_luma[gray.shape](pixels, gray)
    else:
        _whole_luma[gray.shape](pixels, gray)
    return gray[..., np.newaxis]
