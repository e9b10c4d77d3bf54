"""Maps through `az.open`, views and `like=`, against what GDAL reads."""

import os
import pickle
import sys

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from maps import CRS, TRANSFORM, heights, write_map
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

import anysize as az

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

HOLE = heights() == -9999
VIEWS = {
    "whole": lambda a: a,
    "crop": lambda a: a[5:50, 7:],
    "step": lambda a: a[1::3, ::2],
    "flip": lambda a: a[::-1, 70:3:-2],
    "turn": lambda a: a.T[3:],
}


def copy(source, path, **options):
    with az.create(path, like=source, **options) as result:
        result[...] = np.asarray(source)
    return rasterio.open(path)


def packed(file):
    file.scales, file.offsets, file.units, file.descriptions = [0.1], [5], ["m"], ["elevation"]
    file.update_tags(SURVEY="2019")
    file.update_tags(1, STATISTICS_MEAN="31", DATUM="NAVD88")


@pytest.fixture
def dem(tmp_path):
    return az.open(write_map(tmp_path / "dem.tif", heights(), nodata=-9999, change=packed))


def test_what_a_map_says(dem):
    assert (dem.axes, dem.spacing, dem.units, dem.nodata) == (("y", "x"), (20, 30), ("m", "m"), -9999)
    assert_array_equal(np.asarray(dem), heights(), strict=True)
    assert_array_equal(np.asarray(dem.valid), ~HOLE, strict=True)
    view = dem[::-3, 4::2].T
    assert (view.axes, view.spacing, view.nodata) == (("x", "y"), (60, 60), -9999)
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(view.valid))), ~HOLE[::-3, 4::2].T)
    assert (dem[3].axes, dem[None].axes) == (("x",), (None, "y", "x"))


def test_an_array_that_says_nothing(tmp_path):
    np.save(tmp_path / "a.npy", [[np.nan, 1]])
    array = az.open(tmp_path / "a.npy")
    assert (array.axes, array.spacing, array.units, array.nodata) == (None, (None, None), (None, None), None)
    assert np.asarray(array.valid).all()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "transform", [TRANSFORM, TRANSFORM @ Affine.rotation(20)], ids=["north up", "rotated"]
)
@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_each_element_of_a_view_stays_where_it_was(tmp_path, view, transform, kind):
    numbers = np.arange(60 * 80, dtype=np.int32).reshape(60, 80)
    write_map(
        tmp_path / "a.tif", numbers, transform=transform, change=lambda f: f.update_tags(AREA_OR_POINT=kind)
    )
    with (
        rasterio.open(tmp_path / "a.tif") as old,
        copy(VIEWS[view](az.open(old.name)), tmp_path / "b.tif") as new,
    ):
        assert (new.crs, new.tags()["AREA_OR_POINT"]) == (CRS, kind)
        for row, column in [(0, 0), (9, 2), (4, 11)]:
            assert_allclose(
                new.xy(row, column), old.xy(*divmod(new.read(1)[row, column], 80)), atol=1e-6, rtol=0
            )


@pytest.mark.parametrize("view", VIEWS)
def test_control_points_and_a_camera_follow_a_view(tmp_path, view):
    numbers = np.arange(60 * 80, dtype=np.int32).reshape(60, 80)
    points = [GroundControlPoint(row + 0.5, 15.5, row, row / 2) for row in (7, 13, 40)]
    terms = np.eye(20).tolist()
    camera = RPC(0, 1, 40, 1, terms[0], terms[2], 30, -30, 10, 1, terms[0], terms[1], 40, 40)
    write_map(tmp_path / "a.tif", numbers, transform=None, gcps=points, rpcs=camera, crs="EPSG:4326")
    with copy(VIEWS[view](az.open(tmp_path / "a.tif")), tmp_path / "b.tif") as new:
        shown = new.read(1)
        # The element's old row and column, at any position in the new picture.
        first, down, across = (np.array(divmod(shown[at], 80)) for at in [(0, 0), (1, 0), (0, 1)])

        def old_index(row, column):
            return first + row * (down - first) + column * (across - first)

        assert new.gcps[1] == "EPSG:4326"
        for point in new.gcps[0]:
            assert_allclose(old_index(point.row - 0.5, point.col - 0.5), (point.x, 15))
        with RPCTransformer(new.rpcs) as after, RPCTransformer(camera) as before:
            assert_allclose(after.xy(4, 6), before.xy(*old_index(4, 6)), atol=1e-6)


def test_like_keeps_what_describes_the_values_for_the_same_dtype_alone(tmp_path, dem):
    with copy(dem, tmp_path / "same.tif") as same, copy(dem, tmp_path / "shade.tif", dtype=np.uint8) as shade:
        described = [
            (f.nodata, f.scales, f.offsets, f.units, f.descriptions, f.tags(1)) for f in (same, shade)
        ]
        assert described[0] == (-9999, (0.1,), (5,), ("m",), ("elevation",), {"DATUM": "NAVD88"})
        assert described[1] == (None, (1,), (0,), (None,), (None,), {})
        assert (shade.transform, shade.crs, shade.tags()["SURVEY"]) == (TRANSFORM, CRS, "2019")


