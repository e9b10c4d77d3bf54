"""`anysize filter` keeps what a file means. The field's own reader finds it again, around independent pixels."""

import json
import os

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from folders import FIELDS
from maps import CRS, TRANSFORM, heights, write_map
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

real = pytest.mark.skipif(not FIELDS.is_dir(), reason="needs the files in ../shared/data")
BLUR = "gaussian:sigma=2"
HOLE = heights() == -9999


@pytest.fixture(params=[(), ("--max-alloc", "64KiB")], ids=["whole", "tiled"])
def filtered(request, anysize):
    def run(*arguments):
        outcome = anysize("filter", *arguments, *request.param)
        assert outcome.status == 0, outcome.err
        return outcome

    return run


def blurred(values, weights=1.0, axes=(-2, -1)):
    weights = np.broadcast_to(weights, values.shape).astype(float)
    sums = ndimage.gaussian_filter(np.where(weights > 0, values, 0) * weights, 2, axes=axes)
    return sums / np.maximum(ndimage.gaussian_filter(weights, 2, axes=axes), 1e-300)


def assert_rounded(result, exact, where=...):
    tolerance = {"rtol": 1e-5, "atol": 1e-6} if result.dtype.kind == "f" else {"atol": 0.51}
    assert_allclose(result[where], exact[where], **tolerance)


def assert_same_map_blurred(source, result):
    with rasterio.open(source) as old, rasterio.open(result) as new:
        for name in (
            "shape",
            "dtypes",
            "crs",
            "transform",
            "scales",
            "offsets",
            "colorinterp",
            "mask_flag_enums",
        ):
            assert getattr(new, name) == getattr(old, name), name
        assert_array_equal(np.array(new.nodata, float), np.array(old.nodata, float))
        assert new.overviews(1) == old.overviews(1)
        assert_array_equal(new.read_masks(), old.read_masks())
        valid, pixels = old.read_masks() > 0, new.read()
        # JPEG lets decoders differ, and these two do.
        is_jpeg = old.compression == rasterio.enums.Compression.jpeg
        exact = blurred(np.moveaxis(tifffile.imread(source), 2, 0) if is_jpeg else old.read(), valid)
        # A valid result is never stored as the no-data value.
        assert_rounded(pixels, exact, valid & (np.rint(exact) != old.nodata))
        assert new.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == old.tags(ns="IMAGE_STRUCTURE").get("LAYOUT")


def test_a_hole_stays_a_hole_and_reaches_no_height(filtered):
    write_map("dem.tif", heights((200, 300)), nodata=-9999, overviews=[2, 4], compress="deflate", predictor=2)
    assert not filtered(BLUR, "dem.tif", "b.tif").err
    assert_same_map_blurred("dem.tif", "b.tif")
    with rasterio.open("b.tif") as new, rasterio.open("b.tif", overview_level=0) as half:
        for level in (new.read(masked=True), half.read(masked=True)):
            assert 400 < level.min() < level.max() < 600
        assert (new.compression.name, new.tags(ns="IMAGE_STRUCTURE")["PREDICTOR"]) == ("deflate", "2")


@real
@pytest.mark.parametrize(
    "name",
    [
        "cog",
        "float_raster_with_nodata",
        "float_nan",
        "goes",
        "cog_scale",
        "land_shallow_topo_2048",
        "tiff_adobe_deflate",
    ],
)
def test_real_map(filtered, name):
    filtered(BLUR, FIELDS / f"{name}.tif", "b.tif")
    assert_same_map_blurred(FIELDS / f"{name}.tif", "b.tif")
    assert os.listdir() == ["b.tif"]
    if name.startswith("cog"):
        assert os.path.getsize("b.tif") < 1.1 * os.path.getsize(FIELDS / f"{name}.tif")


@pytest.mark.parametrize("target", ["b.zarr", "b.npy"])
@pytest.mark.parametrize("missing", [{"nodata": -9999}, {"mask": ~HOLE}], ids=["no-data", "mask"])
def test_a_map_with_overviews_to_an_array(anysize, target, missing):
    write_map("dem.tif", heights(), overviews=[2], **missing)
    outcome = anysize("filter", BLUR, "dem.tif", target)
    result = np.load(target) if target == "b.npy" else zarr.open_array(target)[...]
    assert_rounded(result, blurred(heights(), ~HOLE), ~HOLE)
    assert_array_equal(result[HOLE], -9999 if target == "b.zarr" and "nodata" in missing else np.nan)
    assert ("no place" in outcome.err) == (target == "b.npy")


