"""Visiting the objects of an image run by run.

Each row is cut into *pieces* of 64 elements, and a run is a stretch of one piece that has one label. The pieces lie
at the same places under any tiling, so what is added up in order within a run has the same bits everywhere.
"""

from typing import Any

import anysize.public as az
from anysize.ndimage.measurements.bitmap import WORD
from anysize.ndimage.measurements.objects import slot_at


@az.func
def visit_runs(width: Any, objects: Any, visit: Any, context: Any) -> None:
    """Call `visit(context, slot, row, start, stop)` for each object's runs in the piece at this item's index."""
    *row, piece = az.index()
    labels, missing = objects[:2]
    left, starts = piece * WORD, az.uint64(1)
    length = min(width - left, WORD)
    for image in labels, missing:
        if image is not None:
            for k in range(length):
                starts |= az.uint64(image[(*row, left + k)] != image[(*row, left + max(k - 1, 0))]) << k
    while starts:
        start = left + min(_lowest(starts), length - 1)
        starts &= starts - 1
        slot = slot_at((*row, start), *objects)
        if slot >= 0:
            visit(context, slot, (*row,), start, left + min(_lowest(starts), length))


def _lowest(bits: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return (~bits & bits - 1).bit_count()
