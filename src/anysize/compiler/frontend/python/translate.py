"""A Python function, with the types of its arguments, to a `Program`."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

from anysize.compiler.frontend.python import draws, source, structures
from anysize.compiler.frontend.python.arrays import elements
from anysize.compiler.frontend.python.assumptions import Assumptions
from anysize.compiler.frontend.python.calls import Translator, local_names
from anysize.compiler.frontend.python.captures import Captures
from anysize.compiler.frontend.python.conversions import convert, integer, stored_type
from anysize.compiler.frontend.python.emitter import MAX_STEPS, Emitter, Findings, LimitError, Restart
from anysize.compiler.frontend.python.parameters import ArgumentType, declare
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Complex,
    Numeric,
    Scalar,
    SmallArray,
    Tuple,
    Unusable,
    Value,
    Vector,
    describe,
    kind_of,
    parts,
)
from anysize.compiler.frontend.python.variables import Scope
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Assign, Body, Expr, Op, Program, Returned, Var
from anysize.compiler.ir.types import BOOL, F32, F64, I64, Type
from anysize.errors import KernelError, refusal

MAX_RESULTS = 32
_MAX_PASSES = 200
_MAX_STEPS_OF_ALL_PASSES = 5 * MAX_STEPS


class Spread(NamedTuple):
    """Of a launch whose parameters are the leaves of its arguments, and then the origin of its grid."""

    layouts: Mapping[str, structures.Layout | None]  # by the function's own parameters
    steps: tuple[int, ...]  # between the indices along each axis; empty for a grid that has no origin


@dataclass(frozen=True, slots=True)
class Request:
    function: FunctionType
    parameters: Mapping[str, ArgumentType]
    rank: int
    reducing: bool = False
    floats: Type | None = None
    fastmath: bool = False
    arrays: Sequence[Any] = ()  # the launch's, of which only shapes and overlaps are asked
    spread: Spread | None = None
    disjoint: tuple[str, ...] = ()


def translate(request: Request) -> tuple[Program, Captures, Assumptions]:
    """The program, and everything besides the function and its types that it was made from."""
    found = source.find(request.function)
    findings = Findings(names=dict.fromkeys(request.parameters, 1))
    reason_to_unroll: BaseException | None = None
    steps = 0
    for _ in range(_MAX_PASSES):
        findings.changed = False
        emit, captures = Emitter(findings, found, request.rank, request.floats), Captures()
        try:
            program = _one_pass(request, emit, captures)
        except Restart as restart:
            reason_to_unroll = reason_to_unroll or restart.__cause__
        except LimitError as error:
            raise reason_to_unroll or error from None
        except RecursionError:
            raise refusal(emit.at, "the kernel nests too deeply to compile", "Flatten the code.") from None
        except KernelError:
            if not findings.changed:
                raise
        else:
            if not findings.changed:
                if findings.wide_weak or not emit.wants_wide_weak:
                    emit.assumed.look_away()
                    return program, captures, emit.assumed
                findings.wide_weak = True
        if (steps := steps + emit.steps) > _MAX_STEPS_OF_ALL_PASSES:
            break
    raise refusal(
        found.locate(found.definition),
        "the types of the kernel's variables take too long to settle",
        "Start each variable with a value of its final type, such as az.float32(0).",
    )


def _one_pass(request: Request, emit: Emitter, captures: Captures) -> Program:
    function, definition = request.function, emit.source.definition
    captures.attribute(function, "__code__")
    scope = Scope(emit, None, function, local_names(function, definition))
    # The items of our own ops mean nothing to their users.
    emit.names_items = not (function.__module__ or "").startswith("anysize.")
    arrays: list[Array] = []
    scalars: list[Var] = []
    values = iter([declare(emit, name, type, arrays, scalars) for name, type in request.parameters.items()])
    emit.assumed.look_at(arrays, request.arrays)
    layouts, steps = request.spread or Spread(dict.fromkeys(request.parameters), ())
    for name, layout in layouts.items():
        scope.assign(name, structures.assembled(layout, values))
    emit.origin = [
        (integer(emit, first, "an index"), step) for first, step in zip(values, steps, strict=True)
    ]
    results, returned = _results(
        emit, Translator(emit, captures, scope).function_body(definition), request.reducing
    )
    body = tuple(emit.body)
    draws.refuse_repeats(emit, body)
    return Program(
        name=function.__name__ if function.__name__.isidentifier() else "kernel",
        rank=request.rank,
        arrays=tuple(arrays),
        scalars=tuple(scalars),
        body=body,
        at=emit.source.locate(definition),
        derived=_derived_in_use(emit.derived, body, _rounded_scalars(emit, body)),
        results=results,
        returned=returned,
        fastmath=request.fastmath,
        floats=request.floats,
        disjoint=frozenset(a.name for a in arrays for name in request.disjoint if _is_part_of(a.name, name)),
    )


def _is_part_of(name: str, argument: str) -> bool:
    return name == argument or name.startswith((f"{argument}.", f"{argument}["))


def _results(emit: Emitter, value: Value, reducing: bool) -> tuple[tuple[Var, ...], Returned]:
    returns = [
        node for node in ast.walk(emit.source.definition) if isinstance(node, ast.Return) and node.value
    ]
    emit.node = returns[0] if returns else emit.source.definition
    if not reducing:
        if value != NONE:
            raise emit.refuse(
                "the kernel returns a value, which a plain launch would throw away",
                'Store it in an array argument, or launch with f[grid].reduce("sum", ...).',
            )
        return (), Returned()
    is_several = isinstance(value, Tuple) and bool(value.items)
    items = [
        _returned(emit, item)
        for item in (value.items if isinstance(value, Tuple) and is_several else [value])
    ]
    numbers = [part for _, own in items for each in own for part in parts(each)]
    if len(numbers) > MAX_RESULTS:
        problem = f"reduce combines at most {MAX_RESULTS} numbers, and the kernel returns {len(numbers)}"
        raise emit.refuse(problem, "Add them to an array argument instead, as in totals[:] += row.")
    forms = tuple((shape, isinstance(own[0], Complex)) for shape, own in items)
    kind = (value.kind or tuple) if isinstance(value, Tuple) else None
    return tuple(emit.copy(convert(emit, each, _result_type(emit, each))) for each in numbers), Returned(
        forms, kind
    )


def _returned(emit: Emitter, value: Value) -> tuple[tuple[int, ...], Sequence[Numeric]]:
    """Its shape, and its numbers."""
    if isinstance(value, Unusable) and value.remedy:
        value.remedy()
    if isinstance(value, Scalar | Complex):
        return (), [value]
    if isinstance(value, AnyArray | Vector):
        array = elements.loaded(emit, elements.as_array(emit, value))
        if isinstance(array, SmallArray):
            return elements.constant_shape(array.shape) or (), array.items
        problem = "reduce combines short rows, and this one is long or has a length that varies"
        raise emit.refuse(problem, "Add it to an array argument instead, as in totals[:] += row.")
    given = value.problem if isinstance(value, Unusable) else f"the function returns {describe(value)}"
    raise emit.refuse(
        f"reduce needs numbers from every work item, but {given}", "End each path with `return x`."
    )


def _result_type(emit: Emitter, value: Scalar) -> Type:
    return (
        I64 if value.type == BOOL else emit.default_float if value.weak else stored_type(emit, kind_of(value))
    )


def _rounded_scalars(emit: Emitter, body: Body) -> list[Expr]:
    """Have the host round each float64 scalar that is chosen at run time, as in `s if k else 0.5`.

    Where the choice then meets only float32, narrowing makes it between these, and the device needs no float64.
    """
    options = [stmt.value for stmt in walk.statements(body) if isinstance(stmt, Assign)]
    options += [
        arg for e in walk.expressions(body) if isinstance(e, Op) and e.name == "select" for arg in e.args
    ]
    scalars = [each for each in options if isinstance(each, Var) and each.type == F64 and emit.on_host(each)]
    return [emit.host(build.cast(scalar, F32)) for scalar in scalars]


def _derived_in_use(
    derived: Mapping[Expr, Var], body: Body, spare: list[Expr]
) -> tuple[tuple[Var, Expr], ...]:
    shapes = [extent for access in walk.accesses(body) for extent in access.array.shape]
    used = walk.variables(
        *spare, *shapes, *(expr for stmt in walk.statements(body) for expr in walk.operands(stmt))
    )
    kept = []
    for expr, var in reversed(list(derived.items())):
        if var.name in used:
            kept.append((var, expr))
            used |= walk.variables(expr)
    return tuple(reversed(kept))
