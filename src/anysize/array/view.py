"""A view of a store, as a store."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from anysize.array.selection import Selection
from anysize.compiler.ir.call import Shape
from anysize.files.errors import FileError
from anysize.runtime.store import Ranges, Store, slices_of


class View(Store):
    base: Store

    def __init__(self, base: Store, selection: Selection) -> None:
        super().__init__(base.name, selection.shape, base.dtype, base.writable)
        self.base, self.selection, self.journal = base, selection, base.journal
        self.chunks = base.chunks and selection.chunk_grid(base.chunks)[0]
        self.keeps_bytes = selection.is_all_of(base.shape)

    @property
    def grain(self) -> Shape | None:
        return self._grid[0]

    @property
    def grain_origin(self) -> Shape:
        return self._grid[1]

    @cached_property
    def _grid(self) -> tuple[Shape | None, Shape]:
        grain = self.base.grain
        return (None, ()) if grain is None else self.selection.chunk_grid(grain, self.base.grain_origin)

    @property
    def identity(self) -> Hashable:
        return self.base.identity, self.selection

    def overlaps(self, other: Store) -> bool:
        if not isinstance(other, View):
            return super().overlaps(other)
        if self.base.identity == other.base.identity:
            return self.selection.overlaps(other.selection)
        # Of a store that is worked out from a view, any element may come from any of the view's.
        ours, theirs = self.base.base, other.base.base
        return bool(ours or theirs) and (ours or self).overlaps(theirs or other)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        if out.size:
            part = self.selection[slices_of(box)]
            self.base.read(part.box, part.as_stored(out))

    def write(self, box: Ranges, values: np.ndarray) -> None:
        if not self.writable:
            raise FileError(f"cannot write {self.name}: it is open for reading. Write to az.create(...)")
        if values.size:
            part = self.selection[slices_of(box)]
            self.base.write(part.box, part.as_stored(values))

    def is_finished(self, box: Ranges) -> bool:
        return self.base.is_finished(self.selection[slices_of(box)].box)

    def close(self) -> None:
        self.base.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self.base, self.selection)
