"""Views of one array that lie close together, such as `u[2:]` and `u[:-2]`, as one array with constant offsets.

The kernel is then an ordinary stencil, whose neighbouring items share their loads, and it takes fewer buffers.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from anysize.compiler.frontend.traced.formula import Read
from anysize.expression.flattening import READ, Input

Reads = dict[int, tuple[Input, Read]]  # by the step

_FURTHEST = 8


def joined(reads: Mapping[int, tuple[Input, Read]]) -> Reads:
    """Those that have a neighbour. They are views of resident arrays."""
    alike: dict[Hashable, dict[int, Any]] = {}
    for k, (each, read) in reads.items():
        view = each.array
        if min(view.strides, default=0) > 0 and (place := _place_of(each)) is not None:
            alike.setdefault((each.allocation, read, view.shape, view.strides, view.dtype), {})[k] = place
    found: Reads = {}
    for places in alike.values():
        while len(places) > 1:
            first = next(iter(places))
            near = {k: own for k, own in places.items() if abs(own - places[first]).max() <= _FURTHEST}
            found |= _as_one(*reads[first], near) if len(near) > 1 else {}
            places = {k: own for k, own in places.items() if k not in near}
    return found


def _place_of(each: Input) -> np.ndarray | None:
    """The index of its first element in the allocation, seen with its strides and one more axis for the channels."""
    assert each.allocation
    steps, rest = (*each.array.strides, each.array.itemsize), each.array.ctypes.data - each.allocation.address
    place = np.zeros(len(steps), int)
    for axis in sorted(range(len(steps)), key=lambda axis: -steps[axis]):
        place[axis], rest = divmod(rest, steps[axis])
    return None if rest else place


def _as_one(first: Input, read: Read, places: dict[int, Any]) -> Reads:
    view, allocation = first.array, first.allocation
    assert allocation
    low, high = np.min([*places.values()], 0), np.max([*places.values()], 0)
    rank, steps = view.ndim + (high[-1] > low[-1]), np.array((*view.strides, view.itemsize))
    shape, start = high - low + np.array((*view.shape, 1)), int(low @ steps)
    if start + (shape - 1) @ steps + view.itemsize > allocation.nbytes:
        return {}
    array = np.ndarray(shape[:rank].tolist(), view.dtype, allocation.host, start, steps[:rank].tolist())
    whole, owner = Input(READ, array, allocation), min(places)
    return {
        k: (
            whole,
            Read(
                (*read.axes, None)[:rank], tuple((own - low)[:rank].tolist()), None if k == owner else owner
            ),
        )
        for k, own in places.items()
    }
