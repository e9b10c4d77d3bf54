"""The least and the greatest value of each object, and where they lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anysize import ops
from anysize.ndimage.measurements.objects import Objects, measurement, tuples_of
from anysize.ndimage.measurements.statistics import COUNT, extreme_key, first_with_key, values_from
from anysize.ndimage.measurements.tables import tabulated
from anysize.opkit.arrays import on_host

_MEASUREMENT = measurement("input", "labels")


@_MEASUREMENT
def minimum(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The least value of each object, or 0 if it has none. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> ndimage.minimum([4, 2, 3, 1], labels=[1, 1, 0, 2], index=[1, 2])
    array([2, 1])
    """
    return _extreme(input, labels, index, True)


@_MEASUREMENT
def maximum(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The greatest value of each object, or 0 if it has none. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> ndimage.maximum([4, 2, 3, 1], labels=[1, 1, 0, 2], index=[1, 2])
    array([4, 1])
    """
    return _extreme(input, labels, index, False)


@_MEASUREMENT
def minimum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Where each object first has its least value, as a tuple. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> print(*ndimage.minimum_position(np.array([[4, 1], [1, 3]])))
    0 1
    """
    return _Extremes.of(Objects.of(input, labels, index), [True]).positions()[0]


@_MEASUREMENT
def maximum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Where each object first has its greatest value, as a tuple. The arguments are those of `sum_labels`.

    Examples
    --------
    >>> print(*ndimage.maximum_position(np.array([[2, 1], [4, 4]])))
    1 0
    """
    return _Extremes.of(Objects.of(input, labels, index), [False]).positions()[0]


@_MEASUREMENT
def extrema(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The results of `minimum`, `maximum`, `minimum_position` and `maximum_position`, in a tuple.

    Examples
    --------
    >>> least, greatest, (low,), (high,) = ndimage.extrema(np.array([4, 2, 7]))
    >>> print(least, greatest, low, high)
    2 7 1 2
    """
    found = _Extremes.of(Objects.of(input, labels, index), [True, False])
    return *found.values(), *found.positions()


def _extreme(input: Any, labels: Any, index: Any, is_least: bool) -> Any:
    objects = ordered(Objects.of(input, labels, index))
    if objects.is_whole:
        return objects.dtype.type(on_host((ops.min if is_least else ops.max)(objects.values)))
    return _Extremes.of(objects, [is_least]).values()[0]


def ordered(objects: Objects) -> Objects:
    if objects.values.dtype.kind == "c":
        raise TypeError("complex values have no order: pass their real parts or their magnitudes")
    return objects


def key_range(objects: Objects) -> tuple[Any, Any, Any]:
    """Each object's count, least key and greatest key."""
    dtype = objects.values.dtype
    counts, least, greatest = tabulated(objects, [COUNT, extreme_key(dtype, True), extreme_key(dtype, False)])
    return counts, ~least, greatest


def has_lone_nan(objects: Objects, greatest: Any) -> bool:
    """As in SciPy, a NaN decides every result for a lone object. Among several, it is only the greatest value."""
    return not objects.index_shape and bool(
        np.isnan(objects.result(values_from(greatest, objects.values.dtype)))
    )


class _Extremes(NamedTuple):
    objects: Objects
    counts: Any
    keys: list[Any]

    @classmethod
    def of(cls, objects: Objects, are_least: Sequence[bool]) -> "_Extremes":
        dtype = ordered(objects).values.dtype
        if objects.index_shape and len(are_least) == 1:
            counts, found = tabulated(objects, [COUNT, extreme_key(dtype, are_least[0])])
            least, greatest = ~found, found
        else:
            counts, least, greatest = key_range(objects)
        if not (objects.index_shape or objects.result(counts)):
            raise ValueError(
                "the object has no elements, and so no least or greatest: check labels and index"
            )
        least = greatest if has_lone_nan(objects, greatest) else least
        keys = [least if is_least else greatest for is_least in are_least]
        return cls(objects, counts, keys)

    def values(self) -> list[Any]:
        found = (values_from(keys, self.objects.values.dtype) for keys in self.keys)
        return [
            self.objects.result(np.where(self.counts > 0, each, False).astype(self.objects.dtype))
            for each in found
        ]

    def positions(self) -> list[Any]:
        objects, results = self.objects, []
        statistics = [first_with_key(objects.values.dtype, k) for k in range(len(self.keys))]
        for column in tabulated(objects, statistics, self.keys):
            rest, size = on_host(objects.picked(column)).astype(np.int64), max(objects.image.size, 1)
            shape = [max(length, 1) for length in objects.shape or (1,)]
            rows = tuples_of(np.unravel_index(-rest % size, shape))
            results.append(rows if objects.index_shape else rows[0][: len(objects.shape)])
        return results
