"""A launch on the reference interpreter. It refuses the same kernels as a device does."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.compiler.analysis.guards import has_guards
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.binding import View
from anysize.compiler.passes.outline import outline_of
from anysize.job.overlap import identity
from anysize.job.placement import Placement
from anysize.job.prepare import candidate_groups
from anysize.job.request import Request
from anysize.job.resident import without_resident_arrays
from anysize.job.specialise import analyses_for, specialise
from anysize.job.views import realise
from anysize.report.explain import precision
from anysize.report.reports import Plan, Report
from anysize.runtime.storage import store_of
from anysize.runtime.store import all_of


class WithoutDevice(Placement):
    """On the interpreter, or nowhere if the grid is empty."""

    def run(self, request: Request) -> Report:
        if items := math.prod(request.call.grid):
            call = without_resident_arrays(request.call)
            if all(type(array) is np.ndarray for array in call.arrays):  # then like calls share one analysis
                key = Request(call, request.device, is_chosen=True).key(request.device)
                call = replace(call, analyses={} if key is None else analyses_for((key, call.fold)))
            plan = _plan(call, request.scalars[0])
            _interpret(call)
        else:
            plan = self.plan(request)
        if request.progress:
            request.progress(items, items)
        return Report._of(plan, time.perf_counter() - request.started, request.started)

    def plan(self, request: Request) -> Plan:
        if 0 in request.call.grid:
            return Plan._of_nothing(request.device.name, len(request.call.grid), "the grid is empty")
        return _plan(request.call, request.scalars[0])


def _plan(call: Call, scalars: Sequence[Number]) -> Plan:
    group = candidate_groups(call)[0]
    specialise(call, scalars, group if outline_of(call.program).group_user else None)
    shown = group or (1,) * len(call.grid)
    bodies = [outline_of(call.program).simplified.body]
    explanation = [
        "the interpreter runs each work item in turn, in the arrays themselves",
        precision(bodies, bodies),
    ]
    return Plan(
        "python", "whole", 1, shown if call.program.isolated else shown[::-1], 0, 0, 0, 0, explanation.copy
    )


def _interpret(call: Call) -> None:
    group = candidate_groups(call)[0] if outline_of(call.program).group_user else None
    written = outline_of(call.program).written
    # Arguments that are one array get one copy, by way of the argument that is written.
    keys = [None if isinstance(array, np.ndarray) else identity(array) for array in call.arrays]
    order = sorted(range(len(keys)), key=written.__contains__)
    stores = {keys[k]: (store_of(call.arrays[k]), call.arrays[k].shape) for k in order if keys[k] is not None}
    copies = {key: np.empty(shape, store.dtype) for key, (store, shape) in stores.items()}
    for key, copy in copies.items():
        stores[key][0].read(all_of(copy.shape), copy)
    loaded = replace(call, arrays=[copies.get(*pair) for pair in zip(keys, call.arrays, strict=True)])
    interpret(with_conflicts_resolved(loaded, group), group)
    for key in {keys[k] for k in written} & copies.keys():
        stores[key][0].write(all_of(copies[key].shape), copies[key])


def with_conflicts_resolved(call: Call, group: Shape | None) -> Call:
    """The call itself, or, if its items conflict, the program that the analysis makes of it for a device."""
    if not call.program.isolated:
        return call
    outline = outline_of(call.program)
    scalars = outline.all_scalars(call)
    binding, _ = specialise(call, scalars, group)
    program = binding.program
    if not (program.serial or has_guards(program.body)):
        return call
    values = dict(zip(outline.names, scalars, strict=True)) | dict(binding.added)
    snapshots: dict[View, Any] = {}
    return Call(
        replace(program, isolated=group is not None),
        binding.grid,
        [realise(view, call.arrays, snapshots) for view in binding.views],
        [values[var.name] for var in program.scalars],
    )
