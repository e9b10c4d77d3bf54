"""`az.sample` against SciPy, whole and in tiles, emulated and through the device's sampler."""

import numpy as np
import pytest
from compiler.images.oracle import colours_of, random_pixels, sampled

import anysize as az

MODES = ["nearest", "constant", "wrap", "reflect", "mirror"]


@az.kernel
def look_up(image, points, out, filter="linear", mode="nearest"):
    i = az.index()
    out[i] = az.sample(image, tuple(points[k, i] for k in range(len(image.shape))), filter, mode)


@az.kernel
def warp(image, out, scale, shear, shift, mode="nearest"):
    y, x = az.index()
    out[y, x] = az.sample(image, (y * scale + x * shear + shift, x * scale + shift), mode=mode)


def warped(image, shape, *args):
    out = np.zeros((*shape, 4), np.float32)
    return out, warp[shape](image, out, *args)


def warp_points(shape, scale, shear, shift):
    y, x = np.indices(shape)
    return y * scale + x * shear + shift, x * scale + shift


def looked_up(image, points, *args):
    out = np.zeros((points.shape[1], 4), np.float32)
    look_up[len(out)](image, points, out, *args)
    return out


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("filter", ["linear", "nearest"])
@pytest.mark.parametrize(("kind", "shape"), [("1d", (5,)), ("2d", (1, 4)), ("3d", (2, 3, 4))])
def test_filters_and_modes(interpreter, kind, shape, filter, mode):
    pixels = random_pixels(shape, "RG", "unorm_int8")
    points = np.random.default_rng(0).integers(-50, 70, (len(shape), 25)).astype(np.float32) / 8
    found = looked_up(az.Image(pixels, kind, "RG"), points, filter, mode)
    expected = sampled(colours_of(pixels, "RG", "unorm_int8"), points, filter, mode, (0, 0, 0, 1))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_layers_are_rounded_and_clamped_but_never_blended(interpreter):
    pixels = random_pixels((3, 4), "RGBA", "float")
    points = np.array([[-4, 0.5, 1.5, 0.6, 9], [0.5, 1.25, 3.5, -1, 2]], np.float32)
    found = looked_up(az.Image(pixels, "1d_array", type="float"), points, "linear", "wrap")
    np.testing.assert_allclose(found, sampled(pixels, [[0, 0, 2, 1, 2], points[1]], mode="wrap"), atol=1e-6)


def test_integers_borders_and_opencl_names(interpreter):
    @az.kernel
    def some(image, out):
        out[0] = az.sample(image, 0.25)
        out[1] = az.sample(image, 0.75, "nearest")
        out[2] = az.sample(image, -1, mode="constant", cval=(5, 6, 7, 8))
        out[3] = az.sample(image, 2, mode="repeat")

    out = np.zeros((4, 4))
    some[1](az.Image(np.array([8, 2**24 + 1], np.int32), "1d", "R", "signed_int32"), out)
    assert out.tolist() == [[2**22 + 6, 0, 0, 1], [2**24 + 1, 0, 0, 1], [5, 6, 7, 8], [8, 0, 0, 1]]


def test_wild_coordinates_stay_inside_the_image(hardware):
    pixels = random_pixels((3, 4), "RGBA", "float")
    points = np.array([[1e30, -1e30, np.inf, np.nan], [-1e30, 1e30, 0, -np.inf]], np.float32)
    with az.using(hardware):
        found = looked_up(az.Image(pixels, type="float"), points)
    np.testing.assert_array_equal(found[:2], [pixels[-1, 0], pixels[0, -1]])
    assert np.isnan(found[2:]).all()


@pytest.mark.parametrize("mode", ["nearest", "wrap"])
def test_tiles_take_only_what_they_sample_and_change_no_bit(hardware, mode):
    pixels = random_pixels((150, 170), "RGBA", "unorm_int8")
    image, shape, map = az.Image(pixels), (190, 210), (0.875, 0.0625, -6.3)
    with az.using(hardware):
        whole, _ = warped(image, shape, *map, mode)
    with az.using(hardware.limited(max_alloc="16KiB", staged=True, images=False)):
        tiled, report = warped(image, shape, *map, mode)
    assert report.strategy == "tiled" and report.bytes_in < 3 * pixels.nbytes
    np.testing.assert_array_equal(tiled, whole)
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), warp_points(shape, *map), mode=mode)
    np.testing.assert_allclose(whole, expected, atol=1e-6)


def test_an_image_wider_than_the_device_allows_has_no_seam(hardware):
    width = hardware._hardware.device.image2d_max_width + 1001
    pixels = random_pixels((4, width), "RGBA", "unorm_int8")
    shape, map = (5, width * 4 // 3), (0.75, 0.0, -0.375)
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), warp_points(shape, *map))
    for device in (hardware, hardware.limited(max_alloc="64KiB")):
        with az.using(device):
            found, report = warped(az.Image(pixels), shape, *map)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert report.strategy == "tiled"
