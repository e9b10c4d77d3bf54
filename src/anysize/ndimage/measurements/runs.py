"""Visiting the objects of an image run by run.

Each row is cut into *pieces* of 64 elements, and a run is a stretch of one piece that has one label. The pieces lie
at the same places under any tiling, so what is added up in order within a run has the same bits everywhere.
"""

from typing import Any

import anysize.public as az
from anysize.ndimage.measurements.bitmap import WORD
from anysize.ndimage.measurements.objects import Lookup


@az.func
def visit_runs(width: Any, lookup: Lookup, visit: Any, context: Any) -> None:
    """Call `visit(context, slot, row, start, stop)` for each object's runs in the piece at this item's index."""
    *row, piece = az.index()
    left, starts = piece * WORD, az.uint64(1)
    length = min(width - left, WORD)
    for image in lookup.labels, lookup.missing:
        if image is not None:
            starts |= _changes(image[(*row,)], left, lookup.step)
    while starts:
        start = left + min(_lowest(starts), length - 1)
        starts &= starts - 1
        slot = lookup.slot_at((*row, start))
        if slot >= 0:
            visit(context, slot, (*row,), start, left + min(_lowest(starts), length))


def _changes(row: Any, left: Any, step: Any) -> Any:
    """A bit for each element of a piece that differs from the one before.

    One pair more than that is compared, since a loop of 64 leaves its vectors no remainder.
    """
    first, bits = max(left - 1, 0), az.uint64(0)
    for k in range(min(len(row) - 1 - first, WORD)):
        bits |= az.uint64(row[first + k + step] != row[first + k]) << k
    return bits if left else bits << 1


def _lowest(bits: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return (~bits & bits - 1).bit_count()
