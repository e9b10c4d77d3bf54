"""Running an operation over a picture: each page and channel alone, and alpha copied."""

from collections.abc import Callable

import numpy as np

from anysize.cli.gray import to_gray
from anysize.io import Layout

Operation = Callable[..., object]  # called like those of anysize.ops: (input, output=, axes=)


def filter_channels(operation: Operation, pixels: np.ndarray, source: Layout, result: Layout) -> np.ndarray:
    """Filter `pixels` into a new array. A result with fewer channels than the source is its grey version."""
    output = np.empty(result.shape, result.dtype)
    if source.alpha is not None:
        output[..., result.alpha] = pixels[..., source.alpha]
    if result.channels < source.channels:
        pixels = to_gray(pixels, source.colour)
    for channels in _around_alpha(result):
        _filter_planes(operation, pixels[..., channels], output[..., channels])
    return output


def _around_alpha(layout: Layout) -> list[slice]:
    if layout.alpha is None:
        return [slice(0, layout.channels)]
    runs = slice(0, layout.alpha), slice(layout.alpha + 1, layout.channels)
    return [run for run in runs if run.start < run.stop]


def _filter_planes(operation: Operation, pixels: np.ndarray, output: np.ndarray) -> None:
    """One launch. A lone page or channel loses its axis, so that a grey picture is a plain 2-D array."""
    lone = tuple(axis for axis in (0, 3) if pixels.shape[axis] == 1)
    operation(pixels.squeeze(lone), output=output.squeeze(lone), axes=(0, 1) if 0 in lone else (1, 2))
