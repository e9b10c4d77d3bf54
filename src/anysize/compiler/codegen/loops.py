"""The loop nest around a work item's body: which indices an OpenCL work item takes, under each schedule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from anysize.compiler.codegen.frames import core_and_frame
from anysize.compiler.codegen.patches import Patched
from anysize.compiler.codegen.privatisation import with_private_copies
from anysize.compiler.codegen.simd.inner_loops import InnerLoop
from anysize.compiler.codegen.simd.statements import Lockstep, block_code
from anysize.compiler.codegen.statements import BARRIER, Context, Writer, braced, declarations, item_code
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Block, Body, Stmt
from anysize.plan.schedule import Schedule

# Shorter rows share pages, and a CPU's prefetcher loses track if it is taken through them side by side.
_LEAST_STACKED_ROW = 1024
_INDEPENDENT = "#pragma clang loop vectorize(assume_safety)"


@dataclass(frozen=True, slots=True)
class Bodies:
    general: Body
    # The body for the items inside the tile's `inner` bounds, where clamps, wraps and checks are proven away.
    interior: Body | None
    lockstep: Lockstep | None = None  # the interior, or else the general body, for blocks of items
    stacked: Lockstep | None = None  # the same, for several rows at once
    runs_down: bool = False  # whether those rows read much of what the rows below them read
    patched: Patched | None = None  # the same, for a patch of items
    # Set where the compiler could not prove for itself that the items of a strip touch different elements.
    assert_independence: bool = False
    regions: Mapping[str, bool] | None = None  # as `Regions.independent`, if the body runs a whole group
    inner_loops: Mapping[Stmt, InnerLoop] | None = None  # those of `inside` that run in lockstep
    is_flat: bool = False  # whether the index of a block counts the channels of a row, and not its pixels
    vectorise: bool = True  # unset where a quick build matters more

    @property
    def inside(self) -> Body:
        return self.general if self.interior is None else self.interior


def schedule_code(schedule: Schedule, bodies: Bodies, context: Context, rank: int) -> list[str]:
    if bodies.patched:
        return core_and_frame(schedule, bodies.general, bodies.patched, context)
    context = replace(context, inner_loops=bodies.inner_loops)
    loops = _Loops(schedule, bodies, context, rank)
    kinds = {"strips": loops.strips, "items": loops.items, "groups": loops.groups, "serial": loops.serial}
    return kinds[schedule.kind]()


class _GroupWriter(Writer):
    """Puts each region in a loop over the group's items."""

    def __init__(self, context: Context, regions: Mapping[str, bool], group: Shape, index_type: str) -> None:
        super().__init__(context, unroll=False)
        self._regions, self._group, self._type = regions, group, index_type

    def statement(self, stmt: Stmt) -> list[str]:
        lines = super().statement(stmt)
        if not (isinstance(stmt, Block) and stmt.label in self._regions):
            return lines
        hint = [_INDEPENDENT] * self._regions[stmt.label]
        for axis, size in reversed(list(enumerate(self._group))):
            index = f"const {self._type} index{axis} = group{axis} * {size} + local{axis};"
            lines = hint + braced(
                f"for (int local{axis} = 0; local{axis} < {size}; local{axis}++)", [index, *lines]
            )
            hint = []
        return lines


