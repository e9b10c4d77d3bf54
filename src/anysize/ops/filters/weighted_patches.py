"""Two weighted passes over a patch. The sums are those of `direct`, in the same order."""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import Stage, extended, finished, with_pair
from anysize.ops.filters.patches import Patch, even_share, placed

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

    def load_row(
        source: Any, item: Any, y: Any, left: Any, ring: Any, slot: Any, scale: Any, cval: Any
    ) -> None:
        for x in range(width):
            value = extended(source, placed(item, axes, y, left - margin + x), mode, "sum", work, scale, cval)
            ring[slot, x] = value
            ring[slot + taps, x] = value

    def weigh_down(ring: Any, centre: Any, weights: Any, line: Any) -> None:
        for x in range(pitch):
            total = ring[centre, x] * weights[0]
            for step in steps_down:
                before, after = ring[centre - step, x], ring[centre + step, x]
                total = with_pair(total, before, after, weights[step], kinds[0], work)
            line[x] = total

    def weigh_across(line: Any, centre: Any, weights: Any) -> Any:
        total = line[centre] * weights[0]
        for step in steps_across:
            total = with_pair(total, line[centre - step], line[centre + step], weights[step], kinds[1], work)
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
        line = az.private_array(pitch, work)
        for row in range(rows + taps - 1):
            load_row(source, item, top + row - radii[0], left, ring, row % taps, scale, cvals[0])
            y = top + row - (taps - 1)
            if row >= taps - 1 and y < height:
                weigh_down(ring, row % taps + 1 + radii[0], weights[0], line)
                if mode == "constant":
                    for x in range(width):
                        line[x] = line[x] if 0 <= left - margin + x < length else cvals[1]
                for x in range(min(columns, length - left)):
                    total = weigh_across(line, x + margin, weights[1])
                    target[placed(item, axes, y, left + x)] = finished(total, "sum", target, divisor)

    return weighted
