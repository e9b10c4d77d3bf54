"""The peaks of an image, as a list of places."""

import math
import operator
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops, xp
from anysize.ndimage.segmentation.arguments import beside, real_array
from anysize.ndimage.segmentation.labelled_peaks import maxima_by_label
from anysize.ndimage.segmentation.spacing import spaced
from anysize.opkit import COUNTS, op
from anysize.opkit.arrays import on_host
from anysize.opkit.marks import missing_mask
from anysize.opkit.missing import PLAIN, marking_of
from anysize.warning import warn


@op(
    "image",
    "labels",
    result=COUNTS,
    missing="handled",
    on_dask="anysize.ndimage.segmentation.chunked:at_once",
)
def peak_local_max(
    image: Any,
    min_distance: int = 1,
    threshold_abs: float | None = None,
    threshold_rel: float | None = None,
    exclude_border: bool | int | tuple[int, ...] = True,
    num_peaks: float = math.inf,
    footprint: Any = None,
    labels: Any = None,
    num_peaks_per_label: float = math.inf,
    p_norm: float = math.inf,
) -> Any:
    """Find the elements that are the greatest in their windows, and give a row of coordinates for each.

    The highest come first, and equal ones are in raster order. With `labels`, they are listed label by label.

    Parameters
    ----------
    image : array
        A missing element is no peak, and hides none.
    min_distance : int
        A peak is dropped if it is nearer than this to an earlier one. By default the window reaches as far.
    threshold_abs, threshold_rel : float, optional
        A peak is above the first, which by default is the least value, and above the second times the greatest value.
    exclude_border : bool, int or tuple of int
        The width of the margin that has no peaks, along all axes or each. True stands for `min_distance`.
    num_peaks, num_peaks_per_label : int, optional
        The most to give, in all and for each label.
    footprint : array of bool, optional
        The window.
    labels : array of int, optional
        Each positive label is searched as if nothing else were there.
    p_norm : float
        The Minkowski norm of the distance: 2 is Euclid's, and the default is the greatest along any axis.

    Examples
    --------
    >>> ndimage.peak_local_max(np.array([[0, 0, 0, 0, 0], [0, 2, 0, 3, 0], [0, 0, 0, 0, 0]]))
    array([[1, 3],
           [1, 1]])
    """
    values = real_array(image)
    window = _window(footprint, min_distance, values.shape)
    margins = _margins(exclude_border, min_distance, values.ndim)
    if min(num_peaks, num_peaks_per_label) < 0 or not p_norm >= 1:
        raise ValueError(
            "num_peaks and num_peaks_per_label must not be negative, and p_norm must be at least 1"
        )
    regions = None if labels is None else beside(image, labels, "labels")
    if regions is not None and regions.dtype.kind not in "biu":
        raise TypeError(
            f"labels must be integers, and have the dtype {regions.dtype}: convert them with astype"
        )
    inner = tuple(
        slice(each, max(length - each, 0)) for each, length in zip(margins, values.shape, strict=True)
    )
    if not values[inner].size:
        return az.zeros((0, values.ndim), np.int64)
    values = values.view(np.uint8) if values.dtype == bool else values
    valid = None if marking_of(image) is PLAIN else ~missing_mask(image)
    is_high = values > _threshold(values, valid, threshold_abs, threshold_rel)
    if valid is not None:
        values, is_high = xp.where(valid, values, _lowest(values)), is_high & valid
    if regions is None:
        is_peak = _maxima(values, valid, window, is_high)[inner]
    else:
        regions = (regions if valid is None else regions * valid)[inner]
        regions = regions.view(np.uint8) if regions.dtype == bool else regions
        is_top = (
            regions > 0
            if window.size == 1
            else maxima_by_label(values[inner], regions, window, _lowest(values))
        )
        is_peak = is_top & is_high[inner]
    rows = _listed(is_peak, values[inner], regions, min_distance, p_norm, num_peaks, num_peaks_per_label)
    return az.asarray(rows[:, 1:] + np.array(margins))


