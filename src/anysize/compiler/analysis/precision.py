"""float32 code for float64 arithmetic, where `exactness` proves that no result changes.

Python's floats are float64, of which a vector unit does half as many, and most GPUs a small fraction. So each
float64 variable gets a float32 twin wherever its value has a float32 form. What rounds, truncates or compares the
value reads the twin if that is equal. Whichever of the two is then never read is dead code.
"""

from dataclasses import replace
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from anysize.compiler.analysis import exactness
from anysize.compiler.analysis.exactness import UNKNOWN, Exactness, Fit, Multiples
from anysize.compiler.analysis.findings import Notes
from anysize.compiler.analysis.ranges import hulls, type_range
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Const,
    Exit,
    Expr,
    For,
    If,
    Load,
    Loop,
    Op,
    Program,
    Stmt,
    Var,
)
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.compiler.ir.types import F32, F64

# Exact work that float64 arithmetic goes on from is done in float32 once it has this many operations, which
# pays for the conversion.
_WORTH_CONVERTING = 4
# A loop is walked until what it carries settles. After this many statements, loops carry nothing.
_PATIENCE = 10_000
_ROUNDS_BEFORE_WIDENING = 2
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class _Known(NamedTuple):
    exactness: Exactness
    work: int = 0  # the operations behind the value, counted up to `_WORTH_CONVERTING`

    def join(self, other: "_Known") -> "_Known":
        return _Known(self.exactness.join(other.exactness), max(self.work, other.work))


class _Forms(NamedTuple):
    """A float64 expression in both precisions."""

    double: Expr
    single: Expr  # meaningless where nothing is known
    known: _Known

    @property
    def fit(self) -> Fit:
        return self.known.exactness.fit


# The variables whose twins are set. None in place of a state is no path.
_State: TypeAlias = dict[Var, _Known]


def narrow_floats(body: Body, program: Program, notes: Notes, exact_division: bool) -> Body:
    """`exact_division` is whether the device's float32 quotients and square roots are correctly rounded."""
    if not (program.isolated and any(expr.type == F64 for expr in walk.expressions(body))):
        return body
    narrower = _Narrower(program, notes, exact_division and not program.fastmath)
    return drop_dead_code(narrower.nested(body, {})[0])


