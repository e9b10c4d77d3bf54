"""Choosing how a CPU's strip is vectorised: in lockstep, or by the C compiler, with a word from us if it needs one."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from anysize.analysis.findings import Findings
from anysize.codegen.addressing import AddressMap, position
from anysize.codegen.functions.recipes import Recipe
from anysize.codegen.lanes.branches import with_merged_stores
from anysize.codegen.lanes.expressions import is_native
from anysize.codegen.lanes.loops import with_shared_loops
from anysize.codegen.lanes.memory import MOST_SHUFFLED_STEP, STREAMED_ALIGNMENT
from anysize.codegen.lanes.statements import Lockstep
from anysize.codegen.lanes.uniformity import Uniformity
from anysize.codegen.loops import Bodies
from anysize.codegen.symbols import fixed_shape
from anysize.ir import walk
from anysize.ir.nodes import (
    Access,
    Body,
    Check,
    Const,
    Fence,
    For,
    Load,
    Loop,
    Op,
    Print,
    Stmt,
    Store,
    Update,
)
from anysize.ir.textures import sampled_arrays
from anysize.ir.types import F64

# An ordinary store first reads its cache line, so a filter moves three arrays' worth of bytes where a copy moves
# two. But an output smaller than this may still be in the cache when it is next read.
LEAST_STREAMED_BYTES = 24 * 2**20
_MOST_STREAMS = 6  # a core has few buffers in which to gather lines
# Lanes multiply private arrays, which must stay in the cache: the most bytes of them for each width.
_WIDTHS = ((1024, 32), (4096, 16), (128 * 1024, 8))

# Costs for one item, in scalar operations.
_IN_VECTOR, _GATHERED, _IN_TURN, _CALL = 0.2, 2.0, 3.0, 40.0
_USUAL_TRIPS = 16
_UNEVEN = 1.6  # the trips of the slowest lane, over the mean
_LEAST_GAIN = 1.15

Recipes = Callable[[Op], Recipe | None]


def vectorised(
    bodies: Bodies, interior: Findings, maps: Mapping[str, AddressMap], axis: int, recipes: Recipes
) -> Bodies:
    shared = (
        with_shared_loops(with_merged_stores(interior.body), axis)
        if _may_run_together(interior.body, maps)
        else None
    )
    if shared is None:
        return bodies
    body, uniformity = shared
    survey = _Survey(body, uniformity, maps, recipes)
    lockstep = survey.lockstep()
    if not survey.is_plain():
        return replace(bodies, lockstep=lockstep if survey.lockstep_pays() else None)
    if lockstep and lockstep.streamed and all(survey.step(stmt) in (0, 1) for stmt in walk.accesses(body)):
        return replace(bodies, lockstep=lockstep)
    return replace(bodies, assert_independence=_looks_dependent(body))


def _may_run_together(body: Body, maps: Mapping[str, AddressMap]) -> bool:
    """An item that spins on an atomic may be waiting for its neighbour."""
    spins = any(
        _is_atomic(inner)
        for s in walk.statements(body)
        if isinstance(s, Loop)
        for inner in walk.accesses(s.body)
    )
    return (
        not spins
        and not sampled_arrays(body)
        and not any(isinstance(stmt, Print | Fence) for stmt in walk.statements(body))
        and all(where.segments == 1 and not where.wide for where in maps.values())
    )


def _is_atomic(stmt: Stmt) -> bool:
    return isinstance(stmt, Update) and stmt.atomic


def _looks_dependent(body: Body) -> bool:
    """Whether a written array is accessed more than once, which makes LLVM test each pair for overlap, or give up."""
    counts = Counter(stmt.array for stmt in walk.accesses(body))
    return all(array.space != "private" for array in counts) and any(
        counts[stmt.array] > 1 for stmt in walk.accesses(body) if not isinstance(stmt, Load)
    )


class _Survey:
    def __init__(
        self, body: Body, uniformity: Uniformity, maps: Mapping[str, AddressMap], recipes: Recipes
    ) -> None:
        self._body, self._lanes, self._maps, self._recipes = body, uniformity, maps, recipes
        self._loops = [stmt for stmt in walk.statements(body) if isinstance(stmt, For | Loop)]

    def step(self, stmt: Access) -> int | None:
        step = self._lanes.step(position(stmt, self._maps))
        return step if stmt.array.space != "private" else 1 if step == 0 else None

    def is_plain(self) -> bool:
        """Whether the C compiler will vectorise the strip by itself."""
        operations = (expr for expr in walk.expressions(self._body) if isinstance(expr, Op))
        return (
            not self._loops
            and not any(isinstance(stmt, Check) or _is_atomic(stmt) for stmt in walk.statements(self._body))
            and all(self._is_near(stmt) for stmt in walk.accesses(self._body))
            and not any(self._recipes(op) and self._lanes.varies(op) for op in operations)
        )

    def _is_near(self, stmt: Access) -> bool:
        step = self.step(stmt)
        return step is not None and abs(step) <= MOST_SHUFFLED_STEP

    def lockstep_pays(self) -> bool:
        alone, together = self._costs(self._body)
        return alone > _LEAST_GAIN * together

    def lockstep(self) -> Lockstep | None:
        accesses = list(walk.accesses(self._body))
        private = {stmt.array for stmt in accesses if stmt.array.space == "private"}
        nbytes = sum(math.prod(fixed_shape(array)) * array.type.itemsize for array in private)
        room = next((width for most, width in _WIDTHS if nbytes <= most), None)
        if room is None:
            return None
        width = min(self._best_width(), room)
        read = {stmt.array for stmt in accesses if not isinstance(stmt, Store)}
        repeatable = all(isinstance(s, Load) or s.array in private or s.array not in read for s in accesses)
        streamed = tuple(
            stmt
            for stmt in _outside_loops(self._body)
            if isinstance(stmt, Store) and stmt.array.space == "global" and stmt.array not in read
            if stmt not in self._lanes.masked and self.step(stmt) == 1
            if width * stmt.array.type.itemsize >= STREAMED_ALIGNMENT
        )
        return Lockstep(
            self._body, self._lanes, width, repeatable, streamed * (len(streamed) <= _MOST_STREAMS)
        )

    def _best_width(self) -> int:
        """Four vectors hide the latency of a chain of arithmetic. Two do where memory is the limit, and where a
        loop carries so many sums that more would not stay in registers."""
        is_double = any(e.type == F64 and self._lanes.varies(e) for e in walk.expressions(self._body))
        even = [loop for loop in self._loops if not self._is_uneven(loop)]
        is_crowded = any(len(self._lanes.carried(loop)) > 2 for loop in even)
        return (16 if is_crowded or self.is_plain() else 32) // (2 if is_double else 1)

    def _is_uneven(self, stmt: Stmt) -> bool:
        """Whether it is a loop that some lanes leave before others."""
        return isinstance(stmt, For | Loop) and bool(self._lanes.escapes(stmt) & self._lanes.tangled)

    def _costs(self, body: Body) -> tuple[float, float]:
        """Of an item by itself, and of an item in lockstep."""
        alone = together = 0.0
        for stmt in body:
            costs = [
                self._operation_costs(e)
                for e in walk.subexpressions(walk.operands(stmt))
                if isinstance(e, Op)
            ]
            costs.append(self._access_costs(stmt) if isinstance(stmt, Load | Store | Update) else (0.5, 0.1))
            trips, waste = _trips(stmt), _UNEVEN if self._is_uneven(stmt) else 1
            costs += [(trips * a, trips * waste * b) for a, b in map(self._costs, walk.bodies(stmt))]
            alone, together = alone + sum(a for a, _ in costs), together + sum(b for _, b in costs)
        return alone, together

    def _operation_costs(self, op: Op) -> tuple[float, float]:
        if op.name == "cast" and op.type.kind in "iu" and op.args[0].type.kind in "iu":
            return 0, 0
        recipe = self._recipes(op)
        if recipe or is_native(op) or isinstance(op.args[-1], Const):
            size = len(recipe.steps) if recipe else 1
            return size, size * _IN_VECTOR
        cost = _CALL if op.type.kind == "f" else _IN_TURN
        return cost, cost + _IN_TURN if self._lanes.varies(op) else cost * _IN_VECTOR

    def _access_costs(self, stmt: Access) -> tuple[float, float]:
        step = self.step(stmt)
        if _is_atomic(stmt):
            return _IN_TURN, 2 * _IN_TURN
        if isinstance(stmt, Load):
            return 1, _IN_VECTOR * abs(step or 0) if self._is_near(stmt) else _GATHERED
        return 1, _IN_VECTOR if step == 1 else _IN_TURN


def _trips(stmt: Stmt) -> int:
    return _USUAL_TRIPS if isinstance(stmt, For | Loop) else 1


def _outside_loops(body: Body) -> list[Stmt]:
    inside = {
        s
        for loop in walk.statements(body)
        if isinstance(loop, For | Loop)
        for s in walk.statements(loop.body)
    }
    return [stmt for stmt in walk.statements(body) if stmt not in inside]