class _Loops:
    def __init__(self, schedule: Schedule, bodies: Bodies, context: Context, rank: int) -> None:
        self._schedule, self._bodies, self._context, self._rank = schedule, bodies, context, rank
        self._field, self._query = context.symbols.field, context.symbols.query
        self._type = "long" if schedule.wide else "int"
        self._fast = schedule.order[-1]
        self._independent = [_INDEPENDENT] * (bodies.assert_independence and not schedule.accumulators)

    def _unflatten(self, axes: tuple[int, ...], flat: str, name: str) -> list[str]:
        """Declare `name` for each of the axes that share one of OpenCL's dimensions."""
        lines = [f"ulong rest = {flat};"] if len(axes) > 1 else []
        for axis in reversed(axes[1:]):
            low, high = self._field(f"low{axis}"), self._field(f"high{axis}")
            lines.append(f"const {self._type} {name}{axis} = {low} + rest % ({high} - {low});")
            lines.append(f"rest /= {high} - {low};")
        first = f"{self._field(f'low{axes[0]}')} + (long){'rest' if lines else flat}"
        if self._schedule.kind == "items":
            lines.append(f"if ({first} >= {self._field(f'high{axes[0]}')}) return;")
        return [*lines, f"const {self._type} {name}{axes[0]} = {first};"]

    def _inside(self, axes: tuple[int, ...]) -> str:
        tests = (
            f"index{axis} >= {self._field(f'inner_low{axis}')} && index{axis} < {self._field(f'inner_high{axis}')}"
            for axis in axes
        )
        return " && ".join(tests) or "true"

    def groups(self) -> list[str]:
        if self._bodies.regions is not None:
            return self._whole_group(self._bodies.regions)
        lines, group = [], self._schedule.group
        for dimension, axes in enumerate(self._schedule.dimensions):
            lines += self._unflatten(axes, self._query("group_id", dimension), "group")
            for position, axis in enumerate(axes):
                local = self._query("local_id", dimension)
                if len(axes) > 1:
                    local += f" / {math.prod(group[inner] for inner in axes[position + 1 :])} % {group[axis]}"
                lines.append(f"const int local{axis} = {local};")
                lines.append(f"const {self._type} index{axis} = group{axis} * {group[axis]} + local{axis};")
        if self._context.survives_faults:
            first = " && ".join(f"local{axis} == 0" for axis in range(len(group)))
            lines += [
                "bool failed = false;",
                f"if ({first}) *group_failed = 0;",
                BARRIER,
            ]
        return lines + item_code(self._bodies.general, self._context)

    def _whole_group(self, regions: Mapping[str, bool]) -> list[str]:
        lines = [
            line
            for dimension, axes in enumerate(self._schedule.dimensions)
            for line in self._unflatten(axes, self._query("group_id", dimension), "group")
        ]
        writer = _GroupWriter(self._context, regions, self._schedule.group, self._type)
        return lines + declarations(self._bodies.general, self._context) + writer.body(self._bodies.general)

    def serial(self) -> list[str]:
        lines = item_code(self._bodies.general, self._context)
        for axis in reversed(self._schedule.order):
            index, low, high = f"index{axis}", self._field(f"low{axis}"), self._field(f"high{axis}")
            lines = braced(f"for ({self._type} {index} = {low}; {index} < {high}; {index}++)", lines)
        return lines

    def items(self) -> list[str]:
        lines = [
            line
            for dimension, axes in list(enumerate(self._schedule.dimensions))[1:]
            for line in self._unflatten(axes, self._query("global_id", dimension), "index")
        ]
        body = item_code(self._bodies.general, self._context)
        if self._bodies.interior is not None:
            fast = item_code(self._bodies.interior, self._context)
            body = braced(f"if ({self._inside(self._schedule.order)})", fast)[:-1] + braced("} else", body)
        low, high, strip = (self._field(name) for name in (f"low{self._fast}", f"high{self._fast}", "strip"))
        # Stepping by the group's width keeps neighbouring items on neighbouring elements.
        lines += [
            f"const long width = {self._query('local_size', 0)};",
            f"const long first = {low} + {self._query('group_id', 0)} * width * {strip}"
            f" + {self._query('local_id', 0)};",
            f"const long last = min(first + width * {strip}, {high});",
        ]
        index = f"const {self._type} index{self._fast} = place;"
        return lines + braced("for (long place = first; place < last; place += width)", [index, *body])

    def strips(self) -> list[str]:
        dimensions = self._schedule.dimensions
        lines = self._share(self._fast, 0, "strip", "first", "last", self._schedule.block)
        row = self._row()
        if len(dimensions) > 1:
            (axis,) = dimensions[1]
            lines += self._share(axis, 1, "rows", "top", "bottom")
            row = braced(f"for ({self._type} index{axis} = top; index{axis} < bottom; index{axis}++)", row)
            row = [f"{self._type} unstacked = top;", *row] if self._bodies.stacked else row
        if len(dimensions) > 2:
            row = self._planes(dimensions[2], row)
        inner = (each.blocks[0] for each in (self._bodies.inner_loops or {}).values())
        if stores := [
            store for each in (self._bodies.lockstep, *inner) if each for store in each.non_temporal
        ]:
            # Non-temporal stores are not ordered with the store that says that the kernel is done.
            # (PoCL 5 aborts on an `sfence` in inline assembly.)
            names = (self._context.maps[store.array.name].name for store in stores)
            wanted = " || ".join(dict.fromkeys(self._field(f"{name}_streams") for name in names))
            row.append(f"if ({wanted}) __atomic_thread_fence(__ATOMIC_SEQ_CST);")
        return lines + with_private_copies(row, self._bodies.general, self._context)

    def _planes(self, axes: Shape, plane: list[str]) -> list[str]:
        each = self._field("planes")
        total = " * ".join(f"({self._field(f'high{axis}')} - {self._field(f'low{axis}')})" for axis in axes)
        return [
            f"const long front = {self._query('global_id', 2)} * {each};",
            f"const long back = front + {each} < {total} ? front + {each} : {total};",
            "#pragma nounroll",
            *braced(
                "for (long plane = front; plane < back; plane++)",
                [*self._unflatten(axes, "plane", "index"), *plane],
            ),
        ]

    def _share(
        self, axis: int, dimension: int, each: str, start: str, stop: str, least: int = 1
    ) -> list[str]:
        """A share takes in the rest of the axis, if that is less than `least`."""
        low, high, count = self._field(f"low{axis}"), self._field(f"high{axis}"), self._field(each)
        return [
            f"const {self._type} {start} = {low} + {self._query('global_id', dimension)} * {count};",
            f"const {self._type} {stop} = {start} + {count} + {least} <= {high} ? {start} + {count} : {high};",
        ]

    def _row(self) -> list[str]:
        general, interior, lockstep = self._bodies.general, self._bodies.interior, self._bodies.lockstep
        if not self._bodies.vectorise:
            return self._stretch(general, "first", "last", vectorise=False)
        if interior is None and lockstep is None:
            return self._stretch(general, "first", "last", vectorise=True)
        low, high = self._field(f"inner_low{self._fast}"), self._field(f"inner_high{self._fast}")
        return [
            f"{self._type} from = last, to = last;",
            *braced(
                f"if ({self._inside(self._schedule.order[:-1])} && {low} < last && {high} > first)",
                [f"from = {low} > first ? {low} : first;", f"to = {high} < last ? {high} : last;"],
            ),
            *(
                self._middle(lockstep)
                if lockstep
                else self._stretch(interior or (), "from", "to", vectorise=True)
            ),
            *self._both_ends(general),
        ]

    def _middle(self, lockstep: Lockstep) -> list[str]:
        """Whole blocks only. The last overlaps the one before if it may; else what is left joins the edge."""
        width, stacked = lockstep.width, self._bodies.stacked
        trim = (
            f"if (to - from < {width}) to = from;"
            if lockstep.repeatable
            else f"to -= (to - from) & {width - 1};"
        )
        if self._bodies.is_flat:  # its indices must fit 32 bits
            trim += f" if (to > INT_MAX / {self._schedule.channels[0][1]}) to = from;"
        if stacked is None:
            return [trim, *self._blocks(lockstep)]
        axis = self._schedule.order[-2]
        past = f"index{axis} + {stacked.rows}"
        inner_end = self._field(f"inner_high{axis}")
        least = 0 if self._bodies.runs_down else _LEAST_STACKED_ROW
        is_long = f"{self._field(f'grid{self._fast}')} >= {least}"
        fits = f"{is_long} && to > from && {past} <= bottom && {past} <= {inner_end}"
        several = braced(f"if ({fits})", [*self._blocks(stacked), f"unstacked = {past};"])
        either = several[:-1] + braced("} else", self._blocks(lockstep))
        return [trim, *braced(f"if (index{axis} >= unstacked)", either)]

    def _blocks(self, lockstep: Lockstep) -> list[str]:
        index, width = f"index{self._fast}", lockstep.width
        block = block_code(lockstep, self._context, self._schedule)
        place = f"next < to - {width} ? next : to - {width}" if lockstep.repeatable else "next"
        trip = [
            f"const {self._type} {index} = {place};",
            f"int advance = {width};",
            *braced(
                "",
                block if lockstep.has_channels or self._bodies.is_flat else self._pixel(block, unroll=False),
            ),
            f"next = {index} + advance;",
        ]
        lines = ["#pragma nounroll", *braced(f"for ({self._type} next = from; next < to;)", trip)]
        if not self._bodies.is_flat:
            return lines
        count = self._schedule.channels[0][1]
        flat = braced("", ["const int from = flat_from, to = flat_to;", *lines])
        return braced(
            "", [f"const int flat_from = (uint)from * {count}, flat_to = (uint)to * {count};", *flat]
        )

    def _pixel(self, lines: list[str], unroll: bool) -> list[str]:
        for axis, length in reversed(self._schedule.channels):
            head = f"for (int index{axis} = 0; index{axis} < {length}; index{axis}++)"
            lines = ["#pragma unroll" if unroll else "#pragma nounroll", *braced(head, lines)]
        return lines

    def _stretch(self, body: Body, start: str, stop: str, vectorise: bool) -> list[str]:
        index = f"index{self._fast}"
        # Edges are a few items of each row: vectorising them would only slow the build.
        hint = self._independent if vectorise else ["#pragma clang loop unroll(disable) vectorize(disable)"]
        pixel = self._pixel(item_code(body, self._context, unroll=vectorise), unroll=vectorise)
        return hint + braced(f"for ({self._type} {index} = {start}; {index} < {stop}; {index}++)", pixel)

    def _both_ends(self, body: Body) -> list[str]:
        """One copy of the body serves the stretches before and after the middle."""
        bounds = f"const {self._type} begin = side ? to : first, end = side ? last : from;"
        stretch = self._stretch(body, "begin", "end", vectorise=False)
        sides = ["#pragma nounroll", *braced("for (int side = 0; side < 2; side++)", [bounds, *stretch])]
        return braced("if (from > first || to < last)", sides)
