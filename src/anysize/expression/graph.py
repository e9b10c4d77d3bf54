"""An expression's graph at one moment, and the expressions in it that must be stored before the rest is one kernel."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from anysize.array.readers import latest_pending
from anysize.array.resident import Resident
from anysize.caches import Cache
from anysize.expression.flattening import Flat, StoreFirst, View
from anysize.expression.sharing import dear_nodes, is_worth_keeping
from anysize.runtime.choice import CHOICE, current
from anysize.runtime.resident.allocation import Allocation

if TYPE_CHECKING:
    from anysize.expression.node import Node


class Kind:
    """What is known of all the graphs that differ only in their numbers, and in where their arrays lie."""

    __slots__ = ("first",)

    def __init__(self, first: Sequence[int]) -> None:
        self.first = first  # the positions of the nodes to store first


_kinds: Cache[Hashable, Kind] = Cache(1024)


class Graph:
    """To list it takes a tenth of the time that flattening it does, so a loop lists it and finds the rest again."""

    __slots__ = (
        "_flat",
        "_seen",
        "by_rows",
        "form",
        "is_resident",
        "kind",
        "leaves",
        "nodes",
        "numbers",
        "root",
    )

    def __init__(self, root: Any, by_rows: bool = False) -> None:
        """`by_rows` says whether a work item may take a whole row of the result."""
        self.root, self.by_rows = root, by_rows
        self.nodes: list[Node] = []  # each before its operands
        self.leaves: list[Any] = []
        self.numbers: list[np.generic] = []
        self.form: list[Any] = [by_rows]
        self.is_resident = True
        self.kind: Kind | None = None
        self._flat: Flat | None = None
        self._seen: dict[int, int] = {}
        self._visit((root,))

    def _visit(self, operands: Sequence[Any]) -> None:
        """This is the path of every expression, so it is written for speed."""
        seen, form = self._seen, self.form
        for each in operands:
            is_number = isinstance(each, np.generic)
            if not is_number and each.is_pending:
                each = each.stored or each
            if (key := id(each)) in seen:
                form.append(seen[key])
                continue
            seen[key] = len(seen)
            if is_number:
                self.numbers.append(each)
                form.append(type(each))
            elif each.is_pending:
                self.nodes.append(each)
                form.append(each.signature)
                self._visit((*each.operands, each.source) if each.source else each.operands)
            else:
                self.leaves.append(each)
                self.is_resident &= type(each) is Resident and not each.allocation.is_temporary
                form.append((each.shape, each.strides, each.dtype))

    @property
    def flat(self) -> Flat:
        self._flat = self._flat or Flat(self.root, self.by_rows)
        return self._flat

    def with_flat(self) -> Graph:
        """Itself, unless it differs from the others of its kind in having one more part to store."""
        try:
            self.flat  # noqa: B018
        except StoreFirst as error:
            error.node.computed(keeps=False)
            return one_kernel(self.root, False, self.by_rows).with_flat()
        return self

    @property
    def is_current(self) -> bool:
        """False if another thread has stored a part of it since it was listed."""
        return not any(node.stored for node in self.nodes)

    @property
    def places(self) -> list[Hashable]:
        """Where its arrays lie."""
        return [
            each.place if type(each) is Resident else (id(each.root), each.identity) for each in self.leaves
        ]

    @property
    def allocations(self) -> list[Allocation]:
        return [each.allocation for each in self.leaves]

    def has_values_of(self, other: Graph) -> bool:
        ours, theirs = ([each.tobytes() for each in graph.numbers] for graph in (self, other))
        return (self.form, self.places, ours) == (other.form, other.places, theirs)

    def note_used(self) -> None:
        for node in self.nodes:
            node.uses += 1

    def reused(self) -> list[Node]:
        """The outermost of those that kernels keep computing, and that are worth storing for later ones.

        To store one costs about as much as to compute it once more, so that waits until it has been computed twice.
        But in a loop, the next value of an array that came to be stored will come to be as well.
        """
        used = [node for node in self.nodes[1:] if node.uses > 1 and type(node.what) is not View]
        used = list(filter(is_worth_keeping, used))
        inner = {id(each) for node in used for each in node.nodes() if each is not node}
        found = [node for node in reversed(used) if id(node) not in inner]
        if kept := {each.allocation.kept_as for each in self.leaves if type(each) is Resident} - {None}:
            held = {id(each._store) for each in latest_pending()} - inner
            alike = (node for node in self.nodes[1:] if id(node) in held and _operation_of(node) in kept)
            found += sorted(filter(is_worth_keeping, alike), key=lambda node: node.depth)
        return found

    def blocking(self) -> list[Node]:
        """Those that one kernel cannot take in, or would compute too often, in the order to store them."""
        key = (current()[0], CHOICE.get().host_memory, *self.form) if self.is_resident else None
        if not (kind := _kinds.get(key)):
            positions = {id(node): k for k, node in enumerate(self.nodes)}
            kind = Kind([positions[id(node)] for node in self._find_blocking()])
            if key and self.is_current:
                _kinds.keep(key, kind)
        self.kind = kind
        return [self.nodes[k] for k in kind.first]

    def _find_blocking(self) -> list[Node]:
        if self.nodes and self.nodes[0].has_offsets and (dear := dear_nodes(self.nodes[0])):
            return dear
        try:
            self.flat  # noqa: B018
        except StoreFirst as error:
            return [error.node]
        return []


def _operation_of(node: Node) -> Hashable:
    return node.signature, *(isinstance(each, np.generic) for each in node.operands)


def one_kernel(root: Any, keeps: bool = True, by_rows: bool = False) -> Graph:
    """Its graph, once all is stored that must be. If it `keeps`, so is what later kernels will need."""
    graph = Graph(root, by_rows)
    if keeps and (reused := graph.reused()):
        for node in dict.fromkeys(reused):
            operation = _operation_of(node)
            node.computed(keeps=False).allocation.kept_as = operation
        graph = Graph(root, by_rows)
    while blocking := graph.blocking():
        for node in blocking:
            node.computed(keeps=False)
        graph = Graph(root, by_rows)
    return graph
