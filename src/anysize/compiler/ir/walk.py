"""Visiting and rebuilding the IR."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import assert_never

from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import (
    Access,
    Assign,
    Barrier,
    Block,
    Body,
    Breakpoint,
    Check,
    Exit,
    Expr,
    Fence,
    For,
    Grid,
    If,
    Load,
    Loop,
    Op,
    Print,
    Program,
    Stmt,
    Store,
    Update,
    Var,
)

# Every pass comes through here, and `A | B` would make a new object at each test.
_WITH_ONE_BODY, _WITH_BODIES = (For, Loop, Block), (If, For, Loop, Block)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, _WITH_ONE_BODY):
        return (stmt.body,)
    return (stmt.then, stmt.otherwise) if isinstance(stmt, If) else ()


def statements(body: Body) -> Iterator[Stmt]:
    """Every statement at any depth, in the order of the source."""
    pending = list(reversed(body))
    while pending:
        stmt = pending.pop()
        yield stmt
        if isinstance(stmt, _WITH_BODIES):
            for inner in reversed(bodies(stmt)):
                pending.extend(reversed(inner))


def accesses(body: Body) -> Iterator[Access]:
    return (stmt for stmt in statements(body) if isinstance(stmt, Access))


def operands(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates."""
    match stmt:
        case Assign():
            return (stmt.value,)
        case Load():
            return stmt.index
        case Store() | Update():
            return (*stmt.index, stmt.value)
        case Check():
            return (stmt.condition, *stmt.values)
        case If():
            return (stmt.condition,)
        case For():
            return stmt.start, stmt.stop, stmt.step
        case Print():
            return tuple(part for part in stmt.parts if not isinstance(part, str))
        case Loop() | Block() | Exit() | Barrier() | Fence() | Breakpoint():
            return ()
        case _:
            assert_never(stmt)


def target(stmt: Stmt) -> Var | None:
    """The variable that the statement itself assigns."""
    if isinstance(stmt, Assign | Load):
        return stmt.target
    if isinstance(stmt, Update):
        return stmt.old
    return stmt.counter if isinstance(stmt, For) else None


def assigned(body: Body) -> list[Var]:
    return list(dict.fromkeys(var for stmt in statements(body) if (var := target(stmt))))


def subexpressions(roots: Iterable[Expr]) -> Iterator[Expr]:
    pending = list(roots)
    while pending:
        expr = pending.pop()
        yield expr
        if isinstance(expr, Op):
            pending.extend(expr.args)


def expressions(body: Body) -> Iterator[Expr]:
    return subexpressions(expr for stmt in statements(body) for expr in operands(stmt))


def variables(*roots: Expr) -> set[str]:
    return {expr.name for expr in subexpressions(roots) if isinstance(expr, Var)}


def arithmetic_inputs(stmt: Stmt) -> set[str]:
    """The variables from which the statement computes its target: none, if it loads it."""
    return variables(stmt.value) if isinstance(stmt, Assign) else set()


def sources(body: Body, names: Iterable[str], inputs: Callable[[Stmt], set[str]] | None = None) -> set[str]:
    """`names`, and every variable whose value may flow into one of them.

    `inputs` gives the variables that flow into a statement's target: by default, all that it mentions.
    """
    flows: dict[str, set[str]] = {}
    for stmt in statements(body):
        if var := target(stmt):
            flows.setdefault(var.name, set()).update(inputs(stmt) if inputs else variables(*operands(stmt)))
    found = set(names)
    pending = list(found)
    while pending:
        new = flows.get(pending.pop(), set()) - found
        found |= new
        pending.extend(new)
    return found


def substitute(expr: Expr, leaf: Callable[[Expr], Expr]) -> Expr:
    """Rebuild `expr` with `leaf` applied to each of its leaves, folding what becomes constant."""
    if not isinstance(expr, Op):
        return leaf(expr)
    args = [substitute(arg, leaf) for arg in expr.args]
    if all(map(operator.is_, args, expr.args)):
        return expr
    return build.op(expr.name, *args, type=expr.type)


