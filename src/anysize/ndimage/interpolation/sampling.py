"""The kernel that evaluates a spline, at the place to which a function maps each index of the output.

A coordinate becomes a whole index and a fraction. Only the indices are folded into the array, since the analysis
follows integers through a fold, and so finds a small footprint for each tile.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.interpolation.splines import MODES, tap_polynomials
from anysize.ops.filters.samples import converted

# A kernel function: (the output's index, the caller's data) -> a float64 for each interpolated axis of the input.
Locate = Callable[[Any, Any], Any]

# Past this, a float64 has no fraction and skips whole numbers, so it names no place in a repeated array.
_FARTHEST = 2.0**53
_MARGIN = 2.0**-10
# With more taps than this, the outer axes are loops, which keeps the program small.
MOST_UNROLLED = 16


@dataclass(frozen=True, slots=True)
class Spline:
    """What the kernel has compiled in."""

    order: int
    mode: str
    axes: tuple[int, ...]  # along the others, each result comes from its own index
    padding: int  # how far the coefficients reach past each end of these axes
    work: type  # of the weights


@lru_cache(maxsize=256)
def sampler(locate: Locate, spline: Spline) -> Any:
    """`kernel(values, output, cval, data)`, where `cval` has the type of the sums."""
    order, mode, axes, padding = spline.order, spline.mode, spline.axes, spline.padding
    extension = MODES[mode].taps
    evaluate = _nearest_value(spline) if order == 0 else _weighted_sum(spline)

    def on_every_axis(test: Any, values: Any, place: Any) -> Any:
        """With `all`, each axis would be a branch of its own."""
        holds = True
        for k, axis in enumerate(axes):
            holds = holds & test(place[k], values.shape[axis], order, mode)
        return holds

    @az.kernel
    def resample(values: Any, output: Any, cval: Any, data: Any) -> None:
        p = tuple(az.index())
        place = locate(p, data)
        if padding:
            place = tuple(coordinate + padding for coordinate in place)
        dtype = output.dtype.type
        # Away from the edges, the taps of a row are plain neighbours, which load together.
        if order and on_every_axis(_is_well_inside, values, place):
            output[p] = rounded(evaluate(values, p, place, None, cval), dtype)
        elif on_every_axis(_is_covered, values, place):
            value = evaluate(values, p, place, extension, cval)
            output[p] = (
                rounded(value, dtype) if order or values.dtype.kind == "f" else converted(value, dtype)
            )
        else:
            output[p] = rounded(cval, dtype)

    return resample


def _nearest_value(spline: Spline) -> Callable[..., Any]:
    """It keeps the elements' own type, so that no label is rounded."""
    axes, mode, slots = spline.axes, spline.mode, _slots(spline)

    def evaluate(values: Any, p: Any, place: Any, extension: str, cval: Any) -> Any:
        index = tuple(_nearest_index(place[k], values.shape[axis], mode) for k, axis in enumerate(axes))
        return az.at(
            values, _merged(index, p, slots, values.ndim), "nearest" if extension == "constant" else extension
        )

    return evaluate


def _weighted_sum(spline: Spline) -> Callable[..., Any]:
    """With no `extension`, all the taps must lie inside the array."""
    order, mode, axes, work = spline.order, spline.mode, spline.axes, spline.work
    polynomials, add_taps = tap_polynomials(order), _over_taps(spline)

    def evaluate(values: Any, p: Any, place: Any, extension: str | None, cval: Any) -> Any:
        at_edges = None if extension is None else mode
        taps = tuple(_first_tap(place[k], values.shape[axis], order, at_edges) for k, axis in enumerate(axes))
        firsts = tuple(first for first, _ in taps)
        weights = tuple(_weights(work(fraction), polynomials) for _, fraction in taps)
        return add_taps(work(0), (), (), firsts, weights, (values, p, extension, cval))

    return evaluate


def _over_taps(spline: Spline) -> Callable[..., Any]:
    """A kernel function that adds each tap to a total. It has one level for each axis, since it cannot recurse."""
    taps, slots, work = tuple(range(spline.order + 1)), _slots(spline), spline.work
    # Integers are often exactly halfway between two results, and then only SciPy's own order rounds as it does.
    is_in_scipys_order = spline.order == 1 and work is np.float64

    def element(index: Any, source: Any) -> Any:
        values, p, extension, cval = source
        at = _merged(index, p, slots, values.ndim)
        value = values[at] if extension is None else az.at(values, at, extension, cval)
        return (work(value.real), work(value.imag)) if values.dtype.kind == "c" else (work(value),)

    def row(total: Any, index: Any, outer: Any, firsts: Any, weights: Any, source: Any) -> Any:
        elements = tuple(element((*index, firsts[-1] + tap), source) for tap in taps)
        parts = tuple(
            _added(
                total.imag if part else total.real,
                tuple(each[part] for each in elements),
                outer,
                weights[-1],
                is_in_scipys_order,
            )
            for part in range(len(elements[0]))
        )
        return complex(parts[0], parts[1]) if len(parts) == 2 else parts[0]

    def around(inner: Any, k: int) -> Any:
        steps = taps if len(taps) ** (len(spline.axes) - k) <= MOST_UNROLLED else range(len(taps))

        def level(total: Any, index: Any, outer: Any, firsts: Any, weights: Any, source: Any) -> Any:
            for tap in steps:
                total = inner(
                    total, (*index, firsts[k] + tap), (*outer, weights[k][tap]), firsts, weights, source
                )
            return total

        return level

    nest = row
    for k in reversed(range(len(spline.axes) - 1)):
        nest = around(nest, k)
    return nest


