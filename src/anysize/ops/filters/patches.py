"""Two passes in one launch, for a CPU: each work item takes a patch, and keeps what lies between them in cache."""

from dataclasses import dataclass
from typing import Any

import anysize as az
from anysize.ops.filters.passes import Pass, moved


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
