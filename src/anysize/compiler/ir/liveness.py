"""Liveness analysis: which variables may yet be read, at the start and at the points where paths part or join."""

from collections.abc import Iterable
from typing import TypeAlias

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Assign, Block, Body, Exit, For, If, Loop, Stmt, Update, Var
from anysize.errors import Location

# The end of the block with a label; or where lanes wait while an `If` runs its first (True) or second branch.
Point: TypeAlias = str | tuple[If, bool]
Live: TypeAlias = frozenset[Var]


def zeroed(variables: Iterable[Var], at: Location) -> Body:
    """Statements that give the variables the value with which they start."""
    return tuple(
        Assign(var, build.const(0, var.type), at) for var in sorted(variables, key=lambda var: var.name)
    )


class Liveness:
    def __init__(self, body: Body) -> None:
        self.at: dict[Point, Live] = {}
        self.before: dict[Stmt, Live] = {}  # of blocks
        self.after: dict[Stmt, Live] = {}  # of every statement
        self._at_exits: dict[str, Live] = {}
        self.at_tops: dict[Stmt, Live] = {}
        self.at_start = self._before(body, frozenset())

    def _before(self, body: Body, live: Live) -> Live:
        for stmt in reversed(body):
            reads = {expr for expr in walk.subexpressions(walk.operands(stmt)) if isinstance(expr, Var)}
            self.after[stmt] = live
            live = self._through(stmt, live) | (reads - {stmt.old} if isinstance(stmt, Update) else reads)
        return live

    def _through(self, stmt: Stmt, after: Live) -> Live:
        match stmt:
            case If():
                otherwise = self._before(stmt.otherwise, after)
                self._note((stmt, True), otherwise)
                self._note((stmt, False), after)
                return self._before(stmt.then, after) | otherwise
            case For() | Loop():
                return self._loop(stmt, after if isinstance(stmt, For) else frozenset())
            case Block():
                self._at_exits[stmt.label] = after
                self._note(stmt.label, after)
                self.before[stmt] = self._before(stmt.body, after)
                return self.before[stmt]
            case Exit():
                return self._at_exits[stmt.label]
        return after - {walk.target(stmt)}

    def _loop(self, loop: For | Loop, after: Live) -> Live:
        # Starting from the last answer keeps a nest of loops from taking exponential time.
        top = self.at_tops.get(loop, after) | after
        while not (found := self._before(loop.body, top) - {walk.target(loop)}) <= top:
            top |= found
        self.at_tops[loop] = top
        return top

    def _note(self, place: Point, live: Live) -> None:
        self.at[place] = self.at.get(place, live) | live