def _window(footprint: Any, min_distance: int, shape: tuple[int, ...]) -> np.ndarray:
    if (footprint is None or np.size(footprint) == 1) and min_distance < 1:
        warn("with min_distance < 1, every element above the threshold is a peak", RuntimeWarning)
    if footprint is None:
        if operator.index(min_distance) < 0:
            raise ValueError(f"min_distance must not be negative: got {min_distance}")
        return np.broadcast_to(True, [2 * min(min_distance, length) + 1 for length in shape])
    window = on_host(footprint) != 0
    if window.ndim != len(shape) or not window.any():
        raise ValueError(
            f"footprint must have the image's {len(shape)} dimensions, and an element that is true"
        )
    return window


def _margins(exclude_border: Any, min_distance: int, rank: int) -> list[int]:
    if isinstance(exclude_border, bool | np.bool_):
        exclude_border = min_distance if exclude_border else 0
    if isinstance(exclude_border, int | np.integer):
        exclude_border = (exclude_border,) * rank
    if not isinstance(exclude_border, tuple):
        raise TypeError(f"exclude_border must be a bool, an int or a tuple of ints: got {exclude_border!r}")
    if len(exclude_border) != rank or not all(
        isinstance(k, int | np.integer) and k >= 0 for k in exclude_border
    ):
        raise ValueError(
            f"exclude_border needs an int that is not negative for each of {rank} axes: got {exclude_border}"
        )
    return list(map(int, exclude_border))


def _lowest(values: az.Array) -> Any:
    return values.dtype.type(-math.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min)


def _threshold(values: az.Array, valid: Any, absolute: Any, relative: Any) -> Any:
    if valid is not None and (absolute is None or relative is not None):
        # Any valid value in the place of the missing ones leaves the extremes as they are.
        values = xp.where(valid, values, xp.max(xp.where(valid, values, _lowest(values))))
    threshold = on_host(xp.min(values))[()] if absolute is None else absolute
    return threshold if relative is None else max(threshold, relative * on_host(xp.max(values))[()])


def _maxima(values: az.Array, valid: Any, window: np.ndarray, is_high: az.Array) -> az.Array:
    """An image whose elements are all maxima has no peak."""
    if window.size == 1 or values.size == 1:
        return is_high
    size, footprint = (window.shape, None) if window.all() else (None, window)
    is_top = values == ops.maximum_filter(values, size, footprint, mode="nearest")
    # One pass over the values answers both questions: 0 is no maximum, 1 a low one, and 2 a peak.
    kinds = az.asarray((is_top if valid is None else is_top | ~valid).astype(np.uint8) + (is_top & is_high))
    return (kinds == 2) & (int(xp.min(kinds)) == 0)


def _listed(
    is_peak: az.Array,
    values: az.Array,
    regions: Any,
    spacing: float,
    p_norm: float,
    most: float,
    most_each: float,
) -> az.Array:
    """A row for each peak that is kept: its label, and then its place."""

    def highest(rows: az.Array, most: float) -> az.Array:
        """The rows are in raster order."""
        order = xp.argsort(values[tuple(rows.T)[1:]], descending=True)
        if most == math.inf and regions is not None:
            order = order[xp.argsort(rows[:, 0][order])]
        rows = az.asarray(rows[order])
        return (
            spaced(rows, values.shape, spacing, p_norm, most)
            if spacing > 1
            else rows[: int(min(most, len(rows)))]
        )

    places = xp.nonzero(is_peak)
    groups = xp.zeros_like(places[0]) if regions is None else regions[places].astype(np.int64)
    rows = az.asarray(xp.stack([groups, *places], axis=1))
    if regions is None:
        return highest(rows, most)
    rows = highest(rows, math.inf)
    if most_each < len(rows):
        rows = rows[xp.arange(len(rows)) - xp.searchsorted(rows[:, 0], rows[:, 0]) < int(most_each)]
    if len(rows) <= most:
        return rows
    # The labels compete, in raster order again.
    strides = np.array([0, *(math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim))])
    return highest(az.asarray(rows[xp.argsort(xp.sum(rows * strides, axis=1))] * (strides > 0)), most)
