"""A reduction that is repeated on resident arrays is replayed, and must still see all that has changed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anysize as az
from anysize.job import placement

SHAPE = 300, 70


@az.kernel
def add_and_count(a, step):
    a[az.index()] += step
    return a[az.index()]


@pytest.fixture
def values(hardware):
    with az.using(hardware.limited(staged=True, memory="1MiB")):
        yield np.random.default_rng(0).integers(0, 99, SHAPE).astype(np.int32)


def test_a_replay_sees_new_contents_and_leaves_earlier_results_alone(values, monkeypatch):
    a, results = az.asarray(values), []
    for _ in range(3):
        az.ops.sum(a, 0)
    with monkeypatch.context() as patch:
        patch.setattr(placement, "execute", None)  # a launch that is not replayed would call it
        patch.setattr("anysize.ops.reductions._folded", None)
        a[...] = values + 1
        np.testing.assert_array_equal(az.ops.sum(a, 0).numpy(), (values + 1).sum(0))
    for turn in range(4):
        a[...] = values + turn
        results.append(az.ops.sum(a, 0, initial=turn % 2))
    for turn, result in enumerate(results):
        np.testing.assert_array_equal(result.numpy(), (values + turn).sum(0) + turn % 2)


def test_a_replay_gives_way_when_its_array_has_left_the_device(values):
    a = az.asarray(values)
    for turn in range(6):
        counts, edges = az.ops.histogram(a, 9, (0, 99))
        np.testing.assert_equal((counts.numpy(), edges.numpy()), np.histogram(values, 9, (0, 99)))
        if turn == 3:
            crowd = [az.asarray(values) for _ in range(14)]
            assert az.ops.max(crowd[-1]) == values.max()
    a.free()
    with pytest.raises(az.Error, match="freed"):
        az.ops.histogram(a, 9, (0, 99))


def test_a_kernel_that_writes_runs_once_for_each_reduction(values):
    a = az.asarray(values.ravel())
    for step in (1, 1, 1, 1, 2, 1):
        values += step
        assert add_and_count[a.size].reduce("sum", a, np.int32(step)) == values.sum()


def test_threads_do_not_share_partial_results(values):
    arrays, device = [az.asarray(values + k) for k in range(2)], az.device()

    def total(k):
        with az.using(device):
            return az.ops.sum(arrays[k % 2])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(60))) == [(values + k % 2).sum() for k in range(60)]
