"""Running a launch that has resident arrays: without waiting, where the host has no part in it."""

import time
from collections.abc import Callable
from dataclasses import replace

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import outline_of
from anysize.job.cache import find_job
from anysize.job.execute import report_of_plan, run_job, warn_of
from anysize.job.job import Job
from anysize.job.placing import Placing
from anysize.report.reports import Report
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.choice import Progress
from anysize.runtime.devices import Device
from anysize.runtime.resident import pending
from anysize.runtime.resident.heap import TRAFFIC, vacate


def launch_resident(
    call: Call, device: Device, chosen: bool, progress: Progress | None, started: float
) -> Report:
    outline = outline_of(call.program)
    scalars = outline.all_scalars(call)
    job = find_job(call, outline, scalars, device, chosen)
    warn_of(job)

    def run() -> Report:
        try:
            return _run(job, call, scalars, progress, started)
        except AllocationRefused:  # the GPU has less room than it said, and nothing has run
            vacate(job.device)
            return run_job(
                find_job(spilled(call), outline, scalars, device, chosen),
                spilled(call),
                scalars,
                progress,
                started,
            )

    return with_traffic(run)


def with_traffic(run: Callable[[], Report]) -> Report:
    """Run under the lock, and count in the report what pieces moved to make way."""
    with pending.LOCK:
        before = replace(TRAFFIC)
        report = run()
        report.bytes_in += TRAFFIC.bytes_in - before.bytes_in
        report.bytes_out += TRAFFIC.bytes_out - before.bytes_out
    return report


def spilled(call: Call) -> Call:
    """The same call on the host's copies of its resident arrays, which are brought up to date."""
    if not call.homes:
        return call
    written = outline_of(call.program).written
    with pending.LOCK:
        pending.settle({home.serial for home in call.homes.values()})
        for k, home in call.homes.items():
            home.to_host(k in written)
    return replace(call, homes={})


def _run(job: Job, call: Call, scalars: list[Number], progress: Progress | None, started: float) -> Report:
    placing = Placing(job.device, job.compiled.arrangement, call)
    with placing.on_device():
        if progress or not placing.needs_no_host(job.stage):
            pending.settle({home.serial for home in call.homes.values()})
            return run_job(job, call, scalars, progress, started, placing)
        ready = placing.ready(job)
        ready.enqueue(call.homes.values(), job.packed_scalars(scalars))
    if call.on_ready and not (job.warnings or placing.snapshots or call.stated):
        call.on_ready(call, job, ready)
    return report_of_plan(job, time.perf_counter() - started)
