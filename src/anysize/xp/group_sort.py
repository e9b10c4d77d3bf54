"""Sorting in a GPU's local memory, by half a byte at a time, since every thread needs a counter for each value."""

from typing import Any

import anysize.public as az
from anysize.opkit import hardware

THREADS = 256
GROUP = (1, 1, THREADS)
HALF = 4
# A thread takes an odd count of neighbours, so that it keeps to its own bank.
MOST_EACH = 15
_SIDE = 2**HALF
_LOCAL_BYTES = 28 * 2**10


def can_sort_in_groups() -> bool:
    return hardware.is_gpu() and az.device().max_group >= THREADS and hardware.local_bytes() >= _LOCAL_BYTES


def working_arrays() -> Any:
    return az.local_array(THREADS * (_SIDE + 1), az.uint16), az.local_array(THREADS + _SIDE, az.int32)


def sort_by_half(items: Any, memory: Any, shift: Any, each: Any) -> None:
    """By the bits from `shift`, keeping the order of equal ones. Each thread takes `each` of the items.

    The counters are in the order of the result: by value, and then by thread. Their rows have a gap.
    """
    (counters, sums), thread = memory, az.local_index()[2]
    column, own_row = thread + thread // _SIDE, thread * (_SIDE + 1)
    for k in range(_SIDE):
        counters[own_row + k] = 0
    az.barrier()
    own, ranks = az.private_array(each, az.int32), az.private_array(each, az.int32)
    for k in range(each):
        own[k] = items[thread * each + k]
        counter = (own[k] >> shift & _SIDE - 1) * (THREADS + _SIDE) + column
        ranks[k] = counters[counter]
        counters[counter] = ranks[k] + 1
    az.barrier()
    before = sum_before(sum(az.int32(counters[own_row + k]) for k in range(_SIDE)), sums)
    for k in range(_SIDE):
        counters[own_row + k], before = before, before + counters[own_row + k]
    az.barrier()
    for k in range(each):
        counter = (own[k] >> shift & _SIDE - 1) * (THREADS + _SIDE) + column
        items[min(max(counters[counter] + ranks[k], 0), len(items) - 1)] = own[k]
    az.barrier()


def sum_before(value: Any, sums: Any) -> Any:
    """Of the values of the earlier threads. They are added in rows, and then the rows' totals are."""
    thread = az.local_index()[2]
    own_row, column = thread // _SIDE, thread % _SIDE
    sums[thread] = value
    az.barrier()
    before = sum(sums[own_row * _SIDE + k] * az.int32(k < column) for k in range(_SIDE))
    if column == _SIDE - 1:
        sums[THREADS + own_row] = before + value
    az.barrier()
    return az.int32(before + sum(sums[THREADS + k] * az.int32(k < own_row) for k in range(_SIDE)))
