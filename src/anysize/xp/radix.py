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

BITS = 8
_DIGITS = 2**BITS
# The blocks of a work item. The first fills half of a CPU's second cache, and the last suits the smallest limits.
_BLOCKS = (2**16, 2**12, 2**8)
_LEAST_BLOCKS = 8
# A GPU's group has a thread for each digit, which takes an odd count of elements so that it keeps to its own bank.
_EACH = 15
_GROUP_BLOCK = _DIGITS * _EACH
# It sorts by half a digit at a time, since every thread needs a counter for each of the values.
_HALF = BITS // 2
_SIDE = 2**_HALF
_LOCAL_BYTES = 28 * 2**10


def mover(digits: az.Array) -> Callable[[az.Array, az.Array], object]:
    """The function that copies an array to another, in the order of these digits."""
    (rows, length), device = digits.shape, az.device()
    fits_groups = hardware.is_gpu() and device.max_group >= _DIGITS and hardware.local_bytes() >= _LOCAL_BYTES
    if fits_groups and length > _DIGITS and hardware.has_room_for(8 * length):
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


@az.kernel(group=(1, 1, _DIGITS))
def _count_in_group(digits: Any, counts: Any) -> None:
    (row, number, _), thread = az.group_index(), az.local_index()[2]
    own = az.local_array(_DIGITS, az.int32)
    own[thread] = 0
    az.barrier()
    for turn in range(_EACH):
        k = number * _GROUP_BLOCK + turn * _DIGITS + thread
        if k < digits.shape[1]:
            az.atomic_add(own, digits[row, k], 1)
    az.barrier()
    counts[row, thread, number] = own[thread]


@az.kernel(group=(1, 1, _DIGITS), disjoint=["target"])
def _distribute_in_group(digits: Any, counts: Any, starts: Any, source: Any, target: Any) -> None:
    (row, number, _), thread = az.group_index(), az.local_index()[2]
    first, last = number * _GROUP_BLOCK, digits.shape[1] - 1
    # Each has an element's digit above its place in the block. Those past the end get the last digit, and stay last.
    items = az.local_array(_GROUP_BLOCK, az.int32)
    for turn in range(_EACH):
        k = turn * _DIGITS + thread
        digit = digits[row, min(first + k, last)]
        items[k] = (az.int32(digit) if first + k <= last else _DIGITS - 1) << 16 | az.int32(k)
    counters, sums = (
        az.local_array(_DIGITS * (_SIDE + 1), az.uint16),
        az.local_array(_DIGITS + _SIDE, az.int32),
    )
    for half in range(2):
        _sort_by_half(items, counters, sums, 16 + half * _HALF)
    shifts = az.local_array(_DIGITS, starts.dtype)
    shifts[thread] = starts[row, thread, number] - _sum_before(az.int32(counts[row, thread, number]), sums)
    az.barrier()
    for turn in range(_EACH):
        k = turn * _DIGITS + thread
        item = items[k]
        value = source[row, min(first + (item & 0xFFF), last)]
        if first + k <= last:
            target[row, min(max(shifts[item >> 16 & _DIGITS - 1] + k, 0), last)] = value


def _sort_by_half(items: Any, counters: Any, sums: Any, shift: Any) -> None:
    """The counters are in the order of the result: by value, and then by thread. Their rows have a gap."""
    thread = az.local_index()[2]
    column, own_row = thread + thread // _SIDE, thread * (_SIDE + 1)
    for k in range(_SIDE):
        counters[own_row + k] = 0
    az.barrier()
    own, ranks = az.private_array(_EACH, az.int32), az.private_array(_EACH, az.int32)
    for k in range(_EACH):
        own[k] = items[thread * _EACH + k]
        counter = (own[k] >> shift & _SIDE - 1) * (_DIGITS + _SIDE) + column
        ranks[k] = counters[counter]
        counters[counter] = ranks[k] + 1
    az.barrier()
    before = _sum_before(sum(az.int32(counters[own_row + k]) for k in range(_SIDE)), sums)
    for k in range(_SIDE):
        counters[own_row + k], before = before, before + counters[own_row + k]
    az.barrier()
    for k in range(_EACH):
        counter = (own[k] >> shift & _SIDE - 1) * (_DIGITS + _SIDE) + column
        items[min(max(counters[counter] + ranks[k], 0), _GROUP_BLOCK - 1)] = own[k]
    az.barrier()


def _sum_before(value: Any, sums: Any) -> Any:
    """Of the values of the earlier threads. They are added in rows, and then the rows' totals are."""
    thread = az.local_index()[2]
    own_row, column = thread // _SIDE, thread % _SIDE
    sums[thread] = value
    az.barrier()
    before = sum(sums[own_row * _SIDE + k] * az.int32(k < column) for k in range(_SIDE))
    if column == _SIDE - 1:
        sums[_DIGITS + own_row] = before + value
    az.barrier()
    return az.int32(before + sum(sums[_DIGITS + k] * az.int32(k < own_row) for k in range(_SIDE)))
