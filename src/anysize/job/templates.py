"""Templates: a job that is prepared once with symbols for its sizes, and then costs only arithmetic for new ones.

Once a kernel has been launched with two different sizes, `prepare` is traced with symbols for those that differed.
The guards of the trace say for which other sizes every proof and every choice in it holds as well.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from operator import attrgetter
from struct import Struct
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import Footprint
from anysize.compiler.codegen.program import Source
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.nodes import Program
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.outline import outline_of
from anysize.job.job import Budget, Job
from anysize.job.prepare import prepare
from anysize.job.views import families
from anysize.report.reports import Plan
from anysize.runtime.devices import Device
from anysize.runtime.opencl.programs import Built
from anysize.runtime.opencl.stage import Numbers, packed_command
from anysize.runtime.replay import Table, Variation, spans_of
from anysize.symbolic.function import Tracing
from anysize.symbolic.numbers import fixed, value_of

# The grid; the steering scalars; each NumPy array's shape and strides; on a GPU, the size of each resident array's
# allocation and its place there; and if some arrays interleave, how far each starts from the first of its family.
# A template serves requests that differ only in these.
Sizes: TypeAlias = tuple[Shape, tuple[Number, ...], tuple[tuple[Shape, ...], ...], tuple[Shape, ...], Shape]

_MOST_TEMPLATES = 16
# A launch of more tiles takes far longer than its analysis, and its plan would have too many guards.
_MOST_TILES = 64
# A trace costs about two analyses. Where templates are seldom used again, few more are made.
_FIRST_CREDIT, _MOST_CREDIT, _CREDIT_FOR_PREPARING = 4.0, 8.0, 1 / 8
_figures = attrgetter(*[each.name for each in fields(Plan) if each.compare])
_SHARED = Program, Source, Built, Device, Struct, np.dtype


class Template:
    def __init__(self, tracing: Tracing, job: Job) -> None:
        """`job` is what the trace gave."""
        stage, tile = job.step.stage, job.arrangement.tiling.tiles[0]
        self.serves: Callable[[Sizes], bool | None] = tracing.function(True)
        self._job: Callable[[Sizes], Job] = tracing.function(job, _SHARED, _analysed_on_demand(job))
        # How the items are dealt out has guards of its own, which are no reason to analyse again.
        self._launch: Callable[[Sizes], tuple[Numbers, tuple, tuple] | None] = tracing.function(
            (stage.numbers(tile, tile.box), spans_of(tile), _figures(job.plan))
        )
        # On a GPU, a step number seldom changes more than the scalars that are packed.
        self._steers_launch = tracing.last_uses(tracing.inputs[1])
        self._tables: dict[int, Table] = {}
        # Where a long launch would be killed, whether it may go whole depends on the time that the last took.
        is_timed = stage.may_be_long and job.device._capabilities.has_watchdog
        self._varies = job.plan.tiles == 1 and not is_timed

    def job(self, sizes: Sizes) -> Job:
        """For sizes that it serves."""
        job = self._job(sizes)
        job.tables, tile = self._tables, job.arrangement.tiling.tiles[0]
        if launch := self._launch(sizes):
            job.steps[0].stage.command(tile, tile.box, launch[0])
        if launch and self._varies:
            job.vary = partial(self._variation, sizes, _figures(job.plan))
        return job

    def _variation(
        self, own: Sizes, figures: tuple, grid: Shape, steering: tuple[Number, ...]
    ) -> tuple[Variation | None, Plan] | None:
        """For the job with these sizes and figures."""
        sizes, variation = (grid, steering, own[2], own[3], own[4]), None
        if not self.serves(sizes):
            return None
        if self._steers_launch or grid != own[0]:
            if not (launch := self._launch(sizes)):
                return None
            numbers, spans, figures = launch
            variation = Variation(packed_command(numbers), spans)
        return variation, Plan(*figures, partial(self._explanation, sizes))  # type: ignore[call-arg, arg-type]

    def _explanation(self, sizes: Sizes) -> list[str]:
        return self._job(sizes).plan._explain()


class Templates:
    """Those for the requests that differ only in their sizes, under one budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._templates: tuple[Template, ...] = ()  # the one that was used last comes first
        self._prepared: list[Sizes] = []  # the first sizes that took an analysis, and the latest
        self._tiles = 0  # in the latest of those
        self._credit = _FIRST_CREDIT

    def job_for(self, sizes: Sizes) -> Job | None:
        for template in (templates := self._templates):
            if template.serves(sizes):
                if template is not templates[0]:
                    self._templates = template, *(each for each in templates if each is not template)
                self._credit += 1
                return template.job(sizes)
        return None

    def note_prepared(self, sizes: Sizes, job: Job) -> None:
        self._credit = min(self._credit + _CREDIT_FOR_PREPARING, _MOST_CREDIT)
        self._prepared = [*self._prepared[:1], *self._prepared[1:][-2:], sizes]
        self._tiles = job.plan.tiles

    def _may_pay(self, sizes: Sizes) -> bool:
        """The search for a tile's shape takes other branches for each grid."""
        if not self._prepared or self._credit < 1:
            return False
        return self._tiles == 1 or (self._tiles <= _MOST_TILES and sizes[0] == self._prepared[-1][0])

    def trace(self, call: Call, scalars: Sequence[Number], sizes: Sizes, device: Device) -> Job | None:
        """The job, by way of a new template. None if it is to be prepared as usual."""
        if not self._may_pay(sizes):
            return None
        self._credit = min(self._credit, _MOST_CREDIT) - 1
        # If a fault is the launch's and not the trace's, the usual way raises it too.
        with suppress(Exception), Tracing(sizes, self._prepared) as tracing:
            job = prepare(*_with_sizes(call, scalars, tracing.inputs), device, self.budget)
            template = Template(tracing, job)
            self._templates = (template, *self._templates)[:_MOST_TEMPLATES]
            return template.job(sizes)
        return None


