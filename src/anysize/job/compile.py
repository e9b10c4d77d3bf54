"""From an arrangement of tiles to the program that runs them: schedule, interior, address maps and source."""

import math
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from anysize.compiler.analysis.accumulation import accumulated_arrays
from anysize.compiler.analysis.findings import Findings
from anysize.compiler.codegen.addressing import AddressMap, address_map
from anysize.compiler.codegen.cooperative.choice import sizes_of
from anysize.compiler.codegen.generate import Task, generate
from anysize.compiler.codegen.loops import Bodies
from anysize.compiler.codegen.program import Dialect, Source, emit_opencl
from anysize.compiler.codegen.simd.speculation import with_speculation
from anysize.compiler.codegen.symbols import identifier
from anysize.compiler.codegen.vectorising import LEAST_NON_TEMPORAL_BYTES
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import Body, Const, For, Loop
from anysize.compiler.ir.stages import dump
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.short_loops import with_short_loops_unrolled
from anysize.job.groups import cpu_private_bytes, scratch_bytes
from anysize.plan.accumulators import with_accumulators
from anysize.plan.flattening import flattened, subscripts_of
from anysize.plan.patches import candidate_patches
from anysize.plan.problem import shape_of
from anysize.plan.schedule import (
    LONG_AXIS,
    Dispatch,
    Schedule,
    choose_schedule,
    dispatch,
    is_crossed,
    loop_order,
    rounded_lengths,
)
from anysize.plan.tiles import Tile
from anysize.plan.windows import Layout
from anysize.report.arrangement import Arrangement
from anysize.report.explain import footprints_text, tiles_text
from anysize.symbolic.numbers import call

# Each round of finding the interior sees through one more clamp.
_INTERIOR_ROUNDS = 4
_TINY_WORK = 2**13
# Once a kernel has this many programs, its further tiny launches share one more.
_TINY_VARIANTS = 2
# A launch of about this many accesses gets a program for its own short axes and loops. But a count of trips may
# change with every launch, so only a kernel's first few programs have their loops unrolled.
_LONG_WORK, _UNROLLED_VARIANTS = 2**22, 5


@dataclass(frozen=True, slots=True)
class Compiled:
    arrangement: Arrangement
    schedule: Schedule
    source: Source
    maps: Sequence[AddressMap]
    interior: Box
    work: int | None  # the statements that an item runs, unless loops make that unknown
    crossed: bool = False

    def describe(
        self, tile: Tile, box: Box, group: Shape, compute_units: int
    ) -> tuple[dict[str, int], Dispatch]:
        """The numbers that the source names, for the items in one box of a tile."""
        box = _flattened(self.schedule, tile, box)
        values = self.fields(tile, box)
        if self.schedule.subscripts:
            values[f"inner_high{self.schedule.order[-1]}"] = box[self.schedule.order[-1]][1]
        arrays = zip(self.arrangement.binding.program.arrays, self.maps, strict=True)
        copies = dict(self.schedule.copies)
        copied = sum(values[f"{where.name}_last"] + 1 for array, where in arrays if array.name in copies)
        sizes = call(dispatch, self.schedule, group, box, compute_units, self.work, self.crossed, copied)
        return values | {"strip": sizes.strip, "rows": sizes.rows, "planes": sizes.planes}, sizes

    def fields(self, tile: Tile, box: Box) -> dict[str, int]:
        """Those of them that do not depend on how the items are dealt out."""
        binding, tiling, values = self.arrangement.binding, self.arrangement.tiling, {"planes": 1}
        for axis, length in enumerate(binding.grid):
            values[f"grid{axis}"] = length
            values[f"low{axis}"], values[f"high{axis}"] = box[axis]
            values[f"inner_low{axis}"], values[f"inner_high{axis}"] = self.interior[axis]
        if self.schedule.patch:
            values |= self.schedule.patch.fields(box, self.interior, self.schedule.order)
        for view, where, window in zip(binding.views, self.maps, tile.windows, strict=True):
            values |= where.fields(window, view.itemsize, tiling.segment_bytes)
            values |= {f"{where.name}_extent{axis}": length for axis, length in enumerate(view.shape)}
            values[f"{where.name}_from"], values[f"{where.name}_to"] = (
                window.region[0][0] if window.region else (0, 0)
            )
            is_large = math.prod(view.shape) * view.itemsize >= LEAST_NON_TEMPORAL_BYTES
            values[f"{where.name}_streams"] = window.direct and is_large
        return values


@dataclass(frozen=True)
class _Variant:
    """A program under the facts of one launch. Its source is generated only once it is wanted."""

    task: Task
    interior: Box
    work: int | None

    @cached_property
    def generated(self) -> tuple[Schedule, Source]:
        return generate(self.task)


