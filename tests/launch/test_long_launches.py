"""Progress, Ctrl-C, threads and fork."""

import multiprocessing
import os
import signal
import subprocess
import sys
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


WIDER_BESIDE_NARROWER = """
import threading, time, numpy as np, anysize as az

@az.kernel
def stir(trips, out):
    x = az.uint32(1)
    for _ in range(trips[0]):
        x = (x ^ (x >> az.uint32(7))) * az.uint32(1664525)
    out[az.index()] = x

def run(size, trips):
    stir[size].with_group(1)(np.array([trips]), out := np.zeros(8, np.uint32))
    return out[0]

run(2, 1)
narrower = threading.Thread(target=run, args=(2, 10**8))
narrower.start()
time.sleep(0.03)
print(run(3, 10**8) == run(2, 10**8))
narrower.join()
"""


def test_a_wider_grid_may_start_while_another_thread_runs_the_kernel(tmp_path):
    """Ubuntu's PoCL 5 aborts if they really run side by side."""
    (script := tmp_path / "wider.py").write_text(WIDER_BESIDE_NARROWER)
    env = os.environ | {"POCL_MAX_PTHREAD_COUNT": "8"}  # so that both really run at once
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False, env=env)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
