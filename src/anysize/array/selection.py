"""Which elements of a stored array a view shows: NumPy's basic indexing, as arithmetic on ranges."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from anysize.compiler.ir.call import Shape

Ranges = tuple[range, ...]  # a box of a stored array: none of its ranges is empty, and all ascend


def slices_of(box: Ranges) -> tuple[slice, ...]:
    return tuple([slice(each.start, each.stop, each.step) for each in box])


@dataclass(frozen=True, slots=True)
class Selection:
    rank: int  # of the stored array
    # What is taken along each stored axis, and after those along each axis that `None` added.
    picks: tuple[range, ...]
    axes: Shape  # for each axis of the view, which of `picks` it runs along

    @classmethod
    def whole(cls, shape: Shape) -> Self:
        return cls(len(shape), tuple(map(range, shape)), tuple(range(len(shape))))

    @property
    def shape(self) -> Shape:
        return tuple([len(self.picks[axis]) for axis in self.axes])

    @property
    def box(self) -> Ranges:
        return tuple([pick if pick.step > 0 else pick[::-1] for pick in self.picks[: self.rank]])

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        """An array of the view's shape, seen in the shape of `box`."""
        ordered = values.transpose(np.argsort(self.axes))
        index: list[Any] = [
            slice(None, None, 1 if pick.step > 0 else -1) if axis in self.axes else None
            for axis, pick in enumerate(self.picks[: self.rank])
        ]
        added = [0] * sum(axis >= self.rank for axis in self.axes)
        stored: np.ndarray = ordered[(*index, *added, ...)]
        return stored

    def __getitem__(self, index: Any) -> "Selection":
        picks, axes, old_axes = list(self.picks), [], enumerate(self.axes)
        for item in _spelled_out(index, len(self.axes)):
            if item is None:
                axes.append(len(picks))
                picks.append(range(1))
                continue
            position, axis = next(old_axes)
            if isinstance(item, slice):
                picks[axis] = picks[axis][item]
                axes.append(axis)
            else:
                picks[axis] = _one_of(picks[axis], item, position)
        return Selection(self.rank, tuple(picks), tuple(axes))

    def transposed(self, order: Shape) -> "Selection":
        order = np.lib.array_utils.normalize_axis_tuple(order, len(self.axes))
        if len(order) != len(self.axes):
            raise ValueError(f"the axes {order} do not match an array of {len(self.axes)} dimensions")
        return Selection(self.rank, self.picks, tuple(self.axes[position] for position in order))

    def reshaped(self, shape: Shape) -> "Selection":
        if without_ones(shape) != without_ones(self.shape):
            raise ValueError(
                f"a file of the shape {self.shape} cannot be seen as {shape}: only axes of length 1 can come "
                "and go. Read it with np.asarray() first."
            )
        squeezed = self[tuple(0 if n == 1 else slice(None) for n in self.shape)]
        return squeezed[tuple(None if n == 1 else slice(None) for n in shape)]

    def chunk_grid(self, chunks: Shape) -> tuple[Shape, Shape]:
        """The stored chunks as the view sees them: their shape, and how far its first element lies into one."""
        sides, origin = [], []
        for axis in self.axes:
            pick, side = self.picks[axis], chunks[axis] if axis < self.rank else 1
            within = pick.start % side if pick.step > 0 else side - 1 - pick.start % side
            sides.append(-(-side // abs(pick.step)))
            origin.append(within // abs(pick.step))
        return tuple(sides), tuple(origin)

    def overlaps(self, other: "Selection") -> bool:
        return 0 not in self.shape + other.shape and all(map(_meet, self.box, other.box))


def without_ones(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def _spelled_out(index: Any, rank: int) -> list[Any]:
    """One item for each axis, and the Nones."""
    items = list(index) if isinstance(index, tuple) else [index]
    dots = [position for position, item in enumerate(items) if item is ...]
    given = sum(item is not None for item in items) - len(dots)
    if len(dots) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if given > rank:
        raise IndexError(f"too many indices: the array has {rank} dimensions, and {given} were given")
    at = dots[0] if dots else len(items)
    items[at : at + 1] = [slice(None)] * (rank - given)
    return items


def _one_of(pick: range, item: Any, axis: int) -> range:
    if not isinstance(item, int | np.integer) or isinstance(item, bool):
        raise IndexError(
            f"a file is indexed by integers, slices, None and ..., not by {type(item).__name__}. "
            "Read a slice with np.asarray(), and index that."
        )
    if not -len(pick) <= operator.index(item) < len(pick):
        raise IndexError(f"index {item} is out of bounds for axis {axis} with size {len(pick)}")
    return range(pick[item], pick[item] + 1)


def _meet(a: range, b: range) -> bool:
    # Two progressions meet once in every common period, if they meet at all.
    first = max(-(-(b.start - a.start) // a.step), 0)
    return any(value in b for value in a[first : first + b.step // math.gcd(a.step, b.step)])