def _added(total: Any, row: Any, outer: Any, weights: Any, is_in_scipys_order: bool) -> Any:
    """`outer` has the row's weight along each of the other axes."""
    if is_in_scipys_order:
        for value, weight in zip(row, weights):  # noqa: B905
            total = total + math.prod(outer, start=value) * weight
        return total
    along = row[0] * weights[0]
    for value, weight in zip(row[1:], weights[1:]):  # noqa: B905
        along = az.fma(value, weight, along)
    return az.fma(along, math.prod(outer[1:], start=outer[0]), total) if len(outer) else along


def _slots(spline: Spline) -> tuple[int | None, ...]:
    """For each axis that an input may have: which of the interpolated ones it is."""
    return tuple(spline.axes.index(axis) if axis in spline.axes else None for axis in range(5))


def _merged(index: Any, p: Any, slots: Any, rank: int) -> Any:
    return tuple(p[axis] if slots[axis] is None else index[slots[axis]] for axis in range(rank))


def _is_well_inside(coordinate: Any, length: int, order: int, mode: str) -> Any:
    """The analysis takes `<` of floats for `<=`, so it needs a margin to prove that the last tap is inside."""
    reach = (order - 1) / 2
    return (coordinate >= reach) & (coordinate <= length - (1 + reach + _MARGIN))


def _is_covered(coordinate: Any, length: int, order: int, mode: str) -> Any:
    """Otherwise the result is `cval`, as it is for NaN."""
    if mode == "constant":
        return (coordinate >= 0) & (coordinate <= float(length - 1))
    if mode == "grid-constant":
        return (coordinate >= -(order + 1) / 2) & (coordinate < length + (order - 1) / 2)
    if mode == "nearest":
        return coordinate == coordinate
    return (coordinate >= -_FARTHEST) & (coordinate <= _FARTHEST)


def _first_tap(coordinate: Any, length: int, order: int, mode: str | None) -> Any:
    """Its index, which may lie outside the array, and the fraction that gives all the taps their weights."""
    if mode == "nearest":  # from there on, every tap is the edge
        coordinate = min(max(coordinate, -float(order)), float(length + order))
    shifted = coordinate if order % 2 else coordinate + 0.5
    whole = np.floor(shifted)
    index = int(whole)
    if mode == "wrap":
        index = _wrapped(index, coordinate, length)
    return index - order // 2, shifted - whole


def _wrapped(index: int, coordinate: Any, length: int) -> Any:
    """In the mode "wrap", both ends stand for one place. The last is taken for the array's own end, and before it."""
    period, below = max(length - 1, 1), np.floor(coordinate)
    at_end = int((coordinate == below) & ((coordinate < 0) | (coordinate == float(period))))
    # An even order may have rounded the coordinate up.
    rounding = int(index > int(below))
    return (int(below) - at_end) % period + at_end + rounding


def _nearest_index(coordinate: Any, length: int, mode: str) -> Any:
    """A tie goes to the higher index of the array itself, which is the lower one where the array runs backwards."""
    index, fraction = _first_tap(coordinate, length, 0, mode)
    if mode == "reflect":
        return index - int(fraction == 0 and (index - 1) % (2 * length) >= length)
    if mode == "mirror":
        return index - int(fraction == 0 and (index - 1) % max(2 * length - 2, 1) >= length - (index <= 0))
    return index


def _weights(fraction: Any, polynomials: Any) -> Any:
    if len(polynomials) == 2:  # as SciPy rounds them
        return 1 - fraction, 1 - (1 - fraction)
    return tuple(_polynomial(fraction, each) for each in polynomials)


def _polynomial(x: Any, coefficients: Any) -> Any:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = az.fma(value, x, coefficient)
    return value


def rounded(value: Any, dtype: Any) -> Any:
    """As `converted`, of a float, but a half rounds away from zero."""
    if np.issubdtype(dtype, np.integer):
        return az.saturate(np.trunc(value + math.copysign(0.5, value)), dtype)
    return converted(value, dtype)
