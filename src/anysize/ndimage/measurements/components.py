"""The connected components of a bitmap, numbered in raster order.

Each run is a node of a forest, which has the same number of slots for each word. Every slab is labelled alone, and
`seams` then joins the components that cross from one to another. No step depends on the length of a path, so a maze
costs what any image with as many runs does.
"""

from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.ndimage.measurements.bitmap import WORD, Layout, run_starts, visit_contacts
from anysize.ndimage.measurements.forest import attach, climb, climb_all, unite, unite_alone
from anysize.ndimage.measurements.seams import joined
from anysize.opkit.arrays import (
    chunks_of,
    is_placeholder,
    kept,
    new_working,
    new_zeros,
    on_host,
    require_room,
)
from anysize.opkit.taped import repeatable

# For no more words than this, it is quicker to give each all the slots that it may need than to count them.
_FEW_WORDS = 2**12


class Components(NamedTuple):
    bitmap: Any
    labels: Any  # of the runs. It has the bitmap's shape, but for `slots` elements in place of each word.
    slots: int
    total: int


def working_bytes(layout: Layout, slots: int = 1) -> list[int]:
    """The sizes of the arrays that `components_of` makes. How many slots it needs is not known before it starts."""
    return [4 * slots * layout.size, layout.size, 4 * layout.size]


def components_of(bitmap: Any, layout: Layout) -> Components:
    words = kept(bitmap.reshape(layout.slabs, layout.slab), (1, -1))
    slots = _slots_for(words, layout.joins_runs)
    require_room(bitmap, *working_bytes(layout, slots))
    # With all their arrays resident, the launches wait for nothing.
    links = layout.links if is_placeholder(words) else az.asarray(layout.links)
    forest, ends = _label_slabs(words, links, layout.joins_runs, slots, layout.strips, layout.reach)
    counts = on_host(ends[:, -1])
    labels, total = joined(words, forest, counts, layout) if layout.slabs > 1 else (forest, int(counts[0]))
    labels = labels.reshape(*layout.shape[:-1], -1)
    if chunks := chunks_of(bitmap):
        labels = kept(labels, (*chunks[:-1], tuple(slots * each for each in chunks[-1])))
    return Components(bitmap, labels, slots, total)


def _slots_for(words: Any, joins_runs: bool) -> int:
    if words.size <= _FEW_WORDS and len(words) == 1:
        return WORD >> joins_runs
    _count_runs[words.shape](words, joins_runs, most := new_zeros(words, (1,), np.int32))
    return max(int(on_host(most)[0]), 1)


@repeatable
def _label_slabs(words: Any, links: Any, joins_runs: bool, slots: int, strips: int, reach: int) -> Any:
    """The labels of each slab's runs, counted from 1 in each, and the last new label up to each word."""
    given = links, joins_runs, slots
    forest = kept(_forest_by_strips(words, given, strips, reach) if strips else _forest_at_once(words, given))
    roots = new_working(words, words.shape, np.uint8)
    _count_roots[words.shape](words, joins_runs, slots, forest, roots)
    ends = kept(ops.cumsum(roots, axis=1, dtype=np.int32))
    _number_roots[words.shape](roots, ends, slots, forest)
    if strips:
        _label_runs[words.shape](words, joins_runs, slots, forest)
    else:
        climb_all[forest.shape](forest)
    return forest, ends


def _forest_at_once(words: Any, given: tuple[Any, bool, int]) -> Any:
    """A GPU takes thousands of rows at once, so its unions would climb paths as long, unless those are flat first."""
    forest = new_zeros(words, (len(words), words.shape[1] * given[2]), np.int32)
    _attach_runs[words.shape](words, *given, forest)
    climb_all[forest.shape](forest)
    _unite_runs[words.shape](words, *given, None, 0, forest)
    return forest


def _forest_by_strips(words: Any, given: tuple[Any, bool, int], strips: int, reach: int) -> Any:
    """Atomic operations are slow on a CPU, so there they serve only for the first words of each strip."""
    slabs, length = len(words), words.shape[1] // strips
    forest = new_working(words, (slabs, strips, length * given[2]), np.int32)
    _unite_in_strips[slabs, strips].with_group((1, 1))(words.reshape(slabs, strips, -1), *given, forest)
    forest, depth = forest.reshape(slabs, -1), min(reach, length)
    if strips > 1 and depth:
        _unite_runs[slabs, (strips - 1) * depth](words, *given, length, depth, forest)
    return forest


@az.kernel
def _count_runs(words: Any, joins_runs: bool, most: Any) -> None:
    az.atomic_max(most, 0, run_starts(words[az.index()], joins_runs).bit_count())


@az.kernel
def _unite_in_strips(words: Any, links: Any, joins_runs: bool, slots: int, forest: Any) -> None:
    own_words, own_forest = words[az.index()], forest[az.index()]
    for node in range(len(own_forest)):
        own_forest[node] = 0
    for place in range(len(own_words)):
        visit_contacts(
            own_words[place], place, own_words, place, (links, joins_runs, slots), unite_alone, own_forest
        )


@az.kernel
def _attach_runs(words: Any, links: Any, joins_runs: bool, slots: int, forest: Any) -> None:
    slab, place = az.index()
    visit_contacts(
        words[slab, place], place, words[slab], place, (links, joins_runs, slots), attach, forest[slab]
    )


@az.kernel
def _unite_runs(
    words: Any, links: Any, joins_runs: bool, slots: int, strip: Any, depth: int, forest: Any
) -> None:
    """For every word; or, given the length of a `strip`, between the first `depth` words of each and earlier strips."""
    slab, place = az.index()
    last = place
    if strip is not None:
        last = (place // depth + 1) * strip - 1
        place = last + 1 + place % depth
    visit_contacts(
        words[slab, place], place, words[slab], last, (links, joins_runs, slots), unite, forest[slab]
    )


@az.kernel
def _count_roots(words: Any, joins_runs: bool, slots: int, forest: Any, roots: Any) -> None:
    """The slots that hold no run are zeros too."""
    slab, place = az.index()
    children = sum(int(forest[slab, place * slots + k] != 0) for k in range(slots))
    roots[slab, place] = run_starts(words[slab, place], joins_runs).bit_count() - children


@az.kernel
def _number_roots(roots: Any, ends: Any, slots: int, forest: Any) -> None:
    slab, place = az.index()
    label, last = ends[slab, place] - roots[slab, place], ends[slab, place]
    for k in range(slots if label < last else 0):
        entry = forest[slab, place * slots + k]
        is_root = (entry == 0) & (label < last)
        label += int(is_root)
        forest[slab, place * slots + k] = label if is_root else entry


@az.kernel
def _label_runs(words: Any, joins_runs: bool, slots: int, forest: Any) -> None:
    slab, place = az.index()
    for k in range(run_starts(words[slab, place], joins_runs).bit_count()):
        climb(forest[slab], place * slots + k)
