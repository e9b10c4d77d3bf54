"""The request for a run of a block's launches that are fused."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from anysize.compiler.ir.call import Box
from anysize.errors import TooLargeError
from anysize.fusion.building import FusedLaunches, fuse_launches
from anysize.fusion.celled import in_cells
from anysize.fusion.roots import Root
from anysize.fusion.spec import pseudo_call
from anysize.job.job import Budget, Job
from anysize.job.request import Request
from anysize.launch.deferral import Recorded
from anysize.runtime.devices import Device


class FusedRequest(Request):
    """Its call has the last launch's grid, and the arrays of them all."""

    __slots__ = ("_fused",)
    is_fused = True

    def __init__(
        self, fused: FusedLaunches, launches: Sequence[Recorded], arrays: Sequence[Root], started: float
    ) -> None:
        last, spec = launches[-1], fused.spec
        super().__init__(last.call, spec.device, True, last.progress, started)
        self._fused, self.call = fused, pseudo_call(arrays, spec.scratch, spec.places[-1].member)
        self.scalars = [each.scalars for each in launches]

    def key(self, device: Device) -> Hashable:
        return self._fused

    def prepare(self, device: Device, budget: Budget, boxes: Sequence[Box] | None = None) -> Job:
        spec = self._fused.spec
        limits = replace(spec.limits, max_alloc=budget[0], memory=budget[1])
        paged = spec.paged if self.call.allocations else (None,) * len(spec.paged)
        if (limits, paged, boxes) == (spec.limits, spec.paged, None):
            return in_cells(self._fused).job()
        if smaller := fuse_launches(replace(spec, limits=limits, paged=paged), True, boxes and tuple(boxes)):
            return smaller.job()
        raise TooLargeError("the launches cannot be fused in so little memory")
