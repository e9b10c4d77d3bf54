"""C's conversions and operators on scalars, as expressions of the IR."""

from collections.abc import Iterable

import numpy as np

from anysize.compiler.ir.build import cast, const, op
from anysize.compiler.ir.nodes import Const, Expr, Op
from anysize.compiler.ir.types import (
    BOOL,
    I32,
    I64,
    LIMITS,
    U8,
    U32,
    U64,
    Number,
    Type,
    is_float,
    is_integer,
    unsigned,
)

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem", "&": "and", "|": "or", "^": "xor"}
SHIFTS = {"<<": "shl", ">>": "shr"}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def calc(name: str, *args: Expr | Number) -> Expr:
    """`op`, with Python numbers taking the type of the other operands."""
    type = next(arg.type for arg in args if not isinstance(arg, int | float))
    return op(name, *(const(arg, type) if isinstance(arg, int | float) else arg for arg in args))


def choose(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    return if_true if if_true == if_false else op("select", condition, if_true, if_false)


def negation(condition: Expr) -> Expr:
    match condition:
        case Op("not", (inner,)):
            return inner
    return op("not", condition)


def truth(value: Expr) -> Expr:
    if value.type == BOOL:
        return value
    known = _as_condition(value)
    return calc("ne", value, 0) if known is None else known


def lane_mask(condition: Expr, type: Type) -> Expr:
    """What a comparison of vectors gives in one lane."""
    return choose(condition, const(-1, type), const(0, type))


def top_bit(value: Expr) -> Expr:
    """How a lane of a vector counts as true in `?:`, select, any and all."""
    match value:
        case Op("select", (condition, Const(-1), Const(0))):
            return condition
    return calc("lt", convert(value, signed(value.type)), 0)


def signed(type: Type) -> Type:
    return np.dtype(f"i{type.itemsize}")


def convert(value: Expr, type: Type) -> Expr:
    """C's conversion."""
    if value.type == type:
        return value
    if type == BOOL:
        return truth(value)
    if is_float(value.type) and is_integer(type) and (type.itemsize < 4 or type == U32):
        # Out of range C promises nothing. Processors convert to a wider signed type and keep the low bits.
        return cast(cast(value, I64 if type == U32 else I32), type)
    if is_integer(value.type) and is_integer(type):
        return _resize(value, type)
    return cast(value, type)


def _resize(value: Expr, type: Type) -> Expr:
    match value:
        case Op("cast", (inner,)) if not is_float(inner.type):
            if type.itemsize <= value.type.itemsize or _holds(value.type, inner.type):
                return cast(inner, type) if inner.type == BOOL else convert(inner, type)
        case Op("add" | "sub" | "mul" as name, (left, right)) if value.type == U64:
            # The same bits, but `get_global_id(0) - 1` now has a narrow range instead of one that wraps.
            return cast(op(name, convert(left, I64), convert(right, I64)), type)
    return cast(value, type)


def _holds(wide: Type, narrow: Type) -> bool:
    return LIMITS[wide][0] <= LIMITS[narrow][0] and LIMITS[narrow][1] <= LIMITS[wide][1]


def _as_condition(value: Expr) -> Expr | None:
    match value:
        case Op("cast", (inner,)) if inner.type == BOOL:
            return inner
    return None


def operate(operator: str, left: Expr, right: Expr) -> Expr:
    """A binary operator whose operands have been through the usual conversions. Comparisons give bool."""
    if operator in SHIFTS:
        return op(SHIFTS[operator], left, convert(right, left.type))
    if operator in COMPARISONS:
        return op(COMPARISONS[operator], left, right)
    if operator in ("&", "|"):
        # `(x > 0) & (x < n)` is a guard that analysis should see.
        first, second = _as_condition(left), _as_condition(right)
        if first is not None and second is not None:
            return cast(op(ARITHMETIC[operator], first, second), left.type)
    return op(ARITHMETIC[operator], left, right)


def reinterpret(value: Expr, type: Type) -> Expr:
    """The same bits as another type of the same size."""
    if value.type == type:
        return value
    if not (is_float(value.type) or is_float(type)):
        return convert(value, type)
    match value:
        case Op("bitcast", (inner,)):
            return reinterpret(inner, type)
        case Const() if is_float(type) and _is_odd_nan(value):
            return Op("bitcast", (value,), type)
    return op("bitcast", value, type=type)


def _is_odd_nan(bits: Const) -> bool:
    """Whether these are the bits of a NaN, which a float constant might not keep."""
    magnitude = int(bits.value) % (1 << 8 * bits.type.itemsize - 1)
    return magnitude > (0x7F800000 if bits.type.itemsize == 4 else 0x7FF0 << 48)


def extract(pieces: Iterable[tuple[int, Expr]], offset: int, type: Type) -> Expr:
    """The scalar at `offset` in little-endian memory that holds `pieces` at their offsets, and else zero."""
    size = type.itemsize
    bits = unsigned(U8 if type == BOOL else type)
    result: Expr = const(0, bits)
    for start, piece in pieces:
        if start == offset and piece.type.itemsize == size:
            return reinterpret(piece, type)
        if start < offset + size and offset < start + piece.type.itemsize:
            part = calc("shr", reinterpret(piece, unsigned(piece.type)), 8 * max(offset - start, 0))
            result = op("or", result, calc("shl", convert(part, bits), 8 * max(start - offset, 0)))
    return reinterpret(result, type)
