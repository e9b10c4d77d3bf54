"""Scalar promotion: an element that a loop keeps updating, as in `out[i, j] += ...`, is held in a variable."""

import itertools
from collections.abc import Mapping

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import (
    Access,
    Assign,
    Body,
    Check,
    Exit,
    For,
    If,
    Load,
    Stmt,
    Store,
    Update,
    Var,
)


def with_promoted_elements(body: Body, maps: Mapping[str, AddressMap]) -> Body:
    numbers = itertools.count()

    def change(loop: Stmt) -> list[Stmt]:
        if not (isinstance(loop, For) and loop.direction and (updates := _promotable(loop, maps))):
            return [loop]
        held = {each.array: Var(f"(promoted) {next(numbers)}", each.array.type) for each in updates}

        def in_variable(stmt: Stmt) -> list[Stmt]:
            if not (isinstance(stmt, Access) and (var := held.get(stmt.array))):
                return [stmt]
            read: list[Stmt] = [Assign(target, var, stmt.at)] if (target := walk.target(stmt)) else []
            return read if isinstance(stmt, Load) else [*read, Assign(var, stmt.value, stmt.at)]

        promoted = (
            *(Load(held[each.array], each.array, each.index, each.at) for each in updates),
            *walk.rewrite((loop,), in_variable),
            *(Store(each.array, each.index, held[each.array], each.at) for each in updates),
        )
        # Without a trip, the element need not exist.
        return [
            If(build.op("lt" if loop.direction > 0 else "gt", loop.start, loop.stop), promoted, (), loop.at)
        ]

    return walk.rewrite(body, change)


def _promotable(loop: For, maps: Mapping[str, AddressMap]) -> list[Access]:
    """One write for each array of which every trip writes one same element, and touches no other."""
    writes = {
        stmt.array: stmt
        for stmt in loop.body
        if isinstance(stmt, Store | Update) and stmt.array.space == "global"
        if not maps[stmt.array.name].collides
    }
    if not writes or any(isinstance(stmt, Exit | Check) for stmt in walk.statements(loop.body)):
        return []
    changing = {loop.counter, *walk.assigned(loop.body)}
    found: list[Access] = []
    for write in writes.values():
        own = [stmt for stmt in walk.accesses(loop.body) if stmt.array == write.array]
        is_fixed = changing.isdisjoint(walk.subexpressions(write.index))
        is_plain = not any(isinstance(stmt, Update) and stmt.atomic for stmt in own)
        is_read = not all(isinstance(stmt, Store) for stmt in own)
        if is_fixed and is_plain and is_read and all(stmt.index == write.index for stmt in own):
            found.append(write)
    return found
