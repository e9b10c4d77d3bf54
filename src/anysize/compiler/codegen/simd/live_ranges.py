"""Live-range splitting: uses of one variable that share no value get names of their own.

One name may hold a constant here and a vector there. Apart, each stays as cheap as it can be.
Assignments and the reads that they reach form a *web*, which gets one name.
"""

from collections.abc import Iterable
from typing import TypeAlias

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Block, Body, Exit, For, If, Loop, Stmt, Update, Var

# A statement's assignment of a variable (True) or its reading of one; or the variable's value at the start.
Mention: TypeAlias = tuple[Stmt, Var, bool] | Var
# The assignments whose values each variable may hold. None in place of this is code that is never reached.
Reaching: TypeAlias = dict[Var, frozenset[Mention]]


def split_live_ranges(body: Body) -> Body:
    ranges = _LiveRanges()
    ranges.follow(body, {})
    return ranges.renamed(body)


class _LiveRanges:
    def __init__(self) -> None:
        self._parents: dict[Mention, Mention] = {}
        self._names: dict[Mention, Var] = {}
        self._at_exits: dict[str, list[Reaching]] = {}
        self._at_ends: dict[Stmt, Reaching | None] = {}

    def follow(self, body: Body, reaching: Reaching | None) -> Reaching | None:
        reaching = None if reaching is None else dict(reaching)
        for stmt in body:
            if reaching is None:
                break
            if isinstance(stmt, Update):
                reaching[stmt.old] = frozenset([(stmt, stmt.old, True)])
            for var in walk.subexpressions(walk.operands(stmt)):
                if isinstance(var, Var):
                    for source in reaching.get(var, [var]):
                        self._join((stmt, var, False), source)
            if target := walk.target(stmt):
                reaching[target] = frozenset([(stmt, target, True)])
            reaching = self._past(stmt, reaching)
        return reaching

    def _past(self, stmt: Stmt, reaching: Reaching) -> Reaching | None:
        match stmt:
            case If():
                return _merged([self.follow(stmt.then, reaching), self.follow(stmt.otherwise, reaching)])
            case For() | Loop():
                # Starting from the last answer keeps a nest of loops from taking exponential time.
                top = None
                while top != (top := _merged([top, reaching, self._at_ends.get(stmt)])):
                    self._at_ends[stmt] = self.follow(stmt.body, top)
                return top if isinstance(stmt, For) else None
            case Block():
                self._at_exits[stmt.label] = []
                return _merged([self.follow(stmt.body, reaching), *self._at_exits.pop(stmt.label)])
            case Exit():
                self._at_exits[stmt.label].append(reaching)
                return None
        return reaching

    def _root(self, mention: Mention) -> Mention:
        while (parent := self._parents.get(mention)) is not None:
            mention = parent
        return mention

    def _join(self, one: Mention, other: Mention) -> None:
        """A value from the start stays the root, so that a parameter keeps its name."""
        child, root = sorted((self._root(one), self._root(other)), key=lambda root: isinstance(root, Var))
        if child != root:
            self._parents[child] = root

    def _name(self, mention: Mention) -> Var:
        root = self._root(mention)
        if isinstance(root, Var):
            return root
        _, var, is_assignment = root
        if not is_assignment:  # a read that is never reached
            return var
        return self._names.setdefault(root, Var(f"{var.name} (web {len(self._names)})", var.type))

    def renamed(self, body: Body) -> Body:
        return tuple(walk.with_bodies(self._renamed(stmt), self.renamed) for stmt in body)

    def _renamed(self, stmt: Stmt) -> Stmt:
        changed = walk.with_leaves(stmt, lambda e: self._name((stmt, e, False)) if isinstance(e, Var) else e)
        target = walk.target(stmt)
        return walk.with_target(changed, self._name((stmt, target, True))) if target else changed


def _merged(paths: Iterable[Reaching | None]) -> Reaching | None:
    reached = [path for path in paths if path is not None]
    if not reached:
        return None
    variables = dict.fromkeys(var for path in reached for var in path)
    return {var: frozenset().union(*(path.get(var, [var]) for path in reached)) for var in variables}
