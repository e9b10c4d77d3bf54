"""Arrays that work items only accumulate into, such as a histogram. Tasks fill copies, which are then merged."""

from collections import Counter
from functools import lru_cache

import numpy as np

from anysize.compiler.analysis.footprint import Footprint
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Array, Body, Expr, Grid, Load, Op, Program, Store, Update, Var
from anysize.compiler.ir.types import Number, Type, is_float, is_integer
from anysize.compiler.passes.combining import neutral
from anysize.distribute.cluster.worker_device import WorkerDevice
from anysize.errors import Location
from anysize.job.request import Request
from anysize.launch.dispatch import launch

# For each update, how two of its partial results merge.
_MERGES = {name: name for name in ("add", "mul", "and", "or", "xor", "min", "max")} | {"sub": "add"}


def merge_of(footprint: Footprint) -> str | None:
    """The operation by which partial results merge, if items share elements and do nothing else to them."""
    statements = [site.stmt for site in footprint.sites]
    merges = {_merge(stmt) if isinstance(stmt, Update) and stmt.atomic else None for stmt in statements}
    return merges.pop() if len(merges) == 1 else None


def _merge(stmt: Update) -> str | None:
    type = stmt.array.type
    value = _bare(stmt.value, type)
    if not isinstance(value, Op) or (name := value.name.removesuffix("_exact")) not in _MERGES:
        return None
    for own, other in (value.args, value.args[::-1])[: 1 if name == "sub" else 2]:
        # A cast keeps sums and products, as they wrap, but not the order of values.
        is_old = (own if name in ("min", "max") else _bare(own, type)) == stmt.old
        if is_old and stmt.old.name not in walk.variables(other):
            return _MERGES[name]
    return None


def _bare(expr: Expr, element: Type) -> Expr:
    """Without the casts that lose nothing of an element."""

    def holds(type: Type) -> bool:
        is_alike = all(map(is_float, (type, element))) or all(map(is_integer, (type, element)))
        return is_alike and type.itemsize >= element.itemsize

    while isinstance(expr, Op) and expr.name == "cast" and holds(expr.type) and holds(expr.args[0].type):
        expr = expr.args[0]
    return expr


def observed_atomic(body: Body) -> Update | None:
    """An atomic update whose old value the kernel goes on to use, so that all items must share one memory."""
    uses = Counter(expr for expr in walk.expressions(body) if isinstance(expr, Var))
    updates = [stmt for stmt in walk.accesses(body) if isinstance(stmt, Update)]
    for stmt in updates:
        uses.subtract(expr for expr in walk.subexpressions([stmt.value]) if expr == stmt.old)
    shared = (stmt for stmt in updates if stmt.atomic and stmt.array.space == "global")
    return next((stmt for stmt in shared if uses[stmt.old]), None)


def identity(merge: str, type: Type) -> Number:
    """What a partial result starts as."""
    if merge in ("add", "min", "max"):
        return neutral("sum" if merge == "add" else merge, type).value
    return (~type.type(0)).item() if merge == "and" else int(merge == "mul")


def merged(where: WorkerDevice, merge: str, first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    total = np.array(first, first.dtype.newbyteorder("="), order="C")
    with where.applied() as (device, chosen):
        for other in others:
            arrays = [total.reshape(-1), other.ravel()]
            call = Call(_merger(merge, total.dtype), (total.size,), arrays, [])
            launch(Request(call, device, chosen))
    return total


@lru_cache
def _merger(merge: str, type: Type) -> Program:
    total, other, at = Array("total", type, 1), Array("other", type, 1), Location("<merge>", 1)
    a, b, index = Var("a", type), Var("b", type), (Grid("index", 0),)
    body = (
        Load(a, total, index, at),
        Load(b, other, index, at),
        Store(total, index, build.op(merge, a, b), at),
    )
    return Program("merge", 1, (total, other), (), body, at)
