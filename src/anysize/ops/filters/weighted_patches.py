"""Two weighted passes over a patch, down and then across. The sums are those of `direct`, in the same order."""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import Stage, finished, with_pair
from anysize.ops.filters.patches import Patch, even_share, pad, patch_rows, placed, row_reader

# The size of a private array is compiled in. With two sizes, most radii share a program.
_SMALL_RING_BYTES, _RING_BYTES = 5 * 2**15, 2**20
# Rows are made shorter, down to a point, so that the ring stays in the second-level cache.
_CACHED_BYTES = 2**18
_LEAST_WIDTH, _MOST_WIDTH = 512, 2304
_USUAL_ROWS = 256
_SHORT_ROWS, _SHORT_WIDTH = 32, 2048
# This many pairs of taps are added in each sweep along a row.
_PAIRS = 4


def weighted_patch(shape: tuple[int, ...], stage: Stage, is_short: bool) -> Patch | None:
    down, across = stage.passes
    column_bytes = down.size * np.dtype(stage.work).itemsize
    wanted = max(_CACHED_BYTES // column_bytes, _LEAST_WIDTH, 4 * across.size)
    room = min(wanted, _MOST_WIDTH, _RING_BYTES // column_bytes - 32) - across.size
    if room < max(across.size, 16):
        return None
    if is_short:  # powers of two, which line up with a file's chunks
        columns = min(1 << room.bit_length() - 1, _SHORT_WIDTH, shape[across.axis])
        return Patch(down, across, max(_SHORT_ROWS, 1 << (down.size - 1).bit_length()), columns)
    columns = even_share(shape[across.axis], room, 16)
    rows = patch_rows(shape, down, across, columns, down.size, max(_USUAL_ROWS, 16 * down.size))
    return Patch(down, across, rows, columns)


def run_weighted_patches(source: Any, target: Any, stage: Stage, patch: Patch) -> None:
    down, across = stage.passes
    # An odd number of cache lines, so that the rows of the ring do not compete for one set of the cache.
    pitch = -(-(patch.columns + across.size - 1) // 16) * 16 | 16
    is_small = down.size * pitch * np.dtype(stage.work).itemsize <= _SMALL_RING_BYTES
    ring_bytes = _SMALL_RING_BYTES if is_small else _RING_BYTES  # each item clears it
    kernel = _kernel((down.kind, across.kind), patch.axes, down.mode, stage.work, stage.kept, ring_bytes)
    sizes = patch.rows, patch.columns, pitch, down.size // 2, across.size // 2
    patch.launcher(kernel, target.shape)(source, target, *sizes, stage.weights, stage.cvals, *stage.scaling)


def _weigher(tap: Any, kind: str, work: type, deliver: Any) -> Any:
    """A kernel function that calls `deliver(x, sum, place)` with weighted sums of `tap(values, step, x)`."""

    def summed(totals: Any, x: Any, values: Any, weights: Any, steps: Any) -> Any:
        total = totals[x]
        for number, step in enumerate(steps):
            before, after = tap(values, -step, x, number), tap(values, step, x, number)
            total = with_pair(total, before, after, weights[step], kind, work)
        return total

    def weigh(totals: Any, count: Any, values: Any, weights: Any, radius: Any, place: Any) -> None:
        for x in range(count):
            totals[x] = tap(values, 0, x, 0) * weights[0]
        for k in range(radius % _PAIRS):
            for x in range(count):
                totals[x] = summed(totals, x, values, weights, (radius - k,))
        for k in range(radius // _PAIRS - 1):
            outermost = (radius // _PAIRS - k) * _PAIRS
            for x in range(count):
                totals[x] = summed(totals, x, values, weights, tuple(outermost - j for j in range(_PAIRS)))
        if radius < _PAIRS:
            for x in range(count):
                deliver(x, totals[x], place)
            return
        # The last sweep stores as it goes, so that its arithmetic hides the wait for memory.
        for x in range(count):
            deliver(x, summed(totals, x, values, weights, tuple(range(_PAIRS, 0, -1))), place)

    return weigh


def _into_ring(x: Any, value: Any, place: Any) -> None:
    ring, start = place
    ring[start + x] = value


def _in_ring(values: Any, step: Any, x: Any, number: int) -> Any:
    ring, centre, taps, pitch = values
    return ring[(centre + step) % taps * pitch + x]


def _in_line(values: Any, step: Any, x: Any, number: int) -> Any:
    # Taps take turns between two copies of the line. Given one, LLVM 14 carries each tap's value over
    # to its neighbour in the next turn of the loop, and then cannot vectorise it.
    lines, margin = values
    return lines[number % 2][margin + step + x]


@lru_cache(maxsize=64)
def _kernel(
    kinds: tuple[str, str], axes: tuple[int, int], mode: str, work: type, kept: type, ring_bytes: int
) -> Any:
    load_row, itemsize = row_reader(_into_ring, axes, mode, "sum", work), np.dtype(work).itemsize

    def into_lines(x: Any, total: Any, lines: Any) -> None:
        lines[0][x] = lines[1][x] = kept(total)

    def into_target(x: Any, total: Any, place: Any) -> None:
        target, item, y, left, divisor = place
        target[placed(item, axes, y, left + x)] = finished(total, kinds[1], target, divisor)

    weigh_down = _weigher(_in_ring, kinds[0], work, into_lines)
    weigh_across = _weigher(_in_line, kinds[1], work, into_target)

    @az.kernel
    def weighted(
        source: Any,
        target: Any,
        rows: int,
        columns: int,
        pitch: int,
        radius: int,
        margin: int,
        weights: Any,
        cvals: Any,
        scale: Any,
        divisor: Any,
    ) -> None:
        item, taps, width = az.group_index(), 2 * radius + 1, columns + 2 * margin
        top, left = item[axes[0]] * rows, item[axes[1]] * columns
        height, length = target.shape[axes[0]], target.shape[axes[1]]
        ring, totals = az.private_array(ring_bytes // itemsize, work), az.private_array(_MOST_WIDTH, work)
        line, twin = az.private_array(_MOST_WIDTH, work), az.private_array(_MOST_WIDTH, work)
        for row in range(rows + 2 * radius):
            corner, y = placed(item, axes, top + row - radius, left - margin), top + row - 2 * radius
            load_row((source, width, scale, cvals[0]), corner, (ring, row % taps * pitch))
            if row < 2 * radius or y >= height:
                continue
            weigh_down(totals, width, (ring, row - radius, taps, pitch), weights[0], radius, (line, twin))
            if mode == "constant":
                pad(line, left - margin, width, length, cvals[1])
                pad(twin, left - margin, width, length, cvals[1])
            count, place = min(columns, length - left), (target, item, y, left, divisor)
            weigh_across(totals, count, ((line, twin), margin), weights[1], margin, place)

    return weighted