def compile_launch(
    arrangement: Arrangement,
    dialect: Dialect,
    strips: bool,
    built: dict[int, int],
    offered: Set[str],
    cores: int,
) -> Compiled:
    """`built` has the hashes of the kernel's earlier tasks and their sources. The device has the `offered` extensions.

    Each degenerate shape proves other facts, and a build for each would cost far more than it could save.
    """
    task = hash(_variant(arrangement, dialect, strips, cores).task)
    if task not in built and len(set(built.values())) >= _TINY_VARIANTS and _is_tiny(arrangement):
        general = _in_general(arrangement, dialect, strips)
        # Code that is never reached must not make the launch need more than the device has.
        if general.source.needs <= offered:
            return _dumped(general)
    unrolls = task in built or len(set(built.values())) < _UNROLLED_VARIANTS
    compiled = compile_for(arrangement, dialect, strips, cores, unrolls)
    built[hash(_variant(arrangement, dialect, strips, cores, unrolls).task)] = hash(compiled.source.text)
    return compiled


def compile_for(
    arrangement: Arrangement, dialect: Dialect, strips: bool, cores: int = 0, unrolls: bool = True
) -> Compiled:
    """Without `cores`, the caller deals out the strips."""
    variant = _variant(arrangement, dialect, strips, cores, unrolls)
    schedule, source = variant.generated
    maps = [where for _, where in variant.task.maps]
    crossed = schedule.kind in ("strips", "items") and (
        schedule.runs_down or is_crossed(arrangement.findings, _layouts(arrangement), schedule.order)
    )
    return _dumped(Compiled(arrangement, schedule, source, maps, variant.interior, variant.work, crossed))


def _variant(
    arrangement: Arrangement, dialect: Dialect, strips: bool, cores: int, unrolls: bool = True
) -> _Variant:
    schedule, maps = schedule_for(arrangement, strips), _address_maps(arrangement)
    if schedule.kind == "strips" and not arrangement.binding.program.volatile:
        schedule = _with_accumulators(schedule, arrangement, cores)
        schedule = _with_joined_rows(schedule, arrangement) if cores and not schedule.owned else schedule
    known: dict[Hashable, _Variant] = arrangement.findings.compiled
    key = schedule, dialect, unrolls, *maps.values()
    if key not in known:
        known[key] = _new_variant(arrangement, dialect, schedule, maps, unrolls)
    return known[key]


def _with_joined_rows(schedule: Schedule, arrangement: Arrangement) -> Schedule:
    """The channels too, if they join."""
    program, tile = arrangement.binding.program, arrangement.tiling.tiles[0]
    subscripts = subscripts_of(arrangement.findings.body, program.arrays, len(tile.box))
    order = (*schedule.order, *(axis for axis, _ in schedule.channels))
    for joined in (
        replace(schedule, order=order, channels=(), subscripts=subscripts),
        replace(schedule, subscripts=subscripts),
    ):
        box = _flattened(joined, tile, tile.box)
        if box != tile.box and (
            joined.channels == schedule.channels or shape_of(box)[order[-1]] >= LONG_AXIS
        ):
            return joined
    return schedule


def _flattened(schedule: Schedule, tile: Tile, box: Box) -> Box:
    return flattened(box, schedule.order, schedule.subscripts, tile.windows) if schedule.subscripts else box


def _with_accumulators(schedule: Schedule, arrangement: Arrangement, cores: int) -> Schedule:
    binding, findings, tiling = arrangement.binding, arrangement.findings, arrangement.tiling
    accumulated = accumulated_arrays(findings.body)
    elements = {
        array: max(tile.windows[k].nbytes for tile in tiling.extremes) // array.type.itemsize
        for k, array in enumerate(binding.program.arrays)
        if array in accumulated and tiling.segments[k] == 1
    }
    if not elements:
        return schedule
    stack = cpu_private_bytes() - scratch_bytes(findings.body, "private")
    return with_accumulators(schedule, findings, shape_of(tiling.tiles[0].box), elements, cores, stack)


def _dumped(compiled: Compiled) -> Compiled:
    arrangement, name = compiled.arrangement, compiled.arrangement.binding.program.name
    dump(name, "footprints.txt", lambda: footprints_text(arrangement))
    dump(name, "plan.txt", lambda: tiles_text(arrangement, compiled.schedule))
    dump(name, "opencl.cl", lambda: compiled.source.text)
    return compiled


def _new_variant(
    arrangement: Arrangement, dialect: Dialect, schedule: Schedule, maps: dict[str, AddressMap], unrolls: bool
) -> _Variant:
    binding, findings, program = arrangement.binding, arrangement.findings, arrangement.binding.program
    interior, inside = _interior(binding, findings, schedule)
    is_vectorised = schedule.kind == "strips" and dialect.compiler_builtins and not program.volatile
    speculative = with_speculation(program.body) if is_vectorised and not schedule.channels else None
    if is_vectorised:
        is_long = _is_long(arrangement)
        lengths = (
            shape_of(interior) if is_long or math.prod(binding.grid) == 1 else (LONG_AXIS,) * len(interior)
        )
        if is_long and schedule.subscripts:
            lengths = shape_of(_flattened(schedule, tile := arrangement.tiling.tiles[0], tile.box))
        schedule = replace(schedule, is_long=is_long, longest=rounded_lengths(lengths))
        if is_long and unrolls and (body := with_short_loops_unrolled(program.body, inside.notes.counts)):
            inside = binding.with_body(body).analyse(interior)
            speculative = speculative and with_speculation(body)
    is_patched = schedule.kind == "items" and not program.volatile
    task = Task(
        replace(program, body=findings.narrowed(dialect.exact_division)),
        None if inside is findings else inside.narrowed(dialect.exact_division),
        speculative and binding.with_body(speculative).analyse(interior).narrowed(dialect.exact_division),
        is_vectorised,
        tuple(candidate_patches(schedule.dimensions, binding.grid, interior)) if is_patched else (),
        schedule,
        tuple(maps.items()),
        dialect,
        sizes_of(binding.program, binding.setting, findings, arrangement.tiling)
        if is_patched and dialect.local_bytes
        else None,
    )
    return _Variant(task, interior, _work(inside.body))


