"""Loop fission at barriers: on a CPU, one OpenCL work item runs a whole group.

The code between two barriers is a *region*, and becomes a loop over the group's items. Branches and loops that the
group takes together stay outside those loops. PoCL would do the same, but where barriers stand in branches or in
loops with exits, PoCL 3 drops stores or crashes.

A variable that a later region reads is computed again there if it is plain arithmetic on the indices, which keeps
accesses contiguous. Otherwise it is kept: once if it is the same for all the items, and else in an array.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from anysize.compiler.analysis.divergence import Divergence, check_barriers
from anysize.compiler.codegen.statements import carries_floats
from anysize.compiler.codegen.symbols import fixed_shape
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.liveness import Liveness, zeroed
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Barrier,
    Block,
    Body,
    Check,
    Exit,
    Expr,
    For,
    Grid,
    If,
    Load,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import BOOL
from anysize.errors import Location

# The most nodes in an expression that is computed again.
_MOST_REPEATED = 40
# The items' private arrays are interleaved, so that they vectorise, unless they have more elements than this.
_MOST_INTERLEAVED = 64

Formulas = dict[Var, Expr]


@dataclass(frozen=True, slots=True)
class Regions:
    body: Body
    # For the label of each block that is a region: whether its items touch different elements.
    independent: Mapping[str, bool]
    initial: Body  # the zeros that the body counts on, which C's declarations give


def split_at_barriers(body: Body, group: Shape, at: Location) -> Regions:
    assigned = set(walk.assigned(body))
    body = (*zeroed(Liveness(body).at_start & assigned, at), *_with_item_axis(body, group))
    divergence = check_barriers(body)
    # Which variables must be kept is known only once every region has been seen.
    trial = _Splitter(body, divergence, group, kept=())
    trial.split(body, {}, frozenset())
    splitter = _Splitter(body, divergence, group, kept=trial.fetched)
    result = splitter.split(body, {}, frozenset())
    # A region copies what the group shares before it runs, even the region that first assigns it.
    made = set(walk.assigned(result))
    shared = [_current(var) for var in trial.fetched if _current(var) in made]
    return Regions(result, splitter.independent, zeroed(shared, at))


def _item_number(group: Shape) -> Expr:
    number: Expr = build.const(0)
    for axis, size in enumerate(group):
        number = build.op(
            "add_exact", build.op("mul_exact", number, build.const(size)), Grid("local_index", axis)
        )
    return number


def _with_item_axis(body: Body, group: Shape) -> Body:
    """Each item's private arrays become parts of the group's."""
    count, item = build.const(math.prod(group)), _item_number(group)

    def change(stmt: Stmt) -> list[Stmt]:
        if not (isinstance(stmt, Load | Store | Update) and stmt.array.space == "private"):
            return [stmt]
        array = stmt.array
        if math.prod(fixed_shape(array)) <= _MOST_INTERLEAVED:
            shape, index = (*array.shape, count), (*stmt.index, item)
        else:
            shape, index = (count, *array.shape), (item, *stmt.index)
        return [replace(stmt, array=replace(array, rank=len(shape), shape=shape), index=index)]

    return walk.rewrite(body, change)


class _Splitter:
    def __init__(self, body: Body, divergence: Divergence, group: Shape, kept: Iterable[Var]) -> None:
        self.fetched: dict[Var, None] = {}
        self.independent: dict[str, bool] = {}
        self._divergence, self._group, self._kept = divergence, group, list(kept)
        self._assigned = set(walk.assigned(body))
        self._counters: set[Var] = set()  # of the loops that the group is in together
        # For each open block that only some items may have left: whether this item has.
        self._left: dict[str, Var] = {}

    def split(self, body: Body, formulas: Formulas, labels: frozenset[str]) -> Body:
        """`labels` are those of the blocks around the body that the group has entered together."""
        out: list[Stmt] = []
        for is_collective, run in itertools.groupby(body, lambda stmt: self._is_collective(stmt, labels)):
            if is_collective:
                out += [new for stmt in run for new in self._collective(stmt, formulas, labels)]
            else:
                out += self._region(tuple(run), formulas, labels)
        return tuple(out)

    def _is_collective(self, stmt: Stmt, labels: frozenset[str]) -> bool:
        """Whether it holds a barrier, an exit by which the whole group leaves one of those blocks, or a float sum."""
        return any(
            isinstance(inner, Barrier)
            or (isinstance(inner, Exit) and inner.label in labels)
            or _is_float_sum(inner)
            for inner in walk.statements((stmt,))
            if inner not in self._divergence.statements
        )

    def _collective(self, stmt: Stmt, formulas: Formulas, labels: frozenset[str]) -> Body:
        if isinstance(stmt, Barrier):
            return ()
        operands = {expr for expr in walk.subexpressions(walk.operands(stmt)) if isinstance(expr, Var)}
        before = self._fetch(operands, formulas, build.const(0), stmt.at)
        at_entry = dict(formulas)
        _forget(formulas, walk.assigned((stmt,)))
        inside = at_entry if isinstance(stmt, If | Block) else formulas
        labels |= {stmt.label} if isinstance(stmt, Block) else set()
        counters = {stmt.counter} if isinstance(stmt, For) else set()
        self._counters |= counters
        result = walk.with_bodies(stmt, lambda part: self.split(part, dict(inside), labels))
        self._counters -= counters
        if isinstance(stmt, Block) and (left := self._left.pop(stmt.label, None)):
            before += self._over_items(self._keep([left], (Assign(left, build.FALSE, stmt.at),)), stmt.at)
        return *before, result

    def _region(self, body: Body, formulas: Formulas, labels: frozenset[str]) -> Body:
        at, end, gone = body[0].at, f"end of region {len(self.independent)}", list(self._left.values())

        def stay(stmt: Stmt) -> Body:
            """An item that leaves by itself skips the later regions of its block."""
            if not (isinstance(stmt, Exit) and stmt.label in labels):
                return (stmt,)
            left = self._left.setdefault(stmt.label, Var(f"left {stmt.label}", BOOL))
            self._assigned.add(left)
            return Assign(left, build.TRUE, stmt.at), Exit(end, stmt.at)

        work: Body = (Block(end, walk.rewrite(body, stay), at),)
        changed = [var for var in walk.assigned(work) if var in self._kept]
        work = self._keep(changed, work)
        work = (*self._fetch(Liveness(work).at_start, formulas, self._item, at), *work)
        if gone:
            is_present = build.all_of(*(build.op("not", left) for left in gone))
            work = (*self._fetch(gone, {}, self._item, at), If(is_present, work, (), at))
        self._learn(body, formulas)
        shared = [var for var in changed if self._is_shared(var)]
        return (
            *(Assign(_next(var), _current(var), at) for var in shared),
            *self._over_items(work, at),
            *(Assign(_current(var), _next(var), at) for var in shared),
        )

    def _over_items(self, body: Body, at: Location) -> Body:
        label = f"region {len(self.independent)}"
        self.independent[label] = _is_independent(body)

        def plain(stmt: Stmt) -> list[Stmt]:
            """One thread has the group's local memory to itself."""
            return [
                replace(stmt, atomic=False)
                if isinstance(stmt, Update) and stmt.array.space == "local"
                else stmt
            ]

        return (Block(label, walk.rewrite(body, plain), at),)

    def _learn(self, body: Body, formulas: Formulas) -> None:
        for stmt in body:
            learnt = self._formula(stmt, formulas) if isinstance(stmt, Assign) else {}
            _forget(formulas, walk.assigned((stmt,)))
            formulas |= learnt

    def _formula(self, stmt: Assign, formulas: Formulas) -> Formulas:
        value = walk.substitute(
            stmt.value, lambda leaf: formulas.get(leaf, leaf) if isinstance(leaf, Var) else leaf
        )
        nodes = list(walk.subexpressions([value]))
        is_cheap = len(nodes) <= _MOST_REPEATED and all(node.type.kind != "f" for node in nodes)
        is_fixed = not any(isinstance(node, Var) and self._changes(node) for node in nodes)
        return {stmt.target: value} if is_cheap and is_fixed else {}

    def _fetch(self, variables: Iterable[Var], formulas: Formulas, item: Expr, at: Location) -> Body:
        out: list[Stmt] = []
        for var in sorted(filter(self._changes, variables), key=lambda var: var.name):
            if var in formulas:
                out.append(Assign(var, formulas[var], at))
                continue
            self.fetched[var] = None
            is_shared = self._is_shared(var)
            out.append(
                Assign(var, _current(var), at) if is_shared else Load(var, self._array(var), (item,), at)
            )
        return tuple(out)

    def _keep(self, variables: Iterable[Var], body: Body) -> Body:
        at = body[0].at
        return *body, *(
            Assign(_next(var), var, at)
            if self._is_shared(var)
            else Store(self._array(var), (self._item,), var, at)
            for var in variables
        )

    def _changes(self, var: Var) -> bool:
        return var in self._assigned and var not in self._counters

    def _is_shared(self, var: Var) -> bool:
        return var.name in self._divergence.uniform

    def _array(self, var: Var) -> Array:
        return Array(f"each {var.name}", var.type, 1, "private", (build.const(math.prod(self._group)),))

    @cached_property
    def _item(self) -> Expr:
        return _item_number(self._group)


