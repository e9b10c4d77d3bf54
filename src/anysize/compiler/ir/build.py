"""Making well-typed expressions. An operation on constants is folded on the spot."""

from collections.abc import Callable

from anysize.compiler.ir.builtins import BUILTINS, apply
from anysize.compiler.ir.nodes import Const, Expr, Extent, Grid, Op, Var
from anysize.compiler.ir.types import BOOL, I64, Number, Type, convert, is_integer

TRUE = Const(True, BOOL)
FALSE = Const(False, BOOL)

# The right operand that leaves an integer as it is.
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "or": 0, "xor": 0, "shl": 0, "shr": 0, "floordiv": 1, "div": 1}
_COMMUTATIVE = {"add", "mul", "and", "or", "xor"}


def const(value: Number, type: Type = I64) -> Const:
    return Const(convert(value, type), type)


def op(name: str, *args: Expr, type: Type | None = None) -> Expr:
    """Apply a built-in. `type` is needed only for rows whose result is "given", other than "select"."""
    row = BUILTINS[name]
    first = args[0].type
    assert len(args) == row.arity and first.kind in row.kinds, (name, args)
    if name == "select":
        return _select(*args)
    if row.result == "given":
        assert type is not None, name
    else:
        assert all(arg.type == first for arg in args), (name, args)
        type = BOOL if row.result == "bool" else first
    if row.exact and all(isinstance(arg, Const) for arg in args):
        return Const(apply(name, type, first, tuple(arg.value for arg in args)), type)  # type: ignore[union-attr]
    return _shortcut(name, args, type) or Op(name, args, type)


def cast(value: Expr, type: Type) -> Expr:
    return value if value.type == type else op("cast", value, type=type)


def all_of(*conditions: Expr) -> Expr:
    result: Expr = TRUE
    for condition in conditions:
        result = op("and", result, condition)
    return result


def evaluate(expr: Expr, leaf: Callable[[Var | Grid | Extent], Number]) -> Number:
    """The value of `expr`, with `leaf` answering for everything but constants and operations."""
    if isinstance(expr, Const):
        return expr.value
    if isinstance(expr, Op):
        args = tuple(evaluate(arg, leaf) for arg in expr.args)
        return apply(expr.name, expr.type, expr.args[0].type, args)
    return leaf(expr)


def _select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    assert if_true.type == if_false.type, (if_true, if_false)
    if isinstance(condition, Const):
        return if_true if condition.value else if_false
    return Op("select", (condition, if_true, if_false), if_true.type)


def _shortcut(name: str, args: tuple[Expr, ...], type: Type) -> Expr | None:
    """A simpler expression of exactly the same value, if an operand is a constant that makes one."""
    if name == "cast":
        return _cast_shortcut(args[0], type)
    if len(args) != 2:
        return None
    left, right = args
    if isinstance(left, Const) and name in _COMMUTATIVE:
        left, right = right, left
    if not isinstance(right, Const):
        return None
    if type == BOOL and name in ("and", "or"):
        return left if right.value == (name == "and") else right
    if is_integer(type) and _NEUTRAL.get(name) == right.value:
        return left
    if name == "mul" and right.value == 1:
        return left
    return None


def _cast_shortcut(value: Expr, type: Type) -> Expr | None:
    if value.type == type:
        return value
    # Between integers, a first cast changes nothing if it keeps all the bits that the second one does.
    if isinstance(value, Op) and value.name == "cast" and is_integer(type) and is_integer(value.type):
        (inner,) = value.args
        if inner.type.kind != "f" and value.type.itemsize >= type.itemsize:
            return cast(inner, type)
    return None
