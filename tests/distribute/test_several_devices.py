"""One launch on several devices. Tiny limits give many tiles, so that small launches are shared too."""

import itertools
import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from faults import RefusingDriver
from kernels import double, edges, edges_by_numpy, histogram, numbers

import anysize as az
from anysize.distribute.devices import placement
from anysize.runtime.choice import current_team
from anysize.runtime.executor import Execution
from anysize.runtime.opencl.stage import Stage
from anysize.runtime.opencl.streams import slot_pool

N = 30_011
_fresh = itertools.count(1)


@az.kernel
def mirror(a):
    i = az.index()
    a[i] = a[len(a) - 1 - i] + 1


@az.kernel
def increment(a):
    a[az.index()] += 1


@az.kernel
def lookup(table, keys, out):
    i = az.index()
    out[i] = table[keys[i]]


def cores(**limits):
    """Two sub-devices that no test has used, since a team remembers what paid."""
    cpu = az.device("cpu")
    if cpu.compute_units < 2:
        pytest.skip("one core cannot be split")
    return cpu.limited(**{"max_alloc": 4096, "memory": 2**21 + next(_fresh)} | limits).split(counts=[1, 1])


def pair(kind):
    return {
        "in place": cores,
        "staged": lambda: cores(staged=True),
        "mixed": lambda: [cores()[0], cores(staged=True, max_alloc=2048)[1]],
    }[kind]()


@pytest.fixture(params=["in place", "staged", "mixed"])
def team(request, meddle):
    with az.using(devices := pair(request.param)):
        yield devices


class Meddler:
    """Sees each enqueue. No device runs ahead until the other has begun, however busy the machine is."""

    def __init__(self):
        self.counts, self.before, self.waits = {}, lambda device, count: None, True
        self._both = threading.Event()

    def __call__(self, queue, buffers):
        device = queue.device.int_ptr
        if not any(itertools.chain(*buffers)):  # the run of no items, which only makes PoCL compile
            return
        self.counts[device] = self.counts.get(device, 0) + 1
        if len(self.counts) > 1:
            self._both.set()
        if self.waits and threading.current_thread() is not threading.main_thread():
            self._both.wait(10)
            self._both.set()
        self.before(device, self.counts[device])

    def fail(self, device, at):
        failed = threading.Event()

        def before(running, count):
            if running != address(device):
                failed.wait(10)  # or it might finish before the other came so far
            elif count >= at:
                failed.set()
                cl.Buffer(device._hardware.context, cl.mem_flags.READ_WRITE, 0)  # a real driver's error

        self.before = before


def address(device):
    return device._hardware.device.int_ptr


@pytest.fixture
def meddle(monkeypatch):
    meddler, enqueue = Meddler(), Stage.enqueue

    def watched(stage, channel, tile, box, buffers, *args):
        meddler(channel.queue, buffers)
        return enqueue(stage, channel, tile, box, buffers, *args)

    monkeypatch.setattr(Stage, "enqueue", watched)
    return meddler


def assert_shared(report, devices):
    assert list(report.shares) == [device.name for device in devices]
    assert min(report.shares.values()) > 0 and sum(report.shares.values()) == pytest.approx(1)
    for name, share in report.shares.items():
        assert f"{name}: {share:.1%} of the work" in str(report)


def test_a_stencil_with_gaps_in_its_output(team):
    w, h = 61, 203
    src, dst = numbers(w * h, high=2**24), np.full(w * h, -7, np.int32)
    expected = edges_by_numpy(src, dst, w, h)
    report = edges[w * h](src, dst, w, h)
    np.testing.assert_array_equal(dst, expected)
    assert_shared(report, team)
    assert report.largest_alloc <= 4096


def test_all_devices_read_one_snapshot(team):
    a = numbers(N)
    assert_shared(mirror[N](a), team)
    np.testing.assert_array_equal(a, numbers(N)[::-1] + 1)


def test_each_item_runs_once_and_progress_reaches_the_end(team):
    a, seen = numbers(N), []
    with az.using(progress=lambda done, total: seen.append((done, total))):
        assert_shared(increment[N](a), team)
    np.testing.assert_array_equal(a, numbers(N) + 1)
    assert len(seen) > 10 and seen == sorted(set(seen)) and seen[-1] == (N, N)


@pytest.mark.parametrize("kind", ["in place", "staged", "mixed"])
def test_atomics_are_shared_only_where_the_devices_work_in_one_memory(kind, meddle):
    values, counts, meddle.waits = numbers(N, np.uint8, 200), np.ones(256, np.int32), kind == "in place"
    with az.using(devices := pair(kind)):
        report = histogram[N](values, counts)
    np.testing.assert_array_equal(counts, np.bincount(values, minlength=256) + 1)
    if kind == "in place":
        assert_shared(report, devices)
    else:
        assert list(report.shares.values()) == [1, 0] and "the same elements of 'counts'" in str(report)


