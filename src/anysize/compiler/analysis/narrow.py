"""Cheaper integer code where ranges prove it equal: 32 bits for 64, and C's bare operators.

Vector units do twice as much in 32 bits, and have no 64-bit multiply, minimum or conversion to speak of.
A bare signed operator also tells the C compiler that an index cannot wrap, without which it will not
vectorise a loop.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from anysize.compiler.analysis.ranges import Range, type_range
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Assign, Body, Const, Expr, For, Load, Op, Stmt, Update, Var
from anysize.compiler.ir.types import BOOL, I32, U32, Type, is_integer

# The low bits of these depend on the low bits of their operands alone.
_MODULAR = {"add", "sub", "mul", "neg", "not", "and", "or", "xor"}
_DIVISIONS = {"div": "div_exact", "floordiv": "div_exact", "rem": "rem_exact", "mod": "rem_exact"}
# These give the same value at any width that holds their operands and result.
_WIDTH_FREE = _MODULAR | set(_DIVISIONS) | {"abs", "min", "max", "eq", "ne", "lt", "le", "gt", "ge", "ipow"}
_FOLDS = {"from_end", "reflect", "mirror"}
_SHIFTS = {"shl", "shr"}
# Folding doubles the length on the way.
_HALF_I32 = Range(-(2**30), 2**30 - 1)


def cheapest(name: str, type: Type, args: Sequence[Expr], ranges: Sequence[Range], result: Range) -> Expr:
    """The operation, given the ranges of its operands and of its result before any wrapping."""
    operand = args[-1].type
    if name == "cast":
        return _cast(args[0], type, ranges[0], result)
    if not is_integer(operand) or name == "ldexp":
        return build.op(name, *args, type=type)
    if operand.itemsize == 8:
        for small in (I32, U32):
            if _fits(name, small, ranges, result):
                narrow_args = [arg if arg.type == BOOL else low_bits(arg, small) for arg in args]
                return build.cast(_bare(name, small, narrow_args, ranges, result), type)
        for small in (I32, U32):
            if name in _MODULAR and result.within(type_range(small)):
                return build.cast(low_bits(build.op(name, *args), small), type)
    return _bare(name, type, args, ranges, result)


def low_bits(expr: Expr, small: Type) -> Expr:
    """The expression cast to a 32-bit type, with the cast pushed down through modular operations."""
    if isinstance(expr, Op) and is_integer(expr.type) and expr.type.itemsize == 8:
        name, args = expr.name.removesuffix("_exact"), expr.args
        short_shift = name == "shl" and isinstance(args[1], Const) and 0 <= args[1].value < 32
        if name in _MODULAR or short_shift:
            return build.op(name, *(low_bits(arg, small) for arg in args))
        if name == "select":
            return build.op(name, args[0], low_bits(args[1], small), low_bits(args[2], small))
        if name == "cast" and is_integer(args[0].type):
            return low_bits(args[0], small)
    return build.cast(expr, small)


def narrow_variables(body: Body, held: Mapping[Var, Range]) -> Body:
    """Give 32 bits to each 64-bit variable that never holds more."""
    loaded = {walk.target(stmt) for stmt in walk.statements(body) if isinstance(stmt, Load | Update)}
    narrowed: dict[Expr, Var] = {}
    for var, values in held.items():
        small = next((type for type in (I32, U32) if values.within(type_range(type))), None)
        if small is not None and is_integer(var.type) and var.type.itemsize == 8 and var not in loaded:
            narrowed[var] = Var(var.name, small)
    for stmt in walk.statements(body):
        if isinstance(stmt, For) and narrowed.get(stmt.counter, stmt.counter).type == U32:
            del narrowed[stmt.counter]

    def widen(leaf: Expr) -> Expr:
        return build.cast(narrowed[leaf], leaf.type) if isinstance(leaf, Var) and leaf in narrowed else leaf

    def change(stmt: Stmt) -> list[Stmt]:
        stmt = walk.with_operands(stmt, lambda expr: walk.substitute(expr, widen))
        if isinstance(stmt, Assign) and (small := narrowed.get(stmt.target)):
            return [Assign(small, low_bits(stmt.value, small.type), stmt.at)]
        if isinstance(stmt, For) and (small := narrowed.get(stmt.counter)):
            start, stop, step = (low_bits(bound, I32) for bound in walk.operands(stmt))
            return [replace(stmt, counter=small, start=start, stop=stop, step=step)]
        return [stmt]

    return walk.rewrite(body, change)


def _fits(name: str, small: Type, ranges: Sequence[Range], result: Range) -> bool:
    room = type_range(small)
    if name in _FOLDS:
        return small == I32 and all(values.within(_HALF_I32) for values in ranges)
    if name == "select":
        return result.within(room)
    if name in _SHIFTS and not ranges[1].within(Range(0, 31)):
        return False
    return (name in _WIDTH_FREE or name in _SHIFTS) and all(r.within(room) for r in (*ranges, result))


def _bare(name: str, type: Type, args: Sequence[Expr], ranges: Sequence[Range], result: Range) -> Expr:
    plain = build.op(name, *args, type=type)
    if not (isinstance(plain, Op) and plain.name == name and plain.args == tuple(args)):
        return plain
    if name in ("add", "sub", "mul") and result.within(type_range(type)):
        return build.op(f"{name}_exact", *args)
    # The divisor must be safe wherever the expression is moved to; a passed check lies above every use.
    if name in _DIVISIONS and ranges[1].low > 0 and (ranges[0].low >= 0 or name in ("div", "rem")):
        return build.op(_DIVISIONS[name], *args)
    return plain


def _cast(value: Expr, type: Type, before: Range, after: Range) -> Expr:
    room = type_range(I32)
    if is_integer(value.type) and value.type.itemsize == 8:
        if is_integer(type) and type.itemsize < 8:
            return build.cast(low_bits(value, U32 if type == U32 else I32), type)
        if type.kind == "f" and before.within(room):
            return build.cast(low_bits(value, I32), type)
    # Saturating to 32 bits gives the same, unless it is a negative float that saturates at an unsigned 0.
    saturates_alike = after.within(room) and (type.kind == "i" or before.low >= 0)
    if value.type.kind == "f" and is_integer(type) and type.itemsize == 8 and saturates_alike:
        return build.cast(build.cast(value, I32), type)
    return build.cast(value, type)
