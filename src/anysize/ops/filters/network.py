"""Medians by Batcher's sorting network. No branch depends on the data, so a CPU runs it on whole vectors.

Missing elements become the greatest and the least value by turns, which leaves the median of the others in the middle.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.filters.access import Access, is_valid, store
from anysize.ops.filters.passes import extended, neutral
from anysize.ops.filters.windows import over_window, shifted

# A larger network takes too long to build as straight code.
MOST_UNROLLED = 15
# The size of a private array is compiled in. With so few, most windows share a program.
CAPACITIES = (128, 1024)
Pair = tuple[int, int]  # of wires: the first takes the lesser of their values, and the second the greater


@az.func
def _first_filler(count: Any, work: Any) -> Any:
    """Of two middle values the greater is the median, so an odd window's first gap is filled from above."""
    return neutral("min", work) if count % 2 else neutral("max", work)


@az.func
def _sample(source: Any, position: Any, mode: str, work: Any, cval: Any, filler: Any) -> Any:
    """The value for a wire, whether it is valid, and the filler for the next gap."""
    value = extended(source, position, mode, "min", work, 1, cval)
    if source[2].is_plain:
        return value, True, filler
    if np.issubdtype(work, np.integer):
        other = filler ^ neutral("min", work) ^ neutral("max", work)
    else:
        other = -filler if np.issubdtype(work, np.floating) else not filler
    counts = is_valid(source, position, mode)
    return value if counts else filler, counts, filler if counts else other


@lru_cache(maxsize=64)
def unrolled_kernel(offsets: tuple[tuple[int, ...], ...], mode: str, work: type, access: Access) -> Any:
    pairs, is_float = median_pairs(len(offsets)), np.issubdtype(work, np.floating)
    has_centre = any(not any(step) for step in offsets)

    @az.kernel
    def median(values: Any, mask: Any, original: Any, results: Any, shown: Any, cval: Any) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        position, wires = (*az.index(),), az.private_array(len(offsets), work)
        has_nan, has_any, filler = False, has_centre, _first_filler(len(offsets), work)
        for wire, step in enumerate(offsets):
            value, counts, filler = _sample(source, shifted(position, step), mode, work, cval, filler)
            wires[wire] = value
            has_nan, has_any = has_nan | (value != value), has_any | counts
        for low, high in pairs:
            _exchange(wires, low, high)
        middle = np.nan if is_float and has_nan else wires[len(offsets) // 2]
        store(target, position, middle, middle, has_any)

    return median


@lru_cache(maxsize=128)
def looping_kernel(rank: int, mode: str, work: type, capacity: int, access: Access) -> Any:
    is_float = np.issubdtype(work, np.floating)

    def keep(state: Any, index: Any, context: Any) -> Any:
        (wire, has_nan, has_any, filler), (source, footprint, corner, cval, wires) = state, context
        value, counts, following = _sample(source, shifted(corner, index), mode, work, cval, filler)
        # What lies outside the footprint is overwritten by the next value, or left past the last.
        wires[wire % capacity], is_in = value, footprint[index]
        has_nan |= is_in & (value != value)
        return wire + is_in, has_nan, has_any | (is_in & counts), following if is_in else filler

    gather = over_window(keep, rank)

    @az.kernel
    def median(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        footprint: Any,
        cval: Any,
        count: int,
        levels: int,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position, wires = (*az.index(),), az.private_array(capacity, work)
        context = source, footprint, shifted(position, (a, b, c, d, e)), cval, wires
        _, has_nan, has_any, _ = gather((0, False, False, _first_filler(count, work)), footprint, context)
        for level in range(levels):  # the loops of `_merge_exchange`
            bit = 1 << levels - 1 - level
            for turn in range(level + 1):
                distance = (1 << levels - turn) - bit if turn else bit
                for run in range(((count - distance) >> levels - level) + 1):
                    first = (2 * run + (turn > 0)) * bit
                    for wire in range(first, min(first + bit, count - distance)):
                        _exchange(wires, wire % capacity, (wire + distance) % capacity)
        middle = np.nan if is_float and has_nan else wires[count // 2]
        store(target, position, middle, middle, has_any)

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
