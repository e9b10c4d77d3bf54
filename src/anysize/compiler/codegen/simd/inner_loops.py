"""Inner loops in lockstep: the trips of a work item's own loop become the lanes, where they are independent.

LLVM vectorises only innermost loops, tests private arrays for overlap at run time, and leaves up to a block of
trips to scalar code. Here a loop may hold further loops, and its last block overlaps the one before.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

from anysize.compiler.codegen.addressing import AddressMap, position
from anysize.compiler.codegen.expressions import C_TYPES, Library
from anysize.compiler.codegen.simd.affine import affine_accesses, resolver, with_plain_indices
from anysize.compiler.codegen.simd.cost_model import CostModel, is_atomic
from anysize.compiler.codegen.simd.live_ranges import split_live_ranges
from anysize.compiler.codegen.simd.narrow_lanes import widest_lane, with_narrow_lanes
from anysize.compiler.codegen.simd.statements import BlockWriter, Lockstep
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.codegen.statements import Context, Writer, braced
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.liveness import Liveness, zeroed
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Block,
    Body,
    Check,
    Const,
    Exit,
    Expr,
    For,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.simplify import constant_trips, drop_dead_code
from anysize.compiler.ir.types import I64
from anysize.plan.schedule import Schedule
from anysize.sizes import CACHE_LINE

_LEAST_GAIN = 1.2
# Loops too short for the widest block take blocks of this width, and shorter ones run a trip at a time.
_SHORT_WIDTH = 16
_LEAST_WIDTH = 8
# A body with more operations than this has enough to do at once, and no registers to spare.
_CROWDED = 48
_MOST_STREAMS = 8


@dataclass(frozen=True, slots=True)
class InnerLoop:
    loop: For
    schedule: Schedule
    blocks: tuple[Lockstep, ...]  # the widest first
    streams: tuple[Access, ...]  # those that go along a row of an argument

    def __call__(self, context: Context) -> list[str]:
        loop, emit = self.loop, context.emit
        counter, type = emit(loop.counter), C_TYPES[loop.counter.type]
        lines = [
            f"const {type} trips_start = {emit(loop.start)}, trips_end = {emit(loop.stop)};",
            f"{type} trip = trips_start;",
        ]
        for block in self.blocks:
            width, code = block.width, _TripWriter(block, context, self.schedule).run()
            code = [*self._prefetches(block, context), *code]
            last = f"trips_end - {width}"
            following = f"trip < {last} ? trip : {last}" if block.repeatable else "trip"
            is_left = "trip < trips_end" if block.repeatable else f"trip <= {last}"
            each = braced(f"for (; {is_left}; trip += {width})", [f"{counter} = {following};", *code])
            if block.non_temporal:
                code = [f"{counter} = {following};", f"int advance = {width};", *code]
                each = braced(
                    f"for (const {type} from = trip, to = trips_end; {is_left};)",
                    [*code, f"trip = {counter} + advance;"],
                )
            lines += braced(f"if ((long)trips_end - trip >= {width})", ["#pragma nounroll", *each])
        rest = [f"{counter} = trip;", *Writer(context, unroll=False).body(loop.body)]
        hint = "#pragma clang loop unroll(disable) vectorize(disable)"
        return braced("", [*lines, hint, *braced("for (; trip < trips_end; trip++)", rest)])

    def _prefetches(self, block: Lockstep, context: Context) -> list[str]:
        """A CPU's own prefetcher starts anew in each row. The next is taken to lie as far on as this one did."""
        lines = []
        for stmt in self.streams if block is self.blocks[0] else ():
            start, stride = map(context.emit, _stride_variables(self, stmt))
            at, name = context.emit(position(stmt, context.maps)), context.maps[stmt.array.name].name
            lines.append(f"if (trip == trips_start) {{ {stride} = {at} - {start}; {start} = {at}; }}")
            lines += [
                f"__builtin_prefetch((const void *)(size_t)({name} + {at} + {stride} + {lane}));"
                for lane in range(0, block.width, CACHE_LINE // stmt.array.type.itemsize)
            ]
        return lines


def with_inner_loops(
    body: Body, schedule: Schedule, maps: Mapping[str, AddressMap], library: Library
) -> tuple[Body, dict[Stmt, InnerLoop]]:
    """The body, and those of its loops that run in lockstep."""
    if not any(map(_is_candidate, walk.statements(body))):
        return body, {}
    live = Liveness(body)

    # Once one loop is ours, so are those that LLVM could take, for the sake of their prefetches and stores.
    counts = Counter(stmt.array for stmt in walk.accesses(body))
    once = {array for array, n in counts.items() if n == 1 and schedule.kind == "strips"}

    def within(body: Body) -> Iterator[InnerLoop]:
        for stmt in body:
            found = None
            if isinstance(stmt, For) and (_is_candidate(stmt) or (once and _is_simple(stmt))):
                is_private = live.at_tops[stmt].isdisjoint(walk.assigned(stmt.body))
                found = _in_lockstep(stmt, schedule, maps, library, once) if is_private else None
            yield from [found] if found else (each for inner in walk.bodies(stmt) for each in within(inner))

    loops: dict[Stmt, InnerLoop] = {each.loop: each for each in within(body)}
    strides = [
        var for each in loops.values() for stmt in each.streams for var in _stride_variables(each, stmt)
    ]
    return (*zeroed(strides, body[0].at), *body), loops


def _stride_variables(inner: InnerLoop, stmt: Access) -> tuple[Var, Var]:
    """Where the access was when the loop last began, and how far that was from the time before."""
    name = f"{inner.loop.counter.name} (stream {inner.streams.index(stmt)})"
    return Var(f"{name} start", I64), Var(f"{name} stride", I64)


def _is_candidate(loop: Stmt) -> bool:
    """A loop that stores, and with which LLVM would have trouble."""
    if not (isinstance(loop, For) and _is_simple(loop)):
        return False
    has_private = any(stmt.array.space == "private" for stmt in walk.accesses(loop.body))
    return has_private or any(isinstance(stmt, For) for stmt in walk.statements(loop.body))


def _is_simple(loop: Stmt) -> bool:
    if not (isinstance(loop, For) and loop.direction > 0 and loop.step == build.const(1, loop.counter.type)):
        return False
    inside, accesses = list(walk.statements(loop.body)), list(walk.accesses(loop.body))
    labels = {stmt.label for stmt in inside if isinstance(stmt, Block)}
    return (
        all(isinstance(stmt, Assign | Access | Check | If | For | Block | Exit) for stmt in inside)
        and all(stmt.label in labels for stmt in inside if isinstance(stmt, Exit))
        and not any(is_atomic(stmt) or stmt.array.space == "local" or stmt.array.texture for stmt in accesses)
        and not all(isinstance(stmt, Load) for stmt in accesses)
        # A loop that only fills an array is left to LLVM, unless it has as much to work out as a random draw.
        and (any(isinstance(stmt, Load) for stmt in accesses) or len(inside) > _CROWDED // 2)
    )


def _in_lockstep(
    loop: For, schedule: Schedule, maps: Mapping[str, AddressMap], library: Library, once: Set[Array]
) -> InnerLoop | None:
    """The whole body has only one access to each of the arrays `once`."""
    body = split_live_ranges(loop.body)
    lanes = Uniformity(body, loop.counter)
    inner = [stmt for stmt in walk.statements(body) if isinstance(stmt, For)]
    # A check that some trips fail could be reported before another that an earlier trip fails.
    checks: list[Stmt] = [stmt for stmt in walk.statements(body) if isinstance(stmt, Check)]
    body = with_plain_indices(body, lanes)
    if any(lanes.varies(*walk.operands(each)) for each in (*inner, *checks)):
        return None
    if not (lanes.masked.isdisjoint(checks) and _are_independent(body, lanes)):
        return None
    body = with_narrow_lanes(drop_dead_code(walk.rewrite(body, lambda stmt: [_along_pixels(stmt, maps)])))
    lanes = Uniformity(body, loop.counter)
    model, affine = CostModel(body, lanes, maps, library), affine_accesses(body, lanes, is_narrow=False)
    cost, accesses = model.cost(body), list(walk.accesses(body))
    if cost.alone < _LEAST_GAIN * cost.together:
        return None
    if not all(_is_addressable(model.step(stmt), stmt in affine, stmt, maps) for stmt in accesses):
        return None
    read = {stmt.array for stmt in accesses if not isinstance(stmt, Store)}
    repeatable = not any(stmt.array in read for stmt in accesses if not isinstance(stmt, Load))
    width = _best_width(model, has_loops=bool(inner))
    if (trips := len(constant_trips(loop) or ())) >= _LEAST_WIDTH:  # no wider block would ever run
        width = min(width, 1 << trips.bit_length() - 1)
    widths = (width, _SHORT_WIDTH) if width > 2 * _SHORT_WIDTH else (width,)
    non_temporal = tuple(
        stmt
        for stmt in body
        if isinstance(stmt, Store) and stmt.array in once and stmt.array.space == "global" and repeatable
        if model.step(stmt) == 1 and width * stmt.array.type.itemsize >= CACHE_LINE
    )
    blocks = tuple(Lockstep(body, lanes, each, repeatable, non_temporal * (each == width)) for each in widths)
    along = (s for s in accesses if s in affine and s.array.space == "global" and model.step(s) == 1)
    rows = (affine[stmt] for stmt in along if stmt not in non_temporal)
    return InnerLoop(loop, schedule, blocks, tuple(filter(_is_safe_early, rows))[:_MOST_STREAMS])


def _is_safe_early(stmt: Access) -> bool:
    """Whether its place can be worked out before the branches that it lies in."""
    operations = (expr for expr in walk.subexpressions(stmt.index) if isinstance(expr, Op))
    return not any(op.name in ("div_exact", "rem_exact") for op in operations)


def _are_independent(body: Body, lanes: Uniformity) -> bool:
    """Whether each trip keeps to a column of its own, in every array that is written."""
    written = {stmt.array for stmt in walk.accesses(body) if not isinstance(stmt, Load)}
    assigned, columns = set(walk.assigned(body)), set()
    for stmt in (each for each in walk.accesses(body) if each.array in written):
        moving = {axis: expr for axis, expr in enumerate(stmt.index) if lanes.varies(expr)}
        pixels = _pixels(stmt.index)
        if not assigned.isdisjoint(walk.subexpressions(moving.values())):
            return False
        is_row = pixels and not lanes.varies(_without(stmt.index[pixels.axis], pixels.quotient))
        if not any(map(lanes.step, [pixels.place] if pixels and is_row else moving.values())):
            return False
        columns.add((stmt.array, *moving.items()))
    return len(columns) == len(written)


class _Pixels(NamedTuple):
    """In the index `[..., left + place // channels, place % channels]`, with the axes in any order."""

    axis: int
    channel_axis: int
    place: Expr
    channels: int
    quotient: Expr


def _pixels(index: tuple[Expr, ...]) -> _Pixels | None:
    forms = list(enumerate(map(linear_form, index)))
    for (axis, outer), (channel_axis, inner) in permutations(forms, 2):
        match list(inner.items()):
            case [(Op("rem_exact", (place, Const(value=channels) as divisor)), 1)]:
                quotient = build.op("div_exact", place, divisor)
                if outer.get(quotient) == 1 and _counts(index[axis], place) == _counts(quotient, place):
                    return _Pixels(axis, channel_axis, place, int(channels), quotient)
    return None


def _counts(expr: Expr, part: Expr) -> int:
    return sum(each == part for each in walk.subexpressions([expr]))


def _along_pixels(stmt: Stmt, maps: Mapping[str, AddressMap]) -> Stmt:
    """Where pixels lie side by side, a channel past the last is one of a later pixel, and no division is needed."""
    if not (isinstance(stmt, Access) and stmt.array.space == "global" and (found := _pixels(stmt.index))):
        return stmt
    where, axes = maps[stmt.array.name], (found.axis, found.channel_axis)
    if [(where.strides[axis], where.pieces[axis]) for axis in axes] != [(found.channels, 1), (1, 1)]:
        return stmt
    index = list(stmt.index)
    index[found.axis] = _without(index[found.axis], found.quotient)
    index[found.channel_axis] = build.cast(found.place, I64)
    return replace(stmt, index=tuple(index))


def _without(expr: Expr, part: Expr) -> Expr:
    if expr == part:
        return build.const(0, expr.type)
    if not isinstance(expr, Op):
        return expr
    return build.op(expr.name, *(_without(arg, part) for arg in expr.args), type=expr.type)


def _is_addressable(step: int | None, is_affine: bool, stmt: Access, maps: Mapping[str, AddressMap]) -> bool:
    """The positions of lanes are 32 bits wide, and lie in one buffer. Only that of a whole vector can be wider."""
    if isinstance(stmt, Update) and not step:
        return False
    if stmt.array.space != "global":
        return True
    where = maps[stmt.array.name]
    return where.segments == 1 and (not where.wide or (is_affine and step in (0, 1)))


def _best_width(model: CostModel, has_loops: bool) -> int:
    """Four vectors hide the latency of what a loop adds up, and share the cost of its addresses."""
    operations = sum(
        isinstance(expr, Op) and model.lanes.step(expr) is None for expr in walk.expressions(model.body)
    )
    vectors = 4 if has_loops else 1 if operations > _CROWDED else 2
    width = vectors * model.library.vector_bytes // widest_lane(model.body, model.lanes)
    return min(max(width, _LEAST_WIDTH), model.library.most_lanes)


class _TripWriter(BlockWriter):
    """The lanes belong to one work item, and so share its private arrays and the variables around the loop."""

    def run(self) -> list[str]:
        counter, vectors = self._lanes.index, self._vectors
        self._resolved = resolver(self._lockstep.body, self._lanes, keeps_scalars=True)
        numbered = f"{vectors.splat(self._emit(counter), counter.type)} + {vectors.numbers(counter.type)}"
        return [
            *self._declarations(walk.assigned(self._lockstep.body)),
            f"const {vectors.type(counter.type)} {self._vector_name(counter)} = {numbered};",
            *self.body(self._lockstep.body),
        ]

    def _block_start(self) -> str:
        return self._emit(self._lanes.index)

    def _next_end(self, stmt: Access) -> list[str]:
        """The next item's row is taken to follow this one, so the line that they share is fetched already."""
        return []

    def _first_position(self, stmt: Access) -> str:
        """Where the first lane runs, its position cannot have wrapped, and LLVM can step a pointer to it."""
        if stmt in self._lanes.masked or (index := self._resolved(stmt.index)) is None:
            return super()._first_position(stmt)
        return self._emit(position(replace(stmt, index=tuple(index)), self._context.maps))
