"""The mask of a file that is being written, which waits in a file of its own."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.io.handle import Handle
from anysize.io.raw import RawStore
from anysize.runtime.store import Ranges


class NewMask(RawStore):
    """It stores True for missing, so that it starts all valid."""

    def __init__(self, path: Path, name: Path, shape: Shape) -> None:
        with path.open("ab") as file:
            file.truncate(math.prod(shape))
        super().__init__(Handle(path, name, writable=True), 0, shape, np.dtype(bool))
        self._path = path

    def read(self, box: Ranges, out: np.ndarray) -> None:
        super().read(box, out)
        np.logical_not(out, out=out)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        super().write(box, np.logical_not(values))

    def __reduce__(self) -> tuple[Any, ...]:
        self.share()
        return NewMask, (self._path, self.name, self.shape), {"_sole_writer": None}