class _Narrower:
    def __init__(self, program: Program, notes: Notes, exact_division: bool) -> None:
        self._converted, self._trips = hulls(notes.converted), hulls(notes.counts)
        self._exact_division = exact_division
        self._rounded_by_host = {
            expr.args[0]: var for var, expr in program.derived if isinstance(expr, Op) and _is_rounding(expr)
        }
        self._exits: dict[str, list[_State]] = {}
        # What each assignment adds to its variable. None if it is no sum, or adds something inexact.
        self._added: list[tuple[Var, Multiples | None]] = []
        self._walked = 0

    def nested(self, body: Body, entry: _State) -> tuple[Body, _State | None]:
        out: list[Stmt] = []
        state, is_reached = dict(entry), True
        for stmt in body:
            self._walked += 1
            after = self._statement(stmt, state, out)
            state, is_reached = after or {}, is_reached and after is not None
        return tuple(out), state if is_reached else None

    def _statement(self, stmt: Stmt, state: _State, out: list[Stmt]) -> _State | None:
        if isinstance(stmt, Assign) and stmt.target.type == F64:
            out.extend(self._assignment(stmt, state))
            return state
        if (target := walk.target(stmt)) and target.type == F64:
            state.pop(target, None)
            self._added.append((target, None))
        stmt = walk.with_operands(stmt, lambda expr: self._rewritten(expr, state))
        end: _State | None = state
        match stmt:
            case Load(target, array) if array.space == "constant" and array.type == F64 and array.values:
                table, state[target] = _rounded_table(array)
                out.append(replace(stmt, target=_twin(target), array=table))
            case If():
                (then, first), (otherwise, second) = (self.nested(body, state) for body in walk.bodies(stmt))
                stmt, end = replace(stmt, then=then, otherwise=otherwise), _join([first, second])
            case Block():
                self._exits[stmt.label] = []
                body, end = self.nested(stmt.body, state)
                stmt, end = replace(stmt, body=body), _join([end, *self._exits.pop(stmt.label)])
            case Exit():
                self._exits[stmt.label].append(state)
                end = None
            case For() | Loop():
                body, top = self._loop(stmt, state)
                stmt, end = replace(stmt, body=body), top if isinstance(stmt, For) else None
        out.append(stmt)
        return end

    def _assignment(self, stmt: Assign, state: _State) -> list[Stmt]:
        target, forms = stmt.target, self._forms(stmt.value, state)
        self._added.append((target, self._addend(stmt, state)))
        double = Assign(target, forms.double, stmt.at)
        if not forms.fit:
            state.pop(target, None)
            return [double]
        state[target], twin = forms.known, _twin(target)
        if target.name not in walk.variables(forms.single):
            return [double, Assign(twin, forms.single, stmt.at)]
        # Each form may read the old value of the other.
        held = _twin(twin)
        return [Assign(held, forms.single, stmt.at), double, Assign(twin, held, stmt.at)]

    def _addend(self, stmt: Assign, state: _State) -> Multiples | None:
        target = stmt.target
        if not _adds_to(stmt.value, target) or list(walk.subexpressions([stmt.value])).count(target) > 1:
            return None
        from_zero = state | {target: _Known(Exactness(Fit.EXACT, exactness.ZERO))}
        return self._forms(stmt.value, from_zero).known.exactness.multiples

    def _loop(self, loop: For | Loop, entry: _State) -> tuple[Body, _State]:
        """The body, and what holds at the top of every trip."""
        changing, first = set(walk.assigned(loop.body)), len(self._added)
        trips = self._trips.get(loop.counter) if isinstance(loop, For) else None
        top, rounds = entry, 0
        while True:
            if self._walked > _PATIENCE:
                top = {var: known for var, known in top.items() if var not in changing}
            del self._added[first:]
            body, end = self.nested(loop.body, top)
            added = [(var, trips and each and each.repeated(trips.high)) for var, each in self._added[first:]]
            self._added[first:] = added
            needed = top if end is None else _at_next_top(entry, top, end, added)
            if needed == top:
                return body, top
            if (rounds := rounds + 1) > _ROUNDS_BEFORE_WIDENING:
                needed = {
                    var: known
                    if known == top[var]
                    else _Known(Exactness(known.exactness.fit), _WORTH_CONVERTING)
                    for var, known in needed.items()
                }
            top = needed

    def _rewritten(self, expr: Expr, state: _State) -> Expr:
        """An expression of any type, with the same value."""
        if expr.type == F64:
            return self._forms(expr, state).double
        if not isinstance(expr, Op):
            return expr
        if not all(arg.type == F64 for arg in expr.args):
            return _with_args(expr, [self._rewritten(arg, state) for arg in expr.args])
        args = [self._forms(arg, state) for arg in expr.args]
        return _with_args(expr, _single_operands(expr, args) or [arg.double for arg in args])

    def _forms(self, expr: Expr, state: _State) -> _Forms:
        if isinstance(expr, Const):
            return _Forms(expr, build.cast(expr, F32), _Known(exactness.of_constants([expr.value])))
        if isinstance(expr, Var) and expr in self._rounded_by_host:
            return _Forms(expr, self._rounded_by_host[expr], _Known(Exactness(Fit.ROUNDED)))
        if isinstance(expr, Var):
            forms = _Forms(expr, _twin(expr), state.get(expr, _Known(UNKNOWN)))
        else:
            assert isinstance(expr, Op)
            forms = self._conversion(expr, state) if expr.name == "cast" else self._operation(expr, state)
        is_cheaper = forms.fit == Fit.EXACT and forms.known.work >= _WORTH_CONVERTING
        return forms._replace(double=build.cast(forms.single, F64)) if is_cheaper else forms

    def _conversion(self, cast: Op, state: _State) -> _Forms:
        (given,) = cast.args
        values = self._converted.get(given, type_range(given.type))
        known = Exactness(Fit.EXACT) if given.type == F32 else exactness.of_integer(values)
        source = self._rewritten(given, state)
        return _Forms(_with_args(cast, [source]), build.cast(source, F32), _Known(known))

    def _operation(self, op: Op, state: _State) -> _Forms:
        condition = [self._rewritten(op.args[0], state)] if op.name == "select" else []
        operands = op.args[len(condition) :]
        if any(arg.type != F64 for arg in operands):
            double = _with_args(op, [self._rewritten(arg, state) for arg in op.args])
            return _Forms(double, double, _Known(UNKNOWN))
        args = [self._forms(arg, state) for arg in operands]
        double = _with_args(op, [*condition, *(arg.double for arg in args)])
        known = exactness.of_operation(op.name, [arg.known.exactness for arg in args])
        if not known.fit:
            return _Forms(double, double, _Known(UNKNOWN))
        singles = [*condition, *(arg.single for arg in args)]
        if op.name == "div" and known.multiples and isinstance(divisor := singles[1], Const):
            single = build.op("mul", singles[0], build.const(1 / divisor.value, F32))
        elif op.name in ("div", "sqrt") and not self._exact_division:
            return _Forms(double, double, _Known(UNKNOWN))
        else:
            single = build.op(op.name, *singles)
        work = min(1 + sum(arg.known.work for arg in args), _WORTH_CONVERTING)
        return _Forms(double, single, _Known(known, work))


