"""Running a launch on several devices at once. The calling thread only waits, and reports progress."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from queue import SimpleQueue

import numpy as np

from anysize.distribute.devices.dealer import Dealer
from anysize.distribute.devices.lineup import Lineup
from anysize.distribute.devices.relay import Errand, reason_of, relay
from anysize.distribute.devices.worker import Table, Worker
from anysize.errors import DeviceError, TooLargeError
from anysize.job.job import Job
from anysize.job.views import realise
from anysize.plan.problem import size_of
from anysize.report.reports import Report, Share
from anysize.runtime.devices import Device
from anysize.runtime.opencl.waiting import outlast_threads
from anysize.runtime.storage import storage_of
from anysize.runtime.store import Store


def run_together(errand: Errand, lineup: Lineup) -> Report:
    team, news = lineup.team, SimpleQueue[int | None]()
    storages = _storage_maker(errand)
    storages(lineup.seats[lineup.leader].job)  # takes the snapshots
    dealer = Dealer(lineup.sizes, lineup.in_order)
    table = Table(lineup, dealer, errand.call, errand.scalars, storages, news.put)
    workers = [Worker(device, table) for device in team.ranked if device not in lineup.absent]
    tally = _Tally(errand, sum(lineup.sizes))
    _supervise(workers, dealer, news, tally.advance)
    errand.errors |= {worker.device: worker.failure for worker in workers if worker.failure}
    results = [
        (worker.device, worker.units, worker.report(errand.started))
        for worker in workers
        if worker.executions
    ]
    left = [box for worker in workers for box in worker.unfinished]
    left += [lineup.parts[part] for part in dealer.undrawn]
    if left:
        errand.call, errand.progress = replace(errand.call, boxes=tuple(left)), None
        device, report = _finish(errand, workers, is_untouched=not any(worker.units for worker in workers))
        results.append((device, sum(map(size_of, left)), report))
        tally.advance(sum(lineup.sizes))
    notes = lineup.absent | {worker.device: worker.note for worker in workers if worker.note}
    notes |= {device: reason_of(error) for device, error in errand.errors.items()}
    return _merged(errand, lineup, results, notes)


def _storage_maker(errand: Errand) -> Callable[[Job], list[Store]]:
    """An argument that is not in memory has one storage for all devices, whose lock keeps them in turn."""
    arrays = errand.call.arrays
    stored = {k: storage_of(array) for k, array in enumerate(arrays) if not isinstance(array, np.ndarray)}
    return lambda job: [
        stored.get(view.argument) or storage_of(realise(view, arrays, errand.snapshots))
        for view in job.compiled.arrangement.binding.views
    ]


class _Tally:
    """Progress in work items. It never goes back or past the end, even where tiles are run again."""

    def __init__(self, errand: Errand, units: int) -> None:
        self._progress, self._items, self._units = errand.progress, math.prod(errand.call.grid), units
        self._done = 0

    def advance(self, units: int) -> None:
        if self._progress and self._done < self._units:
            self._done = min(self._done + units, self._units)
            self._progress(self._done * self._items // self._units, self._items)


def _supervise(
    workers: Sequence[Worker], dealer: Dealer, news: SimpleQueue[int | None], advance: Callable[[int], None]
) -> None:
    """`news` has the units of each tile that is done, and None for each worker that ends."""
    futures: list[Future] = []
    try:
        for worker in workers:
            thread = worker.table.lineup.team.threads[worker.device]
            futures.append(thread.submit(copy_context().run, worker.run))
            futures[-1].add_done_callback(lambda _: news.put(None))
        running = len(futures)
        while running:
            if (units := news.get()) is not None:
                advance(units)
                continue
            running -= 1
            if dealer.is_over:
                for future in futures:
                    future.cancel()  # if its thread is still building, or is busy with another launch
    finally:
        # After Ctrl-C too, no thread may go on writing to the user's arrays.
        dealer.stop()
        started = [future for future in futures if not future.cancel()]
        outlast_threads(started)
    for future in started:
        future.result()


def _finish(errand: Errand, workers: Sequence[Worker], is_untouched: bool) -> tuple[Device, Report]:
    """What a device drew and could not finish goes to the one that did most."""
    try:
        return relay(errand, [worker.device for worker in sorted(workers, key=lambda worker: -worker.units)])
    except TooLargeError as error:
        if is_untouched:
            raise
        raise DeviceError(f"no device could finish the launch: {error}") from error


def _merged(
    errand: Errand, lineup: Lineup, results: Sequence[tuple[Device, int, Report]], notes: dict[Device, str]
) -> Report:
    shares, spans, peaks = {}, {}, dict.fromkeys((device._budget for device in lineup.team.devices), 0)
    for device, name in lineup.team.names.items():
        own = [report for who, _, report in results if who == device]
        units = sum(units for who, units, _ in results if who == device)
        note = notes.get(device, "" if units else "the others had finished before it could help")
        shares[name] = Share(units / sum(lineup.sizes), sum(report.tiles for report in own), note)
        spans[name] = [span for report in own for some in (report._spans or {}).values() for span in some]
        # Sub-devices fill one memory, and take turns where they cannot all fit.
        peak = peaks[device._budget] + max((report.peak_bytes for report in own), default=0)
        peaks[device._budget] = min(peak, device.memory)
    reports = [report for _, _, report in results]
    return Report(
        " and ".join(name for name, share in shares.items() if share.fraction),
        "segmented" if any(report.strategy == "segmented" for report in reports) else "tiled",
        sum(report.tiles for report in reports),
        reports[0].group,
        max(peaks.values()),
        max(report.largest_alloc for report in reports),
        sum(report.bytes_in for report in reports),
        sum(report.bytes_out for report in reports),
        reports[0]._explain,
        time.perf_counter() - errand.started,
        errand.started,
        {name: own for name, own in spans.items() if own},
        shares,
    )
