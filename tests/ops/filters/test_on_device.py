"""The filters on a real device, with and without limits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import anysize as az
from anysize import ops
from anysize.launch.dispatch import recording
from anysize.ops.filters.line_plan import LEAST_SPECIALISED

CROSS = ndimage.generate_binary_structure(2, 1)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def with_and_without(hardware, run, **limits):
    with az.using(hardware):
        result = run()
    with az.using(hardware.limited(**limits)):
        assert_array_equal(run(), result, strict=True)
    return result


@pytest.mark.parametrize(
    ("name", "options", "staged"),
    [
        ("uniform_filter", {"size": (15, 6), "mode": "wrap"}, True),
        ("gaussian_filter", {"sigma": 1.5, "mode": "constant", "cval": 2}, False),
        ("sobel", {"mode": "mirror"}, True),
        ("median_filter", {"size": 3}, False),
        ("maximum_filter", {"footprint": CROSS, "mode": "nearest"}, True),
    ],
)
def test_limits_change_no_bit_of_a_large_array(hardware, name, options, staged):
    array = noise(257, 1031)
    assert array.size >= LEAST_SPECIALISED
    run = partial(getattr(ops, name), array, **options)
    result = with_and_without(hardware, run, max_alloc="64KiB", memory="256KiB", max_group=16, staged=staged)
    assert_allclose(result, getattr(ndimage, name)(array, **options), atol=2e-6)


@pytest.mark.parametrize("length", [0, 1, 127, 2**15 + 1])
def test_lengths(hardware, length):
    run = partial(ops.uniform_filter, noise(length), 40)
    result = with_and_without(hardware, run, max_alloc="64KiB", max_group=16)
    assert_allclose(result, ndimage.uniform_filter(noise(length), 40), atol=1e-6)


def test_large_float32_array_needs_one_launch_and_no_float64(hardware):
    with az.using(hardware.limited(fp64=False)), recording() as reports:
        ops.uniform_filter(noise(257, 1031), (15, 6), mode="wrap")
    assert len(reports) == 1


def test_no_drift_along_a_long_row(hardware):
    row = noise(2**20) * np.float32(1e6)
    row[-100:] = 0.125
    with az.using(hardware):
        assert_array_equal(ops.uniform_filter(row, 40)[-50:], 0.125)


def test_convolution_larger_than_a_buffer(opencl):
    array = (np.arange(101 * 103).reshape(101, 103) % 17).astype(float)
    result = ops.convolve(array, np.ones((3, 3)))
    assert (result[0, 0], result[50, 51], result.sum()) == (6, 93, 748944)


def test_image_fits_and_temporaries_do_not(hardware):
    array = np.zeros((33, 35, 37), np.float32)
    array[16, 17, 18] = 1000
    run = partial(ops.gaussian_filter, array, (1, 2, 2))
    result = with_and_without(hardware, run, max_alloc="192KiB", memory="256KiB")
    assert_allclose([result[16, 17, 18], result.sum(dtype=float)], [15.874015, 1000], rtol=1e-6)


def test_large_median_window(hardware):
    array = (np.arange(1680).reshape(7, 15, 16) * 37 % 251).astype(np.uint16)
    run = partial(ops.median_filter, array, size=(5, 13, 13))
    result = with_and_without(hardware, run, max_alloc=4096, max_group=16)
    assert (result[3, 7, 8], result.sum()) == (125, 209519)
    with az.using(hardware):
        assert_array_equal(ops.median_filter(array, (5, 13, 13)), result)


@pytest.mark.parametrize("size", [16, 17, 127, 128, 1023, 1024])
def test_median_at_each_change_of_method(hardware, size):
    array = noise(size)
    array[:2] = np.inf, -np.inf
    with az.using(hardware):
        assert_array_equal(ops.median_filter(array, size, mode="wrap"), np.sort(array)[size // 2])
        array[5] = np.nan
        assert np.isnan(ops.median_filter(array, size, mode="wrap")).all()


def test_integer_box_keeps_a_plateau(opencl):
    array = np.repeat(np.array([0, 1, 0], np.uint8), 8)
    assert_array_equal(ops.uniform_filter(array, 7), array, strict=True)


def test_box_does_not_carry_a_nan_or_a_huge_value(opencl):
    array = np.arange(9.0)
    array[2] = np.nan
    assert_array_equal(ops.uniform_filter(array, 3), [1 / 3, np.nan, np.nan, np.nan, 4, 5, 6, 7, 23 / 3])
    assert_array_equal(ops.uniform_filter([1e20, 1, 1, 1, 1, 1, 1], 3)[2:], 1)


def test_wrap_goes_round_the_array_and_not_a_tile(hardware):
    array = np.arange(1, 12) ** 2
    run = partial(ops.correlate, array, [1, 0, 0, 0, -1], mode="wrap")
    assert_array_equal(with_and_without(hardware, run, max_alloc=64), np.roll(array, 2) - np.roll(array, -2))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_filter", {"size": (7, 4), "origin": (1, -2), "mode": "constant", "cval": 2}),
        ("gaussian_filter", {"sigma": 0.7, "order": (0, 1), "mode": "wrap"}),
    ],
)
def test_a_gpus_patches_have_the_bits_of_its_passes(as_gpu, name, options):
    array, run = noise(263, 521), partial(getattr(ops, name), **options)
    with az.using(as_gpu), recording() as reports:
        result = run(az.asarray(array)).numpy()
        assert len(reports) == 1
        assert_array_equal(result, run(array))
    assert_allclose(result, getattr(ndimage, name)(array, **options), atol=2e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_a_gaussian_has_the_same_bits_in_a_fused_block(hardware, dtype):
    array = (noise(263, 521) * 200).astype(dtype)
    with az.using(hardware):
        with az.fuse():
            fused = ops.gaussian_filter(array, 1.1)
        assert_array_equal(fused, ops.gaussian_filter(array, 1.1), strict=True)
