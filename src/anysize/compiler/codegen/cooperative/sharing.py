"""The schedule for a loop whose loads neighbouring items share, as in a matrix product or a sum over all bodies.

The group loads a chunk of trips into local memory once. Each thread runs a patch of items side by side, so that a value
which it takes from there serves a whole row or column of them: register tiling.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from anysize.compiler.codegen.cooperative import spans
from anysize.compiler.codegen.cooperative.queries import (
    may_leave,
    may_trap,
    mentions,
    replacing,
    written_arrays,
)
from anysize.compiler.codegen.cooperative.spans import (
    GROUP,
    THREAD,
    Cooperative,
    Target,
    below,
    copy_of,
    element,
    least,
    minus,
    number,
    plus,
    times,
)
from anysize.compiler.codegen.cooperative.trips import (
    Chunks,
    is_ragged,
    long_loops,
    own_leaves,
    step,
    trips_of,
)
from anysize.compiler.ir import walk
from anysize.compiler.ir.liveness import Liveness
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Barrier,
    Body,
    Expr,
    For,
    Grid,
    If,
    Load,
    Loop,
    Op,
    Stmt,
    Store,
    Var,
)
from anysize.plan.schedule import THREADS

_SIDES = (8, 4, 2, 1)  # of a thread's patch
_RUN = 4  # neighbouring items of a patch, whose values come from local memory in one access
_LEAST_THREADS = 2**16
_MOST_REGISTERS = 64  # for the values that a patch's items carry round the loop
_MOST_OPERATIONS, _MOST_STATEMENTS = 512, 3200  # in a patch's trip, and in its whole body
_LOADS_IN_FLIGHT = 16  # for each thread
_SQUARE = 16


@dataclass(frozen=True, slots=True)
class _Side:
    """How a group's threads and their patches lie along one axis."""

    threads: int
    count: int  # of a patch's items
    thread: Expr

    @property
    def length(self) -> int:
        return self.threads * self.count

    def place(self, item: int) -> Expr:
        run = min(self.count, _RUN)
        return plus(times(self.thread, run), item // run * run * self.threads + item % run)


def with_shared_loads(body: Body, target: Target) -> Cooperative | None:
    own, axes = own_leaves(body, target), target.long_axes[-2:]
    found = (loop for loop in long_loops(body, own, target) if loop in body and not is_ragged(loop))
    loops = {loop: loads for loop in found if (loads := _shared_loads(loop, body, axes))}
    if not loops or may_leave(body) or any(each.array.space == "private" for each in walk.accesses(body)):
        return None
    sides = _sides(body, list(loops), axes, target)
    span = tuple(sides[axis].length if axis in sides else 1 for axis in range(len(target.order)))
    patch, out = _Patch(sides, walk.assigned(body), target), list(spans.find_origin(GROUP, span, target))
    for is_loop, run in itertools.groupby(body, lambda stmt: stmt in loops):
        if is_loop:
            out += [new for loop in run if isinstance(loop, For) for new in patch.loop(loop, loops[loop])]
        else:
            out += patch.one_by_one(tuple(run))
    return Cooperative(tuple(out), span)


def _shared_loads(loop: For, body: Body, axes: Sequence[int]) -> dict[Load, int | None]:
    """The one of `axes` that each load follows, if any. There are none unless the loop has no other access."""
    variables, written = set[Expr](walk.assigned(body)) - {loop.counter}, written_arrays(body)
    if may_trap(loop) or any(isinstance(stmt, For | Loop) for stmt in walk.statements(loop.body)):
        return {}
    loads: dict[Load, int | None] = {}
    for stmt in walk.accesses(loop.body):
        follows = [axis for axis in axes if mentions(stmt.index, {Grid("index", axis)})]
        is_certain = isinstance(stmt, Load) and stmt in loop.body and stmt.array.space == "global"
        if (
            not is_certain
            or stmt.array in written
            or mentions(stmt.index, variables)
            or len(follows) == len(axes)
        ):
            return {}
        assert isinstance(stmt, Load)
        loads[stmt] = follows[0] if follows else None
    return loads


def _sides(body: Body, loops: Sequence[For], axes: Sequence[int], target: Target) -> dict[int, _Side]:
    """The largest patch that leaves enough threads, and whose values fit in registers."""
    if len(axes) == 1:
        return {axes[0]: _Side(THREADS, 1, THREAD)}
    (height, width), tops = (target.sizes.grid[axis] for axis in axes), Liveness(body).at_tops
    across = min(max(_SQUARE, THREADS // height), width)
    down = THREADS // across
    words = max(
        sum(-(-var.type.itemsize // 4) for var in tops[loop] & {*walk.assigned(loop.body)}) for loop in loops
    )
    operations = max(
        sum(isinstance(expr, Op) and expr.type.kind == "f" for expr in walk.expressions(loop.body))
        for loop in loops
    )
    most = min(
        target.sizes.items // _LEAST_THREADS,
        _MOST_REGISTERS // max(words, 1),
        _MOST_OPERATIONS // max(operations, 1),
        _MOST_STATEMENTS // len(list(walk.statements(body))),
    )
    patches = ((min(side, max(height // down, 1)), min(side, width // across)) for side in _SIDES)
    rows, columns = next((patch for patch in patches if math.prod(patch) <= most), (1, 1))
    y, x = spans.divided(THREAD, across)
    return {axes[0]: _Side(down, rows, y), axes[1]: _Side(across, columns, x)}


class _Patch:
    def __init__(self, sides: Mapping[int, _Side], variables: Sequence[Var], target: Target) -> None:
        self._sides, self._variables, self._target, self._at = sides, variables, target, target.at
        counts = itertools.product(*(range(side.count) for side in sides.values()))
        self._items = [dict(zip(sides, each, strict=True)) for each in counts]

    def one_by_one(self, body: Body) -> Iterator[Stmt]:
        for item in self._items:
            yield If(spans.is_in_tile(self._index(item)), self._for_item(body, item), (), self._at)

    def loop(self, loop: For, loads: Mapping[Load, int | None]) -> Body:
        """Items past the tile's end run it too, on the values of the last."""
        chunks, at = Chunks(loop, self._chunk_length(loop, loads)), loop.at
        buffers = {load: self._buffer(k, load, axis, chunks) for k, (load, axis) in enumerate(loads.items())}
        reads: dict[Var, Stmt] = {}
        work: list[Stmt] = []
        for item in self._items:
            trip = []
            for stmt in loop.body:
                if isinstance(stmt, Load):
                    axis, buffer = loads[stmt], buffers[stmt]
                    place = 0 if axis is None else self._sides[axis].place(item[axis])
                    value = Var(f"{buffer.name} {axis is not None and item[axis]}", buffer.type)
                    reads[value] = Load(value, buffer, element(chunks.place, place), at)
                trip.append(Assign(stmt.target, value, at) if isinstance(stmt, Load) else stmt)
            work += self._for_item(tuple(trip), item, but=loop.counter)

        def copies(first: Expr) -> list[tuple[Stmt, Stmt]]:
            return [
                each
                for load, axis in loads.items()
                for each in self._copies(load, axis, buffers[load], chunks, first)
            ]

        # The next chunk's loads are in flight while this one's trips run.
        (first_loads, stores), (next_loads, _) = (
            zip(*copies(first), strict=True) for first in (number(0), plus(chunks.first, chunks.length))
        )
        chunk = (*stores, Barrier(at), *next_loads, chunks.in_order((*reads.values(), *work)), Barrier(at))
        return (If(below(0, chunks.count), (*first_loads, chunks.each(chunk)), (), at),)

    def _index(self, item: Mapping[int, int]) -> list[Expr]:
        return [
            plus(spans.origin(axis), self._sides[axis].place(item[axis]) if axis in item else 0)
            for axis in range(len(self._target.order))
        ]

    def _for_item(self, body: Body, item: Mapping[int, int], but: Var | None = None) -> Body:
        names = {var: copy_of(var, tuple(item.values())) for var in self._variables if var != but}
        return spans.at_index(walk.renamed(body, names), self._index(item))

    def _length(self, axis: int | None) -> int:
        return 1 if axis is None else self._sides[axis].length

    def _chunk_length(self, loop: For, loads: Mapping[Load, int | None]) -> int:
        elements = sum(map(self._length, loads.values()))
        nbytes = sum(self._length(axis) * load.array.type.itemsize for load, axis in loads.items())
        most = min(_LOADS_IN_FLIGHT * THREADS // elements, self._target.local_bytes // 2 // nbytes)
        return min(1 << max(most, 1).bit_length() - 1, trips_of(loop, self._target))

    def _buffer(self, number: int, load: Load, axis: int | None, chunks: Chunks) -> Array:
        """A row is padded, or the threads that store a column would all reach one bank."""
        length = self._length(axis) + _RUN * (axis is not None)
        return spans.local_array(
            f"{chunks.loop.counter.name} {number}", load.array.type, chunks.length, length
        )

    def _copies(
        self, load: Load, axis: int | None, buffer: Array, chunks: Chunks, first: Expr
    ) -> Iterator[tuple[Stmt, Stmt]]:
        """This thread's loads for the chunk that starts with trip `first`, each with its store to the buffer."""
        length, counter, target = self._length(axis), chunks.loop.counter, self._target
        is_along_trips = axis is None or step(load, counter, target) < step(load, Grid("index", axis), target)
        count = length * chunks.length
        for k, flat in enumerate(spans.among_threads(count)):
            trip, place = spans.digits(flat, (chunks.length, length), (1, 0) if is_along_trips else (0, 1))
            index: list[Expr] = [spans.origin(each) for each in range(len(target.order))]
            if axis is not None:
                index[axis] = least(plus(index[axis], place), minus(spans.high(axis), 1))
            real_trip = least(plus(first, trip), minus(chunks.count, 1))
            value = Var(f"{buffer.name} next {k}", buffer.type)
            own = walk.replace_leaves(
                (walk.with_target(load, value),), replacing({counter: chunks.counter(real_trip)})
            )
            store: Stmt = Store(buffer, element(trip, place), value, load.at)
            yield (
                spans.at_index(own, index)[0],
                store if count >= THREADS else If(below(THREAD, count), (store,), (), load.at),
            )
