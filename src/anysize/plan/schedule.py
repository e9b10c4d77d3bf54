"""How work items are laid over a tile, and a legal work-group size for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from anysize.compiler.analysis.findings import Findings, Site
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.flattening import Subscripts
from anysize.plan.patches import Patch
from anysize.plan.problem import shape_of, size_of
from anysize.plan.windows import Layout
from anysize.sizes import CACHE_LINE
from anysize.symbolic.numbers import call

# A last axis this short (the channels of a pixel) is unrolled, and the one before it is vectorised.
MAX_CHANNELS = 4
# In a long launch, so are several last axes that are too short for a vector, up to this many items in all.
_SHORTEST_VECTOR, _MOST_UNROLLED_ITEMS = 8, 25
STACKED_ROWS = 4
LONG_AXIS = 64
# A strip that runs down many rows takes this much of each, so that memory is still read in long stretches.
LEAST_CUT_ROW = 2048
_USUAL_GROUP = 256
THREADS = 256  # in a group of a cooperative schedule
# Where a group takes several spans, each compute unit gets this many groups, unless they would take too many.
_GROUPS_PER_UNIT, MOST_SPANS = 8, 2**16
# A CPU driver hands out groups in batches of up to some hundreds; with this many it can still balance.
_STRIPS_PER_CORE = 1024
# About this many statements make a strip worth its call.
_LEAST_STRIP_WORK = 16384
# Where all items take about as long, fewer strips balance too, and longer ones are quicker.
_EVEN_STRIPS_PER_CORE, _GOOD_STRIP_WORK = 16, 2**21
_LEAST_VECTOR_STRIP = 128
# So many items for each element of a private copy make its merging cheap.
_ITEMS_PER_COPIED = 1024
# Where an access takes a new cache line for each item, strips are short, so that the next rows find those lines.
_CROSSED_STRIP = 64
# A GPU item takes several elements only once every compute unit has this many items to keep it busy.
_ITEMS_PER_UNIT = 8192
_MOST_PER_ITEM = 4


@dataclass(frozen=True, slots=True)
class Schedule:
    """ "strips": a CPU item loops over a stretch of a row, which the compiler vectorises.
    "items": neighbouring GPU items take neighbouring elements, a few each.
    "groups": one item for each index, in the groups that the kernel asked for.
    "serial": a single item takes every index in turn.
    """

    kind: Literal["strips", "items", "groups", "serial"]
    order: Shape  # the axes that OpenCL's range covers, slowest first
    wide: bool  # whether an index needs 64 bits
    channels: tuple[
        tuple[int, int], ...
    ] = ()  # for strips: the axes that are not in `order`, with their lengths
    subscripts: Subscripts | None = None  # for strips, if rows may be joined
    group: Shape = ()  # for groups
    whole_groups: bool = False  # for groups: whether one OpenCL work item runs all of a group's items
    block: int = 1  # for strips: how many items run in lockstep
    stacked: int = 1  # for strips: how many rows run at a time
    runs_down: bool = (
        False  # for strips: whether they should be short and take many rows, which share their reads
    )
    is_long: bool = False  # for strips: whether the launch repays a slower build
    # For strips: the length of each axis, rounded down to a power of two, and at most `LONG_AXIS`.
    longest: Shape = ()
    patch: Patch | None = None  # for items
    span: Shape = ()  # for items that cooperate: the box of them that a group of `THREADS` takes
    repeats: bool = False  # whether such a group takes several spans
    # For strips, as `plan.accumulators` decides: the arrays of which each has a copy, with its most elements;
    # those that each owns a part of; and the axes that are not cut, for their sake.
    copies: tuple[tuple[str, int], ...] = ()
    owned: tuple[str, ...] = ()
    uncut: Shape = ()

    @property
    def accumulators(self) -> list[str]:
        """The arrays that items update plainly, though they collide."""
        return [*dict(self.copies), *self.owned]

    @property
    def dimensions(self) -> list[Shape]:
        """The axes in each of OpenCL's dimensions. It has three, so the last takes all that remain."""
        return [axes for axes in (self.order[-1:], self.order[-2:-1], self.order[:-2]) if axes]

    def sizes(self, shape: Shape) -> Shape:
        return tuple([math.prod([shape[axis] for axis in axes]) for axes in self.dimensions])


def _step(site: Site, layouts: dict[str, Layout], axis: int) -> int:
    """About how many bytes the access moves for one index along the axis."""
    return sum(
        abs(stride * weight)
        for term, stride in zip(site.index, layouts[site.stmt.array.name].strides, strict=True)
        for atom, weight in term.parts
        if atom.sources >> axis & 1
    )


