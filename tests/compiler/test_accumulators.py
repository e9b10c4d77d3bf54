"""On a CPU, colliding updates go to a strip's own copy, or to elements that the strip owns. None may be lost.

The operands are small whole numbers, so that floats too have one right sum.
"""

import numpy as np
import pytest

import anysize as az

RANDOM = np.random.default_rng(0)


def whole_numbers(shape, dtype, high=8):
    return RANDOM.integers(0, high, shape).astype(dtype)


@pytest.fixture
def devices(hardware):
    return hardware, hardware.limited(max_alloc="256KiB")


def is_strips(device):
    return device.kind == "cpu" and not device.staged


@az.kernel
def summaries(keys, values, sums, counts, least, flags):
    i = az.index()
    k, value = keys[i], values[i]
    counts[k] += 1
    az.atomic_min(least, k, value)
    if value > 2:
        sums[k] -= value
        sums[0] += 1
        flags[k] |= 1 << i % 8


@pytest.mark.parametrize("bins", [7, 20_000])
def test_each_strip_accumulates_into_copies_of_small_arrays(devices, bins):
    keys, values = whole_numbers(100_003, np.int32, bins), whole_numbers(100_003, np.float64)
    values[::97] = np.nan

    def blanks():
        return np.ones(bins, "f4"), np.ones(2 * bins, "i8")[::2], np.full(bins, 5.0), np.zeros(bins, "u1")

    sums, counts, least, flags = expected = blanks()
    (large,) = np.nonzero(values > 2)
    np.add.at(counts, keys, 1), np.fmin.at(least, keys, values)
    np.subtract.at(sums, keys[large], values[large]), np.bitwise_or.at(flags, keys[large], 1 << large % 8)
    sums[0] += len(large)
    for device in devices[: 2 if bins < 100 else 1]:
        with az.using(device):
            report = summaries[keys.size](keys, values, *(results := blanks()))
            source = summaries[keys.size].source(keys, values, *results)
        np.testing.assert_equal(results, expected)
        assert (results[1].base[1::2] == 1).all()
        assert str(report).count("updated atomically") == 4
        assert "_shared[k]" in source or not is_strips(device)


@pytest.mark.parametrize("axes", [(1, 3), (0, 1)])
def test_strips_that_own_their_elements_need_no_atomics(devices, axes):
    first, second = axes

    @az.kernel
    def projected(volume, out):
        at = az.index()
        out[at[first], at[second]] += volume[at]

    volume = whole_numbers((3, 1100, 2, 71), np.float32)
    expected = 1 + volume.sum(tuple({0, 1, 2, 3} - set(axes)))
    for device in devices:
        out = np.ones_like(expected)
        with az.using(device):
            projected[volume.shape](volume, out)
            source = projected[volume.shape].source(volume, out)
        np.testing.assert_array_equal(out, expected)
        if device is devices[0] and is_strips(device) and device.compute_units <= 256:
            assert "cmpxchg" not in source


def test_a_scatter_into_a_large_array(hardware):
    @az.kernel
    def spread(keys, out):
        i = az.index()
        out[keys[i]] += 1
        out[keys[i] + 1] += 2

    keys, out = whole_numbers(200_000, np.int64, 1000) * 3000, np.zeros(3_000_001, np.float32)
    with az.using(hardware):
        spread[keys.size](keys, out)
    np.testing.assert_array_equal(out, np.convolve(np.bincount(keys, minlength=out.size - 1), [1, 2]))


def test_an_update_that_rounds_its_sum_is_not_regrouped(hardware):
    @az.kernel
    def halves(out):
        out[az.index() % 2] += 0.5

    out = np.array([-100_000, 3], np.int32)
    with az.using(hardware):
        halves[100_000](out)
    assert out.tolist() == [-50_000, 3]


@az.kernel
def add_rows(points, labels, sums, counts):
    i = az.index()
    if labels[i] != 3:
        sums[labels[i]] += points[i]
        counts[labels[i], 1:] -= (points[i, 1:] > 4) + 1


@pytest.mark.parametrize("length", [3, 11])
def test_rows_that_are_added_where_the_data_say(hardware, length):
    random = np.random.default_rng(0)
    points, labels = (
        random.integers(0, 9, (100_003, length)).astype(np.float32),
        random.integers(-7, 7, 100_003),
    )
    sums, counts = np.zeros((7, length), np.float32), np.zeros((7, length), np.int32)
    with az.using(hardware):
        add_rows[len(points)](points, labels, sums, counts)
    rows = [points[(labels % 7 == k) & (labels != 3)] for k in range(7)]
    np.testing.assert_array_equal(sums, [own.sum(axis=0) for own in rows])
    np.testing.assert_array_equal(counts, [[0, *-((own[:, 1:] > 4) + 1).sum(axis=0)] for own in rows])
