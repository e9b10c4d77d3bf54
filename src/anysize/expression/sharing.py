"""Whether to compute an expression wherever it is needed, or once, and store it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from anysize.array.resident import Resident
from anysize.expression.flattening import View
from anysize.expression.folds import Reduction
from anysize.runtime.store import Store

if TYPE_CHECKING:
    from anysize.expression.node import Node

# To store a value and load it again costs about this many vector instructions, and a launch about this many.
_ROUND_TRIP, _LAUNCH = 32, 100_000
_BY_DISK = 16  # times as many, through a scratch file
_CHEAP = 6
# However small the arrays, an expression is not written out in a kernel more often than this.
_MOST_COPIES = 8


def is_worth_keeping(node: Node) -> bool:
    """Reading it back must be quicker than computing it again. One that is larger than its arrays may not even fit."""
    if node.reads_files or (node.nbytes <= node.dtype.itemsize and node.count <= _CHEAP):
        return False
    if sum(nbytes for _, nbytes in node.sources) < node.nbytes:
        return False
    # What it knows of its graph is too much, if parts of that have been stored since.
    nodes = list(node.nodes())
    arrays = [each for node in nodes for each in node.inputs() if not each.is_pending]
    cost = len(arrays) + sum(each.own_cost * _terms(each) for each in nodes)
    return sum(nbytes for _, nbytes in set(map(source_of, arrays))) >= node.nbytes * (
        1 if cost > _CHEAP else 2
    )


def source_of(store: Store) -> tuple[int, int]:
    """The identity and the bytes of all that it is a view of."""
    if type(store) is Resident:
        return store.allocation.serial, store.allocation.nbytes
    return id(store.root), math.prod(store.root.shape) * store.dtype.itemsize


def dear_nodes(root: Node) -> list[Node]:
    """Those that one kernel would compute so often that they are better stored first, in the order to store them."""
    nodes, costs = sorted(root.nodes(), key=lambda node: node.depth), dict[int, int]()
    for node in nodes:
        within = sum(1 if each is node.source else costs.get(id(each), 1) for each in node.inputs())
        costs[id(node)] = node.own_cost + within * _terms(node)
    # For each node: the ways in which it is reached, each with the count of times that it is taken.
    ways: dict[int, dict[Any, int]] = {id(root): {None: math.prod(root.shape)}}
    dear = []
    for node in reversed(nodes):
        if not (own := ways.get(id(node))):
            continue
        size, cost = math.prod(node.shape), costs[id(node)]
        # A single number is worked out before a kernel's loops, unless that takes a pass of its own.
        is_repeated = size > 1 or type(node.what) is Reduction
        round_trip = _ROUND_TRIP * (_BY_DISK if node.is_streamed else 1)
        is_slow = is_repeated and (sum(own.values()) - size) * cost > round_trip * size + _LAUNCH and cost > 3
        if type(node.what) is not View and node.operands and (is_slow or len(own) > _MOST_COPIES):
            dear.append(node)
            own = {id(node): size}
        if node.takes_in_source:
            ways.setdefault(id(node.source), {}).update({(id(node), way): n for way, n in own.items()})
        for operand in node.operands:
            if isinstance(operand, Store) and operand.is_pending:
                ways.setdefault(id(operand), {}).update(_ways_to(operand, node, own))
    return dear[::-1]


def _terms(node: Node) -> int:
    """How many elements of its operand go into each of its own."""
    is_reduction = type(node.what) is Reduction
    return math.prod(node.operands[0].shape) // max(math.prod(node.shape), 1) if is_reduction else 1


def _ways_to(operand: Any, node: Node, own: dict[Any, int]) -> dict[Any, int]:
    if type(node.what) is Reduction:
        return {way: n * _terms(node) for way, n in own.items()}
    if type(node.what) is View:
        adds_an_axis = node.shape == (*operand.shape, 1)
        return own if adds_an_axis else {(id(node), way): n for way, n in own.items()}
    if operand.shape == node.shape:
        return own
    if operand.has_reductions and operand.shape == (*node.shape[:-1], 1):
        return {
            way: n // max(node.shape[-1], 1) for way, n in own.items()
        }  # a work item computes it once for its row
    return {(node.shape, way): n for way, n in own.items()}
