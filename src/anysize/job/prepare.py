"""Preparing the job for one launch: analysing it, cutting it into tiles, generating its code and building that."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.codegen.expressions import FP64, WIDE_ATOMICS
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Call, Shape
from anysize.compiler.ir.printer import program_text
from anysize.compiler.ir.types import F32, Number
from anysize.compiler.passes.outline import Outline, outline_of
from anysize.errors import DeviceError, KernelError, refusal
from anysize.job import tuning_records
from anysize.job.arrange import arrange
from anysize.job.compile import Compiled, compile_launch
from anysize.job.groups import (
    GroupRefused,
    limits_before_building,
    refuse_group,
    with_built_limit,
    with_first_legal,
)
from anysize.job.job import Budget, Job, JobStep, ScalarLayout
from anysize.job.specialise import specialise
from anysize.plan.problem import Limits, shape_of
from anysize.plan.schedule import THREADS, GroupLimit, choose_group, group_problem
from anysize.report.arrangement import Arrangement
from anysize.report.explain import explain, precision_on
from anysize.report.reports import Plan
from anysize.runtime.devices import Device
from anysize.runtime.host import host_memory_limit
from anysize.runtime.opencl import programs
from anysize.runtime.opencl.stage import Stage
from anysize.runtime.opencl.textures import image_sides
from anysize.runtime.storage import is_in_memory

# A launch of fewer statements than this ends within a second or so, and needs no slices to answer Ctrl-C.
_QUICK_STATEMENTS = 2**32
# A slice of items that take no more trips than this ends within a second or so too.
_QUICK_TRIPS = 2**20
# A launch that is larger than this, and than this share of the device's memory, takes its turn at that memory.
_MOST_IN_PLACE_BYTES, _IN_PLACE_SHARE = 2**22, 64
# A group that took more local memory would leave room for too few others.
_MOST_LOCAL_BYTES = 40 * 2**10
_LOSSY_INDEX = (
    "this turns an index above 2**24 into a float32, which cannot hold it exactly",
    "Use az.float64(...) here, or leave floats=az.float32 out of @az.kernel.",
)
# The work items that keep one compute unit busy enough for a slice of a long launch to run at full speed.
_BUSY_ITEMS = {"cpu": 16, "display": 1024, "gpu": 16384}


class Unsupported(DeviceError):
    """This device lacks something that the kernel needs; another may have it."""


def warnings_of(findings: Findings) -> tuple[str, ...]:
    return tuple(at.describe(*_LOSSY_INDEX) for at in dict.fromkeys(findings.notes.lossy))


def prepare(
    call: Call,
    scalars: Sequence[Number],
    device: Device,
    budget: Budget,
    boxes: Sequence[Box] | None = None,
) -> Job:
    """`boxes` are what is left to run, if a part of the launch has run already."""
    programs.start_compiler(device, partial(program_text, call.program))
    job = first_legal_job(call, scalars, device, budget, boxes)
    tuned = tuning_records.find(job.step.stage.built.key, call.grid)
    if tuned and tuned != job.fixed and (not call.groups or tuned in candidate_groups(call)):
        with contextlib.suppress(GroupRefused):  # it was tuned under other limits
            return job_with_group(call, scalars, device, budget, boxes, tuned)
    return job


def first_legal_job(
    call: Call, scalars: Sequence[Number], device: Device, budget: Budget, boxes: Sequence[Box] | None
) -> Job:
    return with_first_legal(
        candidate_groups(call), partial(job_with_group, call, scalars, device, budget, boxes)
    )


def candidate_groups(call: Call) -> Sequence[Shape | None]:
    user = outline_of(call.program).group_user
    if user and not call.groups:
        cure = "f[grid].with_group(64)(...)"
        cure += ", or @az.kernel(group=64)" if call.program.isolated else ""
        raise refusal(
            user.at, "this depends on the work-group, so the kernel must be given one", f"Write {cure}."
        )
    for group in call.groups:
        if len(group) != len(call.grid):
            raise KernelError(
                f"the group {group} must have one size for each of the grid's {len(call.grid)} axes"
            )
    if not user or call.program.isolated:
        return call.groups or [None]
    dividing = [
        group for group in call.groups if not any(n % g for n, g in zip(call.grid, group, strict=True))
    ]
    if not dividing:
        raise refusal(
            user.at,
            f"this depends on the work-group, so the group {call.groups[0][::-1]} "
            f"must divide the grid {call.grid[::-1]}",
            "Round the grid up to whole groups, and guard the accesses.",
        )
    return dividing


def job_with_group(
    call: Call,
    scalars: Sequence[Number],
    device: Device,
    budget: Budget,
    boxes: Sequence[Box] | None,
    fixed: Shape | None,
    may_stream: bool = True,
) -> Job:
    outline = outline_of(call.program)
    binding, findings = specialise(call, scalars, fixed if outline.group_user else None, device.kind)
    limits = limits_of(device, budget, call.arrays, [findings], may_stream)
    arrangement = arrange(call, binding, findings, limits, boxes or call.boxes or [binding.setting.whole])
    step = step_for(arrangement, call, device, fixed)
    plan, warnings = plan_of(arrangement, device, step.group), warnings_of(arrangement.findings)
    is_in_place = all(isinstance(array, np.ndarray) for array in call.arrays) and _is_in_place(
        arrangement, device
    )
    return Job(device, budget, arrangement, (step,), plan, warnings, fixed, is_in_place=is_in_place)


def step_for(arrangement: Arrangement, call: Call, device: Device, fixed: Shape | None) -> JobStep:
    outline, binding = outline_of(call.program), arrangement.binding
    group_limits = limits_before_building(device, binding.program.body, binding.group)
    capabilities, strips = device._capabilities, not (device._wants_short_items or fixed)
    offered = {*[FP64] * device.fp64, *capabilities.dialect.wide_atomics}

    def step_with(local_bytes: int) -> JobStep:
        dialect = replace(capabilities.dialect, local_bytes=local_bytes)
        compiled = compile_launch(
            arrangement, dialect, strips, outline.variants, offered, device.compute_units
        )
        check_support(call, compiled, device)
        built, group = _build_and_group(compiled, fixed, group_limits, device)
        scalars = (scalar_layout(compiled, outline),)
        return JobStep(_stage(compiled, built, group, device), compiled, _shown(group, call), scalars)

    if device.staged and not fixed and device.max_group >= THREADS:
        # A cooperative schedule has a group of one size, which the built kernel may turn out not to allow.
        with contextlib.suppress(GroupRefused):
            return step_with(min(capabilities.local_bytes, _MOST_LOCAL_BYTES))
    return step_with(0)


def _is_in_place(arrangement: Arrangement, device: Device) -> bool:
    tiling = arrangement.tiling
    most = max(_MOST_IN_PLACE_BYTES, device.memory // _IN_PLACE_SHARE)
    if tiling.strategy != "whole" or len(tiling.tiles) > 1 or tiling.peak_bytes > most:
        return False
    arrays = zip(tiling.tiles[0].windows, arrangement.problem.layouts, arrangement.views, strict=True)
    return device._capabilities.computes_in_place and all(
        layout.mappable
        and (window.direct or window.region is None)
        and not (view.reshaped or view.copied is not None)
        for window, layout, view in arrays
    )


def _build_and_group(
    compiled: Compiled, fixed: Shape | None, limits: Sequence[GroupLimit], device: Device
) -> tuple[programs.Built, Shape]:
    binding = compiled.arrangement.binding
    # A flat grid that became rows has its groups along them.
    group = fixed and (1,) * (len(binding.grid) - len(fixed)) + fixed
    if group:  # before the build too, which a group that is far too large may crash
        _check_group(compiled, group, limits, device)
    built = programs.build(device, compiled.source)
    if not compiled.schedule.whole_groups:  # where the driver sees groups of one item
        limits = with_built_limit(limits, built.max_group)
    group = group or _default_group(compiled, limits, device)
    _check_group(compiled, group, limits, device)
    return built, group


def scalar_layout(compiled: Compiled, outline: Outline, launch: int = 0) -> ScalarLayout:
    added = compiled.arrangement.binding.added
    sources = tuple(
        (None, added[var.name]) if var.name in added else (outline.names.index(var.name), 0)
        for var in compiled.source.scalars
    )
    return ScalarLayout(compiled.source.scalar_format, sources, launch)


def limits_of(
    device: Device,
    budget: Budget,
    arrays: Sequence[Any],
    findings: Sequence[Findings],
    may_stream: bool,
) -> Limits:
    has_files = not all(map(is_in_memory, arrays))
    # Streamed tiles are not timed, so where a long one would be killed, tiles run in order and in slices.
    may_be_killed = device._capabilities.has_watchdog and any(each.notes.trips for each in findings)
    is_streamed = may_stream and (not may_be_killed if device.staged else has_files)
    # Two of the kernel's arguments are not arrays.
    max_buffers = device._capabilities.dialect.max_parameter_bytes // 8 - 2
    host = host_memory_limit() // 2 if has_files else math.inf  # the files' caches have the other half
    return Limits(
        *budget,
        max_buffers,
        device._capabilities.streams if is_streamed else 0,
        device.staged,
        host,
        device._budget.stated,
        image_sides=partial(image_sides, device),
    )


def check_support(call: Call, compiled: Compiled, device: Device) -> None:
    name = call.program.name
    if FP64 in compiled.source.needs and not device.fp64:
        has_python_floats = call.program.isolated and call.program.floats != F32
        option = " and write @az.kernel(floats=az.float32)" * has_python_floats
        raise Unsupported(
            f"the kernel '{name}' computes in float64, and {device.name} has no fp64 (cl_khr_fp64 or cl_amd_fp64).\n"
            f"Pass float32 arrays{option}, or choose a device that has it."
        )
    if WIDE_ATOMICS in compiled.source.needs and not device.atomics64:
        raise Unsupported(
            f"the kernel '{name}' updates 64-bit elements atomically, and {device.name} has no {WIDE_ATOMICS}.\n"
            "Use a 32-bit array, or choose a device that has it."
        )


def _check_group(compiled: Compiled, group: Shape, limits: Sequence[GroupLimit], device: Device) -> None:
    if reason := group_problem(compiled.schedule, group, limits, device._capabilities.max_group_along):
        raise refuse_group(
            device, group if compiled.arrangement.binding.program.isolated else group[::-1], reason
        )


def _default_group(compiled: Compiled, limits: Sequence[GroupLimit], device: Device) -> Shape:
    shape = shape_of(compiled.arrangement.tiling.tiles[0].box)
    most = min(limit.size for limit in limits)
    return choose_group(
        compiled.schedule, shape, most, device._capabilities.max_group_along, compiled.crossed
    )


def _stage(compiled: Compiled, built: programs.Built, group: Shape, device: Device) -> Stage:
    kind = "cpu" if device.kind == "cpu" else "display" if device._capabilities.has_watchdog else "gpu"
    busy = _BUSY_ITEMS[kind] * device.compute_units // math.prod(compiled.arrangement.binding.group or ())
    describe = partial(compiled.describe, group=group, compute_units=device.compute_units)
    findings = compiled.arrangement.findings
    work = compiled.work or sum(1 for _ in walk.statements(findings.body)) * findings.notes.most_trips
    is_heavy = work * math.prod(compiled.arrangement.binding.grid) > _QUICK_STATEMENTS
    return Stage(
        built,
        compiled.source,
        compiled.schedule.order,
        describe,
        max(busy, 2 * device.compute_units),
        is_heavy,
        has_long_items=findings.notes.most_trips > _QUICK_TRIPS,
    )


def _shown(group: Shape, call: Call) -> Shape:
    """In the order of the user's own grid."""
    shown = group if len(group) == len(call.grid) else (math.prod(group),)
    return shown if call.program.isolated else shown[::-1]


def plan_of(arrangement: Arrangement, device: Device, group: Shape) -> Plan:
    tiling = arrangement.tiling
    return Plan(
        device.name,
        tiling.strategy,
        len(tiling.tiles),
        group,
        tiling.peak_bytes + arrangement.problem.limits.paged,
        tiling.largest_alloc,
        tiling.bytes_in,
        tiling.bytes_out,
        partial(_explanation, arrangement, device),
        _arrangement=arrangement,
    )


def _explanation(arrangement: Arrangement, device: Device) -> list[str]:
    return [*explain(arrangement), precision_on(device, [arrangement.findings])]
