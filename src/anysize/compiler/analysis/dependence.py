"""Data and control dependence: which values from memory reach each access, and under which branches it runs."""

from dataclasses import dataclass

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Block, Body, Exit, Expr, For, If, Load, Loop, Stmt, Store, Update

# Loads and updates, standing for the values that they fetch.
Sources = frozenset[Stmt]
# A branch with the side that was taken, a loop, or an exit that was not taken.
Path = frozenset[tuple[Stmt, bool]]

_NONE: Sources = frozenset()


@dataclass(frozen=True, slots=True)
class Control:
    """What decides whether a statement runs."""

    sources: Sources = _NONE
    path: Path = frozenset()

    def joined(self, other: "Control") -> "Control":
        return Control(self.sources | other.sources, self.path | other.path)


@dataclass(frozen=True, slots=True)
class Dependence:
    index: Sources
    value: Sources
    control: Control

    @property
    def sources(self) -> Sources:
        return self.index | self.value | self.control.sources


def dependences(body: Body) -> tuple[dict[Stmt, Dependence], Sources]:
    """Those of each write to an array that is not private; and the values that reach later trips of their loop."""
    walker = _Walker()
    walker.walk(body, Control())
    return walker.found, walker.carried


class _Walker:
    def __init__(self) -> None:
        self.found: dict[Stmt, Dependence] = {}
        self.carried = _NONE
        self._variables: dict[str, Sources] = {}
        self._arrays: dict[str, Sources] = {}  # what has gone into each private or local array
        self._exits: dict[str, Control] = {}  # for each open block: what decides that it has not been left
        self._at_exits: dict[str, dict[str, Sources]] = {}

    def walk(self, body: Body, control: Control) -> None:
        for stmt in body:
            for more in self._exits.values():
                control = control.joined(more)
            self._statement(stmt, control)

    def _of(self, *roots: Expr) -> Sources:
        return _NONE.union(*(self._variables.get(name, _NONE) for name in walk.variables(*roots)))

    def _statement(self, stmt: Stmt, control: Control) -> None:
        if isinstance(stmt, Update):
            self._variables.pop(stmt.old.name, None)
        sources = self._of(*walk.operands(stmt))
        if isinstance(stmt, Store | Update) and stmt.array.space != "private":
            self.found[stmt] = Dependence(self._of(*stmt.index), self._of(stmt.value), control)
        if isinstance(stmt, Load | Store | Update):
            sources |= self._arrays.get(stmt.array.name, _NONE) | {stmt}
            if not isinstance(stmt, Load) and stmt.array.space != "global":
                self._arrays[stmt.array.name] = sources | control.sources
        if var := walk.target(stmt):
            self._variables[var.name] = sources
        match stmt:
            case If():
                self._branch(stmt, sources, control)
            case For() | Loop():
                self._loop(stmt, control.joined(Control(sources, frozenset([(stmt, True)]))))
            case Block():
                self._block(stmt, control)
            case Exit():
                passed = Control(control.sources, frozenset([(stmt, False)]))
                self._exits[stmt.label] = self._exits.get(stmt.label, Control()).joined(passed)
                self._at_exits[stmt.label] = _united(self._at_exits.get(stmt.label, {}), self._variables)

    def _branch(self, stmt: If, sources: Sources, control: Control) -> None:
        before, ends = self._variables, []
        for taken, body in ((True, stmt.then), (False, stmt.otherwise)):
            self._variables = dict(before)
            self.walk(body, control.joined(Control(sources, frozenset([(stmt, taken)]))))
            ends.append(self._variables)
        self._variables = _united(*ends)
        self._decide(stmt, sources)

    def _block(self, stmt: Block, control: Control) -> None:
        self.walk(stmt.body, control)
        self._variables = _united(self._variables, self._at_exits.pop(stmt.label, {}))
        self._decide(stmt, self._exits.pop(stmt.label, control).sources - control.sources)

    def _loop(self, stmt: For | Loop, control: Control) -> None:
        outer, inner = list(self._variables), frozenset(walk.statements(stmt.body))
        while True:
            before = dict(self._variables), dict(self._arrays), dict(self._exits)
            self.walk(stmt.body, control)
            self._variables = _united(before[0], self._variables)
            if before == (self._variables, self._arrays, self._exits):
                break
        kept = [*(self._variables[name] for name in outer), *(left.sources for left in self._exits.values())]
        self.carried |= inner & _NONE.union(*kept)
        self._decide(stmt, self._of(*walk.operands(stmt)))

    def _decide(self, stmt: Stmt, sources: Sources) -> None:
        """Where paths meet, what was assigned on one of them depends on what chose between them."""
        for var in walk.assigned((stmt,)) if sources else ():
            self._variables[var.name] = self._variables.get(var.name, _NONE) | sources


def _united(a: dict[str, Sources], b: dict[str, Sources]) -> dict[str, Sources]:
    return a | {name: sources | a.get(name, _NONE) for name, sources in b.items()}
