"""What the cooperative schedules share: the sizes that steer them, and the arithmetic that finds a group's span."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import TILE_SCALAR, Array, Assign, Body, Expr, Grid, Var
from anysize.compiler.ir.types import I32, I64, U32, Type
from anysize.errors import Location
from anysize.plan.schedule import THREADS

THREAD = build.cast(Grid("local_index", 0), I32)


@dataclass(frozen=True, slots=True)
class Sizes:
    """Those of a launch, rounded up to powers of two, so that most new sizes find their source ready."""

    grid: Shape
    items: int
    trips: tuple[tuple[str, int], ...]  # by the counter, the most of each loop whose count is known
    elements: tuple[tuple[str, int], ...]  # of each array that is updated atomically
    present: tuple[str, ...]  # the arrays of which every tile has a buffer, and only one
    counts_fit: bool  # whether it is certain to make fewer than 2**32 atomic updates


@dataclass(frozen=True, slots=True)
class Target:
    """The launch for which a body is rewritten."""

    sizes: Sizes
    order: Shape  # the grid's axes, slowest first
    maps: Mapping[str, AddressMap]
    local_bytes: int
    at: Location
    has_interior: bool = False

    @property
    def long_axes(self) -> Shape:
        return tuple(axis for axis in self.order if self.sizes.grid[axis] > 1) or self.order[-1:]

    def span_of(self, items: int, longest_first: bool = False) -> Shape:
        """A box of so many indices, a power of two, which is as long as it can be along the fastest axes."""
        span = [1] * len(self.order)
        for axis in reversed(
            sorted(self.order, key=self.sizes.grid.__getitem__) if longest_first else self.order
        ):
            span[axis] = min(items // math.prod(span), self.sizes.grid[axis])
        span[self.long_axes[-1]] *= items // math.prod(span)
        return tuple(span)


@dataclass(frozen=True, slots=True)
class Cooperative:
    body: Body  # of a thread, in a flat range of groups of `THREADS`
    span: Shape
    repeats: bool = False  # whether a group takes `STRIP` spans in turn, rather than one


def tile_variable(name: str) -> Var:
    return Var(f"{TILE_SCALAR} {name}", I64)


def tile_number(name: str) -> Expr:
    return build.cast(tile_variable(name), I32)


STRIP = tile_number("strip")
# From 0. Generated code counts groups from the tile's start along axis 0.
GROUP = build.op("sub", build.cast(Grid("group_index", 0), I32), tile_number("low0"))


def number(value: Expr | int) -> Expr:
    return build.const(value, I32) if isinstance(value, int) else value


def plus(*terms: Expr | int) -> Expr:
    return reduce(partial(build.op, "add_exact"), map(number, terms))


def minus(a: Expr | int, b: Expr | int) -> Expr:
    return build.op("sub_exact", number(a), number(b))


def times(a: Expr | int, b: Expr | int) -> Expr:
    return build.op("mul_exact", number(a), number(b))


def least(a: Expr | int, b: Expr | int) -> Expr:
    return build.op("min", number(a), number(b))


def below(a: Expr | int, b: Expr | int) -> Expr:
    return build.op("lt", number(a), number(b))


def divided(a: Expr, b: Expr | int) -> tuple[Expr, Expr]:
    """The quotient and the remainder of a number that is not negative. Unsigned, they are cheaper."""
    if b == 1:
        return a, number(0)
    operands = build.cast(a, U32), build.cast(number(b), U32)
    return build.cast(build.op("div_exact", *operands), I32), build.cast(
        build.op("rem_exact", *operands), I32
    )


def digits(flat: Expr, lengths: Sequence[Expr | int], order: Sequence[int]) -> list[Expr]:
    """The index of an element of a box, from its number."""
    index = [number(0)] * len(lengths)
    for axis in reversed(order[1:]):
        flat, index[axis] = divided(flat, lengths[axis])
    index[order[0]] = number(0) if lengths[order[0]] == 1 else flat
    return index


def high(axis: int) -> Expr:
    return tile_number(f"high{axis}")


def span_counts(span: Shape) -> list[Expr]:
    """How many spans cover the tile, along each axis."""
    return [
        divided(plus(minus(high(axis), tile_number(f"low{axis}")), length - 1), length)[0]
        for axis, length in enumerate(span)
    ]


def origin(axis: int) -> Var:
    return Var(f"(span) origin {axis}", I32)


def find_origin(which: Expr, span: Shape, target: Target) -> Body:
    """Assign the first index of the tile's span with this number."""
    places = digits(which, span_counts(span), target.long_axes)
    return tuple(
        Assign(origin(axis), plus(tile_number(f"low{axis}"), times(place, span[axis])), target.at)
        for axis, place in enumerate(places)
    )


def index_in_span(item: Expr, span: Shape, target: Target) -> list[Expr]:
    return [plus(origin(axis), place) for axis, place in enumerate(digits(item, span, target.order))]


def is_in_tile(index: Iterable[Expr]) -> Expr:
    return build.all_of(*(below(place, high(axis)) for axis, place in enumerate(index)))


def is_interior(span: Shape) -> Expr:
    """Whether all of the span at the origin that lies in the tile lies in the interior too."""
    tests = []
    for axis, length in enumerate(span):
        end = least(plus(origin(axis), length), high(axis))
        tests.append(build.op("ge", origin(axis), tile_number(f"inner_low{axis}")))
        tests.append(build.op("le", end, tile_number(f"inner_high{axis}")))
    return build.all_of(*tests)


def at_index(body: Body, index: Sequence[Expr]) -> Body:
    """The body of the item with this index."""

    def leaf(expr: Expr) -> Expr:
        return build.cast(index[expr.axis], I64) if isinstance(expr, Grid) and expr.what == "index" else expr

    return walk.replace_leaves(body, leaf)


def copy_of(var: Var, tag: object) -> Var:
    return Var(f"{var.name} {tag}", var.type)


def local_array(name: str, type: Type, *shape: int) -> Array:
    return Array(f"(group) {name}", type, len(shape), "local", tuple(map(build.const, shape)))


def element(*index: Expr | int) -> tuple[Expr, ...]:
    return tuple(build.cast(number(place), I64) for place in index)


def among_threads(count: int) -> list[Expr]:
    """The numbers below `count`, a power of two, that this thread takes. A few are each taken by several threads."""
    if count < THREADS:
        return [divided(THREAD, count)[1]]
    return [plus(THREAD, first) for first in range(0, count, THREADS)]
