"""Which elements of a stored array a view shows: NumPy's basic indexing, as arithmetic on ranges."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.runtime.store import Ranges

_BASIC = frozenset({int, slice, type(None), type(...)})


def basic_index(index: Any) -> tuple[Any, ...] | None:
    """The index with a `...`, so that it always gives a view. None for one that has arrays or bools."""
    items, has_dots = index if isinstance(index, tuple) else (index,), False
    for item in items:
        if type(item) not in _BASIC and getattr(item, "_is_scalar", False) and item.dtype.kind in "iu":
            # Such as an `argmax`, which NumPy gives as a scalar, so that it picks a view.
            return basic_index(tuple(int(each) if each is item else each for each in items))
        has_dots |= item is ...
        if type(item) not in _BASIC and (isinstance(item, bool) or not isinstance(item, int | np.integer)):
            return None
    return items if has_dots else (*items, ...)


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

    def taken_of(self, array: Any) -> Any:
        """The same view of anything that has NumPy's."""
        slices = [
            slice(each.start, None if each.stop < 0 else each.stop, each.step) if each else slice(0)
            for each in self.picks
        ]
        picked = array[(..., *[None] * (len(self.picks) - self.rank))][(*slices, ...)]
        kept = picked[(*(slice(None) if axis in self.axes else 0 for axis in range(len(self.picks))), ...)]
        return kept.transpose(np.argsort(np.argsort(self.axes)).tolist())

    def is_all_of(self, shape: Shape) -> bool:
        """Whether it shows every element in C order."""
        long = [axis for axis in self.axes if len(self.picks[axis]) != 1]
        return self.picks[: self.rank] == tuple(map(range, shape)) and long == sorted(long)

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
        for item in spelled_out(index, len(self.axes)):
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

    def transpose(self, *axes: Any) -> "Selection":
        # NumPy reads the arguments: in this array, each axis's length is its number.
        order = np.empty(range(len(self.axes))).transpose(*axes).shape
        return Selection(self.rank, self.picks, tuple(self.axes[position] for position in order))

    def reshape(self, shape: Shape) -> "Selection":
        """To a shape that differs only in its axes of length 1."""
        squeezed = self[tuple(0 if n == 1 else slice(None) for n in self.shape)]
        return squeezed[tuple(None if n == 1 else slice(None) for n in shape)]

    def chunk_grid(self, chunks: Shape, shifts: Shape = ()) -> tuple[Shape, Shape]:
        """The stored chunks as the view sees them: their shape, and how far its first element lies into one.

        `shifts` says the same of the stored array's first element.
        """
        sides, origin = [], []
        for axis in self.axes:
            pick, side = self.picks[axis], chunks[axis] if axis < self.rank else 1
            start = pick.start + (shifts[axis] if axis < len(shifts) else 0)
            within = start % side if pick.step > 0 else side - 1 - start % side
            sides.append(-(-side // abs(pick.step)))
            origin.append(within // abs(pick.step))
        return tuple(sides), tuple(origin)

    def overlaps(self, other: "Selection") -> bool:
        return 0 not in self.shape + other.shape and all(map(_meet, self.box, other.box))


def without_ones(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def spelled_out(index: Any, rank: int) -> list[Any]:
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
    if not -len(pick) <= operator.index(item) < len(pick):
        raise IndexError(f"index {item} is out of bounds for axis {axis} with size {len(pick)}")
    return range(pick[item], pick[item] + 1)


def _meet(a: range, b: range) -> bool:
    # Two progressions meet once in every common period, if they meet at all.
    first = max(-(-(b.start - a.start) // a.step), 0)
    return any(value in b for value in a[first : first + b.step // math.gcd(a.step, b.step)])
