"""The filters along one axis."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from anysize import ops
from anysize.opkit import like_input, op
from anysize.opkit.arguments import BadArgument, boundary_mode, window_start
from anysize.ops.filters.correlation import WEIGHTED_SUMS
from anysize.ops.filters.linear import run_weighted, weighted_pass

# Folding a symmetric window halves its products. Past this length, Fourier transforms save more.
_LONGEST_FOLDED = 257


@op("input", result=WEIGHTED_SUMS, missing="handled")
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Take the weighted sum of each window along one axis, as `correlate` does.

    Examples
    --------
    >>> ndimage.correlate1d(np.array([0, 0, 1, 0, 0]), [1, 2, 3])
    array([0, 3, 2, 1, 0])
    """
    _correlate(input, _line_of(weights), axis, output, mode, cval, origin)


@op("input", result=WEIGHTED_SUMS, missing="handled")
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Take the sum of each window along one axis under the mirrored weights, as `convolve` does.

    Examples
    --------
    >>> ndimage.convolve1d(np.array([0, 0, 1, 0, 0]), [1, 2, 3])
    array([0, 1, 2, 3, 0])
    """
    line = _line_of(weights)
    window_start(len(line), origin)  # so that an error names the caller's origin
    _correlate(input, line[::-1].conj(), axis, output, mode, cval, len(line) % 2 - 1 - origin)


@op("input", result=like_input(allow_complex=True), missing="handled")
def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """Smooth along one axis by a Gaussian or by its derivative, as `gaussian_filter` does.

    Examples
    --------
    >>> ndimage.gaussian_filter1d(np.array([0.0, 0, 1, 0, 0]), 1).round(2)
    array([0.06, 0.24, 0.4 , 0.24, 0.06])
    """
    if not float(sigma) > 0:
        raise (ValueError if sigma else ZeroDivisionError)(f"sigma must be positive, and is {sigma}")
    along = _axis_of(input, axis)
    ops.gaussian_filter(
        input, float(sigma), order, output, boundary_mode(mode), cval, truncate, radius=radius, axes=along
    )


@op("input", result=like_input(allow_complex=True), missing="handled")
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Replace each element by the mean of `size` elements along one axis, as `uniform_filter` does.

    Examples
    --------
    >>> ndimage.uniform_filter1d(np.array([0.0, 3, 6, 0]), 3)
    array([1., 3., 3., 2.])
    """
    _box(ops.uniform_filter, input, size, axis, output, mode, cval, origin)


@op("input", result=like_input(), missing="handled")
def minimum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """Replace each element by the least of `size` elements along one axis, as `minimum_filter` does.

    Examples
    --------
    >>> ndimage.minimum_filter1d(np.array([3, 4, 5, 1, 5]), 3)
    array([3, 3, 1, 1, 1])
    """
    _box(ops.minimum_filter, input, size, axis, output, mode, cval, origin)


@op("input", result=like_input(), missing="handled")
def maximum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """Replace each element by the greatest of `size` elements along one axis, as `maximum_filter` does.

    Examples
    --------
    >>> ndimage.maximum_filter1d(np.array([3, 1, 4, 1, 5]), 3)
    array([3, 4, 4, 5, 5])
    """
    _box(ops.maximum_filter, input, size, axis, output, mode, cval, origin)


def check_window(size: int, origin: int) -> int:
    """Gives where the window starts."""
    if operator.index(size) < 1:
        raise BadArgument(f"incorrect filter size {size}: it must be at least 1")
    return window_start(size, origin)


def _axis_of(image: Any, axis: int) -> int:
    return normalize_axis_index(axis, len(image.shape))


def _box(box: Any, image: Any, size: int, axis: int, result: Any, mode: str, cval: Any, origin: int) -> None:
    along = _axis_of(image, axis)
    check_window(size, origin)
    box(image, size, output=result, mode=boundary_mode(mode), cval=cval, origin=origin, axes=along)


def _line_of(weights: Any) -> np.ndarray:
    line = np.asarray(weights, np.complex128 if np.iscomplexobj(weights) else np.float64)
    if line.ndim != 1 or not line.size:
        raise BadArgument(
            f"no filter weights given: they must lie in one row, and have the shape {line.shape}"
        )
    return line


def _correlate(
    image: Any, weights: np.ndarray, axis: int, result: Any, mode: str, cval: Any, origin: int
) -> None:
    along, mode, radius = _axis_of(image, axis), boundary_mode(mode), len(weights) // 2
    before, after = weights[:radius][::-1], weights[radius + 1 :]
    is_even, is_odd = np.array_equal(before, after), np.array_equal(before, -after)
    if (is_even or is_odd) and origin == 0 and weights.dtype.kind == "f" and len(weights) <= _LONGEST_FOLDED:
        folded = weighted_pass(along, mode, weights[radius:].tolist(), is_odd=not is_even)
        run_weighted(image, result, [folded], cval, cancels=True, is_mean=False)
    else:
        ops.correlate(image, weights, result, mode, cval, origin, axes=along)
