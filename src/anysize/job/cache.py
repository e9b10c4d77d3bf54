"""Finding the job for a launch: one made earlier, or a new one on the first device that can run it."""

import contextlib
import threading
from dataclasses import replace

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import Outline
from anysize.errors import Error, TooLargeError
from anysize.job.job import Job, Unsupported, make_job
from anysize.job.overlap import relations
from anysize.job.paging import placement_key
from anysize.job.shifting import shifted_to
from anysize.job.views import chunking, families, order_of, placed_strides
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import Device, devices
from anysize.runtime.host import host_memory_limit
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.storage import is_in_memory
from anysize.runtime.store import Store

_MOST_JOBS = 512
_OWNS_DATA = 4  # NPY_ARRAY_OWNDATA

_jobs: dict[tuple, Job] = {}
_changing = threading.Lock()


def find_job(call: Call, outline: Outline, scalars: list[Number], device: Device, chosen: bool) -> Job:
    refuse_if_forked()
    key = job_key(call, outline, scalars, device, chosen)
    job = _jobs.get(key)
    if job and job.budget == job.device._budget.limits:
        return shifted_to(job, call) if call.homes and device.staged else job
    job = _on_first_able_device(call, scalars, device, chosen)
    if not call.stated:  # the user's functions may answer differently next time
        with _changing:
            if len(_jobs) >= _MOST_JOBS:
                del _jobs[next(iter(_jobs))]
            _jobs[key] = job
    return job


def job_key(call: Call, outline: Outline, scalars: list[Number], device: Device, chosen: bool) -> tuple:
    # The key holds all that the plan relied on. This is the path of every launch, so it is written for speed.
    facts: list[object] = [call.program, device, chosen, call.grid, call.groups, call.boxes]
    facts.append(CHOICE.get().host_memory)
    for position in outline.steering:
        facts.append(scalars[position])
    if call.homes and device.staged:
        facts.append(placement_key(call, device))
    owners, host = set(), 0
    for array in call.arrays:
        if isinstance(array, np.ndarray):
            flags = array.flags.num
            facts += array.shape, array.strides, array.dtype, flags
            if flags & _OWNS_DATA:
                owners.add(id(array))
            elif not is_in_memory(array):
                facts.append(host := host or host_memory_limit())
        else:
            host = host or host_memory_limit()
            facts += tuple(array.shape), chunking(array), placed_strides(array), host
            facts += order_of(array), isinstance(array, Store) and array.is_partial
    # Arrays that own their memory, as most do, are apart unless they are the very same.
    if len(owners) == len(call.arrays):
        return (*facts, None, ())
    return (*facts, families(call.arrays), relations(call.arrays, outline.written))


def forget_jobs() -> None:
    with _changing:
        _jobs.clear()


def _on_first_able_device(call: Call, scalars: list[Number], device: Device, chosen: bool) -> Job:
    try:
        return _on_device(call, scalars, device)
    except (TooLargeError, Unsupported) as error:
        if chosen:
            raise
        return job_elsewhere(call, scalars, device, error)


def job_elsewhere(call: Call, scalars: list[Number], device: Device, error: Error) -> Job:
    """The job on the best other device that can run it, with a warning. If there is none, `error` stands."""
    for other in devices():
        if other.id != device.id:
            with contextlib.suppress(TooLargeError, Unsupported):
                job = _on_device(replace(call, homes={}), scalars, other)
                reason = str(error).splitlines()[0]
                moved = (
                    f"'{call.program.name}' runs on {other.name} instead of {device.name}, because {reason}"
                )
                return replace(job, warnings=(*job.warnings, moved))
    raise error


def _on_device(call: Call, scalars: list[Number], device: Device) -> Job:
    budget = device._budget
    try:
        return make_job(call, scalars, device, budget.limits)
    except TooLargeError:
        if budget.limits == budget.stated:
            raise
        # What the driver refused earlier, it may give now.
        return make_job(call, scalars, device, budget.stated)
