"""The IR verifier: it checks the rules that `nodes` states, which every pass may assume and must keep."""

from collections.abc import Iterable
from typing import assert_never

from anysize.compiler.ir import nodes, walk
from anysize.compiler.ir.build import FALSE
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.nodes import (
    MOST_CHECK_VALUES,
    TILE_SCALAR,
    Access,
    Array,
    Body,
    Expr,
    Program,
    Stmt,
    Var,
)
from anysize.compiler.ir.printer import expr_text, statement_text
from anysize.compiler.ir.types import BOOL, I32, I64, TYPES, Type, convert


class InvalidIR(Exception):
    """A fault of the compiler, never of the user's kernel."""


def verify(program: Program) -> None:
    """Raise InvalidIR for the first rule that is broken."""
    _Verifier(program).run()


class _Verifier:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._stmt: Stmt | None = None  # the one being checked
        self._parameters: set[str] = set()
        self._defined: set[str] = set()  # the variables that an assignment may have reached by now
        self._types: dict[str, Type] = {}
        self._arrays: dict[str, Array] = {}
        self._labels: dict[str, bool] = {}  # of the open blocks: whether an exit from each has been reached
        self._is_reached = True
        self._counters: list[str] = []

    def run(self) -> None:
        program = self._program
        for array in program.arrays:
            self._require(array.space == "global", f"the argument '{array.name}' is not global")
            self._require(array.name not in self._arrays, f"two arguments are named '{array.name}'")
            self._arrays[array.name] = array
        for var in program.scalars:
            self._parameter(var)
        arguments = self._arrays
        for var, formula in program.derived:
            # The host works it out from the call, so it may measure an array that the body has no use for.
            measured = (
                expr.array for expr in walk.subexpressions([formula]) if isinstance(expr, nodes.Extent)
            )
            self._arrays = {array.name: array for array in measured} | arguments
            self._expect(formula, var.type)
            self._parameter(var)
        self._arrays = arguments
        self._body(program.body)

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            stmt = self._stmt
            place = f"{stmt.at}: {problem}, in\n    {statement_text(stmt)}" if stmt else problem
            raise InvalidIR(f"kernel '{self._program.name}': {place}")

    def _parameter(self, var: Var) -> None:
        self._require(var.name not in self._parameters, f"two scalars are named '{var.name}'")
        self._define(var)
        self._parameters.add(var.name)

    def _define(self, var: Var) -> None:
        self._require(var.name not in self._parameters, f"the scalar '{var.name}' is assigned")
        self._require(var.name not in self._counters, f"the counter '{var.name}' is assigned in its loop")
        self._has_one_type(var)
        self._defined.add(var.name)

    def _has_one_type(self, var: Var) -> None:
        if (first := self._types.setdefault(var.name, var.type)) != var.type:
            self._require(False, f"'{var.name}' is both {first} and {var.type}")

    def _body(self, body: Body) -> None:
        for stmt in body:
            self._stmt = stmt
            self._statement(stmt)

    def _reaches_end(self, body: Body) -> bool:
        before = self._is_reached
        self._body(body)
        after, self._is_reached = self._is_reached, before
        return after

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case nodes.Assign():
                self._expect(stmt.value, stmt.target.type)
                self._define(stmt.target)
            case nodes.Load() | nodes.Store() | nodes.Update():
                self._access(stmt)
            case nodes.Check():
                self._check(stmt)
            case nodes.If():
                self._expect(stmt.condition, BOOL)
                self._is_reached = any([self._reaches_end(stmt.then), self._reaches_end(stmt.otherwise)])
            case nodes.For():
                self._counted_loop(stmt)
            case nodes.Loop():
                self._loop_body(stmt.body)
                self._is_reached = False
            case nodes.Block():
                self._require(stmt.label not in self._labels, "a block around this one has its label")
                self._labels[stmt.label] = False
                self._body(stmt.body)
                self._is_reached |= self._labels.pop(stmt.label)
            case nodes.Exit():
                self._require(stmt.label in self._labels, "no block around this has the label")
                self._labels[stmt.label] |= self._is_reached
                self._is_reached = False
            case nodes.Print():
                values = walk.operands(stmt)
                self._require(len(stmt.formats) in (0, len(values)), "the formats do not match the values")
                self._expressions(values)
            case nodes.Barrier() | nodes.Fence() | nodes.Breakpoint():
                pass
            case _:
                assert_never(stmt)

    def _access(self, stmt: Access) -> None:
        array = stmt.array
        self._array(array)
        self._require(len(stmt.index) == array.rank, f"'{array.name}' has rank {array.rank}")
        for index in stmt.index:
            self._expect(index, I64)
        if var := walk.target(stmt):
            self._define(var)
            self._expect(var, array.type)
        if not isinstance(stmt, nodes.Load):
            self._require(array.space != "constant", f"'{array.name}' is constant")
            self._expect(stmt.value, array.type)

    def _array(self, array: Array) -> None:
        if array.name not in self._arrays:
            self._require(array.space != "global", f"'{array.name}' is not among the arguments")
            self._require(
                len(array.shape) == array.rank, f"the shape of '{array.name}' does not have its rank"
            )
            self._arrays[array.name] = array
            for extent in array.shape:
                self._expect(extent, I64)
        first = self._arrays[array.name]
        self._require(first is array or first == array, f"two arrays are named '{array.name}'")

    def _check(self, check: nodes.Check) -> None:
        self._expect(check.condition, BOOL)
        self._expressions(check.values)
        self._require(len(check.values) <= MOST_CHECK_VALUES, "the check has too many values")
        self._require(all(value.type.kind != "f" for value in check.values), "a check's value is a float")
        self._is_reached &= check.condition != FALSE

    def _counted_loop(self, loop: nodes.For) -> None:
        self._require(loop.counter.type.kind == "i", "the counter is not a signed integer")
        for bound in walk.operands(loop):
            self._expect(bound, loop.counter.type)
        self._define(loop.counter)
        self._counters.append(loop.counter.name)
        self._loop_body(loop.body)
        self._defined.remove(self._counters.pop())

    def _loop_body(self, body: Body) -> None:
        """A trip may read what the one before assigned further down."""
        for stmt in walk.statements(body):
            if not isinstance(stmt, nodes.For) and (var := walk.target(stmt)):
                self._defined.add(var.name)
        self._reaches_end(body)

    def _expect(self, expr: Expr, type: Type) -> None:
        if expr.type != type:
            self._require(False, f"{expr_text(expr)} is {expr.type}, where {type} is needed")
        self._expressions([expr])

    def _expressions(self, roots: Iterable[Expr]) -> None:
        for expr in walk.subexpressions(roots):
            if problem := self._problem(expr):
                self._require(False, f"{expr_text(expr)} {problem}")

    def _problem(self, expr: Expr) -> str | None:
        match expr:
            case nodes.Var():
                self._has_one_type(expr)
                is_defined = expr.name in self._defined or expr.name.startswith(TILE_SCALAR)
                return None if is_defined or not self._is_reached else "is read before anything assigns it"
            case nodes.Op():
                return _type_problem(expr)
            case nodes.Const():
                is_held = expr.type in TYPES and repr(convert(expr.value, expr.type)) == expr.spelling
                return None if is_held else "is not a value of its type"
            case nodes.Grid():
                return None if 0 <= expr.axis < self._program.rank else "is past the grid's rank"
            case nodes.Extent():
                self._array(expr.array)
                return None if 0 <= expr.axis < expr.array.rank else "is past the array's rank"
            case _:
                assert_never(expr)


def _type_problem(op: nodes.Op) -> str | None:
    row, types = BUILTINS.get(op.name), [arg.type for arg in op.args]
    if row is None or len(types) != row.arity:
        return "is no built-in with that many operands"
    first = types[0]
    if op.name == "select":
        fits = types[1] == types[2] == op.type
    elif op.name == "bitcast":
        fits = first.itemsize == op.type.itemsize
    elif op.name in ("ldexp", "pown", "rootn"):
        fits = types == [op.type, I32]
    elif row.result == "given":
        fits = op.type in TYPES
    else:
        fits = types.count(first) == len(types) and op.type == (BOOL if row.result == "bool" else first)
    if fits and first.kind in row.kinds:
        return None
    return f"cannot take {', '.join(map(str, types))} and give {op.type}"
