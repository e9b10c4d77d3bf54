"""Visiting the objects of an image run by run.

Each row is cut into *pieces* of 64 elements, and a run is a stretch of one piece that has one label. The pieces lie
at the same places under any tiling, so what is added up in order within a run has the same bits everywhere.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.bitmap import WORD, lowest_bit, word_grid
from anysize.ndimage.measurements.objects import Lookup, Objects
from anysize.opkit import hardware
from anysize.opkit.arrays import new_zeros, on_host
from anysize.opkit.assignment import unchunked

# For no more parts than this, a file is read again for each, and is not copied to a working array.
_MOST_READS = 3


class Part(NamedTuple):
    """The arguments of a launch that visits the objects of some slots."""

    grid: tuple[int, ...]
    values: Any
    lookup: Lookup
    rows: slice | None  # of a table that has one for each slot; None for all

    def of(self, table: Any) -> Any:
        return table if table is None or self.rows is None else table[self.rows]


def parts(objects: Objects, slot_bytes: int) -> Iterator[Part]:
    """One part, unless no tile holds the tables.

    The planner would then read the whole image for each part of them. But labels mostly rise along the first axis, so
    it pays to find out first how far the objects of each part extend.
    """
    grid, size = word_grid(objects.image.shape), max(hardware.largest_window() // slot_bytes, 1)
    if objects.count <= size:
        yield from [Part(grid, objects.values, objects.lookup, None)] * (0 not in grid)
        return
    count = -(-objects.count // size)
    if count > _MOST_READS:
        objects = replace(objects, values=unchunked(objects.values), labels=unchunked(objects.labels))
    margins = new_zeros(objects.image, (count, 2), np.int64)
    _find_margins[grid](objects.lookup, size, margins)
    for start, (before_end, stop) in zip(
        range(0, objects.count, size), on_host(margins).tolist(), strict=True
    ):
        if stop:
            rows, top = slice(start, min(start + size, objects.count)), grid[0] - before_end
            lookup = objects.within(rows).lookup._replace(top=top)
            yield Part((stop - top, *grid[1:]), objects.values, lookup, rows)


@az.kernel
def _find_margins(lookup: Lookup, size: int, margins: Any) -> None:
    visit_runs(lookup.labels.shape[-1], lookup, _widen, (size, margins))


def _widen(context: Any, slot: Any, *_: Any) -> None:
    (size, margins), place = context, az.index()[0]
    az.atomic_max(margins, (slot // size, 0), az.grid_shape()[0] - place)
    az.atomic_max(margins, (slot // size, 1), place + 1)


@az.func
def visit_runs(width: Any, lookup: Lookup, visit: Any, context: Any) -> None:
    """Call `visit(context, slot, row, start, stop)` for each object's runs in the piece of this item."""
    *row, piece = tuple(place + (lookup.top if axis == 0 else 0) for axis, place in enumerate(az.index()))
    left, starts = piece * WORD, az.uint64(1)
    length = min(width - left, WORD)
    for image in lookup.labels, lookup.missing:
        if image is not None:
            starts |= _changes(image[(*row,)], left, lookup.step)
    while starts:
        start = left + min(lowest_bit(starts), length - 1)
        starts &= starts - 1
        slot = lookup.slot_at((*row, start))
        if slot >= 0:
            visit(context, slot, (*row,), start, left + min(lowest_bit(starts), length))


def _changes(row: Any, left: Any, step: Any) -> Any:
    """A bit for each element of a piece that differs from the one before.

    One pair more than that is compared, since a loop of 64 leaves its vectors no remainder.
    """
    first, bits = max(left - 1, 0), az.uint64(0)
    for k in range(min(len(row) - 1 - first, WORD)):
        bits |= az.uint64(row[first + k + step] != row[first + k]) << k
    return bits if left else bits << 1
