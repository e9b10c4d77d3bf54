"""Finding the job for a request: one that was prepared for a like request, or a new one."""

import threading
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import Outline
from anysize.errors import Error, TooLargeError
from anysize.job.job import Budget, Job
from anysize.job.overlap import relations
from anysize.job.paging import placement_key
from anysize.job.prepare import Unsupported
from anysize.job.views import families, store_key
from anysize.plan.tiles import ItemTooLarge
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import Device
from anysize.runtime.host import host_memory_limit
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.scratch import scratch_of

if TYPE_CHECKING:
    from anysize.job.request import Request

_MOST_JOBS = 512
_OWNS_DATA = 4  # NPY_ARRAY_OWNDATA

# A refusal is kept too, with the budget that it was for, so that a launch that must move on is not planned again.
_jobs: dict[Hashable, Job | tuple[Budget, type[Error], str]] = {}
_changing = threading.Lock()


def find_job(request: "Request", device: Device) -> Job:
    refuse_if_forked()
    key, budget = request.key(device), device._budget.limits
    known = _jobs.get(key)
    if type(known) is Job and known.budget == budget:
        return request.adopt(known)
    if type(known) is tuple and known[0] == budget:
        raise known[1](known[2])
    try:
        job = _prepared(request, device)
    except (TooLargeError, Unsupported) as error:
        if not request.is_chosen or isinstance(error, ItemTooLarge):
            _keep(key, (budget, type(error), str(error)))
        raise
    _keep(key, job)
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


def _keep(key: Hashable, outcome: Job | tuple[Budget, type[Error], str]) -> None:
    if key is not None:
        with _changing:
            if len(_jobs) >= _MOST_JOBS:
                del _jobs[next(iter(_jobs))]
            _jobs[key] = outcome


def job_key(call: Call, outline: Outline, scalars: Sequence[Number], device: Device) -> tuple:
    # The key holds all that the plan relied on. This is the path of every launch, so it is written for speed.
    facts: list[object] = [call.program, device, call.grid, call.groups, call.boxes, CHOICE.get().host_memory]
    for position in outline.steering:
        facts.append(scalars[position])
    if call.allocations and device.staged:
        facts.append(placement_key(call, device))
    owners, host = set(), 0
    for array in call.arrays:
        if isinstance(array, np.ndarray):
            flags = array.flags.num
            facts += array.shape, array.strides, array.dtype, flags
            if flags & _OWNS_DATA:
                owners.add(id(array))
            elif scratch_of(array) is not None:
                facts.append(host := host or host_memory_limit())
        else:
            host = host or host_memory_limit()
            facts += store_key(array), host
    # Arrays that own their memory, as most do, are apart unless they are the very same.
    if len(owners) == len(call.arrays):
        return (*facts, None, ())
    return (*facts, families(call.arrays), relations(call.arrays, outline.written))


def forget_jobs() -> None:
    with _changing:
        _jobs.clear()
