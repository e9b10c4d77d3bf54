"""Changing the type of a value, and demanding a value of some type."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anysize.compiler.frontend import halves
from anysize.compiler.frontend.python.emitter import Emitter, NotConstantError
from anysize.compiler.frontend.python.values import (
    HALF,
    NO_RESIDUE,
    AnyArray,
    Complex,
    Kind,
    Numeric,
    Range,
    Scalar,
    SmallArray,
    Static,
    Tuple,
    Value,
    Vector,
    View,
    assemble,
    constant_of,
    describe,
    join,
    kind_of,
    map_expressions,
    number,
    parts,
    widened,
)
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Const, Expr
from anysize.compiler.ir.types import BOOL, F32, F64, I64, LIMITS, TYPES, U16, U64, Type, is_float

COMPLEX_TYPES = (np.dtype(np.complex64), np.dtype(np.complex128))
ELEMENT_TYPES = (*TYPES, HALF, *COMPLEX_TYPES)


def convert(emit: Emitter, value: Scalar, type: Type) -> Expr:
    """The IR's cast. It emits no statement."""
    if value.oversized and value.literal is not None and type.kind in "bf":
        huge = abs(value.literal).bit_length() > 1023
        return build.const((math.inf if value.literal > 0 else -math.inf) if huge else value.literal, type)
    if value.residue != NO_RESIDUE and type in (I64, U64):
        return _unrounded(emit, value, type)
    # The host rounds what shapes decide too, as in `a[i] * (math.tau / len(a))`, so the device needs no float64.
    is_rounded = value.type == F64 != type and emit.is_uniform(value.expr, groups=False)
    if value.weak and (is_rounded or emit.on_host(value.expr)):
        return emit.host(build.cast(value.expr, type))
    if value.weak and (value.type, type) == (F32, F64):
        emit.wants_wide_weak = True
    return build.cast(value.expr, type)


def residue(emit: Emitter, value: Scalar, type: Type) -> Expr:
    """The int64 that is lost where `value` is rounded to the float `type`. It emits no statement."""
    if is_float(value.type):
        return value.residue if type == F64 else NO_RESIDUE
    is_index = not isinstance(value.expr, Const) and not walk.variables(value.expr) and type == F64
    if value.type == BOOL or value.oversized or is_index or emit.default_float == F32:
        return NO_RESIDUE
    whole, most = value.expr, 2 ** (np.finfo(type).nmant + 1)
    lost = build.cast(build.op("sub", whole, build.cast(build.cast(whole, type), whole.type)), I64)
    if emit.on_host(whole):
        return emit.host(lost)
    # Analysis decides this test for nearly every integer, and all that uses the residue then folds away.
    is_small = build.all_of(
        build.op("le", whole, Const(most, whole.type)),
        build.op("ge", whole, Const(-most, I64)) if whole.type == I64 else build.TRUE,
    )
    return build.op("select", is_small, NO_RESIDUE, lost)


def _unrounded(emit: Emitter, value: Scalar, type: Type) -> Expr:
    """The integer that a float with a residue stands for. Past the ends of `type` it saturates."""
    rounded = Scalar(value.expr, weak=True)
    low, high = (Const(float(end), F64) for end in LIMITS[type])
    fits = build.all_of(build.op("ge", value.expr, low), build.op("le", value.expr, high))
    is_needed = build.all_of(build.op("ne", value.residue, NO_RESIDUE), fits)
    plain = convert(emit, rounded, type)
    exact = build.op("select", is_needed, build.op("add", plain, build.cast(value.residue, type)), plain)
    return emit.host(exact) if emit.on_host(exact) else exact


def stored_type(emit: Emitter, kind: Kind) -> Type:
    """The type of a variable that holds this kind."""
    return emit.weak_float if kind.weak else kind.type


def dtype_of(emit: Emitter, kind: Kind) -> np.dtype:
    """The type of an array that holds this kind."""
    type = stored_type(emit, kind)
    return np.result_type(type, np.complex64) if kind.complex else type


def coerce(emit: Emitter, value: Numeric, kind: Kind) -> Numeric:
    """`value` as a `kind`, which is at least as wide as its own."""
    scalars = parts(value)
    if isinstance(value, Scalar):
        scalars = (value, number(0)) if kind.complex else scalars * (kind.lanes or 1)
    return assemble(kind, [_coerce_scalar(emit, scalar, kind) for scalar in scalars])


def _coerce_scalar(emit: Emitter, value: Scalar, kind: Kind) -> Scalar:
    if not kind.weak:
        literal = value.literal if value.oversized and not is_float(kind.type) else None
        return Scalar(convert(emit, value, kind.type), literal=literal)
    lost = NO_RESIDUE if kind.complex or kind.lanes else residue(emit, value, F64)
    if emit.on_host(value.expr):
        return Scalar(emit.host(convert(emit, value, F64)), weak=True, residue=lost)
    return Scalar(convert(emit, value, emit.weak_float), weak=True, residue=lost)


