"""The prefix sum of a working array, as calls."""

from collections.abc import Iterator

import numpy as np

from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Array, Assign, Body, Extent, For, Grid, Load, Program, Stmt, Store, Var
from anysize.compiler.ir.types import I64
from anysize.errors import Location
from anysize.indirect.lowering import lowered_call, working_array

# One work item takes this many elements, which even a very small device can hold.
_RUN = 8
_AT = Location("<prefix sums>", 1)
_VALUES, _TOTALS = Array("values", I64, 1), Array("totals", I64, 1)
_PLACE, _VALUE, _SUM = (Var(name, I64) for name in ("place", "value", "sum"))
_ITEM = Grid("index", 0)


def prefix_sums(values: np.ndarray) -> Iterator[Call]:
    """Once the calls have run, each element is the sum of those that were before it."""
    runs = -(-len(values) // _RUN)
    totals = working_array((runs,), I64)

    def call(*body: Stmt) -> Call:
        program = Program("prefix_sums", 1, (), (), body, _AT, isolated=False)
        return lowered_call(program, (runs,), {_VALUES: values, _TOTALS: totals}, {})

    if runs > 1:
        yield call(Assign(_SUM, const(0), _AT), _adding(()), Store(_TOTALS, (_ITEM,), _SUM, _AT))
        yield from prefix_sums(totals)
    yield call(Load(_SUM, _TOTALS, (_ITEM,), _AT), _adding((Store(_VALUES, (_PLACE,), _SUM, _AT),)))


def _adding(before: Body) -> For:
    """The loop over an item's run that adds each value to the sum."""
    start = op("mul", _ITEM, const(_RUN))
    stop = op("min", op("add", start, const(_RUN)), Extent(_VALUES, 0))
    body = Load(_VALUE, _VALUES, (_PLACE,), _AT), *before, Assign(_SUM, op("add", _SUM, _VALUE), _AT)
    return For(_PLACE, start, stop, const(1), body, _AT)
