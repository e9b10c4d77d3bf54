"""Privatisation on a GPU: a group updates its own copy of a small array in local memory, and merges it once.

It serves arrays that are only added to, or combined in another way whose order does not matter, as a histogram is.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

from anysize.compiler.analysis.accumulation import accumulated_arrays, accumulation, neutral
from anysize.compiler.codegen.cooperative import spans
from anysize.compiler.codegen.cooperative.queries import may_leave, mentions, replacing, written_arrays
from anysize.compiler.codegen.cooperative.rows import in_rows
from anysize.compiler.codegen.cooperative.spans import (
    GROUP,
    STRIP,
    THREAD,
    Cooperative,
    Target,
    element,
    least,
    number,
    plus,
    times,
)
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Barrier,
    Body,
    Const,
    Expr,
    Extent,
    For,
    Grid,
    If,
    Load,
    Loop,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import I32, I64, U32, is_integer, unsigned
from anysize.errors import Location
from anysize.plan.schedule import MOST_SPANS, THREADS

_ITEMS_PER_ELEMENT = 16  # with fewer, collisions are rare, and the copies cost more than they save
_MOST_ITEMS = 8  # that a thread takes from a span
_MOST_STATEMENTS = 256  # in all their bodies


@dataclass(frozen=True, slots=True)
class _Table:
    array: Array
    copy: Array
    operation: str

    @property
    def _shape(self) -> list[Expr]:
        return [build.cast(Extent(self.array, axis), I32) for axis in range(self.array.rank)]

    @property
    def _neutral(self) -> Const:
        return neutral(self.operation, self.copy.type)

    def _for_each(self, place: Var, body: Body, at: Location) -> For:
        return For(place, THREAD, reduce(times, self._shape, number(1)), number(THREADS), body, at, 1)

    def cleared(self, at: Location) -> Stmt:
        place = Var(f"{self.copy.name} cleared", I32)
        return self._for_each(place, (Store(self.copy, element(place), self._neutral, at),), at)

    def updated(self, update: Update) -> Stmt:
        place: Expr = number(0)
        for index, length in zip(update.index, self._shape, strict=True):
            place = plus(times(place, length), build.cast(index, I32))
        update = replace(update, array=self.copy, index=element(place))
        if self.copy.type == self.array.type:
            return update
        old = Var(f"{self.copy.name} count", U32)
        return replace(update, old=old, value=build.op("add", old, build.const(1, U32)))

    def merged(self, at: Location) -> Stmt:
        place, own = Var(f"{self.copy.name} merged", I32), Var(f"{self.copy.name} own", self.copy.type)
        index = element(*spans.digits(place, self._shape, range(self.array.rank))) if self.array.rank else ()
        body = Load(own, self.copy, element(place), at), merging(self.array, index, self.operation, own, at)
        return self._for_each(place, body, at)


def merging(array: Array, index: tuple[Expr, ...], operation: str, part: Var, at: Location) -> Stmt:
    """An element that no item has touched is left alone, since it may lie outside the tile's window."""
    old = Var(f"{part.name} old", array.type)
    update = Update(old, array, index, build.op(operation, old, build.cast(part, old.type)), True, at)
    bits = (
        build.op("bitcast", each, type=unsigned(part.type)) for each in (part, neutral(operation, part.type))
    )
    return If(build.op("ne", *bits), (update,), (), at)


