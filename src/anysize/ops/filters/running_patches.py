"""Two passes of van Herk's method over a patch, across and then down. The sums are those of `running`."""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import Stage, combined, finished, neutral
from anysize.ops.filters.patches import Patch, even_share, patch_rows, placed, row_loader

# The size of a private array is compiled in. With one size, all windows share a program.
_BLOCK_BYTES = 5 * 2**18
_COLUMNS = 4224
# Along a row each sum waits for the one before, so this many rows go side by side, as the lanes of a vector.
_LANES = tuple(range(4))


def running_patch(shape: tuple[int, ...], stage: Stage) -> Patch | None:
    """Whole blocks both ways, or None if the window is too large for that."""
    across, down = stage.passes
    room = min(_BLOCK_BYTES // np.dtype(stage.work).itemsize // down.size, _COLUMNS)
    if room < across.size:
        return None
    columns = even_share(shape[across.axis], room, across.size)
    return Patch(down, across, patch_rows(shape, down, across, columns, down.size), columns)


def run_running_patches(source: Any, target: np.ndarray, stage: Stage, patch: Patch) -> None:
    down, across = patch.down, patch.across
    kernel = _kernel(down.kind, patch.axes, down.mode, stage.work)
    along_y = down.start, down.size, patch.rows // down.size
    along_x = across.start, across.size, patch.columns // across.size
    values = stage.cvals, *stage.scaling, neutral(down.kind, stage.work)
    patch.launcher(kernel, target.shape)(source, target, *along_y, *along_x, *values)


@lru_cache(maxsize=64)
def _kernel(kind: str, axes: tuple[int, int], mode: str, work: type) -> Any:
    load_row, itemsize = row_loader(axes, mode, kind, work), np.dtype(work).itemsize

    def scan_across(rows: Any, size: Any, blocks: Any, lanes: Any, nothing: Any) -> None:
        """Replace the start of each of the rows by its windows."""
        for x in range(blocks * size + size):
            lanes[x] = tuple(rows[lane, x] for lane in _LANES)
        for block in range(blocks):
            suffix = prefix = tuple(nothing for _ in _LANES)
            for k in range(size):
                x = block * size + size - 1 - k
                suffix = tuple(combined(suffix[lane], lanes[x, lane], kind) for lane in _LANES)
                lanes[x] = suffix
            for k in range(size):
                x = block * size + k
                window = tuple(combined(lanes[x, lane], prefix[lane], kind) for lane in _LANES)
                prefix = tuple(combined(prefix[lane], lanes[x + size, lane], kind) for lane in _LANES)
                lanes[x] = window
        for x in range(blocks * size):
            for lane in _LANES:
                rows[lane, x] = lanes[x, lane]

    def scan_up(block: Any, size: Any, columns: Any) -> None:
        """Turn the rows of a block into its suffixes."""
        for k in range(size - 1):
            row = (size - 2 - k) * columns
            for x in range(columns):
                block[row + x] = combined(block[row + columns + x], block[row + x], kind)

    @az.kernel
    def running(
        source: Any,
        target: Any,
        start_y: int,
        size_y: int,
        blocks_y: int,
        start_x: int,
        size_x: int,
        blocks_x: int,
        cvals: Any,
        scale: Any,
        divisor: Any,
        nothing: Any,
    ) -> None:
        item, columns = az.group_index(), blocks_x * size_x
        top, left = item[axes[0]] * (blocks_y * size_y), item[axes[1]] * columns
        rows = az.private_array((len(_LANES), 2 * _COLUMNS), work)
        lanes = az.private_array((2 * _COLUMNS, len(_LANES)), work)
        # Each new row takes the place of the suffix that has just been used.
        block, prefix = az.private_array(_BLOCK_BYTES // itemsize, work), az.private_array(_COLUMNS, work)
        for number in range(blocks_y + 1):
            for x in range(columns):
                prefix[x] = nothing
            for k in range(size_y):
                y = top + (number - 1) * size_y + k
                if number > 0 and y < target.shape[axes[0]]:
                    for x in range(min(columns, target.shape[axes[1]] - left)):
                        total = combined(block[k * columns + x], prefix[x], kind)
                        target[placed(item, axes, y, left + x)] = finished(total, kind, target, divisor)
                y += size_y + start_y
                turn = (number * size_y + k) % len(_LANES)
                if turn == 0:
                    for lane in range(min(len(_LANES), (blocks_y + 1 - number) * size_y - k)):
                        corner = placed(item, axes, y + lane, left + start_x)
                        load_row(source, corner, columns + size_x, (rows[lane], 0), scale, cvals[0])
                    scan_across(rows, size_x, blocks_x, lanes, nothing)
                is_padding, padding = mode == "constant" and not 0 <= y < source.shape[axes[0]], cvals[1]
                for x in range(columns):
                    value = padding if is_padding else rows[turn, x]
                    block[k * columns + x], prefix[x] = value, combined(prefix[x], value, kind)
            scan_up(block, size_y, columns)

    return running
