"""Two weighted passes over a patch, down and then across. The sums are those of `direct`, in the same order.

The weights of valid elements are summed in rows of their own, and only where the window's rows lack an element.
"""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.filters.access import Access, operands
from anysize.ops.filters.passes import Stage, finish, with_pair
from anysize.ops.filters.patches import (
    Patch,
    even_share,
    new_planes,
    pad,
    patch_rows,
    placed,
    put,
    row_reader,
)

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
    # The values and their weights are swept one after the other, so they need not fit the cache together.
    wanted = max(_CACHED_BYTES // (down.size * np.dtype(stage.real).itemsize), _LEAST_WIDTH, 4 * across.size)
    room = min(wanted, _MOST_WIDTH, _RING_BYTES // column_bytes - 32) - across.size
    if room < max(across.size, 16):
        return None
    if is_short:  # powers of two, which line up with a file's chunks
        columns = min(1 << room.bit_length() - 1, _SHORT_WIDTH, shape[across.axis])
        return Patch(down, across, max(_SHORT_ROWS, 1 << (down.size - 1).bit_length()), columns)
    columns = even_share(shape[across.axis], room, 16)
    rows = patch_rows(shape, down, across, columns, down.size, max(_USUAL_ROWS, 16 * down.size))
    return Patch(down, across, rows, columns)


def run_weighted_patches(source: Any, target: Any, original: Any, stage: Stage, patch: Patch) -> None:
    down, across = stage.passes
    # An odd number of cache lines, so that the rows of the ring do not compete for one set of the cache.
    pitch = -(-(patch.columns + across.size - 1) // 16) * 16 | 16
    is_small = down.size * pitch * np.dtype(stage.work).itemsize <= _SMALL_RING_BYTES
    ring_bytes = _SMALL_RING_BYTES if is_small else _RING_BYTES  # each item clears it
    access, arrays = operands(source, target, original, stage.is_strict)
    kernel = _kernel(
        access, (down.kind, across.kind), patch.axes, down.mode, stage.work, stage.kept, ring_bytes
    )
    sizes = patch.rows, patch.columns, pitch, down.size // 2, across.size // 2
    patch.launcher(kernel, target.shape)(*arrays, *sizes, stage.weights, stage.cvals, *stage.scaling)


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


def _into_rings(x: Any, value: Any, place: Any) -> None:
    rings, start = place
    put(rings, start + x, value)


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
    access: Access,
    kinds: tuple[str, str],
    axes: tuple[int, int],
    mode: str,
    work: type,
    kept: type,
    ring_bytes: int,
) -> Any:
    has_weights, room = np.issubdtype(work, np.complexfloating), ring_bytes // np.dtype(work).itemsize
    real, rounded = np.finfo(work).dtype.type, np.finfo(kept).dtype.type

    def into_lines(x: Any, total: Any, lines: Any) -> None:
        lines[0][x] = lines[1][x] = rounded(total)

    def into_row(x: Any, total: Any, row: Any) -> None:
        row[x] = total

    def into_target(x: Any, total: Any, place: Any) -> None:
        target, item, y, left, divisor, shares = place
        value = complex(total, shares[x]) if has_weights else total
        finish(target, placed(item, axes, y, left + x), value, kinds[1], work, divisor)

    def both_passes(deliver: Any) -> Any:
        weigh_down = _weigher(_in_ring, kinds[0], real, into_lines)
        weigh_across = _weigher(_in_line, kinds[1], real, deliver)

        def run(ring: Any, cval: Any, place: Any, context: Any) -> None:
            totals, lines, weights, (centre, radius, pitch), (left, margin, width, length, count) = context
            weigh_down(totals, width, (ring, centre, 2 * radius + 1, pitch), weights[0], radius, lines)
            if mode == "constant":
                for line in lines:
                    pad(line, left - margin, width, length, cval)
            weigh_across(totals, count, (lines, margin), weights[1], margin, place)

        return run

    load_row = row_reader(_into_rings, axes, mode, "sum", work)
    sum_values, sum_weights = both_passes(into_target), both_passes(into_row)

    @az.kernel
    def weighted(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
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
        source, target = access.ends(values, mask, original, results, shown)
        item, taps, width = az.group_index(), 2 * radius + 1, columns + 2 * margin
        top, left = item[axes[0]] * rows, item[axes[1]] * columns
        height, length = results.shape[axes[0]], results.shape[axes[1]]
        rings, totals = new_planes(room, work), az.private_array(_MOST_WIDTH, real)
        lines = az.private_array(_MOST_WIDTH, real), az.private_array(_MOST_WIDTH, real)
        shares = az.private_array(_MOST_WIDTH, real) if has_weights else None
        across, last_gap = (left, margin, width, length, min(columns, length - left)), 0
        for row in range(rows + 2 * radius):
            corner, y = placed(item, axes, top + row - radius, left - margin), top + row - 2 * radius
            load_row((source, width, scale, cvals[0]), corner, (rings, row % taps * pitch))
            if has_weights and _differs(rings[1], row % taps * pitch, width, cvals[0].imag):
                last_gap = row
            if row < 2 * radius or y >= height:
                continue
            context = totals, lines, weights, (row - radius, radius, pitch), across
            # One row past a gap's reach the weights are those of full windows, which then stay.
            if has_weights and row - last_gap <= taps:
                sum_weights(rings[1], cvals[1].imag, shares, context)
            sum_values(rings[0], cvals[1].real, (target, item, y, left, divisor, shares), context)

    return weighted


@az.func
def _differs(ring: Any, start: Any, width: Any, value: Any) -> Any:
    found = False
    for x in range(width):
        found |= ring[start + x] != value
    return found
