"""The bounding boxes of objects."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.ndimage.measurements.objects import Objects, measurement, tuples_of
from anysize.ndimage.measurements.statistics import bounds_from, margins
from anysize.ndimage.measurements.tables import tabulated
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import on_host

_SHORT = 16


@measurement("input")
def find_objects(input: Any, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """Find the least box around each labelled object.

    Parameters
    ----------
    input : array
        Labels, in an array of any kind and size. Missing elements, and those below 1, belong to no object.
    max_label : int
        The greatest label to look for. By default, the greatest that there is.

    Returns
    -------
    list
        For each label from 1 up, a tuple of slices, or None if no element has it.

    Examples
    --------
    >>> ndimage.find_objects(np.array([0, 3, 3, 1]))
    [(slice(3, 4, None),), None, (slice(1, 3, None),)]
    """
    objects = Objects.of(None, input)
    if len(objects.shape) > objects.labels.ndim:
        raise BadArgument(f"input has {len(objects.shape)} dimensions, and the most is 5: reshape it")
    if operator.index(max_label) < 1:
        if objects.labels.dtype.kind == "f":
            raise TypeError(
                f"labels must be integers, and are {objects.labels.dtype}: convert them with .astype(int)"
            )
        max_label = objects.greatest_label()
    if max_label < 1:
        return []
    objects = replace(objects, first=1, count=int(max_label))
    columns = tabulated(objects, margins(objects.labels.ndim))
    bounds = [on_host(each) for each in bounds_from(columns, objects.labels.shape)]
    found: list[Any] = slices_from(bounds) if objects.shape else [()] * objects.count
    for slot in np.flatnonzero(bounds[-1] == 0).tolist():
        found[slot] = None
    return found


def slices_from(bounds: Sequence[np.ndarray]) -> list[tuple[slice, ...]]:
    """From the starts along each axis, and then the stops."""
    rank = len(bounds) // 2
    return tuples_of(map(_slices, bounds[:rank], bounds[rank:]))


def _slices(starts: np.ndarray, stops: np.ndarray) -> list[slice]:
    """Making a slice takes longer than finding the object. Many small objects have equal ones, and share those."""
    lengths, end = stops - starts, int(stops.max()) + 1
    if len(starts) < end * _SHORT:
        return list(map(slice, starts.tolist(), stops.tolist()))
    short = np.fromiter(
        (slice(start, start + length) for start in range(end) for length in range(_SHORT)), object
    )
    slices, is_long = short.take(starts * _SHORT + lengths, mode="clip"), lengths >= _SHORT
    slices[is_long] = np.fromiter(map(slice, starts[is_long].tolist(), stops[is_long].tolist()), object)
    return list(slices.tolist())
