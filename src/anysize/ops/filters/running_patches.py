"""Two passes of van Herk's method over a patch, down and then across. The sums are those of `running`.

The suffixes of a tall block would not stay in the cache. So the block is taken in parts: a first sweep up keeps
only the suffix below each part, from which the part's own are worked out when their turn comes.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.filters.access import Access, operands
from anysize.ops.filters.passes import Stage, combined, finish, neutral
from anysize.ops.filters.patches import (
    Patch,
    even_share,
    joined,
    new_planes,
    pad,
    parts,
    patch_rows,
    placed,
    put,
    row_reader,
)

# The sizes of private arrays are compiled in. With one size, all windows share a program.
_SUFFIX_BYTES = 5 * 2**17
_ROW_BYTES = 40 * 2**10
# Rows are no longer than this where the window allows, so that a part stays in the second-level cache.
_USUAL_COLUMNS = 4200
_LEAST_PART = 16
_SHORT_ROWS, _MOST_ROWS = 128, 1024
# Along a row each sum waits for the one before, so this many rows go side by side, as the lanes of a vector.
_LANES = tuple(range(4))


def running_patch(shape: tuple[int, ...], stage: Stage, is_short: bool) -> Patch | None:
    """Whole blocks both ways, or None if the window is too large for that."""
    down, across = stage.passes
    row_bytes = min(_SUFFIX_BYTES // _part_rows(down.size), _ROW_BYTES)
    room = row_bytes // max(np.dtype(stage.work).itemsize, 4) - across.size
    if room < across.size:
        return None
    columns = even_share(shape[across.axis], min(room, max(_USUAL_COLUMNS, 16 * across.size)), across.size)
    most = _SHORT_ROWS if is_short else _MOST_ROWS
    return Patch(down, across, patch_rows(shape, down, across, columns, down.size, most), columns)


def _part_rows(size: int) -> int:
    """No fewer than there are parts."""
    return min(max(math.isqrt(size - 1) + 1, _LEAST_PART), size)


def run_running_patches(source: Any, target: Any, original: Any, stage: Stage, patch: Patch) -> None:
    down, across = stage.passes
    access, arrays = operands(source, target, original)
    kernel = _kernel(access, down.kind, patch.axes, down.mode, stage.work)
    along_y = down.start, down.size, patch.rows // down.size, _part_rows(down.size)
    along_x = across.start, across.size, patch.columns // across.size
    values = stage.cvals, *stage.scaling, neutral(down.kind, stage.work)
    patch.launcher(kernel, target.shape)(*arrays, *along_y, *along_x, *values)


def _scan_across(
    rows: Any, size: Any, blocks: Any, suffixes: Any, nothing: Any, kind: str, work: Any
) -> None:
    """Replace the start of each of the rows by its windows."""
    for block in range(blocks):
        suffix = prefix = tuple(nothing for _ in _LANES)
        for turn in range(size):
            k = size - 1 - turn
            suffix = tuple(
                combined(suffix[lane], rows[lane, block * size + k], kind, work) for lane in _LANES
            )
            suffixes[k] = suffix
        for k in range(size):
            x = block * size + k
            window = tuple(combined(suffixes[k, lane], prefix[lane], kind, work) for lane in _LANES)
            prefix = tuple(combined(prefix[lane], rows[lane, x + size], kind, work) for lane in _LANES)
            for lane in _LANES:
                rows[lane, x] = window[lane]


@lru_cache(maxsize=64)
def _kernel(access: Access, kind: str, axes: tuple[int, int], mode: str, work: type) -> Any:
    itemsize = max(np.dtype(work).itemsize, 4)
    longest, room = _ROW_BYTES // itemsize, _SUFFIX_BYTES // itemsize

    def add_and_keep(x: Any, value: Any, place: Any) -> None:
        totals, kept, start = place
        total = combined(joined(totals, x), value, kind, work)
        put(totals, x, total)
        put(kept, start + x, total)

    def give_and_add(x: Any, value: Any, place: Any) -> None:
        prefix, suffixes, start, row = place
        put(row, x, combined(joined(suffixes, start + x), joined(prefix, x), kind, work))
        put(prefix, x, combined(joined(prefix, x), value, kind, work))

    rise, descend = (row_reader(visit, axes, mode, kind, work) for visit in (add_and_keep, give_and_add))

    @az.kernel
    def running(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        start_y: int,
        size_y: int,
        blocks_y: int,
        part_rows: int,
        start_x: int,
        size_x: int,
        blocks_x: int,
        cvals: Any,
        scale: Any,
        divisor: Any,
        nothing: Any,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        item, part_count = az.group_index(), -(-size_y // part_rows)
        top, left = item[axes[0]] * (blocks_y * size_y), item[axes[1]] * (blocks_x * size_x)
        height, length = results.shape[axes[0]], results.shape[axes[1]]
        pitch, columns = blocks_x * size_x + size_x, min(blocks_x * size_x, length - left)
        width = columns + size_x
        bottom, reading = min(top + blocks_y * size_y, height), (source, width, scale, cvals[0])
        rows = new_planes((len(_LANES), longest), work)
        lanes = new_planes((longest // 2, len(_LANES)), work)
        suffix, prefix = new_planes(longest, work), new_planes(longest, work)
        suffixes, below = new_planes(room, work), new_planes(room, work)
        for block in range(blocks_y):
            first = top + block * size_y
            if first >= height:
                break
            for x in range(width):
                put(suffix, x, nothing)
                put(prefix, x, nothing)
                put(below, (part_count - 1) * pitch + x, nothing)
            for turn in range(size_y - part_rows):
                k = size_y - 1 - turn
                corner = placed(item, axes, first + start_y + k, left + start_x)
                rise(reading, corner, (suffix, below, (k // part_rows - 1) * pitch))
            for part in range(part_count):
                count = min(part_rows, size_y - part * part_rows)
                for x in range(width):
                    put(suffix, x, joined(below, part * pitch + x))
                for turn in range(count):
                    k = count - 1 - turn
                    corner = placed(item, axes, first + part * part_rows + start_y + k, left + start_x)
                    rise(reading, corner, (suffix, suffixes, k * pitch))
                for k in range(min(count, bottom - first - part * part_rows)):
                    y = first + part * part_rows + k
                    turn = (y - top) % len(_LANES)
                    corner = placed(item, axes, y + start_y + size_y, left + start_x)
                    row = tuple(plane[turn] for plane in rows)
                    descend(reading, corner, (prefix, suffixes, k * pitch, row))
                    if mode == "constant":
                        for plane, cval in zip(row, parts(cvals[1], row)):  # noqa: B905
                            pad(plane, left + start_x, width, length, cval)
                    if turn < len(_LANES) - 1 and y < bottom - 1:
                        continue
                    if size_x > 1:
                        blocks = min(blocks_x, -(-columns // size_x))
                        for plane in rows:
                            _scan_across(
                                plane, size_x, blocks, lanes[0], nothing.real, kind, plane.dtype.type
                            )
                    for lane in range(turn + 1):
                        # The clamp changes nothing, but shows the compiler that patches write apart.
                        place = min(max(y - turn + lane, top), bottom - 1)
                        for x in range(columns):
                            finish(
                                target,
                                placed(item, axes, place, left + x),
                                joined(rows, (lane, x)),
                                kind,
                                work,
                                divisor,
                            )

    return running
