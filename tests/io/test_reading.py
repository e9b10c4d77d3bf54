"""Kinds of file, made here from known pixels."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from pictures import read_pictures
from PIL import Image, ImageOps

import anysize as az
from anysize.array.metadata import Colours
from anysize.io import bmp


def noise(*shape, dtype=np.uint8, below=256):
    return np.random.default_rng(0).integers(0, below, shape).astype(dtype)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_orientation(read, tmp_path, suffix, orientation):
    path, image = tmp_path / f"a{suffix}", Image.fromarray(noise(5, 7, 3))
    image.getexif()[274] = orientation
    if suffix == ".png":
        image.save(path, exif=image.getexif())
    else:
        tifffile.imwrite(path, np.asarray(image), extratags=[(274, "H", 1, orientation)])
    assert_array_equal(read(path)[1], ImageOps.exif_transpose(image))


@pytest.mark.parametrize("name", ["A.PNG", "wrong.jpg", "bare", "é ü 空.png", "a[1].png", "a.png[page=2]"])
def test_name_does_not_matter(read, tmp_path, name):
    Image.fromarray(noise(5, 7)).save(tmp_path / name, "PNG")
    assert_array_equal(read(tmp_path / name)[1], noise(5, 7))


@pytest.mark.parametrize(("mode", "key"), [("P", bytes([0, 128])), ("L", 1), ("RGB", (1, 1, 1)), ("1", 0)])
def test_png_transparency_becomes_alpha(read, tmp_path, mode, key):
    Image.fromarray(noise(5, 7, below=2) * (255 if mode == "1" else 1)).convert(mode).save(
        tmp_path / "a.png", transparency=key
    )
    layout, pixels = read(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        assert_array_equal(pixels, image.convert("RGBA" if mode in ("P", "RGB") else "LA"))
    assert layout.alpha == layout.channels - 1


def test_jpeg_with_attached_pictures_says_so(tmp_path):
    first, second = Image.new("RGB", (8, 8)), Image.new("RGB", (8, 8), "red")
    first.save(tmp_path / "two.jpg", "MPO", save_all=True, append_images=[second])
    first.save(tmp_path / "one.jpg")
    assert "only the main one" in read_pictures(tmp_path / "two.jpg")[0].notes[0]
    assert not read_pictures(tmp_path / "one.jpg")[0].notes


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", ">i2", "u4", "i8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("storage", [{}, {"tile": (16, 16), "compression": "lzw"}], ids=["plain", "tiled"])
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_samples(read, tmp_path, dtype, storage, planar):
    expected = noise(20, 35, 3, dtype=dtype, below=100)
    stored, config = (np.moveaxis(expected, 2, 0), "separate") if planar else (expected, "contig")
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=config, **storage)
    layout, pixels = read(tmp_path / "a.tif")
    assert_array_equal(pixels, expected)
    assert layout.dtype == (np.float32 if dtype == "f2" else np.dtype(dtype).newbyteorder("="))


@pytest.mark.parametrize(("bits", "white"), [(1, 255), (2, 255), (4, 255), (8, 255), (12, 4095), (16, 65535)])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_tiff_depths(read, tmp_path, bits, white, photometric):
    levels = noise(6, 8, dtype=np.uint16 if bits > 8 else np.uint8, below=2**bits)
    stored = levels.astype(bool) if bits == 1 else levels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, bitspersample=bits)
    expected = levels * (white // (2**bits - 1))
    expected = white - expected if photometric == "miniswhite" else expected
    assert_array_equal(read(tmp_path / "a.tif")[1], expected, strict=True)


def test_twelve_bit_alpha_stays_opaque(tmp_path):
    stored = np.full((4, 4, 4), 4095, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", bitspersample=12)
    (picture,) = read_pictures(tmp_path / "a.tif")
    assert picture.pixels[0, 0].tolist() == [4095, 4095, 4095, 65535]
    assert "12-bit samples keep their values" in picture.notes[0]


@pytest.mark.parametrize(
    ("photometric", "extra", "colour", "alpha"),
    [
        ("minisblack", ["unassalpha"], Colours.GREY, 1),
        ("minisblack", ["unspecified"] * 6, Colours.GREY, None),
        ("rgb", ["assocalpha"], Colours.RGB, 3),
        ("rgb", ["unspecified"], Colours.RGB, None),
        ("rgb", ["unspecified", "unassalpha", "unspecified"], Colours.RGB, 4),
        ("separated", [], Colours.CMYK, None),
        ("separated", ["unassalpha"], Colours.CMYK, 4),
    ],
)
def test_tiff_channels(read, tmp_path, photometric, extra, colour, alpha):
    stored = noise(5, 7, len(colour.value) + len(extra))
    tifffile.imwrite(
        tmp_path / "a.tif", stored, photometric=photometric, planarconfig="contig", extrasamples=extra
    )
    layout, pixels = read(tmp_path / "a.tif")
    assert (layout.colours, layout.alpha) == (colour, alpha)
    assert_array_equal(pixels, stored)


@pytest.mark.parametrize(("mode", "plain"), [("P", "RGB"), ("PA", "RGBA")])
def test_tiff_palette(read, tmp_path, mode, plain):
    image = Image.fromarray(noise(5, 7, 3)).quantize(16).convert(mode)
    if mode == "PA":
        image.putalpha(Image.fromarray(noise(5, 7)))
    image.save(tmp_path / "a.tif")
    assert_array_equal(read(tmp_path / "a.tif")[1], image.convert(plain))


def test_jpeg_in_tiff_comes_out_as_rgb(read, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((16, 16, 3), (200, 30, 90), np.uint8), compression="jpeg")
    np.testing.assert_allclose(read(tmp_path / "a.tif")[1][8, 8].astype(int), (200, 30, 90), atol=3)


@pytest.mark.parametrize(
    "kind",
    [{}, {"imagej": True}, {"ome": True}, {"truncate": True}, {"imagej": True, "truncate": True}],
    ids=str,
)
def test_tiff_stack(read, tmp_path, kind):
    tifffile.imwrite(tmp_path / "a.tif", noise(2, 5, 6, 7), photometric="minisblack", **kind)
    assert_array_equal(read(tmp_path / "a.tif")[1], noise(2, 5, 6, 7), strict=True)


def test_tiff_volume_in_one_page(read, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 16, 16), volumetric=True, tile=(16, 16))
    assert_array_equal(read(tmp_path / "a.tif")[1], noise(5, 16, 16), strict=True)


def test_unlike_pages_keep_their_order(tmp_path):
    pages = [noise(6, 8), noise(3, 4, 3), noise(6, 8) // 2]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page in pages:
            tiff.write(page, metadata=None)
    for picture, page in zip(read_pictures(tmp_path / "a.tif"), pages, strict=True):
        assert_array_equal(picture.pixels, page)
    assert_array_equal(np.asarray(az.open(tmp_path / "a.tif")), tifffile.imread(tmp_path / "a.tif"))


def test_a_page_of_half_the_size_is_no_level_unless_it_says_so(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(noise(64, 64), metadata=None)
        tiff.write(noise(32, 32), metadata=None)
    assert [picture.pixels.shape for picture in read_pictures(tmp_path / "a.tif")] == [(64, 64), (32, 32)]


def test_pyramid_levels_below_a_page_are_found(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(noise(32, 32), subifds=1)
        tiff.write(noise(16, 16), subfiletype=1)
    assert len(read_pictures(tmp_path / "a.ome.tif")) == 1
    for name in (1, "0/1", "Image0/1"):
        assert_array_equal(np.asarray(az.open(tmp_path / "a.ome.tif", name)), noise(16, 16))


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", ">i4", "u8", "<f2", ">f2", ">f4", "f8", "g"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3), (2, 3, 5, 7, 2)])
def test_npy(read, tmp_path, dtype, order, shape):
    stored = np.asarray(noise(*shape, dtype=dtype, below=100), order=order)
    np.save(tmp_path / "a.npy", stored)
    layout, pixels = read(tmp_path / "a.npy")
    assert_array_equal(pixels, stored)
    assert pixels.shape == shape
    assert layout.dtype.isnative


def test_npy_of_bools_is_black_and_white(read, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3, dtype=bool))
    assert_array_equal(read(tmp_path / "a.npy")[1], np.eye(3, dtype=np.uint8) * 255, strict=True)


@pytest.mark.parametrize(("dtype", "alpha"), [(np.uint8, 3), (np.float32, None)])
def test_npy_has_alpha_only_in_four_bytes(tmp_path, dtype, alpha):
    np.save(tmp_path / "a.npy", noise(5, 7, 4, dtype=dtype))
    (picture,) = read_pictures(tmp_path / "a.npy")
    assert picture.layout.alpha == alpha
    assert bool(picture.notes) == (alpha is not None)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_bmp(read, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(bmp, "_CHUNK_BYTES", 100)
    image = Image.fromarray(noise(23, 7, 3)).convert(mode)
    image.save(tmp_path / "a.bmp")
    assert_array_equal(read(tmp_path / "a.bmp")[1], image.convert({"1": "L", "P": "RGB"}.get(mode, mode)))


@pytest.mark.parametrize(
    ("name", "channels"), [("a.webp", 3), ("a.webp", 4), ("a.jp2", 3), ("a.jp2", 4), ("a.j2k", 3)]
)
def test_webp_and_jpeg_2000(read, tmp_path, name, channels):
    Image.fromarray(noise(23, 7, channels)).save(tmp_path / name, lossless=True, exact=True)
    layout, pixels = read(tmp_path / name)
    assert_array_equal(pixels, noise(23, 7, channels), strict=True)
    assert (layout.colours, layout.alpha) == (Colours.RGB, 3 if channels == 4 else None)