def is_crossed(findings: Findings, layouts: dict[str, Layout], order: Shape) -> bool:
    """Whether an access runs down its array as the items run along a row, as in a transposition or a rotation."""
    return len(order) > 1 and any(
        (_step(site, layouts, order[-2]) <= CACHE_LINE // 4 or _is_slanted(site, layouts, order))
        and _step(site, layouts, order[-1]) >= 2 * CACHE_LINE
        for site in findings.notes.sites
    )


def _is_slanted(site: Site, layouts: dict[str, Layout], order: Shape) -> bool:
    """Whether the row that it reads is rounded from a float that follows both of the grid's last axes."""
    both = 1 << order[-1] | 1 << order[-2]
    return any(
        atom.op == "cast" and atom.sources & both == both and abs(stride) >= 2 * CACHE_LINE
        for term, stride in zip(site.index, layouts[site.stmt.array.name].strides, strict=True)
        for atom, _ in term.parts
    )


def loop_order(findings: Findings, layouts: dict[str, Layout], units: Shape) -> Shape:
    """The grid's axes, with the one that moves least through memory last. Writes count for more than reads."""
    distance = [0.0] * len(units)
    for site in findings.notes.sites:
        weight = (2 if site.writes else 1) * 8 ** len(site.trips)
        for axis in range(len(units)):
            distance[axis] += call(math.log2, 1 + _step(site, layouts, axis)) * weight
    if not all(distance[axis] for axis, n in enumerate(units) if n > 1):
        distance = [0.0] * len(units)  # an axis that moves nothing says nothing; trust the user's order
    return tuple(sorted(range(len(units)), key=lambda axis: (units[axis] > 1, -distance[axis])))


def rounded_lengths(shape: Shape) -> Shape:
    """As `Schedule.longest`. By comparisons, which hold for whole ranges of sizes."""
    return tuple(next(n for n in (LONG_AXIS, 32, 16, 8, 1) if length >= n or n == 1) for length in shape)


def choose_schedule(
    order: Shape, grid: Shape, boxes: Sequence[Box], strips: bool, is_long: bool = False
) -> Schedule:
    wide = max(grid) >= 2**31 - 1
    if not strips:
        return Schedule("items", order, wide)
    longest, most = (_SHORTEST_VECTOR - 1, _MOST_UNROLLED_ITEMS) if is_long else (MAX_CHANNELS, MAX_CHANNELS)
    for count in range(1, len(order) if is_long else min(len(order), 2)):
        short, last = order[-count:], order[-count]
        if grid[last] > longest or math.prod(grid[axis] for axis in short) > most:
            break
        if not all(box[last] == (0, grid[last]) for box in boxes):
            break
        if grid[order[-count - 1]] > longest:
            return Schedule("strips", order[:-count], wide, tuple((axis, int(grid[axis])) for axis in short))
    return Schedule("strips", order, wide)


@dataclass(frozen=True, slots=True)
class GroupLimit:
    """The most work items in a group, and where that figure comes from."""

    size: int
    reason: str


def choose_group(
    schedule: Schedule, shape: Shape, most: int, most_along: Shape, crossed: bool = False
) -> Shape:
    """A group in the grid's order. The grid is padded to it, so a prime size runs as fast as a round one."""
    group = [1] * len(shape)
    if schedule.span:
        group[schedule.order[-1]] = THREADS
    elif schedule.kind == "items":
        shape = schedule.patch.items(tuple((0, n) for n in shape)) if schedule.patch else shape
        room = 1 << min(most, _USUAL_GROUP).bit_length() - 1
        for axis, limit in zip(reversed(schedule.order), most_along, strict=False):
            if crossed and axis == schedule.order[-1]:  # a group is short for the same reason as a strip
                limit = min(limit, _CROSSED_STRIP // (schedule.patch.counts[axis] if schedule.patch else 1))
            group[axis] = min(room, limit, 1 << (shape[axis] - 1).bit_length())
            room //= group[axis]
    return tuple(group)


def group_problem(
    schedule: Schedule, group: Shape, limits: Sequence[GroupLimit], most_along: Shape
) -> str | None:
    """Why the device cannot run this group, or None if it can."""
    tightest = min(limits, key=lambda limit: limit.size)
    if math.prod(group) > tightest.size:
        return f"it has {math.prod(group)} work items, and the limit is {tightest.size} ({tightest.reason})"
    for dimension, (size, limit) in enumerate(zip(schedule.sizes(group), most_along, strict=False)):
        if size > limit:
            return f"it is {size} long in OpenCL's dimension {dimension}, where the device's limit is {limit}"
    return None


@dataclass(frozen=True, slots=True)
class Dispatch:
    """One enqueue: OpenCL's sizes, and how many elements of a row, rows and planes each work item takes."""

    global_size: Shape
    local_size: Shape
    strip: int = 1
    rows: int = 1
    planes: int = 1


def dispatch(
    schedule: Schedule,
    group: Shape,
    box: Box,
    compute_units: int,
    work: int | None,
    crossed: bool,
    copied: int = 0,
) -> Dispatch:
    """`work` is the count of statements that an item runs, or None if loops make that unknown.

    `copied` is the count of elements in a strip's private copies.
    """
    if schedule.kind == "serial":
        return Dispatch((1,), (1,))
    if schedule.span:
        return _dispatch_spans(schedule, box, compute_units)
    sizes, local = schedule.sizes(shape_of(box)), schedule.sizes(group)
    if schedule.kind == "groups":
        local = (1,) * len(sizes) if schedule.whole_groups else local
        return Dispatch(tuple([n * g for n, g in zip(sizes, local, strict=True)]), local)
    each = [1, 1, 1]
    if schedule.kind == "strips":
        share = _share(schedule, size_of(box), compute_units, work, copied)
        each = _strip_shape(schedule, shape_of(box), share, crossed)
    elif schedule.patch:
        sizes = schedule.sizes(schedule.patch.items(box))
    elif work:
        spare = min(size_of(box) // (compute_units * _ITEMS_PER_UNIT), sizes[0] // local[0])
        each[0] = max(min(spare, _MOST_PER_ITEM), 1)
    if schedule.kind == "strips":  # the last takes what is left, if that is less than a block
        sizes = (max(sizes[0] - schedule.block + 1, 1), *sizes[1:])
    counts = [-(-n // (taken * g)) * g for n, taken, g in zip(sizes, each, local, strict=False)]
    return Dispatch(tuple(counts), local, *each)


def _share(schedule: Schedule, items: int, cores: int, work: int | None, copied: int) -> int:
    """About how many of the items one strip takes."""
    least = max(_LEAST_VECTOR_STRIP, _LEAST_STRIP_WORK // work) if work else 1
    if schedule.runs_down:
        least = max(least, items // (cores * _EVEN_STRIPS_PER_CORE))
    elif work:
        least = max(least, min(_GOOD_STRIP_WORK // work, items // (cores * _EVEN_STRIPS_PER_CORE)))
    # Blocks run several times faster than lone items, which is worth leaving some cores idle.
    if 4 * items >= schedule.block * cores:
        least = max(least, schedule.block * schedule.stacked)
    if copied:  # as many strips for each core, since they are few
        each = max(items // (cores * copied * _ITEMS_PER_COPIED), 1)
        least = max(least, items // (cores * each))
    return max(least, items // (cores * _STRIPS_PER_CORE))


def _strip_shape(schedule: Schedule, shape: Shape, share: int, crossed: bool) -> list[int]:
    """The elements of a row, the rows and the planes that come to about `share` items, with no uncut axis cut."""
    columns, height, _ = (*schedule.sizes(shape), 1, 1)[:3]
    across, along = (axis in schedule.uncut for axis in (None, *schedule.order)[-2:])
    # The uncut axes are the innermost of those that make up the planes.
    depth = math.prod(shape[axis] for axis in schedule.order[:-2] if axis in schedule.uncut)
    stack = height if across else schedule.stacked
    share = -(-share // (stack * depth))
    if schedule.uncut and not along:
        share = max(share, LEAST_CUT_ROW)
    # Rows that run together already fill each cache line. A lone row needs a few blocks to repay its start.
    shortest = _CROSSED_STRIP if schedule.runs_down else max(_CROSSED_STRIP, 4 * schedule.block)
    length = max(shortest, share // height) if crossed else share
    # Equal strips of whole vectors, rather than long ones and a stub.
    strip = columns if along else -(-columns // max(columns // min(length, share), 1))
    whole = 32 if strip > 32 else schedule.block if strip > schedule.block else 1
    strip = -(-strip // whole) * whole
    rows = max(share // (strip if crossed else columns), 1) * stack
    if rows < height and schedule.copies:  # no stub, which would cost a copy of its own
        rows = -(-height // (height // rows))
    return [strip, rows, max(rows // height, 1) * depth]


def _dispatch_spans(schedule: Schedule, box: Box, compute_units: int) -> Dispatch:
    spans = math.prod([-(-n // each) for n, each in zip(shape_of(box), schedule.span, strict=True)])
    each = min(-(-spans // (compute_units * _GROUPS_PER_UNIT)), MOST_SPANS) if schedule.repeats else 1
    local = 1 if schedule.whole_groups else THREADS
    return Dispatch((-(-spans // max(each, 1)) * local,), (local,), each)
