"""`az.read` and `az.write` convert as OpenCL's specification says."""

import numpy as np
import pytest
from compiler.images.oracle import DTYPES, ORDERS, colours_of, pixels_of, random_pixels

import anysize as az


@az.kernel
def exchange(image, old, new):
    i = az.index()
    old[i] = az.read(image, i)
    az.write(image, i, az.vload(4, new, (i, 0)))


def read_then_write(pixels, order, type, new):
    image, old = az.Image(pixels, "1d", order, type), np.zeros_like(new)
    exchange[len(pixels)](image, old, new)
    return old, image.numpy()


def awkward_colours(count, type):
    rng = np.random.default_rng(1)
    if "signed" in type:
        return rng.integers(-(2**33), 2**33, (count, 4)) >> rng.integers(0, 33, (count, 4))
    colours = rng.uniform(-1.2, 1.2, (count, 4)).astype(np.float32)
    colours[:2] = [np.nan, np.inf, -np.inf, 0.5], [1e-7, 7e4, -1, 1]
    return colours


def check_format(order, type, count):
    pixels, new = random_pixels((count,), order, type), awkward_colours(count, type)
    old, written = read_then_write(pixels, order, type, new)
    np.testing.assert_array_equal(old, colours_of(pixels, order, type))
    np.testing.assert_array_equal(written, pixels_of(new, order, type))


@pytest.mark.parametrize("order", ORDERS)
def test_every_order(interpreter, order):
    for type in ("unorm_int8", "signed_int16", "float"):
        check_format(order, type, 4)


@pytest.mark.parametrize("type", DTYPES)
def test_every_type(interpreter, type):
    check_format("RGBA", type, 12)


@pytest.mark.parametrize(
    ("order", "type"), [("ARGB", "snorm_int8"), ("RGBA", "half_float"), ("RGB", "signed_int16")]
)
def test_a_device_without_images_gives_the_same_bits(hardware, order, type):
    with az.using(hardware.limited(images=False, max_alloc=4096)):
        check_format(order, type, 1000)


@pytest.mark.parametrize(
    ("order", "type", "pixel", "colour"),
    [
        ("RGB", "unorm_short_565", np.uint16(0b11111_000001_00010), (1, 1 / 63, 2 / 31, 1)),
        ("RGBx", "unorm_short_555", np.uint16(0b0_00011_11111_00010), (3 / 31, 1, 2 / 31, 1)),
        ("RGB", "unorm_int_101010", np.uint32(1023 << 20 | 5 << 10 | 7), (1, 5 / 1023, 7 / 1023, 1)),
        (
            "RGBA",
            "unorm_int_101010_2",
            np.uint32(1023 << 22 | 5 << 12 | 7 << 2 | 1),
            (1, 5 / 1023, 7 / 1023, 1 / 3),
        ),
        ("DEPTH", "unorm_int24", np.uint32(2**22), (2**22 / (2**24 - 1), 0, 0, 1)),
    ],
)
def test_packed_types(interpreter, order, type, pixel, colour):
    new = np.array([colour, (-1, np.nan, -np.inf, 0)], np.float32)
    old, written = read_then_write(np.array([0, pixel], pixel.dtype), order, type, new)
    np.testing.assert_array_equal(old[1], new[0])
    assert written.tolist() == [pixel, 0]


def test_srgb_is_linear_light_to_a_kernel(hardware):
    pixels = np.repeat(np.arange(256, dtype=np.uint8), 4).reshape(256, 4)
    new = awkward_colours(256, "float") ** 3
    with az.using(hardware):
        old, written = read_then_write(pixels, "sBGRA", "unorm_int8", new)
    level = np.arange(256) / 255
    light = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    np.testing.assert_allclose(old, np.stack([light, light, light, level], -1), rtol=1e-6)
    light = np.clip(np.nan_to_num(new.astype(np.float64)), 0, 1)
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    np.testing.assert_array_equal(written[:, :3], np.rint(255 * encoded[:, 2::-1]))
    np.testing.assert_array_equal(written[:, 3], np.rint(255 * light[:, 3]))


def test_an_image_may_be_its_own_output(device):
    @az.kernel
    def flip(source, target):
        y, x = az.index()
        az.write(target, (y, x), az.read(source, (source.shape[0] - 1 - y, -1 - x)).bgra)

    pixels = random_pixels((37, 41), "RGBA", "unorm_int8")
    image = az.Image(pixels)
    flip[image.shape](image, image)
    np.testing.assert_array_equal(image.numpy(), pixels[::-1, ::-1][..., [2, 1, 0, 3]])


def test_a_pixel_outside_the_image_is_an_error(interpreter):
    colours = np.zeros((4, 4), np.float32)
    with pytest.raises(IndexError, match="index 3 is out of range for axis 0 of 'image'"):
        exchange[4](az.Image(np.zeros((3, 4), np.uint8), "1d"), colours, colours.copy())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image, a: az.read(a, (0, 0)), "an image is needed here"),
        (lambda image, a: az.read(image, 0), r"Give it \(y, x\)"),
        (lambda image, a: az.read(image, (0, 0.5)), "use az.sample"),
        (lambda image, a: image[0, 0], "Use az.read and az.write"),
        (lambda image, a: az.write(image, (0, 0), (1, 1, 1)), "3 values are not a colour"),
        (lambda image, a: az.sample(image, (0, 0), "cubic"), "not a filter"),
        (lambda image, a: az.sample(image, (0, 0), mode="edge"), "not a boundary mode"),
    ],
)
def test_refusals(interpreter, function, message):
    with pytest.raises(az.KernelError, match=message):
        az.kernel(function)[1](az.Image(np.zeros((3, 5, 4), np.uint8)), np.zeros((3, 5)))
