"""Which blocks each round of a flood visits. It changes only the time that the flood takes."""

import numpy as np

import anysize.public as az
from anysize.ndimage.segmentation.blocks import Blocks
from anysize.ndimage.segmentation.visits import (
    AGAIN,
    BACKLOG,
    CEILING,
    CHANGES,
    FIRST,
    FLOOR,
    LOWEST,
    NOTHING,
    QUIET,
)
from anysize.opkit import hardware

# Entries that differ by less are of one lake, and differ only in their steps.
_SAME_LEVEL = 2**30


class Schedule:
    """The lowest news goes first, since what it changes would undo the work that higher news causes.

    That takes more rounds, so it is done only if idle blocks cost nothing, which `is_at_hand` says. In the first flood
    of its cells, a block also leaves a high lake until its turn. A later one begins with the news that is unread.
    """

    def __init__(self, blocks: Blocks, is_at_hand: bool, is_first: bool) -> None:
        self._blocks, self._rounds, self.changes = blocks, 0, 0
        enough = az.device().compute_units * (256 if hardware.is_gpu() else 4)
        self._fewest = enough if is_at_hand else blocks.count
        self._may_defer = is_first and self._fewest < blocks.count
        # By block, the least entry that waits at each face, and within it.
        self._waiting = np.full((blocks.count, len(blocks.faces) + 2), NOTHING)
        self._waiting[:, FLOOR] = LOWEST
        self._lowest = self._waiting[:, FLOOR].copy()
        for number, face in enumerate([] if is_first else blocks.faces):
            self._waiting[face.receivers, number] = np.where(face.is_joined, QUIET, NOTHING)

    @property
    def is_done(self) -> bool:
        return bool(self._lowest.min() >= QUIET)

    @property
    def is_winding(self) -> bool:
        """Whether the water has taken far more rounds than it needs to cross the array, or has changed far too much."""
        blocks = self._blocks
        return self._rounds > 64 + 8 * sum(blocks.grid) or self.changes > 6 * blocks.count * blocks.cells

    def next_round(self) -> tuple[np.ndarray, np.ndarray]:
        """Each block's task, and its orders."""
        count = int((self._lowest < QUIET).sum())
        chosen = max(count // 2, self._fewest)
        limit = int(np.partition(self._lowest, chosen - 1)[chosen - 1]) if chosen < count else QUIET - 1
        is_chosen, resumes = self._lowest <= limit, self._waiting[:, FLOOR] <= limit
        orders = self._waiting.copy()
        orders[~resumes, FLOOR] = NOTHING
        if self._may_defer and self._rounds:
            orders[~resumes, CEILING] = min(limit + _SAME_LEVEL, NOTHING)
        elif self._may_defer:
            orders[:, CEILING] = LOWEST
        self._waiting[is_chosen, :FLOOR] = self._waiting[resumes, FLOOR] = NOTHING
        return is_chosen * np.int8(AGAIN if self._rounds else FIRST), orders

    def take_in(self, tasks: np.ndarray, report: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Gives the number of each face with news, and which of its senders have some."""
        waiting, deliveries = self._waiting, []
        waiting[:, FLOOR] = np.minimum(waiting[:, FLOOR], report[:, BACKLOG])
        for number, face in enumerate(self._blocks.faces):
            told = np.where(face.is_joined, report[face.senders, number], NOTHING)
            if (is_told := told < NOTHING).any():
                waiting[face.receivers, number] = np.minimum(waiting[face.receivers, number], told)
                deliveries.append((number, is_told))
        self._lowest, self._rounds = np.minimum.reduce(list(waiting.T)), self._rounds + 1
        self.changes += int(report[tasks != 0, CHANGES].sum())
        return deliveries