def cast(emit: Emitter, value: Value, dtype: np.dtype) -> Numeric:
    """What `np.uint8(value)` and its like give."""
    given = numeric(emit, value)
    if isinstance(given, Vector):
        return Vector(tuple(scalar(emit, cast(emit, lane, dtype)) for lane in given.lanes))
    if dtype.kind == "c":
        return coerce(emit, given, Kind(component_type(dtype), complex=True))
    if dtype == BOOL:
        return Scalar(truth(emit, given))
    if dtype == HALF:
        return from_half(emit, to_half(emit, scalar(emit, given)))
    return widened(convert(emit, scalar(emit, given), dtype))


def component_type(dtype: np.dtype) -> Type:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def stored_element(dtype: np.dtype) -> Type:
    """The type of the IR's array that holds these elements."""
    return U16 if dtype == HALF else component_type(dtype)


def to_half(emit: Emitter, value: Scalar) -> Expr:
    """The bits of the nearest float16. Every integer below its infinity is exact as a float32."""
    type = stored_type(emit, kind_of(value)) if is_float(value.type) else F32
    return halves.to_half(emit.pin, convert(emit, value, type), "e")


def from_half(emit: Emitter, bits: Expr) -> Scalar:
    return Scalar(emit.pin(halves.from_half(emit.pin, bits)))


def saturate(emit: Emitter, value: Scalar, type: Type) -> Expr:
    """An integer `value`, clamped to the range of the integer `type` and cast to it."""
    low, high = LIMITS[type]
    if value.literal is not None:
        return Const(min(max(value.literal, low), high), type)
    expr = build.cast(value.expr, I64) if value.type == BOOL else value.expr
    if LIMITS[expr.type][0] < low:
        expr = emit.op("max", expr, Const(low, expr.type))
    if LIMITS[expr.type][1] > high:
        expr = emit.op("min", expr, Const(high, expr.type))
    return build.cast(expr, type)


def truth(emit: Emitter, value: Value) -> Expr:
    match value:
        case Scalar():
            return convert(emit, value, BOOL)
        case Complex():
            return emit.op("or", truth(emit, value.real), truth(emit, value.imag))
        case Tuple():
            return Const(bool(value.items), BOOL)
        case Static(thing) if thing is None or isinstance(thing, str) or callable(thing):
            return Const(thing is not None and thing != "", BOOL)
    raise emit.refuse(
        f"{describe(value)} is neither true nor false",
        "Test one element, or use any() or all(). To choose for each element, use np.where().",
    )


def numeric(emit: Emitter, value: Value) -> Numeric:
    if isinstance(value, Numeric):
        return value
    if isinstance(value, AnyArray):
        index = ", ".join("0" * len(value.shape)) or "()"
        cure = f"Take one element of it, as with [{index}], or reduce it, as with .sum(). "
        cure += "NumPy's functions take arrays."
    else:
        cure = "Use an int, a float or a bool."
    raise emit.refuse(f"a number is needed here, not {describe(value)}", cure)


def scalar(emit: Emitter, value: Value) -> Scalar:
    given = numeric(emit, value)
    if isinstance(given, Scalar):
        return given
    cure = "Take .real, .imag or abs() of it." if isinstance(given, Complex) else "Take one lane, such as .x."
    raise emit.refuse(f"a real number is needed here, not {describe(given)}", cure)


def integer(emit: Emitter, value: Value, role: str) -> Expr:
    """An int64 for an index or a count. A larger value stays large; it does not wrap to a negative one."""
    if not isinstance(value, Scalar) or is_float(value.type):
        cure = "Use an integer."
        if isinstance(value, Scalar):
            cure = "Divide with //, or use int(). A variable is a float if any path to here gives it a float."
        raise emit.refuse(f"{role} must be an integer, not {describe(value)}", cure)
    return saturate(emit, value, I64)


def constant_integer(emit: Emitter, value: Value, role: str) -> int:
    expr = integer(emit, value, role)
    if not isinstance(expr, Const):
        cure = "Use a literal, or a number from the kernel's globals or closure."
        raise emit.refuse(f"{role} must be a constant", cure, NotConstantError)
    return int(expr.value)


def constant_text(emit: Emitter, value: Value, role: str) -> str:
    if isinstance(value, Static) and isinstance(value.value, str):
        return value.value
    raise emit.refuse(f"{role} must be a string, not {describe(value)}", "Use a constant string.")


