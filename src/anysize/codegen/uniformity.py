"""What is the same for neighbouring work items, and what a stretch of statements needs from before it."""

from anysize.ir import walk
from anysize.ir.nodes import Block, Body, Exit, Expr, For, Grid, If, Load, Loop, Stmt, Update, Var


class Uniformity:
    """For items that differ only in their index along `axis`."""

    def __init__(self, body: Body, axis: int) -> None:
        self._varying: set[Expr] = {Grid("index", axis)}
        self._written = {stmt.array for stmt in walk.accesses(body) if not isinstance(stmt, Load)}
        self._tangled: set[str] = set()  # the blocks that some items leave before others
        self._parted: set[Stmt] = set()
        known = -1
        while known != (known := len(self._varying) + len(self._tangled)):
            self._walk(body, parted=False)

    def varies(self, *roots: Expr) -> bool:
        return any(isinstance(e, Var | Grid) and e in self._varying for e in walk.subexpressions(roots))

    def agrees_on(self, stmt: Stmt) -> bool:
        """Whether all items reach the statement together and, if it has bodies, run the same ones."""
        return stmt not in self._parted

    def _walk(self, body: Body, parted: bool) -> None:
        for stmt in body:
            is_tangled = isinstance(stmt, Block) and stmt.label in self._tangled
            is_own = isinstance(stmt, Update) or (isinstance(stmt, Load) and stmt.array in self._written)
            differs = parted or is_tangled or is_own or self.varies(*walk.operands(stmt))
            if differs:
                self._parted.add(stmt)
                if var := walk.target(stmt):
                    self._varying.add(var)
                if isinstance(stmt, Exit):
                    self._tangled.add(stmt.label)
            for inner in walk.bodies(stmt):
                self._walk(inner, differs)


def exposed_reads(body: Body) -> list[Var]:
    """The variables that the body may read before it has assigned them."""
    exposed: dict[Var, None] = {}

    def visit(body: Body, assigned: set[Var]) -> set[Var]:
        for stmt in body:
            if isinstance(stmt, Update):
                assigned.add(stmt.old)
            for expr in walk.subexpressions(walk.operands(stmt)):
                if isinstance(expr, Var) and expr not in assigned:
                    exposed[expr] = None
            if var := walk.target(stmt):
                assigned.add(var)
            if isinstance(stmt, If):
                assigned = visit(stmt.then, set(assigned)) & visit(stmt.otherwise, set(assigned))
            elif isinstance(stmt, For | Loop | Block):  # these may end before any of their assignments
                visit(stmt.body, set(assigned))
        return assigned

    visit(body, set())
    return list(exposed)
