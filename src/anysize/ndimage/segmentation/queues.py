"""A binary heap for kernels. It lies in two arrays, whose entries are ordered by `levels`, and then by `words`."""

from typing import Any

import anysize.public as az


@az.func
def is_less(first: Any, second: Any) -> Any:
    """As Python compares tuples, but with no branch, since a processor cannot guess the answer."""
    less = first[-1] < second[-1]
    for a, b in zip(first[-2::-1], second[-2::-1]):  # noqa: B905
        less = (a < b) | ((a == b) & less)
    return less


@az.func
def sift_up(levels: Any, words: Any, hole: Any, level: Any, word: Any) -> None:
    """Put an entry in the hole, or above it. To add one to a heap, give its size as the hole."""
    while hole > 0:
        parent = (hole - 1) >> 1
        if not is_less((level, word), (levels[parent], words[parent])):
            break
        levels[hole], words[hole] = levels[parent], words[parent]
        hole = parent
    levels[hole], words[hole] = level, word


@az.func
def drop_least(levels: Any, words: Any, last: Any) -> None:
    """The hole sinks all the way, which takes one comparison at each level, and the last entry rises from there."""
    hole, child = 0, 1
    while child < last:
        child += int(is_less((levels[child + 1], words[child + 1]), (levels[child], words[child])))
        levels[hole], words[hole] = levels[child], words[child]
        hole, child = child, 2 * child + 1
    sift_up(levels, words, hole, levels[last], words[last])
