"""Two passes in one launch, for a CPU: each work item takes a patch, and keeps what lies between them in cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anysize as az
from anysize.ops.filters.passes import Pass, extended, moved


@dataclass(frozen=True, slots=True)
class Patch:
    """The results that one work item gives."""

    down: Pass
    across: Pass
    rows: int
    columns: int

    @property
    def axes(self) -> tuple[int, int]:
        return self.down.axis, self.across.axis

    @property
    def reach(self) -> int:
        """How many elements a work item may read."""
        return (self.rows + self.down.size) * (self.columns + self.across.size)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        height, length = shape[self.down.axis], shape[self.across.axis]
        return tuple(placed(shape, self.axes, -(-height // self.rows), -(-length // self.columns)))


def even_share(length: int, most: int, step: int) -> int:
    """A multiple of `step`, up to `most`, that cuts `length` into few and nearly equal parts."""
    parts = -(-length // (most // step * step))
    return -(-length // (parts * step)) * step


@az.func
def placed(item: Any, axes: Any, y: Any, x: Any) -> Any:
    return moved(moved(item, axes[0], y), axes[1], x)


def row_loader(axes: tuple[int, int], mode: str, kind: str, work: type) -> Callable[..., None]:
    """A kernel function that copies `count` elements, from `corner` on, into each of some private rows."""

    def copy(source: Any, corner: Any, start: Any, stop: Any, rows: Any, scale: Any, cval: Any) -> None:
        for x in range(start, stop):
            value = extended(source, moved(corner, axes[1], x), mode, kind, work, scale, cval)
            for row in rows:
                row[x - corner[axes[1]]] = value

    def load_row(source: Any, corner: Any, count: Any, rows: Any, scale: Any, cval: Any) -> None:
        # Apart from the margins, the part inside the array needs no test of each index, and is vectorised.
        left, right, length = corner[axes[1]], corner[axes[1]] + count, source.shape[axes[1]]
        copy(source, corner, left, min(0, right), rows, scale, cval)
        copy(source, corner, max(left, 0), min(right, length), rows, scale, cval)
        copy(source, corner, max(left, length), right, rows, scale, cval)

    return load_row
