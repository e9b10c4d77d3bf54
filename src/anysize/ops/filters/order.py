"""The filters that pick one value of each window: the least, the greatest or the median."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from anysize.opkit import Command, Kind, Setting, like_input, op
from anysize.opkit.arguments import BadArgument, boundary_mode, filtered_axes, per_axis
from anysize.ops.filters.passes import Stage, box_passes
from anysize.ops.filters.samples import converted_cval
from anysize.ops.filters.selection import select_extreme, select_rank
from anysize.ops.filters.separable import run_passes
from anysize.ops.filters.windows import spread_window, window_starts
from anysize.warning import warn

# In the command, a wider window would run for days.
_MEDIAN = Command("median", Kind.RANK, Setting("size", 3, 1, 1001))


@op("input", result=like_input(), missing="handled")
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
    """Replace each element by the least of its window, as `scipy.ndimage.minimum_filter` does.

    A window with a NaN gives NaN. Missing elements are passed over.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    size : int or sequence of int
        The length of the window along each filtered axis.
    footprint : array of bool, optional
        The elements of the window, in place of `size`.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str or sequence of str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap". A
        sequence gives one for each axis.
    cval : number
        The value past the edges, for the mode "constant".
    origin : int or sequence of int
        Shifts the window. A positive value moves it towards the lower indices.
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.minimum_filter(np.array([3, 1, 4, 1, 5]), 3)
    array([1, 1, 1, 1, 1])
    """
    filter_extreme("min", input, size, checked_footprint(size, footprint), output, mode, cval, origin, axes)


@op("input", result=like_input(), missing="handled")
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
    """Replace each element by the greatest of its window, as `scipy.ndimage.maximum_filter` does.

    A window with a NaN gives NaN. Missing elements are passed over.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    size : int or sequence of int
        The length of the window along each filtered axis.
    footprint : array of bool, optional
        The elements of the window, in place of `size`.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str or sequence of str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap". A
        sequence gives one for each axis.
    cval : number
        The value past the edges, for the mode "constant".
    origin : int or sequence of int
        Shifts the window. A positive value moves it towards the lower indices.
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.maximum_filter(np.array([3, 1, 4, 1, 5]), 3)
    array([3, 4, 4, 5, 5])
    """
    filter_extreme("max", input, size, checked_footprint(size, footprint), output, mode, cval, origin, axes)


@op("input", result=like_input(), missing="handled", command=_MEDIAN)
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
    """Replace each element by the median of its window, as `scipy.ndimage.median_filter` does.

    Of two middle values, the median is the greater. A window with a NaN gives NaN. Missing elements are
    passed over.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    size : int or sequence of int
        The length of the window along each filtered axis.
    footprint : array of bool, optional
        The elements of the window, in place of `size`.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap".
    cval : number
        The value past the edges, for the mode "constant".
    origin : int or sequence of int
        Shifts the window. A positive value moves it towards the lower indices.
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.median_filter(np.array([1, 2, 99, 4, 5]), 3)
    array([1, 2, 4, 5, 5])
    """
    filter_by_rank(lambda count: count // 2, input, size, footprint, output, mode, cval, origin, axes)


def filter_by_rank(
    rank_of: Callable[[int], int],
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: float,
    origin: Any,
    axes: Any,
) -> None:
    """`rank_of` is given the count of a window's elements. A negative rank counts from the greatest."""
    mask, ndim = checked_footprint(size, footprint), len(input.shape)
    filtered = filtered_axes(axes, ndim)
    if mask is None:
        mask = np.ones(per_axis(size, len(filtered), "size"), bool)
    mask, origins = spread_window(mask, origin, filtered, ndim, "footprint")
    starts, count = window_starts(mask.shape, origins), int(mask.sum())
    if not -count <= (rank := rank_of(count)) < count:
        raise BadArgument(f"rank {rank} is not within the filter's footprint, which has {count} elements")
    if 0 < rank % count < count - 1:
        outside = converted_cval(cval, output.dtype.type)
        select_rank(input, output, mask, starts, rank % count, boundary_mode(mode), outside)
        return
    if not isinstance(mode, str):
        by_axis = dict(zip(filtered, per_axis(mode, len(filtered), "mode"), strict=True))
        mode = [by_axis.get(axis, "reflect") for axis in range(ndim)]
    filter_extreme("max" if rank % count else "min", input, None, mask, output, mode, cval, origins, None)


def checked_footprint(size: Any, footprint: Any) -> np.ndarray | None:
    if footprint is None:
        if size is None:
            raise BadArgument("no footprint or filter size provided")
        return None
    if size is not None:
        warn("ignoring size because footprint is set")
    mask = np.asarray(footprint, bool)
    if not mask.any():
        raise BadArgument("All-zero footprint is not supported: a window needs an element")
    return mask


def filter_extreme(
    kind: Literal["min", "max"],
    input: Any,
    size: Any,
    mask: np.ndarray | None,
    output: Any,
    mode: Any,
    cval: float,
    origin: Any,
    axes: Any,
) -> None:
    rank = len(input.shape)
    filtered = filtered_axes(axes, rank)
    # Converting keeps the order of values, so they can be compared in the result's type.
    work = output.dtype.type
    outside = converted_cval(cval, work)
    if mask is None or mask.all():
        passes = box_passes(kind, filtered, size if mask is None else mask.shape, origin, mode)
        run_passes(input, output, Stage(tuple(replace(each, cval=outside) for each in passes), work, work))
    else:
        mask, origins = spread_window(mask, origin, filtered, rank, "footprint")
        starts = window_starts(mask.shape, origins)
        select_extreme(kind, input, output, mask, starts, boundary_mode(mode), outside)
