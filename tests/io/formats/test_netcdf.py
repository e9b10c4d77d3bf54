import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.warp
import xarray as xr
from blurring import assert_blurred, noise
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio import Affine

import anysize as az

MODELS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
SST = np.ma.masked_greater(noise(3, 40, 50), 95)


def add(file, name, dims, values, dtype=None, options=None, **attributes):
    for dim, length in zip(dims, np.shape(values), strict=True):
        if dim not in file.dimensions:
            file.createDimension(dim, None if dim == "time" else length)
    variable = file.createVariable(name, dtype or values.dtype, dims, **(options or {}))
    variable.setncatts(attributes)
    variable[...] = values
    return variable


def save_ocean(path="a.nc", model="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=model) as file:
        file.setncatts({"title": "An ocean", "geospatial_lat_min": 10.0})
        add(file, "time", ["time"], np.array([0.0, 31, 59]), units="days since 2001-01-01")
        lat = (10 + 0.1 * np.arange(40)).astype("f4")
        add(file, "lat", ["lat"], lat, units="degrees_north", bounds="lat_bounds")
        add(file, "lat_bounds", ["lat", "ends"], lat[:, None] + [-0.05, 0.05])
        add(file, "lon", ["lon"], -20 + 0.25 * np.arange(50), units="degrees_east")
        dims = ["time", "lat", "lon"]
        chunked = {"zlib": True, "chunksizes": (1, 16, 32)} if model.startswith("NETCDF4") else {}
        packing = {"scale_factor": np.float32(0.01), "valid_range": np.array([0, 9900], "i2")}
        add(
            file,
            "sst",
            dims,
            SST,
            "i2",
            {"fill_value": -999, **chunked},
            units="K",
            long_name="Heat",
            **packing,
        )
        add(file, "depth", dims[1:], SST[0], options={"fill_value": -1.0}, source="soundings")
        flags = {"flag_values": np.array([0, 1], "i1"), "flag_meanings": "sea ice"}
        add(file, "quality", dims, (SST.data > 50).astype("i1"), **flags)
        add(file, "ship", ["letter"], np.array(list("Argo"), "S1"))


def assert_same_but_blurred(source, target, blurred):
    assert (target.data_model, target.__dict__) == (source.data_model, source.__dict__)
    assert repr(target.dimensions) == repr(source.dimensions)
    assert list(target.variables) == list(source.variables)
    for name, before in source.variables.items():
        after = target[name]
        assert (after.dimensions, after.chunking()) == (before.dimensions, before.chunking())
        assert (after.filters() or {}).get("zlib") == (before.filters() or {}).get("zlib")
        for key in {"units", "long_name", "grid_mapping", "coordinates", "source"} & set(before.ncattrs()):
            assert after.getncattr(key) == before.getncattr(key)
        if name in blurred:
            assert_blurred(after[...], before[...])
        else:
            np.testing.assert_equal(after.__dict__, before.__dict__)
            assert np.ma.asarray(after[...]).tolist() == np.ma.asarray(before[...]).tolist()


@pytest.mark.parametrize("model", MODELS)
def test_a_variable_has_its_meaning(model):
    save_ocean(model=model)
    sst, depth = az.open("a.nc", "sst"), az.open("a.nc", "depth")
    assert (sst.axes, sst.spacing, sst.dtype) == (("time", "lat", "lon"), (None, 0.1, 0.25), np.float32)
    assert np.isnan(sst.nodata) and depth.nodata == -1
    with netCDF4.Dataset("a.nc") as file:
        assert_array_equal(sst[::2, ::-3, 5:], file["sst"][::2, ::-3, 5:].filled(np.nan))
    assert_array_equal(pickle.loads(pickle.dumps(sst.T)).valid, ~SST.mask.T)
    with pytest.raises(az.Error, match="2 arrays: 'sst', 'depth'"):
        az.open("a.nc")


@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("i2", {}),
        ("i1", {}),
        ("f4", {}),
        (
            "i2",
            {"_Unsigned": "true", "scale_factor": np.float32(0.5), "valid_range": np.array([0, -6], "i2")},
        ),
        ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
        ("i1", {"valid_min": np.int8(0)}),
        ("i2", {"missing_value": np.array([1, 2], "i2"), "_FillValue": np.int16(3)}),
        ("i4", {"scale_factor": 0.1, "add_offset": 273.15}),
        ("i2", {"scale_factor": np.float32(1), "add_offset": np.float32(0)}),
        ("f4", {"valid_max": np.float32(50), "missing_value": np.float32(np.nan)}),
    ],
)
def test_values_are_as_netcdf4_gives_them(model, dtype, attributes):
    with netCDF4.Dataset("a.nc", "w", format=model) as file:
        fill = {"fill_value": attributes.get("_FillValue")}
        stored = np.array([[-5, -1, 0, 1], [2, 3, 127, netCDF4.default_fillvals[dtype]]], dtype)
        variable = add(file, "v", ["y", "x"], stored, options=fill)
        variable.setncatts({key: value for key, value in attributes.items() if key != "_FillValue"})
    with netCDF4.Dataset("a.nc") as file:
        expected = file["v"][:]
    array = az.open("a.nc")
    assert array.dtype == expected.dtype
    assert np.ma.masked_array(np.asarray(array), ~np.asarray(array.valid)).tolist() == expected.tolist()


