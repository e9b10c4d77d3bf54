"""Two weighted passes over a patch. The sums are those of `direct`, in the same order."""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import Stage, finished, with_pair
from anysize.ops.filters.patches import Patch, even_share, placed, row_loader

_MOST_TAPS = 129
_ROW_BYTES = 2048
_ROWS = 256


def weighted_patch(shape: tuple[int, ...], stage: Stage) -> Patch | None:
    down, across = stage.passes
    if max(down.size, across.size) > _MOST_TAPS:
        return None
    columns = min(_ROW_BYTES // np.dtype(stage.work).itemsize, 1 << (shape[across.axis] - 1).bit_length())
    return Patch(down, across, even_share(shape[down.axis], _ROWS, 1), columns)


def run_weighted_patches(source: Any, target: np.ndarray, stage: Stage, patch: Patch) -> None:
    kinds, axes, radii = zip(*((each.kind, each.axis, each.size // 2) for each in stage.passes), strict=True)
    kernel = _kernel(kinds, axes, radii, stage.passes[0].mode, stage.work, patch.columns)
    grid = patch.grid(target.shape)
    kernel[grid](source, target, patch.rows, stage.weights, stage.cvals, *stage.scaling)


@lru_cache(maxsize=64)
def _kernel(kinds: Any, axes: Any, radii: Any, mode: str, work: type, columns: int) -> Any:
    steps_down, steps_across = (tuple(range(radius, 0, -1)) for radius in radii)
    taps, margin = 2 * radii[0] + 1, radii[1]
    width = columns + 2 * margin
    pitch = -(-width // 16) * 16
    load_row = row_loader(axes, mode, "sum", work)

    def weigh_down(ring: Any, centre: Any, weights: Any, lines: Any) -> None:
        for x in range(pitch):
            total = ring[centre, x] * weights[0]
            for step in steps_down:
                before, after = ring[centre - step, x], ring[centre + step, x]
                total = with_pair(total, before, after, weights[step], kinds[0], work)
            lines[0, x] = lines[1, x] = total

    def pad(lines: Any, left: Any, length: Any, cval: Any) -> None:
        for x in range(width):
            lines[0, x] = lines[1, x] = lines[0, x] if 0 <= left + x < length else cval

    def weigh_across(lines: Any, centre: Any, weights: Any) -> Any:
        # Taps take turns between two copies of the line. Given one, LLVM 14 carries each tap's value over
        # to its neighbour in the next turn of the loop, and then cannot vectorise it.
        total = lines[0, centre] * weights[0]
        for step in steps_across:
            before, after = lines[step % 2, centre - step], lines[step % 2, centre + step]
            total = with_pair(total, before, after, weights[step], kinds[1], work)
        return total

    @az.kernel
    def weighted(
        source: Any, target: Any, rows: int, weights: Any, cvals: Any, scale: Any, divisor: Any
    ) -> None:
        item = az.index()
        top, left = item[axes[0]] * rows, item[axes[1]] * columns
        height, length = target.shape[axes[0]], target.shape[axes[1]]
        # Each row is kept twice, so that the latest `taps` rows always lie next to each other.
        ring = az.private_array((2 * taps, pitch), work)
        lines = az.private_array((2, pitch), work)
        for row in range(rows + taps - 1):
            corner, slot = placed(item, axes, top + row - radii[0], left - margin), row % taps
            load_row(source, corner, width, (ring[slot], ring[slot + taps]), scale, cvals[0])
            y = top + row - (taps - 1)
            if row >= taps - 1 and y < height:
                weigh_down(ring, slot + 1 + radii[0], weights[0], lines)
                if mode == "constant":
                    pad(lines, left - margin, length, cvals[1])
                for x in range(min(columns, length - left)):
                    total = weigh_across(lines, x + margin, weights[1])
                    target[placed(item, axes, y, left + x)] = finished(total, "sum", target, divisor)

    return weighted
