"""Which accesses a barrier keeps apart."""

from anysize.compiler.ir.nodes import Barrier, Block, Body, Exit, For, If, Loop, Stmt

# The barriers, any of which may be the last that a group has passed; None stands for the kernel's start.
Phase = frozenset[Barrier | None]


def phases(body: Body) -> dict[Stmt, Phase]:
    """Two items of a group can be at two statements at once only if those share a last barrier."""
    found: dict[Stmt, Phase] = {}
    at_exits: dict[str, Phase] = {}

    def walk(body: Body, phase: Phase) -> Phase:
        for stmt in body:
            found[stmt] = phase
            match stmt:
                case Barrier():
                    phase = frozenset([stmt])
                case Exit():
                    at_exits[stmt.label] |= phase
                    phase = frozenset()
                case If():
                    phase = walk(stmt.then, phase) | walk(stmt.otherwise, phase)
                case Block():
                    at_exits[stmt.label] = frozenset()
                    phase = walk(stmt.body, phase) | at_exits.pop(stmt.label)
                case For() | Loop():
                    while not (end := walk(stmt.body, phase)) <= phase:
                        phase |= end
                    phase = phase if isinstance(stmt, For) else frozenset()
        return phase

    walk(body, frozenset([None]))
    return found
