"""The objects that a measurement is about, and the slot that each has in a table."""

import gc
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize import ops, xp
from anysize.opkit import COUNTS, op
from anysize.opkit.arguments import MAX_RANK, BadArgument
from anysize.opkit.arrays import broadcast, is_ours, is_placeholder, on_host, with_an_axis, with_views
from anysize.opkit.assignment import flattened, operand
from anysize.opkit.marks import missing_mask
from anysize.opkit.missing import PLAIN, Incomplete, mapped, marking_of, values_of

# Labels have a slot for each number in their range if that wastes no more than this, and are otherwise searched for.
_MOST_SPARE_SLOTS = 2**16
# The host finishes the columns of a table with no more rows than this, sooner than kernels could be built for it.
_MOST_ROWS_ON_HOST = 2**17


def measurement(*arrays: str) -> Callable[[Any], Any]:
    """Declare an op that gives a table. On Dask arrays, it runs its tasks at once."""
    return op(*arrays, result=COUNTS, missing="handled", on_dask="anysize.opkit.graphs:at_once")


class Lookup(NamedTuple):
    """What a kernel is given of `Objects`."""

    labels: Any
    missing: Any
    listed: Any
    first: int | None
    slots: int
    top: int = 0  # where a launch's grid starts along the first axis
    # From an element to the next. If it is a constant, LLVM carries each load to the next trip, and uses no vectors.
    step: int = 1

    def slot_at(self, position: Any) -> Any:
        """That of the object at this position, or -1."""
        if self.labels is None:
            slot: Any = 0
        elif self.listed is not None:
            slot = _searched(self.listed, self.listed.dtype.type(self.labels[position]))
        elif self.first is None:
            slot = 0 if self.labels[position] > 0 else -1
        else:
            slot = az.int64(self.labels[position]) - self.first
        is_missing = self.missing is not None and self.missing[position]
        return slot if 0 <= slot < self.slots and not is_missing else -1


def _searched(listed: Any, label: Any) -> Any:
    low, high = 0, len(listed) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if listed[middle] < label else (low, middle)
    return low if listed[low] == label else -1


