"""Two passes in one launch, for a CPU: each work item takes a patch, and keeps what lies between them in cache."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import Stage, moved


@dataclass(frozen=True, slots=True)
class Patch:
    """How many results a work item gives: rows along the stage's first axis, columns along its second."""

    rows: int
    columns: int

    def grid(self, shape: tuple[int, ...], stage: Stage) -> tuple[int, ...]:
        down, across = (each.axis for each in stage.passes)
        rows, columns = -(-shape[down] // self.rows), -(-shape[across] // self.columns)
        return tuple(moved(moved(shape, down, rows), across, columns))

    def reach(self, stage: Stage) -> int:
        """How many elements a work item may read."""
        return math.prod(
            n + each.size for n, each in zip((self.rows, self.columns), stage.passes, strict=True)
        )


def even_share(length: int, about: int, step: int) -> int:
    """A multiple of `step` that cuts `length` into nearly equal parts, of `about` or a little more."""
    parts = -(-length // about)
    return -(-length // (parts * step)) * step


def fits_device(elements: int, source: Any, target: np.ndarray) -> bool:
    """Whether one work item's elements fit with room to spare, so that the planner still has a choice."""
    device = az.device()
    size: int = 8 * elements * max(source.dtype.itemsize, target.itemsize)
    return size <= min(device.max_alloc, device.memory // 4)


@az.func
def placed(item: Any, axes: Any, y: Any, x: Any) -> Any:
    return moved(moved(item, axes[0], y), axes[1], x)
