"""The prefilter, which gives the coefficients of the spline that passes through an array's elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.ndimage.interpolation.splines import MODES, checked_mode, checked_order, prefilter_weights
from anysize.opkit import like_input, op
from anysize.opkit.arrays import new_working
from anysize.ops.filters.linear import run_weighted, weighted_pass
from anysize.ops.filters.samples import fastest_float

# At each end of an axis, for the modes that do not repeat the array. SciPy pads by as much.
PADDING = 12


@op("input", result=like_input(allow_complex=True), missing="handled")
def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Any:
    """Compute the coefficients of the spline through each line along one axis. Orders 0 and 1 only copy.

    The arguments are those of `scipy.ndimage.spline_filter1d`.

    Examples
    --------
    >>> ndimage.spline_filter1d(np.array([1.0, 4, 1]))
    array([-2.,  7., -2.])
    """
    order = checked_order(order)
    axes = [normalize_axis_index(axis, len(input.shape))] if order > 1 else []
    _filter(input, output, axes, order, checked_mode(mode))


@op("input", result=like_input(allow_complex=True), missing="handled")
def spline_filter(input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> Any:
    """Compute the coefficients of the spline through an array, for an order from 2 to 5.

    To interpolate one array many times, pass these in its place with `prefilter=False`. The arguments are those of
    `scipy.ndimage.spline_filter`.

    Examples
    --------
    >>> coefficients = ndimage.spline_filter(np.array([1.0, 4, 1]))
    >>> ndimage.map_coordinates(coefficients, [[0.5, 1]], prefilter=False)
    array([2.5, 4. ])
    """
    _filter(input, output, range(len(input.shape)), checked_order(order, least=2), checked_mode(mode))


def coefficients_of(values: Any, axes: Sequence[int], order: int, mode: str, cval: np.generic) -> Any:
    """A working array of the type of `cval`. If the mode is padded, so is the array, along these axes."""
    if MODES[mode].is_padded:
        margins = tuple(PADDING * (axis in axes) for axis in range(len(values.shape)))
        shape = [length + 2 * margin for length, margin in zip(values.shape, margins, strict=True)]
        padded = new_working(values, shape, cval.dtype)
        _pad[padded.shape](values, padded, margins, MODES[mode].taps, cval)
        values = padded
    coefficients = new_working(values, values.shape, cval.dtype)
    _filter(values, coefficients, axes, order, mode)
    return coefficients


def working_type(source: Any, target: Any) -> type:
    """The type of the arithmetic on these arrays' elements, or on their real and imaginary parts."""
    return fastest_float(*(np.empty(0, each.dtype).real.dtype for each in (source, target)))


def _filter(source: Any, target: Any, axes: Sequence[int], order: int, mode: str) -> None:
    work, extension = working_type(source, target), MODES[mode].prefilter
    passes = [
        weighted_pass(axis, extension, prefilter_weights(order, work), is_odd=False)
        for axis in axes
        if source.shape[axis] > 1
    ]
    run_weighted(source, target, passes, 0.0, cancels=False, is_mean=False)


@az.kernel
def _pad(values: Any, padded: Any, margins: Any, mode: str, cval: Any) -> None:
    p = az.index()
    padded[p] = az.at(values, tuple(place - margins[axis] for axis, place in enumerate(p)), mode, cval)
