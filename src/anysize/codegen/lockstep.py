"""Vectorising across work items when each runs a loop.

A C compiler vectorises only innermost loops, so a strip of items that each hold a loop stays scalar. Where
all items take the same trips, the two loops change places: the kernel's loop runs once for a block of items,
and each stretch of plain statements in it becomes a loop over the block's lanes. A variable that differs
between lanes and outlives its stretch becomes an array. Each item still does the same operations in the
same order, so no bit changes.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from anysize.codegen.symbols import fixed_shape
from anysize.codegen.uniformity import Uniformity, exposed_reads
from anysize.ir import build, walk
from anysize.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Check,
    Exit,
    Expr,
    For,
    Grid,
    If,
    Load,
    Loop,
    Print,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.ir.types import I32, I64

LANE = Var("lane", I32)
# Four vectors of float32 hide the latency of an addition. Private arrays multiply, and must stay in the cache.
_WIDTHS = ((1024, 32), (4096, 16), (128 * 1024, 8))
_MOST_RECOMPUTED = 64


@dataclass(frozen=True, slots=True)
class Lockstep:
    body: Body  # runs the items from the strip's current index to `width` past it
    width: int


def in_lockstep(body: Body, axis: int, wide: bool) -> Lockstep | None:
    """None if the body has no loop that all the items along `axis` share, or could not vectorise anyway."""
    private = {stmt.array for stmt in walk.accesses(body) if stmt.array.space == "private"}
    nbytes = sum(math.prod(fixed_shape(array)) * array.type.itemsize for array in private)
    width = next((width for most, width in _WIDTHS if nbytes <= most), None)
    uniformity = Uniformity(body, axis)
    loops = [stmt for stmt in _shared(body, uniformity) if isinstance(stmt, For | Loop)]
    if (
        not width
        or not any(map(_vectorises, loops))
        or any(isinstance(s, Print) for s in walk.statements(body))
    ):
        return None
    # An item's own loop over its private array vectorises as it is, and would not once the lanes' interleave.
    own_loops = [
        s for s in walk.statements(body) if isinstance(s, For | Loop) and not uniformity.agrees_on(s)
    ]
    if any(access.array in private for access in walk.accesses(tuple(own_loops))):
        return None
    return Lockstep(_Interchange(body, axis, wide, width, uniformity).run(), width)


def _vectorises(loop: For | Loop) -> bool:
    return not any(
        isinstance(stmt, Check) or (isinstance(stmt, Update) and stmt.atomic)
        for stmt in walk.statements(loop.body)
    )


def _is_shared(stmt: Stmt, uniformity: Uniformity) -> bool:
    """Whether the statement runs once for the whole block: all lanes agree on it, and it holds a loop or a jump."""
    if not uniformity.agrees_on(stmt):
        return False
    inner = (inner for body in walk.bodies(stmt) for inner in body)
    return isinstance(stmt, Exit | For | Loop) or any(_is_shared(s, uniformity) for s in inner)


def _shared(body: Body, uniformity: Uniformity) -> Iterator[Stmt]:
    for stmt in body:
        if _is_shared(stmt, uniformity):
            yield stmt
            for inner in walk.bodies(stmt):
                yield from _shared(inner, uniformity)


class _Interchange:
    def __init__(self, body: Body, axis: int, wide: bool, width: int, uniformity: Uniformity) -> None:
        self._body, self._width, self._uniformity = body, build.const(width), uniformity
        first = Grid("index", axis)
        narrow = I64 if wide else I32
        index = build.op("add_exact", build.cast(first, narrow), build.cast(LANE, narrow))
        self._first, self._index = first, build.cast(index, I64)
        self._arrays: dict[Var, Array] = {}
        self._recomputed = self._cheap_definitions()
        self._kept = {var for stretch in self._stretches(body) for var in exposed_reads(stretch)}

    def run(self) -> Body:
        body = self._rewrite(self._body)
        zeros = [self._save(var, build.const(0, var.type), self._body[0]) for var in self._arrays]
        return (self._over_lanes(tuple(zeros), self._body[0]), *body)

    def _runs(self, body: Body) -> Iterator[tuple[bool, Body]]:
        for shared, run in itertools.groupby(body, lambda stmt: _is_shared(stmt, self._uniformity)):
            yield shared, tuple(run)

    def _stretches(self, body: Body) -> Iterator[Body]:
        for shared, run in self._runs(body):
            if not shared:
                yield run
            for inner in (inner for stmt in run if shared for inner in walk.bodies(stmt)):
                yield from self._stretches(inner)

    def _rewrite(self, body: Body) -> Body:
        result: list[Stmt] = []
        for shared, run in self._runs(body):
            result += map(self._shared_statement, run) if shared else self._stretch(run)
        return tuple(result)

    def _shared_statement(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, If):
            return replace(stmt, then=self._rewrite(stmt.then), otherwise=self._rewrite(stmt.otherwise))
        return replace(stmt, body=self._rewrite(stmt.body)) if isinstance(stmt, For | Loop | Block) else stmt

    def _stretch(self, stretch: Body) -> list[Stmt]:
        at, assigned = stretch[0].at, walk.assigned(stretch)
        before: list[Stmt] = []
        top: list[Stmt] = []
        bottom: list[Stmt] = []
        for var in dict.fromkeys([*exposed_reads(stretch), *assigned]):
            if var in self._recomputed:
                top += [] if var in assigned else self._definitions(var)
            elif var not in self._kept:
                continue
            elif self._uniformity.varies(var):
                top.append(Load(var, self._array(var), (build.cast(LANE, I64),), at))
                bottom += [self._save(var, var, stretch[0])] * (var in assigned)
            elif var in assigned:  # every lane makes the same change, from the same start
                start = Var(f"{var.name} (start)", var.type)
                before.append(Assign(start, var, at))
                top.append(Assign(var, start, at))
        lanes = walk.rewrite(self._with_lane_index(stretch), self._private_lane)
        return [*before, self._over_lanes((*self._with_lane_index(tuple(top)), *lanes, *bottom), stretch[0])]

    def _with_lane_index(self, body: Body) -> Body:
        return walk.replace_leaves(body, lambda leaf: self._index if leaf == self._first else leaf)

    def _private_lane(self, stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Load | Store | Update) and stmt.array.space == "private":
            array = replace(stmt.array, rank=stmt.array.rank + 1, shape=(*stmt.array.shape, self._width))
            return [replace(stmt, array=array, index=(*stmt.index, build.cast(LANE, I64)))]
        return [stmt]

    def _array(self, var: Var) -> Array:
        return self._arrays.setdefault(
            var, Array(f"{var.name} (lanes)", var.type, 1, "private", (self._width,))
        )

    def _save(self, var: Var, value: Expr, near: Stmt) -> Store:
        return Store(self._array(var), (build.cast(LANE, I64),), value, near.at)

    def _over_lanes(self, body: Body, near: Stmt) -> For:
        start, stop, step = (build.const(n, I32) for n in (0, self._width.value, 1))
        return For(LANE, start, stop, step, body, near.at, direction=1)

    def _definitions(self, var: Expr) -> list[Stmt]:
        definition = self._recomputed[var]
        needed = [leaf for leaf in walk.subexpressions([definition.value]) if leaf in self._recomputed]
        return [*(stmt for leaf in needed for stmt in self._definitions(leaf)), definition]

    def _cheap_definitions(self) -> dict[Expr, Assign]:
        """The integers to work out afresh in each stretch. Read back from an array, `x` would no longer be
        seen to step by one, and every access through it would become a gather."""
        everywhere = _mentions(self._body)
        assignments = [var for stmt in walk.statements(self._body) if (var := walk.target(stmt))]
        found: dict[Expr, Assign] = {}
        sizes: dict[Expr, int] = {}
        for body in (
            self._body,
            *(b for stmt in _shared(self._body, self._uniformity) for b in walk.bodies(stmt)),
        ):
            for position, stmt in enumerate(body):
                if not isinstance(stmt, Assign) or stmt.target.type.kind not in "iu":
                    continue
                var, rest = stmt.target, body[position + 1 :]
                if not self._uniformity.varies(var) or assignments.count(var) > 1:
                    continue
                leaves = list(walk.subexpressions([stmt.value]))
                inputs = {leaf for leaf in leaves if isinstance(leaf, Var)}
                changing = set(walk.assigned(rest))
                is_stable = all(
                    v in found or not (self._uniformity.varies(v) or v in changing) for v in inputs
                )
                sizes[var] = sum(sizes[leaf] if leaf in found else 1 for leaf in leaves)
                if is_stable and sizes[var] <= _MOST_RECOMPUTED and _mentions(rest)[var] == everywhere[var]:
                    found[var] = stmt
        return found


def _mentions(body: Body) -> Counter[Expr]:
    return Counter(expr for expr in walk.expressions(body) if isinstance(expr, Var))
