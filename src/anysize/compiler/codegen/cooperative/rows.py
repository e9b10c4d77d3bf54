"""The schedule for items that each run a long loop over data of their own, such as a row of a matrix.

Alone, neighbouring items would read far apart, and a few thousand would leave a GPU idle. So a group takes only a few
items, each of which has one thread as its *owner*. All the threads do the part of a chunk of trips that needs no order,
with neighbours on neighbouring elements. They leave the values in local memory, where each owner takes its own in turn.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from anysize.compiler.codegen.cooperative import spans
from anysize.compiler.codegen.cooperative.fission import Parts, split_trips
from anysize.compiler.codegen.cooperative.queries import checks_in, may_trap, mentions, replacing
from anysize.compiler.codegen.cooperative.spans import (
    GROUP,
    THREAD,
    Cooperative,
    Target,
    below,
    copy_of,
    element,
    local_array,
    number,
    plus,
)
from anysize.compiler.codegen.cooperative.trips import (
    NEAR,
    Chunks,
    is_ragged,
    long_loops,
    own_leaves,
    step,
    trips_of,
)
from anysize.compiler.codegen.selects import is_cheap
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.liveness import Liveness, zeroed
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Barrier,
    Block,
    Body,
    Exit,
    Expr,
    For,
    Grid,
    If,
    Load,
    Loop,
    Op,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import BOOL, I32
from anysize.plan.schedule import THREADS

# So few items cannot keep a large GPU's memory busy by themselves, or its arithmetic.
_FEW_FOR_MEMORY, FEW_ITEMS = 2**16, 2**14
# Groups take more items only once there are this many groups: half as many, up to the usual number of items.
_GROUPS = 1024
_MOST_ITEMS, _USUAL_ITEMS, _LEAST_SIDE_BY_SIDE = 128, 16, 8
_MOST_TRIPS, _LOADS_IN_FLIGHT = 16, 32  # for each thread
_MOST_OPERATIONS = 1024  # in a thread's share of a chunk
_WARP = 32
_LEAST_CHUNK = 64
_PAD_BYTES = 16


def in_rows(body: Body, target: Target) -> Cooperative | None:
    own, live = own_leaves(body, target), Liveness(body).at_tops
    found = {loop: split_trips(loop, live[loop]) for loop in long_loops(body, own, target)}
    loops = {
        loop: parts
        for loop, parts in found.items()
        if _keeps_errors(parts) and _gains(loop, parts, own, target)
    }
    if not loops or _may_go_astray(body, loops) or not (shape := _chunk_shape(loops, own, target)):
        return None
    items, trips = shape
    # Items that read rows of their own need not be neighbours, and a thin span more often lies in the interior.
    is_thin = target.has_interior and all(_walks_rows(*each, own, target) for each in loops.items())
    span, at = target.span_of(items, is_thin), target.at
    index = [Var(f"(owner) index {axis}", I32) for axis in range(len(span))]
    rewriter = _Rewriter(loops, own, index, items, trips, target)
    is_owner = Var("(owner) is present", BOOL)
    start = (
        *spans.find_origin(GROUP, span, target),
        *(Assign(*each, at) for each in zip(index, spans.index_in_span(THREAD, span, target), strict=True)),
        Assign(is_owner, build.all_of(below(THREAD, items), spans.is_in_tile(index)), at),
    )
    return Cooperative((*start, *spans.at_index(rewriter.body(body, is_owner, {}), index)), span)


def _may_go_astray(body: Body, loops: Mapping[For, Parts]) -> bool:
    """Whether loaded values decide where a thread writes or how long it runs, after another's check may have failed."""
    if not (checks := checks_in(body)):
        return False
    early = {stmt for parts in loops.values() for stmt in walk.statements(tuple(parts.before))}
    # A thread stops its own stores when a check of its own fails.
    safe = early if early.issuperset(checks) else set()
    steering: list[Expr] = []
    for stmt in (each for each in walk.statements(body) if each not in safe):
        if isinstance(stmt, Loop):
            return True
        steering += (
            stmt.index if isinstance(stmt, Store | Update) else walk.operands(stmt) * isinstance(stmt, For)
        )
    loaded = {var.name for stmt in walk.accesses(body) if (var := walk.target(stmt))}
    return not loaded.isdisjoint(walk.sources(body, walk.variables(*steering)))