def _with_sizes(call: Call, scalars: Sequence[Number], sizes: Sizes) -> tuple[Call, list[Number]]:
    grid, steering, geometries, places, distances = sizes
    values = list(scalars)
    for position, value in zip(outline_of(call.program).steering, steering, strict=True):
        values[position] = value
    arrays, related = list(call.arrays), families(call.arrays)
    for k, geometry in enumerate(geometries):
        if geometry:
            family = related[k] if related else None
            root, distance = (family[0], distances[k]) if family else (k, 0)
            arrays[k] = _TracedArray.of(arrays[k], root, distance, *geometry)
    allocations = dict(call.allocations)
    for (k, allocation), (nbytes, offset) in zip(call.allocations.items(), places, strict=False):
        address = arrays[k].ctypes.data - offset
        allocations[k] = SimpleNamespace(serial=allocation.serial, nbytes=nbytes, address=address)
    return replace(call, grid=grid, arrays=arrays, allocations=allocations), values


class _TracedArray(np.ndarray):
    """The same array, with symbols for its shape, strides and address. They are fixed if NumPy sees the real ones."""

    _geometry: tuple[Any, Any, Any]
    _root: int  # the first array of its family

    @staticmethod
    def of(array: np.ndarray, root: int, distance: Any, shape: tuple, strides: tuple) -> "_TracedArray":
        traced = array.view(_TracedArray)
        traced._geometry = shape, strides, array.ctypes.data - value_of(distance) + distance
        traced._root = root
        return traced

    shape = property(lambda self: self._geometry[0])
    strides = property(lambda self: self._geometry[1])
    ctypes = property(lambda self: SimpleNamespace(data=self._geometry[2]))
    size = property(lambda self: math.prod(self.shape))
    nbytes = property(lambda self: self.size * self.itemsize)

    def _plain(self) -> np.ndarray:
        for number in (*self.shape, *self.strides, self.ctypes.data):
            fixed(number)
        return self.view(np.ndarray)

    def __getitem__(self, key: Any) -> Any:
        return self._plain()[key]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.may_share_memory:
            answer = super().__array_function__(function, types, args, kwargs)
            # The request's key has the families, but does not say which two of one family lie apart.
            if answer or len({getattr(arg, "_root", None) for arg in args}) > 1:
                return answer
        return function(*[arg._plain() if type(arg) is _TracedArray else arg for arg in args], **kwargs)


def _analysed_on_demand(job: Job) -> dict[int, object]:
    """What the analysis found is too much to copy, and a job runs without it. Only explanations and the like ask."""
    findings = _LaterFindings(job.arrangement.binding)
    return {id(job.arrangement.findings): findings} | {
        id(each): _LaterFootprint(findings, each.name, each.is_read, each.is_written)
        for each in job.arrangement.problem.footprints
    }


@dataclass
class _LaterFindings:
    binding: Binding

    @cached_property
    def real(self) -> Findings:
        return self.binding.analyse()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


@dataclass
class _LaterFootprint:
    findings: _LaterFindings
    name: str
    is_read: bool
    is_written: bool

    @cached_property
    def real(self) -> Footprint:
        return Footprint(self.name, self.findings.real, self.findings.binding.setting)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)
