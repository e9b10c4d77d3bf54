"""Pixels in an open file, and what an array means when it is taken as a picture."""

from dataclasses import dataclass

import numpy as np

from anysize.io.array import FileArray
from anysize.io.composed import Converted
from anysize.io.errors import Unsuitable
from anysize.io.layout import Colour, Layout
from anysize.io.samples import to_working_dtype, working_dtype
from anysize.ir.call import Shape

_ALPHA_NOTE = "an array of four uint8 channels is taken as RGBA: the last channel is alpha"


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    layout: Layout
    pixels: FileArray  # in `layout.full_shape`
    scratch_bytes: int = 0  # what the decoder holds, however little is read
    notes: tuple[str, ...] = ()  # what the user should be told about how the file was understood

    def read(self) -> np.ndarray:
        """All of it, in `layout.shape`."""
        return np.asarray(self.pixels).reshape(self.layout.shape)


def array_layout(shape: Shape, stored: np.dtype, has_channels: bool = True) -> Layout:
    """(rows, columns), or (..., rows, columns, channels)."""
    dtype = working_dtype(stored)
    if len(shape) < 2 or min(shape) < 1:
        raise Unsuitable(f"its array has the shape {shape}, and a picture needs rows and columns")
    has_channels = has_channels and len(shape) > 2
    *stack, rows, columns, channels = shape if has_channels else (*shape, 1)
    # An array does not say what its channels mean. Four bytes are nearly always RGBA; four floats are not.
    has_alpha = channels == 4 and stored == np.uint8
    colour = Colour.RGB if channels == 3 or has_alpha else Colour.GREY
    alpha = 3 if has_alpha else None
    lone_channel_axis = has_channels and channels == 1
    return Layout(
        rows, columns, channels, dtype, colour, alpha, tuple(stack), lone_channel_axis=lone_channel_axis
    )


def picture_of_array(array: FileArray, layout: Layout) -> Picture:
    pixels = array.reshape(layout.full_shape)
    if array.dtype != layout.dtype:
        pixels = FileArray(Converted(pixels, to_working_dtype, layout.channels, layout.dtype))
    return Picture(layout, pixels, notes=() if layout.alpha is None else (_ALPHA_NOTE,))
