"""From the totals of a line's blocks to the sum that each block starts from.

The carries form levels, as the digits of the block's number do. A result is `high + (low + within the block)`,
nested as the carries themselves were added. So the last result of a block is exactly where the next one
starts, and the sums of values that are not negative never decrease.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import laid_out_like, new_working

_RADIX = 256
_MOST_GROUPS = 2**13  # with more stretches, a GPU has enough to do while each waits for memory


def levels_of(totals: Any) -> list[Any]:
    """For each level, the running sums of the totals of the level below, restarted at every `_RADIX`."""
    levels: list[Any] = []
    while totals.size:
        *others, count = totals.shape
        if count == 1:
            return [*levels, totals]
        levels.append(laid_out_like(new_working, totals, totals.shape, totals.dtype))
        grid = *others, -(-count // _RADIX)
        if hardware.is_gpu() and count >= _RADIX // 4 and math.prod(grid) < _MOST_GROUPS:
            _restarted_sums_in_groups[*grid, 1](totals, levels[-1])
        else:
            _restarted_sums[grid](totals, levels[-1])
        totals = levels[-1][..., _RADIX - 1 :: _RADIX]
    return levels


@az.kernel
def _restarted_sums(totals: Any, level: Any) -> None:
    p, q, stretch = az.index()
    total = zero(level.dtype)
    for k in range(stretch * _RADIX, min(stretch * _RADIX + _RADIX, totals.shape[2])):
        total += totals[p, q, k]
        level[p, q, k] = total


@az.kernel(group=hardware.teams(4, _RADIX))
def _restarted_sums_in_groups(totals: Any, level: Any) -> None:
    """The same sums. One item still adds them up, but the group fetches them all at once."""
    (p, q, stretch, _), item, items = az.group_index(), az.local_index()[3], az.group_shape()[3]
    values, length = az.local_array(_RADIX, level.dtype), totals.shape[2]
    for turn in range(_RADIX // items):
        k = turn * items + item
        values[k] = totals[p, q, min(stretch * _RADIX + k, length - 1)]
    az.barrier()
    if item == 0:
        total = zero(level.dtype)
        for k in range(_RADIX):
            total += values[k]
            values[k] = total
    az.barrier()
    for turn in range(_RADIX // items):
        k = turn * items + item
        if stretch * _RADIX + k < length:
            level[p, q, stretch * _RADIX + k] = values[k]


@az.func
def zero(dtype: Any) -> Any:
    """Adding -0.0 changes nothing, whereas 0.0 + -0.0 loses the sign."""
    return -dtype.type(0)


@az.func
def carries_into(block: Any, levels: Any) -> Any:
    """`block` is (p, q, number). The lowest carry comes first."""
    return tuple(_carry(block, level, depth) for depth, level in enumerate(levels) if level is not None)


def _carry(block: Any, level: Any, depth: Any) -> Any:
    number = block[2] // _RADIX**depth
    return level[block[0], block[1], max(number - 1, 0)] if number % _RADIX else zero(level.dtype)


@az.func
def carried(value: Any, carries: Any) -> Any:
    for each in carries:
        value = each + value
    return value


def must_nest(summed: np.dtype, running: np.dtype) -> bool:
    """Integers are exact, and a narrower result does not show the order of wider additions."""
    return summed == running and running.kind != "i"
