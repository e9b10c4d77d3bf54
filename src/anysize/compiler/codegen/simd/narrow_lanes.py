"""Narrow lanes: integer arithmetic in 8 or 16 bits, where ranges prove it equal.

A register holds four times as many bytes as ints. The ranges follow from the types of what is loaded, so they hold
for every launch. A GPU has no narrower arithmetic than 32 bits, and does not take this pass.
"""

import itertools
from dataclasses import replace
from functools import reduce

from anysize.compiler.analysis.ranges import NOTHING, TRUTH, Range, exactly, operation_range, type_range
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.liveness import Liveness
from anysize.compiler.ir.nodes import Assign, Body, Const, Expr, Load, Op, Stmt, Store, Update, Var
from anysize.compiler.ir.types import BOOL, I8, I16, I64, U8, U16, Type, is_integer

# The low bits of these depend on the low bits of their operands alone.
_MODULAR = {"add", "sub", "mul", "neg", "not", "and", "or", "xor", "select"}
# These give the same value at any width that holds their operands and result.
_WIDTH_FREE = {"abs", "min", "max", "eq", "ne", "lt", "le", "gt", "ge"}
# So do these, for a positive constant as the second operand, and shifts by counts that are below the width.
_BY_CONSTANT, _SHIFTS = {"div", "rem", "floordiv", "mod"}, {"shl", "shr"}
# A variable whose range still grows after this many rounds is carried round a loop, and may hold anything.
_ROUNDS = 2


def with_narrow_lanes(body: Body) -> Body:
    """The same body if it touches no array of narrow elements. Its live ranges should be split."""
    if not any(stmt.array.type.itemsize < 4 for stmt in walk.accesses(body)):
        return body
    return walk.rewrite(body, _Narrower(body).statement)


def _smallest(values: Range, type: Type) -> Type:
    """`type`, unless a narrower one holds the values."""
    narrower = (each for each in (U8, I8, U16, I16) if each.itemsize < type.itemsize)
    return next((each for each in narrower if values.within(type_range(each))), type)


class _Narrower:
    def __init__(self, body: Body) -> None:
        assignments = [stmt for stmt in walk.statements(body) if isinstance(stmt, Assign)]
        others = {walk.target(stmt) for stmt in walk.statements(body) if not isinstance(stmt, Assign)}
        unknown = others | Liveness(body).at_start
        # Addresses are 32 bits wide, and how they step from lane to lane would be lost in a narrower type.
        indices = [expr for stmt in walk.accesses(body) for expr in stmt.index]
        placing = walk.sources(body, walk.variables(*indices), walk.arithmetic_inputs)
        self._held: dict[Expr, Range] = {
            stmt.target: NOTHING
            for stmt in assignments
            if is_integer(stmt.target.type) and stmt.target not in unknown and stmt.target.name not in placing
        }
        self._find_ranges([stmt for stmt in assignments if stmt.target in self._held])

    def _find_ranges(self, assignments: list[Assign]) -> None:
        for turn in itertools.count():
            before = dict(self._held)
            for stmt in assignments:
                var, values = stmt.target, self._range(stmt.value)
                if not values.within(self._held[var]):
                    self._held[var] = self._held[var].hull(values) if turn < _ROUNDS else type_range(var.type)
            if self._held == before:
                return

    def _range(self, expr: Expr) -> Range:
        whole = type_range(expr.type)
        if isinstance(expr, Const):
            return exactly(int(expr.value))
        if not isinstance(expr, Op):
            return self._held.get(expr, whole)
        if expr.type == BOOL or any(arg.type.kind == "f" for arg in expr.args):
            return TRUTH if expr.type == BOOL else whole
        values = _unwrapped_range(expr, [self._range(arg) for arg in expr.args])
        return values if values.within(whole) else whole

    def statement(self, stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Assign) and (var := self._narrowed(stmt.target)) != stmt.target:
            return [Assign(var, self._in(var.type, stmt.value), stmt.at)]
        if isinstance(stmt, Store | Update):
            return [replace(stmt, value=self._rewritten(stmt.value))]
        return [stmt if isinstance(stmt, Load) else walk.with_operands(stmt, self._rewritten)]

    def _narrowed(self, var: Var) -> Var:
        return Var(var.name, _smallest(self._held[var], var.type)) if var in self._held else var

    def _rewritten(self, expr: Expr) -> Expr:
        return self._in(expr.type, expr)

    def _in(self, type: Type, expr: Expr) -> Expr:
        """The expression, cast to a type."""
        if not isinstance(expr, Op):
            return build.cast(self._narrowed(expr) if isinstance(expr, Var) else expr, type)
        name, operand = expr.name.removesuffix("_exact"), expr.args[-1].type
        if name == "cast" and is_integer(expr.type) and is_integer(operand):
            # Unless the wanted bits are those of an extension, two casts are one.
            if type.itemsize <= expr.type.itemsize:
                return self._in(type, expr.args[0])
        elif is_integer(operand) and (small := self._enough(expr, type)).itemsize < 4:
            args = (self._rewritten(arg) if arg.type == BOOL else self._in(small, arg) for arg in expr.args)
            return build.cast(build.op(name, *args), type)
        return build.cast(build.op(expr.name, *map(self._rewritten, expr.args), type=expr.type), type)

    def _enough(self, op: Op, wanted: Type) -> Type:
        """The narrowest type in which the operation gives the bits that the `wanted` one keeps."""
        name, last = op.name.removesuffix("_exact"), op.args[-1]
        if name in _MODULAR:
            own = _smallest(self._range(op), op.type)
            return wanted if wanted.itemsize <= own.itemsize else own
        if name in _WIDTH_FREE | _SHIFTS or (
            name in _BY_CONSTANT and isinstance(last, Const) and last.value > 0
        ):
            ranges = [self._range(each) for each in (op, *op.args)]
            if name in _SHIFTS:
                ranges.append(
                    exactly(1 << (min(ranges[-1].high, 64) if 0 <= ranges[-1].low <= ranges[-1].high else 64))
                )
            return _smallest(reduce(Range.hull, ranges), last.type)
        return I64


def _unwrapped_range(op: Op, args: list[Range]) -> Range:
    name = op.name.removesuffix("_exact")
    if any(arg.empty for arg in args):
        return NOTHING
    if name in _SHIFTS and not args[1].within(Range(0, 8 * op.type.itemsize - 1)):
        return type_range(op.type)
    match name:
        case "cast":
            return args[0]
        case "select":
            return args[1].hull(args[2])
        case "add":
            return args[0].plus(args[1])
        case "sub":
            return args[0].plus(args[1].times(-1))
        case "neg":
            return args[0].times(-1)
        case "from_end" | "reflect" | "mirror":
            return type_range(op.type)
    return operation_range(name, op.type, args)


def widest_lane(body: Body, lanes: Uniformity) -> int:
    """The bytes of the widest value that differs between lanes. Truth values and addresses take no registers."""
    values = [*walk.expressions(body), *walk.assigned(body)]
    sizes = (
        each.type.itemsize
        for each in values
        if each.type != BOOL and not _is_extension(each) and lanes.step(each) is None
    )
    return max(sizes, default=1)


def _is_extension(expr: Expr) -> bool:
    """It costs nothing by itself: what uses the wider value is counted."""
    return isinstance(expr, Op) and expr.name == "cast" and is_integer(expr.type)
