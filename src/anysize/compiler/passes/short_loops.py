"""Unrolling the loops that one launch proves short, such as those over a radius that is an argument.

The program then holds their counts of trips, so this is for launches that are long enough to repay a build.
"""

from collections.abc import Sequence

from anysize.compiler.analysis.ranges import Range
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Assign, Body, Const, For, Loop, Stmt, Update, Var
from anysize.compiler.ir.simplify import simplify, unrolled_size

_MOST_TRIPS, _LEAST_ROW = 16, 5
_MOST_STATEMENTS = 800


def with_short_loops_unrolled(body: Body, counts: Sequence[tuple[Var, Range]]) -> Body | None:
    """None if there are none. `counts` has, by its counter, how many trips each loop takes."""
    trips: dict[Var, Range] = {}
    for counter, count in counts:
        trips[counter] = trips.get(counter, count).hull(count)
    fixed: list[Var] = []

    def change(loop: Stmt) -> Body:
        if not (
            isinstance(loop, For) and isinstance(loop.step, Const) and (count := trips.get(loop.counter))
        ):
            return (loop,)
        if count.high > _MOST_TRIPS or not count.single or not _is_straight(loop.body, fixed):
            return (loop,)
        # A row of colliding updates is best made in one vector for each item.
        if count.high >= _LEAST_ROW and any(isinstance(s, Update) and s.atomic for s in loop.body):
            return (loop,)
        first, trip = (Var(f"{loop.counter.name} ({what})", loop.counter.type) for what in ("first", "trip"))
        place = Assign(loop.counter, build.op("add", first, build.op("mul", trip, loop.step)), loop.at)
        start, stop, step = (build.const(int(n), trip.type) for n in (0, count.high, 1))
        counted = For(trip, start, stop, step, (place, *loop.body), loop.at)
        if unrolled_size((counted,)) > _MOST_STATEMENTS:
            return (loop,)
        fixed.append(trip)
        return Assign(first, loop.start, loop.at), counted

    # A kernel with private arrays has been laid out by hand, and its loops run in vectors as they are.
    if not trips or any(stmt.array.space == "private" for stmt in walk.accesses(body)):
        return None
    changed = walk.rewrite(body, change)
    return simplify(changed) if fixed and unrolled_size(changed) <= 2 * _MOST_STATEMENTS else None


def _is_straight(body: Body, unrolled: Sequence[Var]) -> bool:
    """Around a loop that stays, unrolling gains nothing."""
    loops = (stmt for stmt in walk.statements(body) if isinstance(stmt, For | Loop))
    return all(isinstance(loop, For) and loop.counter in unrolled for loop in loops)
