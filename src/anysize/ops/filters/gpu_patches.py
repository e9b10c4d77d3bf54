"""Two passes in one launch, for a GPU. The sums are those of `direct`, in the same order.

Each item of a group goes down one column, whose elements it holds in registers. The second pass then finds
the first one's results in local memory.
"""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.hardware import teams
from anysize.ops.filters.access import Access, beside, operands
from anysize.ops.filters.direct import window_reader
from anysize.ops.filters.passes import Stage, extended, finish, loaded
from anysize.ops.filters.patches import Patch, placed

_WIDTH = 256  # of a patch with its margins
# Short columns leave room for more groups at once. Long ones share more of a tall window's loads.
_SHORT_COLUMN_BYTES, _LONG_COLUMN_BYTES, _MOST_SHORT_TAPS = 32, 96, 15
# Both windows are unrolled, and a column must fit the registers.
_MOST_TAPS = 41


def gpu_patch(shape: tuple[int, ...], stage: Stage) -> Patch | None:
    down, across = stage.passes
    if max(down.size, across.size) > _MOST_TAPS or shape[across.axis] < _WIDTH // 2 or len(shape) > 4:
        return None
    column_bytes = _SHORT_COLUMN_BYTES if down.size <= _MOST_SHORT_TAPS else _LONG_COLUMN_BYTES
    rows = column_bytes // max(np.dtype(stage.work).itemsize, 4)
    return Patch(down, across, rows, (_WIDTH + 1 - across.size) // 16 * 16)


def run_gpu_patches(source: Any, target: Any, original: Any, stage: Stage, patch: Patch) -> None:
    windows = tuple((each.kind, each.start, each.size) for each in stage.passes)
    sizes = len(target.shape), patch.rows, patch.columns
    access, arrays = operands(source, target, original, stage.is_strict)
    kernel = _kernel(access, windows, patch.axes, patch.down.mode, stage.work, stage.kept, *sizes)
    kernel[*patch.grid(target.shape), 1](
        *arrays, beside(target, stage.weights), beside(target, stage.cvals), *stage.scaling
    )


@lru_cache(maxsize=64)
def _kernel(
    access: Access,
    windows: tuple[tuple[str, int, int], ...],
    axes: tuple[int, int],
    mode: str,
    work: type,
    kept: type,
    rank: int,
    rows: int,
    columns: int,
) -> Any:
    (kind, start_y, size_y), (last_kind, start_x, size_x) = windows
    reach = rows + size_y - 1

    def in_column(values: Any, row: Any, step: Any, _: Any) -> Any:
        return values[row + step - start_y]

    def in_row(values: Any, x: Any, step: Any, _: Any) -> Any:
        return values[x + step - start_x]

    go_down = window_reader(in_column, 0, kind, work, kept, (start_y, size_y), unrolled=True)
    go_across = window_reader(in_row, 1, last_kind, work, kept, (start_x, size_x))

    def column(source: Any, patch: Any, y: Any, x: Any, scale: Any, cval: Any) -> Any:
        places = tuple(placed(patch, axes, y + k, x) for k in range(reach))
        if 0 <= y <= source[0].shape[axes[0]] - reach and 0 <= x < source[0].shape[axes[1]]:
            return tuple(loaded(source, place, None, kind, work, scale) for place in places)
        return tuple(extended(source, place, mode, kind, work, scale, cval) for place in places)

    @az.kernel(group=teams(rank + 1, _WIDTH))
    def both_passes(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        weights: Any,
        cvals: Any,
        scale: Any,
        divisor: Any,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        patch, item, items = az.group_index()[:rank], az.local_index()[rank], az.group_shape()[rank]
        top, left = patch[axes[0]] * rows, patch[axes[1]] * columns
        height, length = results.shape[axes[0]], results.shape[axes[1]]
        between = az.local_array((rows, _WIDTH), work)
        for k in range(item, columns + size_x - 1, items):
            x = left + start_x + k
            values = column(source, patch, top + start_y, x, scale, cvals[0])
            is_padding = mode == "constant" and not 0 <= x < length
            for row in tuple(range(rows)):  # only a constant can index registers
                total = go_down(values, row, (weights,))
                between[row, k] = cvals[1] if is_padding else total
        az.barrier()
        for k in range(item, min(columns, length - left), items):
            for row in range(min(rows, height - top)):
                total = go_across(between[row], k, (weights,))
                finish(target, placed(patch, axes, top + row, left + k), total, last_kind, work, divisor)

    return both_passes
