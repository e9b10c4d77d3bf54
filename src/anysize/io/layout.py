"""What a file's header says about its pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np


class Colour(Enum):
    """What the first channels mean. Any after them are alpha, or measurements of some other kind."""

    GREY = "grey"
    RGB = "RGB"
    CMYK = "CMYK"

    @property
    def channels(self) -> int:
        return {Colour.GREY: 1, Colour.RGB: 3, Colour.CMYK: 4}[self]


@dataclass(frozen=True, slots=True)
class Layout:
    """A stack of like pages as they are once decoded: upright, with no palette, in native byte order."""

    rows: int
    columns: int
    channels: int
    dtype: np.dtype
    colour: Colour
    alpha: int | None = None  # which channel
    stack: tuple[int, ...] = ()  # how the pages are arranged, such as (times, depths)
    reduced: bool = False  # a thumbnail, or a lower level of a pyramid
    lone_channel_axis: bool = False  # an array stored as (rows, columns, 1) keeps that shape

    @property
    def pages(self) -> int:
        return math.prod(self.stack)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape in which pixels are handed to and from this package."""
        return self.pages, self.rows, self.columns, self.channels

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape that NumPy users expect to find in a file."""
        channels = (self.channels,) if self.channels > 1 or self.lone_channel_axis else ()
        return *self.stack, self.rows, self.columns, *channels

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def other_channels(self) -> int:
        """How many channels are neither colour nor alpha."""
        return self.channels - self.colour.channels - (self.alpha is not None)

    def __str__(self) -> str:
        kind = self.colour.value + ("" if self.alpha is None else " with alpha")
        if self.other_channels:
            kind = f"{self.channels} channels"
        pages = f"{self.pages} pages of " if self.pages > 1 else ""
        return f"{pages}{self.columns}×{self.rows} pixels, {kind}, {self.dtype}"


@dataclass(frozen=True, slots=True)
class Picture:
    """Pixels in an open file. `read` decodes them, once, to an array of `layout.shape` with any strides."""

    layout: Layout
    read: Callable[[], np.ndarray]
    scratch_bytes: int = 0  # what the decoder holds beside the result while it works
    notes: tuple[str, ...] = ()  # what the user should be told about how the file was understood
