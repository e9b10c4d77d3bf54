"""The store of an expression: an operation, and the stores or numbers that it applies to."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.array.array import Array
from anysize.array.readers import PENDING, note_read
from anysize.array.resident import Resident
from anysize.array.strided import geometry_of, offset_in
from anysize.compiler.frontend.traced.formula import Function, Gather
from anysize.compiler.ir.call import Call, Shape
from anysize.expression import evaluation
from anysize.expression.flattening import View
from anysize.expression.folds import Reduction, fold_of
from anysize.expression.inlining import given_to, strides_of
from anysize.expression.sharing import source_of
from anysize.launch import deferral
from anysize.plan.windows import memory_order
from anysize.runtime.host import host_memory_limit
from anysize.runtime.storage import part_of
from anysize.runtime.store import Ranges, Store, slices_of

Operand: TypeAlias = Store | np.generic

# Past any of these, an expression's operands are computed first. So a loop that never looks at its result takes
# linear time, keeps few arrays alive, and gives kernels that build quickly.
_DEEPEST, _MOST_NODES, _MOST_READS, _MOST_SOURCES = 128, 600, 64, 16
# Arithmetic on indices alone, up to this cost, mostly ends up in addresses and in the bounds of the interior.
_MOST_FOR_INDICES = 5
_MOST_BORDERS = 3  # one for each axis of a volume
_MOST_KEPT_SHARE = 4  # of `host_memory`
_NO_SOURCES: frozenset[tuple[int, int]] = frozenset()
_storing = threading.Lock()


class Node(Store):
    """Until it is `stored`, its elements exist only as the way to compute them."""

    name = Path("an expression")
    writable = has_views = is_pending = True

    # Of its graph: the longest chain, the nodes, the loads, the instructions, and each array's identity and bytes.
    depth: int
    count: int
    reads: int
    cost: int
    sources: frozenset[tuple[int, int]]

    stored: Resident | None = None
    uses = 0  # how many kernels have computed it, on the way to something else
    has_offsets = False  # an expression in it may be needed at more than one index
    has_reductions = False
    borders = 0  # how deeply it nests gathers at indices that follow from its own, as `pad` and `roll` are
    reads_files = False
    source: Store | None = None  # what a gather reads, at the indices that its operands are
    guide: Store | None = None  # a file in it that has its shape, and whose chunks it takes for its own

    def __init__(
        self,
        what: Function | View | Gather | Reduction | str,
        dtype: np.dtype,
        shape: Shape,
        operands: tuple[Operand, ...],
        cost: int = 1,
        source: Store | None = None,
    ) -> None:
        """`cost` is about the instructions for one element."""
        self.what: Any = what
        self.operands: tuple[Any, ...] = operands
        self.dtype, self.shape = dtype, shape
        if source:
            self.source = source
        self.own_cost = cost
        self._measure()
        if self.count > _MOST_NODES or self.reads > _MOST_READS:
            self._count_exactly()
        is_large = self.count > _MOST_NODES or self.reads > _MOST_READS or len(self.sources) > _MOST_SOURCES
        if (is_large or self.depth > _DEEPEST) and type(what) is not View:
            self.operands = tuple(each.computed() if type(each) is Node else each for each in operands)
            self.source = source.computed() if type(source) is Node else source
            self._measure()
        # All that a kernel's code depends on. A view's says where it lies instead of how it is taken.
        self.signature: Hashable = what, dtype, shape, self.order, len(operands)

    def _measure(self) -> None:
        """It takes the graph for a tree, so `count`, `reads` and `cost` may be too high."""
        depth, count, reads, cost, sources, shape, like = 0, 1, 0, 0, _NO_SOURCES, self.shape, None
        borders = 0
        for operand in (*self.operands, self.source) if self.source else self.operands:
            if type(operand) is Node and operand.stored:
                operand = operand.stored
            if type(operand) is Node:
                self.has_reductions |= operand.has_reductions
                borders = max(borders, operand.borders)
                depth, count, reads = max(depth, operand.depth), count + operand.count, reads + operand.reads
                cost, sources = cost + operand.cost, sources | operand.sources if sources else operand.sources
                if operand.has_offsets or (
                    type(self.what) is not View and (operand.shape != shape or type(operand.what) is View)
                ):
                    self.has_offsets = True
                if operand.reads_files:
                    self.reads_files, self.guide = (
                        True,
                        self.guide or (operand.shape == shape and operand.guide) or None,
                    )
            elif isinstance(operand, Store):
                reads, cost = reads + 1, cost + 1
                sources |= {source_of(operand)} if operand.shape else sources
                if type(operand) is not Resident and operand.location is None:
                    self.reads_files, self.guide = (
                        True,
                        self.guide or (operand.shape == shape and operand) or None,
                    )
            else:
                continue
            like = like or (operand.shape == shape and operand is not self.source and operand)
        if self.source and not any(getattr(each, "reads", 1) for each in self.operands):
            self.has_offsets, self.own_cost, borders = True, 0, borders + 1
        elif not reads and self.own_cost < _MOST_FOR_INDICES:
            self.own_cost = 0
        self.depth, self.count, self.reads, self.sources = depth + 1, count, reads, sources
        self.cost, self.borders = cost + self.own_cost, borders
        if like and len(shape) > 1:  # as NumPy lays out a ufunc's result
            self.order = like.order if like.is_pending else _order_of(like)
        if self.guide:
            self.chunks, self.is_in_strips = self.guide.chunks, self.guide.root.is_in_strips

    def _count_exactly(self) -> None:
        nodes = list(self.nodes())
        leaves = {id(each) for node in nodes for each in node.inputs() if not each.is_pending}
        self.count, self.reads = len(nodes), len(leaves)

    @property
    def takes_in_source(self) -> bool:
        """Whether it gathers from an expression, at indices that follow from its own."""
        source: Any = self.source
        if not (source and source.is_pending and source.borders < _MOST_BORDERS):
            return False
        if source.has_reductions or source.resolved():
            return False
        return not any(getattr(each, "reads", 1) for each in self.operands)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_streamed(self) -> bool:
        """Whether it is an expression of files that is too large to be kept for a kernel that reads it."""
        return (
            self.reads_files and self.nbytes > host_memory_limit() // _MOST_KEPT_SHARE and not self.resolved()
        )

    @property
    def grain(self) -> Shape | None:
        return self.guide.grain if self.guide else None

    @property
    def grain_origin(self) -> Shape:
        return self.guide.grain_origin if self.guide else ()

    @cached_property
    def geometry(self) -> np.ndarray:
        """The strides that it will have once it is stored."""
        if not self.order:
            return geometry_of(self.shape, self.dtype)
        return geometry_of(tuple(self.shape[axis] for axis in self.order), self.dtype).transpose(
            np.argsort(self.order)
        )

    @property
    def strides(self) -> Shape:
        return self._with_gaps.strides

    @cached_property
    def _with_gaps(self) -> np.ndarray:
        if type(self.what) is View and self.what.can_descend and self.operands[0].is_pending:
            with suppress(ValueError):
                return self.what.change(self.operands[0]._with_gaps)
        strides = self.geometry.strides if self.stored else strides_of(self)
        return as_strided(self.geometry, strides=strides, subok=True)

    def viewed(self, change: Callable[[Any], Any]) -> Store:
        if resolved := self.resolved():
            return resolved.viewed(change)
        geometry = change(self.geometry)
        view = Node(View(change, geometry.dtype == self.dtype), geometry.dtype, geometry.shape, (self,), 0)
        view.geometry, view.order = geometry, _order_of(geometry)
        view.signature = offset_in(self.geometry, geometry), geometry.shape, geometry.strides, geometry.dtype
        view.has_offsets |= geometry.size > self.geometry.size
        view.is_read_once = self.is_read_once
        view.writable = self.writable and geometry.flags.writeable
        try:
            view.guide = self.guide and self.guide.viewed(change)
        except ValueError:
            view.guide = None
        view.chunks = view.guide.chunks if view.guide else None
        return view

    def resolved(self) -> Resident | None:
        """Its elements, if it has been stored, or is a view of what has."""
        if type(self.what) is not View or self.stored:
            return self.stored
        parent: Any = self.operands[0]
        found = parent.resolved() if parent.is_pending else parent
        return found and found.viewed(self.what.change)

    def computed(self, keeps: bool = True) -> Resident:
        """Store it. Unless it `keeps`, no expression in it is stored for having been used before."""
        operands = self.operands
        if self.stored:
            return self.stored
        if type(self.what) is View:
            parent: Any = operands[0]
            return (parent.computed(keeps) if parent.is_pending else parent).viewed(self.what.change)
        values = self.evaluated(keeps)
        with _storing:  # two threads may have computed it, and all must go on with one result
            self.stored = stored = self.stored or values
        self.operands, self.source, self.guide = (), None, None
        if len(PENDING) > 1:
            note_read(stored)
        return stored

    @property
    def takes_op(self) -> bool:
        """A reduction does, unless it shares its pass over the rows with another."""
        if type(self.what) is not Reduction:
            return False
        return not (getattr(self.operands[0], "has_reductions", False) and fold_of(self, len(self.shape)))

    def by_op(self, keeps: bool) -> Resident:
        ufunc, axes, compute = self.what
        return compute(Array(self.operands[0]), ufunc, axes, self.dtype, keeps)._resident()

    def evaluated(self, keeps: bool) -> Resident:
        scope = deferral.current_scope()
        earlier = scope.block.launches[-1:] if scope else []
        if self.takes_op:
            values = self.by_op(keeps)
        else:
            evaluation.store(self, values := evaluation.new_resident(self), keeps)
        if scope:
            own = takewhile(lambda each: not (earlier and each is earlier[0]), reversed(scope.block.launches))
            scope.block.expressions.append((scope, values.allocation, list(own)))
        return values

    def read(self, box: Ranges, out: np.ndarray) -> None:
        deferral.run_recorded()
        with deferral.suspended():
            evaluation.store(self.viewed(lambda view: part_of(view, slices_of(box))), out)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        self.computed().write(box, values)

    def inputs(self) -> Iterator[Store]:
        for each in (*self.operands, self.source):
            if isinstance(each, Store):
                yield (type(each) is Node and each.stored) or each

    def nodes(self) -> Iterator[Node]:
        """Itself, and each of the expressions in it that has not been stored."""
        seen, waiting = {id(self)}, [self]
        while waiting:
            yield (node := waiting.pop())
            for each in node.inputs():
                if type(each) is Node and id(each) not in seen:
                    seen.add(id(each))
                    waiting.append(each)

    def replace_input(self, old: Store, new: Store) -> None:
        def replaced(each: Any) -> Any:
            return new if each is old or (type(each) is Node and each.stored is old) else each

        self.operands, self.source = tuple(map(replaced, self.operands)), replaced(self.source)

    def for_kernel(self, call: Call, position: int) -> Call:
        """The call that computes it where it is loaded; or, if that would cost more, one that is given it stored."""
        return given_to(self, call, position)


def _order_of(array: Any) -> Shape | None:
    """None for C's."""
    strides = array.strides
    if len(strides) < 2 or (len(strides) == 2 and abs(strides[0]) >= abs(strides[1])):
        return None
    order = memory_order(array.shape, strides)
    return None if order == tuple(range(len(order))) else order
