"""The cost model: what a body would cost in lockstep, and what the C compiler would make of it alone."""

from collections.abc import Mapping
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from anysize.compiler.codegen.addressing import AddressMap, position
from anysize.compiler.codegen.expressions import Library
from anysize.compiler.codegen.simd.affine import affine_accesses
from anysize.compiler.codegen.simd.expressions import divides, is_native
from anysize.compiler.codegen.simd.loops import counted_form
from anysize.compiler.codegen.simd.memory import MOST_SHUFFLED_STEP
from anysize.compiler.codegen.simd.runs import Runs
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import walk
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import (
    Access,
    Body,
    Check,
    Const,
    Expr,
    For,
    If,
    Load,
    Loop,
    Op,
    Stmt,
    Store,
    Update,
)
from anysize.compiler.ir.types import is_integer


class Cost(NamedTuple):
    """For one item, in scalar operations."""

    alone: float
    together: float


_IN_VECTOR = 0.2
_OPERATION, _GATHER, _SCATTER = Cost(1, _IN_VECTOR), Cost(1, 3.5), Cost(1, 5)
_UPDATE, _SUM, _CALL = Cost(3, 4), Cost(4, 0.5), Cost(60, 64)
_IN_RUN = Cost(1, 0.5)
_DIVISION, _SCALAR_DIVISION = Cost(9, 7), Cost(5, 9)
_BRANCH = Cost(5, 0.5)  # on an item's own data, which a CPU often guesses wrongly
_WAIT = 12  # for a float that the trip before is still adding up, and again for each division
_USUAL_TRIPS = 16
_SEARCH_TRIPS = 2  # of a counted loop that all the lanes may leave together
_UNEVEN = 1.6  # the trips of the slowest lane, over the mean


def is_atomic(stmt: Stmt) -> bool:
    return isinstance(stmt, Update) and stmt.atomic