def test_reduce_gives_the_bits_of_one_device(meddle):
    @az.kernel
    def value(a):
        return a[az.index()]

    a, devices = np.random.default_rng(0).random(N, np.float32), cores()
    with az.using(devices):
        shared = value[N].reduce("sum", a)
    assert len(meddle.counts) == 2
    with az.using(devices[0]):
        assert shared == value[N].reduce("sum", a) == pytest.approx(a.sum(dtype=np.float64))


def test_every_device_runs_the_same_group_or_sits_out(meddle):
    @az.kernel(group=[16, 4])
    def place(out):
        if az.index() < len(out):
            out[az.index()] = az.local_index()

    out, (a, b), meddle.waits = np.zeros(N, np.int32), cores(), False
    with az.using([a, b.limited(max_group=8)]):
        report = place[N](out)
    np.testing.assert_array_equal(out, np.arange(N) % 16)
    assert "none of the work; " in str(report) and "groups of (16,)" in str(report)
    meddle.waits = True
    with az.using(devices := [a.limited(max_group=8), b]):
        assert_shared(place[N](out), devices)
    np.testing.assert_array_equal(out, np.arange(N) % 4)


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_device_without_fp64_sits_out(lacking):
    devices = cores()
    devices[lacking] = devices[lacking].limited(fp64=False)
    src, dst = numbers(N, np.float64), np.zeros(N)
    with az.using(devices):
        report = double[N](src, dst)
        assert double[N].plan(src, dst).device == report.device == devices[1 - lacking].name
    np.testing.assert_array_equal(dst, 2 * src)
    assert report.shares[devices[lacking].name] == 0 and "has no fp64" in str(report)
    with az.using(cores(fp64=False)), pytest.raises(az.DeviceError, match="has no fp64"):
        double[N](src, dst)


def test_a_tiny_launch_takes_one_device():
    src, dst = numbers(100), np.zeros(100, np.int32)
    with az.using(cores()):
        report = double[100](src, dst)
    np.testing.assert_array_equal(dst, 2 * src)
    assert list(report.shares.values()) == [1, 0] and "too small to share" in str(report)


def test_sub_devices_keep_to_their_parents_memory_together(meddle):
    src, dst = numbers(N), np.zeros(N, np.int32)
    with az.using(devices := cores(memory=6000, staged=True)):
        report = double[N](src, dst)
    np.testing.assert_array_equal(dst, 2 * src)
    assert_shared(report, devices)
    assert report.peak_bytes <= 6000


def test_an_array_that_is_not_in_memory(team):
    class Lazy:
        shape, dtype, readers, clashes = (N,), np.dtype(np.int32), 0, 0

        def __getitem__(self, box):
            self.readers += 1
            time.sleep(1e-4)
            self.clashes += self.readers > 1
            self.readers -= 1
            return np.arange(N)[box]

    src, dst = Lazy(), np.zeros(N, np.int32)
    assert_shared(double[N](src, dst), team)
    np.testing.assert_array_equal(dst, 2 * np.arange(N))
    assert not src.clashes


@pytest.mark.parametrize("slow", [0, 1])
def test_a_slow_device_gets_little(meddle, slow):
    devices, src, dst = cores(), numbers(10 * N), np.zeros(10 * N, np.int32)
    meddle.before = lambda device, count: time.sleep(0.1 * (device == address(devices[slow])))
    with az.using(devices):
        report = double[src.size](src, dst)
    np.testing.assert_array_equal(dst, 2 * src)
    assert 0 < report.shares[devices[slow].name] < 0.1


@pytest.fixture
def gpu_and_cpu(monkeypatch):
    """A core that passes for a GPU, beside one that does not, in a launch that looks long."""
    monkeypatch.setattr(placement, "_LONG_WORK", 0)
    monkeypatch.setattr("anysize.job.prepare._BUSY_ITEMS", {"cpu": 16, "gpu": 16, "display": 16})
    gpu, cpu = replace(cores(staged=True)[0], kind="gpu"), cores()[1]
    with az.using([cpu, gpu]) as first:
        assert first == gpu
        yield gpu, cpu


def test_a_gpu_does_not_wait_for_the_cpus_build(gpu_and_cpu):
    (gpu, cpu), released = gpu_and_cpu, threading.Event()
    src, dst = numbers(N), np.zeros(N, np.int32)
    current_team().threads[cpu].submit(released.wait, 20)
    report = double[N](src, dst)
    released.set()
    np.testing.assert_array_equal(dst, 2 * src)
    assert report.shares == {cpu.name: 0, gpu.name: 1} and report.tiles > 1


