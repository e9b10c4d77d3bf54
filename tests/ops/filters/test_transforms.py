"""Correlation through Fourier transforms gives what the direct sums give."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import anysize as az
from anysize import ops
from anysize.opkit import hardware as device_kind
from anysize.ops.filters.fft import blocks, checked

rng = np.random.default_rng(0)
RING = np.array([[1, 2, 1], [3, 0, 1], [1, 1, 4]])


@pytest.fixture
def transform(monkeypatch):
    """Gives a function that sends every correlation through blocks of this layout."""

    def choose(lead, transformed, along, *radices):
        layout = blocks.Layout(lead, transformed, along)
        monkeypatch.setattr(
            checked,
            "faster_blocks",
            lambda *given: blocks.Blocks(*given[:2], layout, radices, given[3] is np.complex128),
        )

    monkeypatch.setattr(blocks, "LANE_STEP", 1)
    monkeypatch.setattr(blocks, "_BLOCK_LANES", 2)
    return choose


@pytest.mark.parametrize(
    ("shape", "window", "layout", "options"),
    [
        ((31,), (3,), ((0,), (0,), None, (6,)), {"mode": "wrap", "origin": 1}),
        ((9, 3), (4, 2), ((0,), (0,), 1, (4, 3)), {"mode": "constant", "cval": 2.5}),
        ((2, 7), (2, 3), ((1,), (1,), 0, (2, 2, 2)), {"mode": "mirror", "origin": (-1, 0)}),
        ((4, 5), (2, 3), ((1, 0), (0, 1), None, (4,), (2, 2)), {"mode": "nearest"}),
        ((3, 4, 2), (2, 3, 2), ((1, 0), (0, 1), 2, (2, 2), (4,)), {}),
        ((3, 2, 3), (2, 1, 1), ((2, 0), (0,), 1, (4,)), {}),
        ((2, 2, 2, 1), (2, 1, 2, 2), ((0, 1), (0, 1), 2, (3,), (2,)), {}),
    ],
)
def test_every_layout(interpreter, transform, shape, window, layout, options):
    transform(*layout)
    image, weights = rng.standard_normal(shape), rng.standard_normal(window)
    expected = ndimage.convolve(image, weights, **options)
    result = ops.convolve(image, weights, **options)
    assert_allclose(result, expected, 0, 1e-14)
    assert not np.array_equal(result, expected)  # as they would be, had every item fallen back on its window


def test_a_gpus_lanes_have_the_same_bits(interpreter, transform, monkeypatch):
    transform((0,), (0,), 1, (4,))
    image, weights = rng.standard_normal((3, 7)), rng.standard_normal((2, 3))
    expected = ops.correlate(image, weights)
    monkeypatch.setattr(device_kind, "is_gpu", lambda: True)
    assert_array_equal(ops.correlate(image, weights), expected)


@pytest.mark.parametrize("kinds", ["cc", "cf", "fc"])
def test_complex(interpreter, transform, kinds):
    image, weights = (
        rng.standard_normal((n, 3, 2)) @ ([1, 1j] if kind == "c" else [1, 0])
        for n, kind in zip((5, 2), kinds, strict=True)
    )
    image[-1, -1] = np.inf
    expected = [ops.correlate(image, weights, dtype) for dtype in (np.complex128, np.complex64)]
    transform((0,), (0,), 1, (4,))
    assert_allclose(ops.correlate(image, weights), expected[0], 0, 1e-14)
    assert_array_equal(ops.correlate(image, weights, np.complex64), expected[1])


def spoilt(value, dtype=np.float32):
    image = rng.random((7, 5)).astype(dtype)
    image[2, 1] = value
    return image


@pytest.mark.parametrize(
    ("image", "weights", "options"),
    [
        (spoilt(np.nan), RING / 7, {}),
        (spoilt(-np.inf), RING / 7, {"mode": "constant", "cval": np.inf}),
        (spoilt(1e30), RING / 7, {}),
        (spoilt(1.7e308, float), RING / 15, {}),
        (spoilt(0, float) * 1e-310, RING / 7, {}),
        (spoilt(1) * (np.arange(7) > 4)[:, None], RING / 7, {"output": np.float32}),
        (np.full((7, 5), 0.3, np.float32), (RING - RING.mean()), {}),
        (rng.integers(0, 255, (7, 5), np.uint8), RING / 14, {}),
        (rng.integers(-9, 9, (7, 5)) * 1.0, RING / 4, {}),
        (rng.integers(0, 2**62, (7, 5)), RING / 16, {}),
        (rng.random((7, 5)) > 0.5, RING / 14, {}),
        (np.ma.masked_greater(spoilt(np.nan), 0.95), RING / 7, {"origin": (1, 0)}),
    ],
    ids=[
        "NaN",
        "inf",
        "huge",
        "overflow",
        "underflow",
        "zeros",
        "flat",
        "ties",
        "integers",
        "int64",
        "bool",
        "masked",
    ],
)
def test_the_very_results_of_the_direct_sums(interpreter, transform, image, weights, options):
    expected = ops.correlate(image, weights, **options)
    transform((0,), (0,), 1, (3, 2))
    result = ops.correlate(image, weights, **options)
    assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    if image.dtype == float and image.max() > 1e300:  # far from it, the last bits may differ
        assert_allclose(result, expected, 1e-14)
    else:
        assert_array_equal(result, expected, strict=True)


def test_the_model_prefers_transforms_for_large_windows_of_large_arrays():
    assert blocks.faster_blocks((256, 512, 512), (15, 15, 15), 15**3).layout.along == 2
    assert blocks.faster_blocks((10**7,), (4001,), 4001).layout.along is None
    assert blocks.faster_blocks((2000, 3000, 3), (31, 31, 1), 31**2).layout.along == 1
    assert blocks.faster_blocks((8192, 8192), (7, 7), 49) is None
    assert blocks.faster_blocks((8192, 8192), (31, 31), 31) is None
    assert blocks.faster_blocks((64, 64), (31, 31), 31**2) is None


def test_a_batch_of_dask_chunks(interpreter, transform):
    transform((0, 1, 2), (1,), 3, (4,))
    image, weights = rng.standard_normal((2, 2, 3, 2, 2)), rng.standard_normal((1, 1, 2, 1, 1))
    result = ops.correlate(da.from_array(image, 2), weights).compute(scheduler="synchronous")
    assert_array_equal(result, ops.correlate(image, weights))
    assert_allclose(result, ndimage.correlate(image, weights), 0, 1e-14)


def test_whole_and_in_tiles(hardware, transform):
    transform((0,), (0,), 1, (4, 4))
    image, weights = rng.standard_normal((96, 150)), rng.standard_normal((5, 4))
    image[40, 70] = np.nan
    expected = ndimage.correlate(image, weights)
    with az.using(hardware):
        whole = ops.correlate(image, weights)
    with az.using(hardware.limited(max_alloc="64KiB"), host_memory="1MiB"):
        ops.correlate(image, weights, image)
    assert_allclose(whole, expected, 0, 1e-13)
    assert not np.array_equal(whole, expected, equal_nan=True)
    assert_array_equal(image, whole)
