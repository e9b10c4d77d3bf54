"""Refusing a barrier that only some items of a group may reach: it would hang a device, or corrupt it."""

from typing import NamedTuple

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import (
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
    Stmt,
    Update,
    Var,
)
from anysize.errors import Location, refusal


class Divergence(NamedTuple):
    statements: set[Stmt]  # those that only some items of a group may start or finish
    uniform: set[
        str
    ]  # the variables that are the same for all the items of a group, wherever they are assigned


def check_barriers(body: Body) -> Divergence:
    """A body without barriers is not examined."""
    walker = _Walker()
    if any(isinstance(stmt, Barrier) for stmt in walk.statements(body)):
        walker.walk(body, None)
    return Divergence(walker.divergent, {var.name for var in walk.assigned(body)} - walker.ever_varying)


class _Walker:
    def __init__(self) -> None:
        self.divergent: set[Stmt] = set()
        self.ever_varying: set[str] = set()
        self._varying: set[str] = set()  # the variables that may differ between the items of a group
        self._left: dict[str, Location] = {}  # the blocks that some items have left, and where they parted
        self._varying_at_exits: dict[str, set[str]] = {}

    def walk(self, body: Body, parted: Location | None) -> None:
        """`parted` is where the items that run this body parted from the rest of their group."""
        for stmt in body:
            self._statement(stmt, parted or next(iter(self._left.values()), None))

    def _varies(self, *roots: Expr) -> bool:
        return any(
            (isinstance(expr, Var) and expr.name in self._varying)
            or (isinstance(expr, Grid) and expr.what in ("index", "local_index"))
            for expr in walk.subexpressions(roots)
        )

    def _statement(self, stmt: Stmt, parted: Location | None) -> None:
        varies = self._varies(*walk.operands(stmt))
        if var := walk.target(stmt):
            own = isinstance(stmt, Update) or (isinstance(stmt, Load) and stmt.array.space == "private")
            (self._varying.add if varies or own or parted else self._varying.discard)(var.name)
            self.ever_varying |= self._varying & {var.name}
        inner = parted or (stmt.at if varies else None)
        match stmt:
            case Barrier() if parted:
                raise refusal(
                    stmt.at,
                    f"only some work items of a group may reach this barrier: they part at line {parted.line}",
                    "Let every item reach the barrier: guard the accesses with `if`, and do not return early.",
                )
            case Exit():
                self._varying_at_exits[stmt.label] |= self._varying
                if parted:
                    self._left.setdefault(stmt.label, parted)
            case If():
                before = set(self._varying), dict(self._left)
                self.walk(stmt.then, inner)
                varying, left = self._varying, self._left
                self._varying, self._left = before
                self.walk(stmt.otherwise, inner)
                self._varying, self._left = self._varying | varying, self._left | left
            case Block():
                self._varying_at_exits[stmt.label] = set()
                self.walk(stmt.body, parted)
                self._varying |= self._varying_at_exits.pop(stmt.label)
                self._left.pop(stmt.label, None)
            case For() | Loop():
                self._loop(stmt.body, inner)
                parted = inner
        if parted or self._left:
            self.divergent.add(stmt)

    def _loop(self, body: Body, parted: Location | None) -> None:
        while True:
            before, left = set(self._varying), len(self._left)
            self.walk(body, parted)
            self._varying |= before
            if self._varying == before and len(self._left) == left:
                return
