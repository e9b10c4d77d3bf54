"""Filtering a picture that has alpha, so that a transparent pixel's colour reaches no visible one.

Arrays here are (..., channels). Alpha itself is copied.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.cli.steps import Step, between, copy_rounded, marked
from anysize.expression.elementwise import bare, with_missing
from anysize.opkit import Kind
from anysize.opkit.missing import Incomplete


@dataclass(frozen=True, slots=True)
class Alpha:
    channel: int
    is_premultiplied: bool


@az.func
def _opacity(pixels: Any, at: Any, alpha: int, real: Any) -> Any:
    stored = real(pixels[(*at[:-1], alpha)])
    return stored if pixels.dtype.kind == "f" else stored / real(np.iinfo(pixels.dtype).max)


@az.func
def _is_missing(valid: Any, at: Any) -> Any:
    return valid is not None and not valid[(*at[:-1], min(at[-1], valid.shape[-1] - 1))]


@az.kernel
def _straighten(pixels: Any, valid: Any, colours: Any, alpha: int, is_premultiplied: bool) -> None:
    at, real = az.index(), colours.dtype.type
    colour, opacity = real(pixels[at]), _opacity(pixels, at, alpha, real)
    if is_premultiplied and opacity > 0:
        colour /= opacity
    colours[at] = real(np.nan) if _is_missing(valid, at) else colour


@az.kernel
def _weigh(colours: Any, pixels: Any, weighted: Any, alpha: int, has_missing: bool) -> None:
    """Alpha's own channel gets the weights. Where channels may be missing, each has its own, after them all."""
    at, real = az.index(), weighted.dtype.type
    colour, opacity = real(colours[at]), _opacity(pixels, at, alpha, real)
    is_missing = has_missing and colour != colour
    product = colour * opacity if opacity != 0 or is_missing else real(0)
    weighted[at] = opacity if at[-1] == alpha else product
    if weighted.shape[-1] > colours.shape[-1]:
        weighted[(*at[:-1], colours.shape[-1] + at[-1])] = colour if is_missing else opacity


@az.kernel
def _divide(sums: Any, colours: Any, alpha: int) -> None:
    at = az.index()
    weight = sums[(*at[:-1], colours.shape[-1] + at[-1] if sums.shape[-1] > colours.shape[-1] else alpha)]
    colours[at] = sums[at] / weight if weight != 0 else 0


@az.kernel
def _find_visible(pixels: Any, visible: Any, alpha: int) -> None:
    at = az.index()
    visible[at] = pixels[(*at[:-1], alpha)] > 0


@az.kernel
def _fill_hidden(ranked: Any, before: Any, visible: Any, colours: Any, has_missing: bool) -> None:
    at = az.index()
    is_missing = has_missing and before[at] != before[at]
    colours[at] = ranked[at] if visible[at] or is_missing else 0


@az.kernel
def _join(colours: Any, pixels: Any, valid: Any, joined: Any, alpha: int, is_premultiplied: bool) -> None:
    at, real = az.index(), joined.dtype.type
    colour = colours[at] * _opacity(pixels, at, alpha, real) if is_premultiplied else colours[at]
    own = real(np.nan) if _is_missing(valid, at) else real(pixels[at])
    joined[at] = own if at[-1] == alpha else colour


def alpha_as_mask(picture: Array) -> Array:
    """The colours alone, which are missing where they cannot be seen. Labels and masks have no alpha of their own."""
    axis, alpha = picture._metadata.channel_axis, picture._metadata.alpha
    if axis is None or alpha != picture.shape[axis] - 1:
        return picture
    before = (slice(None),) * axis
    # A grey picture has no axis of channels.
    parts = (0, 1) if alpha == 1 else (slice(alpha), slice(alpha, None))
    colours, opacity = (picture[(*before, part)] for part in parts)
    is_seen = bare(opacity) > 0
    return with_missing(
        bare(colours), is_seen & bare(colours.valid) if colours._declares_missing else is_seen, [colours]
    )


def filter_with_alpha(
    steps: Sequence[Step], pixels: Any, valid: Any, output: Any, axes: tuple[int, ...], alpha: Alpha
) -> None:
    """`valid` is None where nothing can be missing. It may have one channel for all."""
    has_missing, colours = valid is not None, pixels
    if has_missing or alpha.is_premultiplied:
        colours = between(pixels.shape, pixels.dtype)
        _straighten[pixels.shape](pixels, valid, colours, alpha.channel, alpha.is_premultiplied)
    for step in steps:
        run = _ranked if step.kind is Kind.RANK else _weighted
        colours = run(step, colours, pixels, axes, alpha.channel, has_missing)
    joined = between(pixels.shape, pixels.dtype)
    _join[pixels.shape](colours, pixels, valid, joined, alpha.channel, alpha.is_premultiplied)
    copy_rounded(marked(joined, has_missing), output)


def _weighted(
    step: Step, colours: Any, pixels: Any, axes: tuple[int, ...], alpha: int, has_missing: bool
) -> Any:
    """A mean is that of colour × alpha, over that of alpha. Edges are those of the picture shown on black."""
    *plane, count = pixels.shape
    is_mean = step.kind is Kind.MEAN
    shape = *plane, 2 * count if has_missing and is_mean else count
    weighted, sums = between(shape, pixels.dtype), between(shape, pixels.dtype)
    _weigh[pixels.shape](colours, pixels, weighted, alpha, has_missing)
    step.operation(marked(weighted, has_missing), output=marked(sums, has_missing), axes=axes)
    if not is_mean:
        return sums
    result = between(pixels.shape, pixels.dtype)
    _divide[pixels.shape](sums, result, alpha)
    return result


def _ranked(
    step: Step, colours: Any, pixels: Any, axes: tuple[int, ...], alpha: int, has_missing: bool
) -> Any:
    """Of the pixels that can be seen at all."""
    visible = az.temporary(pixels.shape, bool)
    ranked, result = between(pixels.shape, pixels.dtype), between(pixels.shape, pixels.dtype)
    _find_visible[pixels.shape](pixels, visible, alpha)
    shown = Incomplete(colours, np.nan if has_missing else None, visible)
    step.operation(shown, output=marked(ranked, True), axes=axes)
    _fill_hidden[pixels.shape](ranked, colours, visible, result, has_missing)
    return result
