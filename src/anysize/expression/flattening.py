"""From a graph to the steps of one kernel. Views go down to the arrays, so a slice only shifts where one is read."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from anysize.array.resident import Resident
from anysize.array.strided import geometry_of, offset_in
from anysize.compiler.frontend.traced.formula import Gather
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.storage import HostArray
from anysize.runtime.store import Store

if TYPE_CHECKING:
    from anysize.expression.node import Node

# What a node is if it counts 0, 1, 2 and so on; and the steps that have yet to say along which axes they vary.
COUNT, READ = "count", "read"
# To store a value and load it again costs about this many instructions, and a launch about this many.
_ROUND_TRIP, _LAUNCH = 6, 20_000
# However small the arrays, an expression is not written out in a kernel more often than this.
_MOST_COPIES = 8


class View(NamedTuple):
    change: Callable[[Any], Any]
    can_descend: bool  # whether it may be taken of the operands instead


class Input:
    """An array that a step reads: NumPy's view of it, or its store. For a count, it is the geometry."""

    __slots__ = ("allocation", "array", "kind", "start")

    def __init__(self, kind: Any, array: Any, allocation: Allocation | None = None, start: int = 0) -> None:
        self.kind, self.array, self.allocation, self.start = kind, array, allocation, start

    def change(self, change: Callable[[Any], Any]) -> None:
        array = self.array
        self.array = change(array) if isinstance(array, np.ndarray) else array.viewed(change)
        if self.kind is COUNT:
            self.start += offset_in(array, self.array)


def input_of(store: Store | np.ndarray, kind: Any = READ) -> Input:
    if type(store) is Resident:
        return Input(kind, store.view, store.allocation)
    return Input(kind, store.array if type(store) is HostArray else store)


class _StoreFirst(Exception):
    """The arrays of an expression cannot follow one of its views."""


# The views between a node and the result, the nearest first: each with the node that takes it, if one does.
_Views = tuple[Callable[[Any], Any], "Node | None", "_Views"] | None


class Flat:
    """`steps` are those of a formula, but for `READ` and `COUNT`. `inputs` has what they take, in order."""

    def __init__(self, root: Any, keeps: bool = True, is_consumed: bool = True) -> None:
        """If it `is_consumed`, the steps will be run. If it `keeps`, what an earlier kernel computed is stored."""
        self._root, self._keeps = root, keeps
        if root.is_pending and root.has_offsets:
            for node in dear_nodes(root):
                node.computed(keeps)
        while not self._flattened():
            pass
        for node in self._nodes if is_consumed else ():
            node.is_used = True

    def _flattened(self) -> bool:
        self.steps: list[tuple[Any, np.dtype, tuple[int, ...]]] = []
        self.inputs: list[Input | np.generic] = []
        self._known: dict[Any, Any] = {}
        self._nodes: list[Node] = []
        try:
            self._visit(self._root, None)
        except _StoreFirst as error:
            error.args[0].computed(self._keeps)
            return False
        return True

    def _visit(self, node: Any, views: _Views) -> int:
        """The step that gives its element."""
        key = id(node) if views is None else (id(node), id(views))
        if (known := self._known.get(key)) is None:
            position = (
                self._expression(node, views)
                if node.is_pending
                else self._read(input_of(node), node.dtype, views)
            )
            known = self._known[key] = position, node, views  # which keeps their ids their own
        return known[0]

    def _expression(self, node: Node, views: _Views) -> int:
        what, operands, source = node.what, node.operands, node.source
        if type(what) is View:
            return self._view(node, what, views)
        if node.is_used and self._keeps and node is not self._root and _is_worth_keeping(node):
            node.computed(keeps=False)
        if node.stored:
            return self._visit(node.stored, views)
        self._nodes.append(node)
        if what is COUNT:
            return self._read(Input(COUNT, geometry_of(node.shape, np.dtype(np.int8))), node.dtype, views)
        positions, shape = [], node.shape
        for operand in operands:
            if isinstance(operand, np.generic):
                self.inputs.append(operand)
                positions.append(self._add(None, operand.dtype))
            elif operand.shape == shape:
                positions.append(self._visit(operand, views))
            else:
                positions.append(
                    self._visit(operand, self._broadcast(shape, views) if operand.shape else None)
                )
        if source is not None:
            self.inputs.append(input_of(source.computed() if source.is_pending else source, Gather))  # type: ignore[attr-defined]
        return self._add(what, node.dtype, tuple(positions))

    def _view(self, node: Node, view: View, views: _Views) -> int:
        parent: Any = node.operands[0]
        if resolved := node.resolved():
            return self._visit(resolved, views)
        if not view.can_descend:
            raise _StoreFirst(parent)
        return self._visit(parent, (view.change, parent, views))

    def _broadcast(self, shape: tuple[int, ...], views: _Views) -> _Views:
        spread = (lambda array: np.broadcast_to(array, shape, subok=True), None, views)
        return self._known.setdefault((shape, id(views), views is None), spread)

    def _read(self, found: Input, dtype: np.dtype, views: _Views) -> int:
        while views:
            change, viewed, views = views
            try:
                found.change(change)
            except ValueError:
                if viewed is None:
                    raise
                raise _StoreFirst(viewed) from None
        self.inputs.append(found)
        return self._add(found.kind, dtype)

    def _add(self, what: Any, dtype: np.dtype, operands: tuple[int, ...] = ()) -> int:
        self.steps.append((what, dtype, operands))
        return len(self.steps) - 1


def _is_worth_keeping(node: Node) -> bool:
    """Reading it back must be quicker than computing it again. One that is larger than its arrays may not even fit."""
    read = sum(nbytes for _, nbytes in node.sources)
    return not node.reads_files and read >= node.nbytes * (1 if node.cost > _ROUND_TRIP else 2)


def dear_nodes(root: Node) -> list[Node]:
    """Those that one kernel would compute so often that they are better stored first, in the order to store them."""
    # For each node: the ways in which it is reached, each with the count of work items that take it.
    ways: dict[int, dict[Any, int]] = {id(root): {None: math.prod(root.shape)}}
    dear = []
    for node in sorted(root.nodes(), key=lambda node: -node.depth):
        if not (own := ways.get(id(node))):
            continue
        size, is_view = math.prod(node.shape), type(node.what) is View
        repeated = sum(own.values()) - size
        is_slow = repeated * node.cost > _ROUND_TRIP * size + _LAUNCH and node.cost > _ROUND_TRIP / 2
        if not is_view and node.operands and (is_slow or len(own) > _MOST_COPIES):
            dear.append(node)
            own = {id(node): size}
        for operand in node.operands:
            if isinstance(operand, Store) and operand.is_pending:
                step = id(node) if is_view else node.shape if operand.shape != node.shape else None
                ways.setdefault(id(operand), {}).update(
                    own if step is None else {(step, way): n for way, n in own.items()}
                )
    return dear[::-1]
