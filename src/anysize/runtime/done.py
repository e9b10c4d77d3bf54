"""The record of the tiles that have run."""

from array import array
from itertools import chain

from anysize.compiler.ir.call import Box
from anysize.plan.tiles import Tile


class Done:
    """It keeps only their boxes, as bare numbers, since a plan may have millions."""

    def __init__(self) -> None:
        self._ends = array("q")
        self.last: Box = ()

    def append(self, tile: Tile) -> None:
        """In one step, so that streams need no lock."""
        self.last = tile.box
        self._ends.extend(array("q", chain.from_iterable(tile.box)))

    def __len__(self) -> int:
        return len(self._ends) // (2 * len(self.last) or 1)

    def boxes(self) -> set[Box]:
        spans = zip(self._ends[::2], self._ends[1::2], strict=True)
        return set(zip(*[spans] * len(self.last), strict=True))
