"""The f-string of an `assert` or a `raise`, as the template and the values of a `Check`."""

from collections.abc import Iterator, Sequence

from anysize.compiler.frontend.python.conversions import convert, stored_type
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    Scalar,
    Static,
    Tuple,
    Value,
    constant_of,
    describe,
    kind_of,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import MOST_CHECK_VALUES, Expr
from anysize.compiler.ir.types import BOOL, F32, F64, I32, I64, U64

# A check reports the bits of a value. These conversions say how to read them: see `ir.faults`.
_CONVERSIONS = {BOOL: "!b", F32: "!f", F64: "!d", U64: "!u", I64: ""}


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def template(emit: Emitter, pieces: Sequence[tuple[Value, str]]) -> tuple[str, list[Expr]]:
    values: list[Expr] = []
    text = "".join(part for value, spec in pieces for part in _parts(emit, value, spec, values))
    if len(values) > MOST_CHECK_VALUES:
        problem = f"a message can show {MOST_CHECK_VALUES} numbers that are known only at run time"
        raise emit.refuse(problem, "Leave some out, or print() them before it.")
    return text, values


def _parts(emit: Emitter, value: Value, spec: str, values: list[Expr]) -> Iterator[str]:
    if isinstance(value, Tuple):
        yield "("
        for position, item in enumerate(value.items):
            yield ", " * bool(position)
            yield from _parts(emit, item, spec, values)
        yield ",)" if len(value.items) == 1 else ")"
        return
    if not isinstance(value, Scalar | Static):
        raise emit.refuse(f"a message cannot show {describe(value)}", "Show its numbers one at a time.")
    known = value.value if isinstance(value, Static) else constant_of(value)
    try:
        shown = format(
            value.type.type(0).item() if isinstance(value, Scalar) and known is None else known, spec
        )
    except (TypeError, ValueError):
        raise emit.refuse(f"'{spec}' is no format for {describe(value)}", "Leave it out.") from None
    if isinstance(value, Static) or known is not None:
        yield escaped(shown)
        return
    expr = convert(emit, value, stored_type(emit, kind_of(value)))
    yield f"{{{_CONVERSIONS[expr.type]}:{spec}}}"
    bits = build.op("bitcast", expr, type=I32 if expr.type == F32 else I64) if expr.type.kind == "f" else expr
    values.append(build.cast(bits, I64))
