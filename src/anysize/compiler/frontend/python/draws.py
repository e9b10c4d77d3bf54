"""Refusing a random draw that would give the same number in every turn of a loop.

Other libraries' generators have a state, so `for step in range(n): x += normal()` is how their users write a walk.
Here the arguments alone decide the number, and that walk would be a straight line.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import Value, map_expressions
from anysize.compiler.ir import walk
from anysize.compiler.ir.liveness import Liveness
from anysize.compiler.ir.nodes import Block, Body, Exit, Expr, For, If, Load, Loop, Stmt, Update, Var
from anysize.compiler.ir.simplify import constant_trips
from anysize.errors import KernelError


class Draw(NamedTuple):
    result: Var  # of its last statement, by which that is found again
    place: set[str]  # the variables in its seed and its index
    number: set[str]  # those in its `draw`
    identity: Hashable  # equal for two turns of an unrolled loop that must give one number; else None
    refusal: KernelError


def note(emit: Emitter, place: Sequence[Expr], number: Expr, given: Sequence[Value]) -> None:
    """For the draw whose statements have just been emitted."""
    exprs: list[Expr] = []
    for value in given:
        map_expressions(value, lambda expr: exprs.append(expr) or expr)  # type: ignore[func-returns-value]
    is_fixed = walk.variables(*exprs) <= emit.host_names
    identity = (emit.node, *emit.callers, *exprs) if is_fixed else None
    refusal = emit.refuse(
        "this draw gives the same number in every turn of a loop around it",
        "Put the loop's counter in its third argument, as in draw=k, or draw the number before the loop.",
    )
    if identity and any(draw.identity == identity for draw in emit.draws):
        raise refusal
    result = walk.target(emit.body[-1])
    assert result
    emit.draws.append(Draw(result, walk.variables(*place), walk.variables(number), identity, refusal))


def refuse_repeats(emit: Emitter, body: Body) -> None:
    draws: dict[Var | None, Draw] = {draw.result: draw for draw in emit.draws}
    if not draws:
        return
    live = Liveness(body).at_tops
    changing: dict[Stmt, set[str]] = {}
    for stmt, loops in _with_loops(body, ()):
        if not (draw := draws.get(walk.target(stmt))):
            continue
        for loop in reversed(loops):
            if loop not in changing:
                changing[loop] = _changing(loop, live[loop])
            if not _may_run_again(stmt, loop):
                continue
            # A draw for each `j` of an inner loop is a table of random numbers, which may be read again and again.
            if not changing[loop].isdisjoint(walk.sources(loop.body, draw.place)):
                break
            if changing[loop].isdisjoint(walk.sources(loop.body, draw.number)):
                raise draw.refusal


def _with_loops(body: Body, loops: tuple[For | Loop, ...]) -> Iterator[tuple[Stmt, tuple[For | Loop, ...]]]:
    for stmt in body:
        yield stmt, loops
        for inner in walk.bodies(stmt):
            yield from _with_loops(inner, (*loops, stmt) if isinstance(stmt, For | Loop) else loops)


def _changing(loop: For | Loop, live: frozenset[Var]) -> set[str]:
    """The variables through which one turn may differ from another. One that a branch chooses is taken to be one."""
    targets = Counter(var for stmt in walk.statements(loop.body) if (var := walk.target(stmt)))
    accesses = list(walk.accesses(loop.body))
    written = {stmt.array for stmt in accesses if not isinstance(stmt, Load)}
    found = [var for var, count in targets.items() if count > 1 or var in live]
    found += [
        var
        for s in accesses
        if isinstance(s, Load | Update) and s.array in written and (var := walk.target(s))
    ]
    return {var.name for var in (*found, *([loop.counter] if isinstance(loop, For) else []))}


def _may_run_again(draw: Stmt, loop: For | Loop) -> bool:
    """Not if the loop takes one turn, or always ends after the draw."""
    trips = constant_trips(loop) if isinstance(loop, For) else None
    left: set[str] = set()

    def reaches_end(body: Body, is_after: bool) -> bool:
        for stmt in body:
            if isinstance(stmt, Exit):
                left.update([stmt.label] * is_after)
                return False
            if isinstance(stmt, If):
                is_after = reaches_end(stmt.then, is_after) | reaches_end(stmt.otherwise, is_after)
            elif isinstance(stmt, Block):
                is_after = reaches_end(stmt.body, is_after) or stmt.label in left
            elif isinstance(stmt, For | Loop):
                is_after = reaches_end(stmt.body, is_after or reaches_end(stmt.body, False)) or is_after
            is_after = is_after or stmt is draw
        return is_after

    return (trips is None or len(trips) > 1) and reaches_end(loop.body, False)
