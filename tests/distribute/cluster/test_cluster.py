"""On a real cluster: a scheduler and two worker processes."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
import zarr
from distributed import Client, LocalCluster, get_task_stream

import anysize as az
from anysize import ndimage
from anysize.distribute.cluster import placed

PICTURE = np.random.default_rng(0).random((41, 53), np.float32)
# Uneven, and along the first axis smaller than the halo.
CHUNKS = ((17, 1, 2, 1, 20), (30, 23))


@az.kernel
def smear(src, dst):
    y, x = az.index()
    total = 0.0
    for dy in range(-4, 5):
        total += az.at(src, (y + dy, max(x - 1, 0)), mode="wrap") / (5 + dy)
    dst[y, x] = total + y / src.shape[0]


@pytest.fixture(scope="module")
def client():
    # Even with no dashboard, the scheduler serves a few pages.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": pages}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def expected():
    result = np.empty_like(PICTURE)
    smear[PICTURE.shape](PICTURE, result)
    return result


def test_a_lazy_result_has_the_bits_of_the_one_in_memory(client, expected):
    result = smear[PICTURE.shape].lazy(
        da.from_array(PICTURE, CHUNKS), az.temporary(PICTURE.shape, np.float32)
    )
    assert result.chunks == CHUNKS
    assert np.array_equal(result.compute(), expected)


@pytest.mark.parametrize("max_alloc", [None, 64])
def test_wrap_goes_round_the_array_and_not_round_each_chunk(client, hardware, max_alloc):
    a = np.arange(1, 12) ** 2
    with az.using(hardware.limited(max_alloc=max_alloc)):
        result = az.ops.correlate(da.from_array(a, ((5, 5, 1),)), [1, 0, 0, 0, -1], mode="wrap")
    assert result.chunks == ((5, 5, 1),)
    assert np.array_equal(result.compute(), np.roll(a, 2) - np.roll(a, -2))


def test_a_kernel_is_sent_to_a_task_of_the_user(client, expected):
    def run(kernel, picture):
        result = np.empty_like(picture)
        kernel[picture.shape](picture, result)
        return result

    assert np.array_equal(client.submit(run, smear, PICTURE).result(), expected)


def test_workers_keep_to_the_limits_of_the_client_and_share_the_budget(client, hardware):
    def limits():
        return az.device().kind, az.device().max_alloc, az.device().memory

    with az.using(hardware.limited(max_alloc="1MiB", memory="64MiB")):
        task = placed(limits)
    assert client.submit(task).result() == (hardware.kind, 2**20, 32 * 2**20)


def test_a_worker_is_killed_while_it_writes_shards(client, expected, tmp_path, monkeypatch):
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id == (4, 1) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    # The workers have another working directory.
    monkeypatch.chdir(tmp_path)
    stored = zarr.create_array("out.zarr", shape=PICTURE.shape, dtype="f4", chunks=(4, 4), shards=(8, 12))
    source = da.from_array(PICTURE, CHUNKS).map_blocks(die_once, meta=PICTURE[:0, :0])
    smear[PICTURE.shape](source, stored)
    assert marker.exists()
    assert np.array_equal(stored[...], expected)


def test_objects_are_labelled_and_measured_by_all_the_workers(client):
    values = np.random.default_rng(0).random((150, 200), np.float32)
    chunked, (expected, count) = da.from_array(values, (40, 101)), scipy.ndimage.label(values < 0.59)
    index = np.arange(1, count + 1)
    with get_task_stream(client) as stream:
        labels, found = ndimage.label(chunked < 0.59)
        means = ndimage.mean(chunked, labels, index)
    assert found == count and labels.chunks == chunked.chunks and np.array_equal(labels.compute(), expected)
    assert np.array_equal(means.compute(), ndimage.mean(values, expected, index))
    for kernel, least in ("unite_in_strips-", 4), ("label_runs-", 4), ("tabulate-", 8):
        assert sum(str(task["key"][0]).startswith(kernel) for task in stream.data) >= least