def named_dtype(value: Value) -> np.dtype | None:
    thing = value.value if isinstance(value, Static) else None
    if isinstance(thing, np.dtype | str) or (isinstance(thing, type) and issubclass(thing, np.generic)):
        try:
            return np.dtype(thing).newbyteorder("=")
        except (TypeError, ValueError, SyntaxError):
            return None
    return next((np.dtype(thing) for builtin in (bool, int, float, complex) if thing is builtin), None)


def element_type(emit: Emitter, value: Value) -> np.dtype:
    """The type that `value` names. Python's `float` and `complex` have the kernel's default precision."""
    if value == Static(float):
        return emit.default_float
    if value == Static(complex):
        return COMPLEX_TYPES[emit.default_float == F64]
    dtype = named_dtype(value)
    if dtype is None or dtype not in ELEMENT_TYPES:
        raise emit.refuse(
            f"{describe(value) if dtype is None else dtype} is not a type that a kernel can hold",
            "Use a type such as az.int32, az.float32 or an array's .dtype.",
        )
    return dtype


def pinned(emit: Emitter, value: Scalar) -> Scalar:
    return replace(value, expr=emit.pin(value.expr), residue=emit.pin(value.residue))


def pinned_value(emit: Emitter, value: Value) -> Value:
    return map_expressions(value, emit.pin)


def select(emit: Emitter, condition: Expr, if_true: Value, if_false: Value) -> Value:
    """One of two values that have both been computed."""
    if isinstance(condition, Const):
        holds = condition.value
        return unify(emit, if_true, if_false, lambda a, b, _: a if holds else b)
    if not isinstance(if_true, Scalar):
        condition = emit.pin(condition)

    def choose(a: Scalar, b: Scalar, type: Type) -> Scalar:
        if a.weak and all(map(emit.on_host, (condition, a.expr, b.expr))):
            return Scalar(emit.host(build.op("select", condition, a.expr, b.expr)), weak=True)
        if type == BOOL and b.expr in (condition, build.FALSE):
            return Scalar(emit.op("and", condition, a.expr))
        if type == BOOL and a.expr in (condition, build.TRUE):
            return Scalar(emit.op("or", condition, b.expr))
        return Scalar(emit.op("select", condition, convert(emit, a, type), convert(emit, b, type)), a.weak)

    return unify(emit, if_true, if_false, choose)


def unify(emit: Emitter, a: Value, b: Value, choose: Callable[[Scalar, Scalar, Type], Scalar]) -> Value:
    """Bring two values to one type, and build a third from `choose` of each pair of their scalars."""
    emit.spend()
    if isinstance(a, Numeric) and isinstance(b, Numeric) and (kind := join(kind_of(a), kind_of(b))):
        pairs = zip(parts(coerce(emit, a, kind)), parts(coerce(emit, b, kind)), strict=True)
        return assemble(kind, [_chosen(x, y, stored_type(emit, kind), choose) for x, y in pairs])
    if isinstance(a, Tuple) and isinstance(b, Tuple) and len(a.items) == len(b.items):
        items = tuple(unify(emit, x, y, choose) for x, y in zip(a.items, b.items, strict=True))
        return replace(a, items=items) if a.fields == b.fields else Tuple(items)
    if isinstance(a, View) and isinstance(b, View) and a.is_like(b):
        pairs = zip(map(Scalar, a.numbers()), map(Scalar, b.numbers()), strict=True)
        chosen = a.with_numbers([choose(x, y, I64).expr for x, y in pairs])
        return replace(chosen, copied_from=a.copied_from | b.copied_from)
    if isinstance(a, SmallArray) and isinstance(b, SmallArray) and a.shape == b.shape:
        numbers = [numeric(emit, unify(emit, x, y, choose)) for x, y in zip(a.items, b.items, strict=True)]
        kind = kind_of(numbers[0])
        dtype = a.dtype if (a.dtype, a.weak) == (b.dtype, b.weak) else dtype_of(emit, kind)
        return SmallArray(tuple(numbers), a.shape, dtype, kind.weak, a.copied_from | b.copied_from)
    if isinstance(a, Static | Range) and a == b:
        return a
    raise emit.refuse(
        f"the choice between {describe(a)} and {describe(b)} cannot be left to run time",
        "Use an if statement, and do the work with each in its own branch.",
        NotConstantError,
    )


def _chosen(a: Scalar, b: Scalar, type: Type, choose: Callable[[Scalar, Scalar, Type], Scalar]) -> Scalar:
    if a.residue == b.residue == NO_RESIDUE:
        return choose(a, b, type)
    return replace(choose(a, b, type), residue=choose(Scalar(a.residue), Scalar(b.residue), I64).expr)


def is_negative(emit: Emitter, value: Scalar) -> Expr:
    if (known := constant_of(value)) is not None:
        return Const(known < 0, BOOL)
    return build.FALSE if value.type in (BOOL, U64) else emit.op("lt", value.expr, build.const(0))
