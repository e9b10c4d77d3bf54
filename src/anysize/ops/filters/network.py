"""Medians by Batcher's sorting network. No branch depends on the data, so a CPU runs it on whole vectors."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.filters.passes import extended
from anysize.ops.filters.windows import over_window, shifted

# A larger network takes too long to build as straight code.
MOST_UNROLLED = 15
# The size of a private array is compiled in. With so few, most windows share a program.
CAPACITIES = (128, 1024)
Pair = tuple[int, int]  # of wires: the first takes the lesser of their values, and the second the greater


@lru_cache(maxsize=64)
def unrolled_kernel(offsets: tuple[tuple[int, ...], ...], mode: str, work: type) -> Any:
    pairs, is_float = median_pairs(len(offsets)), np.issubdtype(work, np.floating)

    @az.kernel
    def median(source: Any, target: Any, cval: Any) -> None:
        position = (*az.index(),)
        values, has_nan = az.private_array(len(offsets), work), False
        for wire, step in enumerate(offsets):
            values[wire] = value = extended(source, shifted(position, step), mode, "min", work, 1, cval)
            has_nan |= value != value
        for low, high in pairs:
            _exchange(values, low, high)
        middle = values[len(offsets) // 2]
        target[position] = np.nan if is_float and has_nan else middle

    return median


@lru_cache(maxsize=128)
def looping_kernel(rank: int, mode: str, work: type, capacity: int) -> Any:
    is_float = np.issubdtype(work, np.floating)

    def keep(state: Any, index: Any, context: Any) -> Any:
        (wire, has_nan), (source, mask, corner, cval, values) = state, context
        value = extended(source, shifted(corner, index), mode, "min", work, 1, cval)
        # What lies outside the footprint is overwritten by the next value, or left past the last.
        values[wire % capacity] = value
        return wire + mask[index], has_nan | (mask[index] & (value != value))

    gather = over_window(keep, rank)

    @az.kernel
    def median(
        source: Any,
        target: Any,
        mask: Any,
        cval: Any,
        count: int,
        levels: int,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        position, values = (*az.index(),), az.private_array(capacity, work)
        _, has_nan = gather(
            (0, False), mask, (source, mask, shifted(position, (a, b, c, d, e)), cval, values)
        )
        for level in range(levels):  # the loops of `_merge_exchange`
            bit = 1 << levels - 1 - level
            for turn in range(level + 1):
                distance = (1 << levels - turn) - bit if turn else bit
                for run in range(((count - distance) >> levels - level) + 1):
                    first = (2 * run + (turn > 0)) * bit
                    for wire in range(first, min(first + bit, count - distance)):
                        _exchange(values, wire % capacity, (wire + distance) % capacity)
        target[position] = np.nan if is_float and has_nan else values[count // 2]

    return median


@az.func
def _exchange(values: Any, low: Any, high: Any) -> None:
    first, second = values[low], values[high]
    values[low], values[high] = min(first, second), max(first, second)


def median_pairs(count: int) -> tuple[Pair, ...]:
    """A sorting network, less the comparisons that the middle wire does not depend on."""
    needed, kept = {count // 2}, []
    for pair in reversed(list(_merge_exchange(count))):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return tuple(reversed(kept))


def _merge_exchange(count: int) -> Iterator[Pair]:
    """Batcher's sort, for any count."""
    powers = [1 << k for k in reversed(range((count - 1).bit_length()))]
    for bit in powers:
        yield from ((wire, wire + bit) for wire in range(count - bit) if not wire & bit)
        for distance in (power - bit for power in powers if power > bit):
            yield from ((wire, wire + distance) for wire in range(count - distance) if wire & bit)
