"""Uniformity analysis: how values differ between neighbouring work items, and where those items diverge."""

from anysize.compiler.ir import walk
from anysize.compiler.ir.linear import linear_factors
from anysize.compiler.ir.liveness import Liveness, Point
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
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
    Var,
)

_MOST_STEP = 2**16


class Uniformity:
    """For items that differ only in `index`. All of them must agree on the bounds of a `For`."""

    def __init__(self, body: Body, index: Grid | Var) -> None:
        self.index = index
        self.divergent: set[str] = set()  # the blocks that some lanes leave before others
        self.masked: set[Stmt] = set()  # what may run while some lanes wait
        self.blended: set[Stmt] = set()  # what assigns a variable whose old value a waiting lane needs
        self._liveness = Liveness(body)
        self.exposed = self._liveness.at_start  # what may be read before it is assigned
        self._steps: dict[Expr, int | None] = {index: 1}
        for var in self.exposed:
            self._steps.setdefault(var, 0)
        self._escapes: dict[Stmt, frozenset[str]] = {}
        known = None
        while known != (known := (dict(self._steps), len(self.divergent))):
            self._walk(body, frozenset(), frozenset(), frozenset())

    def interleaves(self, array: Array) -> bool:
        """Whether each lane has its own copy. The trips of a loop share their item's."""
        return array.space == "private" and not isinstance(self.index, Var)

    def varies(self, *roots: Expr) -> bool:
        return any(
            isinstance(e, Var | Grid) and self._steps.get(e, 0) != 0 for e in walk.subexpressions(roots)
        )

    def step(self, expr: Expr) -> int | None:
        """What each lane adds to the one before, modulo 2**32, if that is constant. 0 only if all are equal."""
        if not isinstance(expr, Op):
            return self._steps.get(expr, 0)
        steps = [self.step(arg) for arg in expr.args]
        known = [step for step in steps if step is not None]
        if len(known) == len(steps) and not any(known):
            return 0
        factors = linear_factors(expr)
        if factors is None or len(known) < len(steps):
            return None
        step = sum(step * factor for step, factor in zip(known, factors, strict=True))
        return step if 0 < abs(step) <= _MOST_STEP else None

    def carried(self, loop: For | Loop) -> list[Var]:
        """The vectors that one trip leaves for the next."""
        return [v for v in walk.assigned(loop.body) if self.varies(v) and v in self._liveness.at_tops[loop]]

    def escapes(self, stmt: Stmt) -> frozenset[str]:
        """The blocks around the statement that it may leave."""
        if stmt not in self._escapes:
            inner = (self.escapes(each) for body in walk.bodies(stmt) for each in body)
            labels = frozenset([stmt.label] if isinstance(stmt, Exit) else []).union(*inner)
            self._escapes[stmt] = labels - {stmt.label} if isinstance(stmt, Block) else labels
        return self._escapes[stmt]

    def _walk(
        self, body: Body, waiting: frozenset[Point], around: frozenset[str], split: frozenset[str]
    ) -> None:
        """`around` are the open blocks, and `split` those of them inside which lanes may be waiting."""
        for stmt in body:
            if waiting:
                self.masked.add(stmt)
            if var := walk.target(stmt):
                self._assign(stmt, var, waiting)
            left = waiting | (self.escapes(stmt) & self.divergent)
            match stmt:
                case If() if self.varies(stmt.condition):
                    self._walk(stmt.then, waiting | {(stmt, True)}, around, around)
                    self._walk(stmt.otherwise, left | {(stmt, False)}, around, around)
                case If():
                    self._walk(stmt.then, waiting, around, split)
                    self._walk(stmt.otherwise, waiting, around, split)
                case For() | Loop():
                    self._walk(stmt.body, left, around, split)
                case Block():
                    inside = around if stmt.label in self.divergent else split
                    self._walk(stmt.body, waiting, around | {stmt.label}, inside)
                case Exit() if stmt.label in split:
                    self.divergent.add(stmt.label)
            waiting = left

    def _assign(self, stmt: Stmt, var: Var, waiting: frozenset[Point]) -> None:
        step: int | None = None
        if isinstance(stmt, For):
            step = 0  # nothing reads a counter after its loop
        elif any(var in self._liveness.at[place] for place in waiting):
            self.blended.add(stmt)
        elif isinstance(stmt, Assign):
            step = self.step(stmt.value)
        elif isinstance(stmt, Load) and not self.interleaves(stmt.array) and not self.varies(*stmt.index):
            step = 0
        self._steps[var] = step if self._steps.get(var, step) == step else None