def _is_independent(region: Body) -> bool:
    """Unless an item may read and then write an element that is not its own. Such items must keep their turns."""
    accesses = [stmt for stmt in walk.accesses(region) if stmt.array.space != "private"]
    read = {stmt.array for stmt in accesses if not isinstance(stmt, Store)}
    writes = (stmt for stmt in accesses if not isinstance(stmt, Load) and stmt.array in read)
    return all(_has_own_element(stmt, region) for stmt in writes)


def _has_own_element(write: Store | Update, region: Body) -> bool:
    """Whether its index is arithmetic on the item's own."""
    names = walk.sources(region, walk.variables(*write.index))
    steps = [stmt for stmt in walk.statements(region) if (var := walk.target(stmt)) and var.name in names]
    if (isinstance(write, Update) and write.atomic) or any(isinstance(stmt, Load | Update) for stmt in steps):
        return False
    leaves = walk.subexpressions([*write.index, *(expr for stmt in steps for expr in walk.operands(stmt))])
    return any(isinstance(leaf, Grid) and leaf.what in ("index", "local_index") for leaf in leaves)


def _is_float_sum(stmt: Stmt) -> bool:
    """A loop that must keep its order vectorises only if the loop over the items goes inside it."""
    if not isinstance(stmt, For) or any(isinstance(s, Check | Exit) for s in walk.statements(stmt.body)):
        return False
    return carries_floats(stmt)


def _forget(formulas: Formulas, variables: Iterable[Var]) -> None:
    for var in variables:
        formulas.pop(var, None)


def _current(var: Var) -> Var:
    """What a variable that the items share holds as a region begins."""
    return Var(f"shared {var.name}", var.type)


def _next(var: Var) -> Var:
    return Var(f"next {var.name}", var.type)