def with_private_tables(body: Body, target: Target) -> Cooperative | None:
    tables, at = {table.array: table for table in _tables(body, target)}, target.at
    if not tables:
        return None

    def in_copy(stmt: Stmt) -> list[Stmt]:
        return [
            tables[stmt.array].updated(stmt) if isinstance(stmt, Update) and stmt.array in tables else stmt
        ]

    body = walk.rewrite(body, in_copy)
    which = Var("(span) number", I32)
    if rows := in_rows(body, target):
        group = build.cast(plus(which, spans.tile_number("low0")), I64)
        span, one_span = rows.span, walk.replace_leaves(rows.body, replacing({Grid("group_index", 0): group}))
    else:
        size = len(list(walk.statements(body)))
        each = max(min(_MOST_STATEMENTS // size, _MOST_ITEMS, target.sizes.items // THREADS**2), 1)
        span = target.span_of(THREADS << each.bit_length() - 1)
        one_span = (*spans.find_origin(which, span, target), _one_span(body, span, target))
    last = least(times(plus(GROUP, 1), STRIP), reduce(times, spans.span_counts(span)))
    whole = (
        *(table.cleared(at) for table in tables.values()),
        Barrier(at),
        For(which, times(GROUP, STRIP), last, number(1), one_span, at, 1),
        Barrier(at),
        *(table.merged(at) for table in tables.values()),
    )
    return Cooperative(whole, span, repeats=True)


def _tables(body: Body, target: Target) -> Iterator[_Table]:
    sizes, room = dict(target.sizes.elements), target.local_bytes
    work = target.sizes.items * max((trips for _, trips in target.sizes.trips), default=1)
    for array, operation in sorted(accumulated_arrays(body).items(), key=lambda each: sizes[each[0].name]):
        updates = [stmt for stmt in walk.accesses(body) if isinstance(stmt, Update) and stmt.array == array]
        type, elements = U32 if _only_counts(updates, body, target) else array.type, sizes[array.name]
        if elements * type.itemsize <= room and elements * _ITEMS_PER_ELEMENT <= work:
            room -= elements * type.itemsize
            yield _Table(array, spans.local_array(f"copy of {array.name}", type, elements), operation)


def _only_counts(updates: list[Update], body: Body, target: Target) -> bool:
    """Whether they add 1, too seldom for a group to overflow 32 bits. A GPU has instructions only for that size."""
    loops = tuple(stmt for stmt in walk.statements(body) if isinstance(stmt, For | Loop))
    addends = [found[1] for found in map(accumulation, updates) if found and found[0] == "add"]
    adds_ones = sum(isinstance(addend, Const) and addend.value == 1 for addend in addends) == len(updates)
    is_few = (
        set(updates).isdisjoint(walk.statements(loops))
        and len(updates) * MOST_SPANS * THREADS * _MOST_ITEMS < 2**32
    )
    return is_integer(updates[0].array.type) and adds_ones and (is_few or target.sizes.counts_fit)


def _one_span(body: Body, span: Shape, target: Target) -> Stmt:
    """This thread's items of the span at the origin."""
    count, at, item = math.prod(span), target.at, Var("(span) item", I32)
    index = spans.index_in_span(item, span, target)
    guarded = If(spans.is_in_tile(index), spans.at_index(body, index), (), at)
    in_turn = For(item, THREAD, number(count), number(THREADS), (guarded,), at, 1)
    if count == THREADS:
        return in_turn
    is_whole = spans.is_in_tile(plus(spans.origin(axis), length - 1) for axis, length in enumerate(span))
    return If(is_whole, _loads_first(body, span, target), (in_turn,), at)


def _loads_first(body: Body, span: Shape, target: Target) -> Body:
    """The loads that the items are certain to make are in flight together, and each element is loaded once."""
    variables, written = set[Expr](walk.assigned(body)), written_arrays(body)
    early = [
        k
        for k, stmt in enumerate(body)
        if isinstance(stmt, Load)
        and not (stmt.array in written or mentions(stmt.index, variables) or may_leave(body[:k]))
    ]
    loads: dict[Hashable, Load] = {}
    rest: list[Stmt] = []
    for item in spans.among_threads(math.prod(span)):
        for k, stmt in enumerate(spans.at_index(body, spans.index_in_span(item, span, target))):
            if k in early and isinstance(stmt, Load):
                own = replace(stmt, target=Var(f"(span) load {len(loads)}", stmt.array.type))
                stmt = Assign(stmt.target, loads.setdefault((stmt.array, stmt.index), own).target, stmt.at)
            rest.append(stmt)
    return *loads.values(), *rest
