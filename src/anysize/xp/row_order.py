"""The order of each row of keys, where one work item or one group can take a whole row."""

from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import read_once
from anysize.xp.group_sort import (
    GROUP,
    HALF,
    MOST_EACH,
    THREADS,
    can_sort_in_groups,
    sort_by_half,
    working_arrays,
)
from anysize.xp.network_sort import network_sort

# In a row that is no longer, it is quicker for each element to count those that go before it.
_MOST_COUNTED = 96
_PRIVATE_LENGTHS = (2**10, 2**15)
# A CPU takes neighbouring rows through a network together, in the lanes of its vectors.
_NETWORK_LENGTHS, _LEAST_NETWORK_ROWS = (2**7, 2**9, 2**12), 16


def order_of_rows(keys: az.Array) -> az.Array | None:
    """The keys are unsigned integers, and equal ones keep their order. None if the rows are too long."""
    (rows, length), grid = keys.shape, keys.shape
    if _suits_network(keys):
        kernel, grid = network_sort(next(n for n in _NETWORK_LENGTHS if n >= length)), (rows,)
        keys = read_once(keys)
    elif length <= _MOST_COUNTED:
        kernel = _by_counting
    elif not hardware.has_room_for(16 * length):
        return None
    elif can_sort_in_groups() and length <= MOST_EACH * THREADS:
        kernel, grid = _in_group(next(n for n in (1, 5, MOST_EACH) if n * THREADS >= length)), (rows, 1, 1)
    elif not hardware.is_gpu() and length <= min(_PRIVATE_LENGTHS[-1], hardware.private_bytes() // 32):
        kernel, grid = _in_item(next(n for n in _PRIVATE_LENGTHS if n >= length)), (rows,)
        keys = read_once(keys)
    else:
        return None
    kernel[grid](keys, order := az.empty(keys.shape, np.uint16))
    return order


def _suits_network(keys: az.Array) -> bool:
    """Narrow keys take a radix sort only a pass or two, which is quicker for long rows."""
    rows, length = keys.shape
    longest = min(_NETWORK_LENGTHS[-1 if keys.itemsize >= 4 else -2], hardware.private_bytes() // 128)
    is_filled = rows >= _LEAST_NETWORK_ROWS and _LEAST_NETWORK_ROWS < length <= longest
    return is_filled and hardware.has_room_for(128 * length) and not hardware.is_gpu()


@az.kernel(disjoint=["order"])
def _by_counting(keys: Any, order: Any) -> None:
    row, own = az.index()
    key = keys[row, own]
    place = sum(int((keys[row, k] < key) | ((keys[row, k] == key) & (k < own))) for k in range(keys.shape[1]))
    order[row, min(place, keys.shape[1] - 1)] = own


@cache
def _in_item(most: int) -> Any:
    @az.kernel(group=1)
    def sort_row(keys: Any, order: Any) -> None:
        """A radix sort of the indices, from one half of `indices` to the other and back."""
        row, length = az.group_index(), min(keys.shape[1], most)
        held, indices = az.private_array(most, keys.dtype), az.private_array((2, most), az.uint16)
        places, differing, side = az.private_array(256, az.int32), keys.dtype.type(0), 0
        for k in range(length):
            held[k], indices[0, k] = keys[row, k], k
        for k in range(length):
            differing |= held[k] ^ held[0]
        for shift in range(0, 8 * keys.dtype.itemsize, 8):
            if differing >> shift & 255 == 0:
                continue
            for digit in range(256):
                places[digit] = 0
            for k in range(length):
                places[held[k] >> shift & 255] += 1
            done = 0
            for digit in range(256):
                places[digit], done = done, done + places[digit]
            for k in range(length):
                index = indices[side & 1, k]
                digit = int(held[index & most - 1] >> shift & 255)
                place = places[digit]
                indices[~side & 1, place & most - 1], places[digit] = index, place + 1
            side ^= 1
        for k in range(length):
            order[row, k] = indices[side & 1, k]

    return sort_row


@cache
def _in_group(each: int) -> Any:
    @az.kernel(group=GROUP)
    def sort_row(keys: Any, order: Any) -> None:
        row, thread, last = az.group_index()[0], az.local_index()[2], keys.shape[1] - 1
        # Each has a part of an element's key above its index. Those past the end have the greatest, and stay last.
        items, memory = az.local_array(each * THREADS, az.int32), working_arrays()
        for turn in range(each):
            items[turn * THREADS + thread] = turn * THREADS + thread
        for shift in range(0, 8 * keys.dtype.itemsize, 8):
            for turn in range(each):
                index = items[turn * THREADS + thread] & 0xFFFF
                digit = az.int32(keys[row, min(index, last)] >> shift & 255)
                items[turn * THREADS + thread] = (digit if index <= last else 255) << 16 | index
            for half in range(2):
                sort_by_half(items, memory, 16 + half * HALF, each)
        for turn in range(each):
            if turn * THREADS + thread <= last:
                order[row, turn * THREADS + thread] = items[turn * THREADS + thread] & 0xFFFF

    return sort_row
