"""NumPy's .npy files, as (rows, columns) or (..., rows, columns, channels)."""

import math
import os
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from anysize.io.errors import Unsuitable, truncated
from anysize.io.layout import Colour, Layout, Picture
from anysize.io.samples import to_working_dtype, working_dtype

_ALPHA_NOTE = "an array of four uint8 channels is taken as RGBA: the last channel is alpha"


def open_pictures(file: BinaryIO) -> list[Picture]:
    shape, stored = _read_header(file)
    layout = _layout(shape, stored)
    stored_bytes = math.prod(shape) * stored.itemsize
    if file.tell() + stored_bytes > os.fstat(file.fileno()).st_size:
        raise truncated(layout)

    def read() -> np.ndarray:
        file.seek(0)
        return to_working_dtype(npy_format.read_array(file, allow_pickle=False)).reshape(layout.shape)

    scratch = 0 if stored.itemsize == layout.dtype.itemsize else stored_bytes
    return [Picture(layout, read, scratch, notes=() if layout.alpha is None else (_ALPHA_NOTE,))]


def _read_header(file: BinaryIO) -> tuple[tuple[int, ...], np.dtype]:
    # Version 3 differs from 2 only in how the names of a record's fields are encoded.
    first_version = npy_format.read_magic(file) == (1, 0)
    read_header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _layout(shape: tuple[int, ...], stored: np.dtype) -> Layout:
    dtype = working_dtype(stored)
    if len(shape) < 2 or min(shape) < 1:
        raise Unsuitable(f"its array has the shape {shape}, and a picture needs rows and columns")
    *stack, rows, columns, channels = shape if len(shape) > 2 else (*shape, 1)
    # An array does not say what its channels mean. Four bytes are nearly always RGBA; four floats are not.
    has_alpha = channels == 4 and stored == np.uint8
    colour = Colour.RGB if channels == 3 or has_alpha else Colour.GREY
    alpha = 3 if has_alpha else None
    lone_channel_axis = len(shape) > 2 and channels == 1
    return Layout(
        rows, columns, channels, dtype, colour, alpha, tuple(stack), lone_channel_axis=lone_channel_axis
    )


def write(file: BinaryIO, layouts: Sequence[Layout], arrays: Sequence[np.ndarray]) -> None:
    (layout,), (pixels,) = layouts, arrays
    np.save(file, pixels.reshape(layout.stored_shape), allow_pickle=False)
