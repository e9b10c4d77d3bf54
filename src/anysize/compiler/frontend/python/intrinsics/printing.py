"""`print` and `breakpoint`."""

import re
from collections.abc import Iterator, Mapping, Sequence

from anysize.compiler.frontend.python import sequences
from anysize.compiler.frontend.python.conversions import constant_text, convert
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Complex,
    Numeric,
    Scalar,
    Static,
    Tuple,
    Value,
    Vector,
    constant_of,
    describe,
    parts,
)
from anysize.compiler.ir.nodes import Breakpoint, Expr, Print, Var
from anysize.compiler.ir.types import BOOL, I64, U64, is_float

# A value, with the format that an f-string gives it.
Piece = tuple[Value, str]
# Text, or an expression with its C conversion.
_Part = str | tuple[Expr, str]

# The formats that mean the same to Python and to C.
_FORMAT = re.compile(r"[+ ]?0?\d{0,2}(?:(?P<float>(?:\.\d\d?)?[eEfgG])|[dxX]?)")


def write(emit: Emitter, arguments: Sequence[Sequence[Piece]], keywords: Mapping[str, Value]) -> Value:
    if unknown := set(keywords) - {"sep", "end", "flush"}:
        raise emit.refuse(f"in a kernel, print() has no argument '{min(unknown)}'", "It takes sep= and end=.")
    separator, end = (
        constant_text(emit, keywords.get(name, Static(default)), name)
        for name, default in (("sep", " "), ("end", "\n"))
    )
    found: list[_Part] = []
    for position, pieces in enumerate(arguments):
        found.append(separator if position else "")
        found.extend(part for value, spec in pieces for part in _parts(emit, value, spec))
    found = [part for part in (*found, end) if part]
    numbers = [part for part in found if not isinstance(part, str)]
    formats = tuple(spec or _plain_format(expr) for expr, spec in numbers) * any(spec for _, spec in numbers)
    emit.add(Print(tuple(part if isinstance(part, str) else part[0] for part in found), emit.at, formats))
    return NONE


def _plain_format(expr: Expr) -> str:
    return "%g" if is_float(expr.type) else "%u" if expr.type == U64 else "%d"


def _parts(emit: Emitter, value: Value, spec: str) -> Iterator[_Part]:
    emit.spend()
    match value:
        case Static(thing) if not spec:
            yield str(thing)
        case Scalar():
            yield _number(emit, value, spec)
        case Complex(real, imag):
            yield from ("complex(", _number(emit, real, spec), ", ", _number(emit, imag, spec), ")")
        case _ if isinstance(value, AnyArray):
            yield "["
            for position, item in enumerate(sequences.items_of(emit, value)):
                yield " " if position else ""
                yield from _parts(emit, item, spec)
            yield "]"
        case Tuple(items) | Vector(items):
            yield "("
            for position, item in enumerate(items):
                yield ", " if position else ""
                yield from _parts(emit, item, spec)
            yield ",)" if len(items) == 1 else ")"
        case _:
            raise emit.refuse(
                f"a kernel cannot print {describe(value)} so", "Print numbers and constant text."
            )


def _number(emit: Emitter, value: Scalar, spec: str) -> _Part:
    if not spec and (known := constant_of(value)) is not None and (value.weak or not is_float(value.type)):
        return str(known)
    match = _FORMAT.fullmatch(spec)
    if not match or (spec and is_float(value.type) and not match["float"]):
        raise emit.refuse(
            f"a kernel cannot print with the format '{spec}'", "Use one like 5d, 08x, .3f or +.2e."
        )
    if value.weak or (match["float"] and not is_float(value.type)):
        return convert(emit, value, emit.default_float), spec and f"%{spec}"
    if not spec or match["float"]:
        return value.expr, spec and f"%{spec}"
    letter = spec[-1] if spec[-1] in "xX" else _plain_format(value.expr)[-1]
    return convert(emit, value, I64 if value.type == BOOL else value.type), f"%{spec.rstrip('dxX')}{letter}"


def pause(emit: Emitter, variables: Mapping[str, Value]) -> Value:
    """Copy each variable to one named `name@tag`, which is how the interpreter finds what to show."""
    tag = emit.fresh("shown")
    for name, value in variables.items():
        for label, scalar in _labelled(name, value):
            expr = convert(emit, scalar, emit.weak_float) if scalar.weak else scalar.expr
            emit.assign(Var(f"{label}@{tag}", expr.type), expr)
    emit.add(Breakpoint(emit.at))
    return NONE


def _labelled(label: str, value: Value) -> Iterator[tuple[str, Scalar]]:
    if isinstance(value, Scalar):
        yield label, value
    elif isinstance(value, Tuple | Numeric):
        for position, item in enumerate(value.items if isinstance(value, Tuple) else parts(value)):
            step = ("real", "imag")[position] if isinstance(value, Complex) else position
            yield from _labelled(f"{label}:{step}", item)
