"""Prewitt's filter, and the sums of derivatives along several axes: Laplacians and the magnitudes of gradients."""

import cmath
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.opkit import like_input, op
from anysize.opkit.arguments import MAX_RANK, boundary_modes, filtered_axes, per_axis
from anysize.opkit.arrays import chain, laid_out_like, new_result, new_temporary
from anysize.opkit.marks import marked, missing_mask
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.ops.filters.access import Access, is_valid, operands, store
from anysize.ops.filters.copying import copy
from anysize.ops.filters.linear import smoothed_difference
from anysize.ops.filters.parts import on_real_parts
from anysize.ops.filters.passes import moved
from anysize.ops.filters.samples import converted, widest_float

Axes = int | Iterable[int] | None
Modes = str | Iterable[str]
# (input, axis, output, mode, cval) -> the output, or None
Derivative = Callable[..., Any]


@op("input", result=like_input(allow_complex=True), missing="handled")
def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: complex = 0.0
) -> Any:
    """Take the derivative along one axis, and add up three of those along each other axis.

    The arguments are those of `sobel`.

    Examples
    --------
    >>> ndimage.prewitt(np.array([[0, 0, 1, 1]]))
    array([[0, 3, 3, 0]])
    """
    smoothed_difference(input, axis, output, mode, cval, centre=1)


@op("input", result=like_input(allow_complex=True), missing="handled")
def laplace(
    input: Any, output: Any = None, mode: Modes = "reflect", cval: complex = 0.0, *, axes: Axes = None
) -> Any:
    """Add up the second differences, with the weights (1, -2, 1), along each of the axes.

    Examples
    --------
    >>> ndimage.laplace(np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]]))
    array([[ 0,  1,  0],
           [ 1, -4,  1],
           [ 0,  1,  0]])
    """
    modes = _modes_by_axis(input, mode, axes)

    def run(source: Any, target: Any, outside: float) -> None:
        work = widest_float(source.dtype, target.dtype)
        kept = np.float32 if target.dtype.type is np.float32 else work
        access, arrays = operands(source, target)
        _laplace_kernel(access, modes, work, kept)[target.shape](*arrays, work(outside))

    if modes:
        on_real_parts(run, input, output, cval)
    else:
        copy(input, output)