@pytest.mark.parametrize("model", MODELS)
def test_the_command_keeps_the_rest_of_a_file(blur, tiling, model):
    save_ocean(model=model)
    assert "copied without filtering: quality" in blur("a.nc", "b.nc", *tiling)
    with netCDF4.Dataset("a.nc") as source, netCDF4.Dataset("b.nc") as target:
        assert_same_but_blurred(source, target, ["sst", "depth"])
        assert "valid_range" not in target["sst"].ncattrs()


def test_the_command_keeps_groups_and_types_of_the_files_own(blur):
    with netCDF4.Dataset("a.nc", "w") as file:
        add(file, "y", ["y"], np.arange(40.0))
        inner = file.createGroup("run/one")
        inner.who = "me"
        inner.createDimension("x", 50)
        inner.createDimension("time", None)
        inner.createVariable("heat", ">f4", ("time", "y", "x"), endian="big", compression="zstd")[:] = SST
        add(file, "names", ["n"], np.array(["a", "bcd"], object), str)
        add(
            file, "kind", ["n"], np.array([0, 1], "u1"), file.createEnumType("u1", "k", {"sea": 0, "land": 1})
        )
        pair = np.dtype([("a", "f4"), ("b", "i4")])
        add(file, "pairs", ["n"], np.array([(1, 2), (3, 4)], pair), file.createCompoundType(pair, "pair"))
        ragged = file.createVariable("ragged", file.createVLType("i4", "list"), ("n",))
        ragged[0], ragged[1] = np.arange(2, dtype="i4"), np.arange(3, dtype="i4")
    blur("a.nc", "b.nc")
    with netCDF4.Dataset("b.nc") as file:
        assert_blurred(file["run/one/heat"][:], SST)
        assert (file["run/one"].who, list(file["run/one"].dimensions)) == ("me", ["x", "time"])
        assert (list(file["names"][:]), file["kind"].datatype.enum_dict) == (
            ["a", "bcd"],
            {"sea": 0, "land": 1},
        )
        assert (file["pairs"][1]["b"], list(file["ragged"][1])) == (4, [0, 1, 2])


@pytest.mark.parametrize(
    ("name", "blurred"),
    [("reduced.nc", ["sst", "anom", "err", "ice"]), ("20171025_2056.Cloud_Top_Height.nc", ["HT"])],
)
def test_real_files(blur, field, tiling, name, blurred):
    blur(field(name), "b.nc", *tiling)
    with netCDF4.Dataset(field(name)) as source, netCDF4.Dataset("b.nc") as target:
        assert_same_but_blurred(source, target, blurred)


@pytest.mark.parametrize(
    ("name", "variable"), [("reduced.nc", "sst"), ("20171025_2056.Cloud_Top_Height.nc", "HT")]
)
def test_real_files_keep_their_place_in_geotiff(blur, field, name, variable):
    blur(field(name), "b.tif", "--array", variable)
    with rasterio.open(f'NETCDF:"{field(name)}":{variable}') as source, rasterio.open("b.tif") as target:
        assert target.crs == (source.crs or "EPSG:4326")
        assert_allclose(sorted(target.bounds), sorted(source.bounds), rtol=1e-5)


@pytest.mark.parametrize("target", ["b.zarr", "b.h5"])
def test_a_whole_file_goes_to_another_format_and_back(blur, target):
    save_ocean()
    blur("a.nc", target)
    engine = "zarr" if target == "b.zarr" else "netcdf4"
    with xr.open_dataset("a.nc") as source, xr.open_dataset(target, engine=engine) as result:
        xr.testing.assert_equal(result.quality, source.quality)
        assert_blurred(result.sst.to_masked_array(), source.sst.to_masked_array())
        blur(target, "c.nc")
        with xr.open_dataset("c.nc") as back:
            xr.testing.assert_identical(back.quality, source.quality)
            assert_blurred(back.depth.to_masked_array(), result.depth.to_masked_array())


