"""The steps that every geometric transform shares: the prefilter, the sampling, and missing elements."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.interpolation.prefilter import PADDING, coefficients_of, working_type
from anysize.ndimage.interpolation.sampling import MOST_UNROLLED, Locate, Spline, rounded, sampler
from anysize.ndimage.interpolation.splines import MODES, checked_mode, checked_order
from anysize.opkit import hardware
from anysize.opkit.arguments import MAX_RANK, BadArgument, real_cval
from anysize.opkit.arrays import new_working
from anysize.opkit.marks import filled, marked, missing_mask
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.ops.filters.access import beside


@dataclass(frozen=True, slots=True)
class Mapping:
    """Where in the input each result comes from."""

    locate: Locate
    data: Any  # for `locate`: a table of numbers, or a tuple of any arguments
    axes: tuple[int, ...]  # of the input, for which `locate` gives coordinates
    # If each axis moves by itself: gives the mapping of the first, and that of the others.
    split: Callable[[], tuple["Mapping", "Mapping"]] | None = None


def output_shape_of(input: Any, shape: Any) -> tuple[int, ...]:
    if not len(input.shape) or not len(shape):
        raise BadArgument("input and output rank must be > 0")
    if len(shape) > MAX_RANK:
        raise BadArgument(f"the output would have {len(shape)} dimensions, and the most is {MAX_RANK}")
    return tuple(shape)


def resample(
    input: Any, output: Any, mapping: Mapping, order: Any, mode: Any, cval: Any, prefilter: bool
) -> None:
    order, mode = checked_order(order), checked_mode(mode)
    cval = complex(cval) if input.dtype.kind == "c" else real_cval(cval)
    if not math.prod(output.shape):
        return
    if not math.prod(input.shape):  # so that every place is outside it
        order, mode = 0, "constant"
    elif not mapping.axes:
        order = 0
    if marking_of(input) is PLAIN:
        _interpolate(values_of(input), values_of(output), mapping, order, mode, cval, prefilter)
        missing = None
    else:
        missing = _interpolate_valid(input, values_of(output), mapping, order, mode, cval, prefilter)
    if marking_of(output) is not PLAIN:
        marked(output.values, missing, None, output)


def _interpolate(
    values: Any, output: Any, mapping: Mapping, order: int, mode: str, cval: complex, prefilter: bool
) -> None:
    work, padding = working_type(values, output), 0
    outside = _in_type(cval, work)
    if prefilter and order > 1:
        values = coefficients_of(values, mapping.axes, order, mode, outside)
        padding = PADDING if MODES[mode].is_padded else 0

    def sample(source: Any, target: Any, by: Mapping) -> None:
        kernel = sampler(by.locate, Spline(order, mode, by.axes, padding, work))
        kernel[target.shape](source, target, outside, _as_argument(by.data, source, target))

    # One axis at a time takes far fewer taps. But a later pass would round any constant other than 0.
    takes_passes = order > 1 and (not cval or "constant" not in mode)
    while takes_passes and mapping.split and (order + 1) ** len(mapping.axes) > MOST_UNROLLED:
        first, mapping = mapping.split()
        shape = [output.shape[axis] if axis in first.axes else n for axis, n in enumerate(values.shape)]
        sample(values, values := new_working(values, shape, outside.dtype), first)
    sample(values, output, mapping)


def _interpolate_valid(
    input: Any, output: Any, mapping: Mapping, order: int, mode: str, cval: complex, prefilter: bool
) -> Any:
    """Gives where the results are missing, which is where a linear interpolation gives a missing element any weight.

    A higher order reaches much further. Where it would meet a missing element, the linear result stands in for it.
    """

    def interpolated(values: Any, order: int, cval: complex, dtype: Any) -> Any:
        result = new_working(output, output.shape, dtype)
        _interpolate(values, result, mapping, order, mode, cval, prefilter)
        return result

    share = interpolated(missing_mask(input), min(order, 1), 0.0, np.float32)
    missing = new_working(output, output.shape, bool)
    _is_positive[output.shape](share, missing)
    zeroed = filled(input, input.dtype.type(0))
    if order <= 1:
        _interpolate(zeroed, output, mapping, order, mode, cval, prefilter)
        return missing
    gap = _in_type(cval * math.nan, working_type(input, output))
    spline = interpolated(filled(input, gap), order, cval, gap.dtype)
    _or_else[output.shape](spline, interpolated(zeroed, 1, cval, gap.dtype), output)
    return missing


def _as_argument(data: Any, values: Any, output: Any) -> Any:
    """As scalars, a table's numbers give each tile its footprint, at the price of an analysis for each new table.

    That is not worth paying where the whole input is at hand.
    """
    if not isinstance(data, np.ndarray):
        return data
    is_in_memory = isinstance(values, np.ndarray) or (isinstance(values, az.Array) and values._is_resident)
    if data.size and is_in_memory and values.nbytes <= hardware.largest_window():
        return beside(output, data)
    return tuple(map(tuple, data.tolist()))


def _in_type(value: complex, work: type) -> Any:
    with np.errstate(over="ignore"):
        return np.array(value, np.promote_types(work, np.complex64) if isinstance(value, complex) else work)[
            ()
        ]


@az.kernel
def _is_positive(values: Any, output: Any) -> None:
    output[az.index()] = values[az.index()] > 0


@az.kernel
def _or_else(first: Any, second: Any, output: Any) -> None:
    p = az.index()
    output[p] = rounded(first[p] if first[p] == first[p] else second[p], output.dtype.type)
