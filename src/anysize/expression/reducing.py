"""Making the node of a reduction. It waits only where that may save a pass over its operand."""

import math
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.readers import latest_pending
from anysize.expression.folds import Reduction, may_fold
from anysize.expression.graph import Graph
from anysize.expression.node import Node
from anysize.launch.deferral import is_fusing

# Each keeps its operand's arrays alive, which may be far larger than itself.
_MOST_WAITING = 4


def reduction(what: Reduction, array: Array, dtype: np.dtype) -> Array:
    """Without the reduced axes. One that is equal to another that still waits shares its pass."""
    operand: Any = array._operand()
    shape = tuple(n for axis, n in enumerate(operand.shape) if axis not in what.axes)
    node = Node(what, dtype, shape, (operand,))
    if is_fusing() or not (node.reads_files or may_fold(node)):
        return Array(node.computed())
    waiting = _waiting()
    for other in waiting:
        if other.signature == node.signature and Graph(other).has_values_of(Graph(node)):
            return Array(other).astype(dtype)
    for other in waiting[_MOST_WAITING - 1 :][::-1]:
        other.computed()
    node.has_reductions = node.has_offsets = True
    node.cost *= math.prod(operand.shape[axis] for axis in what.axes)
    if guide := operand.guide if operand.is_pending else operand if node.reads_files else None:
        first = (*(0 if axis in what.axes else slice(None) for axis in range(len(operand.shape))), ...)
        node.guide = guide.viewed(lambda view: view[first])
        node.chunks, node.is_in_strips = node.guide.chunks, guide.root.is_in_strips
    return Array(node)


def _waiting() -> list[Node]:
    """The latest first."""
    roots: list[Any] = [each._store for each in latest_pending()]
    nodes = (node for root in roots if root.is_pending and root.has_reductions for node in root.nodes())
    return list(
        {id(node): node for node in nodes if type(node.what) is Reduction and not node.stored}.values()
    )
