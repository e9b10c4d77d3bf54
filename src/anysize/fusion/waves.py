"""Running a loop of steps on a CPU as wavefronts, where that is measured to be faster.

The launches keep the jobs that they have outside a block, so nothing more is analysed or built.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Print
from anysize.errors import DeviceError, TooLargeError
from anysize.fusion.in_order import run_in_order
from anysize.fusion.recording import Kind, Recording
from anysize.job.cache import find_job
from anysize.job.job import Job
from anysize.job.prepare import Unsupported
from anysize.job.request import Request
from anysize.job.resident import ResidentArrays
from anysize.launch.deferral import Recorded
from anysize.plan.problem import size_of, with_span
from anysize.plan.wavefront import Sweep, fronts, stretches_of
from anysize.report.reports import Report
from anysize.runtime.choice import current_team
from anysize.runtime.opencl.drivers import DriverError
from anysize.runtime.opencl.stage import Command, packed_command
from anysize.runtime.replay import wrapped
from anysize.runtime.resident import pending
from anysize.runtime.resident.claims import Claim

# Longer waves gain little more. Loops of 1, 2, 3, 4 or 6 launches fill this one alike each time.
WAVE_LAUNCHES = 12
_CACHE_SHARE = 3  # of the last cache, for the part of the arrays that a stage goes through
_SLICES_PER_STAGE = 16
# Launches that come again run in order and as a wave by turns, so often each, and from then on in the faster way.
_TRIALS = 2
_MOST_TIMED = 256
_MOST_KINDS = 2 * WAVE_LAUNCHES  # each costs an analysis, as each new step number would

_times: dict[Hashable, list[float]] = {}


def count_stages(block: Recording) -> int:
    """0 if the block is not one for waves. A wave of one stage gains by not waiting for each launch."""
    device = block.launches[0].device
    if device.kind != "cpu" or device.staged or block.lives or block.overlapping:
        return 0
    capabilities = device._capabilities
    if not capabilities.computes_in_place or any(
        each.device is not device or each.progress or each.context.run(current_team)
        for each in block.distinct.values()
    ):
        return 0
    if len(set(block.kinds)) > _MOST_KINDS:
        return 0
    if 0 < capabilities.cache_bytes < block.nbytes:
        return block.nbytes * _CACHE_SHARE // capabilities.cache_bytes
    return int(len(block.launches) >= WAVE_LAUNCHES and not all(root.allocation for root in block.roots))


def run_in_waves(block: Recording, stages: int) -> list[Report]:
    reports, known = list[Report](), dict[Kind, _Launch | None]()
    for start in range(0, len(block.launches), WAVE_LAUNCHES):
        span = slice(start, start + WAVE_LAUNCHES)
        launches, kinds = block.launches[span], block.kinds[span]
        times, able = _times_of(launches, kinds), list[_Launch]()
        is_trial = len(times) < 2 * _TRIALS
        if len(launches) > 1 and (len(times) % 2 if is_trial else min(times[1::2]) < min(times[::2])):
            for each, kind in zip(launches, kinds, strict=True):
                if kind not in known:
                    known[kind] = each.context.run(_launch_of, each, stages)
                able += filter(None, [known[kind]])
        started = time.perf_counter()
        reports += (
            [_Wave(launches, able, stages).run()] if len(able) == len(launches) else run_in_order(launches)
        )
        if is_trial:
            pending.drain(launches[0].device._hardware)
            times.append(time.perf_counter() - started)
    return reports


def _times_of(launches: Sequence[Recorded], kinds: Sequence[Kind]) -> list[float]:
    """The seconds that like launches have taken: in order, as a wave, in order, and so on."""
    if len(_times) >= _MOST_TIMED:
        _times.clear()
    like = [(each.call.program, each.call.grid, kind[1]) for each, kind in zip(launches, kinds, strict=True)]
    return _times.setdefault((launches[0].device, *like), [])


class _Slicing:
    """A job's one tile, cut along its slowest axis."""

    def __init__(self, job: Job, most: int) -> None:
        problem, schedule = job.arrangement.problem, job.step.compiled.schedule
        self.job, self.tile, self._axis = job, job.arrangement.tiling.tiles[0], schedule.order[0]
        low, high = self.tile.box[self._axis]
        count = min(most, high - low) if schedule.kind == "strips" and not schedule.accumulators else 1
        self.ends = [low + (high - low) * k // count for k in range(count + 1)]
        slices = [with_span(self.tile.box, self._axis, span) for span in pairwise(self.ends)]
        self.stretches = [
            stretches_of(*pair, slices) for pair in zip(problem.footprints, problem.layouts, strict=True)
        ]
        self.command = lru_cache(maxsize=4096)(self._command)

    def _command(self, start: int, stop: int) -> Command:
        """For these slices. No store goes past the cache, since the next launch is about to read it."""
        stage, box = (
            self.job.step.stage,
            with_span(self.tile.box, self._axis, (self.ends[start], self.ends[stop])),
        )
        values, global_size, local_size = stage.numbers(self.tile, box)
        kept = [
            0 if name.endswith("_streams") else n for name, n in zip(stage.source.fields, values, strict=True)
        ]
        return packed_command((tuple(kept), global_size, local_size))


_slicing_of = lru_cache(maxsize=64)(_Slicing)


class _Launch:
    """A job on its arrays."""

    def __init__(self, slicing: _Slicing, request: Request) -> None:
        self.slicing, self.job, arrangement = slicing, slicing.job, slicing.job.arrangement
        self.resident = ResidentArrays(self.job, request)
        addresses = [
            request.call.arrays[view.argument].ctypes.data + view.offset for view in arrangement.views
        ]
        self.buffers = [
            [each.buffer for each in wrapped(self.job.device, arrangement.tiling, k, addresses[k], window)]
            or [None]
            for k, window in enumerate(slicing.tile.windows)
        ]
        touched, written = (
            [both[which].shifted(address) for both, address in zip(slicing.stretches, addresses, strict=True)]
            for which in (0, 1)
        )
        self.sweep = Sweep(len(slicing.ends) - 1, touched, written)


def _launch_of(each: Recorded, stages: int) -> _Launch | None:
    """None unless it runs in the arrays' own memory, cannot fail, shows nothing of its order, and ends soon."""
    request = each.request()
    with suppress(TooLargeError, Unsupported, DriverError, MemoryError):
        job = find_job(request, each.device)
        stage, arrangement = job.step.stage, job.arrangement
        if (
            job.plan.strategy == "whole"
            and stage.is_plain
            and stage.is_quick(size_of(arrangement.tiling.tiles[0].box) * WAVE_LAUNCHES // stages)
            and not (job.warnings or stage.has_long_items or each.call.stated)
            and all(window.direct or window.region is None for window in arrangement.tiling.tiles[0].windows)
            and not any(view.snapshot or view.copied is not None for view in arrangement.views)
            and not any(isinstance(stmt, Print) for stmt in walk.statements(each.call.program.body))
        ):
            return _Launch(_slicing_of(job, stages * _SLICES_PER_STAGE if stages > 1 else 1), request)
    return None


class _Wave:
    def __init__(self, recorded: Sequence[Recorded], launches: list[_Launch], stages: int) -> None:
        self._recorded, self._launches, self._device = recorded, launches, recorded[0].device
        self._fronts = fronts([each.sweep for each in launches], stages)

    def run(self) -> Report:
        started, channel = time.perf_counter(), self._device._driver.channel
        allocations = {allocation for each in self._recorded for allocation in each.call.allocations.values()}
        with Claim(allocations, allocations, self._device):
            for launch in set(self._launches):
                with launch.resident.placed():
                    launch.resident.wait()
            try:
                self._enqueue()
            except BaseException as error:
                channel.abandon()
                if isinstance(error, DriverError):
                    raise DeviceError(f"{self._device.name} failed during the launch: {error}") from error
                raise
        names = ", ".join(dict.fromkeys(each.call.program.name for each in self._recorded))
        note = f"{len(self._launches)} launches follow each other through the arrays, as a wave ({names})"
        plan = replace(self._launches[-1].job.plan, tiles=len(self._fronts[0]), _explain=_explanation(note))
        return Report._of(plan, time.perf_counter() - started, started)

    def _enqueue(self) -> None:
        """Each stage is waited for, so that Ctrl-C is answered."""
        channel, done = self._device._driver.channel, (0,) * len(self._launches)
        scalars = [
            own.job.packed([each.scalars]) for own, each in zip(self._launches, self._recorded, strict=True)
        ]
        for front in zip(*self._fronts, strict=True):
            for launch, packed, start, stop in zip(self._launches, scalars, done, front, strict=True):
                if start < stop:
                    tile, command = launch.slicing.tile, launch.slicing.command(start, stop)
                    launch.job.step.stage.enqueue(
                        channel, tile, tile.box, launch.buffers, packed, command=command
                    )
            channel.finish(False)
            done = front


@lru_cache(maxsize=64)
def _explanation(line: str) -> Callable[[], list[str]]:
    """The same object for like waves, which a report then lists once."""
    return [line].copy
