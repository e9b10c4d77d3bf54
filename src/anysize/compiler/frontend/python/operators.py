"""Python's operators on every kind of value: they come down to `arithmetic` on scalars."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from anysize.compiler.frontend.python import arithmetic
from anysize.compiler.frontend.python.captures import MAX_ITEMS
from anysize.compiler.frontend.python.conversions import (
    coerce,
    constant_integer,
    named_dtype,
    numeric,
    pinned,
    scalar,
    select,
    truth,
)
from anysize.compiler.frontend.python.emitter import Emitter, LimitError
from anysize.compiler.frontend.python.values import (
    Complex,
    Keywords,
    Kind,
    Numeric,
    Range,
    Scalar,
    Static,
    Tuple,
    Value,
    Vector,
    constant_of,
    describe,
    number,
    parts,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const, Expr
from anysize.compiler.ir.types import BOOL


def lanewise(emit: Emitter, function: Callable[..., Scalar], *operands: Value) -> Scalar | Vector:
    """Apply a function of scalars to scalars, or to each lane of vectors."""
    lengths = {len(operand.lanes) for operand in operands if isinstance(operand, Vector)}
    if not lengths:
        return function(*(scalar(emit, operand) for operand in operands))
    if len(lengths) > 1:
        sizes = " and ".join(map(str, sorted(lengths)))
        raise emit.refuse(f"vectors of {sizes} lanes do not combine", "Use vectors of one length.")
    length = lengths.pop()
    columns = [
        operand.lanes if isinstance(operand, Vector) else (pinned(emit, scalar(emit, operand)),) * length
        for operand in operands
    ]
    return Vector(tuple(function(*lane) for lane in zip(*columns, strict=True)))


def binary(emit: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if type(a) is Tuple or type(b) is Tuple:
        return _on_tuples(emit, symbol, a, b)
    if isinstance(a, Complex) or isinstance(b, Complex):
        return _on_complex(emit, symbol, a, b)
    return lanewise(emit, lambda x, y: arithmetic.binary(emit, symbol, x, y), a, b)


def unary(emit: Emitter, symbol: str, value: Value) -> Value:
    if isinstance(value, Complex):
        return Complex(*(arithmetic.unary(emit, symbol, part) for part in parts(value)))
    return lanewise(emit, lambda x: arithmetic.unary(emit, symbol, x), value)


def require_short(emit: Emitter, length: int) -> None:
    if length > MAX_ITEMS:
        problem = f"a tuple of {length:,} items is past the limit of {MAX_ITEMS:,}"
        raise emit.refuse(problem, "Pass the data as an array argument, and loop with range().", LimitError)
    emit.spend(length // 8)


def _on_tuples(emit: Emitter, symbol: str, a: Value, b: Value) -> Tuple:
    if symbol == "+" and isinstance(a, Tuple) and isinstance(b, Tuple):
        require_short(emit, len(a.items) + len(b.items))
        return Tuple(a.items + b.items)
    repeated, count = (a, b) if isinstance(a, Tuple) else (b, a)
    if symbol == "*" and isinstance(repeated, Tuple) and isinstance(count, Scalar) and count.type.kind != "f":
        times = max(constant_integer(emit, count, "the number of repeats"), 0)
        require_short(emit, len(repeated.items) * times)
        return Tuple(repeated.items * times)
    raise emit.refuse(
        f"{symbol} does not work on {describe(a)} and {describe(b)}",
        "Write np.array() around the tuple, to work on each of its items.",
    )


def as_complex(emit: Emitter, *operands: Value) -> list[Complex]:
    """The operands as complex numbers of one precision, with parts that are cheap to mention twice."""
    given = [operand if isinstance(operand, Complex) else scalar(emit, operand) for operand in operands]
    kind = arithmetic.float_kind(emit, [part for operand in given for part in parts(operand)])
    wanted = Kind(kind.type, kind.weak, complex=True)
    return [Complex(*(pinned(emit, part) for part in parts(coerce(emit, z, wanted)))) for z in given]


def _on_complex(emit: Emitter, symbol: str, left: Value, right: Value) -> Complex:
    def op(name: str, *operands: Scalar) -> Scalar:
        return arithmetic.float_op(emit, name, *operands)

    if symbol == "**":
        return _complex_power(emit, left, right)
    a, b = as_complex(emit, left, right)
    if symbol in ("+", "-"):
        name = "add" if symbol == "+" else "sub"
        return Complex(op(name, a.real, b.real), op(name, a.imag, b.imag))
    if symbol == "*":
        real = op("sub", op("mul", a.real, b.real), op("mul", a.imag, b.imag))
        return Complex(real, op("add", op("mul", a.real, b.imag), op("mul", a.imag, b.real)))
    if symbol != "/":
        raise emit.refuse(f"{symbol} does not work on complex numbers", "Work on .real and .imag.")
    if isinstance(right, Scalar):
        return Complex(op("div", a.real, b.real), op("div", a.imag, b.real))

    # Smith's method, which Python uses too: scaling by the larger part keeps the squares from overflowing.
    wide = op("ge", op("abs", b.real), op("abs", b.imag)).expr
    turned = Tuple((b.imag, op("neg", b.real), a.imag, op("neg", a.real)))
    chosen = select(emit, wide, Tuple((b.real, b.imag, a.real, a.imag)), turned)
    assert isinstance(chosen, Tuple)
    large, small, x, y = (pinned(emit, scalar(emit, item)) for item in chosen.items)
    ratio = pinned(emit, scalar(emit, select(emit, truth(emit, small), op("div", small, large), small)))
    scale = pinned(emit, op("add", large, op("mul", small, ratio)))
    real, imag = op("add", x, op("mul", y, ratio)), op("sub", y, op("mul", x, ratio))
    return Complex(op("div", real, scale), op("div", imag, scale))


def _complex_power(emit: Emitter, base: Value, exponent: Value) -> Complex:
    known = constant_of(exponent)
    z, _ = as_complex(emit, base, exponent)
    if known is None or not abs(known) <= 100 or known != int(known):
        raise emit.refuse(
            "a complex power needs a constant whole exponent, of at most 100",
            "Write cmath.exp(exponent * cmath.log(base)).",
        )
    result: Complex | None = None
    for bit in f"{abs(int(known)):b}":
        result = result and _on_complex(emit, "*", result, result)
        if bit == "1":
            result = _on_complex(emit, "*", result, z) if result else z
    result = result or as_complex(emit, number(1), z)[0]
    return _on_complex(emit, "/", number(1), result) if known < 0 else result


def compare(emit: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("is", "is not"):
        return Scalar(Const(_identical(emit, a, b) == (symbol == "is"), BOOL))
    if symbol in ("in", "not in"):
        found = _contains(emit, b, a)
        return Scalar(found if symbol == "in" else emit.op("not", found))
    if symbol in ("==", "!=") and not (isinstance(a, Scalar | Vector) and isinstance(b, Scalar | Vector)):
        equal = _equal(emit, a, b)
        return Scalar(equal if symbol == "==" else emit.op("not", equal))
    return lanewise(emit, lambda x, y: Scalar(arithmetic.compare(emit, symbol, x, y)), a, b)


def _identical(emit: Emitter, a: Value, b: Value) -> bool:
    if isinstance(a, Static) or isinstance(b, Static):
        return a == b
    if all(isinstance(v, Scalar) and v.type == BOOL and constant_of(v) is not None for v in (a, b)):
        return a == b
    raise emit.refuse("in a kernel, `is` compares only with None, a type or a function", "Write ==.")


def _equal(emit: Emitter, a: Value, b: Value) -> Expr:
    emit.spend()
    for operand in (a, b):
        if not isinstance(operand, Numeric | Tuple | Static):
            numeric(emit, operand)
    if isinstance(a, Static) or isinstance(b, Static):
        return Const(_equal_objects(emit, a, b), BOOL)
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        if len(a.items) != len(b.items):
            return build.FALSE
        pairs = list(zip(a.items, b.items, strict=True))
    elif isinstance(a, Tuple) or isinstance(b, Tuple):
        return build.FALSE
    elif isinstance(a, Complex) or isinstance(b, Complex):
        pairs = list(zip(*map(parts, as_complex(emit, a, b)), strict=True))
    else:
        return arithmetic.compare(emit, "==", scalar(emit, a), scalar(emit, b))
    return _chain(emit, "and", [build.TRUE, *(_equal(emit, x, y) for x, y in pairs)])


def _chain(emit: Emitter, name: str, conditions: list[Expr]) -> Expr:
    return reduce(lambda x, y: emit.op(name, x, y), conditions)


def _equal_objects(emit: Emitter, a: Value, b: Value) -> bool:
    things = [operand.value for operand in (a, b) if isinstance(operand, Static)]
    if any(isinstance(thing, np.dtype) for thing in things):
        dtypes = named_dtype(a), named_dtype(b)
        return all(dtype is not None for dtype in dtypes) and dtypes[0] == dtypes[1]
    for thing in things:
        if (
            not isinstance(thing, str | type)
            and type(thing).__eq__ is not object.__eq__
            and thing is not None
        ):
            raise emit.refuse(
                f"{describe(Static(thing))} cannot be compared", "Compare it outside the kernel."
            )
    return a == b


def _contains(emit: Emitter, container: Value, item: Value) -> Expr:
    match container, item:
        case Tuple(items), _:
            item = pinned(emit, item) if isinstance(item, Scalar) else item
            tests = (_equal(emit, item, candidate) for candidate in items)
            return _chain(emit, "or", [build.FALSE, *tests])
        case Range(start, stop, Const(1)), Scalar() if not arithmetic.any_float(item):
            above = arithmetic.compare(emit, ">=", item, Scalar(start))
            return emit.op("and", above, arithmetic.compare(emit, "<", item, Scalar(stop)))
        case Static(Keywords(values)), Static(str() as key):
            return Const(key in values, BOOL)
        case Static(str() as text), Static(str() as part):
            return Const(part in text, BOOL)
    problem = f"`in` cannot look for {describe(item)} in {describe(container)}"
    raise emit.refuse(problem, "Use a tuple, an array, or comparisons.")
