"""The IR printer: a program as indented text, for people to read."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import assert_never

from anysize.compiler.ir import nodes, walk
from anysize.compiler.ir.nodes import Access, Array, Body, Expr, Program, Stmt
from anysize.compiler.ir.types import Type

_INDENT = "    "


def program_text(program: Program) -> str:
    """The kernel's head, its declarations and its body. A comment gives each new line of the user's source."""
    flags = [flag for flag in ("isolated", "fastmath", "volatile", "serial") if getattr(program, flag)]
    arrays = dict.fromkeys([*program.arrays, *(stmt.array for stmt in walk.accesses(program.body))])
    variables = sorted(walk.assigned(program.body), key=lambda var: _type(var.type))
    declarations = [
        *map(_declaration, arrays),
        *(f"scalar {_name(var.name)}: {_type(var.type)}" for var in program.scalars),
        *(f"scalar {_name(var.name)}: {_type(var.type)} = {expr_text(e)}" for var, e in program.derived),
        *(f"var {_list(some)}: {type}" for type, some in groupby(variables, lambda var: _type(var.type))),
    ]
    lines = [f"kernel {_name(program.name)} ({', '.join([f'rank {program.rank}', *flags])}):"]
    lines += [_INDENT + line for line in declarations]
    place = ""
    for line, at in _lines(program.body, _INDENT):
        lines.append(line if at in ("", place) else f"{line}  # {at}")
        place = at or place
    lines += [f"{_INDENT}result {expr_text(result)}" for result in program.results]
    return "\n".join(lines) + "\n"


def expr_text(expr: Expr) -> str:
    match expr:
        case nodes.Const():
            return expr.spelling if expr.type.kind == "b" else f"{expr.spelling}:{_type(expr.type)}"
        case nodes.Var():
            return _name(expr.name)
        case nodes.Grid():
            return f"grid.{expr.what}[{expr.axis}]"
        case nodes.Extent():
            return f"{_name(expr.array.name)}.shape[{expr.axis}]"
        case nodes.Op():
            result = f".{_type(expr.type)}" if expr.name in ("cast", "bitcast") else ""
            return f"{expr.name}{result}({_list(expr.args)})"
        case _:
            assert_never(expr)


def statement_text(stmt: Stmt) -> str:
    """One line, without the statement's bodies."""
    match stmt:
        case nodes.Assign():
            return f"{expr_text(stmt.target)} = {expr_text(stmt.value)}"
        case nodes.Load():
            return f"{expr_text(stmt.target)} = {'speculative ' * stmt.speculative}{_element(stmt)}"
        case nodes.Store():
            return f"{_element(stmt)} = {expr_text(stmt.value)}"
        case nodes.Update():
            update = f"update {_element(stmt)} from {expr_text(stmt.old)} to {expr_text(stmt.value)}"
            return f"atomic {update}" if stmt.atomic else update
        case nodes.Check():
            arguments = ", ".join([repr(stmt.message), *map(expr_text, stmt.values)])
            return f"check {expr_text(stmt.condition)} else {stmt.error.__name__}({arguments})"
        case nodes.If():
            return f"if {expr_text(stmt.condition)}:"
        case nodes.For():
            return f"for {expr_text(stmt.counter)} in range({_list(walk.operands(stmt))}):"
        case nodes.Loop():
            return "loop:"
        case nodes.Block():
            return f"block {_name(stmt.label)}:"
        case nodes.Exit():
            return f"exit {_name(stmt.label)}"
        case nodes.Print():
            return f"print({', '.join(repr(p) if isinstance(p, str) else expr_text(p) for p in stmt.parts)})"
        case nodes.Barrier() | nodes.Fence() | nodes.Breakpoint():
            return type(stmt).__name__.lower()
        case _:
            assert_never(stmt)


def _lines(body: Body, indent: str) -> Iterator[tuple[str, str]]:
    """Each with its place in the user's source, if it has one."""
    if not body:
        yield f"{indent}pass", ""
    for stmt in body:
        yield indent + statement_text(stmt), f"{stmt.at.file.rpartition('/')[2]}:{stmt.at.line}"
        if bodies := walk.bodies(stmt):
            yield from _lines(bodies[0], indent + _INDENT)
        if isinstance(stmt, nodes.If) and stmt.otherwise:
            yield f"{indent}else:", ""
            yield from _lines(stmt.otherwise, indent + _INDENT)


def _declaration(array: Array) -> str:
    shape = ", ".join("?" * array.rank) if array.space == "global" else _list(array.shape)
    return f"{array.space} {_name(array.name)}: {_type(array.type)}[{shape}]"


def _element(access: Access) -> str:
    return f"{_name(access.array.name)}[{_list(access.index)}]"


def _list(exprs: Iterable[Expr]) -> str:
    return ", ".join(map(expr_text, exprs))


def _name(name: str) -> str:
    """A name may be any text."""
    return name if name.isidentifier() else repr(name)


def _type(type: Type) -> str:
    return "bool" if type.kind == "b" else f"{type.kind}{8 * type.itemsize}"
