"""Joining the components of slabs, across the seams between them.

Those components are the nodes of a second forest, which has a row for each slab. A component keeps its place in the
numbering unless that forest joins it to an earlier one.

A union only gives a node an earlier parent. So if the seams are taken from the last to the first, no path leads back
past the seam at hand, and the labels can then be passed on from the first slab to the last. A forest that no tile holds
is swept in that way, some rows at a time.
"""

from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.ndimage.measurements.bitmap import Layout, visit_contacts
from anysize.ndimage.measurements.forest import climb_all, unite
from anysize.opkit import hardware
from anysize.opkit.arrays import kept, new_working, new_zeros, on_host, require_room


def joined(words: Any, labels: Any, counts: np.ndarray, layout: Layout) -> tuple[Any, int]:
    """The labels of the runs in the whole image, and their number, from those in each slab and their `counts`."""
    dtype = np.dtype(np.int32 if counts.sum(dtype=np.int64) < 2**31 else np.int64)
    grid = layout.slabs, max(int(counts.max()), 1)
    size = grid[0] * grid[1]
    require_room(words, size * dtype.itemsize, size, size * dtype.itemsize)
    forest, furthest = new_zeros(words, grid, dtype), -(-layout.reach // layout.slab)
    height = max(min(hardware.largest_window(), 2**32) // (grid[1] * dtype.itemsize) - furthest, 1)
    # Each is some slabs, after the earlier ones that their links may lead to.
    stages = [
        (max(start - furthest, 0), start, min(start + height, grid[0])) for start in range(0, grid[0], height)
    ]
    kept(labels)
    for first, start, stop in reversed(stages):
        _unite_slabs(words[first:stop], labels[first:stop], start - first, layout, forest[first:stop])
    total = _label_roots(kept(forest), counts)
    for first, _, stop in stages:
        nodes = forest[first:stop].reshape(1, -1)
        climb_all[nodes.shape](nodes)
    result = labels if dtype == labels.dtype else new_working(words, labels.shape, dtype)
    _look_up[labels.shape](labels, kept(forest, (1, -1)), result)
    return result, total


def _unite_slabs(words: Any, labels: Any, start: int, layout: Layout, forest: Any) -> None:
    """Unite the first words of the slabs from `start` on with the last words of earlier ones."""
    (slabs, length), backs = words.shape, layout.links[:, 0]
    depth, slots = min(layout.reach, length), labels.shape[1] // length
    # Only where a plane is larger than a slab do links lead further than to the one before.
    for apart in sorted({*(backs // length).tolist(), *(-(-backs // length)).tolist()} & {*range(1, slabs)}):
        own, other = slice(max(start, apart), None), slice(max(start - apart, 0), -apart)
        links = layout.links - [(apart - 1) * length + depth, 0, 0, 0]
        _unite_faces[slabs - own.start, depth](
            (words[own, :depth], labels[own, : depth * slots], own.start),
            (words[other, -depth:], labels[other, -depth * slots :], other.start),
            (links, layout.joins_runs, slots),
            forest.shape[1],
            forest.reshape(-1),
        )


def _label_roots(forest: Any, counts: np.ndarray) -> int:
    """Gives their number."""
    is_root = new_working(forest, forest.shape, np.uint8)
    _find_roots[forest.shape](forest, counts, is_root)
    numbers = kept(ops.cumsum(is_root, dtype=forest.dtype))
    _number_roots[forest.shape](is_root, numbers.reshape(forest.shape), forest)
    return int(on_host(numbers[-1:])[0])


@az.kernel
def _unite_faces(own: Any, other: Any, given: Any, width: int, forest: Any) -> None:
    """A face is the words of some slabs, the labels of their runs, and the first slab's row of the forest."""
    slab, place = az.index()
    sides = tuple((labels[slab], (row + slab) * width - 1) for _, labels, row in (own, other))
    last = other[0].shape[1] - 1
    visit_contacts(own[0][slab, place], place, other[0][slab], last, given, _unite_labels, (forest, sides))


def _unite_labels(context: Any, slot: Any, other_slot: Any) -> None:
    forest, ((labels, before), (other_labels, other_before)) = context
    unite(forest, before + labels[slot], other_before + other_labels[other_slot])


@az.kernel
def _find_roots(forest: Any, counts: Any, is_root: Any) -> None:
    slab, node = az.index()
    is_root[slab, node] = (node < counts[slab]) & (forest[slab, node] == 0)


@az.kernel
def _number_roots(is_root: Any, numbers: Any, forest: Any) -> None:
    p = az.index()
    forest[p] = numbers[p] if is_root[p] else forest[p]


@az.kernel
def _look_up(labels: Any, table: Any, result: Any) -> None:
    slab, place = az.index()
    label = labels[slab, place]
    result[slab, place] = table[slab, min(label, table.shape[1]) - 1] if label > 0 else 0
