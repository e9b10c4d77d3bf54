"""The arrays of a block. Views of one memory become one *root*, in which each is an index that is linear."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anysize.ir.call import Call, Shape
from anysize.launch.arguments import is_read_only
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.storage import identity, share_elements

# For each axis of the root: the index of the view's first element, and the step of each axis of the view.
Embedding: TypeAlias = tuple[tuple[int, Shape], ...]


_MOST_CANDIDATES = 4


class Geometry(NamedTuple):
    address: int
    shape: Shape
    strides: Shape
    dtype: np.dtype


class Use(NamedTuple):
    """One argument of one launch."""

    root: int
    embedding: Embedding | None  # None if it is the root itself


@dataclass(frozen=True, slots=True)
class Root:
    array: Any
    home: Allocation | None
    # Roots have the same family if they may overlap, in a way that a pipeline cannot follow.
    family: int


def find_roots(calls: Sequence[Call]) -> tuple[list[Root], list[tuple[Use, ...]]]:
    views: dict[object, tuple[Any, Allocation | None]] = {}
    keys = [[_key(array) for array in call.arrays] for call in calls]
    for call, own in zip(calls, keys, strict=True):
        for k, key in enumerate(own):
            # Of two equal views, a read-only one could not take the other's results.
            if key not in views or (is_read_only(views[key][0]) and not is_read_only(call.arrays[k])):
                views[key] = call.arrays[k], call.homes.get(k)
    roots: list[Root] = []
    uses: dict[object, Use] = {}
    for number, family in enumerate(_families({key: array for key, (array, _) in views.items()})):
        home = views[family[0]][1]
        common = _common_root([views[key][0] for key in family], home) if len(family) > 1 else None
        if common is None:
            for key in family:
                uses[key] = Use(len(roots), None)
                roots.append(Root(*views[key], number))
        else:
            array, embeddings = common
            uses |= {key: Use(len(roots), each) for key, each in zip(family, embeddings, strict=True)}
            roots.append(Root(array, home, number))
    return roots, [tuple(uses[key] for key in own) for own in keys]


def _key(array: Any) -> object:
    if isinstance(array, np.ndarray):
        return Geometry(array.ctypes.data, array.shape, array.strides, array.dtype)
    return identity(array)


def _families(arrays: dict[object, Any]) -> list[list[object]]:
    in_memory = {key: byte_bounds(array) for key, array in arrays.items() if isinstance(array, np.ndarray)}
    families: list[list[object]] = []
    end = 0
    for key, (low, high) in sorted(in_memory.items(), key=lambda item: item[1]):
        if not families or low >= end:
            families.append([])
        families[-1].append(key)
        end = max(end, high)
    elsewhere: list[list[object]] = []
    for key in (key for key in arrays if key not in in_memory):
        joined = [
            each for each in elsewhere if any(share_elements(arrays[key], arrays[other]) for other in each)
        ]
        elsewhere = [each for each in elsewhere if each not in joined]
        elsewhere.append([*(other for each in joined for other in each), key])
    # In the order of their first use, so that a block numbers its arrays alike wherever they lie.
    order = {key: position for position, key in enumerate(arrays)}
    ordered = [sorted(family, key=order.__getitem__) for family in families + elsewhere]
    return sorted(ordered, key=lambda family: order[family[0]])


def _common_root(views: Sequence[Any], home: Allocation | None) -> tuple[Any, list[Embedding | None]] | None:
    """One of the views, or the array that they were cut from, of which all the others are parts."""
    if not isinstance(views[0], np.ndarray):
        return None
    parent = home.whole if home else views[0].base
    candidates = sorted(views, key=lambda view: (-view.size, -view.ndim))[:_MOST_CANDIDATES]
    for root in [*candidates, *([parent] if isinstance(parent, np.ndarray) else [])]:
        geometry = Geometry(0, root.shape, root.strides, root.dtype)
        own = [
            Geometry(view.ctypes.data - root.ctypes.data, view.shape, view.strides, view.dtype)
            for view in views
        ]
        embeddings = [None if each == geometry else _embedding(each, geometry) for each in own]
        is_writable = root.flags.writeable or not any(view.flags.writeable for view in views)
        if is_writable and all(
            found is not None or each == geometry for found, each in zip(embeddings, own, strict=True)
        ):
            return root, embeddings
    return None


@lru_cache(maxsize=4096)
def _embedding(view: Geometry, root: Geometry) -> Embedding | None:
    axes = sorted((axis for axis, n in enumerate(root.shape) if n > 1), key=lambda axis: -root.strides[axis])
    pitches = [root.strides[axis] for axis in axes]
    reaches = [root.strides[axis] * root.shape[axis] for axis in axes]
    # Each address must be one index, as it is in a dense array and in forward slices of one.
    is_nested = all(pitch >= reach > 0 for pitch, reach in zip(pitches, reaches[1:], strict=False))
    if view.dtype != root.dtype or not axes or not is_nested or pitches[-1] <= 0 or 0 in view.shape:
        return None
    starts, rest = [0] * len(root.shape), view.address
    for axis in axes:
        starts[axis], rest = divmod(rest, root.strides[axis])
    steps = [[0] * len(view.shape) for _ in root.shape]
    for own, (n, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        if n > 1 and stride:
            along = next((axis for axis in axes if stride % root.strides[axis] == 0), None)
            if along is None:
                return None
            steps[along][own] = stride // root.strides[along]
    for start, own_steps, length in zip(starts, steps, root.shape, strict=True):
        moves = [step * (n - 1) for step, n in zip(own_steps, view.shape, strict=True)]
        if (
            start + sum(min(move, 0) for move in moves) < 0
            or start + sum(max(move, 0) for move in moves) >= length
        ):
            return None
    return None if rest else tuple(zip(starts, map(tuple, steps), strict=True))
