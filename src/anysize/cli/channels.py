"""Running a chain of operations over a picture: each page and channel alone, and alpha copied."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

import anysize as az
from anysize.cli.gray import gray_dtype, to_gray
from anysize.io import FileArray, Layout, Picture
from anysize.io.alpha import with_alpha_from

Operation = Callable[..., object]  # called like those of anysize.ops: (input, output=, axes=)


def filter_channels(chain: Sequence[Operation], picture: Picture, output: FileArray, result: Layout) -> None:
    """Filter the picture into `output`. A result with fewer channels than the picture is its grey version."""
    source, pixels, output = picture.layout, picture.pixels, output.reshape(result.full_shape)
    if source.alpha is not None and result.alpha is not None:
        output = with_alpha_from(pixels[..., source.alpha], output, result.alpha)
    is_greyed = result.channels < source.channels
    # A kernel has at most five axes, so of the pages' only the last two stay in one launch.
    for outer in np.ndindex(source.stack[:-2]):
        with az.fuse() if is_greyed or len(chain) > 1 else nullcontext():
            planes, axes = _planes(output[outer])
            if is_greyed:
                values = az.temporary(planes.shape, gray_dtype(source.dtype))
                to_gray(pixels[outer].reshape(*planes.shape, source.channels), values, source.colour)
            else:
                values = pixels[outer][..., : output.shape[-1]].reshape(planes.shape)
            _run_chain(chain, values, planes, axes)


def _planes(pixels: FileArray) -> tuple[FileArray, tuple[int, int]]:
    """A lone page or channel loses its axis, so that a grey picture is a plain 2-D array."""
    *stack, rows, columns, channels = pixels.shape
    stack = [n for n in stack if n > 1]
    planes = pixels.reshape(*stack, rows, columns, *([channels] if channels > 1 else []))
    return planes, (len(stack), len(stack) + 1)


def _run_chain(chain: Sequence[Operation], values: Any, output: FileArray, axes: tuple[int, int]) -> None:
    """Nothing is rounded to the picture's depth until the end."""
    between = np.promote_types(values.dtype, np.float32)
    for operation in chain[:-1]:
        following = az.temporary(output.shape, between)
        operation(values, output=following, axes=axes)
        values = following
    chain[-1](values, output=output, axes=axes)
