"""A binary heap of integers for kernels, which lies at the start of an array."""

from typing import Any

import anysize.public as az


@az.func
def push(heap: Any, size: Any, entry: Any) -> Any:
    """Gives the new size. A full heap stays as it is."""
    if not 0 <= size < len(heap):
        return size
    _sift_up(heap, size, entry)
    return size + 1


@az.func
def drop_least(heap: Any, last: Any) -> None:
    """The hole sinks all the way, which takes no branch that is hard to guess, and the last entry rises from there."""
    hole, child = 0, 1
    while 0 <= child < min(last, len(heap) - 1):
        left, right = heap[child], heap[child + 1]
        heap[hole], hole = min(left, right), child + int(right < left)
        child = 2 * hole + 1
    _sift_up(heap, hole, heap[last])


def _sift_up(heap: Any, hole: Any, entry: Any) -> None:
    while hole > 0 and entry < heap[(hole - 1) >> 1]:
        heap[hole], hole = heap[(hole - 1) >> 1], (hole - 1) >> 1
    heap[hole] = entry
