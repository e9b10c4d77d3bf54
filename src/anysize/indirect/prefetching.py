"""Prefetching: the values that a kernel will load from a table are fetched first, into a log in the order of use.

A *slice* of the kernel works out the indices, and does nothing else. It stores what each load gives, which it can
do one part of the table at a time. The kernel then runs once, and reads the log in place of the table. So a sum
keeps its order, and an item's other effects happen once.

Where the loads are in loops, the slice first counts each item's, and a prefix sum gives its place in the log.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from anysize.compiler.analysis.collisions import meet_in_other_items
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import (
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
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.compiler.ir.types import I64
from anysize.indirect.lowering import LOG, Kernel, exits_from, working_array
from anysize.indirect.prefix_sums import prefix_sums

# A log may be this many times as large as all the arrays. Past that, the items do better to wait for each part.
_MOST_GROWTH = 8


class Prefetch:
    """That of the loads from one table whose indices need no table. It is false if there are none."""

    def __init__(self, kernel: Kernel, table: Array, tables: Sequence[Array]) -> None:
        self._kernel, self.table = kernel, table
        slicer = _Slicer(kernel, table, tables)
        self._slice = slicer.body(kernel.program.body)
        self._loads = [stmt for stmt in walk.accesses(self._slice) if stmt.array == table]
        self._is_counted = any(site.trips for site in kernel.sites(table) if site.stmt in self._loads)
        name = f"{table.name} ({len(kernel.arrays)})"
        self._log, self._starts = Array(f"{LOG}{name}", table.type, 1), Array(f"starts of {name}", I64, 1)
        self._first, self._place, self._end = (
            Var(f"{what} in {name}", I64) for what in ("first", "place", "end")
        )
        self._at = kernel.program.at
        self._arrays: dict[Array, np.ndarray] = {}

    def __bool__(self) -> bool:
        # A kernel that is itself a fetch would lead to the same again.
        return bool(self._loads) and not any(array.name.startswith(LOG) for array in self._kernel.written)

    def counting(self) -> Iterator[Call]:
        """The calls that find where each item's values start in the log."""
        if self._is_counted:
            starts = self._arrays[self._starts] = working_array(
                (math.prod(self._kernel.binding.grid) + 1,), I64
            )
            count = Store(self._starts, (self._item(),), self._place, self._at)
            body = self._replacing(self._slice, lambda _: [self._step()])
            yield self._slice_call((Assign(self._place, const(0), self._at), *body, count))
            yield from prefix_sums(starts)

    def make_log(self) -> bool:
        """Once the items are counted. False if the log would be too large."""
        items = math.prod(self._kernel.binding.grid)
        size = int(self._arrays[self._starts][-1]) if self._is_counted else items * len(self._loads)
        elements = items + sum(math.prod(array.shape) for array in self._kernel.arrays.values())
        if self._is_counted and size > _MOST_GROWTH * elements:
            return False
        self._arrays[self._log] = working_array((max(size, 1),), self.table.type)
        return True

    def fetching(self) -> Call:
        def fetch(load: Load) -> list[Stmt]:
            value = Var(f"fetched for {self._log.name}", load.target.type)
            store = Store(self._log, (self._index(load),), value, load.at)
            return [replace(load, target=value), store, self._step()]

        return self._slice_call((*self._opening(), *self._replacing(self._slice, fetch)))

    def using(self) -> Call:
        def use(load: Load) -> list[Stmt]:
            return [Load(load.target, self._log, (self._index(load),), load.at), self._step()]

        body = self._replacing(self._kernel.program.body, use)
        return self._kernel.with_body((*self._opening(), *body), self._arrays)

    def _slice_call(self, body: Body) -> Call:
        """The items of a slice are independent, even where the kernel's must take turns."""
        binding = self._kernel.binding
        parallel = replace(
            self._kernel, binding=replace(binding, program=replace(binding.program, serial=""))
        )
        return parallel.with_body(drop_dead_code(body), self._arrays)

    def _replacing(self, body: Body, change: Callable[[Load], list[Stmt]]) -> Body:
        return walk.rewrite(body, lambda s: change(s) if isinstance(s, Load) and s in self._loads else [s])

    def _item(self) -> Expr:
        """The work item's number, in C order."""
        first, *others = self._kernel.item
        axes = enumerate(others, 1)
        return reduce(lambda n, each: op("add", op("mul", n, Grid("shape", each[0])), each[1]), axes, first)

    def _opening(self) -> Body:
        at, item = self._at, self._item()
        if not self._is_counted:
            return (Assign(self._first, op("mul", item, const(len(self._loads))), at),)
        return (
            Load(self._first, self._starts, (item,), at),
            Load(self._end, self._starts, (op("add", item, const(1)),), at),
            Assign(self._place, self._first, at),
        )

    def _index(self, load: Load) -> Expr:
        if not self._is_counted:
            return op("add", self._first, const(self._loads.index(load)))
        # The clamp changes nothing, but shows the planner what a tile's part of the log is.
        return op("min", op("max", self._place, self._first), op("sub", self._end, const(1)))

    def _step(self) -> Stmt:
        return Assign(self._place, op("add", self._place, const(1)), self._at)


