"""From the steps of a kernel to its formula and arguments, with as few axes and arrays as they allow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.strided import StridedView
from anysize.compiler.frontend.traced.formula import Fold, Formula, Gather, Position, Read
from anysize.compiler.frontend.traced.values import HALF, stored_type
from anysize.compiler.ir.call import MAX_RANK, Shape
from anysize.expression.flattening import COUNT, READ, Flat, Input
from anysize.expression.neighbours import joined
from anysize.runtime.resident.allocation import Allocation

# The offsets between views are compiled in, which only a larger launch repays.
LEAST_JOINED = 2**14


class Bound:
    """A formula with its arrays, the allocations of those that are resident, and its scalars."""

    def __init__(self, flat: Flat, merged: int = 0, written: Allocation | None = None) -> None:
        """The grid has `merged` axes fewer than the expression had."""
        self.arrays: list[Any] = []
        self.allocations: dict[int, Any] = {}
        self.scalars: list[Any] = []
        self.numbers: dict[int, np.generic] = {}  # the graph's, by the position of the first scalar of each
        inputs, steps = iter(flat.inputs), list(flat.steps)
        reads: dict[int, tuple[Input, Read]] = {}
        arrays: dict[int, Input] = {}
        for k, (what, *rest) in enumerate(steps):
            if what is READ:
                reads[k] = _without_broadcasting(next(inputs))
            elif what is COUNT:
                steps[k] = (self._position(next(inputs)), *rest)
            elif what is None:
                self.numbers[len(self.scalars)] = number = next(inputs)
                self.scalars += parts_of(number)
            elif type(what) is Gather and what.earlier is None:
                arrays[k] = next(inputs)
            elif type(what) is Fold:
                steps[k] = (what._replace(axis=what.axis - merged), *rest)
                self.scalars += [] if what.is_fixed else [next(inputs)]
        large = {
            k: (each, read)
            for k, (each, read) in reads.items()
            if each.allocation not in (None, written) and each.array.size >= LEAST_JOINED
        }
        for k, (each, read) in (reads | joined(large)).items():
            steps[k] = (read, *steps[k][1:])
            arrays |= {k: each} if read.earlier is None else {}
        for k in sorted(arrays):
            self.add_array(arrays[k])
        self.formula = _formula(tuple(steps))

    def add_array(self, each: Input) -> None:
        if each.allocation:
            self.allocations[len(self.arrays)] = each.allocation
        self.arrays.append(_as_stored(each.array))

    def _position(self, count: Input) -> Position:
        pairs = zip(count.array.shape, count.array.strides, strict=True)
        factors = [stride if n > 1 else 0 for n, stride in pairs]
        self.scalars += [k for k in (count.start, *(k for k in factors if abs(k) > 1)) if k]
        return Position(tuple(k if abs(k) <= 1 else None for k in factors), bool(count.start))


def parts_of(number: np.generic) -> tuple[Any, ...]:
    value = number.item()
    return (value.real, value.imag) if type(value) is complex else (value,)


_formula = lru_cache(maxsize=1024)(Formula)


def merge_axes(inputs: list[Input], rank: int) -> int:
    """Leave as few of the first `rank` axes as all allow, in the first one's memory order. Gives their number.

    A file keeps its own, for its chunks' sake.
    """
    shape = inputs[0].array.shape[:rank]
    if not all(isinstance(each.array, np.ndarray) for each in inputs):
        if 0 < rank <= MAX_RANK:
            return rank
        inputs[0].array = _with_views(inputs[0].array)
    order, merged = _merged(shape, tuple(each.array.strides for each in inputs))

    def change(view: np.ndarray) -> np.ndarray:
        return view.transpose(*order, *range(rank, view.ndim)).reshape(merged + view.shape[rank:], copy=False)

    for each in inputs if (order, merged) != (tuple(range(rank)), shape) else ():
        each.change(change)
    return len(merged)


@lru_cache(maxsize=1024)
def _merged(shape: Shape, strides: tuple[Shape, ...]) -> tuple[Shape, Shape]:
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[0][axis]))
    lengths, last = [1], None
    for axis in (axis for axis in order if shape[axis] > 1):
        if last is not None and any(own[last] != own[axis] * shape[axis] for own in strides):
            lengths.append(1)
        lengths[-1], last = lengths[-1] * shape[axis], axis
    return tuple(order), tuple(lengths)


def batches(inputs: list[Input], rank: int) -> Iterator[None]:
    """Step through the shortest axes, and leave each input at that place."""
    shape = inputs[0].array.shape[:rank]
    if len(shape) <= MAX_RANK:
        yield
        return
    stepped = sorted(range(len(shape)), key=shape.__getitem__)[: len(shape) - MAX_RANK]
    wholes = [(each.array, each.start) for each in inputs]
    for index in itertools.product(
        *(range(n) if k in stepped else [slice(None)] for k, n in enumerate(shape))
    ):
        for each, whole in zip(inputs, wholes, strict=True):
            each.array, each.start = whole
            each.change(lambda view: view[index])  # noqa: B023
        yield


def _without_broadcasting(each: Input) -> tuple[Input, Read]:
    strides, own = each.array.strides, Input(READ, each.array, each.allocation)
    if 0 in strides:
        index = (*(slice(None) if stride else 0 for stride in strides), ...)
        own.change(lambda view: view[index])
    return own, Read(tuple(axis for axis, stride in enumerate(strides) if stride))


def _with_views(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) or array.has_views else StridedView.of(array)


def _as_stored(array: Any) -> Any:
    """As a program takes it: see `stored_type`."""
    dtype = array.dtype
    if dtype.kind == "c" or dtype.char == HALF.char:
        part = stored_type(dtype.newbyteorder("=")).newbyteorder(dtype.byteorder)
        (seen := Input(READ, _with_views(array))).change(
            lambda view: (view[..., None] if dtype.kind == "c" else view).view(part)
        )
        array = seen.array
    return array if isinstance(array, np.ndarray) else Array(array)
