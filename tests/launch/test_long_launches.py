"""Progress, Ctrl-C, threads and fork."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernels import double, numbers

import anysize as az


def test_progress_counts_up_to_the_total(opencl):
    calls = []
    with az.using(progress=lambda done, total: calls.append((done, total))):
        report = double[9001](numbers(9001), np.zeros(9001, np.int32))
    assert calls == sorted(set(calls)) and calls[-1] == (9001, 9001) and len(calls) >= report.tiles


def test_an_interrupt_stops_between_tiles_and_the_next_launch_works(opencl):
    def interrupt(done, total):
        raise KeyboardInterrupt

    src, dst = numbers(90_001) + 1, np.zeros(90_001, np.int32)
    with az.using(progress=interrupt), pytest.raises(KeyboardInterrupt):
        double[src.size](src, dst)
    assert opencl.max_alloc > 4096 or not dst.all()
    double[src.size](src, dst)
    np.testing.assert_array_equal(dst, 2 * src)


def test_ctrl_c_stops_a_launch_that_fits_whole():
    @az.kernel
    def spin(out, trips):
        state = az.index()
        for _ in range(trips):
            state = state * 6364136223846793005 + 1 ^ state >> 7
        out[az.index()] = state | 1

    out = np.zeros(2**20, np.int64)  # a quarter of an hour's work
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with az.using("cpu", progress=lambda *_: timer.ident or timer.start()), pytest.raises(KeyboardInterrupt):
        spin[out.size](out, 10**6)
    assert out.any() and not out.all()


def test_threads_launch_side_by_side_within_one_budget(opencl):
    device = opencl.limited(memory=100_000)

    def work(seed):
        src, dst = numbers(9001, seed=seed), np.zeros(9001, np.int32)
        with az.using(device):
            for _ in range(5):
                double[src.size](src, dst)
        return np.array_equal(dst, 2 * src)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(12)))


def _launch_in_child(pipe):
    try:
        double[5](numbers(5), numbers(5))
    except az.DeviceError as error:
        pipe.send(str(error))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_told_to_use_spawn():
    double[5](numbers(5), numbers(5))
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_launch_in_child, args=(theirs,), daemon=True)
    child.start()
    assert ours.poll(30) and "spawn" in ours.recv()
    child.join()