def test_a_map_to_a_picture(anysize):
    values = (heights((3, 60, 80)) // 4).astype(np.uint8)
    write_map("a.tif", values, mask=~HOLE, overviews=[2], photometric="rgb", interleave="band")
    assert "b.png.aux.xml" in anysize("filter", BLUR, "a.tif", "b.png").err
    with rasterio.open("b.png") as new:
        assert (new.transform, new.crs) == (TRANSFORM, CRS)
        assert_array_equal(new.read(4), 255 * ~HOLE)
        assert_rounded(new.read()[:3], blurred(values, ~HOLE), (..., ~HOLE))
    assert "missing" in anysize("filter", BLUR, "a.tif", "b.jpg").error
    assert anysize("filter", "box:size=1", "b.png", "c.tif").status == 0
    with rasterio.open("c.tif") as back:
        assert (back.transform, back.crs) == (TRANSFORM, CRS)


def test_edges_keep_the_scale_and_lose_the_offset(filtered):
    def packed(file):
        file.scales, file.offsets = [0.1], [500]

    write_map("dem.tif", heights(), nodata=-9999, change=packed)
    filtered(f"{BLUR},sobel", "dem.tif", "b.tif")
    smooth, near = blurred(heights(), ~HOLE), ndimage.binary_dilation(HOLE, np.ones((3, 3)))
    with rasterio.open("b.tif") as new:
        assert (new.scales, new.offsets) == ((0.1,), (0,))
        assert_array_equal(new.read_masks(1) == 0, near)
        assert_rounded(new.read(1), np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1)), ~near)


def test_a_palette_with_no_data_in_grey(anysize):
    classes = (heights() % 3 + 1).astype(np.uint8) * ~HOLE
    colours = {k: (60 * k,) * 3 for k in range(4)}
    write_map(
        "a.tif", classes, nodata=0, photometric="palette", change=lambda f: f.write_colormap(1, colours)
    )
    assert anysize("filter", BLUR, "a.tif", "b.tif", "--gray").status == 0
    with rasterio.open("b.tif") as new:
        assert (new.count, new.transform) == (1, TRANSFORM)
        assert_array_equal(new.read_masks(1) == 0, HOLE)
        assert_rounded(new.read(1), blurred(60 * classes, ~HOLE), ~HOLE)


def rgba():
    pixels = np.random.default_rng(0).integers(1, 256, (40, 50, 4), np.uint8)
    pixels[10:30, 15:40, 3] = 0
    return pixels


def assert_weighted_by_alpha(pixels, result):
    assert_array_equal(result[..., 3], pixels[..., 3])
    assert_rounded(
        result[..., :3], blurred(pixels[..., :3], pixels[..., 3:], axes=(0, 1)), pixels[..., 3] > 0
    )


@pytest.mark.parametrize("name", [BLUR, "box:size=4", "median", "sobel", "median,box,sobel"])
def test_a_hidden_colour_reaches_nothing(anysize, name):
    pixels, other = rgba(), rgba()
    other[pixels[..., 3] == 0, :3] = 255
    for stem, each in {"a": pixels, "b": other}.items():
        Image.fromarray(each).save(f"{stem}.png")
        assert anysize("filter", name, f"{stem}.png", f"{stem}.npy").status == 0
    assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    assert np.isfinite(np.load("a.npy")).all()
    if name == "median":
        visible = np.where(pixels[..., 3:] > 0, pixels[..., :3], np.nan)
        window = visible[8:11, 20:23].reshape(-1, 3)[:6]
        assert_array_equal(np.load("a.npy")[9, 21, :3], np.sort(window, axis=0)[3])


def test_colours_are_weighted_by_alpha(filtered):
    Image.fromarray(rgba()).save("a.png")
    filtered(BLUR, "a.png", "b.png")
    assert_weighted_by_alpha(rgba(), imagecodecs.imread("b.png"))


