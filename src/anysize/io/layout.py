"""An array seen as a picture: pages of rows, columns and channels."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from anysize.array.axes import Role
from anysize.array.metadata import Colours, Metadata
from anysize.compiler.ir.call import Shape


@dataclass(frozen=True, slots=True)
class Layout:
    pages: int
    rows: int
    columns: int
    channels: int
    dtype: np.dtype
    colours: Colours
    alpha: int | None  # which channel

    @classmethod
    def of(cls, shape: Shape, dtype: np.dtype, metadata: Metadata) -> Self:
        axes = metadata.find(Role.Y), metadata.find(Role.X), metadata.find(Role.SAMPLE)
        rows, columns, count = (1 if k is None else shape[k] for k in axes)
        pages = math.prod(shape) // max(rows * columns * count, 1)
        return cls(pages, rows, columns, count, dtype, metadata.colours, metadata.alpha)

    @property
    def other_channels(self) -> int:
        """How many channels are neither colour nor alpha."""
        return max(self.channels - len(self.colours.value) - (self.alpha is not None), 0)

    def __str__(self) -> str:
        kind = str(self.colours) + ("" if self.alpha is None else " with alpha")
        if self.other_channels:
            kind = f"{self.channels} channels"
        pages = f"{self.pages} pages of " if self.pages > 1 else ""
        return f"{pages}{self.columns}×{self.rows} pixels, {kind}, {self.dtype}"