def test_arguments_overrule_like(tmp_path, dem):
    with (
        copy(dem, tmp_path / "a.tif", nodata=None) as bare,
        copy(dem, tmp_path / "b.tif", nodata=300) as other,
    ):
        assert (bare.nodata, other.nodata) == (None, 300)
    with copy(dem, tmp_path / "c.tif", spacing={"x": 60}) as wider:
        assert wider.transform == TRANSFORM @ Affine.scale(2, 1)


@pytest.mark.parametrize(
    ("shape", "count"),
    [((60, 80), 1), ((1, 60, 80), 1), ((6, 60, 80), 6), ((60, 80, 4), 4), ((60, 80, 9), 9)],
)
def test_other_bands_of_the_same_ground_keep_the_place(tmp_path, dem, shape, count):
    with az.create(tmp_path / "a.tif", shape, np.uint8, like=dem) as result:
        result[...] = 7
    assert az.open(tmp_path / "a.tif").shape == shape
    with rasterio.open(tmp_path / "a.tif") as new:
        assert (new.count, new.shape, new.transform) == (count, (60, 80), TRANSFORM)
        assert "alpha" not in [each.name for each in new.colorinterp]


def test_another_size_has_no_place(tmp_path, dem):
    az.create(tmp_path / "a.tif", (30, 40), like=dem).close()
    with rasterio.open(tmp_path / "a.tif") as new:
        assert (new.crs, new.transform.is_identity, new.nodata) == (None, True, -9999)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_bands_keep_their_own_names_and_scales(tmp_path, interleave):
    def describe(file):
        file.scales, file.descriptions = [1, 2, 3], ["red edge", "<nir> & co", "swir"]

    write_map(tmp_path / "a.tif", heights((3, 60, 80)), interleave=interleave, change=describe)
    source = az.open(tmp_path / "a.tif")
    bands = source if interleave == "band" else source.transpose(2, 0, 1)
    assert bands.axes == ("c", "y", "x")
    with copy(bands[:0:-1], tmp_path / "b.tif") as two, copy(bands[1], tmp_path / "c.tif") as one:
        assert (two.descriptions, two.scales) == (("swir", "<nir> & co"), (3, 2))
        assert (one.descriptions, one.scales, one.transform) == (("<nir> & co",), (2,), TRANSFORM)


@pytest.mark.parametrize("is_internal", [True, False])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_a_mask(tmp_path, is_internal, interleave):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal):
        write_map(tmp_path / "a.tif", heights((2, 60, 80)), mask=~HOLE, interleave=interleave, overviews=[2])
    source = az.open(tmp_path / "a.tif")
    bands = source if interleave == "band" else source.transpose(2, 0, 1)
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(bands[:, 3:])).valid), [~HOLE[3:]] * 2)
    with copy(bands[:, ::-1, 9:], tmp_path / "b.tif") as new:
        assert_array_equal(new.read_masks() > 0, [~HOLE[::-1, 9:]] * 2)
        assert (new.nodata, new.overviews(1), new.files) == (None, [2], [new.name])
    if is_internal:
        level = az.open(tmp_path / "a.tif", 1)
        with rasterio.open(tmp_path / "a.tif", overview_level=0) as half:
            assert np.asarray(level.valid).sum() == np.count_nonzero(half.read_masks()) < level.size


@pytest.mark.parametrize("nodata", [None, -9999, float(np.finfo(np.float32).min), np.nan])
def test_absent_tiles_are_missing(tmp_path, nodata):
    options = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True, "transform": TRANSFORM}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 40, 40, 1, dtype="float32", nodata=nodata, **options
    ) as file:
        file.write(np.ones((1, 16, 24), "f4"), window=((16, 32), (16, 40)))
    expected = np.zeros((40, 40), bool)
    expected[16:32, 16:] = True
    assert_array_equal(np.asarray(az.open(tmp_path / "a.tif").valid), expected)


def test_a_level_has_its_own_spacing_and_the_same_extent(tmp_path):
    write_map(tmp_path / "a.tif", heights(), nodata=-9999, overviews=[2, 16])
    level = az.open(tmp_path / "a.tif", 1)
    assert (level.shape, level.spacing, level.nodata) == ((30, 40), (40, 60), -9999)
    with copy(level, tmp_path / "b.tif") as new:
        assert new.transform == TRANSFORM @ Affine.scale(2)
    with pytest.raises(az.Error, match=r"no array named '3'\. It has '0', '0/1', '0/2'"):
        az.open(tmp_path / "a.tif", 3)