def test_premultiplied_colours_stay_so(filtered):
    pixels = rgba()
    opacity = pixels[..., 3:] / 255
    pixels[..., :3] = np.rint(pixels[..., :3] * opacity)
    tifffile.imwrite("a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    filtered(BLUR, "a.tif", "b.tif")
    straight = pixels[..., :3] / np.maximum(opacity, 1e-9)
    with tifffile.TiffFile("b.tif") as new:
        assert new.pages[0].extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
        assert_rounded(new.asarray()[..., :3], blurred(straight, opacity, axes=(0, 1)) * opacity)


def test_alpha_beside_no_data(anysize):
    pixels = rgba()
    pixels[5:9, 5:9, 1] = 0
    write_map("a.tif", np.moveaxis(pixels, 2, 0), nodata=0, photometric="rgb", alpha="yes")
    assert anysize("filter", BLUR, "a.tif", "b.tif").status == 0
    result, weights = tifffile.imread("b.tif"), (pixels[..., :3] > 0) * pixels[..., 3:]
    assert_array_equal(result == 0, pixels == 0)
    assert_rounded(result[..., :3], blurred(pixels[..., :3], weights, axes=(0, 1)), weights > 0)


@real
@pytest.mark.parametrize("name", ["pil123rgba.png", "transparent.webp", "hopper.bmp", "16bit.cropped.jp2"])
def test_real_picture(filtered, name):
    target = "b.png" if name.endswith(".png") else "b.tif"
    filtered(BLUR, FIELDS / name, target)
    with Image.open(FIELDS / name) as image:
        pixels, result = np.asarray(image), imagecodecs.imread(target)
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    if image.mode == "RGBA":
        assert_weighted_by_alpha(pixels, result)
    else:
        assert_rounded(result, blurred(pixels, axes=(0, 1)))


def without_pages(description):
    images = tifffile.xml2dict(description)["OME"]["Image"]
    storage = ("TiffData", "BigEndian", "Interleaved", "SignificantBits")
    return [
        each | {"Pixels": {k: v for k, v in each["Pixels"].items() if k not in storage}} for each in images
    ]


@real
@pytest.mark.parametrize("name", ["zcyx.tiff", "multiseries.ome.tiff"])
def test_real_stack(filtered, name):
    filtered(BLUR, FIELDS / name, "b.tif")
    with tifffile.TiffFile(FIELDS / name) as old, tifffile.TiffFile("b.tif") as new:
        for before, after in zip(old.series, new.series, strict=True):
            assert (after.kind, after.axes, after.name) == (before.kind, before.axes, before.name)
            assert_rounded(after.asarray(), blurred(before.asarray()))
        if old.is_imagej:
            assert new.imagej_metadata | {"ImageJ": ""} == old.imagej_metadata | {"ImageJ": ""}
            assert_allclose(new.pages[0].resolution, old.pages[0].resolution)
        else:
            assert without_pages(new.ome_metadata) == without_pages(old.ome_metadata)


def test_series_stay_apart_and_one_can_be_chosen(anysize):
    stack = heights((2, 60, 80)) % 100
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        for name, values in {"left": stack, "right": stack[::-1]}.items():
            tiff.write(values, metadata={"axes": "CYX", "Name": name})
    assert json.loads(anysize("filter", BLUR, "a.ome.tif", "b.tif", "--json").out)["pages"] == 4
    with tifffile.TiffFile("b.tif") as new:
        assert [(each.name, each.shape) for each in new.series] == [
            ("left", stack.shape),
            ("right", stack.shape),
        ]
    assert "left, right. Choose one with --array" in anysize("filter", BLUR, "a.ome.tif", "b.npy").error
    assert anysize("filter", BLUR, "a.ome.tif", "b.npy", "--array", "right").status == 0
    assert_rounded(np.load("b.npy"), blurred(stack[::-1]))


@pytest.mark.parametrize(
    ("source", "options", "axes"),
    [
        ("a.npy", ["--layout", "tyx"], (1, 2)),
        ("a.npy", ["--layout", "YXT"], (0, 1)),
        ("a.npy", ["--layout", "x,t,y"], (0, 2)),
        ("a.npy", ["--layout", "zyx", "--axes", "zyx"], (0, 1, 2)),
        ("a.tif", [], (1, 2)),
        ("a.tif", ["--axes", "xyz"], (0, 1, 2)),
        ("a.zarr", [], (1, 2)),
        ("a.zarr", ["--axes", "t"], (0,)),
    ],
    ids=str,
)
def test_which_axes_are_filtered(anysize, source, options, axes):
    values = np.random.default_rng(0).random((6, 20, 7), np.float32)
    np.save("a.npy", values)
    tifffile.imwrite("a.tif", values)
    zarr.create_array("a.zarr", data=values, dimension_names=["time", "lat", "lon"])
    assert anysize("filter", BLUR, source, "b.npy", *options).status == 0
    assert_rounded(np.load("b.npy"), blurred(values, axes=axes))


def test_info(anysize):
    def describe(file):
        file.scales, file.descriptions = [0.1], ["height\x1b[2J"]

    write_map("dem.tif", heights(dtype=np.float32), nodata=np.nan, tiled=True, overviews=[2], change=describe)
    facts = json.loads(anysize("info", "dem.tif", "--json").out, parse_constant=pytest.fail)
    expected = {
        "shape": [60, 80],
        "dtype": "float32",
        "axes": ["y", "x"],
        "spacing": [20, 30],
        "units": ["m", "m"],
    }
    assert facts.items() >= (expected | {"nodata": "nan", "chunks": [256, 256], "others": ["0/1"]}).items()
    text = anysize("info", "dem.tif").out
    assert all(part in text for part in ("60 × 80", "20 m, 30 m", "UTM zone 11N", "stored × 0.1 + 0"))
    assert "\x1b" not in text
    assert "30 × 40" in anysize("info", "dem.tif", "--array", "1").out
    assert "no such file" in anysize("info", "absent.tif").error


def test_every_page_of_a_tiff_keeps_its_own_place_and_hole(anysize):
    moved = TRANSFORM @ TRANSFORM.translation(80, 0)
    write_map("a.tif", heights(), mask=~HOLE)
    write_map("a.tif", heights(), nodata=-9999, transform=moved, append_subdataset=True)
    assert anysize("filter", BLUR, "a.tif", "b.tif").status == 0
    for page, transform in enumerate((TRANSFORM, moved), 1):
        with rasterio.open(f"GTIFF_DIR:{page}:b.tif") as new:
            assert (new.transform, new.crs) == (transform, CRS)
            assert_array_equal(new.read_masks(1) == 0, HOLE)
