"""Passes by suspension: a work item runs until it needs a part of a table that is not held, and goes on later.

This serves any kernel without barriers, such as a search that follows pointers, since each item does all that it
did, once and in its order. An item that suspends saves its variables and the number of the access, and says which
part it waits for. Each pass holds the next part of each table that some item waits for.

To resume, an item walks down to that access. On the way it computes again what follows from its index and from
arrays that nothing writes. So those variables need no saving, and the footprints that depend on them stay narrow.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from anysize.compiler.analysis.footprint import united
from anysize.compiler.codegen.symbols import fixed_shape
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.call import Box, Call, Shape
from anysize.compiler.ir.liveness import Liveness
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Block,
    Body,
    Exit,
    Expr,
    Fence,
    For,
    If,
    Load,
    Loop,
    Print,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import I32, I64, Number, Type
from anysize.errors import Location
from anysize.indirect.lowering import Kernel, within, working_array

# The access at which the item goes on, from 1. It is 0 while the item runs, and before it starts.
_RESUME = Var("resume at", I32)
_FINISHED = const(-1, I32)
_RUNNING = op("eq", _RESUME, const(0, I32))
# For each table, how many parts further on the nearest one is that an item waits for.
_WANTED, _NONE = Array("wanted parts", I32, 1), 2**31 - 1
# The grid's first axis is cut into bands. Each has a bit that is set if it has an item that has not finished.
_UNFINISHED, _BANDS, _BAND = Array("unfinished bands", I32, 1), 31, Var("items in a band", I64)
# For items that take turns: whether one has started and not finished.
_BUSY = Array("busy", I32, 1)
_FIRST = (const(0),)
_PASS = "this pass"


class Suspension:
    """`blocks` has the shape of each table's parts."""

    def __init__(self, kernel: Kernel, blocks: Mapping[Array, Shape]) -> None:
        self._kernel, self._blocks = kernel, blocks
        self._counts = {
            table: [-(-n // side) for n, side in zip(kernel.arrays[table].shape, block, strict=True)]
            for table, block in blocks.items()
        }
        rewriter = _Rewriter(kernel, self._counts)
        self._body, grid = rewriter.kernel(), kernel.binding.grid
        self._wanted, self._unfinished = np.empty(len(blocks), I32), np.zeros(1, I32)
        self._band = -(-grid[0] // _BANDS)
        self._arrays = {
            rewriter.state: working_array(grid, I32),
            _WANTED: self._wanted,
            _UNFINISHED: self._unfinished,
            _BUSY: np.zeros(1, I32),
            **{
                rewriter.saved(type): working_array((*grid, n), type)
                for type, n in rewriter.slot_counts.items()
            },
        }

    def call(self, parts: Sequence[int]) -> Call:
        """The pass that holds this part of each table."""
        scalars: dict[Var, Number] = {_BAND: self._band}
        for (table, block), part in zip(self._blocks.items(), parts, strict=True):
            for axis, place in enumerate(np.unravel_index(part, self._counts[table])):
                numbers = {
                    "side": block[axis],
                    "start": int(place) * block[axis],
                    "parts": self._counts[table][axis],
                }
                scalars |= {_number(what, table, axis): value for what, value in numbers.items()}
            scalars[_number("part", table)] = part
        return self._kernel.with_body(self._body, self._arrays, scalars)

    def passes(self) -> Iterator[Call]:
        """Each must have run before the next is asked for."""
        parts, totals = [0] * len(self._blocks), [math.prod(counts) for counts in self._counts.values()]
        boxes = None
        while True:
            self._wanted[:], self._unfinished[:] = _NONE, 0
            yield replace(self.call(parts), boxes=boxes)
            if not (bands := int(self._unfinished[0])):
                return
            boxes = None if self._kernel.binding.group else self._boxes(bands)
            steps = [0 if step == _NONE else step for step in self._wanted.tolist()]
            parts = [(part + step) % total for part, step, total in zip(parts, steps, totals, strict=True)]

    def _boxes(self, bands: int) -> tuple[Box, ...] | None:
        """The items that the next pass must run; None for all. The last few that wait then cost little."""
        (_, length), *others = whole = self._kernel.binding.setting.whole
        starts = (band * self._band for band in range(_BANDS) if bands >> band & 1)
        spans = united((start, min(start + self._band, length)) for start in starts)
        boxes = tuple((span, *others) for span in spans)
        return None if boxes == (whole,) else boxes


def _number(what: str, table: Array, axis: int | None = None) -> Var:
    return Var(f"held {what} of {table.name} {axis}", I64)


class _Rewriter:
    """A variable is *stale* where an item that resumes would not have its value without loading what it saved."""

    def __init__(self, kernel: Kernel, counts: Mapping[Array, Sequence[int]]) -> None:
        self._kernel, self._counts, self._at = kernel, counts, kernel.program.at
        body = kernel.program.body
        self._live = Liveness(body).after
        self._numbers: dict[Stmt, int] = {
            stmt: n for n, stmt in enumerate((s for s in walk.accesses(body) if s.array in counts), 1)
        }
        self._private = [
            a for a in dict.fromkeys(s.array for s in walk.accesses(body)) if a.space == "private"
        ]
        self._slots: dict[Var | Array, int] = {}
        self.slot_counts: dict[Type, int] = {}
        self.state = Array("resume at", I32, len(kernel.item))

    def saved(self, type: Type) -> Array:
        return Array(f"saved {type}", type, len(self._kernel.item) + 1)

    def kernel(self) -> Body:
        at, item = self._at, self._kernel.item
        opening: list[Stmt] = [
            Load(_RESUME, self.state, item, at),
            self._when(op("lt", _RESUME, const(0, I32)), Exit(_PASS, at)),
        ]
        closing: list[Stmt] = [Store(self.state, item, _FINISHED, at)]
        if self._kernel.program.serial:
            busy, one = Var("is busy", I32), const(1, I32)
            must_wait = build.all_of(_RUNNING, op("eq", busy, one))
            opening += [
                Load(busy, _BUSY, _FIRST, at),
                self._when(must_wait, *self._leave(at)),
                Store(_BUSY, _FIRST, one, at),
            ]
            closing.append(Store(_BUSY, _FIRST, const(0, I32), at))
        return (Block(_PASS, (*opening, *self._body(self._kernel.program.body, set(), ()), *closing), at),)

    def _when(self, condition: Expr, *body: Stmt) -> If:
        return If(condition, body, (), body[0].at)

    def _body(
        self, body: Body, stale: set[Var], loop_state: tuple[Var, ...], is_due: Expr = build.TRUE
    ) -> Body:
        """`loop_state` is what the loops around the body need, to go on from the same trip. In a loop's own body,
        `is_due` holds on that trip."""
        out: list[Stmt] = []
        for stmt in body:
            if numbers := self._numbers_in((stmt,)):
                inside = within(_RESUME, const(numbers[0], I32), const(numbers[-1] + 1, I32))
                rewritten = self._around_access(stmt, set(stale), loop_state)
                out.append(self._when(op("or", _RUNNING, build.all_of(is_due, inside)), *rewritten))
            else:
                out.append(stmt if self._can_repeat(stmt, stale) else self._when(_RUNNING, stmt))
            stale = self._stale_after((stmt,), stale)
        return tuple(out)

    def _stale_after(self, body: Body, stale: set[Var]) -> set[Var]:
        for stmt in body:
            if not self._can_repeat(stmt, stale):
                stale = stale | set(walk.assigned((stmt,)))
            elif isinstance(stmt, Assign | Load):
                stale = stale - {stmt.target}
        return stale

    def _numbers_in(self, body: Body) -> list[int]:
        return [self._numbers[stmt] for stmt in walk.accesses(body) if stmt in self._numbers]

    def _can_repeat(self, stmt: Stmt, stale: set[Var]) -> bool:
        return stale.isdisjoint(walk.expressions((stmt,))) and not any(
            isinstance(each, Store | Update | Print | Fence)
            or (isinstance(each, Load) and (each.array in self._kernel.written or each in self._numbers))
            for each in walk.statements((stmt,))
        )

    def _around_access(self, stmt: Stmt, stale: set[Var], loop_state: tuple[Var, ...]) -> Body:
        """For a statement that is an access to a table, or holds one."""
        if isinstance(stmt, Load | Store | Update):
            return self._access(stmt, stale, loop_state)
        if isinstance(stmt, For | Loop):
            return self._loop(stmt, stale, loop_state)
        if isinstance(stmt, If) and not stale.isdisjoint(walk.subexpressions([stmt.condition])):
            was_taken = op("le", _RESUME, const(max(self._numbers_in(stmt.then), default=0), I32))
            stmt = replace(stmt, condition=op("select", _RUNNING, stmt.condition, was_taken))
        return (walk.with_bodies(stmt, lambda body: self._body(body, stale, loop_state)),)

    def _loop(self, loop: For | Loop, stale: set[Var], loop_state: tuple[Var, ...]) -> Body:
        """An item that resumes starts the loop as it did, and repeats what it can of the trips that it has made."""
        at, name = loop.at, f"loop {self._numbers_in(loop.body)[0]} at depth {len(loop_state)}"
        counter = loop.counter if isinstance(loop, For) else Var(f"trip of {name}", I64)
        due, kept = Var(f"suspended trip of {name}", counter.type), [counter]
        opening: list[Stmt] = [If(_RUNNING, (), (self._restore(counter, due),), at)]

        def remembered(bound: Expr) -> Expr:
            if stale.isdisjoint(walk.subexpressions([bound])):
                return bound
            kept.append(var := Var(f"bound {len(kept)} of {name}", bound.type))
            opening.append(If(_RUNNING, (Assign(var, bound, at),), (self._restore(var, var),), at))
            return var

        rewritten = walk.with_operands(loop, remembered)
        at_top = stale - {counter}
        while not (at_end := self._stale_after(loop.body, at_top)) <= at_top:
            at_top |= at_end
        body = self._body(loop.body, at_top, (*loop_state, *kept), op("eq", counter, due))
        if isinstance(loop, Loop):
            opening.append(Assign(counter, const(0), at))
            body = (Assign(counter, op("add", counter, const(1)), at), *body)
        return *opening, walk.with_bodies(rewritten, lambda _: body)

    def _access(self, stmt: Access, stale: set[Var], loop_state: tuple[Var, ...]) -> Body:
        at, table, target = stmt.at, stmt.array, walk.target(stmt)
        reads = {expr for expr in walk.subexpressions(walk.operands(stmt)) if isinstance(expr, Var)}
        live = (self._live[stmt] - {target}) | (reads - {target} if isinstance(stmt, Update) else reads)
        variables = sorted((live & stale) - set(loop_state), key=lambda var: var.name)
        resume = (
            *(self._restore(var, var) for var in variables),
            *(self._copy(array, saving=False) for array in self._private),
            Assign(_RESUME, const(0, I32), at),
        )
        suspend = (
            *(Store(self.saved(var.type), self._slot(var), var, at) for var in (*variables, *loop_state)),
            *(self._copy(array, saving=True) for array in self._private),
            Store(self.state, self._kernel.item, const(self._numbers[stmt], I32), at),
            *self._ask_for_part(stmt),
            *self._leave(at),
        )
        starts = [
            (index, _number("start", table, axis), _number("side", table, axis))
            for axis, index in enumerate(stmt.index)
            if self._counts[table][axis] > 1
        ]
        is_held = build.all_of(
            *(within(index, start, op("add", start, side)) for index, start, side in starts)
        )
        return If(_RUNNING, (), resume, at), If(is_held, (stmt,), suspend, at)

    def _ask_for_part(self, stmt: Access) -> Body:
        table, at = stmt.array, stmt.at
        wanted: Expr = const(0)
        count: Expr = const(1)
        for axis, index in enumerate(stmt.index):
            parts = _number("parts", table, axis)
            wanted = op("add", op("mul", wanted, parts), op("floordiv", index, _number("side", table, axis)))
            count = op("mul", count, parts)
        distance, nearest = Var("distance to part", I32), Var("nearest part", I32)
        slot = (const(list(self._counts).index(table)),)
        return (
            Assign(
                distance, build.cast(op("mod", op("sub", wanted, _number("part", table)), count), I32), at
            ),
            # Most items find that a part as near is wanted already, and spare the atomic.
            Load(nearest, _WANTED, slot, at),
            self._when(
                op("lt", distance, nearest),
                Update(nearest, _WANTED, slot, op("min", nearest, distance), True, at),
            ),
        )

    def _leave(self, at: Location) -> Body:
        """End the pass for an item that has not finished."""
        bands = Var("bands so far", I32)
        band = build.cast(op("floordiv", self._kernel.item[0], _BAND), I32)
        marked = op("or", bands, op("shl", const(1, I32), band))
        mark = self._when(op("ne", marked, bands), Update(bands, _UNFINISHED, _FIRST, marked, True, at))
        return Load(bands, _UNFINISHED, _FIRST, at), mark, Exit(_PASS, at)

    def _slot(self, what: Var | Array, offset: Expr | None = None) -> tuple[Expr, ...]:
        if what not in self._slots:
            self._slots[what] = self.slot_counts.get(what.type, 0)
            size = math.prod(fixed_shape(what)) if isinstance(what, Array) else 1
            self.slot_counts[what.type] = self._slots[what] + size
        return *self._kernel.item, op("add", const(self._slots[what]), offset or const(0))

    def _restore(self, var: Var, into: Var) -> Stmt:
        return Load(into, self.saved(var.type), self._slot(var), self._at)

    def _copy(self, array: Array, saving: bool) -> Stmt:
        """The loop that saves a private array, or restores it."""
        at, shape = self._at, fixed_shape(array)
        place, value = Var("copied place", I64), Var(f"copied {array.type}", array.type)
        index = tuple(
            op("mod", op("floordiv", place, const(math.prod(shape[axis + 1 :]))), const(n))
            for axis, n in enumerate(shape)
        )
        ends = [(array, index), (self.saved(array.type), self._slot(array, place))]
        source, target = ends if saving else ends[::-1]
        body = Load(value, *source, at), Store(*target, value, at)
        return For(place, const(0), const(math.prod(shape)), const(1), body, at)
