"""`az.Image` on the host: what it takes, what it reports, and `fill`."""

import pickle

import numpy as np
import pytest
from compiler.images.oracle import random_pixels

import anysize as az


@pytest.mark.parametrize(
    ("kind", "shape", "sizes", "slice_pitch"),
    [
        ("1d", (5,), (5, 0, 0, 0), 0),
        ("1d_buffer", (5,), (5, 0, 0, 0), 0),
        ("1d_array", (3, 5), (5, 0, 0, 3), 40),
        ("2d", (3, 5), (5, 3, 0, 0), 0),
        ("2d_array", (2, 3, 5), (5, 3, 0, 2), 120),
        ("3d", (2, 3, 5), (5, 3, 2, 0), 120),
    ],
)
def test_info_answers_as_opencl_does(kind, shape, sizes, slice_pitch):
    pixels = random_pixels(shape, "RGBA", "unorm_int16")
    image = az.Image(pixels, kind, type="unorm_int16")
    info = image.info
    assert (info.width, info.height, info.depth, info.array_size) == sizes
    assert (info.element_size, info.row_pitch, info.slice_pitch) == (8, 40, slice_pitch)
    assert (info.kind, info.order, info.type, image.shape) == (kind, "RGBA", "unorm_int16", shape)
    np.testing.assert_array_equal(image.numpy(), pixels)
    np.testing.assert_array_equal(np.asarray(image), pixels)


def test_pitches_are_given_or_are_the_arrays_own():
    padded = random_pixels((2, 4, 8), "RGBA", "unorm_int8")
    pixels = padded[:, :3, :5]
    for image, pitches in [
        (az.Image(pixels, "3d"), (32, 128)),
        (az.Image(pixels, "3d", copy=False), (32, 128)),
        (az.Image(pixels.copy(), "3d", row_pitch=24), (24, 72)),
        (az.Image(pixels.copy(), "3d", row_pitch=24, slice_pitch=96), (24, 96)),
        (az.Image(np.asfortranarray(pixels), "3d"), (20, 60)),
    ]:
        for each in (image, pickle.loads(pickle.dumps(image))):
            assert (each.info.row_pitch, each.info.slice_pitch) == pitches
            np.testing.assert_array_equal(each.numpy(), pixels)


def test_an_image_is_a_copy_unless_asked(interpreter):
    padded = np.zeros((3, 8), np.float32)
    az.Image(padded[:, :5], order="R", type="float").fill(1)
    assert not padded.any()
    az.Image(padded[:, :5], order="R", type="float", copy=False).fill(1)
    assert padded.tolist() == [[1] * 5 + [0] * 3] * 3


def test_any_layout_of_array_and_any_spelling_of_names():
    pixels = random_pixels((3, 5), "R", "unorm_int16")[..., 0]
    for array in (pixels.astype(">u2"), pixels[::-1, ::-1], pixels.T, np.broadcast_to(pixels[0], (3, 5))):
        image = az.Image(array, "2D", "cl_r", "CL_UNORM_INT16")
        assert (image.info.order, image.info.row_pitch) == ("R", 2 * array.shape[1])
        np.testing.assert_array_equal(image.numpy(), array)


def test_fill_converts_its_colour_and_keeps_to_its_region(device):
    pixels = random_pixels((40, 50), "BGRA", "unorm_int8")
    image = az.Image(pixels, order="BGRA", row_pitch=256)
    image.fill((1, 0.5, -3, 0.2), np.s_[3:-2, 10:])
    image.fill(1, (slice(None), -1))
    image.fill(0, np.s_[7:7])
    pixels[3:-2, 10:] = 0, 128, 255, 51
    pixels[:, -1] = 255
    np.testing.assert_array_equal(image.numpy(), pixels)


def test_fill_saturates_integers(interpreter):
    image = az.Image(np.zeros((2, 4), np.uint32), "1d", type="unsigned_int32")
    image.fill((-1, 2**32 - 2, 2**70, 2.5))
    assert image.numpy().tolist() == [[0, 2**32 - 2, 2**32 - 1, 2]] * 2


RGBA = np.zeros((3, 5, 4), np.uint8)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: az.Image(RGBA, "4d"), ValueError, "not an image's kind"),
        (lambda: az.Image(RGBA, order="CMYK"), ValueError, "not an image's order"),
        (lambda: az.Image(RGBA.astype(np.float32)), TypeError, "Pass type='float'"),
        (lambda: az.Image(RGBA.astype(np.float64), type="float"), TypeError, "astype"),
        (lambda: az.Image(RGBA[..., :3]), ValueError, r"\(height, width, 4\)"),
        (lambda: az.Image(RGBA[:0]), ValueError, "at least one pixel"),
        (lambda: az.Image(RGBA, type="unorm_short_565"), ValueError, "'RGB' or 'RGBx'"),
        (lambda: az.Image(RGBA, order="sRGBA", type="float"), ValueError, "unorm_int8"),
        (lambda: az.Image(RGBA, row_pitch=16), ValueError, "from 20 up"),
        (lambda: az.Image(RGBA, row_pitch=22), ValueError, "multiple of 4"),
        (lambda: az.Image(RGBA, slice_pitch=400), ValueError, "no slices"),
        (lambda: az.Image(RGBA[:, ::2], copy=False), ValueError, "copy=False"),
        (lambda: az.Image(RGBA).fill((1, 0, 0)), ValueError, "not a colour"),
        (lambda: az.Image(RGBA).fill("pink"), ValueError, "not a colour"),
        (lambda: az.Image(RGBA).fill(0, ((0, 0), (2, 2))), TypeError, "np.s_"),
        (lambda: az.Image(RGBA).fill(0, 3), IndexError, "out of range"),
        (lambda: az.Image(RGBA).fill(0, (0, 0, 0)), IndexError, "3 axes"),
    ],
)
def test_bad_input_names_its_cause(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
