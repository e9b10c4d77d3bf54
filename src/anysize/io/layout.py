"""What a file's header says about its pixels."""

import math
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from anysize.io.metadata import Metadata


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
    # These do not tell one kind of page from another.
    metadata: Metadata = field(default_factory=Metadata, compare=False)
    tile: tuple[int, int] | None = field(default=None, compare=False)  # rows and columns, for a TIFF
    planar: bool = field(default=False, compare=False)  # a TIFF with each channel apart

    @property
    def pages(self) -> int:
        return math.prod(self.stack)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape in which a whole picture is read into memory and written from it."""
        return self.pages, self.rows, self.columns, self.channels

    @property
    def full_shape(self) -> tuple[int, ...]:
        """The shape of the pixels as a lazy array."""
        return *self.stack, self.rows, self.columns, self.channels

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