def _constant_trips(loop: For | Loop) -> int:
    """0 unless its bounds are constants."""
    bounds = [int(bound.value) for bound in walk.operands(loop) if isinstance(bound, Const)]
    return max((bounds[1] - bounds[0]) // bounds[2], 0) if len(bounds) == 3 and bounds[2] else 0


def _is_slow(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.type.kind == "f" and expr.name in ("div", "sqrt")


def _are_neighbours(one: Mapping[Expr | None, int], other: Mapping[Expr | None, int]) -> bool:
    return one != other and {**one, None: 0} == {**other, None: 0}


class CostModel:
    def __init__(
        self, body: Body, lanes: Uniformity, maps: Mapping[str, AddressMap], library: Library
    ) -> None:
        self.body, self.lanes, self.maps, self.library = body, lanes, maps, library

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.body, self.lanes, self.maps)

    def step(self, stmt: Access) -> int | None:
        """From the element of one lane to that of the next."""
        step = self.lanes.step(position(stmt, self.maps))
        return step if not self.lanes.interleaves(stmt.array) else 1 if step == 0 else None

    def is_plain(self) -> bool:
        """Whether the C compiler vectorises a loop around the body by itself."""
        operations = (expr for expr in walk.expressions(self.body) if isinstance(expr, Op))
        return (
            not any(isinstance(s, For | Loop | Check) or is_atomic(s) for s in walk.statements(self.body))
            and all(self.is_near(stmt) and not self._is_sum(stmt) for stmt in walk.accesses(self.body))
            and not any(self._needs_our_vectors(op) for op in operations)
            and not self._makes_switch()
        )

    def is_uneven(self, stmt: Stmt) -> bool:
        """Whether it is a loop that some lanes leave before others."""
        return isinstance(stmt, For | Loop) and bool(self.lanes.escapes(stmt) & self.lanes.divergent)

    def mostly_gathers(self, loop: For | Loop) -> bool:
        """Whether most of a trip goes to elements that lie far apart."""
        far = (stmt for stmt in walk.accesses(loop.body) if not (self.is_near(stmt) or stmt in self.runs.of))
        return 2 * sum(self._of_access(stmt).together for stmt in far) > self.cost(loop.body).together

    def cost(self, body: Body) -> Cost:
        costs = [cost for stmt in body for cost in self._costs(stmt)]
        return Cost(sum(cost.alone for cost in costs), sum(cost.together for cost in costs))

    def _needs_our_vectors(self, op: Op) -> bool:
        by_variable = divides(op, self.library) and not isinstance(op.args[-1], Const)
        return bool(self.library.expansion(op) or by_variable) and self.lanes.varies(op)

    def _makes_switch(self) -> bool:
        """LLVM joins branches on one integer's several values into a switch, and then cannot vectorise it."""
        conditions = [stmt.condition for stmt in walk.statements(self.body) if isinstance(stmt, If)]
        tests = {
            test
            for test in walk.subexpressions(conditions)
            if isinstance(test, Op) and test.name in ("eq", "ne") and is_integer(test.args[0].type)
            if any(isinstance(arg, Const) for arg in test.args) and self.lanes.varies(test)
        }
        return len(tests) > 1

    def is_near(self, stmt: Access) -> bool:
        step = self.step(stmt)
        return step is not None and abs(step) <= MOST_SHUFFLED_STEP

    def _is_sum(self, stmt: Access) -> bool:
        """Whether all the lanes update one element."""
        return isinstance(stmt, Update) and self.step(stmt) == 0

    def _costs(self, stmt: Stmt) -> list[Cost]:
        costs = [self._of_operation(e) for e in walk.subexpressions(walk.operands(stmt)) if isinstance(e, Op)]
        if isinstance(stmt, Load | Store | Update):
            costs.append(self._of_access(stmt))
        elif isinstance(stmt, If) and self.lanes.varies(stmt.condition) and not self.lanes.escapes(stmt):
            costs.append(_BRANCH)
        elif isinstance(stmt, For | Loop):
            alone, together = self.cost(stmt.body)
            if self._carries_floats(stmt):
                alone = max(alone, _WAIT * (1 + sum(map(_is_slow, walk.expressions(stmt.body)))))
            elif self._vectorises_alone(stmt):
                alone *= _IN_VECTOR
            together *= _UNEVEN if self.is_uneven(stmt) else 1
            is_search = isinstance(stmt, For) and self.lanes.escapes(stmt) and not self.is_uneven(stmt)
            trips = _SEARCH_TRIPS if is_search else _constant_trips(stmt) or _USUAL_TRIPS
            return [*costs, Cost(trips * alone, trips * together)]
        return costs + [self.cost(body) for body in walk.bodies(stmt)]

    def _carries_floats(self, loop: For | Loop) -> bool:
        """Whether a trip needs a float from the one before, in a variable or in the element beside its own."""
        if any(var.type.kind == "f" for var in self.lanes.carried(loop)):
            return True
        if (trips := self._along_counter(loop)) is None:
            return False
        accesses = affine_accesses(trips.body, trips.lanes, is_narrow=False).values()
        places = [(each, linear_form(position(each, self.maps))) for each in accesses]
        return any(
            store.array.type.kind == "f" and _are_neighbours(written, read)
            for (store, written), (load, read) in permutations(places, 2)
            if isinstance(store, Store) and isinstance(load, Load) and store.array == load.array
        )

    def _vectorises_alone(self, loop: For | Loop) -> bool:
        """Along its own counter. The compiler may reorder a sum of integers, but not one of floats.

        A loop that suits lockstep as well is not counted, if it may take too few trips for a vector.
        """
        may_be_short = _constant_trips(loop) < _USUAL_TRIPS
        if may_be_short and not self.is_uneven(loop) and all(map(self.is_near, walk.accesses(loop.body))):
            return False
        if (trips := self._along_counter(loop)) is None:
            return False
        carried = trips.lanes.exposed.intersection(walk.assigned(trips.body))
        return not any(var.type.kind == "f" for var in carried) and trips.is_plain()

    def _along_counter(self, loop: For | Loop) -> "CostModel | None":
        """With a lane for each trip, if it is an innermost loop that runs to the end of its count."""
        counted = counted_form(loop)
        if counted is None or any(isinstance(s, For | Loop) for s in walk.statements(counted[1])):
            return None
        counter, body = counted
        if any(self.lanes.escapes(stmt) for stmt in body):
            return None
        return CostModel(body, Uniformity(body, counter), self.maps, self.library)

    def _of_operation(self, op: Op) -> Cost:
        is_whole = is_integer(op.args[0].type)
        if is_whole and (op.name == "cast" or self.lanes.step(op) is not None):  # it is part of an address
            return Cost(0, 0)
        if expansion := self.library.expansion(op):
            return Cost(len(expansion.steps), len(expansion.steps) * _IN_VECTOR)
        if is_native(op) or not self.lanes.varies(op) or (is_whole and isinstance(op.args[-1], Const)):
            return _OPERATION
        if divides(op, self.library):
            return _DIVISION
        return _SCALAR_DIVISION if is_whole else _CALL

    def _of_access(self, stmt: Access) -> Cost:
        step = self.step(stmt)
        if stmt in self.runs.of:
            return _IN_RUN
        if self._is_sum(stmt):
            return _SUM
        if is_atomic(stmt) or (isinstance(stmt, Update) and step is None):
            return _UPDATE
        if isinstance(stmt, Load):
            return Cost(1, _IN_VECTOR * abs(step or 0)) if self.is_near(stmt) else _GATHER
        return _OPERATION if step == 1 else _SCATTER
