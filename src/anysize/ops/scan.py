"""Cumulative sums: each block is summed, the sums are scanned, and each block is scanned from its carry."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import laid_out_like, may_overlap, new_result, new_working
from anysize.opkit.assignment import fill
from anysize.opkit.batches import batches, blocks
from anysize.opkit.marks import check_can_mark, filled, marked, missing_mask
from anysize.opkit.missing import PLAIN, Incomplete, mapped, marking_of, values_of, with_values
from anysize.opkit.numpy_arguments import (
    checked_out,
    deliver,
    flattened,
    kernel_dtype,
    operand,
    summed_dtype,
    viewable,
)
from anysize.ops import group_scan, item_scan
from anysize.ops.carries import levels_of


def cumsum(
    a: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, exclusive: bool = False
) -> Any:
    """`numpy.cumsum`. With `exclusive`, each sum stops before its own element, so the first is 0."""
    if isinstance(axis, bool):
        raise TypeError("an integer is required for the axis")
    array = viewable(a)
    array = mapped(array, flattened) if axis is None or not array.ndim else array
    axis = normalize_axis_index(0 if axis is None else axis, array.ndim)
    summed = summed_dtype(array, dtype, values_of(out))
    if not (isinstance(array, Incomplete) or isinstance(out, Incomplete)):
        return _sums(array, axis, summed, out, exclusive)
    checked_out(values_of(out), array.shape)
    check_can_mark(out, array)
    values, missing, target = values_of(array), None, values_of(out)
    if marking_of(array) is not PLAIN:
        missing = missing_mask(array)
        values = filled(with_values(array, operand(values, summed)), kernel_dtype(summed).type(0))
        target = values if out is None and values.dtype == summed else target
    return marked(_sums(values, axis, summed, target, exclusive), missing, array, out)


def _sums(array: Any, axis: int, summed: np.dtype, out: Any, exclusive: bool) -> Any:
    held, target = kernel_dtype(summed), checked_out(out, array.shape)
    values = operand(array, summed)
    is_direct = (
        target is not None and target.dtype == held and not _would_overwrite(target, values, exclusive)
    )
    result = target if is_direct else laid_out_like(new_result, values, values.shape, held)
    lines, sums = (
        each if axis == each.ndim - 1 else np.moveaxis(each, axis, -1) for each in (values, result)
    )
    if exclusive:
        fill(sums[..., :1], 0)
        lines, sums = lines[..., :-1], sums[..., 1:]
    if lines.size:
        for batch in batches((lines, sums), lines.ndim - 1, rank=2):
            _scan(*batch)
    return out if is_direct else deliver(result, summed, out)


def _would_overwrite(out: Any, values: Any, exclusive: bool) -> bool:
    """Whether one launch could store over values that a later one reads."""
    return may_overlap(out, values) and (exclusive or out is not values)


def _scan(lines: Any, sums: Any) -> None:
    method = group_scan if _suits_groups(lines, sums.dtype) else item_scan
    running, (*others, length) = _running_dtype(sums.dtype), lines.shape
    count = (length - 1) // method.BLOCK
    totals = laid_out_like(new_working, lines, (*others, count), running)
    for _, (source,) in blocks((lines[..., : count * method.BLOCK],), method.BLOCK):
        method.total_kernel(sums.dtype, running)[totals.shape + method.GRID_END](source, totals)
    levels, scan = levels_of(totals), method.scan_kernel(sums.dtype, running)
    for first, (source, target) in blocks((lines, sums), method.BLOCK):
        scan[source.shape[:-1] + method.GRID_END](source, target, first, *levels)


def _suits_groups(lines: Any, summed: np.dtype) -> bool:
    """Where lines lie side by side, a GPU's items read neighbours as it is."""
    steps = [abs(stride) for stride, length in zip(lines.strides, lines.shape, strict=True) if length > 1]
    is_long = lines.shape[-1] > item_scan.BLOCK
    return hardware.is_gpu() and is_long and steps[-1] == min(steps) and summed.itemsize <= 8


def _running_dtype(dtype: np.dtype) -> np.dtype:
    if dtype.kind in "biu":
        return np.dtype(np.int64)  # the store wraps, as each addition in a narrower type would have
    return np.promote_types(dtype, np.float64) if az.device().fp64 else dtype
