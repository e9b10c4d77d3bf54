"""Cutting a specialised launch for one device, trying other views of its arrays where the plain one is poor."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import Footprint, Region
from anysize.compiler.analysis.inspection import InspectedFootprint
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Call, Extremes
from anysize.compiler.ir.nodes import Array, Update
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reshape import separate_reads, unflatten_arrays
from anysize.errors import KernelError, TooLargeError
from anysize.job.paging import paged_layouts
from anysize.job.views import families, layout_of
from anysize.plan.paging import paged_problem
from anysize.plan.problem import Limits, Problem
from anysize.plan.textures import with_textures
from anysize.plan.tiles import estimate_cost, plan_tiles
from anysize.report.arrangement import Arrangement

# The other views cost a division at each access, so they must save this much in bytes moved and tiles.
_WASTEFUL = 2


def arrange(
    call: Call, binding: Binding, findings: Findings, limits: Limits, boxes: Sequence[Box]
) -> Arrangement:
    if binding.program.serial and (limits.staged or call.is_lowered):
        limits = replace(limits, streams=0)  # its tiles must take turns too
    if call.allocations and limits.staged:
        # One item may span more pieces than a kernel takes, where the host could pack what it needs.
        with suppress(TooLargeError):
            return _arrange(call, binding, findings, limits, boxes)
    return _arrange(replace(call, allocations={}), binding, findings, limits, boxes)


def _arrange(
    call: Call, binding: Binding, findings: Findings, limits: Limits, boxes: Sequence[Box]
) -> Arrangement:
    problem = problem_of(call, binding, findings, limits)
    if not call.is_lowered and (
        textured := with_textures(problem, binding.program.arrays, findings.body, boxes[0])
    ):
        with suppress(TooLargeError):  # its samples can still be emulated
            return _cut(binding, findings, textured, boxes)
    if not problem.excess(problem.windows(binding.setting.whole)) or not (
        other := _reshaped(call, binding, findings)
    ):
        return _cut(binding, findings, problem, boxes)
    other_findings = other.analyse()
    other_problem = problem_of(call, other, other_findings, limits)
    costs = [estimate_cost(candidate, boxes) for candidate in (problem, other_problem)]
    if costs[1] * _WASTEFUL < costs[0]:
        return _cut(other, other_findings, other_problem, boxes)
    return _cut(binding, findings, problem, boxes)


def _cut(binding: Binding, findings: Findings, problem: Problem, boxes: Sequence[Box]) -> Arrangement:
    return Arrangement(binding, findings, problem, plan_tiles(problem, boxes, binding.program.isolated))


def _reshaped(call: Call, binding: Binding, findings: Findings) -> Binding | None:
    if call.stated:
        return None
    other = separate_reads(binding, findings)
    in_memory = {
        array.name
        for array, view in zip(other.program.arrays, other.views, strict=True)
        if isinstance(call.arrays[view.argument], np.ndarray)
    }
    other = unflatten_arrays(
        other, other.analyse() if len(other.views) > len(binding.views) else findings, in_memory
    )
    return other.without_unused_arrays() if len(other.views) > len(binding.views) else None


def problem_of(call: Call, binding: Binding, findings: Findings, limits: Limits) -> Problem:
    setting, related = binding.setting, families(call.arrays)
    partial = updated_in_part(findings)
    footprints, layouts = footprints_of(call, binding, findings), []
    for array, view in zip(binding.program.arrays, binding.views, strict=True):
        family = related[view.argument] if related else None
        if family is None and sum(other.argument == view.argument for other in binding.views) > 1:
            family = view.argument, 0
        layouts.append(layout_of(view, call.arrays, family, not limits.staged and array not in partial))
    if call.allocations:
        return paged_problem(
            footprints, layouts, paged_layouts(call, binding.views, limits), limits, setting.whole
        )
    return Problem(footprints, layouts, limits)


def updated_in_part(findings: Findings) -> set[Array]:
    """An atomic on a part of a word rewrites the whole word, which may reach past the user's array."""
    return {
        stmt.array
        for stmt in walk.accesses(findings.body)
        if isinstance(stmt, Update) and stmt.atomic and stmt.array.type.itemsize < 4
    }


def footprints_of(call: Call, binding: Binding, findings: Findings) -> list[Footprint]:
    footprints: list[Footprint] = []
    inspected, extremes = _inspected(call, binding)
    for array, view in zip(binding.program.arrays, binding.views, strict=True):
        if view.argument in inspected:
            footprints.append(InspectedFootprint(array.name, findings, binding.setting, extremes))
            continue
        stated = (call.stated or {}).get(array.name)
        region_of = stated and _stated_region(stated, array.name, binding)
        footprints.append(Footprint(array.name, findings, binding.setting, region_of))
    return footprints


def _inspected(call: Call, binding: Binding) -> tuple[set[int], dict[str, Extremes]]:
    """The arguments whose footprints follow the data, and the extremes of each array that nothing writes."""
    if not (inspection := call.inspection):
        return set(), {}
    written = outline_of(call.program).written
    extremes = {
        array.name: inspection.extremes[view.argument]
        for array, view in zip(binding.program.arrays, binding.views, strict=True)
        if view.argument not in written and not view.reshaped
    }
    return {k for k, array in enumerate(call.program.arrays) if array.name in inspection.arrays}, extremes


def _stated_region(stated: Callable[[Box], slice], name: str, binding: Binding) -> Callable[[Box], Region]:
    (length,), group = binding.setting.shapes[name], binding.group or (1,) * len(binding.grid)

    def region_of(box: Box) -> Region:
        part = stated(tuple((low * g, high * g) for (low, high), g in zip(box, group, strict=True)))
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise KernelError(f"access[{name!r}] must return a slice without a step, and returned {part!r}")
        # A halo may reach past either end; that is not Python's counting from the end.
        low = min(max(int(part.start or 0), 0), length)
        return (((low, length if part.stop is None else min(max(int(part.stop), low), length)),),)

    return region_of
