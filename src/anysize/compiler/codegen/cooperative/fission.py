"""Loop fission: the work in a loop's trips that can be done in any order, apart from that which must keep its turn.

    for k in range(n):                 before:   value = exp(a[i, k])
        total += exp(a[i, k])          in order: total += value; result = total
        out[i, k] = total              after:    out[i, k] = result

The values that pass from one part to the next go through buffers, which hold one for each trip.
"""

from collections.abc import Set
from dataclasses import dataclass, field

from anysize.compiler.analysis.accumulation import blind_accumulations
from anysize.compiler.codegen.cooperative.queries import mentions, written_arrays
from anysize.compiler.ir import walk
from anysize.compiler.ir.linear import expanded_form, factors_of
from anysize.compiler.ir.nodes import Array, Assign, Expr, For, Load, Op, Stmt, Store, Update, Var


@dataclass(slots=True)
class Parts:
    before: list[Stmt] = field(default_factory=list)
    in_order: list[Stmt] = field(default_factory=list)
    after: list[Stmt] = field(default_factory=list)
    inputs: list[Var] = field(default_factory=list)  # `before` assigns each once, for `in_order`
    outputs: list[Var] = field(default_factory=list)  # `in_order` assigns each once, for `after`


def split_trips(loop: For, live: Set[Var]) -> Parts:
    """`live` has the variables that may be read at the top of the loop or after it, before they are assigned."""
    changed = set[Expr](walk.assigned(loop.body))
    ordered: set[Expr | Array] = {*(changed & live), *_ordered_arrays(loop, changed)}
    while True:
        late = _late_stores(loop, changed, ordered)
        serial = [stmt for stmt in loop.body if stmt not in late and not ordered.isdisjoint(_touched(stmt))]
        found: set[Expr | Array] = {*walk.assigned(tuple(serial)), *written_arrays(tuple(serial))}
        found |= {s.array for s in walk.accesses(tuple(serial))} & written_arrays(loop.body)
        if found <= ordered:
            break
        ordered |= found
    splitter = _Splitter({var for var in changed if var not in ordered}, ordered)
    for stmt in loop.body:
        splitter.add(stmt, stmt in serial, stmt in late)
    return splitter.parts


def _touched(stmt: Stmt) -> set[Expr | Array]:
    body = (stmt,)
    return {*walk.expressions(body), *walk.assigned(body), *(each.array for each in walk.accesses(body))}


def _ordered_arrays(loop: For, changed: Set[Expr]) -> set[Array]:
    """Those that only the item's own thread has, and those in which one trip may touch what another writes."""
    accesses = list(walk.accesses(loop.body))
    ordered = {stmt.array for stmt in accesses if stmt.array.space == "private"}
    blind: dict[Stmt, str] = {
        s: found.operation for s, found in blind_accumulations(loop.body).items() if s.atomic
    }
    for array in written_arrays(loop.body):
        own = [stmt for stmt in accesses if stmt.array == array]
        if all(stmt in blind for stmt in own) and len({blind[stmt] for stmt in own}) == 1:
            continue  # atomics have no order
        index, *others = {stmt.index for stmt in own}
        is_one_element = not (others or any(isinstance(stmt, Update) for stmt in own))
        if (
            not is_one_element
            or mentions(index, changed)
            or not any(_follows(each, loop.counter) for each in index)
        ):
            ordered.add(array)
    return ordered


def _follows(index: Expr, counter: Var) -> bool:
    """Whether it differs for each value of the counter."""
    form = expanded_form(index)
    weight = form.pop(frozenset({(counter, 1)}), 0)
    return weight != 0 and not mentions(tuple(factors_of(form)), {counter})


def _late_stores(loop: For, changed: Set[Expr], ordered: Set[Expr | Array]) -> set[Stmt]:
    """A store whose value alone must wait for its turn, and after which the trip leaves its array alone."""
    last = {stmt.array: stmt for stmt in walk.accesses(loop.body)}
    return {
        stmt
        for stmt in loop.body
        if isinstance(stmt, Store)
        and last[stmt.array] is stmt
        and stmt.array not in ordered
        and not ordered.isdisjoint(walk.subexpressions([stmt.value]))
    }


class _Splitter:
    def __init__(self, early: Set[Expr], ordered: Set[Expr | Array]) -> None:
        self.parts = Parts()
        self._early, self._ordered = early, ordered  # the variables of the first part, and of the second
        self._passed: dict[Expr, Var] = {}

    def add(self, stmt: Stmt, is_serial: bool, is_late: bool) -> None:
        parts = self.parts
        if is_late:
            assert isinstance(stmt, Store)
            parts.outputs.append(
                result := Var(f"(output) {len(parts.outputs)} {stmt.value.type}", stmt.value.type)
            )
            parts.in_order.append(Assign(result, self._with_inputs(stmt.value), stmt.at))
            parts.after.append(Store(stmt.array, stmt.index, result, stmt.at))
        elif not is_serial:
            parts.before.append(stmt)
            changed = set[Expr](walk.assigned((stmt,)))
            self._passed = {
                value: var for value, var in self._passed.items() if not mentions((value,), changed)
            }
        elif isinstance(stmt, Assign | Load | Store):
            parts.in_order.append(walk.with_operands(stmt, self._with_inputs))
        else:  # under a branch, an operation may count on the condition, so only variables are passed
            parts.in_order += walk.replace_leaves((stmt,), self._with_inputs)

    def _with_inputs(self, expr: Expr) -> Expr:
        """The largest parts of it that need not wait are computed before."""
        if not mentions((expr,), self._early):
            return expr
        if isinstance(expr, Op) and not self._ordered.isdisjoint(walk.subexpressions([expr])):
            return Op(expr.name, tuple(map(self._with_inputs, expr.args)), expr.type)
        if expr not in self._passed:
            parts = self.parts
            self._passed[expr] = var = Var(f"(input) {len(parts.inputs)} {expr.type}", expr.type)
            parts.inputs.append(var)
            parts.before.append(Assign(var, expr, parts.before[-1].at))
        return self._passed[expr]