@dataclass(frozen=True, eq=False)
class Objects:
    """The three images have one shape, and at least one axis."""

    values: Any
    labels: Any  # None if all elements are one object
    missing: Any  # true for the elements that belong to none, or None
    shape: tuple[int, ...]  # of the images, as the caller gave them
    dtype: np.dtype  # of the first, likewise: `values` has float32 for float16
    count: int = 1  # of the slots
    first: int | None = None  # the label of the first slot, if the others follow it
    listed: Any = (
        None  # or else the label of each, in rising order. Without either, all above 0 are one object.
    )
    slots: np.ndarray | None = None  # those of the caller's index, unless they are all, in their order
    index_shape: tuple[int, ...] = ()

    @classmethod
    def of(cls, input: Any, labels: Any = None, index: Any = None) -> "Objects":
        """From SciPy's three arguments. `input` may be None."""
        given = [mapped(each, with_views) for each in (input, labels) if each is not None]
        try:
            shape = np.broadcast_shapes(*(each.shape for each in given))
        except ValueError:
            shapes = " and ".join(str(each.shape) for each in given)
            raise BadArgument(f"input and labels must have the same shape, and have {shapes}") from None
        dtype = given[0].dtype.newbyteorder("=")
        given = [mapped(each, lambda part: _for_kernels(part, shape)) for each in given]
        lacking = [each for each in given if marking_of(each) is not PLAIN and math.prod(shape)]
        whole = cls(
            None if input is None else values_of(given[0]),
            None if labels is None else values_of(given[-1]),
            missing_mask(*lacking) if lacking else None,
            shape,
            dtype,
        )
        if whole.labels is not None and whole.labels.dtype.kind == "c":
            raise TypeError("labels cannot be complex: use an integer type")
        return whole if labels is None or index is None else whole._with_index(on_host(index))

    def _with_index(self, index: np.ndarray) -> "Objects":
        if index.dtype.kind not in "biuf":
            raise TypeError(
                f"index must be a number or a sequence of numbers, and has the dtype {index.dtype}"
            )
        # SciPy drops the fractions in a sequence for whole labels, and compares a lone number as it is.
        is_whole = self.labels.dtype.kind != "f" and bool(index.ndim or index % 1 == 0)
        wanted = index.ravel().astype(np.int64 if is_whole else np.float64, copy=False)
        chosen = replace(self, index_shape=index.shape)
        if not index.size:
            return replace(chosen, first=0, slots=np.zeros(0, int))
        least, most = wanted.min().item(), wanted.max().item()
        if is_whole and most - least < 2 * index.size + _MOST_SPARE_SLOTS:
            is_each = most - least + 1 == index.size and bool((wanted[1:] > wanted[:-1]).all())
            return replace(
                chosen, count=most - least + 1, first=least, slots=None if is_each else wanted - least
            )
        listed, slots = np.unique(wanted, return_inverse=True)
        return replace(chosen, count=len(listed), listed=listed, slots=slots)

    def each_label(self, least: int | None = None) -> "Objects":
        """With a slot for each label that there is, from `least` up if that is given. Some slots may stay empty."""
        if not self.labels.size:
            return replace(self, first=0)
        low, high = (least or self._extreme(ops.min)), self._extreme(ops.max)
        if high < 2**63 and high - low < self.labels.size // 2 + _MOST_SPARE_SLOTS:
            return replace(self, count=max(high - low + 1, 1), first=low)
        listed = _distinct(self.labels)
        listed = listed[listed >= low]
        return replace(self, count=len(listed), listed=listed)

    def greatest_label(self) -> int:
        return self._extreme(ops.max) if self.labels.size else 0

    def _extreme(self, reduce: Any) -> int:
        if self.missing is None:
            return int(on_host(reduce(self.labels)))
        # A no-data value is often the greatest of its type, and would have slots made for all below it.
        return int(on_host(values_of(reduce(Incomplete(self.labels, None, self.missing, True), initial=0))))

    @property
    def image(self) -> Any:
        """The one that working arrays are made like."""
        return self.labels if self.values is None else self.values

    @property
    def is_whole(self) -> bool:
        """Whether the one object is all of an image, which a reduction then takes at the memory's speed."""
        return self.labels is None and self.missing is None and self.image.size > 0

    @property
    def lookup(self) -> Lookup:
        return Lookup(self.labels, self.missing, self.listed, self.first, self.count)

    def within(self, rows: slice) -> "Objects":
        """Those in these slots."""
        count = rows.stop - rows.start
        if self.first is None:
            return replace(self, count=count, listed=self.listed[rows])
        return replace(self, count=count, first=self.first + rows.start)

    def labels_of(self, slots: Any) -> Any:
        return slots + self.first if self.listed is None else np.take(self.listed, on_host(slots))

    def picked(self, column: Any) -> Any:
        """From a number for each slot, one for each entry of the index, in a row."""
        return column if self.slots is None else column[self.slots]

    def result(self, column: Any) -> Any:
        """The same in the shape of the index, as a scalar or as the kind of array that was measured."""
        if not self.index_shape:
            return on_host(self.picked(column))[0]
        result = self.picked(column).reshape(self.index_shape)
        if is_placeholder(self.image):
            return sys.modules["dask.array"].from_array(on_host(result))
        return az.asarray(result) if type(result) is np.ndarray and is_ours(self.image) else result


def _for_kernels(array: Any, shape: tuple[int, ...]) -> Any:
    array = operand(array, array.dtype)
    array = array if array.shape == shape else broadcast(array, shape)
    return flattened(array) if len(shape) > MAX_RANK else with_an_axis(array)


def _distinct(labels: Any) -> np.ndarray:
    if is_placeholder(labels):
        return np.asarray(np.unique(labels._store.contents))
    return on_host(xp.unique_values(labels))


def at_hand(table: Any) -> Any:
    """A table with a row for each slot, as an array that NumPy's functions take: NumPy's own, or an `az.Array`."""
    if len(table) <= _MOST_ROWS_ON_HOST:
        return on_host(table)
    return az.asarray(on_host(table)) if is_placeholder(table) else table


def tuples_of(columns: Iterable[Iterable[Any]]) -> list[tuple[Any, ...]]:
    """One for each object. They hold no cycles, and the garbage collector would take most of the time to see that."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return list(zip(*columns, strict=True))
    finally:
        if was_enabled:
            gc.enable()