class _Slicer:
    """Keeps the statements that can run ahead of the kernel, and go exactly as they will there."""

    def __init__(self, kernel: Kernel, table: Array, tables: Sequence[Array]) -> None:
        program, sites = kernel.program, kernel.findings.notes.sites
        self._table = table
        self._unreadable = {*tables, *(array for array in kernel.written if array.space != "private")}
        # Before its first write, an item may as well have read before any other item wrote.
        writes = [site for site in sites if site.writes]
        leading: set[Stmt] = {
            site.stmt
            for site in sites
            if not (site.phase or program.serial)
            and all(site.order < write.order and set(site.trips).isdisjoint(write.trips) for write in writes)
        }
        self._fetchable = {
            s.stmt for s in kernel.sites(table) if table not in kernel.written or s.stmt in leading
        }
        # The kernel will make these loads again, and must find the same.
        self._early = {
            site.stmt
            for site in sites
            if site.stmt in leading
            and site.stmt.array not in tables
            and not any(
                write.stmt.array == site.stmt.array
                and meet_in_other_items(site, write, kernel.findings.items)
                for write in writes
            )
        }
        self._unknown: set[Var | Array] = set()  # what the slice has no value for, at this point
        self._left: set[str] = set()  # the blocks that the kernel may have left by now, unseen by the slice
        self._at_exits: dict[str, set[Var | Array]] = {}

    def body(self, body: Body) -> Body:
        return tuple([kept for stmt in body if (kept := self._statement(stmt))])

    def _statement(self, stmt: Stmt) -> Stmt | None:
        operands = (expr for expr in walk.subexpressions(walk.operands(stmt)) if isinstance(expr, Var))
        if self._left or not self._unknown.isdisjoint(operands):
            return self._drop(stmt)
        match stmt:
            case Load() if stmt.array == self._table:
                self._unknown.add(stmt.target)
                return stmt if stmt in self._fetchable else None
            case Load() if stmt.array in self._unknown or (
                stmt.array in self._unreadable and stmt not in self._early
            ):
                return self._drop(stmt)
            case Load() | Assign():
                self._unknown.discard(stmt.target)
            case Store() if stmt.array.space == "private":
                pass
            case Exit():
                self._at_exits.setdefault(stmt.label, set()).update(self._unknown)
            case If():
                return self._branch(stmt)
            case Block():
                return self._block(stmt)
            case For() | Loop():
                return self._loop(stmt)
            case Check():
                pass
            case _:
                return self._drop(stmt)
        return stmt

    def _drop(self, stmt: Stmt) -> Stmt | None:
        self._unknown.update(walk.assigned((stmt,)))
        self._unknown.update(
            each.array
            for each in walk.accesses((stmt,))
            if isinstance(each, Store | Update) and each.array.space == "private"
        )
        self._left |= exits_from(stmt)
        return None

    def _block(self, block: Block) -> Stmt:
        body = self.body(block.body)
        self._unknown |= self._at_exits.pop(block.label, set())
        self._left.discard(block.label)
        return replace(block, body=body)

    def _branch(self, stmt: If) -> Stmt:
        before = set(self._unknown)
        then = self.body(stmt.then)
        unknown, left, self._unknown, self._left = self._unknown, self._left, before, set()
        otherwise = self.body(stmt.otherwise)
        self._unknown |= unknown
        self._left |= left
        return If(stmt.condition, then, otherwise, stmt.at)

    def _loop(self, loop: For | Loop) -> Stmt | None:
        while True:
            before = set(self._unknown)
            if isinstance(loop, For):
                self._unknown.discard(loop.counter)
            body = self.body(loop.body)
            self._unknown |= before
            if self._left:  # the slice could not tell when the loop ends
                return self._drop(loop)
            if self._unknown == before:
                return replace(loop, body=body)