def _single_operands(op: Op, args: list[_Forms]) -> list[Expr] | None:
    """For an operation from float64 to another type: float32 operands that give the same result."""
    if op.name not in _COMPARISONS:
        least = Fit.ROUNDED if _is_rounding(op) or op.name == "isnan" else Fit.HALVES
        serves = op.name in ("cast", "isnan", "isinf", "isfinite") and args[0].fit >= least
        return [args[0].single] if serves else None
    a, b = args
    if exactness.compare_alike(a.known.exactness, b.known.exactness):
        return [a.single, b.single]
    # No float32 lies between 0.3 and the next one above it, so `x < 0.3` is `x <` that one.
    upwards = op.name in ("lt", "ge")
    if op.name not in ("eq", "ne") and a.fit == Fit.EXACT and (bound := _directed(b.double, upwards)):
        return [a.single, bound]
    if op.name not in ("eq", "ne") and b.fit == Fit.EXACT and (bound := _directed(a.double, not upwards)):
        return [bound, b.single]
    return None


def _directed(bound: Expr, upwards: bool) -> Expr | None:
    if not (isinstance(bound, Const) and exactness.SMALLEST <= abs(bound.value) <= exactness.LARGEST):
        return None
    return build.op("convert_float_rtp" if upwards else "convert_float_rtn", bound, type=F32)


def _at_next_top(
    entry: _State, top: _State, end: _State, added: list[tuple[Var, Multiples | None]]
) -> _State:
    """`top`, widened to hold after a trip too. A sum stays within its first value and all that is added to it."""
    addends: dict[Var, list[Multiples | None]] = {}
    for var, each in added:
        addends.setdefault(var, []).append(each)
    needed = {}
    for var, known in top.items():
        after = end.get(var, _Known(UNKNOWN))
        terms = [entry[var].exactness.multiples, *addends.get(var, ())]
        if len(terms) > 1 and None not in terms and after.exactness.fit == Fit.EXACT:
            total = reduce(Multiples.plus, filter(None, terms))
            after = _Known(exactness.exact_if_short(total, Fit.NONE), _WORTH_CONVERTING)
        if after.exactness.fit:
            needed[var] = known.join(after)
    return needed


def _join(paths: list[_State | None]) -> _State | None:
    states = [state for state in paths if state is not None]
    if not states:
        return None
    common = [var for var in states[0] if all(var in state for state in states)]
    return {var: reduce(_Known.join, (state[var] for state in states)) for var in common}


def _adds_to(expr: Expr, var: Var) -> bool:
    if isinstance(expr, Op) and expr.name in ("add", "sub"):
        return any(_adds_to(arg, var) for arg in expr.args[: 2 if expr.name == "add" else 1])
    return expr == var


def _is_rounding(op: Op) -> bool:
    return op.name == "cast" and (op.args[0].type, op.type) == (F64, F32)


def _with_args(op: Op, args: list[Expr]) -> Expr:
    is_same = all(new is old for new, old in zip(args, op.args, strict=True))
    return op if is_same else build.op(op.name, *args, type=op.type)


def _twin(var: Var) -> Var:
    return Var(f"{var.name} (float32)", F32)


@lru_cache(maxsize=64)
def _rounded_table(table: Array) -> tuple[Array, _Known]:
    values = np.frombuffer(table.values, F64)
    with np.errstate(over="ignore"):
        rounded = replace(
            table, name=f"{table.name} (float32)", type=F32, values=values.astype(F32).tobytes()
        )
    return rounded, _Known(exactness.of_constants(values.tolist()))
