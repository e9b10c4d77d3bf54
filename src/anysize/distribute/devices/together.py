"""Running a launch on several devices at once. The calling thread only waits, and reports progress."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from queue import SimpleQueue

from anysize.distribute.devices.failures import reason_of
from anysize.distribute.devices.partition import Partition
from anysize.distribute.devices.scheduler import Scheduler
from anysize.distribute.devices.worker import Worker
from anysize.errors import DeviceError, TooLargeError
from anysize.job.job import Job
from anysize.job.placement import Placement
from anysize.job.request import Request
from anysize.plan.problem import size_of
from anysize.report.reports import Report, Share, merged
from anysize.runtime.devices import Device
from anysize.runtime.opencl.waiting import outlast_threads
from anysize.runtime.team import Team


def run_together(request: Request, partition: Partition, placement: Placement) -> Report:
    """`placement` runs what is left if devices drop out."""
    news, lead = SimpleQueue[int | None](), partition.assignments[partition.leader].job
    request.stores_for(lead)  # takes the snapshots
    scheduler, counter = Scheduler(partition.sizes, partition.in_order), request.counter(lead)
    # Waking this thread takes a core from a CPU, so it is told only what it has to pass on.
    advance, tell = (counter, news.put) if counter else (_ignore, _ignore)
    present = [device for device in partition.team.ranked if device not in partition.absent]
    workers = [Worker(device, request, partition, scheduler, tell) for device in present]
    _supervise(partition.team, workers, scheduler, news, advance)
    request.errors |= {worker.device: worker.error for worker in workers if worker.error}
    results = [(worker.device, worker.units, worker.report()) for worker in workers if worker.reports]
    left = [box for worker in workers for box in worker.unfinished]
    left += [partition.parts[part] for part in scheduler.unassigned]
    if left:
        request.call, request.progress = replace(request.call, boxes=tuple(left)), None
        job, report = _finish(request, placement, is_untouched=not any(worker.units for worker in workers))
        results.append((job.device, sum(map(size_of, left)), report))
        advance(sum(partition.sizes))
    notes = partition.absent | {worker.device: worker.note for worker in workers if worker.note}
    notes |= {device: reason_of(error) for device, error in request.errors.items()}
    return _merged(request, partition, results, notes)


def _ignore(_units: int) -> None:
    pass


def _supervise(
    team: Team,
    workers: Sequence[Worker],
    scheduler: Scheduler,
    news: SimpleQueue[int | None],
    advance: Callable[[int], None],
) -> None:
    """`news` has the units of each tile that is done, and None for each worker that ends."""
    futures: list[Future] = []
    try:
        for worker in workers:
            thread = team.threads[worker.device]
            futures.append(thread.submit(copy_context().run, worker.work))
            futures[-1].add_done_callback(lambda _: news.put(None))
        running = len(futures)
        while running:
            if (units := news.get()) is not None:
                advance(units)
                continue
            running -= 1
            if scheduler.is_over:
                for future in futures:
                    future.cancel()  # if its thread is still building, or is busy with another launch
    finally:
        # After Ctrl-C too, no thread may go on writing to the user's arrays.
        scheduler.stop()
        started = [future for future in futures if not future.cancel()]
        outlast_threads(started)
    for future in started:
        future.result()


def _finish(request: Request, placement: Placement, is_untouched: bool) -> tuple[Job, Report]:
    try:
        return placement.run_from(placement.job_for(request), request)
    except TooLargeError as error:
        if is_untouched:
            raise
        raise DeviceError(f"no device could finish the launch: {error}") from error


def _merged(
    request: Request,
    partition: Partition,
    results: Sequence[tuple[Device, int, Report]],
    notes: dict[Device, str],
) -> Report:
    shares, spans, peaks = {}, {}, dict.fromkeys((device._budget for device in partition.team.devices), 0)
    for device, name in partition.team.names.items():
        own = [report for who, _, report in results if who == device]
        units = sum(units for who, units, _ in results if who == device)
        note = notes.get(device, "" if units else "the others had finished before it could help")
        shares[name] = Share(units / sum(partition.sizes), sum(report.tiles for report in own), note)
        spans[name] = [span for report in own for some in (report._spans or {}).values() for span in some]
        # Sub-devices fill one memory, and take turns where they cannot all fit.
        peak = peaks[device._budget] + max((report.peak_bytes for report in own), default=0)
        peaks[device._budget] = min(peak, device.memory)
    reports = [report for _, _, report in results]
    return merged(
        reports,
        request.started,
        device=" and ".join(name for name, share in shares.items() if share.fraction),
        strategy="segmented" if any(report.strategy == "segmented" for report in reports) else "tiled",
        peak_bytes=max(peaks.values()),
        _spans={name: own for name, own in spans.items() if own},
        _shares=shares,
    )