def _in_general(arrangement: Arrangement, dialect: Dialect, strips: bool) -> Compiled:
    """With every check left in and nothing assumed of the arrays: slower, but the same text at any size."""
    binding = arrangement.binding
    program, whole = binding.program, binding.setting.whole
    schedule = Schedule("strips" if strips else "items", tuple(range(len(whole))), wide=False)
    maps = {
        name: replace(where, strides=(None,) * len(where.strides))
        for name, where in _address_maps(arrangement).items()
    }
    source = emit_opencl(program, Bodies(program.body, None, vectorise=False), schedule, maps, dialect)
    return Compiled(arrangement, schedule, source, list(maps.values()), whole, _work(program.body))


def _is_tiny(arrangement: Arrangement) -> bool:
    """Whether even slow code would finish the launch in about a millisecond."""
    binding, findings = arrangement.binding, arrangement.findings
    work = math.prod(binding.grid) * findings.notes.most_trips
    is_plain = not (binding.group or binding.program.serial)
    # On a GPU's own arrays a launch takes microseconds, and a check would add a round trip to its next wait.
    is_plain = is_plain and not any(layout.pages for layout in arrangement.problem.layouts)
    return work <= _TINY_WORK and len(arrangement.tiling.tiles) == 1 and is_plain


def _is_long(arrangement: Arrangement) -> bool:
    notes = arrangement.findings.notes
    return math.prod(arrangement.binding.grid) * notes.most_trips * len(notes.sites) >= _LONG_WORK


def _address_maps(arrangement: Arrangement) -> dict[str, AddressMap]:
    layouts, tiling, staged = (
        arrangement.problem.layouts,
        arrangement.tiling,
        arrangement.problem.limits.staged,
    )
    return {
        array.name: address_map(identifier(array.name, k), k, layouts[k], tiling, staged)
        for k, array in enumerate(arrangement.binding.program.arrays)
    }


def _layouts(arrangement: Arrangement) -> dict[str, Layout]:
    names = (array.name for array in arrangement.binding.program.arrays)
    return dict(zip(names, arrangement.problem.layouts, strict=True))


def schedule_for(arrangement: Arrangement, strips: bool) -> Schedule:
    binding = arrangement.binding
    units, grid = binding.setting.units, binding.grid
    if binding.group:
        padded = max(n * g for n, g in zip(units, binding.group, strict=True))
        return Schedule("groups", tuple(range(len(grid))), padded >= 2**31 - 1, group=binding.group)
    if binding.program.serial:
        return Schedule("serial", tuple(range(len(grid))), max(grid) >= 2**31 - 1)
    order = loop_order(arrangement.findings, _layouts(arrangement), units)
    return choose_schedule(
        order, grid, [tile.box for tile in arrangement.tiling.extremes], strips, _is_long(arrangement)
    )


def _interior(binding: Binding, findings: Findings, schedule: Schedule) -> tuple[Box, Findings]:
    """The box in which clamps, wraps, checks and edge tests go away, and the kernel as it is there."""
    box = binding.setting.whole
    # Two copies of a body would put its barriers under a branch, which CPU drivers compile badly.
    for _ in range(0 if binding.group or binding.program.serial else _INTERIOR_ROUNDS):
        inner = list(box)
        for axis, kept in findings.notes.interior_ranges:
            if axis in schedule.order:
                inner[axis] = max(inner[axis][0], kept.low), min(inner[axis][1], kept.high + 1)
        if tuple(inner) == box:
            break
        box = tuple(inner)
        findings = binding.analyse(box)
    return box, findings


def _work(body: Body) -> int | None:
    total = 1
    for stmt in body:
        inner = [_work(part) for part in walk.bodies(stmt)]
        trips: int | None = None if isinstance(stmt, Loop) else 1
        if isinstance(stmt, For):
            bounds = [int(bound.value) for bound in walk.operands(stmt) if isinstance(bound, Const)]
            trips = abs((bounds[1] - bounds[0]) // bounds[2]) if len(bounds) == 3 and bounds[2] else None
        if trips is None or None in inner:
            return None
        total += 1 + trips * sum(filter(None, inner))
    return total
