"""Cumulative sums: each block is summed, the sums are scanned, and each block is scanned from its carry."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.opkit import SAME_AXES, hardware, op
from anysize.opkit.arrays import laid_out_like, may_overlap, new_result, new_working, read_once
from anysize.opkit.assignment import converted, fill, flattened, kernel_dtype, operand
from anysize.opkit.batches import batches, blocks
from anysize.opkit.marks import check_can_mark, filled, marked, missing_mask, store_result
from anysize.opkit.missing import PLAIN, Incomplete, mapped, marking_of, values_of, with_values
from anysize.opkit.numpy_arguments import checked_out, summed_dtype, viewable
from anysize.ops import group_scan, item_scan
from anysize.ops.carries import levels_of


@op("a", result=SAME_AXES, missing="handled")
def cumsum(
    a: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, exclusive: bool = False
) -> Any:
    """Take the running sums along an axis, as `numpy.cumsum` does.

    A missing element adds nothing, and its own sum is missing.

    Parameters
    ----------
    a : array
        An array of any kind, size and number of axes.
    axis : int or str, optional
        The axis to add along, by number or by name. By default the array is flattened.
    dtype : dtype, optional
        The type in which to add. As in NumPy, small integers are widened by default.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`. It may be `a`.
    exclusive : bool
        Whether each sum stops before its own element, so that the first is 0.

    Returns
    -------
    array
        `out` if it is given, and otherwise a new array.

    Examples
    --------
    >>> ops.cumsum(np.array([3, 1, 4]), exclusive=True)
    array([0, 3, 4])
    """
    if isinstance(axis, bool):
        raise TypeError("an integer is required for the axis")
    array = read_once(viewable(a))
    like = values_of(array)
    array = mapped(array, flattened) if axis is None or not array.ndim else array
    axis = normalize_axis_index(0 if axis is None else axis, array.ndim)
    summed = summed_dtype(array, dtype, values_of(out))
    held, target = kernel_dtype(summed), checked_out(values_of(out), array.shape)
    check_can_mark(out, array)
    values, missing = operand(values_of(array), summed), None
    if marking_of(array) is not PLAIN:
        missing, values = missing_mask(array), filled(with_values(array, values), held.type(0))
    if target is not None and target.dtype == held and not _would_overwrite(target, values, exclusive):
        sums = target
    else:
        allocate = new_result if out is None and held == summed else new_working
        sums = laid_out_like(lambda _, *rest: allocate(like, *rest), values, values.shape, held)
    _sums(values, axis, sums, exclusive)
    if out is None:
        sums = sums if held == summed else converted(sums, summed)
        return marked(sums, missing, array, None) if isinstance(array, Incomplete) else sums
    if sums is not target:
        store_result(target, sums)
    return marked(values_of(out), missing, array, out)


def _sums(values: Any, axis: int, result: Any, exclusive: bool) -> None:
    lines, sums = (
        each if axis == each.ndim - 1 else np.moveaxis(each, axis, -1) for each in (values, result)
    )
    if exclusive:
        fill(sums[..., :1], 0)
        lines, sums = lines[..., :-1], sums[..., 1:]
    if lines.size:
        for batch in batches((lines, sums), lines.ndim - 1, rank=2):
            _scan(*batch)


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
