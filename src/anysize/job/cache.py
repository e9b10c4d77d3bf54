"""Finding the job for a request: one that was prepared for a like request, or a new one."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from anysize.caches import Cache
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import Outline
from anysize.errors import Error, TooLargeError
from anysize.job.job import Budget, Job
from anysize.job.overlap import relations
from anysize.job.paging import placement
from anysize.job.prepare import Unsupported
from anysize.job.templates import Sizes, Templates
from anysize.job.views import families, store_key
from anysize.plan.tiles import ItemTooLarge
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import Device
from anysize.runtime.host import host_memory_limit
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.scratch import scratch_of

if TYPE_CHECKING:
    from anysize.job.request import Request

_OWNS_DATA = 4  # NPY_ARRAY_OWNDATA

# A refusal is kept too, with the budget that it was for, so that a launch that must move on is not planned again.
_jobs: Cache[Hashable, Job | tuple[Budget, type[Error], str]] = Cache(512)
# By the part of their key that is not sizes. Their jobs are kept apart, so that a loop's do not push out all others.
_templates: Cache[Hashable, Templates] = Cache(512)
_from_templates: Cache[Hashable, Job] = Cache(64)


def find_job(request: "Request", device: Device) -> Job:
    refuse_if_forked()
    key, budget = request.key(device), device._budget.limits
    known = _jobs.get(key) or _from_templates.get(key)
    if type(known) is Job and known.budget == budget:
        return known
    if type(known) is tuple and known[0] == budget:
        raise known[1](known[2])
    if key is None:
        return _prepared(request, device)
    # A fused block has no sizes in its key, and calls that share their analysis would skip the guards.
    if type(key) is not tuple or request.call.analyses is not None:
        return _prepare_and_keep(request, device, key)
    kind, sizes = key
    if not (templates := _templates.get(kind)) or templates.budget != budget:
        _templates.keep(kind, templates := Templates(budget))
    if job := templates.job_for(sizes):
        _from_templates.keep(key, job)
        return job
    if job := templates.trace(request.call, request.scalars[0], sizes, device):
        _jobs.keep(key, job)
    else:
        job = _prepare_and_keep(request, device, key)
    templates.note_prepared(sizes, job)
    return job


def _prepare_and_keep(request: "Request", device: Device, key: Hashable) -> Job:
    budget = device._budget.limits
    try:
        job = _prepared(request, device)
    except (TooLargeError, Unsupported) as error:
        if not request.is_chosen or isinstance(error, ItemTooLarge):
            _jobs.keep(key, (budget, type(error), str(error)))
        raise
    _jobs.keep(key, job)
    return job


def _prepared(request: "Request", device: Device) -> Job:
    budget = device._budget
    try:
        return request.prepare(device, budget.limits)
    except TooLargeError:
        if budget.limits == budget.stated:
            raise
        # What the driver refused earlier, it may give now.
        return request.prepare(device, budget.stated)


def job_key(call: Call, outline: Outline, scalars: Sequence[Number], device: Device) -> tuple[tuple, Sizes]:
    """All that the job relied on. This is the path of every launch, so it is written for speed."""
    facts: list[object] = [call.program, device, call.groups, call.boxes, CHOICE.get().host_memory]
    geometries: list[tuple[Shape, ...]] = []
    places: list[Shape] = []
    if call.allocations and device.staged:
        for k, owner, nbytes, offset in placement(call):
            facts += k, owner
            places.append((nbytes, offset))
    owners, host = set(), 0
    for array in call.arrays:
        if isinstance(array, np.ndarray):
            flags = array.flags.num
            facts += array.dtype, flags
            geometries.append((array.shape, array.strides))
            if flags & _OWNS_DATA:
                owners.add(id(array))
            elif scratch_of(array) is not None:
                facts.append(host := host or host_memory_limit())
        else:
            host = host or host_memory_limit()
            facts += store_key(array), host
            geometries.append(())
    # Arrays that own their memory, as most do, are apart unless they are the very same.
    distances: Shape = ()
    if len(owners) < len(call.arrays):
        facts.append(relations(call.arrays, outline.written))
        if related := families(call.arrays):
            facts.append(tuple([family and family[0] for family in related]))
            distances = tuple([family[1] if family else 0 for family in related])
    steering = outline.steering_among(scalars)
    return tuple(facts), (call.grid, steering, tuple(geometries), tuple(places), distances)


def forget_jobs() -> None:
    for cache in (_jobs, _templates, _from_templates):
        cache.clear()
