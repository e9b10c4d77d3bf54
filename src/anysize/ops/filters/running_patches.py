"""Two passes of van Herk's method over a patch, across and then down. The sums are those of `running`."""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import Stage, combined, finished, neutral
from anysize.ops.filters.patches import Patch, even_share, placed, row_loader

# The size of a private array is compiled in. With so few, most windows share a program.
_BLOCK_BYTES = (2**17, 3 * 2**19)
_COLUMNS = 1024
_ROWS = 256


def running_patch(shape: tuple[int, ...], stage: Stage) -> Patch | None:
    """Whole blocks, and enough of them down that few rows are read by two work items."""
    across, down = stage.passes
    room = min(_BLOCK_BYTES[-1] // np.dtype(stage.work).itemsize // down.size, _COLUMNS)
    if room < across.size:
        return None
    rows = even_share(shape[down.axis], max(_ROWS, 16 * down.size), down.size)
    return Patch(down, across, rows, even_share(shape[across.axis], room, across.size))


def run_running_patches(source: Any, target: np.ndarray, stage: Stage, patch: Patch) -> None:
    down, across, itemsize = patch.down, patch.across, np.dtype(stage.work).itemsize
    room = next(size for size in _BLOCK_BYTES if size >= down.size * patch.columns * itemsize)
    kernel = _kernel(down.kind, patch.axes, down.mode, stage.work, room // itemsize)
    along_y = down.start, down.size, patch.rows // down.size
    along_x = across.start, across.size, patch.columns // across.size
    values = stage.cvals, *stage.scaling, neutral(down.kind, stage.work)
    kernel[patch.grid(target.shape)](source, target, *along_y, *along_x, *values)


@lru_cache(maxsize=64)
def _kernel(kind: str, axes: tuple[int, int], mode: str, work: type, room: int) -> Any:
    load_row = row_loader(axes, mode, kind, work)

    def scan_across(line: Any, size: Any, blocks: Any, suffixes: Any, prefixes: Any, nothing: Any) -> None:
        """The suffix and the prefix that make up each window along a row."""
        for block in range(blocks):
            suffix = prefix = nothing
            for k in range(size):
                back, forth = block * size + size - 1 - k, block * size + k
                suffix = combined(suffix, line[back], kind)
                suffixes[back], prefixes[forth] = suffix, prefix
                prefix = combined(prefix, line[forth + size], kind)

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
        item, columns = az.index(), blocks_x * size_x
        top, left = item[axes[0]] * (blocks_y * size_y), item[axes[1]] * columns
        line = az.private_array(2 * _COLUMNS, work)
        suffixes, prefixes = az.private_array(_COLUMNS, work), az.private_array(_COLUMNS, work)
        # Each new row takes the place of the suffix that has just been used.
        block, prefix = az.private_array(room, work), az.private_array(_COLUMNS, work)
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
                corner = placed(item, axes, y, left + start_x)
                load_row(source, corner, columns + size_x, (line,), scale, cvals[0])
                scan_across(line, size_x, blocks_x, suffixes, prefixes, nothing)
                is_padding, padding = mode == "constant" and not 0 <= y < source.shape[axes[0]], cvals[1]
                for x in range(columns):
                    value = padding if is_padding else combined(suffixes[x], prefixes[x], kind)
                    block[k * columns + x], prefix[x] = value, combined(prefix[x], value, kind)
            scan_up(block, size_y, columns)

    return running
