"""The loops that a group can take together, a chunk of trips at a time, and how their accesses move."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from anysize.compiler.codegen.addressing import position
from anysize.compiler.codegen.cooperative.queries import mentions, plain_variables, replacing
from anysize.compiler.codegen.cooperative.spans import Target, below, copy_of, minus, number, plus
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.linear import expanded_form, factors_of
from anysize.compiler.ir.nodes import Access, Body, Const, Expr, For, Grid, If, Loop, Stmt, Var
from anysize.compiler.ir.types import I32

LEAST_TRIPS = 16
# An access that moves by up to so many elements stays within the sectors that its neighbours fetch.
NEAR = 8
FAR = 2**31


@dataclass(frozen=True, slots=True)
class Chunks:
    """A loop's trips, numbered from 0, in chunks of `length`."""

    loop: For
    length: int

    @property
    def first(self) -> Var:
        """The number of the chunk's first trip."""
        return copy_of(self.loop.counter, "(chunk)")

    @property
    def place(self) -> Var:
        """That of a trip within its chunk."""
        return copy_of(self.loop.counter, "(place)")

    @property
    def count(self) -> Expr:
        """It is not positive if the loop has no trips."""
        loop = self.loop
        assert isinstance(loop.step, Const)
        step = abs(int(loop.step.value))
        distance = minus(loop.stop, loop.start) if loop.direction > 0 else minus(loop.start, loop.stop)
        return build.op("floordiv", plus(distance, step - 1), number(step))

    def counter(self, trip: Expr) -> Expr:
        """It may wrap for a trip past the last."""
        return build.op("add", self.loop.start, build.op("mul", trip, self.loop.step))

    def each(self, body: Body, count: Expr | None = None) -> For:
        return For(self.first, number(0), count or self.count, number(self.length), body, self.loop.at, 1)

    def in_order(self, body: Body) -> Stmt:
        """The chunk's trips, one by one. A whole chunk has a constant count, so that the driver can unroll it."""
        left, at = minus(self.count, self.first), self.loop.at
        is_only_chunk = isinstance(self.count, Const) and self.count.value == self.length
        trip = self.place if is_only_chunk else plus(self.first, self.place)
        body = walk.replace_leaves(body, replacing({self.loop.counter: self.counter(trip)}))
        short, whole = (
            For(self.place, number(0), n, number(1), body, at, 1) for n in (left, number(self.length))
        )
        return whole if is_only_chunk else If(below(left, self.length), (short,), (whole,), at)


def own_leaves(body: Body, target: Target) -> set[Expr]:
    """What may differ between the items of a group, outside the loops in which they differ."""
    return {*plain_variables(body), *(Grid("index", axis) for axis in target.order)}


def is_ragged(loop: For) -> bool:
    """Whether its bounds follow the item's index, as over a triangle."""
    return any(isinstance(e, Grid) and e.what == "index" for e in walk.subexpressions(walk.operands(loop)))


def long_loops(body: Body, own: Set[Expr], target: Target) -> Iterator[For]:
    """The innermost long ones that no item leaves early, and whose bounds no data decides.

    Any loop around one of them is the same for all items.
    """
    variables = {leaf for leaf in own if isinstance(leaf, Var)}
    for stmt in body:
        if not isinstance(stmt, For | Loop):
            for part in walk.bodies(stmt):
                yield from long_loops(part, own, target)
        elif isinstance(stmt, For) and not (
            mentions(walk.operands(stmt), variables) or walk.may_jump_out(stmt.body)
        ):
            inner = [] if is_ragged(stmt) else list(long_loops(stmt.body, own, target))
            yield from inner or [stmt] * is_long(stmt, target)


def is_long(loop: For, target: Target) -> bool:
    is_plain = loop.direction != 0 and loop.counter.type == I32 and isinstance(loop.step, Const)
    return is_plain and trips_of(loop, target) >= LEAST_TRIPS


def trips_of(loop: For, target: Target) -> int:
    return dict(target.sizes.trips).get(loop.counter.name, 0)


def step(access: Access, leaf: Expr, target: Target) -> int:
    """By how many elements the access moves when `leaf` grows by one: FAR if that is not a constant."""
    form = expanded_form(position(access, target.maps))
    if weight := form.get(frozenset({(leaf, 1)})):
        return abs(weight)
    return FAR if mentions(tuple(factors_of(form)), {leaf}) else 0