@pytest.mark.parametrize(
    ("picture", "world"), [("a.tif", "a.tfw"), ("a.png", "a.pgw"), ("A.JPG", "A.JGW"), ("a.bmp", "a.wld")]
)
def test_a_world_file(tmp_path, picture, world):
    Image.new("RGB", (8, 6)).save(tmp_path / picture, dpi=(300, 300))
    (tmp_path / world).write_text("30\r\n0\r\n0\r\n-20\r\n440735\r\n3751310\r\n")
    source = az.open(tmp_path / picture)
    assert (source.spacing, source.units) == ((20, 30, None), (None, None, None))
    with copy(source, tmp_path / "b.tif") as new:
        assert new.transform == TRANSFORM


def test_what_gdal_made_of_the_old_file_goes_with_it(tmp_path, dem):
    path = write_map(tmp_path / "a.tif", heights() * 0)
    with rasterio.Env(TIFF_USE_OVR=True, GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as old:
        old.write_mask(HOLE)
        old.build_overviews([2])
    with rasterio.open(path) as old:
        old.stats()
    assert {"a.tif.ovr", "a.tif.msk", "a.tif.aux.xml"} <= set(os.listdir(tmp_path))
    with copy(dem, path) as new:
        assert (new.overviews(1), sorted(os.listdir(tmp_path))) == ([], ["a.tif", "dem.tif"])


def test_pages_of_different_places_are_different_arrays(tmp_path):
    write_map(tmp_path / "a.tif", heights())
    write_map(tmp_path / "a.tif", heights(), transform=TRANSFORM @ Affine.scale(2), append_subdataset=True)
    assert [az.open(tmp_path / "a.tif", name).spacing for name in (0, 1)] == [(20, 30), (40, 60)]


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.tif", "u1"), ("a.tif", "f4"), ("a.zarr", "u1"), ("a.npy", "f4")]
)
def test_what_is_missing_stays_missing_in_an_assignment(tmp_path, name, dtype):
    values = np.ma.masked_array([[0, 9, 254, 255]], [[False, True, False, False]], dtype)
    with az.create(tmp_path / name, like=values) as array:
        array[...] = values
    stored = np.asarray(array)
    assert_array_equal(np.asarray(array.valid) & (stored == stored), ~values.mask)
    assert_array_equal(stored[~values.mask], [0, 254, 254 if name == "a.zarr" else 255])


def test_a_map_that_is_assigned_to_another_type_keeps_its_hole(tmp_path, dem):
    with az.create(tmp_path / "a.tif", like=dem, dtype=np.float32) as array:
        array[...] = dem
    with rasterio.open(tmp_path / "a.tif") as new:
        assert_array_equal(new.read(1, masked=True).filled(-9999), heights())
        assert_array_equal(new.read_masks(1) == 0, HOLE)
    with pytest.raises(ValueError, match="no way to mark"), az.create(tmp_path / "a.npy", like=dem) as array:
        array[...] = dem


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"nodata": 40000}, ValueError, "int16 cannot hold nodata=40000"),
        ({"nodata": np.nan}, ValueError, "int16 cannot hold"),
        ({"nodata": "none"}, TypeError, "a number or None"),
        ({"axes": "zyx"}, ValueError, "each of 2 axes"),
        ({"axes": "xx"}, ValueError, "a name of its own"),
        ({"spacing": (1, 2, 3)}, ValueError, "each of 2 axes"),
        ({"spacing": {"z": 1}}, ValueError, "names the axis 'z'"),
        ({"spacing": -1}, ValueError, "positive"),
        ({"units": "km"}, ValueError, "as its coordinate system says"),
    ],
)
def test_wrong_arguments(tmp_path, dem, options, error, cause):
    with pytest.raises(error, match=cause):
        az.create(tmp_path / "a.tif", like=dem, **options)
    assert os.listdir(tmp_path) == ["dem.tif"]


def test_only_a_map_needs_the_extra(tmp_path, dem, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("anysize.io.gdal.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    for attempt in (lambda: az.open(tmp_path / "dem.tif"), lambda: az.create(tmp_path / "a.tif", like=dem)):
        with pytest.raises(az.Error, match=r"anysize\[geo\]"):
            attempt()
    tifffile.imwrite(tmp_path / "plain.tif", heights())
    az.create(tmp_path / "b.tif", like=az.open(tmp_path / "plain.tif")).close()


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_of_maps_has_its_place_and_its_holes_on_every_page(tmp_path, compression):
    source = az.open(write_map(tmp_path / "a.tif", heights(), mask=~HOLE))
    values = np.ma.masked_array(
        heights((3, 2, 60, 80)), np.random.default_rng(0).random((3, 2, 60, 80)) < 0.1
    )
    with az.create(tmp_path / "b.tif", values.shape, like=source, compression=compression) as stack:
        stack[...] = values
    assert_array_equal(np.asarray(stack.valid), ~values.mask)
    with rasterio.open(f"GTIFF_DIR:3:{tmp_path / 'b.tif'}") as last:
        assert (last.count, last.transform, last.crs) == (2, TRANSFORM, CRS)
