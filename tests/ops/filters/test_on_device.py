"""The filters on a real device, with and without limits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import anysize as az
from anysize import ops
from anysize.compiler.codegen.generate import generate
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Check
from anysize.job import compile
from anysize.launch.dispatch import recording
from anysize.ops.filters import line_plan, lines, ranks
from anysize.ops.filters.line_plan import LEAST_SPECIALISED
from anysize.ops.filters.selection import select_rank

CROSS = ndimage.generate_binary_structure(2, 1)
DISK = np.hypot(*np.ogrid[-5:6, -5:6]) <= 5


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


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("gaussian_filter", (150, 301, 3), "u1", {"sigma": 2, "axes": (0, 1), "mode": "constant", "cval": 9}),
        ("uniform_filter", (23, 70, 83), "u2", {"size": (3, 4, 5), "mode": "mirror"}),
        ("minimum_filter", (301, 450), "i2", {"footprint": DISK, "origin": (2, -3)}),
        (
            "correlate",
            (19, 90, 83),
            "f4",
            {"weights": noise(4, 3, 5) * (noise(4, 3, 5) > 0.2), "mode": "wrap"},
        ),
        ("median_filter", (301, 450), "u1", {"footprint": DISK}),
    ],
)
def test_line_buffers_have_the_bits_of_plain_kernels(hardware, monkeypatch, name, shape, dtype, options):
    """The input lies across the output."""
    array, output = (noise(*shape[::-1]) * 255).astype(dtype).T, np.zeros(shape, dtype)
    with az.using(hardware):
        getattr(ops, name)(array, output=output, **options)
        monkeypatch.setattr(line_plan, "LEAST_SPECIALISED", 2**40)
        assert_array_equal(output, getattr(ops, name)(array, **options))
    exact = getattr(ndimage, name)(array, output=float, **options)
    assert_allclose(output, exact, 1e-6, 0.5 * (dtype != "f4"))


def test_line_buffers_need_no_check(hardware, monkeypatch):
    """One in a sweep would keep it from being vectorised, and a conflict between patches would make stores atomic."""
    bodies = []
    monkeypatch.setattr(lines, "_kernel", lines._kernel.__wrapped__)
    monkeypatch.setattr(compile, "generate", lambda task: bodies.append(task.program.body) or generate(task))
    with az.using(hardware):
        ops.minimum_filter(noise(40, 100, 300), 9)
    assert bodies and not any(isinstance(stmt, Check) for body in bodies for stmt in walk.statements(body))


@pytest.mark.parametrize("rank", [0, 5, DISK.sum() - 1])
def test_any_rank(hardware, rank):
    array, output = noise(40, 70), np.empty((40, 70), np.float32)
    with az.using(hardware):
        select_rank(array, output, DISK, (-5, -5), int(rank), "reflect", np.float32(0))
    assert_array_equal(output, ndimage.rank_filter(array, rank, footprint=DISK))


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


@pytest.mark.parametrize("size", [16, 192, 193])
def test_median_at_each_change_of_method(hardware, monkeypatch, size):
    monkeypatch.setattr(ranks, "WIRES", (256,))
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
