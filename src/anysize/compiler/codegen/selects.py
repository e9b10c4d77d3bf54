"""If-conversion for a GPU's patches: a short branch that only computes becomes a choice between two values.

A warp whose items part runs both sides anyway, and pays for the jumps as well.
"""

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.liveness import Liveness
from anysize.compiler.ir.nodes import Assign, Body, Const, Expr, If, Op, Stmt, Var
from anysize.compiler.ir.types import BOOL

_MOST_OPERATIONS = 12
_CHEAP = {
    "add",
    "sub",
    "mul",
    "neg",
    "and",
    "or",
    "xor",
    "not",
    "shl",
    "shr",
    "min",
    "max",
    "abs",
    "cast",
    "select",
}
_CHEAP |= {"eq", "ne", "lt", "le", "gt", "ge"}


def with_selects(body: Body) -> Body:
    if not any(isinstance(stmt, If) for stmt in walk.statements(body)):
        return body
    live = Liveness(body).after

    def converted(part: Body) -> Body:
        out: list[Stmt] = []
        for original in part:
            stmt = walk.with_bodies(original, converted)
            out += _flattened(stmt, live[original]) if isinstance(stmt, If) and _is_short(stmt) else [stmt]
        return tuple(out)

    return converted(body)


def is_cheap(*values: Expr) -> bool:
    """Whether computing them for nothing costs less than a jump."""
    names = [e.name.removesuffix("_exact") for e in walk.subexpressions(values) if isinstance(e, Op)]
    return _CHEAP.issuperset(names) and len(names) - names.count("cast") <= _MOST_OPERATIONS


def _is_short(branch: If) -> bool:
    inner = (*branch.then, *branch.otherwise)
    values = [stmt.value for stmt in inner if isinstance(stmt, Assign)]
    return len(values) == len(inner) and is_cheap(*values)


def _flattened(branch: If, live: frozenset[Var]) -> list[Stmt]:
    """Every new value is found before any is assigned, since each side reads the old ones."""
    then, otherwise = _values_after(branch.then), _values_after(branch.otherwise)
    changed = {var: Var(f"{var.name} (chosen)", var.type) for var in walk.assigned((branch,)) if var in live}
    return [
        *(
            Assign(new, _select(branch.condition, then.get(var, var), otherwise.get(var, var)), branch.at)
            for var, new in changed.items()
        ),
        *(Assign(var, new, branch.at) for var, new in changed.items()),
    ]


def _values_after(body: Body) -> dict[Expr, Expr]:
    values: dict[Expr, Expr] = {}
    for stmt in body:
        assert isinstance(stmt, Assign)
        values[stmt.target] = walk.substitute(stmt.value, lambda leaf: values.get(leaf, leaf))
    return values


def _select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """C's `&` and `|` have no jumps, where its `?:` may get them back."""
    if if_true.type != BOOL:
        return build.op("select", condition, if_true, if_false)
    if if_false == condition or (isinstance(if_false, Const) and not if_false.value):
        return build.op("and", condition, if_true)
    if if_true in (condition, build.TRUE):
        return build.op("or", condition, if_false)
    return build.op(
        "or", build.op("and", condition, if_true), build.op("and", build.op("not", condition), if_false)
    )
