"""From a graph to the steps of one kernel. Views go down to the arrays, so a slice only shifts where one is read."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.array.resident import Resident
from anysize.array.strided import geometry_of, offset_in
from anysize.compiler.frontend.traced.formula import Gather
from anysize.compiler.ir.call import MAX_RANK
from anysize.expression.folds import Reduction, fold_of, takes_rows_of
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.storage import HostArray
from anysize.runtime.store import Store

if TYPE_CHECKING:
    from anysize.expression.node import Node

# What a node is if it counts 0, 1, 2 and so on; and the steps that have yet to say along which axes they vary.
COUNT, READ = "count", "read"
_BYTE = np.dtype(np.int8)


class View(NamedTuple):
    change: Callable[[Any], Any]
    can_descend: bool  # whether it may be taken of the operands instead


class Input:
    """An array that a step reads: NumPy's view of it, or its store. For a count, it is the geometry."""

    __slots__ = ("allocation", "array", "follows_grid", "kind", "start")

    def __init__(self, kind: Any, array: Any, allocation: Allocation | None = None, start: int = 0) -> None:
        self.kind, self.array, self.allocation, self.start = kind, array, allocation, start
        self.follows_grid = kind is not Gather

    def change(self, change: Callable[[Any], Any]) -> None:
        array = self.array
        self.array = change(array) if isinstance(array, np.ndarray) else array.viewed(change)
        if self.kind is COUNT:
            self.start += offset_in(array, self.array)


def input_of(store: Store | np.ndarray, kind: Any = READ) -> Input:
    if type(store) is Resident:
        return Input(kind, store.view, store.allocation)
    return Input(kind, store.array if type(store) is HostArray else store)


class StoreFirst(Exception):
    """An expression cannot be a part of the kernel, as where its arrays cannot follow one of its views."""

    def __init__(self, node: Node) -> None:
        self.node = node


# The views between a node and the result, the nearest first: each with the node that takes it, if one does.
_Views = tuple[Callable[[Any], Any], "Node | None", "_Views"] | None


class Flat:
    """`steps` are those of a formula, but for `READ` and `COUNT`.

    `inputs` has what they take, in order: arrays, the graph's numbers, and the lengths of reductions.
    """

    def __init__(self, root: Any, by_rows: bool) -> None:
        self.steps: list[tuple[Any, ...]] = []
        self.inputs: list[Any] = []
        # The axes of the grid. It lacks the last where a reduction's result is broadcast along that.
        self.rank = self._rank = len(root.shape)
        self._may_lack_last = by_rows and self.rank > 1
        self._row = root.shape[-1:]
        self._known: dict[Any, Any] = {}
        self._visit(root, None)

    @property
    def on_grid(self) -> list[Input]:
        """The inputs whose first axes are the grid's."""
        return [
            each for each in self.inputs if type(each) is Input and each.follows_grid and each.array.shape
        ]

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
        if node.stored:
            return self._visit(node.stored, views)
        if type(what) is View:
            return self._view(node, what, views)
        if type(what) is Reduction:
            return self._reduction(node, what, views)
        if what is COUNT:
            return self._read(Input(COUNT, geometry_of(node.shape, _BYTE)), node.dtype, views)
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
        if source is not None and node.takes_in_source:
            what = Gather(self._elsewhere(source))
        elif source is not None:
            self.inputs.append(input_of(_stored(source), Gather))
        return self._add(what, node.dtype, tuple(positions))

    def _elsewhere(self, node: Any) -> int:
        """The step that gives its element at indices of its own, which are not the grid's."""
        known, first, self._known = self._known, len(self.inputs), {}
        position, self._known = self._visit(node, None), known
        for each in self.inputs[first:]:
            if type(each) is Input:
                each.follows_grid = False
        return position

    def _view(self, node: Node, view: View, views: _Views) -> int:
        parent: Any = node.operands[0]
        if resolved := node.resolved():
            return self._visit(resolved, views)
        if not view.can_descend:
            raise StoreFirst(parent)
        return self._visit(parent, (view.change, parent, views))

    def _reduction(self, node: Node, what: Reduction, views: _Views) -> int:
        """Its operand has the axes along which its results are told apart, and then the one that is reduced."""
        seen = self._changed(Input(COUNT, geometry_of(node.shape, _BYTE)), views)
        shape, strides = seen.array.shape, seen.array.strides
        rank = next((k for k, n in enumerate(shape) if n > 1 and not strides[k]), len(shape))
        key = id(node), seen.start, shape[:rank], strides[:rank]
        if key in self._known:
            return self._known[key]
        if rank < self._rank:
            is_row = rank == self._rank - 1 and self._may_lack_last and takes_rows_of(*self._row)
            self.rank = rank if is_row else 0
        is_repeated = any(strides[k] for k in range(rank, len(shape)) if shape[k] > 1)
        if is_repeated or not 0 < self.rank <= rank < MAX_RANK or not (fold := fold_of(node, rank)):
            raise StoreFirst(node)
        (axis,), operand = what.axes, node.operands[0]
        is_whole = shape[:rank] == node.shape and seen.array[_leading(rank, len(shape))].flags.c_contiguous
        change = partial(_axis_last, axis, None if is_whole else views, rank)
        position = self._visit(operand, None if is_whole and axis == rank else (change, node, None))
        self.inputs += [] if fold.is_fixed else [operand.shape[axis]]
        self._known[key] = position = self._add(fold, node.dtype, (position,))
        return position

    def _broadcast(self, shape: tuple[int, ...], views: _Views) -> _Views:
        spread = (lambda array: np.broadcast_to(array, shape, subok=True), None, views)
        return self._known.setdefault((shape, id(views), views is None), spread)

    def _read(self, found: Input, dtype: np.dtype, views: _Views) -> int:
        self.inputs.append(self._changed(found, views))
        return self._add(found.kind, dtype)

    @staticmethod
    def _changed(found: Input, views: _Views) -> Input:
        while views:
            change, viewed, views = views
            try:
                found.change(change)
            except ValueError:
                if viewed is None:
                    raise
                raise StoreFirst(viewed) from None
        return found

    def _add(self, what: Any, dtype: np.dtype, operands: tuple[int, ...] = ()) -> int:
        self.steps.append((what, dtype, operands))
        return len(self.steps) - 1


def _stored(store: Any) -> Store:
    if not store.is_pending:
        return store
    if not (resolved := store.resolved()):
        raise StoreFirst(store)
    return resolved


def _leading(count: int, rank: int) -> tuple[Any, ...]:
    return (*[slice(None)] * count, *[0] * (rank - count), ...)


def _axis_last(axis: int, views: _Views, rank: int, array: np.ndarray) -> np.ndarray:
    """The first `rank` axes of what the views make of its other axes, and then this one."""
    moved = np.moveaxis(array, axis, -1)
    if views is None:
        return moved
    first = moved[..., 0]
    while views:
        change, _, views = views
        first = change(first)
    first = first[_leading(rank, first.ndim)]
    return as_strided(first, (*first.shape, moved.shape[-1]), (*first.strides, moved.strides[-1]), subok=True)
