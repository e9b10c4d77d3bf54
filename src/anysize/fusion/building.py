"""From a run of launches to its tiles, and to a built kernel for each launch."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from anysize.compiler.analysis.footprint import UNTOUCHED
from anysize.compiler.ir.call import Box
from anysize.compiler.passes.binding import View
from anysize.fusion.members import Member
from anysize.fusion.spec import Place, Spec
from anysize.job.arrange import updated_in_part
from anysize.job.job import Job, JobStep
from anysize.job.prepare import plan_of, step_for, warnings_of
from anysize.plan.chain import Chain, Link, Role, roles_of
from anysize.plan.chain_cut import BEARABLE, SLIGHT, ChainCut
from anysize.plan.paging import paged_problem, without_owners
from anysize.plan.problem import Problem
from anysize.plan.search import Cut
from anysize.plan.tiles import Tile
from anysize.plan.windows import Layout, Window, packed
from anysize.report.arrangement import Arrangement
from anysize.report.explain import explain, precision_on

# A GPU waits for its link, so it can afford to repeat more work to save a visit.
_GPU_WASTE = 3.0


@lru_cache(maxsize=256)
def fuse_launches(
    spec: Spec, at_any_cost: bool, boxes: tuple[Box, ...] | None = None
) -> FusedLaunches | None:
    """None if the launches cannot run as one, or are better off apart. A temporary is worth some cost."""
    links = [_link(place) for place in spec.places]
    roles = roles_of(links, set(spec.scratch), len(spec.layouts))
    is_copied = spec.device.staged or not all(each.mappable or each.private for each in spec.layouts)
    if not (is_copied or spec.is_tight or _saves_a_cpu_time(spec, roles)):
        return None
    chain = Chain(links, roles, [layout.shape for layout in spec.layouts])
    if not _is_sound(spec, chain) or (problem := _problem(spec, chain)) is None:
        return None
    cutter = ChainCut(chain, problem, boxes or [chain.whole])
    cut = cutter.best(
        at_any_cost or is_copied, BEARABLE if at_any_cost else _GPU_WASTE if is_copied else SLIGHT
    )
    return FusedLaunches(spec, chain, cutter, cut) if cut else None


def _saves_a_cpu_time(spec: Spec, roles: Sequence[Role]) -> bool:
    """No number of launches repays copying an array that changes in place into each tile and out. Between
    ordinary arrays, tiles save less than their enqueues cost, unless each launch must be cut anyway."""
    nbytes = sum(math.prod(each.shape) * each.itemsize for each in spec.layouts)
    return "carried" not in roles and (bool(spec.scratch) or nbytes > spec.limits.memory)


def _link(place: Place) -> Link:
    member = place.member
    footprints = tuple(
        (k, each) for k, each in zip(place.arrays, member.footprints, strict=True) if k is not None
    )
    return Link(member.binding.setting.units, footprints, place.births)


def _is_sound(spec: Spec, chain: Chain) -> bool:
    for k, family in enumerate(spec.families):
        if chain.roles[k] != "input" and spec.families.count(family) > 1:
            return False
        if chain.roles[k] in ("result", "carried") and not chain.shapes[k]:
            return False
    return all(
        place.member.may_repeat or chain.is_sink(link)
        for place, link in zip(spec.places, chain.links, strict=True)
    )


def _problem(spec: Spec, chain: Chain) -> Problem | None:
    footprints, limits = chain.footprints(_names(spec)), spec.limits
    layouts = [_layout(spec, k, role) for k, role in enumerate(chain.roles)]
    carried = [k for k, role in enumerate(chain.roles) if role == "carried"]
    if not any(spec.paged):
        return Problem(footprints, layouts, limits)
    # An array that a GPU holds is better changed there, launch by launch, than copied into each tile.
    sizes = [each.pages.nbytes for each in spec.paged if each and each.pages]
    if any(spec.paged[k] for k in carried) and sum(sizes) <= limits.memory:
        return None
    owners = {each.pages.owner for k in carried if (each := spec.paged[k]) and each.pages}
    paged = without_owners(spec.paged, owners)
    return paged_problem(footprints, layouts, paged, limits, chain.whole)


def _layout(spec: Spec, k: int, role: Role) -> Layout:
    layout = spec.layouts[k]
    if role == "carried":
        return replace(layout, mappable=False, private=True)
    is_partly_updated = any(
        number == k and array in updated_in_part(place.member.findings)
        for place in spec.places
        for number, array in zip(place.arrays, place.member.binding.program.arrays, strict=True)
    )
    # Only PoCL is known to bear buffers that overlap, and writes beyond the share that a tile declares.
    is_delicate = role == "result" or spec.families.count(spec.families[k]) > 1
    if is_partly_updated or (is_delicate and not spec.device._capabilities.computes_in_place):
        return replace(layout, mappable=False)
    return layout


def _names(spec: Spec) -> list[str]:
    names: dict[int, str] = {}
    for place in spec.places:
        program = place.member.binding.program
        for k, array in zip(place.arrays, program.arrays, strict=True):
            if k is not None:
                names.setdefault(k, f"{array.name.removesuffix(' (whole)')} of {program.name}")
    return [names[k] + " (temporary)" * (k in spec.scratch) for k in range(len(names))]


class FusedLaunches:
    """Its tiles are listed, and its kernels built, only once it has been chosen."""

    def __init__(self, spec: Spec, chain: Chain, cutter: ChainCut, cut: Cut) -> None:
        self.spec, self.chain, self.problem = spec, chain, cutter.problem
        self._cutter, self._cut = cutter, cut

    @cached_property
    def arrangement(self) -> Arrangement:
        """Its tiles are boxes of the last launch's grid."""
        last, problem = self.spec.places[-1].member, self.problem
        isolated = all(place.member.binding.program.isolated for place in self.spec.places)
        views = tuple(
            View(k, each.shape, each.strides, each.itemsize) for k, each in enumerate(self.spec.layouts)
        )
        return Arrangement(
            last.binding, last.findings, problem, self._cutter.tiling(self._cut, isolated), views
        )

    def job(self) -> Job:
        """Build its kernels. It has no step if no item is to run."""
        spec, arrangement, steps = self.spec, self.arrangement, self._steps()
        plan = replace(
            plan_of(arrangement, spec.device, steps[-1].group if steps else ()), _explain=self.explain
        )
        warnings = dict.fromkeys(each for place in spec.places for each in warnings_of(place.member.findings))
        is_cut = len(arrangement.tiling.tiles) > 1
        carried = tuple(k for k, role in enumerate(self.chain.roles) if role == "carried" and is_cut)
        budget = spec.limits.max_alloc, spec.limits.memory
        return Job(spec.device, budget, arrangement, steps, plan, tuple(warnings), carried=carried)

    def explain(self) -> list[str]:
        return self._of_tiles(unlisted=())

    def _of_tiles(self, unlisted: Collection[int]) -> list[str]:
        places = self.spec.places
        names = ", ".join(dict.fromkeys(place.member.binding.program.name for place in places))
        return [
            f"{places[-1].launch + 1} launches are fused ({names})",
            *explain(self.arrangement, unlisted),
            precision_on(self.spec.device, list({id(p.member): p.member.findings for p in places}.values())),
        ]

    def arranged(self, place: Place, tiles: list[Tile]) -> Arrangement:
        """As of that place's launch alone, with these tiles of its own."""
        member, tiling = place.member, self.arrangement.tiling
        layouts = [
            _unused_layout(view) if k is None else self.problem.layouts[k]
            for k, view in zip(place.arrays, member.binding.views, strict=True)
        ]
        segments = tuple(1 if k is None else tiling.segments[k] for k in place.arrays)
        problem = Problem(member.footprints, layouts, self.problem.limits)
        return Arrangement(
            member.binding, member.findings, problem, replace(tiling, tiles=tiles, segments=segments)
        )

    @staticmethod
    def windows_of(place: Place, windows: Sequence[Window]) -> tuple[Window, ...]:
        """Those of a tile's that the place uses, in its own order."""
        return tuple(
            packed(_unused_layout(view), UNTOUCHED) if k is None else windows[k]
            for k, view in zip(place.arrays, place.member.binding.views, strict=True)
        )

    def _steps(self) -> tuple[JobStep, ...]:
        places = self.spec.places
        parts: list[dict[Box, list[Tile]]] = [{} for _ in places]
        for tile in self.arrangement.tiling.tiles:
            for place, own, boxes in zip(places, parts, self.chain.visit(tile.box).boxes, strict=True):
                windows = self.windows_of(place, tile.windows)
                own[tile.box] = [Tile(box, windows) for box in boxes]
        # The steps of a loop are a few launches over and over, each of which is built once.
        alike: dict[tuple[Member, tuple[int | None, ...]], tuple[Place, list[Tile]]] = {}
        for place, own in zip(places, parts, strict=True):
            _, tiles = alike.setdefault((place.member, place.arrays), (place, []))
            tiles.extend(each for some in own.values() for each in some)
        built = {key: self._step(place, tiles) for key, (place, tiles) in alike.items() if tiles}
        return tuple(
            replace(
                step, scalars=(replace(step.scalars[0], launch=place.launch),), arrays=place.arrays, parts=own
            )
            for place, own in zip(places, parts, strict=True)
            if (step := built.get((place.member, place.arrays)))
        )

    def _step(self, place: Place, tiles: list[Tile]) -> JobStep:
        return step_for(self.arranged(place, tiles), place.member.call, self.spec.device, place.member.fixed)


def _unused_layout(view: View) -> Layout:
    return Layout(view.shape, view.strides, view.itemsize, False)
