"""The programs of a formula: one that stores its elements, and a kernel's with the formula in an array's place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from anysize.compiler.frontend.traced.elements import Elements, Index
from anysize.compiler.frontend.traced.formula import Formula, Parameters
from anysize.compiler.frontend.traced.values import HALF, Real, Trace, cast, stored_type
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Assign, Expr, Extent, Grid, If, Load, Program, Stmt, Var
from anysize.compiler.ir.types import I64
from anysize.errors import Location

# For each axis, how many elements lie before a box and after it.
Margins = tuple[tuple[int, int], ...]

_NOWHERE = Location("<expression>", 1)


@lru_cache(maxsize=1024)
def storing_program(
    formula: Formula, dtype: np.dtype, rank: int, by_rows: bool = False, margins: Margins = ()
) -> Program:
    """It casts each element to `dtype`, and stores it in its last array.

    Its grid is that array's shape, without the last axis if it goes `by_rows`. With `margins`, the formula gives only
    the elements within them, and the others are copied from the array before the last.
    """
    parameters, trace = Parameters(formula, ""), Trace(_NOWHERE)
    target = Array("result", stored_type(dtype), rank + (dtype.kind == "c"))
    old = replace(target, name="old result")
    grid: Index = tuple(Grid("index", axis) for axis in range(rank - by_rows))
    elements = Elements(formula, parameters, trace)

    def store(index: Index) -> None:
        inner = tuple(
            build.op("sub", k, build.const(low)) for k, (low, _) in zip(index, margins, strict=False)
        )
        value = elements.at(inner or index)
        is_rounded_by_store = dtype == HALF and formula[-1][1].kind == "f"
        trace.store(target, index, value if is_rounded_by_store else cast(value, dtype), dtype)

    if by_rows:
        elements.loop(build.const(0), Extent(target, rank - 1), lambda k: store((*grid, k)))
    else:
        store(grid)
    if margins:
        within, trace.body = tuple(trace.body), []
        bits = target.type if dtype == HALF else dtype
        trace.store(target, grid, trace.load(old, grid, bits), bits)
        trace.body = [If(_is_within(target, margins), within, tuple(trace.body), _NOWHERE)]
    arrays = (*parameters.arrays, *[old] * bool(margins), target)
    return Program("expression", len(grid), arrays, tuple(parameters.scalars), tuple(trace.body), _NOWHERE)


def _is_within(array: Array, margins: Margins) -> Expr:
    tests = []
    for axis, (low, high) in enumerate(margins):
        index, end = Grid("index", axis), build.op("sub", Extent(array, axis), build.const(high))
        tests += [build.op("ge", index, build.const(low))] * bool(low) + [build.op("lt", index, end)] * bool(
            high
        )
    return build.all_of(*tests)


@lru_cache(maxsize=1024)
def inlined_program(program: Program, position: int, formula: Formula) -> Program:
    """It computes the elements of one array where it loaded them.

    The formula's arrays follow the others. After the program's scalars come the array's shape, then the formula's.
    """
    array = program.arrays[position]
    parameters = Parameters(formula, f"{array.name}: ")
    shape = [Var(f"{array.name}: length {axis}", I64) for axis in range(array.rank)]
    trace = Trace(program.at, f"{array.name}: ")

    def computed(stmt: Stmt) -> Sequence[Stmt]:
        if not (isinstance(stmt, Load) and stmt.array == array):
            return [stmt]
        trace.at, trace.body = stmt.at, []
        value = Elements(formula, parameters, trace).at(tuple(map(trace.hold, stmt.index)))
        assert isinstance(value, Real)
        return [*trace.body, Assign(stmt.target, value.expr, stmt.at)]

    def length(leaf: Expr) -> Expr:
        return shape[leaf.axis] if isinstance(leaf, Extent) and leaf.array == array else leaf

    return replace(
        program,
        arrays=(*program.arrays[:position], *program.arrays[position + 1 :], *parameters.arrays),
        scalars=(*program.scalars, *shape, *parameters.scalars),
        derived=tuple((var, walk.substitute(expr, length)) for var, expr in program.derived),
        body=walk.replace_leaves(walk.rewrite(program.body, computed), length),
    )
