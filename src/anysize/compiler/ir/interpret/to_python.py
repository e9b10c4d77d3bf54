"""A program as Python source, which runs many times faster than a walk over the tree would."""

import ctypes
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, assert_never

from anysize.compiler.ir import walk
from anysize.compiler.ir.builtins import apply
from anysize.compiler.ir.interpret.effects import Effects
from anysize.compiler.ir.interpret.memory import Memory
from anysize.compiler.ir.nodes import (
    Assign,
    Barrier,
    Block,
    Body,
    Breakpoint,
    Check,
    Const,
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
from anysize.compiler.ir.types import BOOL, F32, LIMITS, Number, Type, convert, is_float, is_integer

# Python refuses more than 20 nested loops, 100 levels of indentation or 200 of brackets.
_MAX_BLOCK_DEPTH = 16
_MAX_EXPRESSION_DEPTH = 20

# The common operations, spelled out. Every other goes through the table of built-ins.
_ARITHMETIC = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "neg": "-{}", "abs": "abs({})"}
_NEVER_ROUNDED = {
    "eq": "{} == {}", "ne": "{} != {}", "lt": "{} < {}", "le": "{} <= {}", "gt": "{} > {}", "ge": "{} >= {}",
    "and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "min": "min({}, {})", "max": "max({}, {})",
    "select": "{1} if {0} else {2}",
}  # fmt: skip
_GRID_ARGUMENTS = ("index", "local_index", "group_index")


