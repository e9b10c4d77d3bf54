"""Weighted sums of neighbouring bytes, as dot products of the words that a patch loads.

A stencil on uint8 is bound by a GPU's integer units, most of whose work is to take words apart and add the bytes.
NVIDIA's have one instruction that multiplies four bytes by four weights and adds them up.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial, reduce

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.vector_accesses import Run, place_in_row
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import Assign, Block, Body, Expr, If, Load, Op, Stmt, Var
from anysize.compiler.ir.types import I32, U8, U32

_LEAST_TERMS, _TERMS_PER_WORD = 5, 2
_MOST_NODES = 1024


def word_of(first: Load) -> Var:
    """The variable for the word of a run that begins with this byte."""
    return Var(f"{first.target.name} (word)", U32)


def with_byte_sums(
    body: Body, loads: Sequence[Load], runs: Sequence[Run], axis: int, maps: Mapping[str, AddressMap]
) -> Body:
    """The body starts with `loads`."""
    whole = [run for run in runs if run[0].array.type == U8 and len(run) >= 4 and isinstance(run[0], Load)]
    words = [
        [each for each in run[k : k + 4] if isinstance(each, Load)]
        for run in whole
        for k in range(0, len(run), 4)
    ]
    if not words:
        return body
    arrays = {run[0].array for run in whole}
    places = {
        load: found for load in loads if load.array in arrays and (found := place_in_row(load, axis, maps))
    }
    sums = _Sums(places, [word[0] for word in words])
    packed = (Assign(word_of(word[0]), _packed([each.target for each in word]), word[0].at) for word in words)
    return *body[: len(loads)], *packed, *sums.body(body[len(loads) :])


def _packed(parts: Sequence[Expr | None]) -> Expr:
    shifted = (
        build.op("shl", build.cast(part, U32), build.const(8 * k, U32))
        for k, part in enumerate(parts)
        if part
    )
    zero: Expr = build.const(0, U32)
    return reduce(partial(build.op, "or"), shifted, zero)


class _Sums:
    def __init__(self, places: Mapping[Load, tuple[Hashable, int]], firsts: Sequence[Load]) -> None:
        self._places: dict[Expr, tuple[Hashable, int]] = {
            load.target: place for load, place in places.items()
        }
        self._bytes = {place: var for var, place in self._places.items()}
        self._words = {places[load]: word_of(load) for load in firsts}
        self._values: dict[Expr, Expr] = {}  # of the variables that depend on those bytes alone

    def body(self, body: Body) -> Body:
        return tuple([self._statement(stmt) for stmt in body])

    def _statement(self, stmt: Stmt) -> Stmt:
        value = self._resolved(stmt.value) if isinstance(stmt, Assign) else None
        changed = walk.with_bodies(stmt, self.body) if isinstance(stmt, Block) else stmt
        if isinstance(stmt, Assign | If):  # the accesses of runs must stay the very same
            changed = walk.with_operands(changed, self._with_dots)
        for var in walk.assigned((stmt,)):
            self._values.pop(var, None)
        if value and isinstance(stmt, Assign):
            self._values[stmt.target] = value
        return changed

    def _resolved(self, expr: Expr) -> Expr | None:
        value = walk.substitute(expr, lambda leaf: self._values.get(leaf, leaf))
        nodes = list(walk.subexpressions([value]))
        is_free = all(node in self._places for node in nodes if isinstance(node, Var))
        return value if is_free and len(nodes) <= _MOST_NODES else None

    def _with_dots(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op):
            return expr
        if expr.type in (I32, U32) and (value := self._resolved(expr)) and (dots := self._dots(value)):
            return build.cast(dots, expr.type)
        return Op(expr.name, tuple(map(self._with_dots, expr.args)), expr.type)

    def _dots(self, expr: Expr) -> Expr | None:
        form = linear_form(expr)
        total: Expr = build.const(form.pop(None, 0), U32)
        rows: dict[Hashable, dict[int, int]] = {}
        for part, weight in form.items():
            is_byte = isinstance(part, Op) and part.name == "cast" and part.args[0] in self._places
            if not (isinstance(part, Op) and is_byte and part.type.kind in "iu" and part.type.itemsize >= 4):
                return None
            row, place = self._places[part.args[0]]
            rows.setdefault(row, {})[place] = rows.get(row, {}).get(place, 0) + weight
        count = 0
        for row, weights in rows.items():
            if not all(-128 <= weight < 128 for weight in weights.values()):
                return None
            while weights:
                start = min(weights) // 2 * 2  # so that neighbours use the same few words
                factors = sum((weights.pop(start + k, 0) & 255) << 8 * k for k in range(4))
                total, count = (
                    build.op("dot4", self._word(row, start), build.const(factors, U32), total),
                    count + 1,
                )
        return total if len(form) >= max(_LEAST_TERMS, _TERMS_PER_WORD * count) else None

    def _word(self, row: Hashable, start: int) -> Expr:
        """Four bytes from an even place. Those that nothing loads are zero."""
        if start % 4:
            low, high, half = self._word(row, start - 2), self._word(row, start + 2), build.const(16, U32)
            return build.op("or", build.op("shr", low, half), build.op("shl", high, half))
        return self._words.get((row, start)) or _packed([self._bytes.get((row, start + k)) for k in range(4)])
