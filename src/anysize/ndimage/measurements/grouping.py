"""Gathering the elements of each object, in raster order, by a counting sort."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.objects import Lookup, Objects, measurement, tuples_of
from anysize.opkit import hardware
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import (
    is_ours,
    is_placeholder,
    keep_together,
    kept,
    new_on_host,
    new_working,
    new_zeros,
    on_host,
    require_room,
)
from anysize.opkit.assignment import flattened

# Each block of the image has a count for every object. Together those take about one for so many elements at most.
_ELEMENTS_PER_COUNT = 2
_LEAST_BLOCK, _SLOT_BYTES = 1024, 16


@measurement("arr")
def value_indices(arr: Any, *, ignore_value: Any = None) -> dict[Any, tuple[Any, ...]]:
    """Find where each distinct value of an integer array lies.

    Parameters
    ----------
    arr : array
        An array of any kind and size. Missing elements are passed over.
    ignore_value : int, optional
        A value to leave out.

    Returns
    -------
    dict
        For each value, in rising order, what `np.nonzero(arr == value)` gives.

    Examples
    --------
    >>> ndimage.value_indices(np.array([0, 7, 0, 7]), ignore_value=0)[7]
    (array([1, 3]),)
    """
    objects = Objects.of(None, arr)
    dtype = objects.labels.dtype
    if dtype.kind not in "iu":
        raise BadArgument(f"Parameter 'arr' must be an integer array, and has the dtype {dtype}")
    objects = objects.each_label()
    ignored = None if ignore_value is None else dtype.type(ignore_value)
    groups = _Groups.of(objects, ignored)
    slots = np.flatnonzero(groups.sizes)
    starts, ends = (groups.ends - groups.sizes)[slots].tolist(), groups.ends[slots].tolist()
    is_resident = is_ours(objects.labels) and not is_placeholder(objects.labels)
    coordinates = [groups.coordinates(objects.shape, axis, is_resident) for axis in range(len(objects.shape))]
    views = [map(each.__getitem__, map(slice, starts, ends)) for each in coordinates]
    places = tuples_of(views) if views else [()] * len(slots)
    return dict(zip(objects.labels_of(slots).astype(dtype.type), places, strict=True))


@measurement("input", "labels")
def labeled_comprehension(
    input: Any,
    labels: Any,
    index: Any,
    func: Callable[..., Any],
    out_dtype: Any,
    default: Any,
    pass_positions: bool = False,
) -> Any:
    """Call a Python function on the values of each object.

    Parameters
    ----------
    input, labels, index
        As for `sum_labels`.
    func : callable
        It is given an object's values in raster order, as a NumPy array.
    out_dtype : dtype
        The type of the results.
    default : scalar
        The result for an object without elements.
    pass_positions : bool
        Whether `func` is also given the values' places in the flattened image.

    Returns
    -------
    scalar or numpy.ndarray
        A result for each entry of `index`.

    Examples
    --------
    >>> ndimage.labeled_comprehension([4, 2, 9, 1], [1, 1, 1, 2], [1, 2, 3], np.ptp, int, -1)
    array([ 7,  0, -1])
    """
    if labels is None and index is not None:
        raise ValueError("index without defined labels: give labels too")
    objects = Objects.of(input, labels, index)
    if index is not None:
        _check_index(on_host(index), objects.labels.dtype)
    groups = _Groups.of(objects)
    values = groups.gathered(objects.values).astype(objects.dtype, copy=False)
    arrays = [values, groups.coordinates((objects.image.size,), 0)] if pass_positions else [values]
    if index is None:
        return func(*arrays)
    sizes, ends = objects.picked(groups.sizes).tolist(), objects.picked(groups.ends).tolist()
    results = np.empty(len(sizes), out_dtype)
    results[:] = default
    for k, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        if size:
            results[k] = func(*[array[end - size : end] for array in arrays])
    return results.reshape(objects.index_shape)[()]


def _check_index(index: np.ndarray, dtype: np.dtype) -> None:
    if (index.astype(dtype).astype(index.dtype) != index).any():
        raise ValueError(
            f"Cannot convert index values from <{index.dtype}> to <{dtype}>, the type of labels, "
            "without loss of precision: give an index of that type"
        )


class _Groups(NamedTuple):
    places: Any  # for each element of the flattened image: where it goes, or -1
    sizes: np.ndarray  # of each slot's group
    ends: np.ndarray

    @classmethod
    def of(cls, objects: Objects, ignored: Any = None) -> "_Groups":
        like, sizes = objects.image, np.zeros(objects.count, np.int64)
        if not like.size:
            return cls(None, sizes, sizes)
        labels, missing = (
            None if each is None else flattened(each) for each in (objects.labels, objects.missing)
        )
        objects = replace(objects, labels=labels, missing=missing)
        # A work item holds a count for each slot, so slots that no tile has room for take turns.
        width = min(max(hardware.largest_window() // _SLOT_BYTES, 1), objects.count)
        block, dtype = _block_for(like.size, width), np.dtype(np.int32 if like.size < 2**31 else np.int64)
        blocks = -(-like.size // block)
        require_room(like, dtype.itemsize * like.size, dtype.itemsize * blocks * width)
        places = new_working(like, (like.size,), dtype)
        for start in range(0, objects.count, width):
            rows = slice(start, min(start + width, objects.count))
            own = objects if width == objects.count else objects.within(rows)
            given = own.lookup, ignored, like.size, block
            counts, totals = (
                new_zeros(like, (blocks, own.count), dtype),
                new_working(like, (own.count,), dtype),
            )
            _count_in_blocks[blocks](*given, counts, None, None, None)
            _count_earlier_blocks[own.count](counts, totals)
            keep_together(counts, totals)
            sizes[rows] = on_host(totals)
            starts = sizes[:start].sum() + np.cumsum(sizes[rows]) - sizes[rows]
            _count_in_blocks[blocks](*given, counts, starts, places, None if start else -1)
        return cls(kept(places), sizes, np.cumsum(sizes))

    def gathered(self, values: Any) -> np.ndarray:
        result = new_on_host((int(self.ends[-1]),), values.dtype)
        if result.size:
            _scatter_values[len(self.places)](self.places, flattened(values), result)
        return result

    def coordinates(self, shape: tuple[int, ...], axis: int, is_resident: bool = False) -> Any:
        """Those along one axis, if the image has this shape."""
        result = (az.empty if is_resident else new_on_host)((int(self.ends[-1]),), np.intp)
        if result.size:
            places = self.places.reshape(math.prod(shape[:axis]), shape[axis], -1)
            _scatter_coordinates[places.shape](places, result)
        return result


def _block_for(size: int, count: int) -> int:
    """It changes only the speed: there should be enough blocks to keep the device busy, and room for one."""
    wanted = 2**16 if hardware.is_gpu() else 4 * az.device().compute_units
    block = max(-(-size // wanted), min(count * _ELEMENTS_PER_COUNT, size), _LEAST_BLOCK)
    while block > 1 and not hardware.has_room_for(8 * block):
        block //= 2
    return block


@az.kernel
def _count_in_blocks(
    lookup: Lookup, ignored: Any, size: int, block: int, counts: Any, starts: Any, places: Any, otherwise: Any
) -> None:
    """The second time, each element takes the count so far as its place in its group, which begins at `starts`."""
    own = counts[az.index()]
    for i in range(az.index() * block, min(az.index() * block + block, size)):
        slot = lookup.slot_at(i)
        if slot >= 0 and not (ignored is not None and lookup.labels[i] == ignored):
            if places is not None:
                places[i] = starts[slot] + own[slot]
            own[slot] += 1
        elif otherwise is not None:
            places[i] = otherwise


@az.kernel
def _count_earlier_blocks(counts: Any, sizes: Any) -> None:
    slot, total = az.index(), 0
    for block in range(len(counts)):
        counts[block, slot], total = total, total + counts[block, slot]
    sizes[slot] = total


@az.kernel
def _scatter_values(places: Any, values: Any, result: Any) -> None:
    place = places[az.index()]
    if place >= 0:
        result[place] = values[az.index()]


@az.kernel
def _scatter_coordinates(places: Any, result: Any) -> None:
    place = places[az.index()]
    if place >= 0:
        result[place] = az.index()[1]
