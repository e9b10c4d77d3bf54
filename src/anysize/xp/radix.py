"""One pass of a radix sort, which orders each row by a digit and keeps the order of equal ones.

Each block counts its digits, and the running sum of those counts says where its elements with each digit go. A block
is put in order in fast memory first, so that it writes whole runs of neighbours.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.opkit import hardware
from anysize.xp.group_sort import (
    GROUP,
    HALF,
    MOST_EACH,
    THREADS,
    can_sort_in_groups,
    sort_by_half,
    sum_before,
    working_arrays,
)

BITS = 8
_DIGITS = 2**BITS
# The blocks of a work item. The first fills half of a CPU's second cache, and the last suits the smallest limits.
_BLOCKS = (2**16, 2**12, 2**8)
_LEAST_BLOCKS = 8
_GROUP_BLOCK = THREADS * MOST_EACH  # the group has a thread for each digit


def mover(digits: az.Array) -> Callable[[az.Array, az.Array], object]:
    """The function that copies an array to another, in the order of these digits."""
    rows, length = digits.shape
    if can_sort_in_groups() and hardware.has_room_for(8 * length):
        block, count, distribute = _GROUP_BLOCK, _count_in_group, _distribute_in_group
    else:
        block = next((n for n in _BLOCKS if _suits(n, rows, length)), _BLOCKS[-1])
        count, distribute = _by_items(block)
    blocks = -(-length // block)
    grid = (rows, blocks, 1)
    counts = az.empty((rows, _DIGITS, blocks), np.int32 if length < 2**31 else np.int64)
    count[grid](digits, counts)
    starts = ops.cumsum(counts.reshape(rows, -1), 1, counts.dtype, exclusive=True).reshape(counts.shape)
    return lambda source, target: distribute[grid](digits, counts, starts, source, target)


def _suits(block: int, rows: int, length: int) -> bool:
    is_filled = 16 * length > block and rows * length >= _LEAST_BLOCKS * block
    fits = hardware.has_room_for(32 * block) and 16 * block <= hardware.private_bytes()
    return is_filled and fits and not hardware.is_gpu()


@cache
def _by_items(block: int) -> tuple[Any, Any]:
    @az.kernel
    def count(digits: Any, counts: Any) -> None:
        row, number, _ = az.index()
        own = az.private_array(_DIGITS, az.int32)
        for k in range(number * block, min(number * block + block, digits.shape[1])):
            own[digits[row, k]] += 1
        for digit in range(_DIGITS):
            counts[row, digit, number] = own[digit]

    @az.kernel(disjoint=["target"])
    def distribute(digits: Any, counts: Any, starts: Any, source: Any, target: Any) -> None:
        row, number, _ = az.index()
        places, held, done = az.private_array(_DIGITS, az.int32), az.private_array(block, source.dtype), 0
        for digit in range(_DIGITS):
            places[digit] = done
            done += counts[row, digit, number]
        for k in range(number * block, min(number * block + block, digits.shape[1])):
            digit = digits[row, k]
            place = places[digit]
            held[place & block - 1] = source[row, k]
            places[digit] = place + 1
        for digit in range(_DIGITS):
            # The clamps change nothing, but prove every index, so that the run is copied in vectors.
            size, start = counts[row, digit, number], max(starts[row, digit, number], 0)
            first = max(places[digit] - size, 0)
            for k in range(min(size, block - first, target.shape[1] - start)):
                target[row, start + k] = held[first + k]

    return count, distribute


@az.kernel(group=GROUP)
def _count_in_group(digits: Any, counts: Any) -> None:
    (row, number, _), thread = az.group_index(), az.local_index()[2]
    own = az.local_array(_DIGITS, az.int32)
    own[thread] = 0
    az.barrier()
    for turn in range(MOST_EACH):
        k = number * _GROUP_BLOCK + turn * _DIGITS + thread
        if k < digits.shape[1]:
            az.atomic_add(own, digits[row, k], 1)
    az.barrier()
    counts[row, thread, number] = own[thread]


@az.kernel(group=GROUP, disjoint=["target"])
def _distribute_in_group(digits: Any, counts: Any, starts: Any, source: Any, target: Any) -> None:
    (row, number, _), thread = az.group_index(), az.local_index()[2]
    first, last = number * _GROUP_BLOCK, digits.shape[1] - 1
    # Each has an element's digit above its place in the block. Those past the end get the last digit, and stay last.
    items = az.local_array(_GROUP_BLOCK, az.int32)
    for turn in range(MOST_EACH):
        k = turn * _DIGITS + thread
        digit = digits[row, min(first + k, last)]
        items[k] = (az.int32(digit) if first + k <= last else _DIGITS - 1) << 16 | az.int32(k)
    memory = working_arrays()
    for half in range(2):
        sort_by_half(items, memory, 16 + half * HALF, MOST_EACH)
    shifts = az.local_array(_DIGITS, starts.dtype)
    shifts[thread] = starts[row, thread, number] - sum_before(
        az.int32(counts[row, thread, number]), memory[1]
    )
    az.barrier()
    for turn in range(MOST_EACH):
        k = turn * _DIGITS + thread
        item = items[k]
        value = source[row, min(first + (item & 0xFFF), last)]
        if first + k <= last:
            target[row, min(max(shifts[item >> 16 & _DIGITS - 1] + k, 0), last)] = value
