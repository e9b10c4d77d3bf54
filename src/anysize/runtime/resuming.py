"""Passing over the tiles that an earlier run finished, for outputs that keep a journal of what is written."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from anysize.compiler.analysis.footprint import Region
from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile, Tiling, lie_apart
from anysize.plan.windows import Layout
from anysize.runtime.store import Store


def unfinished(
    tiles: Iterable[Tile],
    tiling: Tiling,
    layouts: Sequence[Layout],
    stores: Sequence[Store],
    advance: Callable[[int], None] | None,
) -> Iterable[Tile]:
    """Those of `tiles` that must run."""
    journals = {k: journal for k, each in enumerate(stores) if (journal := each.journal)}
    if not journals:
        return tiles
    for k, journal in journals.items():
        # A tile writes back its gaps too. If they are another's results, being written is not being finished.
        if not lie_apart(tiling.tiles, k, "written"):
            journal.pause()

    def is_left(tile: Tile) -> bool:
        outputs = {k: w.written for k, w in enumerate(tile.windows) if w.written and not layouts[k].private}
        if not outputs or not all(k in journals and _is_finished(stores[k], outputs[k]) for k in outputs):
            return True
        if advance:
            advance(size_of(tile.box))
        return False

    return filter(is_left, tiles)


def _is_finished(store: Store, region: Region) -> bool:
    return all(store.is_finished(tuple(range(*span) for span in box)) for box in itertools.product(*region))
