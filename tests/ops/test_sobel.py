import numpy as np
import pytest
from scipy import ndimage

import anysize as az
from anysize.ops import sobel_magnitude

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


def by_scipy(a, **options):
    a = a.astype(np.float64)
    return np.sqrt(sum(ndimage.sobel(a, axis, **options) ** 2 for axis in range(a.ndim)))


def picture(shape, dtype=np.float32):
    return (np.random.default_rng(0).random(shape) * 255).astype(dtype)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_equals_scipy_and_keeps_its_bits_when_tiled(opencl, hardware, mode):
    a = picture((61, 47))
    result = sobel_magnitude(a, mode=mode, cval=2.5)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, by_scipy(a, mode=mode, cval=2.5), atol=1e-3)
    with az.using(hardware):
        np.testing.assert_array_equal(result, sobel_magnitude(a, mode=mode, cval=2.5))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1,), (2,), (1, 1), (1, 5), (2, 3), (3, 1, 4), (2, 3, 2, 3)])
def test_tiny_shapes(shape, mode):
    a = picture(shape, np.float64)
    with az.using("python"):
        np.testing.assert_allclose(
            sobel_magnitude(a, mode=mode, cval=-3), by_scipy(a, mode=mode, cval=-3), atol=1e-9
        )


def test_a_volume_with_a_mode_for_each_axis(opencl):
    a, modes = picture((11, 13, 17), np.float64), ["wrap", "constant", "mirror"]
    np.testing.assert_allclose(
        sobel_magnitude(a, mode=modes, cval=7), by_scipy(a, mode=modes, cval=7), atol=1e-9
    )


def test_channels_are_filtered_alone_rounded_and_saturated(opencl):
    a = picture((61, 47, 3), np.uint8) // 3
    expected = np.stack([by_scipy(a[..., c]) for c in range(3)], -1).round().clip(0, 255)
    assert 0 < (expected == 255).mean() < 1
    np.testing.assert_array_equal(sobel_magnitude(a, np.uint8, axes=(0, 1)), expected)


def test_large_integers_keep_their_small_differences():
    a = picture((9, 11), np.int32) + 2**30
    np.testing.assert_allclose(sobel_magnitude(a), by_scipy(a), rtol=1e-6)


def test_in_place(opencl):
    a = picture((61, 47))
    expected = sobel_magnitude(a)
    assert sobel_magnitude(a, a) is a
    np.testing.assert_array_equal(a, expected)


def test_a_nan_spoils_its_own_windows_only():
    a = picture((9, 11))
    a[4, 5] = np.nan
    np.testing.assert_array_equal(np.isnan(sobel_magnitude(a)), np.isnan(by_scipy(a)))


def test_a_large_output_takes_the_path_that_bypasses_the_cache(hardware):
    a, memory = picture((2503, 2711)), np.full((2503, 2714), -1, np.float32)
    with az.using(hardware):
        sobel_magnitude(a, memory[:, 1:-2])
    np.testing.assert_allclose(memory[:, 1:-2], by_scipy(a), atol=1e-3)
    assert (memory[:, [0, -2, -1]] == -1).all()


def test_nothing_to_filter():
    assert sobel_magnitude(np.zeros((0, 5), np.float32)).shape == (0, 5)
    assert sobel_magnitude(3.0) == 0


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"mode": "edge"}, RuntimeError, "boundary mode"),
        ({"mode": ["wrap"]}, RuntimeError, "one for each"),
        ({"output": np.zeros((3, 4))}, RuntimeError, "shape"),
        ({"output": np.complex64}, TypeError, "dtype"),
        ({"axes": (0, 0)}, ValueError, "repeated"),
        ({"axes": 2}, ValueError, "out of bounds"),
    ],
)
def test_bad_arguments(arguments, error, cause):
    with pytest.raises(error, match=cause):
        sobel_magnitude(np.zeros((4, 3)), **arguments)
