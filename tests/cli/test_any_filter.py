"""`anysize filter` with the functions of `anysize.ndimage`."""

import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage as scipy

import anysize as az
from anysize import ndimage
from anysize.cli import chain
from anysize.cli.filter_names import parse_chain

VOLUME = np.random.default_rng(0).integers(0, 200, (3, 5, 6)).astype(np.uint8)
PICTURE = VOLUME[0]


@pytest.fixture
def filtered(anysize, interpreter):
    def run(text, values=PICTURE, *options, name="out.npy"):
        np.save("in.npy", values)
        layout = ("--layout", "zyx") * (values.ndim == 3)
        outcome = anysize("filter", text, "in.npy", name, "--overwrite", *layout, *options)
        assert outcome.status == 0, outcome.err
        return np.asarray(az.open(name))

    return run


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("gaussian:sigma=2", "Gaussian_filter:2.0"),
        ("gaussian:sigma=1x2:mode=wrap", "gaussian:mode='wrap', sigma=(1, 2)"),
        ("minimum_filter:size=3,threshold:level=otsu", "minimum:3 , threshold:otsu"),
    ],
)
def test_ways_to_write_one_chain(one, other):
    assert list(map(str, parse_chain(one))) == list(map(str, parse_chain(other)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "maximum:footprint=disk1",
            lambda a: scipy.maximum_filter(a, footprint=scipy.generate_binary_structure(2, 1)),
        ),
        (
            "percentile:25:size=1x3:mode=nearest",
            lambda a: scipy.percentile_filter(a, 25, (1, 3), mode="nearest"),
        ),
        ("correlate:weights=[[1,2,0]],laplace", lambda a: scipy.laplace(scipy.correlate(a, [[1, 2, 0]]))),
        ("gaussian_laplace:1:truncate=2,negative", lambda a: -scipy.gaussian_laplace(a, 1, truncate=2)),
        ("sobel:axis=y", lambda a: scipy.sobel(a, 0)),
        ("zoom:2:order=1", lambda a: scipy.zoom(a, 2, order=1)),
        ("rotate:90,box:1x3", lambda a: scipy.uniform_filter(scipy.rotate(a, 90), (1, 3))),
    ],
)
def test_each_plane_is_filtered_alone(filtered, text, expected):
    result = filtered(text, VOLUME[:2])
    assert result.dtype == np.float32
    assert_allclose(result, [expected(plane) for plane in VOLUME[:2].astype("f")], atol=1e-3)


@pytest.mark.parametrize("name", ["out.zarr", "out.tif"])
def test_a_volume_is_segmented(filtered, name):
    smooth = scipy.gaussian_filter(VOLUME.astype("f"), 0.5)
    mask = scipy.binary_fill_holes(smooth > ndimage.threshold_otsu(smooth))
    text = "gaussian:sigma=0.5,threshold:otsu,binary_fill_holes,label"
    assert_array_equal(filtered(text, VOLUME, "--axes", "zyx", name=name), scipy.label(mask)[0], strict=True)


def test_a_mask_is_white_in_a_picture_and_bool_in_an_array(filtered):
    assert_array_equal(filtered("threshold:100"), PICTURE > 100, strict=True)
    assert_array_equal(filtered("threshold:100", name="out.png"), 255 * (PICTURE > 100))


def test_arrays_come_from_files(filtered):
    np.save("mask.npy", VOLUME > 50)
    expected = [scipy.binary_dilation(plane > 180, mask=plane > 50) for plane in VOLUME]
    assert_array_equal(filtered("threshold:180,binary_dilation:mask=mask.npy", VOLUME), expected)


def test_what_is_missing_or_transparent_is_background(anysize, interpreter):
    with az.create("in.tif", PICTURE.shape, "u1", nodata=int(PICTURE.max())) as file:
        file[...] = PICTURE
    Image.fromarray(np.dstack([PICTURE, 255 * (PICTURE.max() > PICTURE)]).astype("u1")).save("in.png")
    for name in ("in.tif", "in.png"):
        assert anysize("filter", "threshold:100,label", name, f"{name}.tif").status == 0
        expected, _ = scipy.label((PICTURE > 100) & (PICTURE.max() > PICTURE))
        assert_array_equal(tifffile.imread(f"{name}.tif"), expected)


def test_a_zoom_changes_the_spacing(anysize, interpreter):
    with az.create("in.zarr", PICTURE.shape, "u1", axes="yx", spacing=(9, 11), units="µm") as file:
        file[...] = PICTURE
    for text, spacing in (
        ("zoom:2:order=0", (4, 5)),
        ("zoom:2:order=0:mode=nearest:grid_mode=true", (4.5, 5.5)),
    ):
        assert anysize("filter", text, "in.zarr", "out.zarr", "--overwrite").status == 0
        assert az.open("out.zarr").spacing == pytest.approx(spacing)


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("lable", 2, "Did you mean label"),
        ("zoom", 2, "zoom needs zoom"),
        ("label:axes=0", 2, "Use --axes"),
        ("gaussian:sigma=1,2,2", 2, "1x2x2"),
        ("gaussian:sigma=(1,2", 2, "brackets"),
        ("box,gaussian:mode=edge", 1, "gaussian: boundary mode 'edge'"),
        ("threshold:high", 1, "a number or otsu"),
        ("zoom:0.01", 1, "would leave nothing"),
        ("transpose", 1, "on the same axes"),
        ("center_of_mass", 1, "anysize measure"),
        ("convolve:weights=none.npy", 1, "none.npy"),
    ],
)
def test_mistakes_are_found_before_any_work(anysize, tmp_path, text, status, cause):
    np.save("in.npy", PICTURE)
    outcome = anysize("filter", text, "in.npy", "out.npy")
    assert (outcome.status, cause in outcome.err) == (status, True), outcome.err
    assert [each.name for each in tmp_path.iterdir()] == ["in.npy"]


def test_resuming_passes_over_the_finished_stages(anysize, interpreter, monkeypatch, tmp_path):
    np.save("in.npy", PICTURE)
    ran, filter_pages = [], chain.filter_pages

    def interrupted_once(call, *rest):
        ran.append(call.filter.name)
        if ran == ["threshold", "label"]:
            raise KeyboardInterrupt
        filter_pages(call, *rest)

    monkeypatch.setattr(chain, "filter_pages", interrupted_once)
    command = "filter", "median,threshold:100,label", "in.npy", "out.zarr"
    assert "--resume" in anysize(*command).err
    assert (
        "the filter changed" in anysize("filter", "median,threshold:99,label", *command[2:], "--resume").error
    )
    outcome = anysize(*command, "--resume", "--json")
    assert "carried on" in outcome.err and json.loads(outcome.out)["output"] == "out.zarr"
    assert ran == ["threshold", "label", "label"]
    assert_array_equal(az.open("out.zarr"), scipy.label(scipy.median_filter(PICTURE, 3) > 100)[0])
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in.npy", "out.zarr"]
