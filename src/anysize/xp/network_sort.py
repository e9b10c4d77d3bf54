"""A bitonic sort of each row. It has no branch on the data, so a CPU takes neighbouring rows in the lanes of a vector.

An *entry* is a key with its index, which breaks ties. The two share a word, unless the key fills one. Entries are
loaded eight at a time, and go through three steps of the network before they are stored again.
"""

from functools import cache
from typing import Any

import anysize.public as az

_EIGHT = tuple(range(8))
# In each step, the entry k of eight meets the entry `k ^ mask`.
_SORTING_MASKS, _MERGING_MASKS = (1, 3, 1, 7, 2, 1), (4, 2, 1)


@cache
def network_sort(most: int) -> Any:
    """For rows of up to `most` keys, a power of two."""

    @az.kernel
    def sort_row(keys: Any, order: Any) -> None:
        row, length, is_wide = az.index(), min(keys.shape[1], most), keys.dtype.itemsize == 8
        words = az.private_array((most, 1 + is_wide), az.uint64 if keys.dtype.itemsize >= 4 else az.uint32)
        for k in range(length):
            words[k] = (keys[row, k], k) if is_wide else keys[row, k] << 16 | k
        # The row is filled up with entries that stay last, so any eight that start past its end can be left out.
        for k in range(length, min(2 * length + 8, most)):
            words[k] = words.dtype.type(-1)
        for first in range(0, length, 8):
            places = tuple(first + k for k in _EIGHT)
            _exchange(words, places, places, _SORTING_MASKS)
        run = 8
        while run < length:
            _merge(words, length, run)
            run *= 2
        for k in range(length):
            order[row, k] = words[k, -1]

    return sort_row


def _merge(words: Any, length: Any, run: Any) -> None:
    """Each pair of sorted runs becomes one. The first step takes the later run backwards."""
    gap, mirror = run // 4, run - 1
    while gap:
        for block in range(0, length - (4 * gap if mirror else 0), 8 * gap):
            for first in range(block, min(block + gap, length)):
                sources = tuple(first + k * gap ^ (mirror if k >= 4 else 0) for k in _EIGHT)
                later = first ^ mirror & gap - 1
                targets = tuple((later if k >= 4 else first) + k * gap for k in _EIGHT)
                _exchange(words, sources, targets, _MERGING_MASKS)
        # The last three steps may repeat one or two, which changes nothing.
        gap, mirror = max(gap // 8, int(gap > 1)), 0


def _exchange(words: Any, sources: Any, targets: Any, masks: Any) -> None:
    last = len(words) - 1
    entries = tuple(tuple(words[k & last]) for k in sources)
    for mask in masks:
        entries = tuple(
            _ordered(entries[min(k, k ^ mask)], entries[max(k, k ^ mask)])[int(k > k ^ mask)] for k in _EIGHT
        )
    for k, entry in zip(targets, entries):  # noqa: B905
        words[k & last] = entry


def _ordered(a: Any, b: Any) -> Any:
    if len(a) == 1:
        return (min(a[0], b[0]),), (max(a[0], b[0]),)
    swaps = (b[0] < a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    return (b if swaps else a), (a if swaps else b)
