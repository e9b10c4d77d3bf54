"""Cumulative sums: each block is summed, the sums are scanned, and each block is scanned from its carry.

The carries form levels, as the digits of the block's number do. A result is `high + (low + within the block)`,
nested as the carries themselves were added. So the last result of a block is exactly where the next one
starts, and the sums of values that are not negative never decrease.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize as az
from anysize.ops.batches import batches, blocks
from anysize.ops.numpy_arguments import check_out, deliver, kernel_dtype, operand, plain_array, summed_dtype

# It is the same under any limits, since it decides the order of the additions.
_BLOCK = 256
# The running sum waits for one addition in this many.
_GROUP = 4


def cumsum(
    a: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, exclusive: bool = False
) -> np.ndarray:
    """`numpy.cumsum`. With `exclusive`, each sum stops before its own element, so the first is 0."""
    array = plain_array(a)
    array = array.reshape(-1) if axis is None else np.atleast_1d(array)
    axis = normalize_axis_index(_not_bool(0 if axis is None else axis), array.ndim)
    summed = summed_dtype(array, dtype, out)
    held = kernel_dtype(summed)
    check_out(out, array.shape)
    values = operand(array, summed)
    is_direct = out is not None and out.dtype == held and not _would_overwrite(out, values, exclusive)
    result = out if is_direct else np.empty_like(values, held)
    lines, sums = np.moveaxis(values, axis, -1), np.moveaxis(np.asarray(result), axis, -1)
    if exclusive:
        sums[..., :1] = 0
        lines, sums = lines[..., :-1], sums[..., 1:]
    if lines.size:
        for batch in batches((lines, sums), lines.ndim - 1, rank=2):
            _scan(*batch)
    return deliver(result, summed, out)


def _not_bool(axis: int) -> int:
    if isinstance(axis, bool):
        raise TypeError("an integer is required for the axis")
    return axis


def _would_overwrite(out: np.ndarray, values: np.ndarray, exclusive: bool) -> bool:
    """Whether one launch could store over values that a later one reads."""
    is_in_place = out.__array_interface__ == values.__array_interface__ and not exclusive
    return np.may_share_memory(out, values) and not is_in_place


def _scan(lines: np.ndarray, sums: np.ndarray) -> None:
    running = _running_dtype(sums.dtype)
    carries = _carries(lines, sums.dtype, running)
    kernel = _scan_kernel(sums.dtype, running, _GROUP)
    for numbers, (source, target) in blocks((lines, sums), _BLOCK):
        kernel[source.shape[:-1]](source, target, numbers.start if carries else 0, *carries)


def _running_dtype(dtype: np.dtype) -> np.dtype:
    if dtype.kind in "biu":
        return np.dtype(np.int64)  # the store wraps, as each addition in a narrower type would have
    return np.promote_types(dtype, np.float64) if az.device().fp64 else dtype


def _carries(lines: np.ndarray, summed: np.dtype, running: np.dtype) -> list[np.ndarray]:
    """For each level, the running sums of the totals of the level below, restarted at every block."""
    count = (lines.shape[-1] - 1) // _BLOCK
    totals = np.empty_like(lines, running, shape=(*lines.shape[:-1], count))
    for _, (source,) in blocks((lines[..., : count * _BLOCK],), _BLOCK):
        _total_kernel(summed, running)[totals.shape](source, totals)
    levels = []
    while totals.size:
        level = np.empty_like(totals)
        for _, (source, target) in blocks((totals, level), _BLOCK):
            _scan_kernel(running, running, 1)[source.shape[:-1]](source, target, 0)
        levels.append(level)
        totals = level[..., _BLOCK - 1 :: _BLOCK]
    return levels


def _zero(running: np.dtype) -> Any:
    """Adding -0.0 changes nothing, whereas 0.0 + -0.0 loses the sign."""
    return -np.zeros((), running)


def _prefixes(values: Any) -> Any:
    sums = values[:1]
    for value in values[1:]:
        sums = (*sums, sums[-1] + value)
    return sums


@cache
def _total_kernel(summed: np.dtype, held: np.dtype) -> Any:
    element, running, zero = summed.type, held.type, _zero(held)

    @az.kernel
    def block_totals(source: Any, totals: Any) -> None:
        block = source[az.index()]
        total = zero
        for step in range(_BLOCK // _GROUP):
            total += _prefixes(tuple(running(element(block[step * _GROUP + k])) for k in range(_GROUP)))[-1]
        totals[az.index()] = total

    return block_totals


@cache
def _scan_kernel(summed: np.dtype, held: np.dtype, group: int) -> Any:
    element, running, zero = summed.type, held.type, _zero(held)
    # Integers are exact, and a narrower result does not show the order of wider additions.
    nests = summed == held and held.kind != "i"

    def carry(level: Any, depth: Any, first: Any) -> Any:
        p, q, block = az.index()
        number = (first + block) // _BLOCK**depth
        return level[p, q, max(number - 1, 0)] if number % _BLOCK else zero

    def carried(value: Any, carries: Any) -> Any:
        for each in carries:
            value = each + value
        return value

    @az.kernel
    def scan_blocks(
        source: Any,
        target: Any,
        first: int,
        level0: Any = None,
        level1: Any = None,
        level2: Any = None,
        level3: Any = None,
        level4: Any = None,
    ) -> None:
        block, sums = source[az.index()], target[az.index()]
        levels = (level0, level1, level2, level3, level4)
        carries = tuple(carry(level, depth, first) for depth, level in enumerate(levels) if level is not None)
        outer = carries if nests else ()
        total = zero if nests else carried(zero, carries)
        whole = len(block) // group
        for step in range(whole):
            prefixes = _prefixes(tuple(running(element(block[step * group + k])) for k in range(group)))
            for k in range(group):
                sums[step * group + k] = element(carried(total + prefixes[k], outer))
            total += prefixes[-1]
        prefix = zero
        for k in range(whole * group, len(block)):
            prefix += running(element(block[k]))
            sums[k] = element(carried(total + prefix, outer))

    return scan_blocks
