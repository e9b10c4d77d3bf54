"""The driver refuses an allocation that its own figures allowed."""

import itertools

import numpy as np
import pytest
from faults import RefusingDriver
from kernels import double, numbers

import anysize as az

_fresh = itertools.count(1)


@az.kernel
def everything(a, counts, keys, mirrored):
    """Running an item twice, or not at all, shows in each output."""
    i = az.index()
    a[i] += 1
    counts[keys[i]] += 1
    mirrored[i] = mirrored[len(mirrored) - 1 - i] + 1


def gpu(hardware, staged, max_alloc=4096):
    # A device of its own, since each remembers what was refused.
    return hardware.limited(max_alloc=max_alloc, memory=2**20 + next(_fresh), staged=staged)


@pytest.mark.parametrize("staged", [False, True])
def test_a_refusal_at_any_point_leaves_the_answer_right(hardware, monkeypatch, staged):
    n, keys = 2501, numbers(2501, np.uint8, 200)
    for point in itertools.count(1):
        a, counts, mirrored = numbers(n), np.zeros(200, np.int32), numbers(n, seed=1)
        with monkeypatch.context() as patch, az.using(gpu(hardware, staged, 4096 - 16 * (point % 2))):
            driver = RefusingDriver(patch, lambda count, size, point=point: count == point)
            everything[n](a, counts, keys, mirrored)
        np.testing.assert_array_equal(a, numbers(n) + 1)
        np.testing.assert_array_equal(counts, np.bincount(keys))
        np.testing.assert_array_equal(mirrored, numbers(n, seed=1)[::-1] + 1)
        if not driver.refusals:
            break
    assert point > 8


@pytest.mark.parametrize("staged", [False, True])
def test_a_lower_budget_is_found_and_remembered(hardware, monkeypatch, staged):
    driver = RefusingDriver(monkeypatch, lambda count, size: 5000 < size < 2**20)
    src, dst = numbers(20_000), np.zeros(20_000, np.int32)
    with az.using(gpu(hardware, staged, max_alloc=2**19)):
        assert double[src.size](src, dst).largest_alloc <= 5000
        np.testing.assert_array_equal(dst, 2 * src)
        refusals = driver.refusals
        double[19_000](src, dst)
    assert driver.refusals == refusals > 0


def test_a_driver_that_gives_nothing_ends_in_an_error(hardware, monkeypatch):
    RefusingDriver(monkeypatch, lambda count, size: True)
    dst = np.full(100, 7, np.int32)
    with az.using(gpu(hardware, staged=False)), pytest.raises(az.TooLargeError, match="refused"):
        double[100](numbers(100), dst)
    assert (dst == 7).all()
