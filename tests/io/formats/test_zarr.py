import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from blurring import assert_blurred, noise
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az

pytestmark = pytest.mark.filterwarnings("ignore:.*(Zarr V3|Zarr format 3) specification")
VALUES = noise(3, 40, 50)
HOLED = np.ma.masked_greater(VALUES, 95)
versions = pytest.mark.parametrize("version", [2, 3])


def save_dataset(version, path="a.zarr"):
    dims, coordinates = ("time", "lat", "lon"), {"lat": 60 - 0.5 * np.arange(40), "lon": np.arange(50.0)}
    coordinates |= {"time": xr.date_range("2001", periods=3), "run": ("time", ["a", "b", "c"])}
    variables = {
        "sst": (dims, HOLED, {"units": "K"}),
        "count": (dims, VALUES.astype("i2") // 50),
        "cost": ((), 3),
    }
    dataset = xr.Dataset(variables | {"packed": (dims, HOLED)}, coordinates, {"title": "An ocean"})
    packing = {
        "dtype": "i2",
        "scale_factor": 0.01,
        "add_offset": 5.0,
        "_FillValue": -999,
        "chunks": (1, 16, 32),
    }
    dataset.to_zarr(path, zarr_format=version, encoding={"packed": packing})
    return xr.open_zarr(path).load()


def save_image(version, shape=(2, 4, 41, 50)):
    def add_image(group, values, axes, **more):
        datasets = []
        for level in range(3):
            own = values[..., :: 2**level, :: 2**level]
            names = {"dimension_names": [each["name"] for each in axes]} if version == 3 else {}
            group.create_array(f"s{level}", data=own, chunks=(*own.shape[:-2], 16, 16), **names)
            scale = [1, 2, 0.5 * 2**level, 0.25 * 2**level][-len(axes) :]
            shift = [0, 0, 10, 20][-len(axes) :]
            moves = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
            datasets.append({"path": f"s{level}", "coordinateTransformations": moves})
        own = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}], **more}
        group.attrs.update(own if version == 2 else {"ome": {"version": "0.5", **own}})

    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    root, values = zarr.create_group("a.zarr", zarr_format=version), noise(*shape, dtype=np.uint16) - 1
    channels = [{"label": "DAPI", "color": "0000FF"}, {"label": "GFP", "color": "00FF00"}]
    add_image(root, values, [{"name": "c", "type": "channel"}, *space], omero={"channels": channels})
    add_image(
        root.create_group("labels").create_group("cells"), values[0] // 30, space, **{"image-label": {}}
    )
    return values