@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("target", ["b.nc", "b.zarr", "b.h5"])
def test_like_cuts_the_coordinates_as_the_view_is_cut(model, target):
    save_ocean(model=model)
    view = az.open("a.nc", "sst")[1, 30:5:-2, 7::3].T
    with az.create(target, like=view) as out:
        out[...] = view
    engine = "zarr" if target == "b.zarr" else "netcdf4"
    with xr.open_dataset("a.nc") as source, xr.open_dataset(target, engine=engine) as result:
        xr.testing.assert_equal(result.sst, source.sst[1, 30:5:-2, 7::3].T)
        assert_array_equal(result.lat_bounds, source.lat_bounds[30:5:-2])
        result.sst.attrs.pop("DIMENSION_LABELS", None)
        assert (result.attrs, result.sst.attrs) == (
            {"title": "An ocean"},
            {"units": "K", "long_name": "Heat"},
        )
    assert out.spacing == pytest.approx((0.75, 0.2))


def test_like_with_another_dtype_keeps_the_place_and_not_the_meaning():
    save_ocean()
    az.create("b.nc", like=az.open("a.nc", "depth"), dtype=np.uint8).close()
    az.create("c.nc", like=az.open("a.nc", "sst"), dtype=np.uint8).close()
    with xr.open_dataset("b.nc") as depth, xr.open_dataset("c.nc") as sst:
        assert (depth.depth.dtype, depth.depth.attrs, sst.sst.attrs) == (
            np.uint8,
            {"source": "soundings"},
            {},
        )
        assert depth.lon[0] == -20 and not sst.sst.any()


def test_a_curvilinear_grid_is_found_by_its_latitudes(blur):
    with netCDF4.Dataset("a.nc", "w") as file:
        add(file, "plat", ["nj", "ni"], SST.data[0], units="degrees_north")
        add(file, "plon", ["nj", "ni"], SST.data[1], units="degrees_east")
        add(file, "ice", ["nj", "ni", "category"], SST.transpose(1, 2, 0), coordinates="plon plat")
    blur("a.nc", "b.nc")
    az.create("c.nc", like=az.open("a.nc")[::-1, 3:9]).close()
    with netCDF4.Dataset("b.nc") as whole, netCDF4.Dataset("c.nc") as part:
        assert_blurred(whole["ice"][:], SST.transpose(1, 2, 0), axes=(0, 1))
        assert_array_equal(whole["plat"][:], SST.data[0])
        assert_array_equal(part["plon"][:], SST.data[1, ::-1, 3:9])
        assert part["ice"].coordinates == "plon plat"


def test_a_projection_in_kilometres_keeps_its_place(blur):
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, values in (("y", 900.0 - 5 * np.arange(40)), ("x", 100.0 + 5 * np.arange(50))):
            add(file, name, [name], values, units="km", standard_name=f"projection_{name}_coordinate")
        origin = {"latitude_of_projection_origin": 52.0, "longitude_of_projection_origin": 10.0}
        add(file, "crs", [], np.int32(0), grid_mapping_name="lambert_azimuthal_equal_area", **origin)
        add(file, "rain", ["y", "x"], SST[0], grid_mapping="crs")
    blur("a.nc", "b.tif")
    with rasterio.open("b.tif") as target:
        found = rasterio.warp.transform(target.crs, "+proj=laea +lat_0=52 +lon_0=10", *zip(target.xy(0, 0)))
        assert_allclose(np.ravel(found), [100e3, 900e3], atol=1)


@pytest.mark.parametrize("target", ["b.nc", "b.h5", "b.zarr", "b.ome.zarr"])
@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine(30, 0, 5e5, 0, -30, 4e6)),
        ("EPSG:2263", Affine(10, 0, 1e6, 0, -10, 2e5)),
        ("EPSG:4326", Affine(0.01, 0, 12, 0, -0.01, 45)),
        ("EPSG:32633", Affine(30, 4, 5e5, 4, -30, 4e6)),
    ],
)
def test_a_geotiff_keeps_its_place_there_and_back(blur, target, crs, transform):
    place = {"crs": crs, "transform": transform, "nodata": -9999}
    with rasterio.open("a.tif", "w", width=50, height=40, count=2, dtype="int16", **place) as file:
        file.write(SST[:2].filled(-9999).astype("i2"))
        file.scales, file.descriptions = (0.1, 0.2), ("near", "far")
    blur("a.tif", target)
    blur(target, "c.tif")
    for name in ["c.tif"] if "zarr" in target else [f'NETCDF:"{target}":data', "c.tif"]:
        with rasterio.open(name) as file:
            assert (file.crs, file.nodata) == (crs, -9999)
            assert_array_equal(file.read_masks() == 0, SST.mask[:2])
            assert file.transform.almost_equals(transform)
    with rasterio.open("c.tif") as file:
        assert (file.scales, file.descriptions) == ((0.1, 0.2), ("near", "far"))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("lost", [8, 3000])