def _keeps_errors(parts: Parts) -> bool:
    """Trips are checked in any order, so the first to fail must not matter."""
    return (
        not checks_in(tuple(parts.in_order))
        and len({check.error for check in checks_in(tuple(parts.before))}) < 2
    )


def _unordered_accesses(parts: Parts) -> Iterator[Access]:
    return (stmt for stmt in walk.accesses((*parts.before, *parts.after)) if stmt.array.space == "global")


def _own_accesses(loop: For, parts: Parts, own: Set[Expr]) -> list[Access]:
    """Those that move from trip to trip, and that differ between items."""
    return [
        s for s in _unordered_accesses(parts) if mentions(s.index, {loop.counter}) and mentions(s.index, own)
    ]


def _walks_rows(loop: For, parts: Parts, own: Set[Expr], target: Target) -> bool:
    """Whether an access moves little from trip to trip, and far from item to item."""
    fast, variables = Grid("index", target.long_axes[-1]), {each for each in own if isinstance(each, Var)}
    return any(
        step(access, loop.counter, target) <= NEAR
        and (step(access, fast, target) > NEAR or mentions(access.index, variables))
        for access in _own_accesses(loop, parts, own)
    )


def _operations(body: Sequence[Stmt]) -> int:
    return sum(isinstance(expr, Op) for expr in walk.expressions(tuple(body)))


def _gains(loop: For, parts: Parts, own: Set[Expr], target: Target) -> bool:
    if _walks_rows(loop, parts, own, target):
        return True
    accesses = _own_accesses(loop, parts, own)
    if any(step(access, loop.counter, target) > NEAR for access in accesses):  # down a column
        return target.sizes.items <= _FEW_FOR_MEMORY
    is_mostly_unordered = _operations(parts.before) > 2 * _operations(parts.in_order)
    return target.sizes.items <= FEW_ITEMS and (is_mostly_unordered or bool(accesses))