@op("input", result=like_input(allow_complex=True), missing="handled")
def gaussian_laplace(
    input: Any,
    sigma: float | Iterable[float],
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Any:
    """Add up the second derivatives of a Gaussian along each of the axes. `kwargs` go to `gaussian_filter`.

    Examples
    --------
    >>> ndimage.gaussian_laplace(np.array([0.0, 0, 0, 1, 0, 0, 0]), 1).round(2)
    array([ 0.04,  0.16,  0.  , -0.4 ,  0.  ,  0.16,  0.04])
    """
    filtered = filtered_axes(axes, len(input.shape))
    sigmas = per_axis(sigma, len(filtered), "sigma")
    if len(filtered) < len(input.shape):
        by_axis = dict(zip(filtered, sigmas, strict=True))
        sigmas = [by_axis.get(axis, 0) for axis in range(len(input.shape))]
    with chain(values_of(input)):
        derivative = partial(_gaussian_derivative, 2, sigmas, kwargs)
        _add_derivatives(input, derivative, output, mode, cval, axes, new_temporary, squared=False)


@op("input", result=like_input(allow_complex=True), missing="handled")
def gaussian_gradient_magnitude(
    input: Any,
    sigma: float | Iterable[float],
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Any:
    """Take the root of the summed squares of a Gaussian's derivatives. `kwargs` go to `gaussian_filter`.

    As in SciPy, `axes` are those of the derivatives, and `sigma` smooths along all the array's axes.

    Examples
    --------
    >>> ndimage.gaussian_gradient_magnitude(np.array([0.0, 0, 0, 1, 1, 1]), 1).round(2)
    array([0.01, 0.12, 0.36, 0.36, 0.12, 0.01])
    """
    with chain(values_of(input)):
        derivative = partial(_gaussian_derivative, 1, sigma, kwargs)
        _add_derivatives(input, derivative, output, mode, cval, axes, new_temporary, squared=True)


@op("input", result=like_input(allow_complex=True), missing="handled")
def generic_laplace(
    input: Any,
    derivative2: Derivative,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Any:
    """Add up the second derivatives that a function of yours takes along each axis.

    It is called as `derivative2(input, axis, output, mode, cval, *extra_arguments, **extra_keywords)`, and is ordinary
    Python. Where it calls the filters of anysize, it takes arrays of every kind.

    Examples
    --------
    >>> def second(input, axis, output, mode, cval):
    ...     return ndimage.correlate1d(input, [1, -2, 1], axis, output, mode, cval)
    >>> ndimage.generic_laplace(np.array([0, 0, 1, 0, 0]), second)
    array([ 0,  1, -2,  1,  0])
    """
    derivative = _with_extras(derivative2, extra_arguments, extra_keywords)
    _add_derivatives(input, derivative, output, mode, cval, axes, new_result, squared=False)


@op("input", result=like_input(allow_complex=True), missing="handled")
def generic_gradient_magnitude(
    input: Any,
    derivative: Derivative,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Any:
    """Take the root of the summed squares of what `derivative` gives, which is called as in `generic_laplace`.

    Examples
    --------
    >>> ndimage.generic_gradient_magnitude(np.array([[0, 0, 1, 1]]), ndimage.sobel)
    array([[0, 4, 4, 0]])
    """
    derivative = _with_extras(derivative, extra_arguments, extra_keywords)
    _add_derivatives(input, derivative, output, mode, cval, axes, new_result, squared=True)


def _modes_by_axis(image: Any, mode: Modes, axes: Axes) -> tuple[tuple[int, str], ...]:
    filtered = filtered_axes(axes, len(image.shape))
    return tuple(zip(filtered, boundary_modes(mode, len(filtered)), strict=True))


def _with_extras(function: Derivative, arguments: Sequence[Any], keywords: Any) -> Derivative:
    return lambda *usual: function(*usual, *arguments, **keywords or {})


def _gaussian_derivative(
    order: int, sigma: Any, keywords: dict[str, Any], image: Any, axis: int, result: Any, mode: str, cval: Any
) -> None:
    orders = [order * (each == axis) for each in range(len(image.shape))]
    ops.gaussian_filter(image, sigma, orders, result, mode, cval, **keywords)


def _add_derivatives(
    image: Any,
    derivative: Derivative,
    result: Any,
    mode: Modes,
    cval: Any,
    axes: Axes,
    new: Any,
    squared: bool,
) -> None:
    """For an integer result the terms are floats, so that it is rounded once."""
    dtype = result.dtype.type if result.dtype.kind in "fc" else widest_float(image.dtype, result.dtype)
    is_plain, terms = marking_of(image) is PLAIN, []
    for axis, name in _modes_by_axis(image, mode, axes):
        term = laid_out_like(new, values_of(image), image.shape, dtype)
        term = term if is_plain else image.result(term)
        given = derivative(values_of(image) if is_plain else image, axis, term, name, cval)
        terms.append(term if given is None else given)
    if not terms:
        copy(image, result)
        return
    # Before the sum, since the result may be the image.
    missing = None if is_plain else missing_mask(image, *terms)
    unused = [None] * (MAX_RANK - len(terms))
    _SUMS[squared][result.shape](values_of(result), *map(values_of, terms), *unused)
    if marking_of(result) is not PLAIN:
        marked(result.values, missing, None, result)


def _sum_kernel(squared: bool) -> Any:
    def term(array: Any, position: Any) -> Any:
        return array[position] * array[position] if squared else array[position]

    @az.kernel
    def add_terms(results: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> None:
        total = term(a, az.index())
        for array in (b, c, d, e):
            if array is not None:
                total += term(array, az.index())
        if squared:
            total = cmath.sqrt(total) if results.dtype.kind == "c" else math.sqrt(total)
        results[az.index()] = converted(total, results.dtype.type)

    return add_terms


_SUMS = {squared: _sum_kernel(squared) for squared in (False, True)}


@lru_cache(maxsize=64)
def _laplace_kernel(access: Access, modes: tuple[tuple[int, str], ...], work: type, kept: type) -> Any:
    """Each axis's term is rounded to the type that is `kept`, so a float32 result has SciPy's bits."""

    @az.kernel
    def laplace(values: Any, mask: Any, original: Any, results: Any, shown: Any, cval: Any) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        position = (*az.index(),)
        centre, total, is_whole = work(values[position]), kept(0), True
        for axis, mode in modes:
            before, after = (
                moved(position, axis, position[axis] - 1),
                moved(position, axis, position[axis] + 1),
            )
            pair = work(az.at(values, before, mode, cval)) + work(az.at(values, after, mode, cval))
            total += kept(pair - 2 * centre)
            is_whole &= is_valid(source, before, mode) & is_valid(source, after, mode)
        store(target, position, converted(total, results.dtype.type), total, is_whole)

    return laplace
