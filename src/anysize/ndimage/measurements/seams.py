"""Joining the components of slabs, across the seams between them.

The components that reach a slab's first or last words are the nodes of a second forest, which is far smaller than the
image. A component keeps its place in the numbering unless that forest joins it to an earlier one.
"""

from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.ndimage.measurements.bitmap import Layout, visit_contacts
from anysize.ndimage.measurements.forest import climb_all, unite
from anysize.opkit.arrays import kept, new_working, new_zeros, on_host


def seam_bytes(layout: Layout, slots: int) -> list[int]:
    """The sizes of the copies of the slabs' two faces."""
    return [4 * slots * layout.slabs * min(layout.reach, layout.slab)] * 2 * (layout.slabs > 1)


def joined(words: Any, labels: Any, counts: np.ndarray, layout: Layout) -> tuple[Any, int]:
    """The labels of the runs in the whole image, and their number, from those in each slab and their `counts`."""
    if not counts.any():
        return labels, 0
    dtype = np.int32 if counts.sum(dtype=np.int64) < 2**31 else np.int64
    grid, depth = (layout.slabs, int(counts.max())), min(max(layout.reach, 1), layout.slab)
    slots = kept(labels).shape[1] // layout.slab
    faces = labels[:, : depth * slots], labels[:, -depth * slots :]
    is_node = new_zeros(words, grid, np.uint8)
    for face in faces:
        _mark[face.shape](face, is_node)
    nodes, total = _numbered(is_node, dtype)
    forest = new_zeros(words, (total + 1,), dtype)
    first, last = (_looked_up(face, nodes, new_working(words, face.shape, dtype)) for face in faces)
    _unite_slabs(words, first, last, slots, layout, forest)
    is_first = new_working(words, grid, np.uint8)
    _find_firsts[grid](is_node, nodes, kept(forest), counts, is_first)
    numbers, total = _numbered(is_first, dtype)
    _label_root_nodes[grid](is_node, is_first, nodes, numbers, forest)
    climb_all[1, len(forest)](forest[np.newaxis])
    _take_labels[grid](is_node, nodes, forest, numbers)
    result = labels if dtype is np.int32 else new_working(words, labels.shape, dtype)
    return _looked_up(labels, numbers, result), total


def _numbered(flags: Any, dtype: Any) -> tuple[Any, int]:
    """The running count of the flags in raster order, and their total."""
    numbers = kept(ops.cumsum(kept(flags), dtype=dtype).reshape(flags.shape), (1, -1))
    return numbers, int(on_host(numbers[-1:, -1])[0])


def _looked_up(labels: Any, table: Any, result: Any) -> Any:
    _look_up[labels.shape](labels, table, result)
    return kept(result)


def _unite_slabs(words: Any, first: Any, last: Any, slots: int, layout: Layout, forest: Any) -> None:
    """`first` and `last` have the nodes of the runs in each slab's two faces."""
    (slabs, length), depth, backs = words.shape, first.shape[1] // slots, layout.links[:, 0]
    # Only where a plane is larger than a slab do links lead further than to the one before.
    for apart in sorted({*(backs // length).tolist(), *(-(-backs // length)).tolist()} & {*range(1, slabs)}):
        links = layout.links - [(apart - 1) * length + depth, 0, 0, 0]
        faces = words[apart:, :depth], words[:-apart, -depth:], first[apart:], last[:-apart]
        _unite_faces[slabs - apart, depth](*faces, links, layout.joins_runs, slots, forest)


@az.kernel
def _mark(labels: Any, is_node: Any) -> None:
    slab, place = az.index()
    if labels[slab, place] > 0:
        is_node[slab, labels[slab, place] - 1] = 1


@az.kernel
def _look_up(labels: Any, table: Any, result: Any) -> None:
    slab, place = az.index()
    label = labels[slab, place]
    result[slab, place] = table[slab, min(label, table.shape[1]) - 1] if label > 0 else 0


@az.kernel
def _unite_faces(
    words: Any,
    others: Any,
    nodes: Any,
    other_nodes: Any,
    links: Any,
    joins_runs: bool,
    slots: int,
    forest: Any,
) -> None:
    slab, place = az.index()
    given, context = (links, joins_runs, slots), (forest, nodes[slab], other_nodes[slab])
    visit_contacts(words[slab, place], place, others[slab], words.shape[1] - 1, given, _unite_nodes, context)


def _unite_nodes(context: Any, slot: Any, other_slot: Any) -> None:
    forest, nodes, other_nodes = context
    unite(forest, nodes[slot], other_nodes[other_slot])


@az.kernel
def _find_firsts(is_node: Any, nodes: Any, forest: Any, counts: Any, is_first: Any) -> None:
    p = az.index()
    is_first[p] = p[1] < counts[p[0]] and not (is_node[p] and forest[nodes[p]] < 0)


@az.kernel
def _label_root_nodes(is_node: Any, is_first: Any, nodes: Any, numbers: Any, forest: Any) -> None:
    p = az.index()
    if is_node[p] and is_first[p]:
        forest[nodes[p]] = numbers[p]


@az.kernel
def _take_labels(is_node: Any, nodes: Any, forest: Any, numbers: Any) -> None:
    p = az.index()
    if is_node[p]:
        numbers[p] = forest[nodes[p]]
