"""A typed syntax tree of OpenCL C as plain data, with macros expanded and conversions made explicit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from anysize.compiler.frontend.c.ctype import CType
from anysize.compiler.ir.types import Number
from anysize.errors import Location

Space: TypeAlias = Literal["global", "local", "private", "constant"]


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    type: CType
    at: Location
    space: Space = "private"
    # Whether one copy serves every call: at program scope, static, __constant or __local.
    is_static: bool = False
    initial: Expression | None = None
    # For a kernel's pointer parameter.
    points_into: Space = "private"
    # For a parameter that is an image or a sampler: the name of its type.
    handle: str = ""


@dataclass(eq=False, slots=True)
class Function:
    name: str
    parameters: list[Variable]
    at: Location
    body: list[Statement] = field(default_factory=list)
    operations: int = 0  # in the body itself
    callees: list[Function] = field(default_factory=list)  # one for each call


@dataclass(eq=False, slots=True)
class Expression:
    type: CType
    at: Location


@dataclass(eq=False, slots=True)
class Constant(Expression):
    value: Number


@dataclass(eq=False, slots=True)
class Text(Expression):
    """A string literal, without its final zero."""

    value: bytes


@dataclass(eq=False, slots=True)
class Name(Expression):
    variable: Variable


@dataclass(eq=False, slots=True)
class Cast(Expression):
    operand: Expression


@dataclass(eq=False, slots=True)
class Reinterpret(Expression):
    """`as_type(operand)`."""

    operand: Expression


@dataclass(eq=False, slots=True)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(eq=False, slots=True)
class Increment(Expression):
    operand: Expression
    by: int
    is_postfix: bool


@dataclass(eq=False, slots=True)
class AddressOf(Expression):
    operand: Expression


@dataclass(eq=False, slots=True)
class Dereference(Expression):
    pointer: Expression


@dataclass(eq=False, slots=True)
class Member(Expression):
    record: Expression
    offset: int


@dataclass(eq=False, slots=True)
class Swizzle(Expression):
    vector: Expression
    lanes: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


@dataclass(eq=False, slots=True)
class Assignment(Expression):
    operator: str  # empty for "=", "+" for "+="
    target: Expression
    value: Expression


@dataclass(eq=False, slots=True)
class Conditional(Expression):
    condition: Expression
    then: Expression | None  # absent from `a ?: b`
    otherwise: Expression


@dataclass(eq=False, slots=True)
class Call(Expression):
    name: str
    function: Function | None  # None for a built-in
    arguments: list[Expression]


@dataclass(eq=False, slots=True)
class Braces(Expression):
    """An initialiser or a vector literal: values with their offsets in bytes. The rest is zero."""

    entries: list[tuple[int, Expression]]


@dataclass(eq=False, slots=True)
class StatementValue(Expression):
    """`({ ...; last; })`."""

    body: list[Statement]


@dataclass(eq=False, slots=True)
class Statement:
    at: Location


@dataclass(eq=False, slots=True)
class Evaluate(Statement):
    expression: Expression


@dataclass(eq=False, slots=True)
class Declare(Statement):
    variable: Variable


@dataclass(eq=False, slots=True)
class Compound(Statement):
    body: list[Statement]


@dataclass(eq=False, slots=True)
class Branch(Statement):
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


@dataclass(eq=False, slots=True)
class Repeat(Statement):
    """A `for`, less its first clause; a `while`; or a `do`, which tests last."""

    condition: Expression | None
    step: Expression | None
    body: list[Statement]
    tests_first: bool = True


@dataclass(eq=False, slots=True)
class Switch(Statement):
    subject: Expression
    body: list[Statement]


@dataclass(eq=False, slots=True)
class Case(Statement):
    """A mark before the statements that follow it. `values` is the first and last; None for `default`."""

    values: tuple[int, int] | None


@dataclass(eq=False, slots=True)
class Label(Statement):
    name: str


@dataclass(eq=False, slots=True)
class Goto(Statement):
    label: str


@dataclass(eq=False, slots=True)
class Break(Statement):
    pass


@dataclass(eq=False, slots=True)
class Continue(Statement):
    pass


@dataclass(eq=False, slots=True)
class Return(Statement):
    value: Expression | None
