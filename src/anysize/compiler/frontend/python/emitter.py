"""Where translated statements go, with the temporaries and host-side values that they need."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from anysize.compiler.frontend.python.assumptions import Assumptions
from anysize.compiler.frontend.python.source import Source
from anysize.compiler.frontend.python.values import WEAK, Kind, Unusable, View
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.builtins import apply
from anysize.compiler.ir.faults import with_item
from anysize.compiler.ir.nodes import Array, Assign, Check, Const, Expr, Grid, Op, Stmt, Var
from anysize.compiler.ir.types import F32, F64, Type
from anysize.errors import KernelError, Location

MAX_STEPS = 200_000
MAX_NESTING = 100
_MAX_TREE = 40


class LimitError(KernelError):
    """The kernel is past a stated limit, so another pass would not help."""


class NotConstantError(KernelError):
    """A constant is needed. Unrolling a loop around the place may supply one."""


class Restart(Exception):
    """The findings have changed in a way that makes the rest of this pass useless."""


@dataclass(slots=True, eq=False)
class Slot:
    """The storage of one number of one variable, as one kind."""

    name: str
    kind: Kind
    # Unset while every read so far has known the value without looking at the storage.
    needed: bool = False
    has_residue: bool = False  # see `Scalar.residue`


@dataclass
class Findings:
    """What one pass over a kernel learns too late to use, and hands to the next.

    At the top of a loop a variable has the join of its types on entry and at the end of a turn, which comes
    later. So the kernel is translated again and again, until a pass learns nothing.
    """

    slots: dict[Hashable, dict[Kind, Slot]] = field(default_factory=dict)
    carried: dict[Hashable, Kind] = field(default_factory=dict)  # of numbers that widen in a loop
    names: dict[str, int] = field(default_factory=dict)
    unrolled: set[ast.AST] = field(default_factory=set)  # loops whose counter must be a constant
    looped: set[ast.AST] = field(default_factory=set)  # generators that need a run-time loop
    unstable: dict[tuple[Hashable, str], Unusable] = field(
        default_factory=dict
    )  # variables that a loop spoils
    # See `arrays.buffers`: the variables that must store a formula, those that hold copies, and the buffers' names.
    buffered: set[Hashable] = field(default_factory=set)
    forms: dict[Hashable, Any] = field(default_factory=dict)
    buffer_names: dict[Hashable, str] = field(default_factory=dict)
    carried_copies: dict[Hashable, frozenset[str]] = field(
        default_factory=dict
    )  # `copied_from`, at a loop's top
    # Under `floats=az.float32`: Python floats that vary at run time reach float64 arithmetic, so they must
    # be held in float64.
    wide_weak: bool = False
    changed: bool = False

    def unique(self, name: str) -> str:
        count = self.names[name] = self.names.get(name, 0) + 1
        return name if count == 1 else f"{name}@{count}"


class Emitter:
    def __init__(self, findings: Findings, source: Source, rank: int, floats: Type | None) -> None:
        self.findings = findings
        self.rank = rank
        self.names_items = False  # whether an IndexError says which work item raised it
        self.origin: list[tuple[Expr, int]] = []  # each axis's first index and step, if the grid has them
        # Of a float that no operand decides: Python's own, unless the kernel states `floats=`.
        self.default_kind = WEAK if floats is None else Kind(floats)
        self.default_float = self.default_kind.type
        # What holds a Python float that varies at run time.
        self.weak_float = F64 if findings.wide_weak else self.default_float
        self.wants_wide_weak = False
        # The place being translated, and the calls that led there.
        self.source = source
        self.node: ast.stmt | ast.expr = source.definition
        self.callers: list[Location] = []
        self.body: list[Stmt] = []
        self.host_names: set[str] = set()
        self.derived: dict[Expr, Var] = {}
        self.tables: dict[Hashable, Array] = {}
        self.array_names: set[str] = set()
        self.name_for_array = ""  # the variable that the current statement assigns
        self.skipped: set[Slot] = set()
        self.assumed = Assumptions()
        self.arguments: set[str] = set()  # the names of the global arrays
        self.writes: Counter[Array] = Counter()
        # Set once a variable holds a formula or a copy, after which `before_write` is told of every write.
        self.has_copies = bool(findings.forms)
        self.before_write: Callable[[View], None] = lambda place: None
        self.evaluated: dict[Hashable, Any] = {}  # the elements of formulas, while one is being evaluated
        self.bounds: dict[Expr, Expr] = {}  # see `bound`
        self.draws: list[Any] = []  # see `draws`
        self.steps = 0
        self._temporaries: set[str] = set()
        self._count = 0
        self._nesting = 0
        self._whole_trees = False

    @property
    def at(self) -> Location:
        return self.source.locate(self.node)

    def refuse(self, problem: str, cure: str, error: type[KernelError] = KernelError) -> KernelError:
        calls = [f"Called from {at}: {at.text.strip()}" for at in reversed(self.callers[-3:])]
        return error("\n".join([self.at.describe(problem, cure), *calls]))

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise self.refuse(
                f"the kernel is too large: unrolled and inlined, it passes the limit of {MAX_STEPS:,} steps",
                "Loop with range() over an array argument, not over a long tuple.",
                LimitError,
            )

    def add(self, *statements: Stmt) -> None:
        self.spend(len(statements))
        self.body.extend(statements)

    @contextmanager
    def nested(self) -> Iterator[list[Stmt]]:
        """Collect the statements emitted meanwhile, for the body of another."""
        if self._nesting >= MAX_NESTING:
            raise self.refuse(
                f"branches, loops and calls nest deeper than the limit of {MAX_NESTING}",
                "Flatten the code. A long chain of elif can often be a look-up in a tuple.",
                LimitError,
            )
        outer, self.body = self.body, []
        self._nesting += 1
        try:
            yield self.body
        finally:
            self.body = outer
            self._nesting -= 1

    @contextmanager
    def whole_trees(self) -> Iterator[None]:
        """Use no temporaries meanwhile: the value of an `Update` is one expression of the old element."""
        self._whole_trees = True
        try:
            yield
        finally:
            self._whole_trees = False

    def fresh(self, stem: str) -> str:
        """A name that no other has, and that no Python variable can have."""
        self._count += 1
        return f"{stem}.{self._count}"

    def temporary(self, type: Type) -> Var:
        self._temporaries.add(name := self.fresh("t"))
        return Var(name, type)

    def array_name(self, wanted: str) -> str:
        name = self.fresh(wanted) if wanted in self.array_names else wanted
        self.array_names.add(name)
        return name

    def assign(self, target: Var, value: Expr) -> None:
        self.add(Assign(target, value, self.at))

    def check(self, condition: Expr, error: type[Exception], message: str, *values: Expr) -> None:
        if condition != build.TRUE:
            check = Check(condition, error, message, values, self.at)
            is_named = error is IndexError and self.names_items and len(values) <= 2
            self.add(with_item(check, self.index()) if is_named else check)

    def index(self) -> list[Expr]:
        """The work item's, as `az.index()` gives it."""
        counted: list[Expr] = [Grid("index", axis) for axis in range(self.rank)]
        places = zip(self.origin, counted, strict=False)
        return [
            build.op("add", first, build.op("mul", i, build.const(step))) for (first, step), i in places
        ] or counted

    def op(self, name: str, *args: Expr, type: Type | None = None) -> Expr:
        """`build.op`, but a tree that grows large goes into a variable."""
        self.spend()
        expr = build.op(name, *args, type=type)
        if self._whole_trees or next(islice(walk.subexpressions([expr]), _MAX_TREE, None), None) is None:
            return expr
        is_for_host = self.is_uniform(expr, groups=False) if expr.type == F64 else self.on_host(expr)
        return self.host(expr) if is_for_host and expr.type != F32 else self.copy(expr)

    def copy(self, expr: Expr) -> Var:
        """A temporary that holds the value which `expr` has now."""
        target = self.temporary(expr.type)
        self.assign(target, expr)
        self.share_bound(target, expr)
        return target

    def bound(self, length: Expr) -> Expr | None:
        """What a length that differs between items is expected not to pass. Only a check makes it certain."""
        if self.is_uniform(length):
            return length
        if isinstance(length, Op) and length.name == "mul":
            a, b = map(self.bound, length.args)
            return a and b and build.op("mul", a, b)
        return self.bounds.get(length)

    def share_bound(self, target: Expr, length: Expr) -> None:
        if self.bounds and (bound := self.bound(length)):
            self.bounds[target] = bound

    def pin(self, expr: Expr) -> Expr:
        """`expr` in a form that is cheap to mention several times."""
        if self._whole_trees or not isinstance(expr, Op) or self.is_uniform(expr):
            return expr
        return self.copy(expr)

    def hold(self, expr: Expr) -> Expr:
        """`expr` in a form that no assignment to a Python variable changes."""
        names = walk.variables(expr)
        return (
            expr
            if all(name in self._temporaries or name in self.host_names for name in names)
            else self.copy(expr)
        )

    def host(self, expr: Expr) -> Expr:
        """Have the host compute `expr`, which constants, scalars and shapes decide, before the launch."""
        if not isinstance(expr, Op):
            return expr
        constants = tuple(arg.value for arg in expr.args if isinstance(arg, Const))
        if len(constants) == len(expr.args):
            return Const(apply(expr.name, expr.type, expr.args[0].type, constants), expr.type)
        if expr not in self.derived:
            self.derived[expr] = Var(self.fresh("host"), expr.type)
            self.host_names.add(self.derived[expr].name)
        return self.derived[expr]

    def on_host(self, expr: Expr) -> bool:
        """Whether constants and scalar arguments alone decide the value."""
        if isinstance(expr, Op):
            return all(map(self.on_host, expr.args))
        return isinstance(expr, Const) or (isinstance(expr, Var) and expr.name in self.host_names)

    def is_uniform(self, expr: Expr, groups: bool = True) -> bool:
        """Whether the value is the same for every work item, all through the launch.

        Without `groups` it must not depend on the group's shape, which is chosen after the host computes.
        """
        if isinstance(expr, Op):
            return all(self.is_uniform(arg, groups) for arg in expr.args)
        if isinstance(expr, Grid):
            return expr.what == "shape" or (groups and expr.what == "group_shape")
        return not isinstance(expr, Var) or expr.name in self.host_names
