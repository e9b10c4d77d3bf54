"""Union-find, as kernel functions that any number of work items may call at once.

A node's entry is 0 if it is a root, and otherwise the step back to an ancestor, which is negative. So a table of zeros
is a forest of lone nodes, and a tree's root is its first node, whatever the order of the unions. Once the unions are
over, each root is given a label, which is positive, and that is passed on to the other nodes.
"""

from typing import Any

import anysize.public as az


@az.func
def unite(forest: Any, one: Any, other: Any) -> None:
    _splice(forest, one, other, az.atomic_load, az.atomic_min)


@az.func
def unite_alone(forest: Any, one: Any, earlier: Any) -> None:
    """For a forest that no other item touches. The usual case stores to a place that no load decides, so none waits."""
    if _load(forest, one) == 0:
        forest[az.uint32(one)] = earlier + _load(forest, earlier) - one
    else:
        _splice(forest, one, earlier, _load, _replace)


def _splice(forest: Any, one: Any, other: Any, load: Any, lower: Any) -> None:
    """Rem's method: the node with the later parent takes the other's, and the two parents are then united in turn.

    If another item has lowered that entry meanwhile, it is still the two parents that met there which are carried on.
    """
    while True:
        parent, other_parent = one + load(forest, one), other + load(forest, other)
        if parent == other_parent:
            break
        one, other = (one, other_parent) if parent > other_parent else (other, parent)
        step = lower(forest, one, other - one)
        if step == 0:
            break
        one += step


def _load(forest: Any, node: Any) -> Any:
    """An unsigned index cannot count from the end, which saves a test."""
    return forest[az.uint32(node)]


def _replace(forest: Any, node: Any, entry: Any) -> Any:
    old, forest[az.uint32(node)] = forest[az.uint32(node)], entry
    return old


@az.func
def attach(forest: Any, one: Any, earlier: Any) -> None:
    """Make `earlier` the parent, unless there is an earlier one. The two must still be united."""
    az.atomic_min(forest, one, earlier - one)


@az.func
def climb(forest: Any, node: Any) -> None:
    """Give a node the label of its root, or if that has none yet, the root as its parent.

    Each step is stored, so the items that climb a path together halve it with each.
    """
    entry = az.atomic_load(forest, node)
    while entry < 0:
        above = az.atomic_load(forest, node + entry)
        if above == 0:
            break
        entry = entry + above if above < 0 else above
        az.atomic_exchange(forest, node, entry)


@az.kernel
def climb_all(forests: Any) -> None:
    row, node = az.index()
    climb(forests[row], node)
