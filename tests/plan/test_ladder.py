"""The rungs past "tiled": segments, another device, and the refusal."""

from dataclasses import replace

import numpy as np
import pytest
from kernels import double, gather, histogram, numbers, scatter

import anysize as az
from anysize.job import placement
from anysize.kernels import base as kernel


@pytest.fixture(params=[False, True], ids=["in place", "staged"])
def small(request, hardware):
    with az.using(hardware.limited(max_alloc=4096, staged=request.param)) as device:
        yield device


def test_a_gather_from_a_table_larger_than_a_buffer(small):
    table, keys, out = numbers(10_007), numbers(3001, high=10_007), np.zeros(3001, np.int32)
    report = gather[keys.size](table, keys, out)
    assert report.strategy == "segmented" and report.largest_alloc <= 4096
    np.testing.assert_array_equal(out, table[keys])


def test_a_scatter_into_a_table_larger_than_a_buffer(small):
    keys = np.random.default_rng(0).permutation(10_007)[:3001].astype(np.int32)
    values, table = numbers(3001), numbers(10_007, seed=1)
    expected = table.copy()
    expected[keys] = values
    assert scatter[keys.size](values, keys, table).strategy == "segmented"
    np.testing.assert_array_equal(table, expected)


def test_atomics_on_segments(small):
    values, counts = numbers(9001, high=5003), np.zeros(5003, np.int32)
    assert histogram[values.size](values, counts).strategy == "segmented"
    np.testing.assert_array_equal(counts, np.bincount(values, minlength=5003))


@az.kernel
def row_sums(rows, out):
    i = az.index()
    total = 0
    for k in range(rows.shape[1]):
        total += rows[i, k]
    out[i] = total


@pytest.mark.parametrize(
    ("limits", "cause"), [({"memory": 16384}, "the device has 16 KiB"), ({"max_alloc": 8}, "buffers")]
)
def test_a_work_item_that_needs_too_much_is_refused_untouched(hardware, limits, cause):
    rows, out = numbers(3 * 10_007).reshape(3, -1), np.full(3, 7, np.int32)
    with az.using(hardware.limited(**limits)), pytest.raises(az.TooLargeError) as error:
        row_sums[3](rows, out)
    assert all(part in str(error.value) for part in ("'rows'", "39.09 KiB", "rows[i, k]", cause))
    assert (out == 7).all()


@pytest.fixture
def default_gpu(hardware, monkeypatch):
    """Makes the default device a lesser one, with the real one second in the list."""

    def install(**limits):
        gpu = replace(hardware.limited(**limits), name="Small GPU", id="9:9")
        monkeypatch.setattr(kernel, "current", lambda: (gpu, False))
        monkeypatch.setattr(placement, "devices", lambda: [gpu, hardware])

    return install


def test_a_launch_moves_to_a_device_that_can_hold_it(default_gpu, hardware):
    default_gpu(memory=16384)
    table, keys, out = numbers(10_007), numbers(3001), np.zeros(3001, np.int32)
    with pytest.warns(RuntimeWarning, match="instead of Small GPU.*'table'") as caught:
        assert gather[keys.size](table, keys, out).device == hardware.name
    assert len(caught) == 1
    np.testing.assert_array_equal(out, table[keys])


def test_float64_moves_to_a_device_that_has_it(default_gpu, hardware):
    if not hardware.fp64:
        pytest.skip("the real device has no float64")
    default_gpu(fp64=False)
    a, b = np.arange(5.0), np.zeros(5)
    with pytest.warns(RuntimeWarning, match="fp64"):
        assert double[5](a, b).device == hardware.name
    np.testing.assert_array_equal(b, 2 * a)


def test_float64_is_refused_on_a_chosen_device_without_it(hardware):
    with az.using(hardware.limited(fp64=False)):
        with pytest.raises(az.DeviceError, match=r"'double' computes in float64.*no fp64"):
            double[5](np.arange(5.0), np.zeros(5))
        single = np.zeros(5, np.float32)
        double[5](np.arange(5, dtype=np.float32), single)
    assert single.tolist() == [0, 2, 4, 6, 8]


def test_an_index_past_float32s_integers_warns(hardware):
    @az.kernel(floats=az.float32)
    def halves(out):
        i = az.index()
        if i < len(out):
            out[i] = 0
        elif i == az.grid_shape() - 1:
            out[0] = i * 0.5

    with az.using(hardware), pytest.warns(RuntimeWarning, match=r"test_ladder.py:\d+: .*2\*\*24"):
        halves[2**24 + 9](np.zeros(4, np.float32))
