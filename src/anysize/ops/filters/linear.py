"""The separable linear filters: box, Gaussian and Sobel."""

import math
import numbers
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.polynomial.hermite_e import hermeval

from anysize.opkit import Command, Kind, Setting, hardware, like_input, op
from anysize.opkit.arguments import boundary_modes, filtered_axes, per_axis
from anysize.opkit.missing import PLAIN, marking_of
from anysize.ops.filters.parts import on_real_parts
from anysize.ops.filters.passes import Pass, Stage, box_passes
from anysize.ops.filters.samples import converted_cval, fastest_float, widest_float
from anysize.ops.filters.separable import run_passes

# A float32 sum of more terms than this could be out by more than a few parts in a million.
_MOST_FLOAT32_TERMS = 512
_LEAST_SIGMA = 1e-15
# In the command, a wider window would need more memory for its weights than any picture does.
_MOST_WIDTH = 10**6
_BOX = Command("box", Kind.MEAN, Setting("size", 3, 1, _MOST_WIDTH))
_GAUSSIAN = Command("gaussian", Kind.MEAN, Setting("sigma", 1.0, 0, _MOST_WIDTH // 8))


@op("input", result=like_input(allow_complex=True), missing="handled", command=_BOX)
def uniform_filter(
    input: Any,
    size: int | Iterable[int] = 3,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: complex = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Replace each element by the mean of its window, as `scipy.ndimage.uniform_filter` does.

    Past a side of about 25, the time does not depend on `size`. Missing elements are left out of the mean.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    size : int or sequence of int
        The length of the window along each filtered axis.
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
    >>> ops.uniform_filter(np.array([0.0, 3, 6, 0]), 3)
    array([1., 3., 3., 2.])
    """
    passes = box_passes("sum", filtered_axes(axes, len(input.shape)), size, origin, mode)
    # Dividing once, at the end, makes the mean of integers exact.
    counts = [math.prod(each.size for each in passes[:k]) for k in range(len(passes) + 1)]

    def run(source: Any, target: Any, outside: float) -> None:
        exact = _exact_type(source, target, counts[-1], outside)
        work = exact or _working_type(source, target, passes)
        scale = 1 if exact else 0.5 ** counts[-1].bit_length()
        padded = tuple(
            replace(each, cval=converted_cval(outside * (scale * count), work))
            for each, count in zip(passes, counts, strict=False)
        )
        _run_sums(source, target, Stage(padded, work, work, scale, scale * counts[-1]), is_mean=True)

    on_real_parts(run, input, output, cval)


@op("input", result=like_input(allow_complex=True), missing="handled", command=_GAUSSIAN)
def gaussian_filter(
    input: Any,
    sigma: float | Iterable[float],
    order: int | Iterable[int] = 0,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Iterable[int | None] | None = None,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Smooth by a Gaussian or by its derivative, as `scipy.ndimage.gaussian_filter` does.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    sigma : float or sequence of float
        The standard deviation along each filtered axis, in elements.
    order : int or sequence of int
        Which derivative to take along each axis. The default, 0, only smooths.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str or sequence of str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap". A
        sequence gives one for each axis.
    cval : number
        The value past the edges, for the mode "constant".
    truncate : float
        The window reaches this many standard deviations.
    radius : int or sequence of int, optional
        How many elements the window reaches, in place of `truncate`.
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.gaussian_filter(np.array([0.0, 0, 1, 0, 0]), 1).round(2)
    array([0.06, 0.24, 0.4 , 0.24, 0.06])
    """
    filtered = filtered_axes(axes, len(input.shape))
    count = len(filtered)
    sigmas, orders = per_axis(sigma, count, "sigma"), per_axis(order, count, "order")
    settings = zip(
        filtered, boundary_modes(mode, count), sigmas, orders, per_axis(radius, count, "radius"), strict=True
    )
    passes = [
        weighted_pass(axis, name, _gaussian(float(width), degree, truncate, reach), is_odd=degree % 2)
        for axis, name, width, degree, reach in settings
        if width > _LEAST_SIGMA
    ]
    # A derivative is a small difference of large terms.
    is_mean = not any(degree for degree, width in zip(orders, sigmas, strict=True) if width > _LEAST_SIGMA)
    run_weighted(input, output, passes, cval, cancels=any(orders), is_mean=is_mean)


@op("input", result=like_input(allow_complex=True), missing="handled")
def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: str | Iterable[str] = "reflect", cval: complex = 0.0
) -> Any:
    """Take the derivative along one axis and smooth along the others, as `scipy.ndimage.sobel` does.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    axis : int or str
        The axis of the derivative, by number or by name.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str or sequence of str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap". A
        sequence gives one for each axis.
    cval : number
        The value past the edges, for the mode "constant".

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ops.sobel(np.array([0.0, 0, 1, 1]))
    array([0., 1., 1., 0.])
    """
    smoothed_difference(input, axis, output, mode, cval, centre=2)


def smoothed_difference(image: Any, axis: int, result: Any, mode: Any, cval: complex, centre: int) -> None:
    """The weights are (-1, 0, 1) along `axis`, and (1, centre, 1) along the others."""
    rank = len(image.shape)
    axis, modes = normalize_axis_index(axis, rank), boundary_modes(mode, rank)
    passes = [weighted_pass(axis, modes[axis], (0, 1), is_odd=True)]
    passes += [weighted_pass(k, modes[k], (centre, 1), is_odd=False) for k in range(rank) if k != axis]
    run_weighted(image, result, passes, cval, cancels=False, is_mean=False)


def _gaussian(sigma: float, order: int, truncate: float, radius: Any) -> np.ndarray:
    """The weights from the centre outwards."""
    if radius is None:
        radius = int(truncate * sigma + 0.5)
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ValueError(f"Radius must be a nonnegative integer, and is {radius}")
    if operator.index(order) < 0:
        raise ValueError(f"order must be non-negative, and is {order}")
    x = np.arange(-int(radius), int(radius) + 1)
    bell = np.exp(-0.5 / (sigma * sigma) * x**2)
    # The derivative, mirrored as a correlation needs it, is the bell times a Hermite polynomial.
    weights: np.ndarray = bell / bell.sum() * hermeval(x / sigma, [0] * order + [1]) / sigma**order
    return weights[int(radius) :]


def weighted_pass(axis: int, mode: str, weights: Iterable[float], is_odd: bool) -> Pass:
    """The weights go from the centre outwards."""
    half = tuple(weights)
    return Pass("odd" if is_odd else "even", axis, mode, 1 - len(half), 2 * len(half) - 1, weights=half)


def run_weighted(
    image: Any, result: Any, passes: list[Pass], cval: complex, cancels: bool, is_mean: bool
) -> None:
    """If the terms may be far larger than their sum, it `cancels`, and is made in the widest type."""

    def run(source: Any, target: Any, outside: float) -> None:
        work = widest_float(source.dtype, target.dtype) if cancels else _working_type(source, target, passes)
        # Two taps are added before they are weighted, and float32's least value often marks missing data.
        scale = 0.25 if work is np.float32 else 1.0
        padded = [replace(each, cval=converted_cval(outside * scale, work)) for each in passes]
        # Rounded between passes as in SciPy, a float32 derivative has SciPy's bits.
        kept = np.float32 if target.dtype.type is np.float32 else work
        _run_sums(source, target, Stage(tuple(padded), work, kept, scale, scale), is_mean)

    on_real_parts(run, image, result, cval)


def _run_sums(source: Any, target: Any, stage: Stage, is_mean: bool) -> None:
    """Only a mean can do without some of its elements. The weights of a derivative add up to 0."""
    run_passes(source, target, stage if marking_of(source) is PLAIN else stage.with_weights(not is_mean))


def _exact_type(source: Any, target: Any, count: int, cval: float) -> type | None:
    """A narrow type for the sums of integers, if their mean in float32 rounds to the same integer as in float64.

    It does while the sum is exact, since the mean is then a tie or at least 1 / (2 * count) from one.
    """
    if source.dtype.kind not in "biu" or target.dtype.kind not in "iu" or not float(cval).is_integer():
        return None
    greatest = count * max(256**source.dtype.itemsize, abs(cval))
    if greatest > 2**24 or not hardware.divides_exactly():
        return None
    is_unsigned = source.dtype.kind != "i" and cval >= 0 and marking_of(source) is PLAIN
    return np.uint16 if is_unsigned and greatest < 2**16 and not hardware.is_gpu() else np.float32


def _working_type(source: Any, target: Any, passes: list[Pass]) -> type:
    is_long = any(each.size > _MOST_FLOAT32_TERMS for each in passes)
    return (widest_float if is_long else fastest_float)(source.dtype, target.dtype)
