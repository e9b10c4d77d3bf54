"""Evaluating an expression abstractly, and rewriting it by what that proves."""

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from anysize.compiler.analysis.algebra import Algebra, unknown
from anysize.compiler.analysis.facts import Facts, sum_range
from anysize.compiler.analysis.findings import Notes, Setting
from anysize.compiler.analysis.narrow import cheapest
from anysize.compiler.analysis.ranges import INF, Range, type_range
from anysize.compiler.analysis.terms import LOCAL_BIT, Atom, Term, constant
from anysize.compiler.ir import build
from anysize.compiler.ir.call import Box
from anysize.compiler.ir.nodes import Const, Expr, Extent, Grid, Op, Program, Var
from anysize.compiler.ir.types import BOOL, F32, F64, I32, I64, Type, is_integer
from anysize.errors import Location

_DIVISIONS = ("floordiv", "mod", "div", "rem")
_FLOAT32_INTEGERS = Range(-(2**24), 2**24)
# Constants up to this size may be written into the code: they come from the kernel, not from a size.
_SMALL = 8
# A literal divisor below this picks a channel or a phase rather than a row.
_LEAST_LITERAL_WIDTH = 16


class Value(NamedTuple):
    term: Term
    range: Range
    expr: Expr


class Evaluator:
    def __init__(self, program: Program, setting: Setting, box: Box, notes: Notes) -> None:
        self.algebra = Algebra(program.fastmath)
        self._program, self._setting, self._notes = program, setting, notes
        coordinates = [(axis, Range(low, high - 1)) for axis, (low, high) in enumerate(box)]
        coordinates += [(LOCAL_BIT + axis, Range(0, n - 1)) for axis, n in enumerate(setting.group or ())]
        self.items = tuple(Atom("item", bounds, sources=1 << bit, pure=True) for bit, bounds in coordinates)
        self._axis_of = {atom: axis for axis, atom in enumerate(self.items[: len(box)])}

    def parameters(self) -> dict[str, Term]:
        known = self._setting.scalars
        return {
            var.name: _literal(known[var.name])
            if var.name in known
            else unknown(type_range(var.type), var.type, pure=True)
            for var in (*self._program.scalars, *(var for var, _ in self._program.derived))
        }

    def value(self, expr: Expr, variables: dict[str, Term], facts: Facts, at: Location) -> Value:
        match expr:
            case Op():
                args = [self.value(arg, variables, facts, at) for arg in expr.args]
                return self._operation(expr, args, facts, at)
            case Var():
                if expr.name not in variables:
                    variables[expr.name] = unknown(type_range(expr.type), expr.type)
                term = variables[expr.name]
            case Const():
                term = _literal(expr.value)
            case Grid():
                term = self._grid(expr)
            case Extent():
                term = constant(self._setting.shapes[expr.array.name][expr.axis])
            case _:
                assert_never(expr)
        return Value(term, facts.range(term).meet(type_range(expr.type)), expr)

    def _grid(self, query: Grid) -> Term:
        axis, group = query.axis, self._setting.group
        if query.what == "shape":
            return constant(self._setting.grid[axis])
        if group is None:
            return self.items[axis].term
        outer, inner = self.items[axis].term, self.items[len(group) + axis].term
        return {
            "index": inner.plus(outer, group[axis]),
            "group_index": outer,
            "local_index": inner,
            "group_shape": constant(group[axis]),
        }[query.what]

    def _operation(self, op: Op, args: Sequence[Value], facts: Facts, at: Location) -> Value:
        operand = op.args[0].type
        term = self.algebra.apply(op.name, op.type, operand, [arg.term for arg in args], facts)
        values = unwrapped = facts.range(term)
        if is_integer(op.type):
            if not values.within(type_range(op.type)):
                undefined = not self._program.isolated and op.type in (I32, I64) and op.name != "bitcast"
                term = self.algebra.wrap(term, op.type, facts, at if undefined else None)
                values = facts.range(term).meet(type_range(op.type))
            term = self.algebra.bounded(term, values)
        if is_integer(operand):
            self._take_notes(op, args, facts, at)
        expr = self._proven_form(op, args, term) or cheapest(
            op.name, op.type, [arg.expr for arg in args], [arg.range for arg in args], unwrapped
        )
        if is_integer(operand) and isinstance(expr, Op) and (expr.name, expr.type) == ("cast", F64):
            self._notes.converted.append((expr.args[0], args[0].range))
        return Value(term, values, expr)

    def _proven_form(self, op: Op, args: Sequence[Value], term: Term) -> Expr | None:
        """A simpler expression with the value `term`."""
        # Folding `w < h` or `min(w, h)` would save nothing, and would cost a new program for each outcome.
        uniform = not any(arg.term.parts for arg in args)
        if op.type == BOOL:
            return None if term.parts or uniform else Const(bool(term.const), BOOL)
        if not is_integer(op.type):
            return None
        if op.name in ("from_end", "reflect", "mirror") or (op.name in ("min", "max", "abs") and not uniform):
            candidates = args if op.name in ("min", "max") else args[:1]
            return next((arg.expr for arg in candidates if arg.term == term), None)
        if op.name in _DIVISIONS and not uniform and not args[1].term.parts and args[1].term.const > 0:
            return self._without_division(op, args[0], args[1], term)
        return None

    def _without_division(self, op: Op, dividend: Value, divisor: Value, term: Term) -> Expr | None:
        taken = dividend.term.minus(term)
        periods = None if op.name in ("floordiv", "div") or taken.parts else taken.const // divisor.term.const
        if periods not in (-1, 0, 1):
            return self._as_coordinate(term, op.type)
        if not periods:
            return dividend.expr
        result = dividend.range.plus(Range(-taken.const, -taken.const))
        name = "sub" if periods == 1 else "add"
        return cheapest(name, op.type, [dividend.expr, divisor.expr], [dividend.range, divisor.range], result)

    def _as_coordinate(self, term: Term, type: Type) -> Expr | None:
        """`(y * w + x) // w` is `y`."""
        atom = term.shifted(-term.const).atom
        if atom not in self._axis_of or abs(term.const) > _SMALL or self._setting.group:
            return None
        bounds, offset = atom.bounds, Range(term.const, term.const)
        operands = Grid("index", self._axis_of[atom]), build.const(int(term.const))
        return build.cast(cheapest("add", I64, operands, [bounds, offset], bounds.plus(offset)), type)

    def _take_notes(self, op: Op, args: Sequence[Value], facts: Facts, at: Location) -> None:
        a, b = args[0].term, args[-1].term
        if not (a.sources or b.sources):
            return
        match op.name:
            case "le" | "gt" | "min" | "max":
                self._note_interior(a.minus(b), facts)
            case "lt" | "ge":
                self._note_interior(a.minus(b).shifted(1), facts)
            case "eq" | "ne":
                self._note_interior(a.minus(b), facts)
                self._note_interior(a.minus(b).shifted(1), facts)
            case "abs":
                self._note_interior(a.shifted(1), facts)
            case "from_end" | "reflect" | "mirror":
                self._note_interior(a.shifted(1), facts)
                self._note_interior(a.minus(b).shifted(1), facts)
            case "floordiv" | "mod" | "div" | "rem" if not b.parts and b.const > 0:
                self._note_width(a, b.const, isinstance(op.args[1], Const))
                self._note_one_period(args[0], b.const, facts)
            case "cast" if op.type == F32 and not args[0].range.within(_FLOAT32_INTEGERS):
                if self._program.floats == F32 and any(atom.op == "item" for atom, _ in a.parts):
                    self._notes.lossy.append(at)

    def _note_one_period(self, dividend: Value, size: int, facts: Facts) -> None:
        low, high, _ = dividend.range
        if high - low < 2 * size:
            start = (low + high) // 2 // size * size
            self._note_interior(dividend.term.shifted(1 - start), facts)
            self._note_interior(dividend.term.shifted(1 - start - size), facts)

    def _note_interior(self, term: Term, facts: Facts) -> None:
        """Note the part of an axis, around the grid's middle, in which `term <= 0` has one answer."""
        along = [part for part in term.parts if part[0] in self._axis_of]
        if not along:
            return
        atom, weight = max(along, key=lambda p: abs(p[1]) * (p[0].bounds.high - p[0].bounds.low))
        rest = sum_range(term.plus(atom.term, -weight), facts.of_atom)
        axis = self._axis_of[atom]
        length = self._setting.units[axis]
        for side in (Range(-INF, -rest.high), Range(1 - rest.low, INF)):
            kept = side.divided(weight).meet(atom.bounds)
            lost = (kept.low - atom.bounds.low) + (atom.bounds.high - kept.high)
            # Giving up much of the grid would leave that part without every other simplification too.
            if kept.low <= length // 2 <= kept.high and 0 < lost <= max(_SMALL, length // 3):
                self._notes.interior_ranges.append((axis, kept))

    def _note_width(self, dividend: Term, size: int, literal: bool) -> None:
        if len(self.items) > 1 or (literal and size < _LEAST_LITERAL_WIDTH) or dividend.const % size:
            return
        atom = Term(tuple(part for part in dividend.parts if part[1] % size), 0).atom
        if atom and atom.op in ("floordiv", "mod") and not atom.args[1].parts:
            size *= atom.args[1].const if atom.op == "floordiv" else 1
            atom = atom.args[0].atom
        if atom is self.items[0]:
            self._notes.widths.append(size)


def _literal(value: bool | int | float) -> Term:
    return constant(int(value) if isinstance(value, bool) else value)
