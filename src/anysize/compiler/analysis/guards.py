"""Checking at run time that no two items write one element, where the analysis cannot tell.

The write becomes atomic, and so learns what it replaces. If that is not what the launch began with, and the item
has not written the element itself, then another item has.
"""

from collections.abc import Sequence
from dataclasses import replace

from anysize.compiler.analysis.conflicts import Conflict
from anysize.compiler.analysis.ranges import Range
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Body, Check, Expr, Load, Stmt, Store, Update, Var
from anysize.compiler.ir.types import is_float, unsigned
from anysize.errors import KernelError


def guarded(write: Store | Update, conflict: Conflict, snapshot: Array, own: Sequence[Expr]) -> list[Stmt]:
    """`own` are the conditions under which the item has already written the element."""
    first, old = (
        Var(f"{which} element of {write.array.name}", write.array.type) for which in ("first", "old")
    )
    if isinstance(write, Store):
        update = Update(old, write.array, write.index, write.value, True, write.at)
    else:
        update, old = replace(write, atomic=True), write.old
    harmless = [_identical(old, first), *own]
    if conflict.passing is not None:
        harmless.append(build.all_of(*(_outside(value, conflict.passing) for value in (old, write.value))))
    elif isinstance(write, Store) and conflict.may_agree:
        harmless.append(_identical(old, write.value))
    condition: Expr = build.FALSE
    for each in harmless:
        condition = build.op("or", condition, each)
    message = f"{conflict.problem}; two of them did\n{conflict.cure}".replace("{", "{{").replace("}", "}}")
    return [
        Load(first, snapshot, write.index, write.at),
        update,
        Check(condition, KernelError, message, (), write.at),
    ]


def has_guards(body: Body) -> bool:
    return any(isinstance(stmt, Check) and stmt.error is KernelError for stmt in walk.statements(body))


def _identical(a: Expr, b: Expr) -> Expr:
    if is_float(a.type):  # a NaN is not equal to itself
        a, b = (build.op("bitcast", each, type=unsigned(each.type)) for each in (a, b))
    return build.op("eq", a, b)


def _outside(value: Expr, values: Range) -> Expr:
    low, high = (build.const(end, value.type) for end in values[:2])
    return build.op("or", build.op("lt", value, low), build.op("gt", value, high))