def _chunk_shape(loops: Mapping[For, Parts], own: Set[Expr], target: Target) -> tuple[int, int] | None:
    """The items of a group, and the trips of a chunk. Their product is a multiple of the threads."""
    loads = max(sum(isinstance(s, Load) for s in _own_accesses(*each, own)) for each in loops.items())
    operations = max(_operations((*parts.before, *parts.after)) for parts in loops.values())
    nbytes = sum(
        array.type.itemsize for array in {a for p in loops.values() for a in _buffers(p, 1, 1).values()}
    )
    # Padding and the items' other values take the rest of the local memory.
    room = target.local_bytes // 2 // THREADS // max(nbytes, 1)
    each = min(
        _LOADS_IN_FLIGHT // max(loads, 1) or 1, _MOST_OPERATIONS // max(operations, 1) or 1, room, _MOST_TRIPS
    )
    if not each:
        return None
    elements, trips = THREADS << each.bit_length() - 1, max(trips_of(loop, target) for loop in loops)
    is_by_rows = all(_walks_rows(*each, own, target) for each in loops.items())
    items = max(
        target.sizes.items // _GROUPS,
        min(2 * target.sizes.items // _GROUPS, _USUAL_ITEMS),
        1 if is_by_rows else _LEAST_SIDE_BY_SIDE,
    )
    items = max(min(items, _MOST_ITEMS, elements // min(trips, _LEAST_CHUNK)), THREADS // trips, 1)
    return items, min(elements // items, trips)


def _buffers(parts: Parts, items: int, trips: int) -> dict[Var, Array]:
    """All loops use the same ones. A row is padded so that the owners reach different banks."""
    counts = Counter[str]()
    buffers = {}
    for var in (*parts.inputs, *parts.outputs):
        counts.update([kind := var.type.name])
        buffers[var] = local_array(
            f"{kind} trips {counts[kind]}", var.type, items, trips + _PAD_BYTES // var.type.itemsize
        )
    return buffers


class _Rewriter:
    def __init__(
        self,
        loops: Mapping[For, Parts],
        own: Set[Expr],
        index: Sequence[Var],
        items: int,
        trips: int,
        target: Target,
    ) -> None:
        self._loops, self._own, self._index, self._target = loops, own, index, target
        self._items, self._trips, self._at = items, trips, target.at
        self._names = itertools.count()

    def body(self, body: Body, runs: Expr, left: Mapping[str, Var]) -> Body:
        """Every thread comes to each of the loops. `runs` says whether it owns an item that would be there.

        `left` has a variable for each block around the body, which says whether the item has left it.
        """
        out: list[Stmt] = []
        for has_loop, run in itertools.groupby(body, self._has_loop):
            if has_loop:
                out += [new for stmt in run for new in self._around_loop(stmt, runs, left)]
            else:
                out.append(If(runs, self._noting_exits(tuple(run), left), (), self._at))
        return tuple(out)

    def _has_loop(self, stmt: Stmt) -> bool:
        return any(inner in self._loops for inner in walk.statements((stmt,)))

    def _flag(self) -> Var:
        return Var(f"(owner) flag {next(self._names)}", BOOL)

    def _noting_exits(self, body: Body, left: Mapping[str, Var]) -> Body:
        end = f"(owner) end {next(self._names)}"

        def note(stmt: Stmt) -> list[Stmt]:
            if isinstance(stmt, Exit) and stmt.label in left:
                return [Assign(left[stmt.label], build.TRUE, stmt.at), Exit(end, stmt.at)]
            return [stmt]

        return (Block(end, walk.rewrite(body, note), self._at),)

    def _around_loop(self, stmt: Stmt, runs: Expr, left: Mapping[str, Var]) -> Body:
        if isinstance(stmt, For):
            if stmt in self._loops:
                return self._loop(stmt, runs)
            return (walk.with_bodies(stmt, lambda part: self.body(part, runs, left)),)
        flag = self._flag()
        clear, unless = Assign(flag, build.FALSE, stmt.at), build.all_of(runs, build.op("not", flag))
        if isinstance(stmt, Block):
            return clear, *self.body(stmt.body, unless, {**left, stmt.label: flag})
        assert isinstance(stmt, If)
        return (
            clear,
            If(runs, (Assign(flag, stmt.condition, stmt.at),), (), stmt.at),
            *self.body(stmt.then, build.all_of(runs, flag), left),
            *self.body(stmt.otherwise, unless, left),
        )

    def _loop(self, loop: For, runs: Expr) -> Body:
        (bounded,) = spans.at_index((replace(loop, body=()),), self._index)
        assert isinstance(bounded, For)
        parts, chunks, at = self._loops[loop], Chunks(bounded, self._trips), loop.at
        buffers, barrier = _buffers(parts, self._items, self._trips), Barrier(at)
        before, after = (spans.at_index(tuple(part), self._index) for part in (parts.before, parts.after))
        flag, (rows, places) = self._flag(), self._shares(loop)
        fixed = {*self._index, *(each for each in self._own if isinstance(each, Var))}
        fixed -= set(walk.assigned((loop,)))
        shared = [
            flag,
            *dict.fromkeys(
                e for e in walk.expressions((*before, *after, bounded)) if isinstance(e, Var) and e in fixed
            ),
        ]
        item, place = Var("(helper) item", I32), Var("(helper) place", I32)
        before = (*zeroed(walk.assigned(tuple(s for s in before if isinstance(s, If))), at), *before)
        before += tuple(Store(buffers[var], element(item, place), var, at) for var in parts.inputs)
        after = (*(Load(var, buffers[var], element(item, place), at) for var in parts.outputs), *after)

        def by_all(part: Body) -> Body:
            copies = []
            for (r, row), (p, own_place) in itertools.product(enumerate(rows), enumerate(places)):
                trip = plus(chunks.first, own_place)
                values: dict[Expr, Expr] = {var: copy_of(var, f"(row {r})") for var in shared}
                counter, count = (
                    walk.substitute(e, replacing(values)) for e in (chunks.counter(trip), chunks.count)
                )
                values |= {item: row, place: own_place, loop.counter: counter}
                copy = walk.renamed(
                    part, {var: copy_of(var, f"(trip {r}, {p})") for var in walk.assigned(part)}
                )
                is_real = build.all_of(values[flag], below(trip, count))
                copies.append(self._only_if(is_real, walk.replace_leaves(copy, replacing(values))))
            # Statement by statement, so that all the loads are in flight together.
            return tuple(stmt for same in zip(*copies, strict=True) for stmt in same)

        own = element(THREAD, chunks.place)
        trip = (
            *(Load(var, buffers[var], own, at) for var in parts.inputs),
            *parts.in_order,
            *(Store(buffers[var], own, var, at) for var in parts.outputs),
        )
        in_order = (barrier, If(flag, (chunks.in_order(trip),), (), at), barrier) if trip else ()
        chunk = (*by_all(before), *in_order, *by_all(after))
        start = Assign(flag, runs, at), *self._broadcast(shared, rows)
        if not is_ragged(loop):
            return *start, chunks.each(chunk), barrier
        most, count = copy_of(loop.counter, "(most)"), build.op("select", flag, chunks.count, number(0))
        return *start, *self._greatest(count, most), chunks.each(chunk, most), barrier

    def _greatest(self, value: Expr, into: Var) -> Body:
        """Of the owners' values."""
        array, at = local_array("trip counts", I32, self._items), self._at
        owner, own = copy_of(into, "owner"), copy_of(into, "own")
        one = Load(own, array, element(owner), at), Assign(into, build.op("max", into, own), at)
        return (
            If(below(THREAD, self._items), (Store(array, element(THREAD), value, at),), (), at),
            Barrier(at),
            Assign(into, number(0), at),
            For(owner, number(0), number(self._items), number(1), one, at, 1),
        )

    def _shares(self, loop: For) -> tuple[list[Expr], list[Expr]]:
        """The items, and the places in a chunk, whose trips this thread takes."""
        if _walks_rows(loop, self._loops[loop], self._own, self._target):
            along = max(min(_WARP, self._trips), THREADS // self._items)
            row, place = spans.divided(THREAD, along)
        else:
            along = THREADS // self._items
            place, row = spans.divided(THREAD, self._items)
        rows = [plus(row, first) for first in range(0, self._items, THREADS // along)]
        return rows, [plus(place, first) for first in range(0, self._trips, along)]

    def _broadcast(self, variables: Sequence[Var], rows: Sequence[Expr]) -> Body:
        """Each owner gives the variables' values to the threads that help it."""
        at = self._at
        arrays = {
            var: local_array(f"{var.type} {k}", var.type, self._items) for k, var in enumerate(variables)
        }
        given = tuple(Store(array, element(THREAD), var, at) for var, array in arrays.items())
        taken = (
            Load(copy_of(var, f"(row {r})"), array, element(row), at)
            for var, array in arrays.items()
            for r, row in enumerate(rows)
        )
        return If(below(THREAD, self._items), given, (), at), Barrier(at), *taken

    def _only_if(self, condition: Expr, body: Body, is_branch: bool = False) -> list[Stmt]:
        """For a trip that may not exist. Each statement has its own test, so that several trips can take turns.

        It does no harm to compute on leftovers, or to keep the result in a buffer.
        """
        out: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, If):
                flag = self._flag()
                out += self._only_if(condition, (Assign(flag, stmt.condition, stmt.at),))
                out += self._only_if(build.all_of(condition, flag), stmt.then, True)
                out += self._only_if(build.all_of(condition, build.op("not", flag)), stmt.otherwise, True)
                continue
            if is_branch and isinstance(stmt, Assign) and is_cheap(stmt.value):
                # Under a test, the driver would move the loads that it needs down to it.
                out.append(
                    Assign(stmt.target, build.op("select", condition, stmt.value, stmt.target), stmt.at)
                )
                continue
            is_buffer = isinstance(stmt, Store) and stmt.array.space == "local"
            is_harmless = (isinstance(stmt, Assign) or is_buffer) and not (is_branch or may_trap(stmt))
            out.append(stmt if is_harmless else If(condition, (stmt,), (), stmt.at))
        return out
