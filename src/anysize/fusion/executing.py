"""Running one pipeline, with less memory if the driver refuses what its own figures allowed."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anysize.compiler.passes.outline import outline_of
from anysize.errors import DeviceError, TooLargeError
from anysize.fusion.building import Pipeline, pipeline_for
from anysize.fusion.celled import in_cells
from anysize.fusion.roots import Root
from anysize.fusion.spec import pseudo_call
from anysize.job.execute import MOST_REFUSALS, counter, lower_budgets, report_of, warn
from anysize.job.groups import GroupRefused
from anysize.job.job import Unsupported
from anysize.job.placing import Placing
from anysize.job.resident_run import with_traffic
from anysize.launch.deferral import Recorded
from anysize.report.reports import Report
from anysize.runtime.borders import WithBorders
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.executor import Execution
from anysize.runtime.residence import Paged
from anysize.runtime.resident import pending
from anysize.runtime.storage import storage_of
from anysize.runtime.store import Store


def run_pipeline(
    pipeline: Pipeline, launches: Sequence[Recorded], arrays: Sequence[Root], started: float
) -> Report | None:
    """None, with no array changed, if the launches must run one by one after all."""
    try:
        pipeline = in_cells(pipeline)
        if not pipeline.build():
            return None
    except (TooLargeError, Unsupported, GroupRefused):  # on its own, a launch has more ways out
        return None
    warn(pipeline.warnings)
    run = _Run(pipeline, launches, arrays, started)
    try:
        return with_traffic(run.run) if run.call.homes else run.run()
    except AllocationRefused as refusal:
        if not any(execution.done for execution in run.executions):
            return None
        raise DeviceError(
            f"{pipeline.spec.device.name} refused memory in the middle of a fused block ({refusal}), and its tiles "
            "cannot be cut any smaller.\nFree some of its memory, or use another device."
        ) from None


class _Run:
    def __init__(
        self, pipeline: Pipeline, launches: Sequence[Recorded], arrays: Sequence[Root], started: float
    ) -> None:
        self._pipeline, self._started = pipeline, started
        self._scalars = [outline_of(each.call.program).all_scalars(each.call) for each in launches]
        spec, last = pipeline.spec, launches[-1]
        self.call = pseudo_call(arrays, spec.scratch, spec.places[-1].member)
        self._storages: list[Store] = [storage_of(array) for array in self.call.arrays]
        units = math.prod(pipeline.arrangement.binding.setting.units)
        self._advance = last.progress and counter(last.progress, math.prod(last.call.grid), units)
        self.executions: list[Execution] = []

    def run(self) -> Report:
        placing = Placing(self._pipeline.spec.device, self._pipeline.arrangement, self.call)
        with placing.on_device():
            if self.call.homes:
                pending.settle({home.serial for home in self.call.homes.values()})
            try:
                self._attempt(placing.buffers)
            except AllocationRefused as refusal:
                placing.spill({})
                self._recover(refusal)
        return report_of(self._pipeline.plan, self.executions, self._started)

    def _attempt(self, paged: Paged | None = None) -> None:
        pipeline = self._pipeline
        tiling, layouts = pipeline.arrangement.tiling, pipeline.arrangement.problem.layouts
        for k, role in enumerate(pipeline.chain.roles):
            if role == "carried" and len(tiling.tiles) > 1:
                self._storages[k] = WithBorders(self._storages[k], [tile.windows[k] for tile in tiling.tiles])
        steps = pipeline.steps(self._scalars)
        self.executions.append(
            Execution(pipeline.spec.device, tiling, steps, layouts, self._storages, self._advance, paged)
        )
        self.executions[-1].run()

    def _recover(self, refusal: AllocationRefused) -> None:
        while len(self.executions) <= MOST_REFUSALS and (smaller := self._smaller(refusal)):
            self._pipeline = smaller
            try:
                self._attempt()
            except AllocationRefused as again:
                refusal = again
            else:
                smaller.spec.device._budget.learn((smaller.spec.limits.max_alloc, smaller.spec.limits.memory))
                return
        raise refusal

    def _smaller(self, refusal: AllocationRefused) -> Pipeline | None:
        spec, last = self._pipeline.spec, self.executions[-1]
        done = {tile.box for tile in last.done}
        left = tuple(tile.box for tile in last.tiling.tiles if tile.box not in done)
        is_untouched = not any(execution.done for execution in self.executions)
        for max_alloc, memory in lower_budgets(refusal, (spec.limits.max_alloc, spec.limits.memory)):
            limits = replace(spec.limits, max_alloc=max_alloc, memory=memory)
            lower = replace(spec, limits=limits, paged=(None,) * len(spec.paged))
            if pipeline := pipeline_for(lower, True, None if is_untouched else left):
                return pipeline
        return None
