"""`hardware=True`: the device's own sampler where it can be had, and the emulation where it cannot."""

import numpy as np
import pytest
from compiler.images.oracle import colours_of, random_pixels, sampled

import anysize as az

# A GPU holds a filter's weights in 8 bits, along each of up to three axes.
TOLERANCE = 3 / 256


@az.kernel
def scale(image, out, factor, shift, mode="nearest", filter="linear", hardware=True):
    p = az.index()
    out[p] = az.sample(image, tuple(i * factor + shift for i in p), filter, mode, hardware)


def scaled(device, image, shape, *args):
    out = np.zeros((*shape, 4), np.float32)
    with az.using(device):
        return out, scale[shape](image, out, *args), "read_imagef" in scale[shape].source(image, out, *args)


def points(shape, factor, shift):
    return np.indices(shape, np.float32) * factor + shift


@pytest.fixture
def gpu(hardware):
    if not hardware.images:
        pytest.skip("the device has no images")
    return hardware


def test_tiles_change_no_bit_even_where_the_image_wraps(gpu):
    pixels, shape = random_pixels((150, 170), "RGBA", "unorm_int8"), (190, 230)
    image = az.Image(pixels, row_pitch=1024)
    whole, report, uses_sampler = scaled(gpu, image, shape, 0.83, -6.3, "wrap")
    assert uses_sampler and "through the device's sampler" in str(report)
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), points(shape, 0.83, -6.3), mode="wrap")
    np.testing.assert_allclose(whole, expected, atol=TOLERANCE)
    tiled, report, uses_sampler = scaled(
        gpu.limited(max_alloc="32KiB", staged=True), image, shape, 0.83, -6.3, "wrap"
    )
    assert uses_sampler and report.strategy == "tiled"
    np.testing.assert_array_equal(tiled, whole)


def test_the_output_may_be_resident(gpu):
    image = az.Image(random_pixels((150, 170), "RGBA", "unorm_int8"))
    whole, _, _ = scaled(gpu, image, (190, 230), 0.83, -6.3, "wrap")
    with az.using(gpu.limited(max_alloc="64KiB", staged=True)):
        out = az.empty(whole.shape, np.float32)
        report = scale[190, 230](image, out, 0.83, -6.3, "wrap")
    assert "through the device's sampler" in str(report)
    np.testing.assert_array_equal(out.numpy(), whole)


def test_an_image_wider_than_the_device_allows_is_cut_without_a_seam(gpu):
    width = gpu._hardware.device.image2d_max_width + 1001
    pixels, shape = random_pixels((4, width), "RGBA", "unorm_int8"), (5, width * 4 // 3)
    found, report, uses_sampler = scaled(gpu, az.Image(pixels), shape, 0.75, -0.375)
    assert uses_sampler and report.strategy == "tiled"
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), points(shape, 0.75, -0.375))
    np.testing.assert_allclose(found, expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("kind", "size", "filter"),
    [
        ("1d", (9,), "linear"),
        ("1d_array", (3, 9), "nearest"),
        ("2d_array", (3, 4, 9), "linear"),
        ("3d", (3, 4, 9), "linear"),
    ],
)
def test_each_kind_agrees_with_the_interpreter(gpu, kind, size, filter):
    image = az.Image(random_pixels(size, "RGBA", "unorm_int16"), kind, type="unorm_int16")
    shape = tuple(n + 2 for n in size)
    found, _, uses_sampler = scaled(gpu, image, shape, 0.75, -0.125, "constant", filter)
    expected = np.zeros_like(found)
    with az.using("python"):
        scale[shape](image, expected, 0.75, -0.125, "constant", filter)
    assert uses_sampler == (kind != "1d_array" or "NVIDIA" not in gpu.platform)
    np.testing.assert_allclose(found, expected, atol=TOLERANCE)


@pytest.mark.parametrize(("order", "type"), [("R", "half_float"), ("RGB", "unorm_int8")])
def test_formats_that_a_driver_may_lack_or_misread(hardware, order, type):
    pixels = random_pixels((9,), order, type)
    found, _, _ = scaled(hardware, az.Image(pixels, "1d", order, type), (12,), 0.75, -0.125)
    expected = sampled(colours_of(pixels, order, type), points((12,), 0.75, -0.125))
    np.testing.assert_allclose(found, expected, atol=TOLERANCE)


@pytest.mark.parametrize(("images", "wanted"), [(False, True), (True, False)])
def test_it_is_emulated_without_images_or_unless_wanted(hardware, images, wanted):
    pixels = random_pixels((9, 11), "RGBA", "unorm_int8")
    device, arguments = hardware.limited(images=images), (0.83, -0.3, "nearest", "linear", wanted)
    found, report, uses_sampler = scaled(device, az.Image(pixels), (12, 13), *arguments)
    assert not uses_sampler and ("with the sampler emulated" in str(report)) == wanted
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), points((12, 13), 0.83, -0.3))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_sub_device_samples_too():
    pixels = random_pixels((9, 11), "RGBA", "unorm_int8")
    found, _, _ = scaled(az.device("cpu").split(equally=1)[0], az.Image(pixels), (12, 13), 0.83, -0.3)
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), points((12, 13), 0.83, -0.3))
    np.testing.assert_allclose(found, expected, atol=TOLERANCE)


def test_it_is_emulated_where_one_item_may_read_more_than_an_image_holds(gpu):
    @az.kernel
    def look_up(image, points, out):
        i = az.index()
        out[i] = az.sample(image, points[i], hardware=True).x

    line = np.arange(gpu._hardware.device.image2d_max_width + 10, dtype=np.float32)
    at, out = np.array([0.25, len(line) - 1.5], np.float32), np.zeros(2, np.float32)
    with az.using(gpu):
        look_up[2](az.Image(line, "1d", "R", "float"), at, out)
    np.testing.assert_array_equal(out, at)


def test_an_image_that_is_also_written_is_sampled_as_it_was(hardware):
    @az.kernel
    def shift(source, target):
        i = az.index()
        az.write(target, i, az.sample(source, i - 1.5, hardware=True))

    image = az.Image(np.arange(50, dtype=np.float32), "1d", "R", "float")
    with az.using(hardware):
        shift[50](image, image)
    np.testing.assert_array_equal(image.numpy(), np.maximum(np.arange(50) - 1.5, 0))
