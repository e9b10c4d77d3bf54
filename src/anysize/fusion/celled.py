"""A fused job whose tiles a CPU runs in cells, in one enqueue, so that no temporary leaves the core that made it."""

import math
from functools import cached_property, partial

from anysize.compiler.codegen.cells import STACK_BYTES, Part, emit_cells, part_field
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box
from anysize.compiler.ir.nodes import Loop, Print
from anysize.compiler.passes.outline import outline_of
from anysize.errors import TooLargeError
from anysize.fusion.building import FusedLaunches
from anysize.fusion.members import Member
from anysize.fusion.spec import Place
from anysize.job.compile import Compiled, compile_for, schedule_for
from anysize.job.groups import cpu_private_bytes
from anysize.job.job import JobStep
from anysize.job.prepare import check_support, scalar_layout
from anysize.plan.cells import Cells, cut_cells
from anysize.plan.chain_cut import ChainCut
from anysize.plan.problem import Problem
from anysize.plan.schedule import Dispatch
from anysize.plan.tiles import Tile
from anysize.runtime.opencl import programs
from anysize.runtime.opencl.stage import Stage
from anysize.sizes import format_size

# Of the arrays that are not temporaries, for each core. Tiles then only pace the progress and Ctrl-C.
_TILE_BYTES = 32 * 2**20
# Longer items wait for no memory, and their tiles must be run in slices.
_MOST_TRIPS = 512


def in_cells(fused: FusedLaunches) -> FusedLaunches:
    """The same launches in cells, if they can be."""
    try:
        celled = _celled(fused) if _suits_cells(fused) else None
    except TooLargeError:
        return fused
    return celled if celled and celled.is_possible else fused


def _suits_cells(fused: FusedLaunches) -> bool:
    """Cells run side by side, so only a temporary may be written twice. Arrays that must be copied gain little."""
    spec, roles = fused.spec, fused.chain.roles
    return (
        spec.device._capabilities.computes_in_place
        and cpu_private_bytes() >= STACK_BYTES
        and "scratch" in roles
        and not {"result", "carried"}.intersection(roles)
        and all(each.mappable or each.private for each in fused.problem.layouts)
        and all(_is_light(place.member) for place in spec.places)
    )


def _is_light(member: Member) -> bool:
    has_no_end = any(isinstance(stmt, Loop | Print) for stmt in walk.statements(member.findings.body))
    return not (member.fixed or has_no_end) and member.findings.notes.most_trips <= _MOST_TRIPS


def _celled(fused: FusedLaunches) -> "FusedInCells | None":
    spec, chain, given = fused.spec, fused.chain, fused.problem
    footprints = chain.footprints([each.name for each in given.footprints], with_scratch=False)
    problem = Problem(footprints, given.layouts, given.limits)
    cutter = ChainCut(chain, problem, [chain.whole], _TILE_BYTES * spec.device.compute_units)
    cut = cutter.best(may_grow=False)
    return FusedInCells(spec, chain, cutter, cut) if cut else None


class FusedInCells(FusedLaunches):
    @property
    def is_possible(self) -> bool:
        if (
            not self._cells
            or self._cells.nbytes > STACK_BYTES
            or self.arrangement.tiling.strategy == "segmented"
        ):
            return False
        for (_, compiled), uncut in zip(self._compiled, self._cells.uncut, strict=True):
            source = compiled.source
            channels = set(range(len(compiled.interior))) - set(compiled.schedule.order)
            if not source.item or source.has_item_state or source.parameters_in_buffer or channels - uncut:
                return False
        return True

    def _steps(self) -> tuple[JobStep, ...]:
        """One, whose kernel joins all the launches."""
        scalars = tuple(
            scalar_layout(compiled, outline_of(place.member.call.program), place.launch)
            for place, compiled in self._compiled
        )
        last, compiled = self._compiled[-1]
        return (JobStep(self._stage(), compiled, (1,) * len(last.member.call.grid), scalars),)

    def explain(self) -> list[str]:
        assert self._cells
        size, held = " × ".join(map(str, self._cells.shape)), format_size(self._cells.nbytes)
        return [
            *self._of_tiles(unlisted=self._cells.temporaries),
            f"each core runs all the launches on {size} items at a time, with {held} of temporaries",
        ]

    @cached_property
    def _cells(self) -> Cells | None:
        last, tiles = self.spec.places[-1], self.arrangement.tiling.tiles
        whole = [Tile(self.chain.whole, ())]
        along = schedule_for(self.arranged(last, whole), strips=True).order[-1]
        return cut_cells(self.chain, self.problem.layouts, [tile.box for tile in tiles], along)

    def _part(self, place: Place, tile: Tile, box: Box) -> Tile:
        assert self._cells
        windows = tuple(self._cells.windows.get(k, window) for k, window in enumerate(tile.windows))
        return Tile(box, self.windows_of(place, windows))

    @cached_property
    def _compiled(self) -> list[tuple[Place, Compiled]]:
        device, found = self.spec.device, []
        for place, link in zip(self.spec.places, self.chain.links, strict=True):
            parts = [self._part(place, tile, link.whole) for tile in self.arrangement.tiling.tiles]
            compiled = compile_for(self.arranged(place, parts), device._capabilities.dialect, strips=True)
            check_support(place.member.call, compiled, device)
            found.append((place, compiled))
        return found

    def _stage(self) -> Stage:
        cells = self._cells
        assert cells
        parts = [
            Part(
                each.source,
                each.schedule,
                tuple(zip((m.name for m in each.maps), place.arrays, strict=True)),
                pairs,
            )
            for (place, each), pairs in zip(self._compiled, cells.links, strict=True)
        ]
        source = emit_cells(parts, len(self.chain.roles), cells.temporaries, len(self.chain.units))
        tables = {box: b"".join(table.tobytes() for table in own) for box, own in cells.tables.items()}
        # No tile is ever sliced.
        return Stage(
            programs.build(self.spec.device, source),
            source,
            (),
            partial(self._describe, cells),
            2**62,
            False,
            tables,
        )

    def _describe(self, cells: Cells, tile: Tile, _: Box) -> tuple[dict[str, int], Dispatch]:
        slabs = [len(table) for table in cells.tables[tile.box]]
        values = {f"start{k}": window.start for k, window in cells.windows.items()}
        values |= {f"slabs{axis}": count for axis, count in enumerate(slabs)}
        for number, ((place, compiled), link) in enumerate(
            zip(self._compiled, self.chain.links, strict=True)
        ):
            own = compiled.fields(self._part(place, tile, link.whole), link.whole)
            values |= {part_field(number, name): value for name, value in own.items()}
        return values, Dispatch((math.prod(slabs),), (1,))