def with_operands(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """A new statement with `change` applied to each of its own operands."""
    match stmt:
        case Assign():
            return Assign(stmt.target, change(stmt.value), stmt.at)
        case Load():
            return Load(stmt.target, stmt.array, tuple(map(change, stmt.index)), stmt.at, stmt.speculative)
        case Store() | Update():
            return replace(stmt, index=tuple(map(change, stmt.index)), value=change(stmt.value))
        case Check():
            return replace(stmt, condition=change(stmt.condition), values=tuple(map(change, stmt.values)))
        case If():
            return If(change(stmt.condition), stmt.then, stmt.otherwise, stmt.at)
        case For():
            return replace(stmt, start=change(stmt.start), stop=change(stmt.stop), step=change(stmt.step))
        case Print():
            return replace(stmt, parts=tuple(p if isinstance(p, str) else change(p) for p in stmt.parts))
        case Loop() | Block() | Exit() | Barrier() | Fence() | Breakpoint():
            return replace(stmt)
        case _:
            assert_never(stmt)


def with_leaves(stmt: Stmt, leaf: Callable[[Expr], Expr]) -> Stmt:
    return with_operands(stmt, lambda expr: substitute(expr, leaf))


def with_target(stmt: Stmt, var: Var) -> Stmt:
    """For a statement that has a target."""
    if isinstance(stmt, Assign | Load):
        return replace(stmt, target=var)
    if isinstance(stmt, Update):
        return replace(stmt, old=var)
    assert isinstance(stmt, For)
    return replace(stmt, counter=var)


def with_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    """The statement itself if it has no body."""
    if isinstance(stmt, If):
        return If(stmt.condition, change(stmt.then), change(stmt.otherwise), stmt.at)
    return replace(stmt, body=change(stmt.body)) if isinstance(stmt, _WITH_ONE_BODY) else stmt


def rewrite(body: Body, change: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replace each statement by what `change` gives for it, inner ones first.

    A statement without a body reaches `change` as the very object that `body` holds.
    """
    inside = partial(rewrite, change=change)
    return tuple([new for stmt in body for new in change(with_bodies(stmt, inside))])


def replace_leaves(body: Body, leaf: Callable[[Expr], Expr]) -> Body:
    return rewrite(body, lambda stmt: [with_leaves(stmt, leaf)])


def renamed(body: Body, names: Mapping[Var, Var]) -> Body:
    def change(stmt: Stmt) -> list[Stmt]:
        stmt = with_leaves(stmt, lambda leaf: names.get(leaf, leaf) if isinstance(leaf, Var) else leaf)
        var = target(stmt)
        return [with_target(stmt, names[var]) if var and var in names else stmt]

    return rewrite(body, change)


def fingerprint(node: object) -> Hashable:
    """For a program, a statement or a body, which compare by identity: something that compares by value."""
    if isinstance(node, tuple):
        return tuple([fingerprint(part) for part in node])
    if isinstance(node, Stmt | Program):
        return type(node).__name__, *(fingerprint(getattr(node, field.name)) for field in fields(node))
    return node


def may_jump_out(body: Body) -> bool:
    """Whether it has an exit from a block around it."""
    inner = {stmt.label for stmt in statements(body) if isinstance(stmt, Block)}
    return any(isinstance(stmt, Exit) and stmt.label not in inner for stmt in statements(body))


def needs_group(body: Body) -> Stmt | None:
    """The first statement whose meaning depends on the work-group, if any."""
    for stmt in statements(body):
        if isinstance(stmt, Barrier):
            return stmt
        if isinstance(stmt, Load | Store | Update) and stmt.array.space == "local":
            return stmt
        for expr in subexpressions(operands(stmt)):
            if isinstance(expr, Grid) and expr.what not in ("index", "shape"):
                return stmt
    return None
