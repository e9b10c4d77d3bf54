"""The median of a small window by a sorting network. It has no branches, so a CPU runs it on whole vectors."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import extended
from anysize.ops.filters.windows import shifted

# A larger network takes too long to build.
MOST_WIRES = 81
# For each wire, the wire that it meets, which is itself if it meets none. The lower one keeps the lesser value.
Layer = tuple[int, ...]


@lru_cache(maxsize=64)
def network_kernel(offsets: tuple[tuple[int, ...], ...], mode: str, work: type) -> Any:
    layers, is_float = median_layers(len(offsets)), np.issubdtype(work, np.floating)

    def exchanged(values: Any, wire: int, partner: int) -> Any:
        if wire == partner:
            return values[wire]
        return min(values[wire], values[partner]) if wire < partner else max(values[wire], values[partner])

    @az.kernel
    def median(source: Any, target: Any, cval: Any) -> None:
        position = (*az.index(),)
        values = tuple(
            extended(source, shifted(position, step), mode, "min", work, 1, cval) for step in offsets
        )
        has_nan = False
        for value in values:
            has_nan |= value != value
        for layer in layers:
            values = tuple(exchanged(values, wire, partner) for wire, partner in enumerate(layer))
        middle = values[len(offsets) // 2]
        target[position] = np.nan if is_float and has_nan else middle

    return median


def median_layers(count: int) -> tuple[Layer, ...]:
    """A sorting network, less the comparisons that the middle wire does not depend on."""
    needed, layers = {count // 2}, []
    for pairs in reversed(list(_merge_exchange(count))):
        partners = list(range(count))
        for low, high in pairs:
            if low in needed:
                partners[low] = high
            if high in needed:
                partners[high] = low
        needed |= {partners[wire] for wire in needed}
        layers.append(tuple(partners))
    return tuple(reversed(layers))


def _merge_exchange(count: int) -> Iterator[list[tuple[int, int]]]:
    """Batcher's sort for any count, as layers of pairs that share no wire."""
    powers = [1 << k for k in reversed(range((count - 1).bit_length()))]
    for bit in powers:
        yield [(wire, wire + bit) for wire in range(count - bit) if not wire & bit]
        for distance in (power - bit for power in powers if power > bit):
            yield [(wire, wire + distance) for wire in range(count - distance) if wire & bit]
