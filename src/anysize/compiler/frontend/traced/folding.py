"""A reduction inside one work item, in the order of `reduction_order`."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from anysize.compiler.frontend.traced.formula import Fold
from anysize.compiler.frontend.traced.values import Real, Trace, where
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Assign, Const, Expr
from anysize.compiler.ir.types import BOOL
from anysize.reduction_order import STEP, neutral

Term = Callable[[Expr], Real]
Loop = Callable[[Expr, Expr, Callable[[Expr], object]], None]

_ZERO = build.const(0)


def folded(fold: Fold, dtype: np.dtype, length: Expr, term: Term, trace: Trace, loop: Loop) -> Real:
    block = partial(_block, fold.ufunc, dtype, trace, loop)
    if fold.width:
        columns, rows = trace.private_array(dtype, fold.width), _quotient(length, fold.width)

        def column(x: Expr) -> None:
            trace.store(columns, (x,), block(rows, lambda row: term(_at(row, fold.width, x))), dtype)

        loop(_ZERO, build.const(fold.width), column)
        total = block(build.const(fold.width), lambda x: trace.load(columns, (x,), dtype))  # type: ignore[arg-type, return-value]
        done = _at(rows, fold.width, _ZERO)
        rest = block(build.op("sub", length, done), lambda k: term(build.op("add", done, k)))
        total = _combined(fold.ufunc, total, rest)
    else:
        total = block(length, term)
    return total + 0.0 if fold.ufunc is np.add and dtype.kind == "f" else total  # a sum is never -0.0


def _block(ufunc: np.ufunc, dtype: np.dtype, trace: Trace, loop: Loop, length: Expr, term: Term) -> Real:
    combine, steps = partial(_combined, ufunc), _quotient(length, STEP)

    def tree(step: Expr) -> Real:
        values = [term(_at(step, STEP, build.const(k))) for k in range(STEP)]
        while half := len(values) // 2:
            values = [combine(values[k], values[k + half]) for k in range(half)]
        return values[0]

    if isinstance(length, Const):
        whole, rest = divmod(int(length.value), STEP)
        singles = [term(build.const(whole * STEP + k)) for k in range(rest)]
        return reduce(combine, [*(tree(build.const(step)) for step in range(whole)), *singles])
    total = trace.variable(dtype)

    def take(value: Real) -> None:
        result = combine(Real(trace, total), value)
        trace.body.append(Assign(total, result.expr, trace.at))

    trace.body.append(Assign(total, build.const(neutral(ufunc, dtype).item(), dtype), trace.at))
    loop(_ZERO, steps, lambda step: take(tree(step)))
    loop(_at(steps, STEP, _ZERO), length, lambda k: take(term(k)))
    return Real(trace, total)


def _combined(ufunc: np.ufunc, a: Real, b: Real) -> Real:
    if a.type == BOOL:
        return a | b if ufunc in (np.add, np.maximum) else a & b
    if ufunc in (np.add, np.multiply):
        return a + b if ufunc is np.add else a * b
    wins = b < a if ufunc is np.minimum else a < b
    return where(wins | (b != b) if a.type.kind == "f" else wins, b, a)  # type: ignore[no-any-return]


def _quotient(length: Expr, divisor: int) -> Expr:
    return build.op("floordiv", length, build.const(divisor))


def _at(row: Expr, width: int, column: Expr) -> Expr:
    return build.op("add", build.op("mul", row, build.const(width)), column)