def block_means(values, factors):
    padding = [(0, -n % factor) for n, factor in zip(values.shape, factors, strict=True)]
    values = np.pad(values.astype(float), padding, constant_values=np.nan)
    sides = [each for n, factor in zip(values.shape, factors, strict=True) for each in (n // factor, factor)]
    return np.nanmean(values.reshape(sides), axis=tuple(range(1, len(sides), 2)))


@versions
@pytest.mark.parametrize("place", [("a.zarr", "packed"), ("a.zarr/packed",)])
def test_a_variable_is_read_as_stored_with_its_meaning(version, place):
    save_dataset(version)
    array = az.open(*place)
    assert (array.axes, array.spacing, array.nodata) == (("time", "lat", "lon"), (1, 0.5, 1), -999)
    assert_array_equal(array, zarr.open_array("a.zarr/packed")[:], strict=True)
    assert np.isnan(az.open("a.zarr", "sst").nodata) and az.open("a.zarr", "count").nodata is None


@versions
@pytest.mark.parametrize("source", ["a.zarr", "inside.zip", "folder.zip"])
def test_the_command_keeps_the_rest_of_a_group(blur, version, source):
    before = save_dataset(version)
    shutil.make_archive("inside", "zip", "a.zarr")
    shutil.make_archive("folder", "zip", ".", "a.zarr")
    blur(source, "b.zarr")
    blur(source, "b.zarr", "--overwrite", "--max-alloc", "4KiB")
    after = xr.open_zarr("b.zarr", consolidated=True).load()
    xr.testing.assert_identical(
        after.drop_vars(["sst", "count", "packed"]), before.drop_vars(["sst", "count", "packed"])
    )
    for name in ("sst", "count", "packed"):
        assert_blurred(after[name].to_masked_array(), before[name].to_masked_array())
        assert (after[name].attrs, after[name].encoding["chunks"]) == (
            before[name].attrs,
            before[name].encoding["chunks"],
        )


def test_named_dimensions_choose_the_axes_to_filter(blur, tiling):
    zarr.create_array("a.zarr", data=VALUES, dimension_names=["time", "lat", "lon"])
    blur("a.zarr", "b.zarr", *tiling)
    assert_blurred(zarr.open_array("b.zarr")[:], VALUES)


@versions
@pytest.mark.parametrize("name", ["sst", "count", "packed"])
def test_xarray_reads_zeros_as_zeros(version, name):
    before = save_dataset(version)
    with az.create("b.zarr", like=az.open("a.zarr", name)[:, 5::2], chunks=(1, 8, 8)) as out:
        out[0, 0, 0] = 1
    after = xr.open_zarr("b.zarr")[name]
    assert (after[1:] == (5 if name == "packed" else 0)).all()
    xr.testing.assert_identical(after.coords.to_dataset(), before[name][:, 5::2].coords.to_dataset())


@versions
def test_an_array_joins_a_group(version):
    save_dataset(version)
    source = az.open("a.zarr/sst")
    for _ in range(2):
        with az.create("a.zarr/smooth", like=source) as out:
            az.ops.gaussian_filter(source, (0, 1, 1), output=out)
    smooth = xr.open_zarr("a.zarr", consolidated=True).smooth
    assert_blurred(smooth.to_masked_array(), HOLED)
    assert (smooth.attrs["units"], set(smooth.coords)) == ("K", {"time", "lat", "lon", "run"})
    with pytest.raises(az.Error, match="only a group holds others"):
        az.create("a.zarr/sst/inner", like=VALUES)


@versions
def test_an_array_by_its_own_path_gives_a_plain_array(version):
    save_image(version)
    with az.create("b.zarr", like=az.open("a.zarr/s1")) as out:
        assert zarr.open_array("a.zarr/s1").shape == out.shape
    assert zarr.open_array("b.zarr").metadata.zarr_format == version
    assert (out.axes, out.spacing) == (tuple("czyx"), (None, 2, 1, 0.5))


def test_a_group_is_never_replaced_by_less():
    save_image(3)
    for like in (VALUES, az.open("a.zarr")):
        with pytest.raises(az.Error, match=r"Zarr group that holds labels.*would be lost"):
            az.create("a.zarr", like=like)
    assert [path.name for path in Path().iterdir()] == ["a.zarr"]


def test_shards_are_kept():
    zarr.create_array("a.zarr", data=noise(64, 128), chunks=(8, 8), shards=(64, 64))
    source = az.open("a.zarr")
    with az.using(az.device().limited(max_alloc=2**13)), az.create("b.zarr", like=source) as out:
        az.ops.gaussian_filter(source, 1, output=out)
    result = zarr.open_array("b.zarr")
    assert (result.chunks, result.shards) == ((8, 8), (64, 64))
    assert_blurred(result[:], noise(64, 128))


def test_a_chunk_that_another_writer_replaced_is_read_again():
    other = zarr.create_array("a.zarr", data=VALUES)
    array = az.open("a.zarr")
    assert array[0, 0, 0] == VALUES[0, 0, 0]
    other[0] = 5
    assert array[0, 0, 0] == 5


@pytest.mark.parametrize(("fill", "nodata"), [(0, None), (-1, None), (np.nan, np.nan)])
def test_the_fill_value_of_a_plain_array_is_missing_only_if_nan(fill, nodata):
    zarr.create_array("a.zarr", data=VALUES, fill_value=fill, zarr_format=2)
    az.create("b.zarr", like=az.open("a.zarr")).close()
    np.testing.assert_equal([az.open("a.zarr").nodata, az.open("b.zarr").nodata], [nodata] * 2)
    assert not zarr.open_array("b.zarr")[:].any()


def test_a_second_missing_value_is_missing_too():
    zarr.create_array("a.zarr", data=np.arange(4), attributes={"_FillValue": 1, "missing_value": 3})
    assert list(az.open("a.zarr").valid) == [True, False, True, False]


@versions
def test_an_image_has_levels_and_labels(version):
    values = save_image(version)
    image, labels = az.open("a.zarr"), az.open("a.zarr", "cells")
    assert (image.axes, image.spacing, image.nodata) == (tuple("czyx"), (None, 2, 0.5, 0.25), None)
    assert (image.units[-1], az.open("a.zarr", "s2").spacing[-1], labels.axes) == ("µm", 1, tuple("zyx"))
    assert_array_equal(labels, values[0] // 30)


@versions
def test_the_command_makes_the_levels_anew_and_copies_the_labels(blur, tiling, version):
    values = save_image(version)
    assert "copied without filtering: labels/cells/s0" in blur("a.zarr", "b.zarr", *tiling)
    before, after = zarr.open_group("a.zarr"), zarr.open_group("b.zarr")
    assert dict(after.attrs) == dict(before.attrs)
    assert_blurred(after["s0"][:], values)
    for above, below in (("s0", "s1"), ("s1", "s2")):
        assert_allclose(after[below][:], block_means(after[above][:], (1, 1, 2, 2)), rtol=1e-6)
    assert_array_equal(after["labels/cells/s1"][:], before["labels/cells/s1"][:], strict=True)
    blur("a.zarr/labels/cells/s0", "c.zarr")
    assert_blurred(zarr.open_array("c.zarr")[:], values[0] // 30)


@versions
def test_like_a_view_of_an_image_is_an_image(version):
    values = save_image(version)
    with az.create("b.zarr", like=az.open("a.zarr")[1:, :, 4:, ::2]) as out:
        out[...] = values[1:, :, 4:, ::2]
    group = zarr.open_group("b.zarr")
    own = group.attrs.get("ome", group.attrs)
    first, second, _ = own["multiscales"][0]["datasets"]
    assert [each[each["type"]] for each in first["coordinateTransformations"]] == [
        [1, 2, 0.5, 0.5],
        [0, 0, 12, 20],
    ]
    assert [each["label"] for each in own["omero"]["channels"]] == ["GFP"]
    assert_allclose(group[second["path"]][:], block_means(np.asarray(out), (1, 1, 2, 2)), atol=0.5)


def test_lower_levels_of_labels_have_no_new_values():
    save_image(3)
    with az.create("b.zarr", like=(labels := az.open("a.zarr", "labels/cells"))) as out:
        out[...] = np.asarray(labels) * 10
    assert_array_equal(az.open("b.zarr", "1"), np.asarray(out)[:, ::2, ::2])


def test_a_real_image(blur, field, tiling):
    blur(field("5d_dataset_v5.ome.zarr"), "b.ome.zarr", *tiling)
    before, after = zarr.open_group(field("5d_dataset_v5.ome.zarr"), mode="r"), zarr.open_group("b.ome.zarr")
    assert (dict(after.attrs), after["0"].metadata.dimension_names) == (dict(before.attrs), tuple("tczyx"))
    assert_blurred(after["0"][:], before["0"][:])
    assert_allclose(after["1"][:], block_means(after["0"][:], (1, 1, 2, 2, 2)), atol=1e-4)


def test_a_zip_file_of_something_else_is_refused():
    np.savez("a.npz", VALUES)
    with pytest.raises(az.Error, match=r"anysize reads .*HDF5.*NetCDF"):
        az.open("a.npz")


def test_several_series_become_several_images(blur):
    with tifffile.TiffWriter("a.ome.tif") as file:
        file.write(VALUES[0], metadata={"axes": "YX", "Name": "large"})
        file.write(VALUES[1, :20], metadata={"axes": "YX", "Name": "small"})
    blur("a.ome.tif", "b.ome.zarr")
    assert zarr.open_group("b.ome.zarr/1").attrs["ome"]["multiscales"][0]["name"] == "small"
    assert_blurred(np.asarray(az.open("b.ome.zarr", "1")), VALUES[1, :20])


@pytest.mark.parametrize("version", [2, 3])
def test_an_image_is_resumed(blur, monkeypatch, version):
    def interrupt(*_):
        raise KeyboardInterrupt

    values = save_image(version)
    with monkeypatch.context() as patch:
        patch.setattr("anysize.io.zarr.write.shrink", interrupt)
        blur("a.zarr", "b.zarr", status=1)
    assert " 0 tiles" in blur("a.zarr", "b.zarr", "--resume")
    group = zarr.open_group("b.zarr")
    assert_blurred(group["s0"][:], values)
    assert_allclose(group["s1"][:], block_means(group["s0"][:], (1, 1, 2, 2)), rtol=1e-6)


def test_a_level_may_be_smaller_by_a_fraction(blur):
    root = zarr.create_group("a.zarr", zarr_format=2)
    root.create_array("0", data=np.tile(np.arange(60.0), (60, 1)))
    root.create_array("1", shape=(40, 40), dtype=float)
    root.attrs["multiscales"] = [{"axes": ["y", "x"], "datasets": [{"path": "0"}, {"path": "1"}]}]
    blur("a.zarr", "b.zarr")
    assert_allclose(zarr.open_array("b.zarr/1")[7, 5:35], np.arange(5, 35) * 1.5 + 0.25, atol=0.26)


def test_attributes_of_other_conventions_are_kept():
    attributes = {"units": ["nm"] * 3, "scales": [1, 2], "resolution": [40, 4, 4], "coordinates": {"x": 1}}
    zarr.create_array("a.zarr", data=VALUES, attributes=attributes)
    az.create("b.zarr", like=az.open("a.zarr"), dtype=np.uint8).close()
    assert dict(zarr.open_array("b.zarr").attrs) == attributes


@versions
def test_an_array_joins_an_image(version):
    save_image(version)
    shutil.rmtree("a.zarr/labels")
    with az.create("a.zarr/labels", like=az.open("a.zarr")[0], dtype=np.uint8) as out:
        out[...] = 3
    assert (zarr.open_group("a.zarr")["labels"][:] == 3).all()
    assert (out.spacing, az.open("a.zarr").ndim) == ((2, 0.5, 0.25), 4)
