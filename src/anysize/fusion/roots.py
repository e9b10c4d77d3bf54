"""The arrays of a block. Views of one memory become one *root*, in which each is an index that is linear."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.passes.outline import outline_of
from anysize.job.memory_maps import is_on_heap
from anysize.job.overlap import changes_elsewhere, identity
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.store import is_lossy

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
    allocation: Allocation | None
    # Roots have the same family if they may overlap, in a way that a fused job cannot follow.
    family: int


def find_roots(calls: Sequence[Call]) -> tuple[list[Root], list[tuple[Use, ...]]]:
    views: dict[object, tuple[Any, Allocation | None]] = {}
    keys = [[_key(array) for array in call.arrays] for call in calls]
    written: set[object] = set()
    for call, own in zip(calls, keys, strict=True):
        outputs = outline_of(call.program).written
        written.update(own[k] for k in outputs)
        for k, key in enumerate(own):
            # Of two equal views, the one that is only read may be unable to take the other's results.
            if key not in views or k in outputs:
                views[key] = call.arrays[k], call.allocations.get(k)
    roots: list[Root] = []
    uses: dict[object, Use] = {}
    arrays = {key: array for key, (array, _) in views.items()}
    families = _by_address(arrays)
    for number, family in zip(_family_numbers(families, arrays, written), families, strict=True):
        allocation = views[family[0]][1]
        common = _common_root([views[key][0] for key in family], allocation) if len(family) > 1 else None
        if common is None:
            for key in family:
                uses[key] = Use(len(roots), None)
                roots.append(Root(*views[key], number))
        else:
            array, embeddings = common
            uses |= {key: Use(len(roots), each) for key, each in zip(family, embeddings, strict=True)}
            roots.append(Root(array, allocation, number))
    return roots, [tuple(uses[key] for key in own) for own in keys]


def _key(array: Any) -> object:
    # What is read back from a packed variable is not what was written, so no launch may take it from a tile.
    return object() if is_lossy(array) else identity(array)


def _by_address(arrays: dict[object, Any]) -> list[list[object]]:
    """The sets of arrays whose memory interleaves. One that is not in memory is alone in its set."""
    in_memory = {key: byte_bounds(array) for key, array in arrays.items() if isinstance(array, np.ndarray)}
    families: list[list[object]] = []
    end = 0
    for key, (low, high) in sorted(in_memory.items(), key=lambda item: item[1]):
        if not families or low >= end:
            families.append([])
        families[-1].append(key)
        end = max(end, high)
    elsewhere = [[key] for key in arrays if key not in in_memory]
    # In the order of their first use, so that a block numbers its arrays alike wherever they lie.
    order = {key: position for position, key in enumerate(arrays)}
    ordered = [sorted(family, key=order.__getitem__) for family in families + elsewhere]
    return sorted(ordered, key=lambda family: order[family[0]])


def _family_numbers(sets: list[list[object]], arrays: dict[object, Any], written: set[object]) -> list[int]:
    """Sets that overlap through a file have one number."""
    numbers = list(range(len(sets)))
    if all(map(is_on_heap, arrays.values())):
        return numbers
    for (j, ours), (k, theirs) in itertools.permutations(enumerate(sets), 2):
        if any(changes_elsewhere(arrays[a], arrays[b]) for a in ours if a in written for b in theirs):
            numbers = [numbers[j] if number == numbers[k] else number for number in numbers]
    return numbers


def _common_root(
    views: Sequence[Any], allocation: Allocation | None
) -> tuple[Any, list[Embedding | None]] | None:
    """One of the views, or the array that they were cut from, of which all the others are parts."""
    parent = allocation.whole if allocation else views[0].base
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
