"""Expressions that read an array at indices which are expressions themselves."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.compiler.frontend.traced.formula import Function, Gather
from anysize.compiler.frontend.traced.values import Real
from anysize.compiler.ir.call import MAX_RANK, Shape
from anysize.errors import Location
from anysize.expression.elementwise import I64, checked_dtype, traced
from anysize.expression.flattening import View
from anysize.expression.node import Node

_COST = 4
_MOST_PASSED = 40  # nodes, through which a gather goes down to their files


def elements_at(array: Array, indices: Sequence[Array]) -> Array:
    """There is an index for each axis. They broadcast, and are in range."""
    shape = np.broadcast_shapes(*(each.shape for each in indices))
    if array.ndim > MAX_RANK:
        flat = sum(index * math.prod(array.shape[k + 1 :]) for k, index in enumerate(indices))
        array, indices = array.ravel(), [flat]  # type: ignore[list-item]
    operands = tuple(each._operand() for each in indices)
    source, dtype = array._operand(), checked_dtype(array.dtype)
    if type(source) is Node and source.is_streamed and source.count <= _MOST_PASSED:
        return Array(_gathered(source, operands, shape))
    return Array(Node(Gather(), dtype, shape, operands, _COST, source))


def _gathered(source: Any, indices: tuple[Any, ...], shape: Shape) -> Node:
    """A function of files' elements is applied to those that are gathered, so that it need not be stored first."""
    node = _with_views_inside(source)
    if not (type(node) is Node and type(node.what) is Function and node.reads_files and node.operands):
        return Node(Gather(), source.dtype, shape, indices, _COST, source)

    def of_operand(operand: Any) -> Any:
        own = zip(indices[len(indices) - len(operand.shape) :], operand.shape, strict=True)
        return _gathered(operand, tuple(index if n > 1 else np.int64(0) for index, n in own), shape)

    operands = tuple(of_operand(each) if each.shape else each for each in node.operands)
    return Node(node.what, node.dtype, shape, operands, node.own_cost)


def _with_views_inside(node: Any) -> Any:
    """A view of a function's result, as that function of views. Anything else stays as it is."""
    if not (type(node) is Node and type(node.what) is View and node.what.can_descend):
        return node
    parent, change = _with_views_inside(node.operands[0]), node.what.change
    if not (type(parent) is Node and type(parent.what) is Function and parent.operands):
        return node
    try:
        operands = tuple(
            each.viewed(lambda view: change(np.broadcast_to(view, parent.shape, subok=True)))
            if each.shape
            else each
            for each in parent.operands
        )
    except ValueError:  # a reshape that an operand cannot follow
        return node
    return Node(parent.what, node.dtype, node.shape, operands, parent.own_cost)


def checked(index: Array, length: int, axis: int, at: Location) -> Array:
    """Counted from the start. One that is out of range fails the kernel that meets it, and names the user's line."""
    return traced(_checker(axis, at), I64, index, np.int64(length), cost=_COST)


@lru_cache(maxsize=1024)
def _checker(axis: int, at: Location) -> Callable[[Real, Real], Real]:
    def check(index: Real, length: Real) -> Real:
        wide = (index.op("min", 2**63 - 1) if index.type == np.uint64 else index).to(I64)
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        index.trace.check((wide >= -length) & (wide < length), IndexError, message, wide, length, at=at)
        return wide.op("from_end", length)

    return check
