"""Turning a C loop into a `For` where it counts, and else into a `Loop`."""

from dataclasses import dataclass, replace
from itertools import product

from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.numbers import calc, convert
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Assign, Block, Body, Const, Exit, Expr, For, If, Loop, Op, Stmt, Var
from anysize.compiler.ir.types import I32, I64, LIMITS, U32
from anysize.errors import KernelError

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@dataclass(frozen=True, slots=True)
class _Count:
    """The statement at `position` moves `variable` by `sign * stride`, towards `bound`."""

    variable: Var
    bound: Expr
    is_inclusive: bool
    sign: int
    stride: Expr
    position: int
    must_meet: bool = False  # the loop ends only on the bound itself


def emit_loop(out: Emitter, label: str, test: list[Stmt], condition: Expr, body: Body) -> None:
    """`while (test, condition) body`, which `Exit(label)` leaves."""
    loop: Stmt
    if not test and (count := _find_count(condition, body)):
        loop = _counted(out, count, body)
    else:
        loop = Loop((*test, *leave_unless(out, condition, label), *body), out.at)
    out.extend(out.block(label, [loop]))


def leave_unless(out: Emitter, condition: Expr, label: str) -> Body:
    if isinstance(condition, Const):
        return () if condition.value else (out.exit(label),)
    return (If(condition, (), (out.exit(label),), out.at),)


def _find_count(condition: Expr, body: Body) -> _Count | None:
    match condition:
        case Op("ne", (left, right)) if left.type.kind == "i" and not _can_leave(body):
            # As in `while (p != end) *p++`. A signed counter may not wrap, so by ones this is `<` or `>`.
            for name, (tested, bound) in product(("lt", "gt"), ((left, right), (right, left))):
                if (count := _count(name, tested, bound, body)) and count.stride == const(1, left.type):
                    return replace(count, must_meet=True)
        case Op(name, (left, right)) if name in _MIRRORED:
            return _count(name, left, right, body) or _count(_MIRRORED[name], right, left, body)
    return None


def _count(comparison: str, tested: Expr, bound: Expr, body: Body) -> _Count | None:
    match tested:
        case Op("cast", (Var() as variable,)) if (variable.type, tested.type) == (I32, U32):
            pass
        case Var() as variable if variable.type in (I32, I64, U32):
            pass
        case _:
            return None
    changes = [stmt for stmt in walk.statements(body) if walk.target(stmt) == variable]
    if len(changes) != 1 or not isinstance(changes[0], Assign) or changes[0] not in body:
        return None
    sign = 1 if comparison in ("lt", "le") else -1
    stride = _stride(variable, changes[0].value, sign)
    if stride is None or walk.variables(bound, stride) & {var.name for var in walk.assigned(body)}:
        return None
    if not isinstance(stride, Const) and _can_leave(body):  # it may stand still, and end by a `break`
        return None
    count = _Count(variable, bound, comparison in ("le", "ge"), sign, stride, body.index(changes[0]))
    return None if bound.type == U32 and _may_wrap(count) else count


def _stride(variable: Var, value: Expr, sign: int) -> Expr | None:
    """How far `variable = value` moves it in the direction of `sign`, unless that is clearly not forwards."""
    if isinstance(value, Op) and value.name == "cast" and value.args[0].type == I64:
        value = value.args[0]  # `i += get_global_size(0)` adds in 64 bits
    if not isinstance(value, Op) or value.name not in ("add", "sub"):
        return None
    left, right = value.args
    own = convert(variable, value.type)
    if value.name == "add" and right == own:
        left, right = right, left
    if left != own:
        return None
    stride, is_forwards = convert(right, variable.type), (value.name == "add") == (sign > 0)
    if isinstance(stride, Const):
        stride = const(stride.value if is_forwards else -stride.value, variable.type)
        return stride if stride.value > 0 else None
    return stride if is_forwards else None


def _may_wrap(count: _Count) -> bool:
    """Whether an unsigned counter may step past the end of its type, where C starts again from the other."""
    if not isinstance(count.stride, Const):
        return True
    overshoot = int(count.stride.value) - (not count.is_inclusive)
    if not isinstance(count.bound, Const):
        return overshoot > 0
    return not 0 <= count.bound.value + count.sign * overshoot <= LIMITS[U32][1]


def _counted(out: Emitter, count: _Count, body: Body) -> For:
    variable, compared = count.variable, count.bound.type
    type = I64 if compared == U32 else compared
    counter = out.temporary(type, variable.name)
    current = convert(counter, variable.type)
    start, stop = convert(convert(_current_value(out, variable), compared), type), convert(count.bound, type)
    can_leave = _can_leave(body)
    if count.must_meet:
        is_before = op("le" if count.sign > 0 else "ge", start, stop)
        out.check(is_before, KernelError, "this loop never ends, since it starts past its end")
    if count.is_inclusive:
        if can_leave:  # `i <= INT_MAX` is then a way to say "for ever", and the stop must not wrap
            limit = LIMITS[type][count.sign > 0] - count.sign
            stop = calc("min" if count.sign > 0 else "max", stop, limit)
        stop = calc("add", stop, count.sign)
    step = _step(out, count, op("lt" if count.sign > 0 else "gt", start, stop))
    split = count.position + 1
    counting = walk.replace_leaves(body[:split], lambda leaf: current if leaf == variable else leaf)
    # The variable is kept up to date for what reads it after the loop. If nothing does, pruning drops this.
    first = (Assign(variable, current, out.at),) if can_leave else ()
    return For(counter, start, stop, convert(step, type), (*first, *counting, *body[split:]), out.at)


def _step(out: Emitter, count: _Count, is_entered: Expr) -> Expr:
    if isinstance(count.stride, Const):
        return const(count.sign * count.stride.value)
    advances = op("or", calc("gt", count.stride, 0), op("not", is_entered))
    out.check(advances, KernelError, "this loop never ends, since its step is {}", convert(count.stride, I64))
    stride = calc("max", count.stride, 1)
    return stride if count.sign > 0 else op("neg", stride)


def _current_value(out: Emitter, variable: Var) -> Expr:
    match out.body[-1:]:
        case [Assign(target, value)] if target == variable and variable.name not in walk.variables(value):
            return value
    return variable


def _can_leave(body: Body) -> bool:
    inner = {stmt.label for stmt in walk.statements(body) if isinstance(stmt, Block)}
    return any(isinstance(stmt, Exit) and stmt.label not in inner for stmt in walk.statements(body))
