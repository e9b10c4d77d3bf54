"""The sums of objects' values, and what follows from them."""

from dataclasses import replace
from typing import Any

import numpy as np

from anysize import ops
from anysize.ndimage.measurements.objects import Objects, measurement, tuples_of
from anysize.ndimage.measurements.statistics import COUNT, SQUARES, kind_of_sum, total, weighted_places
from anysize.ndimage.measurements.tables import Kind, Statistic, tabulated
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import on_host

_MEASUREMENT = measurement("input", "labels")


@_MEASUREMENT
def sum_labels(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Add up the values of each object.

    The sums are taken in float64, and have the same bits under any tiling. Missing elements are passed over.

    Parameters
    ----------
    input : array
        The values, in an array of any kind and size.
    labels : array, optional
        The object that each element belongs to. It may be broadcast. By default, all belong to one.
    index : number or array_like, optional
        The labels of the objects to measure. By default, all elements with a label above 0 are one object.

    Returns
    -------
    scalar or array
        A result for each entry of `index`.

    Examples
    --------
    >>> ndimage.sum_labels([1, 2, 3, 4], labels=[1, 1, 0, 2], index=[1, 2])
    array([3., 4.])
    """
    objects = Objects.of(input, labels, index)
    # A lone sum has the type that NumPy gives it.
    dtype = np.dtype(np.float64 if objects.index_shape else np.zeros(0, objects.dtype).sum().dtype)
    kind = Kind.INTEGER if dtype.kind in "iu" else kind_of_sum(_parts(objects)[0], 0)
    if objects.is_whole:
        sums = _joined([_whole_sum(part, kind) for part in _parts(objects)])
    else:
        (sums,) = _summed(objects, [total(kind)])
    with np.errstate(over="ignore"):
        return objects.result(sums if sums.dtype.kind == "c" and objects.index_shape else sums.astype(dtype))


@_MEASUREMENT
def sum(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The older name of `sum_labels`.

    Examples
    --------
    >>> print(ndimage.sum([1, 2, 3, 4], labels=[1, 1, 0, 2], index=1))
    3
    """
    return sum_labels.__wrapped__(input, labels, index)


@_MEASUREMENT
def mean(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The mean of each object's values, or NaN if it has none. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> ndimage.mean([1, 2, 3, 4], labels=[1, 1, 0, 2], index=[1, 2])
    array([1.5, 4. ])
    """
    objects = Objects.of(input, labels, index)
    return objects.result(_joined([_means(part)[1] for part in _parts(objects)]))


@_MEASUREMENT
def variance(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The mean square of the deviations from each object's mean. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> ndimage.variance([1, 2, 3, 4], labels=[1, 1, 0, 2], index=[1, 2])
    array([0.25, 0.  ])
    """
    objects = Objects.of(input, labels, index)
    return objects.result(_variances(objects))


@_MEASUREMENT
def standard_deviation(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The square root of `variance`. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> ndimage.standard_deviation([1, 2, 3, 4], labels=[1, 1, 0, 2], index=[1, 2])
    array([0.5, 0. ])
    """
    objects = Objects.of(input, labels, index)
    return objects.result(np.sqrt(_variances(objects)))


@_MEASUREMENT
def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The mean position of each object, weighted by its values. The arguments are those of `sum_labels`.

    Returns
    -------
    tuple, or list of tuples
        The coordinates, for each entry of `index`.

    Examples
    --------
    >>> print(*ndimage.center_of_mass(np.array([[0, 1], [0, 3]])))
    0.75 1.0
    """
    objects = Objects.of(input, labels, index)
    if not 0 < len(objects.shape) == objects.image.ndim:
        raise BadArgument(f"input must have 1 to 5 dimensions, and has {len(objects.shape)}: reshape it")
    kind = kind_of_sum(_parts(objects)[0], 1)
    mass, *moments = _summed(objects, [total(kind), *weighted_places(kind, len(objects.shape))])
    centres = [on_host(objects.picked(quotient(moment, mass))) for moment in moments]
    if len(objects.index_shape) > 1:
        return [tuple(each) for each in np.reshape(centres, (-1, *objects.index_shape)).T]
    rows = tuples_of(centres)
    return rows if objects.index_shape else rows[0]


def quotient(dividend: Any, divisor: Any) -> Any:
    """An object without elements gives NaN, and no warning."""
    with np.errstate(all="ignore"):
        return dividend / divisor


def _parts(objects: Objects) -> list[Objects]:
    """With real values: the real and the imaginary parts of complex ones."""
    values = objects.values
    is_complex = values.dtype.kind == "c"
    return [replace(objects, values=part) for part in (values.real, values.imag)] if is_complex else [objects]


def _joined(parts: Any) -> Any:
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def _summed(objects: Objects, statistics: list[Statistic]) -> list[Any]:
    return list(map(_joined, zip(*(tabulated(part, statistics) for part in _parts(objects)), strict=True)))


def _whole_sum(objects: Objects, kind: Kind) -> np.ndarray:
    return on_host(ops.sum(objects.values, dtype=np.int64 if kind is Kind.INTEGER else np.float64)).reshape(1)


def _means(objects: Objects) -> tuple[Any, Any]:
    """The counts, and the means."""
    kind = kind_of_sum(objects, 0)
    if objects.is_whole:
        counts, sums = objects.image.size, _whole_sum(objects, kind)
    else:
        counts, sums = tabulated(objects, [COUNT, total(kind)])
    return counts, quotient(sums, counts)


def _variances(objects: Objects) -> Any:
    variances = 0
    for part in _parts(objects):
        counts, means = _means(part)
        variances += quotient(tabulated(part, [SQUARES], [means])[0], counts)
    return variances
