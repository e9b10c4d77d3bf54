"""The decisions behind a shared launch, against a clock that the test turns."""

import heapq
import itertools
from types import SimpleNamespace

import pytest

from anysize.distribute.devices import scheduler as scheduling
from anysize.distribute.devices.scheduler import Pace, Scheduler
from anysize.distribute.devices.timings import Timings
from anysize.plan.parts import cut_parts
from anysize.plan.problem import size_of

UNITS = 10**6


def parts_of(whole, devices, least=1):
    return cut_parts(SimpleNamespace(footprints=[]), whole, tuple(range(len(whole))), devices, least, devices)


@pytest.mark.parametrize("shape", [(1,), (2,), (7, 3), (3, 5000), (1_000_003,), (100, 100, 100)])
@pytest.mark.parametrize("devices", [2, 16])
def test_parts_cover_the_grid_once_and_shrink(shape, devices):
    parts = parts_of(tuple((0, n) for n in shape), devices)
    sizes = [size_of(part) for part in parts]
    assert sizes == sorted(sizes, reverse=True) and min(sizes) > 0
    for axis, n in enumerate(shape):
        spans = list(dict.fromkeys(part[axis] for part in parts))
        assert len(spans) in (1, len(parts)) and (spans[0][0], spans[-1][1]) == (0, n)
        assert all(a[1] == b[0] for a, b in itertools.pairwise(spans))


def makespan(monkeypatch, speeds, streams=None, trusted=(), late=None):
    """A device holds a part for each stream, and computes them in turn. A late one starts after 1% of the time."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(scheduling, "_SILENT_SECONDS", UNITS)
    sizes = [size_of(part) for part in parts_of(((0, UNITS),), len(speeds))]
    scheduler, paces = Scheduler(sizes, in_order=False), [Pace(k in trusted) for k in range(len(speeds))]
    streams, tick = streams or [1] * len(speeds), UNITS / sum(speeds) / 200
    events = sorted((2 * tick * (k == late), k, 0) for k, count in enumerate(streams) for _ in range(count))
    for pace, count in zip(paces, streams, strict=True):
        if count > 1:
            scheduler.expect(pace)
    ends = [0.0] * len(speeds)
    while events:
        clock.now, k, units = heapq.heappop(events)
        if units:
            scheduler.advance(paces[k], units)
        if scheduler.is_over:
            continue
        if (part := scheduler.offer(paces[k])) is None:
            heapq.heappush(events, (clock.now + tick, k, 0))
        else:
            ends[k] = max(ends[k], clock.now) + sizes[part] / speeds[k]
            heapq.heappush(events, (ends[k], k, sizes[part]))
    return max(ends)


@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize(
    ("speeds", "streams", "trusted"),
    [((1, 1), (16, 16), ()), ((100, 100, 1), (16, 16, 1), (0, 1)), ((300, 1), (16, 1), (0,))],
)
def test_a_gpu_that_starts_late_still_gets_its_share(monkeypatch, speeds, streams, trusted, late):
    assert makespan(monkeypatch, speeds, streams, trusted, late) <= 1.05 * UNITS / sum(speeds)


@pytest.mark.parametrize("speeds", [(1, 1), (1, 3), (3, 1), (1, 20), (300, 1), (1,) * 16, (9, 1, 1, 3)])
def test_devices_end_together_and_a_slow_one_never_holds_up_a_fast_one(monkeypatch, speeds):
    seconds = makespan(monkeypatch, speeds)
    assert seconds <= UNITS / max(speeds) and seconds <= 1.05 * UNITS / sum(speeds)


def history(times, launches, gpus_share=0.6):
    record, ways = Timings("gpu", prefers_leader=True), []
    for _ in range(launches):
        ways.append(way := record.choose(1, may_be_long=False))
        if way is None:
            record.note_together(1, times[None], {"gpu": gpus_share, "cpu": 1 - gpus_share})
        else:
            record.note(way, 1, times[way])
    return ways


def test_sharing_that_does_not_pay_never_costs_five_percent():
    times = {"gpu": 0.05, None: 0.08}
    ways = history(times, 500)
    assert ways.count(None) >= 3
    for count, seconds in enumerate(itertools.accumulate(map(times.get, ways)), 1):
        assert seconds <= 1.05 * count * times["gpu"]


def test_sharing_that_pays_is_kept_and_a_short_launch_never_tries():
    assert history({"gpu": 0.05, None: 0.03}, 400)[-100:].count(None) >= 95
    assert history({"gpu": 20, None: 15}, 4) == ["gpu", None, None, None]
    assert set(history({"gpu": 1e-3}, 12000)) == {"gpu"}


def test_the_cpu_runs_alone_where_that_is_best():
    assert history({"gpu": 0.05, None: 0.03, "cpu": 0.02}, 400, gpus_share=0.1)[-20:].count("cpu") >= 19