def test_a_cut_file_is_an_error(model, lost):
    save_ocean(model=model)
    Path("a.nc").write_bytes(Path("a.nc").read_bytes()[:-lost])
    with pytest.raises(az.Error, match=r"cannot read a\.nc"):
        np.asarray(az.open("a.nc", "sst"))


def test_a_large_cut_file_of_version_3_is_an_error():
    with netCDF4.Dataset("a.nc", "w", format="NETCDF3_CLASSIC") as file:
        add(file, "v", ["y", "x"], np.zeros((3000, 3000), "i2"))
    assert az.open("a.nc")[-1, -1] == 0
    with open("a.nc", "r+b") as file:
        file.truncate(Path("a.nc").stat().st_size - 4)
    with pytest.raises(az.Error, match="truncated"):
        az.open("a.nc")


@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_threads_share_a_file(model):
    save_ocean(model=model)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: np.asarray(az.open("a.nc", "depth")), range(16)):
            assert_array_equal(found, SST[0].filled(-1))


@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_an_op_declares_missing_elements_late(model):
    with netCDF4.Dataset("a.nc", "w", format=model) as file:
        add(file, "v", ["y", "x"], SST[0], options={"fill_value": -1.0})
    source = az.open("a.nc")
    with az.create("b.nc", like=source, dtype=np.float64) as out:
        az.ops.gaussian_filter(source, 1, output=out)
    with netCDF4.Dataset("b.nc", "a") as file:  # our open array does not lock it
        assert_blurred(file["v"][:], SST[0])


def test_a_name_is_only_a_path():
    save_ocean()
    Path("a.nc").rename("[log]a#mode=zarr.nc")
    assert az.open("[log]a#mode=zarr.nc", "depth").shape == (40, 50)


@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_only_measurements_are_filtered_and_integers_stay_integers(blur, model):
    count, dims = SST.data[0].astype("i2"), ("y", "x")
    others = {"wet": (dims, count > 50), "when": (dims, count.astype("M8[D]").astype("M8[s]"))}
    xr.Dataset({"count": (dims, count), **others}).to_netcdf("a.nc", format=model)
    assert "copied without filtering: wet, when" in blur("a.nc", "b.nc")
    with xr.open_dataset("b.nc") as result:
        assert result["count"].dtype == np.int16
        assert_blurred(result["count"].values, count)
    assert az.open("b.nc").nodata == az.open("a.nc").nodata == -32767


def test_like_an_xarray_keeps_its_coordinates_and_place():
    save_ocean()
    with xr.open_dataset("a.nc") as source:
        az.create("b.nc", like=source.sst[:, 3:]).close()
        az.create("b.tif", like=source.sst[0]).close()
        with xr.open_dataset("b.nc") as result, rasterio.open("b.tif") as raster:
            assert_array_equal(result.time, source.time)
            assert_array_equal(result.lat, source.lat[3:])
            assert (raster.crs, raster.xy(0, 0)) == ("EPSG:4326", pytest.approx((-20, 10)))


def test_a_spacing_alone_gives_no_place():
    az.create("a.nc", (4, 5), np.uint8, axes=("lat", "lon"), spacing=2).close()
    az.create("b.tif", like=az.open("a.nc")).close()
    with rasterio.open("b.tif") as raster:
        assert raster.crs is None


@pytest.mark.parametrize("between", ["b.nc", "b.h5", "b.ome.zarr"])
def test_colours_are_kept(blur, between):
    Image.fromarray(np.full((20, 30, 3), (200, 100, 0), np.uint8)).save("a.png")
    blur("a.png", between)
    blur(between, f"grey{between}", "--gray")
    assert_allclose(az.open(f"grey{between}"), np.full((20, 30), 0.299 * 200 + 0.587 * 100), atol=0.51)