def test_a_cpu_takes_only_a_sliver_while_a_gpu_is_starting(gpu_and_cpu, monkeypatch):
    (gpu, cpu), a = gpu_and_cpu, numbers(N)
    run, waited = Execution.run, threading.Event()

    def late(execution, tiles):
        if execution.tiling.streams:
            waited.wait(20)
            time.sleep(0.1)
        elif execution.tiling.peak_bytes:  # and not the run that only makes PoCL compile
            waited.set()
        run(execution, tiles)

    monkeypatch.setattr(Execution, "run", late)
    report = increment[N](a)
    np.testing.assert_array_equal(a, numbers(N) + 1)
    computed = {
        name: [s.start for s in spans if s.activity == "compute"] for name, spans in report._spans.items()
    }
    assert sum(start < min(computed[gpu.name]) - 0.05 for start in computed[cpu.name]) == 1


@pytest.mark.parametrize("at", [1, 2])
@pytest.mark.parametrize("failing", [0, 1])
def test_the_others_finish_a_failed_devices_tiles(team, meddle, failing, at):
    a, seen = numbers(N), []
    meddle.fail(team[failing], at)
    warned = pytest.warns(RuntimeWarning, match=rf"finished without .*\(unit {failing}\)")
    with az.using(progress=lambda done, total: seen.append(done)), warned as caught:
        report = mirror[N](a)
    np.testing.assert_array_equal(a, numbers(N)[::-1] + 1)
    assert sum(report.shares.values()) == pytest.approx(1) and "failed during the launch" in str(report)
    assert seen == sorted(seen) and seen[-1] == N and caught[0].filename == __file__


def test_an_update_is_taken_over_only_if_none_of_it_can_have_landed(team, meddle):
    a = numbers(N)
    meddle.fail(team[1], 2)
    if team[1].staged:
        with pytest.warns(RuntimeWarning, match="finished without"):
            increment[N](a)
        np.testing.assert_array_equal(a, numbers(N) + 1)
    else:
        with pytest.raises(az.DeviceError, match="may have updated a part of 'a'"):
            increment[N](a)


def test_a_launch_on_one_device_passes_to_the_next_and_fails_with_the_last(meddle):
    a, devices, meddle.waits = numbers(100), cores(), False
    meddle.fail(devices[0], 1)
    with az.using(devices):
        with pytest.warns(RuntimeWarning, match="finished without"):
            assert list(mirror[100](a).shares.values()) == [0, 1]
        np.testing.assert_array_equal(a, numbers(100)[::-1] + 1)
        meddle.before = lambda *_: cl.Buffer(devices[0]._hardware.context, cl.mem_flags.READ_WRITE, 0)
        for n in (100, N):
            with pytest.raises(az.DeviceError, match="failed during the launch"):
                mirror[n](numbers(n))


@pytest.mark.filterwarnings("error")
def test_a_kernels_own_error_is_no_device_failure(team):
    table, keys, out = numbers(50), numbers(N, high=50), np.zeros(N, np.int32)
    keys[N // 3] = 77
    with pytest.raises(IndexError, match="77"):
        lookup[N](table, keys, out)
    keys[N // 3] = 7
    lookup[N](table, keys, out)
    np.testing.assert_array_equal(out, table[keys])


def test_an_error_in_a_stream_of_every_device_ends_the_launch(meddle):
    with az.using(cores(staged=True)), pytest.raises(IndexError, match="77"):
        lookup[N](numbers(50), np.full(N, 77, np.int32), np.zeros(N, np.int32))


@pytest.mark.parametrize("kind", ["in place", "staged"])
@pytest.mark.parametrize("point", [1, 2, 3])
def test_a_refused_allocation_leaves_the_answer_right(kind, point, monkeypatch):
    a, driver = numbers(N), RefusingDriver(monkeypatch, lambda count, size: count == point)
    devices = cores(staged=kind == "staged", max_alloc=4096 - 16 * point)
    for device in devices:  # the buffers of an earlier launch would leave nothing to refuse
        slot_pool(device._driver).free_device_memory()
    with az.using(devices):
        increment[N](a)
    np.testing.assert_array_equal(a, numbers(N) + 1)
    assert driver.refusals == 1


def test_after_ctrl_c_no_device_goes_on_writing(team, meddle):
    once = threading.Lock()

    def interrupt(device, count):
        if count == 3 and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.01)

    a, meddle.before = np.zeros(10 * N, np.int32), interrupt
    with pytest.raises(KeyboardInterrupt):
        increment[a.size](a)
    left = a.copy()
    time.sleep(0.1)
    assert np.array_equal(a, left) and not a.all()
