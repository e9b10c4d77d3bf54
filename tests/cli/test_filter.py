"""`anysize filter` against SciPy. That files are decoded rightly is the business of tests/io."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from folders import IMAGES
from numpy.testing import assert_allclose, assert_array_equal
from pictures import read_pictures
from PIL import Image
from scipy import ndimage


def noise(*shape, below=64, dtype=np.uint8):
    """Faint enough that only some edges saturate."""
    return np.random.default_rng(0).integers(0, below, shape).astype(dtype)


def sobel(pixels, axes=(0, 1)):
    smooth, differ = [1, 2, 1], [-1, 0, 1]
    gradients = [
        ndimage.correlate1d(ndimage.correlate1d(pixels.astype(float), differ, along), smooth, across)
        for along, across in (axes, axes[::-1])
    ]
    return np.hypot(*gradients)


def on_black(pixels, alpha=-1):
    return pixels * (pixels[..., [alpha]] / np.iinfo(pixels.dtype).max)


def saturated(values, dtype=np.uint8):
    return np.rint(values).clip(0, np.iinfo(dtype).max).astype(dtype)


def read_png(name):
    return imagecodecs.png_decode(Path(name).read_bytes())


@pytest.mark.parametrize("path", sorted(IMAGES.glob("*/*")), ids=lambda path: path.name)
def test_real_file(anysize, path):
    assert anysize("filter", "sobel", path, "out.tif").status == 0
    for source, result in zip(read_pictures(path), read_pictures(Path("out.tif")), strict=True):
        assert result.layout == source.layout
        pixels, alpha = source.pages, source.layout.alpha
        expected = sobel(pixels if alpha is None else on_black(pixels), axes=(1, 2))
        if alpha is not None:
            expected[..., alpha] = pixels[..., alpha]
        if pixels.dtype.kind == "f":
            assert_allclose(result.pages, expected, atol=1e-5)
        else:  # float32 may round a large value to the other side of a half
            assert_allclose(result.pages, expected.clip(0, np.iinfo(pixels.dtype).max), atol=0.53)


def test_colours_are_filtered_and_alpha_is_copied(anysize):
    pixels = noise(20, 30, 4)
    Image.fromarray(pixels).save("é [bold].png")
    outcome = anysize("filter", "sobel", "é [bold].png", "[red] ü.PNG")
    assert_array_equal(
        read_png("[red] ü.PNG"), np.dstack([saturated(sobel(on_black(pixels)[..., :3])), pixels[..., 3]])
    )
    (line,) = outcome.out.splitlines()
    assert line.startswith("Wrote [red] ü.PNG (30×20 pixels, RGB with alpha, uint8): ")
    assert ", 1 tile, peak device memory " in line
    assert (outcome.status, outcome.err) == (0, "")


@pytest.mark.parametrize(
    ("name", "oracle", "setting"),
    [
        ("box:size=15", ndimage.uniform_filter, 15),
        ("box", ndimage.uniform_filter, 3),
        ("box:size=1", ndimage.uniform_filter, 1),
        ("gaussian:sigma=2.5", ndimage.gaussian_filter, 2.5),
        ("median:size=4", ndimage.median_filter, 4),
    ],
)
def test_smoothing_filters(anysize, name, oracle, setting):
    pixels = noise(20, 30, 3, below=256)
    Image.fromarray(pixels).save("a.png")
    assert anysize("filter", name, "a.png", "b.png").status == 0
    assert_array_equal(read_png("b.png"), saturated(oracle(pixels.astype(float), setting, axes=(0, 1))))


def test_channels_after_alpha_are_filtered(anysize):
    pixels = noise(20, 30, 3)
    extra = ["unassalpha", "unspecified"]
    tifffile.imwrite("a.tif", pixels, photometric="minisblack", planarconfig="contig", extrasamples=extra)
    anysize("filter", "sobel", "a.tif", "b.tif")
    expected = saturated(sobel(on_black(pixels, alpha=1)))
    expected[..., 1] = pixels[..., 1]
    assert_array_equal(tifffile.imread("b.tif"), expected)


@pytest.mark.parametrize("dtype", ["u1", ">f8", "i8"])
def test_npy_output_is_float32_and_unsaturated(anysize, dtype):
    pixels = np.asfortranarray(noise(20, 30, below=256, dtype=dtype))
    np.save("a.npy", pixels)
    anysize("filter", "sobel", "a.npy", "b.npy")
    assert_allclose(np.load("b.npy"), sobel(pixels).astype(np.float32), rtol=1e-6, strict=True)


def test_gray_is_pillows_and_keeps_alpha(anysize):
    image = Image.fromarray(noise(20, 30, 4))
    image.save("a.png")
    anysize("filter", "sobel", "a.png", "b.png", "--gray")
    gray, alpha = (np.asarray(band) for band in image.convert("LA").split())
    assert_array_equal(read_png("b.png"), np.dstack([saturated(sobel(gray * (alpha / 255))), alpha]))


def test_gray_of_floats_is_not_rounded(anysize):
    pixels = noise(20, 30, 3, dtype=np.float32) / 64
    np.save("a.npy", pixels)
    anysize("filter", "sobel", "a.npy", "b.npy", "--gray")
    assert_allclose(np.load("b.npy"), sobel(pixels @ [0.299, 0.587, 0.114]), atol=1e-5)


def test_gray_of_cmyk(anysize):
    inks = noise(20, 30, 4, below=256)
    tifffile.imwrite("a.tif", inks, photometric="separated")
    anysize("filter", "sobel", "a.tif", "b.npy", "--gray")
    light = (255 - inks[..., :3]) * (1 - inks[..., 3:] / 255)
    assert_allclose(np.load("b.npy"), sobel(np.rint(light @ [0.299, 0.587, 0.114])), atol=1e-3)


def test_gray_leaves_grey_as_it_is(anysize):
    np.save("a.npy", noise(20, 30))
    anysize("filter", "sobel", "a.npy", "b.png", "--gray")
    assert_array_equal(read_png("b.png"), saturated(sobel(noise(20, 30))))


def test_limits_cut_the_work_and_change_nothing(anysize):
    Image.fromarray(noise(200, 300, 3)).save("a.png")
    outcome = anysize(
        "filter", "sobel", "a.png", "b.png", "--max-alloc", "16KiB", "--memory", "64KiB", "--json"
    )
    report = json.loads(outcome.out)
    assert (report["strategy"], report["pages"], report["output"]) == ("tiled", 1, "b.png")
    assert report["tiles"] > 1
    assert report["largest_alloc"] <= 16 * 1024
    assert report["peak_bytes"] <= 64 * 1024
    assert_array_equal(read_png("b.png"), saturated(sobel(noise(200, 300, 3))))


def test_device_is_obeyed(anysize):
    np.save("a.npy", noise(4, 5))
    report = json.loads(anysize("filter", "sobel", "a.npy", "b.png", "--device", "python", "--json").out)
    assert "python" in report["device"].lower()
    assert_array_equal(read_png("b.png"), saturated(sobel(noise(4, 5))))


def test_output_may_be_the_input(anysize):
    Image.fromarray(noise(20, 30)).save("a.png")
    anysize("filter", "sobel", "a.png", "a.png", "--overwrite")
    assert_array_equal(read_png("a.png"), saturated(sobel(noise(20, 30))))


def test_reader_notes_reach_the_user(anysize):
    np.save("a.npy", noise(20, 30, 4))
    outcome = anysize("filter", "sobel", "a.npy", "b.png")
    assert outcome.status == 0
    assert outcome.err.startswith("note: ")
    assert "alpha" in outcome.err
