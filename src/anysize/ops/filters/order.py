"""The filters that pick one value of each window: the least, the greatest or the median."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from anysize.opkit.arguments import (
    BadArgument,
    boundary_mode,
    filtered_axes,
    input_array,
    output_array,
    per_axis,
)
from anysize.ops.filters.passes import Stage, box_passes
from anysize.ops.filters.samples import converted_cval
from anysize.ops.filters.selection import select_extreme, select_median
from anysize.ops.filters.separable import run_passes
from anysize.ops.filters.windows import spread_window, window_starts


def minimum_filter(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The least value of each window, as `scipy.ndimage.minimum_filter`. A window with a NaN gives NaN."""
    return _extreme("min", input, size, _footprint(size, footprint), output, mode, cval, origin, axes)


def maximum_filter(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The greatest value of each window, as `scipy.ndimage.maximum_filter`. A window with a NaN gives NaN."""
    return _extreme("max", input, size, _footprint(size, footprint), output, mode, cval, origin, axes)


def median_filter(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The median of each window, as `scipy.ndimage.median_filter`: of two middle values, the greater.

    A window with a NaN gives NaN.
    """
    mask = _footprint(size, footprint)
    image = input_array(input)
    rank = len(image.shape)
    filtered = filtered_axes(axes, rank)
    if mask is None:
        mask = np.ones(per_axis(size, len(filtered), "size"), bool)
    mask, origins = spread_window(mask, origin, filtered, rank, "footprint")
    starts = window_starts(mask.shape, origins)
    if mask.sum() <= 2:
        if not isinstance(mode, str):
            by_axis = dict(zip(filtered, per_axis(mode, len(filtered), "mode"), strict=True))
            mode = [by_axis.get(axis, "reflect") for axis in range(rank)]
        return _extreme("max", image, None, mask, output, mode, cval, origins, None)
    result = output_array(output, image, image.dtype)
    select_median(image, result, mask, starts, boundary_mode(mode), converted_cval(cval, result.dtype.type))
    return result


def _footprint(size: Any, footprint: Any) -> np.ndarray | None:
    if footprint is None:
        if size is None:
            raise BadArgument("no footprint or filter size provided")
        return None
    if size is not None:
        warnings.warn("ignoring size because footprint is set", stacklevel=4)
    mask = np.asarray(footprint, bool)
    if not mask.any():
        raise BadArgument("All-zero footprint is not supported: a window needs an element")
    return mask


def _extreme(
    kind: Literal["min", "max"],
    input: Any,
    size: Any,
    mask: np.ndarray | None,
    output: Any,
    mode: Any,
    cval: float,
    origin: Any,
    axes: Any,
) -> Any:
    image = input_array(input)
    rank = len(image.shape)
    filtered = filtered_axes(axes, rank)
    result = output_array(output, image, image.dtype)
    # Converting keeps the order of values, so they can be compared in the result's type.
    work = result.dtype.type
    outside = converted_cval(cval, work)
    if mask is None or mask.all():
        passes = box_passes(kind, filtered, size if mask is None else mask.shape, origin, mode)
        run_passes(image, result, Stage(tuple(replace(each, cval=outside) for each in passes), work, work))
    else:
        mask, origins = spread_window(mask, origin, filtered, rank, "footprint")
        starts = window_starts(mask.shape, origins)
        select_extreme(kind, image, result, mask, starts, boundary_mode(mode), outside)
    return result
