"""`ops.overlay` against NumPy, and the branches that its demo runs on separate queues."""

import numpy as np
import pytest
from compiler.images.oracle import colours_of, pixels_of, random_pixels

import anysize as az
from anysize import ops


def test_bytes_are_rounded_once(opencl):
    base, top = (random_pixels((41, 53), "RGB", "unsigned_int8", seed) for seed in (0, 1))
    found = ops.overlay(base, top, 0.25)
    np.testing.assert_array_equal(found, np.rint(0.75 * base + 0.25 * top).astype(np.uint8), strict=True)


@pytest.mark.parametrize("alpha_shape", [(), (3, 5), (3, 5, 2), (3, 1, 1), (2,)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-15)])
def test_alpha_for_all_for_each_pixel_or_broadcast(interpreter, alpha_shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    base, top, alpha = rng.random((3, 5, 2), dtype), rng.random(2, dtype), rng.random(alpha_shape)
    weight = alpha[..., None] if alpha_shape == (3, 5) else alpha
    found = ops.overlay(base, top, alpha)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, (1 - weight) * base + weight * top, atol=tolerance, rtol=0)


def test_wide_integers_masks_and_degenerate_shapes(interpreter):
    base = np.array([2**31 - 1, 2**24 + 1], np.int32)
    assert ops.overlay(base, base - 4, 0.25).tolist() == (base - 1).tolist()
    assert ops.overlay(base, -base, np.array([False, True])).tolist() == [base[0], -base[1]]
    assert ops.overlay(2.0, 4.0, 0.5) == 3
    assert ops.overlay(np.zeros((0, 3)), 1.0, 0.5).shape == (0, 3)


def test_resident_arrays_give_a_resident_array(hardware):
    base, top = (random_pixels((41, 53), "RGB", "unsigned_int8", seed) for seed in (0, 1))
    with az.using(hardware):
        found = ops.overlay(base, az.asarray(top), 0.25)
    assert not isinstance(found, np.ndarray)
    np.testing.assert_array_equal(found.numpy(), np.rint(0.75 * base + 0.25 * top))


def test_images_of_different_formats(device):
    below, above = random_pixels((23, 31), "BGRA", "unorm_int8"), random_pixels((23, 31), "R", "float")
    alpha = np.random.default_rng(0).random((23, 31), np.float32)
    base = az.Image(below, order="BGRA")
    found = ops.overlay(base, az.Image(above, order="R", type="float"), alpha)
    weight = alpha[..., None]
    colours = (1 - weight) * colours_of(below, "BGRA", "unorm_int8") + weight * colours_of(
        above, "R", "float"
    )
    assert found.info == base.info
    np.testing.assert_array_equal(found.numpy(), pixels_of(colours, "BGRA", "unorm_int8"))
    np.testing.assert_array_equal(base.numpy(), below)


def test_bad_arguments(interpreter):
    pixels = np.zeros((2, 3, 4), np.uint8)
    image = az.Image(pixels)
    for arguments, error, message in [
        ((pixels, pixels, 1.5), ValueError, "from 0 to 1"),
        ((pixels, pixels, np.nan), ValueError, "from 0 to 1"),
        ((pixels, pixels, np.full((2, 3), 255, np.uint8)), ValueError, "divide an 8-bit mask"),
        ((pixels, pixels, np.zeros((3, 2))), ValueError, "does not suit"),
        ((pixels, pixels[:, :2], 0.5), ValueError, "shape mismatch"),
        ((image, pixels, 0.5), TypeError, "both be images"),
        ((image, az.Image(pixels[:1]), 0.5), ValueError, "must be the same"),
        ((image, az.Image(pixels, type="unsigned_int8"), 0.5), TypeError, "no common scale"),
    ]:
        with pytest.raises(error, match=message):
            ops.overlay(*arguments)
