"""Dead-code elimination: removing assignments and loads whose results nothing reads."""

from dataclasses import replace

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Assign, Block, Body, Exit, For, If, Load, Loop, Stmt

# Within a loop, each round removes one more link of a dead chain.
_MAX_ROUNDS = 8


def prune(body: Body) -> Body:
    for _ in range(_MAX_ROUNDS):
        before = _size(body)
        body, _live = _sweep(body, set(), {}, removes=True)
        if _size(body) == before:
            break
    return body


def _size(body: Body) -> int:
    return sum(1 for _ in walk.statements(body))


def _sweep(body: Body, after: set[str], exits: dict[str, set[str]], removes: bool) -> tuple[Body, set[str]]:
    """The body, and the variables that are live before it. `exits` has those live after each block."""
    live, kept = set(after), []
    for stmt in reversed(body):
        if isinstance(stmt, Assign | Load) and removes and stmt.target.name not in live:
            continue
        if isinstance(stmt, Exit):
            live = set(exits[stmt.label])
        elif isinstance(stmt, If | Block | For | Loop):
            stmt, live = _sweep_inside(stmt, live, exits, removes)
            if not isinstance(stmt, Loop) and not any(walk.bodies(stmt)):
                continue
        if (target := walk.target(stmt)) is not None:
            live.discard(target.name)
        live |= walk.variables(*walk.operands(stmt))
        kept.append(stmt)
    return tuple(reversed(kept)), live


def _sweep_inside(
    stmt: If | Block | For | Loop, after: set[str], exits: dict[str, set[str]], removes: bool
) -> tuple[Stmt, set[str]]:
    if isinstance(stmt, If):
        (then, first), (otherwise, second) = (
            _sweep(each, after, exits, removes) for each in walk.bodies(stmt)
        )
        return If(stmt.condition, then, otherwise, stmt.at), first | second
    if isinstance(stmt, Block):
        body, live = _sweep(stmt.body, after, exits | {stmt.label: after}, removes)
        return Block(stmt.label, body, stmt.at), live
    at_head = after | _sweep(stmt.body, after, exits, removes=False)[1]
    if not removes:
        return stmt, at_head
    body, live = _sweep(stmt.body, at_head, exits, removes)
    return replace(stmt, body=body), live | after
