"""A binary heap for kernels. It lies in two arrays, of `keys` and of the `cells` that have them."""

from typing import Any

import anysize.public as az


@az.func
def sift_up(keys: Any, cells: Any, hole: Any, key: Any, cell: Any) -> None:
    """Put an entry in the hole, or above it. To add one to a heap, give its size as the hole."""
    while hole > 0:
        parent = (hole - 1) >> 1
        if not key < keys[parent]:
            break
        keys[hole], cells[hole] = keys[parent], cells[parent]
        hole = parent
    keys[hole], cells[hole] = key, cell


@az.func
def drop_least(keys: Any, cells: Any, last: Any) -> None:
    """The hole sinks all the way, which takes no branch that is hard to guess, and the last entry rises from there."""
    hole, child = 0, 1
    while child < last:
        child += int(keys[child + 1] < keys[child])
        keys[hole], cells[hole] = keys[child], cells[child]
        hole, child = child, 2 * child + 1
    sift_up(keys, cells, hole, keys[last], cells[last])
