"""A launch that waits, even in the user's own callback, holds up only the threads that need what it writes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import anysize as az

_PATIENCE = 60


@az.kernel
def doubled(a, out):
    i = az.index()
    out[i] = 2 * a[i]


@pytest.fixture(params=[False, True], ids=["in place", "staged"])
def device(request, hardware):
    return hardware.limited(memory="64MiB", staged=request.param)


@contextmanager
def stuck_in_its_callback(device, a, out):
    """Gives a function that runs another in a thread of its own."""
    has_begun, may_go_on = threading.Event(), threading.Event()

    def progress(done, total):
        has_begun.set()
        may_go_on.wait(2 * _PATIENCE)

    def on_device(function, **options):
        with az.using(device, **options):
            return function()

    with ThreadPoolExecutor(2) as pool:
        stuck = pool.submit(on_device, lambda: doubled[a.size](a, out), progress=progress)
        try:
            assert has_begun.wait(_PATIENCE)
            yield lambda function: pool.submit(on_device, function)
            assert not stuck.done()
        finally:
            may_go_on.set()
        stuck.result()


def test_other_threads_launch_and_read_meanwhile(device):
    values = np.arange(1000, dtype=np.int32)
    with az.using(device):
        shared, out = az.asarray(values), az.zeros(1000, np.int32)

    def work():
        own, twice, on_host = az.asarray(values), az.empty(1000, np.int32), np.empty_like(values)
        for _ in range(3):
            doubled[1000](own, twice)
        doubled[1000](shared, on_host)
        return twice.numpy() + on_host + shared.numpy()

    with stuck_in_its_callback(device, shared, out) as start:
        np.testing.assert_array_equal(start(work).result(_PATIENCE), 5 * values)
    np.testing.assert_array_equal(out, 2 * values)


def test_a_thread_that_reads_the_output_waits_for_it(device):
    values = np.arange(1000, dtype=np.int32)
    with az.using(device):
        a, out = az.asarray(values), az.zeros(1000, np.int32)
    with stuck_in_its_callback(device, a, out) as start:
        reading = start(out.numpy)
        with pytest.raises(TimeoutError):
            reading.result(0.2)
    np.testing.assert_array_equal(reading.result(), 2 * values)
