"""Where statements go while a kernel is lowered, and the temporaries that they use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from anysize.compiler.frontend.c.limits import MAX_NESTING, MAX_OPERATIONS, too_deep, too_long
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import TRUE
from anysize.compiler.ir.nodes import Assign, Block, Body, Check, Const, Exit, Expr, If, Op, Stmt, Var
from anysize.compiler.ir.types import Type
from anysize.errors import KernelError, Location, refusal

_MAX_EXPRESSION_NODES = 24


class Emitter:
    def __init__(self, at: Location, rank: int) -> None:
        self.rank = rank  # of the grid
        self.at = at  # the piece of source that is being lowered
        self.body: list[Stmt] = []
        # Variables that keep their value for as long as anything refers to them.
        self.stable: set[str] = set()
        self._exited: set[str] = set()
        self._names = 0
        self._emitted = 0
        self._depth = 0

    def refuse(self, problem: str, cure: str = "") -> KernelError:
        return refusal(self.at, problem, cure)

    def enter(self, at: Location) -> Location:
        """Go one level into the source. Give the result to `leave`."""
        outer, self.at = self.at, at
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(at)
        return outer

    def leave(self, outer: Location) -> None:
        self.at = outer
        self._depth -= 1

    def emit(self, stmt: Stmt) -> None:
        self._emitted += 1
        if self._emitted > MAX_OPERATIONS:
            raise too_long(self.at)
        self.extend([stmt])

    def extend(self, body: Iterable[Stmt]) -> None:
        for stmt in body:
            if not ends_in_exit(self.body):
                self.body.append(stmt)

    @contextmanager
    def aside(self) -> Iterator[list[Stmt]]:
        """Collect statements for the caller to place."""
        outer, self.body = self.body, []
        yield self.body
        self.body = outer

    def name(self, hint: str) -> str:
        self._names += 1
        return f"{hint}#{self._names}"

    def temporary(self, type: Type, hint: str = "t") -> Var:
        var = Var(self.name(hint), type)
        self.stable.add(var.name)
        return var

    def assign(self, target: Var, value: Expr) -> None:
        assert target.type == value.type, (target, value)
        if value != target:
            self.emit(Assign(target, value, self.at))

    def hold(self, value: Expr, hint: str = "t") -> Expr:
        """A constant or a variable with this value, whatever is assigned later."""
        if isinstance(value, Const) or (isinstance(value, Var) and value.name in self.stable):
            return value
        held = self.temporary(value.type, hint)
        self.assign(held, value)
        return held

    def small(self, value: Expr) -> Expr:
        if isinstance(value, Op) and any(islice(walk.subexpressions([value]), _MAX_EXPRESSION_NODES, None)):
            return self.hold(value)
        return value

    def as_it_was(self, value: Expr, mark: int) -> Expr:
        """What `value` was when the body had `mark` statements: `x` in `x + change(&x)`."""
        changeable = walk.variables(value) - self.stable
        if not changeable or changeable.isdisjoint(
            var.name for var in walk.assigned(tuple(self.body[mark:]))
        ):
            return value
        held = self.temporary(value.type)
        self.body.insert(mark, Assign(held, value, self.at))
        return held

    def is_pure(self, body: list[Stmt]) -> bool:
        """Whether the statements may as well run when C would skip them."""
        return all(isinstance(stmt, Assign) and stmt.target.name in self.stable for stmt in body)

    def check(self, condition: Expr, error: type[Exception], message: str, *values: Expr) -> None:
        if condition != TRUE:
            self.emit(Check(condition, error, message, values, self.at))

    def branch(self, condition: Expr, then: Iterable[Stmt], otherwise: Iterable[Stmt] = ()) -> None:
        if isinstance(condition, Const):
            self.extend(then if condition.value else otherwise)
        else:
            self.emit(If(condition, tuple(then), tuple(otherwise), self.at))

    def exit(self, label: str) -> Exit:
        self._exited.add(label)
        return Exit(label, self.at)

    def block(self, label: str, body: Iterable[Stmt]) -> Body:
        """The body, in a block if it needs one."""
        inner = tuple(body)
        if label in self._exited:
            inner = _without_final_exits(inner, label)
            if any(isinstance(stmt, Exit) and stmt.label == label for stmt in walk.statements(inner)):
                return (Block(label, inner, self.at),)
        return inner


def ends_in_exit(body: list[Stmt]) -> bool:
    return bool(body) and isinstance(body[-1], Exit)


def _without_final_exits(body: Body, label: str) -> Body:
    match body[-1:]:
        case (Exit(exited),) if exited == label:
            return body[:-1]
        case (If(condition, then, otherwise, at),):
            last = If(
                condition, _without_final_exits(then, label), _without_final_exits(otherwise, label), at
            )
            return (*body[:-1], last)
    return body
