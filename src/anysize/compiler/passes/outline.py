"""What is known of a program before any size is."""

from collections.abc import Callable, Sequence
from ctypes import c_float
from dataclasses import dataclass, field, replace
from functools import lru_cache

from anysize.compiler.analysis.divergence import check_barriers
from anysize.compiler.analysis.hoisting import with_host_integers
from anysize.compiler.analysis.steering import steering_variables
from anysize.compiler.ir import walk
from anysize.compiler.ir.builtins import apply
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.liveness import Liveness, zeroed
from anysize.compiler.ir.nodes import Body, Const, Expr, Extent, For, Grid, Load, Loop, Program, Stmt, Var
from anysize.compiler.ir.simplify import simplify
from anysize.compiler.ir.stages import checkpoint
from anysize.compiler.ir.types import F32, F64, Number
from anysize.errors import refusal

# Drivers take minutes over deeper loops, and the passes recurse once for each level of any kind.
_DEEPEST_LOOP = 32
_DEEPEST = 160

# A derived scalar, from the scalars before it and the call's shapes.
Formula = Callable[[list[Number], Call], Number]


@dataclass(frozen=True, slots=True)
class Outline:
    simplified: Program
    group_user: Stmt | None  # the first statement that needs a work-group
    names: tuple[str, ...]  # of the scalars, the derived ones last
    steering: tuple[int, ...]  # the positions of those that a plan depends on
    derived: tuple[Formula, ...]
    written: frozenset[int]  # the positions of the arrays that it may write
    # The hash of each specialised source that has been built for it, by that of its task.
    variants: dict[int, int] = field(default_factory=dict)

    def all_scalars(self, call: Call) -> list[Number]:
        values = list(call.scalars)
        for formula in self.derived:
            values.append(formula(values, call))
        return values

    def steering_among(self, scalars: Sequence[Number]) -> tuple[Number, ...]:
        if len(self.steering) == 1:  # as in a loop of steps, where this is five times as quick
            return (scalars[self.steering[0]],)
        return tuple([scalars[k] for k in self.steering])


def _formula(expr: Expr, program: Program, names: tuple[str, ...]) -> Formula:
    """Every launch works out the derived scalars, so the tree is walked only once, here."""
    match expr:
        case Const(value):
            return lambda values, call: value
        case Var(name):
            position = names.index(name)
            return lambda values, call: values[position]
        case Grid(axis=axis):
            return lambda values, call: call.grid[axis]
        case Extent(array, axis):
            number = program.arrays.index(array)
            return lambda values, call: int(call.arrays[number].shape[axis])
    args, operand = [_formula(arg, program, names) for arg in expr.args], expr.args[0].type
    if expr.name == "cast" and (operand, expr.type) == (F64, F32):  # by far the commonest
        return lambda values, call: c_float(args[0](values, call)).value
    return lambda values, call: apply(
        expr.name, expr.type, operand, tuple([arg(values, call) for arg in args])
    )


@lru_cache(maxsize=1024)
def outline_of(program: Program) -> Outline:
    _check_nesting(program.body)
    program = checkpoint("frontend", _with_initial_values(program))
    user = walk.needs_group(program.body)
    simplified = checkpoint("simplify", replace(program, body=simplify(program.body)))
    program = with_host_integers(simplified)
    if program is not simplified:
        checkpoint("hoist", program)
    body = program.body
    if program.isolated:
        check_barriers(body)
    names = tuple(var.name for var in (*program.scalars, *(var for var, _ in program.derived)))
    steering = steering_variables(body)
    positions = tuple(k for k, name in enumerate(names) if name in steering)
    derived = tuple(_formula(expr, program, names) for _, expr in program.derived)
    stored = {stmt.array for stmt in walk.accesses(body) if not isinstance(stmt, Load)}
    written = frozenset(k for k, array in enumerate(program.arrays) if array in stored)
    return Outline(program, user, names, positions, derived, written)


def _with_initial_values(program: Program) -> Program:
    """A front end may count on variables starting as zero. Passes may not: they put a body in a loop, or copy it."""
    unset = Liveness(program.body).at_start - {*program.scalars, *(var for var, _ in program.derived)}
    return replace(program, body=(*zeroed(unset, program.at), *program.body))


def _check_nesting(body: Body) -> None:
    pending = [(stmt, 1, 0) for stmt in body]
    while pending:
        stmt, depth, loops = pending.pop()
        loops += isinstance(stmt, For | Loop)
        if depth > _DEEPEST or loops > _DEEPEST_LOOP:
            raise refusal(
                stmt.at,
                f"this is nested too deeply: the limit is {_DEEPEST_LOOP} loops, and {_DEEPEST} levels in all "
                "once helpers are inlined",
                "Flatten the loops, or split the kernel in two.",
            )
        pending += [(inner, depth + 1, loops) for part in walk.bodies(stmt) for inner in part]
