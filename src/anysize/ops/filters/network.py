"""Selection networks: the comparisons that find values of given ranks in several windows which overlap.

What all the windows share is sorted once, and those of its values are dropped that are too small or too great to be
any window's answer. Each half of the windows then merges in what it alone shares, and so on down to one window.
No comparison depends on the data, so a CPU makes each on whole vectors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

# Values are numbered: the taps first, and then the lesser and the greater result of each exchange.
Exchange = tuple[int, int]


class Layer(NamedTuple):
    """Values that depend only on those of the layer before, which are named by their places there."""

    minima: tuple[tuple[int, ...], ...]
    maxima: tuple[tuple[int, ...], ...]
    kept: tuple[int, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Network:
    offsets: np.ndarray  # a row for each tap, from the first window's corner
    members: tuple[int, ...]  # for each tap, a bit for each window that holds it
    exchanges: dict[int, Exchange]  # by the number of the lesser result, in the order in which they are made
    results: tuple[int, ...]  # each rank of each window

    def layers(self) -> tuple[Layer, ...]:
        """As straight code. The values before the first layer are the taps, and those of the last the results."""
        depths = dict.fromkeys(range(len(self.offsets)), 0)
        for low, pair in self.exchanges.items():
            depths[low] = depths[low + 1] = 1 + max(depths[each] for each in pair)
        # From the results backwards: the lesser, the greater and the unchanged values of each layer.
        groups: list[tuple[list[int], ...]] = [([], [], list(self.results))]
        values = set(self.results)
        for depth in range(max(depths[each] for each in values), 0, -1):
            made = sorted(each for each in values if depths[each] == depth)
            lows = [each for each in made if each in self.exchanges]
            groups.append(
                (lows, [each for each in made if each not in self.exchanges], sorted(values - {*made}))
            )
            values = values.difference(made).union(*map(self._operands, made))
        layers, before = [], list(range(len(self.offsets)))
        for lows, highs, kept in reversed(groups):
            pairs = (
                tuple(tuple(map(before.index, self._operands(each))) for each in part)
                for part in (lows, highs)
            )
            layers.append(Layer(next(pairs), next(pairs), tuple(map(before.index, kept))))
            before = lows + highs + kept
        return tuple(layers)

    def _operands(self, value: int) -> Exchange:
        return self.exchanges[value if value in self.exchanges else value - 1]

    def on_wires(self) -> tuple[list[tuple[int, ...]], list[int], int]:
        """As a table: the two wires that each exchange reads and the two that it writes, the results' wires, and
        the count of wires. The taps start on the first, and a wire is used again once its value is dead.
        """
        last_uses = {each: low for low, pair in self.exchanges.items() for each in pair}
        last_uses |= dict.fromkeys(self.results, -1)
        wires, count = {tap: tap for tap in range(len(self.offsets))}, len(self.offsets)
        free, rows = list[int](), []
        for low, pair in self.exchanges.items():
            free += [wires[each] for each in pair if last_uses[each] == low]
            for value in (low + 1, low):
                wires[value], count = (free.pop(), count) if free else (count, count + 1)
            rows.append(tuple(wires[each] for each in (*pair, low, low + 1)))
            free += [wires[each] for each in (low, low + 1) if each not in last_uses]
        return rows, [wires[each] for each in self.results], count


def stacked_taps(footprint: np.ndarray, axis: int, stacked: int) -> np.ndarray:
    """For windows that each lie one further along the axis: whether each holds each element. They come last."""
    margins = (
        [(k, stacked - 1 - k) if a == axis else (0, 0) for a in range(footprint.ndim)] for k in range(stacked)
    )
    return np.stack([np.pad(footprint, each) for each in margins], -1)


def selection_network(footprint: np.ndarray, axis: int, stacked: int, ranks: range) -> Network:
    held = np.moveaxis(stacked_taps(footprint, axis, stacked), axis, 0)
    places = np.argwhere(held.any(-1))
    held = held[tuple(places.T)]
    builder = _Builder(places[:, 0].tolist(), ranks, int(footprint.sum()))
    results = builder.select([set(np.flatnonzero(each).tolist()) for each in held.T], set(), [], 0)
    offsets = np.insert(places[:, 1:], axis, places[:, 0], 1)
    members = tuple((held @ (1 << np.arange(stacked))).tolist())
    return Network(offsets, members, builder.needed_for(results), tuple(results))


class _Builder:
    def __init__(self, rows: list[int], ranks: range, size: int) -> None:
        self._rows, self._ranks, self._size = rows, ranks, size
        self._exchanges: dict[int, Exchange] = {}
        self._known: dict[tuple[int, ...], list[int]] = {}

    def select(self, windows: list[set[int]], taken: set[int], values: list[int], dropped: int) -> list[int]:
        """`values` are those of the `taken` taps in order, less the `dropped` least and some of the greatest."""
        shared = set.intersection(*windows)
        values = self._merged(values, self._sorted(tuple(sorted(shared - taken))))
        # Each tap that is yet to come can raise a value's rank by one.
        first = max(self._ranks[0] - (self._size - len(shared)) - dropped, 0)
        values = values[first : self._ranks[-1] + 1 - dropped]
        if len(windows) == 1:
            return values
        halves = windows[: len(windows) // 2], windows[len(windows) // 2 :]
        return [value for half in halves for value in self.select(half, shared, values, dropped + first)]

    def needed_for(self, results: list[int]) -> dict[int, Exchange]:
        needed, kept = set(results), []
        for low, pair in reversed(self._exchanges.items()):
            if low in needed or low + 1 in needed:
                needed.update(pair)
                kept.append((low, pair))
        return dict(reversed(kept))

    def _sorted(self, taps: tuple[int, ...]) -> list[int]:
        """By halves that are whole rows, since other windows will want the same rows sorted."""
        if len(taps) < 2:
            return list(taps)
        if taps not in self._known:
            lengths = [len(list(row)) for _, row in groupby(taps, self._rows.__getitem__)]
            half = sum(lengths[: len(lengths) // 2]) or len(taps) // 2
            self._known[taps] = self._merged(self._sorted(taps[:half]), self._sorted(taps[half:]))
        return self._known[taps]

    def _merged(self, a: Sequence[int], b: Sequence[int]) -> list[int]:
        """Batcher's odd-even merge, for any lengths."""
        if not (a and b):
            return [*a, *b]
        if len(a) == len(b) == 1:
            return self._exchanged(a[0], b[0])
        even, odd = self._merged(a[::2], b[::2]), self._merged(a[1::2], b[1::2])
        pairs = [value for pair in zip(odd, even[1:], strict=False) for value in self._exchanged(*pair)]
        return [even[0], *pairs, *odd[len(even) - 1 :], *even[len(odd) + 1 :]]

    def _exchanged(self, a: int, b: int) -> list[int]:
        low = len(self._rows) + 2 * len(self._exchanges)
        self._exchanges[low] = a, b
        return [low, low + 1]