class Code:
    """The function of one work item, before it is tied to the arguments of a launch."""

    def __init__(self, program: Program) -> None:
        self._parameters = {var.name for var in (*program.scalars, *(var for var, _ in program.derived))}
        self._constants: dict[str, Any] = {"single": ctypes.c_float}
        self._uniforms: dict[Expr, str] = {}
        self._accesses: dict[str, Load | Store | Update] = {}
        self._variables: dict[Var, str] = {}
        self._labels: dict[str, int] = {}
        self._shown: dict[str, Var] = {}
        self._parts: list[list[str]] = []
        self._lines: list[str] = []
        self._indent = ""
        self._count = 0

        self._body(program.body)
        result = ", ".join(map(self._variable, program.results)) or "None"
        shared = ", ".join(["leaving", *self._variables.values()])
        lines = [f"{name} = {convert(0, var.type)!r}" for var, name in self._variables.items()]
        for position, part in enumerate(self._parts):
            lines += [
                f"def part{position}():",
                f" nonlocal {shared}",
                " yield from ()",
                *(f" {x}" for x in part),
            ]
        lines += ["leaving = 0", *self._lines, f"return {result}", "yield"]
        text = "\n ".join([f"def item({', '.join(_GRID_ARGUMENTS)}):", *lines])
        self._code = compile(text, f"<interpreted {program.name}>", "exec")

    def link(self, uniform: Callable[[Expr], Number], memory: Memory, effects: Effects) -> Any:
        names = dict(self._constants, effects=effects)
        names.update((name, uniform(expr)) for expr, name in self._uniforms.items())
        names.update((name, memory.accessor(access)) for name, access in self._accesses.items())
        exec(self._code, names)
        return names["item"]

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _constant(self, value: object) -> str:
        name = self._fresh("k")
        self._constants[name] = value
        return name

    def _variable(self, var: Var) -> str:
        if var.name in self._parameters:
            return self._uniform(var)
        return self._variables.setdefault(var, f"v{len(self._variables)}")

    def _uniform(self, expr: Expr) -> str:
        return self._uniforms.setdefault(expr, f"u{len(self._uniforms)}")

    def _write(self, line: str) -> None:
        self._lines.append(self._indent + line)

    def _expression(self, expr: Expr, depth: int = 0, inline: bool = False) -> str:
        match expr:
            case Const():
                return self._constant(expr.value) if is_float(expr.type) else f"({expr.value!r})"
            case Var():
                return self._variable(expr)
            case Grid(what, axis) if what in _GRID_ARGUMENTS:
                return f"{what}[{axis}]"
            case Op() if depth > _MAX_EXPRESSION_DEPTH and not inline:
                name, text = self._fresh("e"), self._expression(expr)
                self._write(f"{name} = {text}")
                return name
            case Op():
                return self._operation(expr, [self._expression(arg, depth + 1, inline) for arg in expr.args])
        return self._uniform(expr)

    def _operation(self, op: Op, args: list[str]) -> str:
        name, operand = op.name.removesuffix("_exact"), op.args[0].type
        if name in _NEVER_ROUNDED:
            return f"({_NEVER_ROUNDED[name].format(*args)})"
        if name in _ARITHMETIC:
            return _rounded(_ARITHMETIC[name].format(*args), op.type)
        if name == "not" and operand == BOOL:
            return f"(not {args[0]})"
        if name == "from_end":
            index = self._fresh("e")
            return (
                f"({index} if ({index} := {args[0]}) >= 0 else {_rounded(f'{index} + {args[1]}', op.type)})"
            )
        if name == "cast" and is_integer(operand) and is_integer(op.type):
            fits = LIMITS[op.type][0] <= LIMITS[operand][0] and LIMITS[operand][1] <= LIMITS[op.type][1]
            return args[0] if fits else _rounded(args[0], op.type)
        return f"{self._constant(partial(apply, op.name, op.type, operand))}(({', '.join(args)},))"

    def _tuple(self, exprs: tuple[Expr, ...]) -> str:
        return f"({''.join(f'{self._expression(expr)}, ' for expr in exprs)})"

    def _access(self, access: Load | Store | Update) -> str:
        name = self._fresh("a")
        self._accesses[name] = access
        return name

    def _body(self, body: Body) -> set[str]:
        """Write the statements, and give the labels of the blocks that they may be leaving afterwards.

        Python has no labelled break, so `leaving` holds the block being left, and what follows a statement
        that may set it is skipped.
        """
        exits: set[str] = set()
        indent = self._indent
        for position, stmt in enumerate(body):
            leaves = self._statement(stmt)
            exits |= leaves
            if leaves and position + 1 < len(body):
                self._indent = indent
                self._write("if not leaving:")
                self._indent = indent + " "
                self._write("pass")
        self._indent = indent
        return exits

    def _nested(self, header: str, body: Body, is_loop: bool = False) -> set[str]:
        self._write(header)
        outer = self._lines, self._indent
        if len(self._indent) < _MAX_BLOCK_DEPTH:
            self._indent += " "
            self._write("pass")
            exits = self._body(body)
        else:
            self._write(f" yield from part{len(self._parts)}()")
            self._lines, self._indent = [], ""
            self._parts.append(self._lines)
            exits = self._body(body)
        self._lines, self._indent = outer
        if is_loop and exits:
            self._write(" if leaving: break")
        return exits

    def _statement(self, stmt: Stmt) -> set[str]:
        match stmt:
            case If():
                exits = self._nested(f"if {self._expression(stmt.condition)}:", stmt.then)
                return exits | self._nested("else:", stmt.otherwise) if stmt.otherwise else exits
            case For():
                bounds = self._tuple((stmt.start, stmt.stop, stmt.step))
                return self._nested(f"for {self._variable(stmt.counter)} in range{bounds}:", stmt.body, True)
            case Loop():
                return self._nested("while True:", stmt.body, True)
            case Block():
                label = self._labels.setdefault(stmt.label, len(self._labels) + 1)
                exits = self._nested("if True:", stmt.body)
                self._write(f"if leaving == {label}: leaving = 0")
                return exits - {stmt.label}
            case Exit():
                self._write(f"leaving = {self._labels[stmt.label]}")
                return {stmt.label}
        self._write(self._simple_statement(stmt))
        if target := walk.target(stmt):
            self._shown[target.name.partition("@")[0]] = target
        return set()

    def _simple_statement(
        self, stmt: Assign | Load | Store | Update | Check | Barrier | Fence | Print | Breakpoint
    ) -> str:
        match stmt:
            case Assign():
                return f"{self._variable(stmt.target)} = {self._expression(stmt.value)}"
            case Load():
                return f"{self._variable(stmt.target)} = {self._access(stmt)}({self._tuple(stmt.index)})"
            case Store():
                return f"{self._access(stmt)}({self._tuple(stmt.index)}, {self._expression(stmt.value)})"
            case Update():
                old = self._variable(stmt.old)
                change = f"lambda {old}: {self._expression(stmt.value, inline=True)}"
                return f"{old} = {self._access(stmt)}({self._tuple(stmt.index)}, {change})"
            case Check():
                failure = f"effects.fail({self._constant(stmt)}, {self._tuple(stmt.values)})"
                return f"if not {self._expression(stmt.condition)}: {failure}"
            case Barrier():
                return f"yield {self._constant(stmt)}"
            case Print():
                return f"effects.write({self._constant(stmt)}, {self._tuple(walk.operands(stmt))})"
            case Fence():
                return "pass"
            case Breakpoint():
                shown = ", ".join(f"{name!r}: {self._variable(var)}" for name, var in self._shown.items())
                return f"effects.pause({self._constant(stmt)}, {{{shown}}})"
            case _:
                assert_never(stmt)


def _rounded(text: str, type: Type) -> str:
    if is_float(type):
        return f"single({text}).value" if type == F32 else f"({text})"
    low, high = LIMITS[type]
    return f"((({text}) + {-low} & {high - low}) - {-low})" if low else f"(({text}) & {high})"


compiled = lru_cache(maxsize=64)(Code)
